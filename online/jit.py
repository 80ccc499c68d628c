"""How offbeat compiles its loops: cached on disk, and without the GIL.

Numba judges a cached kernel by its own file alone, although the machine code includes every kernel that it calls.
So each cache stamp here also covers the modules of the kernels that the function's module has imported by name.
"""

from collections.abc import Callable
from typing import Any, TypeAlias, TypeVar, cast

import numba
from numpy.typing import NDArray

F = TypeVar("F", bound=Callable[..., Any])

Array: TypeAlias = NDArray[Any]
Record: TypeAlias = Any
"""One row of a structured array, as a kernel sees it: a view whose fields are attributes."""

_stamps: dict[str, dict[str, object]] = {}


def kernel(function: F) -> F:
    """A loop that Python calls, and that may allocate arrays."""
    return _compile(function)


def lean(function: F) -> F:
    """A loop that Python calls, and that neither allocates nor returns an array.

    It is compiled without reference counting, which otherwise costs more than the work of a per-event step.
    """
    return _compile(function, _nrt=False)


def step(function: F) -> F:
    """A lean function that only kernels call. It gets no Python wrapper, which halves its compile time."""
    return _compile(function, _nrt=False, no_cpython_wrapper=True)


def hot(function: F) -> F:
    """A step that is inlined into its callers, so that tuples of arrays are not copied at each call."""
    return _compile(function, _nrt=False, no_cpython_wrapper=True, forceinline=True)


def template(function: F) -> F:
    """A function that takes a kernel as an argument. It is pasted into its callers, as Numba could not cache it."""
    return _compile(function, inline="always")


def bound(function: F, *example: object) -> F:
    """A kernel's machine code for arguments typed like `example`, to be called with no others.

    It skips Numba's look at the types, which takes several times as long as one event.
    """
    return cast(F, cast(Any, function).compile(tuple(map(numba.typeof, example))))


def _compile(function: F, **options: bool | str) -> F:
    compiled = numba.njit(cache=True, nogil=True, error_model="numpy", no_cfunc_wrapper=True, **options)(function)
    index = compiled._cache._cache_file
    stamps = _stamps.setdefault(function.__module__, {function.__module__: index._source_stamp})
    for value in function.__globals__.values():
        if isinstance(value, type(compiled)):
            stamps.update(_stamps.get(value.py_func.__module__, {}))
    index._source_stamp = tuple(sorted(stamps.items()))
    return cast(F, compiled)
