"""Structured arrays are stored as named columns, so that stored state does not depend on a layout in memory.

A field that is added to a table starts at zero in older state, and a column that no field takes is ignored.
"""

from collections.abc import Iterator

import numpy as np

from offbeat.online.jit import Array
from offbeat.online.state import State

_ALL = slice(None)


def fields(array: Array, prefix: str = "") -> Iterator[tuple[str, Array]]:
    """Each plain field's name and a view of it. A field inside another is named like `gap.mean`."""
    for name in array.dtype.names or ():
        if array.dtype[name].names:
            yield from fields(array[name], f"{prefix}{name}.")
        else:
            yield prefix + name, array[name]


def columns_of(array: Array, rows: Array | slice = _ALL) -> State:
    """A copy of some rows, by column."""
    return {name: np.array(view[rows]) for name, view in fields(array)}


def fill(array: Array, columns: State, rows: Array | slice = _ALL) -> None:
    """Write columns into some rows."""
    for name, view in fields(array):
        if name in columns:
            view[rows] = columns[name]


def from_columns(columns: State, dtype: np.dtype) -> Array:
    """A new array that holds the columns."""
    array = np.zeros(len(next(iter(columns.values()))), dtype)
    fill(array, columns)
    return array


def dump_table(array: Array) -> State:
    """The rows that are not all zero, and where they are."""
    # Looking at bytes is quicker, but the padding between fields may hold anything.
    rows = np.flatnonzero(array.view(np.uint8).reshape(len(array), array.itemsize).any(axis=1))
    used = np.zeros(len(rows), np.bool_)
    for _, view in fields(array[rows]):
        used |= view.any(axis=1) if view.ndim > 1 else view != 0
    rows = rows[used]
    return {"rows": rows, "columns": columns_of(array, rows)}


def load_table(array: Array, table: State) -> Array:
    """Write what `dump_table` gave into an empty array, and return that."""
    fill(array, table["columns"], table["rows"])
    return array


def clear(array: Array, rows: Array | slice | int = _ALL) -> None:
    """Set some rows to zero."""
    array[rows] = np.zeros((), array.dtype)


def enlarged(array: Array, size: int) -> Array:
    """A copy with zeros added. Unlike those of np.resize or np.pad, they take no memory until they are written."""
    larger = np.zeros(size, array.dtype)
    larger.view(np.uint8)[: array.nbytes] = array.view(np.uint8)  # NumPy would copy records field by field.
    return larger
