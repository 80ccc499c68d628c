"""From a field's values, of whatever type a producer chose, to columns of text."""

from collections import defaultdict
from collections.abc import Sequence
from itertools import count
from typing import Any

import msgspec
import numpy as np

from offbeat.daemon.read.block import Coded, SymbolLists, Values
from offbeat.online.batch import NOTHING, Column
from offbeat.online.jit import Array
from offbeat.online.spans import Spans, as_text

_MANY = 300
"""From this many texts on, a kernel numbers them faster than a dict does."""


def as_list(values: Values, rows: int) -> Sequence[Any]:
    if values is None or isinstance(values, SymbolLists):
        return [None] * rows
    if isinstance(values, Column | Coded):
        return list(map([*values.values, None].__getitem__, values.codes.tolist()))
    if isinstance(values, Spans):
        return values.texts()
    return values.tolist() if isinstance(values, np.ndarray) else values


def as_column(values: Values, rows: int) -> Column:
    if values is None or isinstance(values, SymbolLists):
        return Column([], np.full(rows, NOTHING, np.int32))
    if isinstance(values, Coded):
        return names(values.values)[values.codes]
    return values if isinstance(values, Column) else names(as_list(values, rows))


def as_texts(values: Values, rows: int) -> Spans:
    """Free text, which is empty where there is none."""
    if isinstance(values, Spans):
        return values
    texts = as_list(values, rows)
    try:
        return Spans.of(texts)
    except TypeError:
        return Spans.of(list(map(_free_text, texts)))


def at_rows(values: Values, rows: Array | slice) -> Values:
    """A field's values in some of the records."""
    if isinstance(values, Coded):
        return Coded(values.values, values.codes[rows])
    if isinstance(values, Spans):
        return Spans(values.data, values.starts[rows], values.ends[rows])
    if values is None or isinstance(values, SymbolLists):
        return None
    if isinstance(values, Column | np.ndarray):
        return values[rows]
    return values[rows] if isinstance(rows, slice) else list(map(values.__getitem__, rows.tolist()))


def with_texts(spans: Spans, texts: dict[int, str]) -> Spans:
    """`spans`, with other texts in some rows."""
    if not texts:
        return spans
    added, starts, ends = Spans.of(list(texts.values())), spans.starts.copy(), spans.ends.copy()
    starts[list(texts)], ends[list(texts)] = added.starts + len(spans.data), added.ends + len(spans.data)
    return Spans(spans.data + added.data, starts, ends)


def names(values: Sequence[Any]) -> Column:
    """Values as text. What is empty, or is no single value, is NOTHING."""
    numbers: dict[Any, int] = defaultdict(count().__next__)
    try:
        if len(values) >= _MANY and type(values[0]) is str:
            firsts, codes = Spans.of(values).distinct()
            return _tidied([values[first].strip() for first in firsts.tolist()], codes)
        codes = np.fromiter(map(numbers.__getitem__, values), np.int32, len(values))
    except TypeError:
        return names(list(map(_name, values)))
    # A dict takes True and 1 for the same key.
    if (0 in numbers or 1 in numbers) and bool in set(map(type, values)):
        return names(list(map(_name, values)))
    return _tidied(list(map(_name, numbers)), codes)


def span_names(spans: Spans) -> Column:
    column = Column.constant(as_text(spans.pieces()[0]), 1) if len(spans) == 1 else spans.column()
    return _tidied(list(map(str.strip, column.values)), column.codes)


def _tidied(texts: list[str], codes: Array) -> Column:
    if all(texts):
        return Column(texts, codes)
    return Column(texts, np.array([code if text else NOTHING for code, text in enumerate(texts)], np.int32)[codes])


def _name(value: Any) -> str:
    if isinstance(value, str):
        return value.strip()
    if isinstance(value, bool):
        return "true" if value else "false"
    if isinstance(value, float):
        # Spreadsheets and dataframes turn 404 into 404.0, and a missing value into NaN.
        return str(int(value)) if value.is_integer() else "" if value != value else repr(value)
    if isinstance(value, bytes):
        return as_text(value).strip()
    return str(value) if isinstance(value, int) else ""


def _free_text(value: Any) -> str:
    if isinstance(value, str):
        return value
    try:
        if isinstance(value, list):
            # journald gives text that is not printable as a list of bytes, and a repeated field as a list of texts.
            return value[0] if value and isinstance(value[0], str) else as_text(bytes(value))
        return msgspec.json.encode(value).decode() if isinstance(value, dict) else _name(value)
    except (TypeError, ValueError, RecursionError):
        return ""


def without_point(column: Column) -> Column:
    """A dataframe with one empty cell in a column of whole numbers writes them all as 1041.0."""
    if ".0\0" not in "\0".join(column.values) + "\0":
        return column
    return Column(
        [name[:-2] if name.endswith(".0") and name[:-2].isdigit() else name for name in column.values], column.codes
    )


def joined(first: Column, second: Column, separator: str) -> Column:
    """Two columns as one. Where one has NOTHING, the other stands alone."""
    width = len(second.values) + 1
    pairs, codes = np.unique((first.codes.astype(np.int64) + 1) * width + second.codes + 1, return_inverse=True)
    lefts, rights = ["", *first.values], ["", *second.values]
    both = zip((pairs // width).tolist(), (pairs % width).tolist(), strict=True)
    return names([separator.join(filter(None, (lefts[left], rights[right]))) for left, right in both])[codes]


def filled(column: Column, fallback: Column) -> Column:
    """`column`, with the fallback's text where it has NOTHING."""
    missing = column.codes == NOTHING
    if not (lacking := np.count_nonzero(missing)):
        return column
    if lacking == len(missing):
        return fallback
    shifted = np.where(fallback.codes == NOTHING, NOTHING, fallback.codes + len(column.values))
    return Column([*column.values, *fallback.values], np.where(missing, shifted, column.codes).astype(np.int32))
