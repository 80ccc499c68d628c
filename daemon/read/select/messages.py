"""Turns free text into masked lines, with each event's level and, for a stack trace, its last line."""

from typing import NamedTuple

import numpy as np

from offbeat.daemon.read.columns import filled, names
from offbeat.daemon.read.formats.traces import summary
from offbeat.daemon.read.select.sieve import mapped
from offbeat.online.batch import ERROR, NOTHING, Column
from offbeat.online.jit import Array
from offbeat.online.spans import Spans
from offbeat.online.templates.levels import level_of
from offbeat.online.templates.mask import Masker
from offbeat.online.templates.quotes import without_quoted_text


class MaskedText(NamedTuple):
    """The columns of a batch that come from its text. An empty line is NOTHING."""

    lines: Column
    levels: Array
    details: Column | None


def masked_text(masker: Masker, texts: Spans) -> MaskedText:
    lines, rows = masker.first_lines(texts)
    if "" in lines.values:
        lines.codes[lines.codes == lines.values.index("")] = NOTHING
    if not len(rows):
        return MaskedText(lines, mapped(lines, level_of), None)
    distinct = texts[rows].column()
    summaries = list(map(summary, distinct.values))
    messages, lasts = masker([each.message for each in summaries]), masker([each.last_line for each in summaries])
    suffixes = [each.exception and f" (raised {each.exception})" for each in summaries]
    whole = [messages.text(row) + suffix for row, suffix in enumerate(suffixes)]
    lines = filled(_at_rows(names(whole)[distinct.codes], rows, len(texts)), lines)
    levels = mapped(lines, level_of)
    levels[rows[np.array([each.is_trace for each in summaries])[distinct.codes]]] = ERROR
    details = names(list(map(without_quoted_text, lasts.values)))[lasts.codes][distinct.codes]
    return MaskedText(lines, levels, _at_rows(details, rows, len(texts)))


def _at_rows(column: Column, rows: Array, size: int) -> Column:
    """A column of `size` rows that has NOTHING everywhere else."""
    codes = np.full(size, NOTHING, np.int32)
    codes[rows] = column.codes
    return Column(column.values, codes)
