"""Builds the named columns of format 2 from the structured arrays of format 1."""

from typing import Any, TypeAlias

import numpy as np
from numpy.typing import NDArray

from offbeat.online.state import State

Values: TypeAlias = NDArray[Any]


def columns_of(array: Values, prefix: str = "") -> State:
    """Copy each field. A field inside another is named like `gap.mean`."""
    columns: State = {}
    for name in array.dtype.names or ():
        nested = array.dtype[name].names
        columns |= columns_of(array[name], f"{prefix}{name}.") if nested else {prefix + name: np.array(array[name])}
    return columns


def table(rows: Values, columns: State) -> State:
    """Return a table of which only some rows are in use."""
    return {"rows": rows, "columns": columns}


def sparse_table(old: State) -> State:
    """Convert a table whose rows keep their places and whose fields keep their names."""
    return table(old["rows"], columns_of(old["values"]))
