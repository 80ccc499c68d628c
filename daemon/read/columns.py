"""From a field's values, of whatever type a producer chose, to columns of text."""

from collections.abc import Sequence
from typing import Any

import msgspec
import numpy as np

from offbeat.daemon.read.block import Coded, Strings, Values
from offbeat.online.batch import NOTHING, Column
from offbeat.online.spans import as_text


def as_list(values: Values, rows: int) -> Sequence[Any]:
    if values is None or isinstance(values, Strings):
        return [None] * rows
    if isinstance(values, Column | Coded):
        return list(map([*values.values, None].__getitem__, values.codes.tolist()))
    return values.tolist() if isinstance(values, np.ndarray) else values


def as_column(values: Values, rows: int) -> Column:
    if values is None or isinstance(values, Strings):
        return Column([], np.full(rows, NOTHING, np.int32))
    if isinstance(values, Coded):
        return names(values.values)[values.codes]
    return values if isinstance(values, Column) else names(as_list(values, rows))


def as_texts(values: Values, rows: int) -> Sequence[str]:
    """Free text, which is empty where there is none."""
    texts = as_list(values, rows)
    return texts if set(map(type, texts)) <= {str} else list(map(_free_text, texts))


def names(values: Sequence[Any]) -> Column:
    """Values as text. What is empty, or is no single value, is NOTHING."""
    try:
        distinct = dict.fromkeys(values)
    except TypeError:
        return names([_name(value) for value in values])
    # A dict takes True and 1 for the same key.
    if (0 in distinct or 1 in distinct) and bool in (kinds := set(map(type, values))) and kinds & {int, float}:
        return names([_name(value) for value in values])
    texts = list(map(str.strip if set(map(type, distinct)) == {str} else _name, distinct))
    codes = dict(zip(distinct, range(len(distinct)), strict=True))
    if "" in texts:
        codes = {value: code if texts[code] else NOTHING for value, code in codes.items()}
    return Column(texts, np.fromiter(map(codes.__getitem__, values), np.int32, len(values)))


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
    if not missing.any():
        return column
    if missing.all():
        return fallback
    shifted = np.where(fallback.codes == NOTHING, NOTHING, fallback.codes + len(column.values))
    return Column([*column.values, *fallback.values], np.where(missing, shifted, column.codes).astype(np.int32))
