"""How offbeat compiles its loops: cached on disk, and without the GIL.

Numba judges a cached kernel by its own file alone, although the machine code includes every kernel that it calls.
So each cache stamp here also covers the modules of the kernels that the function's module has imported by name.
"""

from collections.abc import Callable
from functools import partial
from typing import Any, TypeAlias, TypeVar, cast

import numba
from llvmlite import ir
from numba.core import cgutils
from numba.extending import intrinsic
from numpy.typing import NDArray

F = TypeVar("F", bound=Callable[..., Any])

Array: TypeAlias = NDArray[Any]
Record: TypeAlias = Any
"""One row of a structured array, as a kernel sees it: a view whose fields are attributes."""

_CACHE_LINE = 64
_stamps: dict[str, dict[str, object]] = {}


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


@intrinsic  # type: ignore[untyped-decorator]
def prefetch(_typing: Any, array: Any, _index: Any) -> Any:
    """In a kernel, `prefetch(array, index)` starts to load a row into the cache. Any index is safe."""

    def emit(context: Any, builder: Any, signature: Any, arguments: Any) -> None:
        data = context.make_array(array)(context, builder, arguments[0]).data
        address = builder.bitcast(builder.gep(data, [arguments[1]]), cgutils.voidptr_t)
        flags = [cgutils.int32_t(flag) for flag in (0, 3, 1)]  # to read, into every level, as data
        kind = ir.FunctionType(ir.VoidType(), [address.type, *(flag.type for flag in flags)])
        call = cgutils.get_or_insert_function(builder.module, kind, "llvm.prefetch.p0")
        for offset in range(0, context.get_abi_sizeof(data.type.pointee), _CACHE_LINE):
            builder.call(call, [builder.gep(address, [cgutils.intp_t(offset)]), *flags])

    return numba.void(array, numba.int64), emit


def _compile(function: F, **options: bool | str) -> F:
    compiled = numba.njit(cache=True, nogil=True, error_model="numpy", no_cfunc_wrapper=True, **options)(function)
    index = compiled._cache._cache_file
    stamps = _stamps.setdefault(function.__module__, {function.__module__: index._source_stamp})
    for value in function.__globals__.values():
        if isinstance(value, type(compiled)):
            stamps.update(_stamps.get(value.py_func.__module__, {}))
    index._source_stamp = tuple(sorted(stamps.items()))
    index._load_index = partial(_unless_stale, index._load_index)
    return cast(F, compiled)


def _unless_stale(load_index: Callable[[], dict[Any, str]]) -> dict[Any, str]:
    """Numba unpickles an index before it compares stamps, which fails if an argument's class has since been renamed."""
    try:
        return load_index()
    except (AttributeError, ImportError):
        return {}
