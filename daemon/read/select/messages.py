"""Turns free text into masked lines, with each event's level and, for a stack trace, its last line."""

from functools import lru_cache
from typing import NamedTuple

import numpy as np

from offbeat.daemon.read.columns import filled, names
from offbeat.daemon.read.formats.traces import summary
from offbeat.online.batch import ERROR, NO_LEVEL, NOTHING, Column
from offbeat.online.jit import Array
from offbeat.online.spans import Spans
from offbeat.online.templates.levels import level_of
from offbeat.online.templates.mask import Masker
from offbeat.online.templates.quotes import without_quoted_text
from offbeat.online.templates.statements import payload_of

_LONGEST_DETAIL = 300


class MaskedText(NamedTuple):
    """The columns of a batch that come from its text. An empty line is NOTHING."""

    lines: Column
    levels: Array
    details: Column | None


def masked_text(masker: Masker, texts: Spans) -> MaskedText:
    lines, rows = masker.first_lines(texts)
    if "" in lines.values:
        lines = names(lines.values)[lines.codes]
    if not len(rows):
        return _described(lines)
    distinct = texts[rows].column()
    summaries = list(map(summary, distinct.values))
    messages, lasts = masker([each.message for each in summaries]), masker([each.last_line for each in summaries])
    suffixes = [each.exception and f" (raised {each.exception})" for each in summaries]
    whole = names([messages.text(row) + suffix for row, suffix in enumerate(suffixes)])
    lines, levels, payloads = _described(filled(_at_rows(whole[distinct.codes], rows, len(texts)), lines))
    levels[rows[np.array([each.is_trace for each in summaries])[distinct.codes]]] = ERROR
    last_lines = names([without_quoted_text(line)[:_LONGEST_DETAIL] for line in lasts.values])[lasts.codes]
    details = _at_rows(last_lines[distinct.codes], rows, len(texts))
    return MaskedText(lines, levels, details if payloads is None else filled(details, payloads))


def _described(lines: Column) -> MaskedText:
    """An error's payload is a detail, where its template leaves it out."""
    found = list(map(_level_and_detail, lines.values))
    levels = np.array([*(level for level, _ in found), NO_LEVEL], np.uint8)[lines.codes]
    details = [detail for _, detail in found]
    if not any(details):
        return MaskedText(lines, levels, None)
    return MaskedText(lines, levels, names([*details, ""])[lines.codes])


@lru_cache(1 << 14)
def _level_and_detail(line: str) -> tuple[int, str]:
    level = level_of(line := without_quoted_text(line))
    return level, payload_of(line)[:_LONGEST_DETAIL] if level == ERROR else ""


def _at_rows(column: Column, rows: Array, size: int) -> Column:
    """A column of `size` rows that has NOTHING everywhere else."""
    codes = np.full(size, NOTHING, np.int32)
    codes[rows] = column.codes
    return Column(column.values, codes)
