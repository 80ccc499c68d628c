"""This module defines the types of a model's fields, and the checks that make a loaded model safe for the kernels.

A model is a frozen dataclass. Its annotations say how each field is stored, and its `check` method covers the rest.
"""

from typing import Annotated, TypeAlias

import numpy as np

from offbeat.online.errors import InputError
from offbeat.online.jit import Array

Ints: TypeAlias = Annotated[Array, np.int32]
Reals: TypeAlias = Annotated[Array, np.float64]
Flags: TypeAlias = Annotated[Array, np.bool_]

NO_STATE = -1


def require(holds: object, fault: str) -> None:
    if not holds:
        raise InputError(f"the model is damaged: {fault}")


def require_range(name: str, values: Array, size: int, low: float, high: float) -> None:
    """`values` is a vector of `size` numbers from `low` to `high`, both included."""
    require(values.shape == (size,), f"{name} has the wrong size")
    require(((values >= low) & (values <= high)).all(), f"{name} is out of range")


def require_rows(first: Array, symbol: Array, low: int, high: int, *, repeats: bool = False) -> int:
    """`first` cuts `symbol` into one sorted row for each state. Returns the number of states."""
    require(first.ndim == 1 and len(first) >= 2 and symbol.ndim == 1, "it has no states")
    require(first[0] == 0 and first[-1] == len(symbol) and (first[1:] >= first[:-1]).all(), "its edges are misplaced")
    require_range("symbol", symbol, len(symbol), low, high)
    rising = np.diff(symbol) >= (0 if repeats else 1)
    require((rising | (np.diff(sources(first)) > 0)).all(), "its edges are not sorted")
    return len(first) - 1


def sources(first: Array) -> Array:
    """The state that owns each edge."""
    return np.repeat(np.arange(len(first) - 1, dtype=np.int32), np.diff(first))
