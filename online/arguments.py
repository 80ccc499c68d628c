"""The library checks its callers' arguments with these functions, because the kernels check nothing."""

from collections.abc import Iterable, Sequence
from numbers import Integral, Real
from types import TracebackType

import numpy as np

from offbeat.online.errors import InputError, OffbeatError, SettingError
from offbeat.online.jit import Array


def whole_number(name: str, value: object, low: int, high: int) -> int:
    """Returns the option as an int. Raises SettingError unless it is a whole number from `low` to `high`."""
    if isinstance(value, bool) or not isinstance(value, Integral) or not low <= int(value) <= high:
        raise SettingError(f"{name} must be a whole number from {low:,} to {high:,}, not {value!r}")
    return int(value)


def real_number(name: str, value: object, low: float, high: float) -> float:
    """Returns the option as a float. Raises SettingError unless it is a number from `low` to `high`."""
    if isinstance(value, bool) or not isinstance(value, Real) or not low <= float(value) <= high:
        raise SettingError(f"{name} must be a number from {low:g} to {high:g}, not {value!r}")
    return float(value)


def require_texts(name: str, values: Sequence[object]) -> None:
    """Raises InputError unless every value is a str."""
    try:
        "".join(values)  # type: ignore[arg-type]
    except TypeError:
        wrong = next(value for value in values if not isinstance(value, str))
        raise InputError(f"{name} must be text, not {wrong!r}") from None


def require_many(name: str, values: object) -> None:
    """Raises InputError for one text where many values belong, since it would be read letter by letter."""
    if isinstance(values, str | bytes):
        raise InputError(f"{name} must be a list, not the one text {values[:40]!r}")


def truth_values(name: str, values: Iterable[object]) -> Array:
    """Returns a bool array. Raises InputError for a value such as "false", which Python would take as true."""
    array = np.array(values if isinstance(values, np.ndarray | list) else list(values))
    if array.ndim != 1 or (array.dtype != np.bool_ and not set(array.tolist()) <= {0, 1}):
        raise InputError(f"each of {name} must be True or False")
    return array.astype(np.bool_, copy=False)


class Expecting:
    """In this context, an error from reading data of the wrong type or shape becomes an InputError."""

    def __init__(self, what: str) -> None:
        self._what = what

    def __enter__(self) -> None:
        pass

    def __exit__(self, _kind: object, error: BaseException | None, _trace: TracebackType | None) -> None:
        misread = TypeError, ValueError, IndexError, AttributeError, OverflowError
        if isinstance(error, misread) and not isinstance(error, OffbeatError):
            raise InputError(f"expected {self._what}: {error}") from error
