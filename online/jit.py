"""How offbeat compiles its loops: cached on disk, and without the GIL.

Numba judges a cached kernel by its own file alone, although the machine code includes every kernel that it calls.
So each cache stamp here also covers the modules of the kernels that the function's module has imported by name,
alone or in a tuple.
"""

from collections.abc import Callable
from functools import partial
from hashlib import sha256
from pathlib import Path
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


def uncached(function: F) -> F:
    """A hot function that is not cached by itself, because its arguments may have types that only one process knows."""
    return _compile(function, cache=False, _nrt=False, no_cpython_wrapper=True, forceinline=True)


def afresh(kernel: F) -> F:
    """A copy of a lean kernel that neither reads nor writes the cache."""
    return _compile(cast(Any, kernel).py_func, cache=False, _nrt=False)  # type: ignore[no-any-return]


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


def call_each(kernel_of: Callable[[Any], Any]) -> Callable[..., None]:
    """Make `each(items, arguments)`, with which a kernel calls `kernel_of(type(item))(item, *arguments)` for each
    named tuple in `items`. The calls are chosen at compile time, and an item whose kernel is None is skipped."""

    @intrinsic  # type: ignore[untyped-decorator]
    def each(typing: Any, items: Any, arguments: Any) -> Any:
        kernels = {at: kernel for at, item in enumerate(items) if (kernel := kernel_of(item.instance_class))}
        kinds = {at: typing.resolve_value_type(kernel) for at, kernel in kernels.items()}
        calls = {at: kind.get_call_type(typing, (items[at], *arguments), {}) for at, kind in kinds.items()}

        def emit(context: Any, builder: Any, _signature: Any, values: Any) -> None:
            rest = cgutils.unpack_tuple(builder, values[1], len(arguments))
            for at, call in calls.items():
                context.get_function(kinds[at], call)(builder, [builder.extract_value(values[0], at), *rest])

        return numba.void(items, arguments), emit

    return cast(Callable[..., None], each)


def _compile(function: F, *, cache: bool = True, **options: bool | str) -> F:
    compiled = numba.njit(cache=cache, nogil=True, error_model="numpy", no_cfunc_wrapper=True, **options)(function)
    if (module := function.__module__) not in _stamps:
        _stamps[module] = {module: sha256(Path(function.__code__.co_filename).read_bytes()).digest()}
    stamps = _stamps[module]
    for value in function.__globals__.values():
        for each in value if type(value) is tuple else [value]:
            if isinstance(each, type(compiled)):
                stamps.update(_stamps.get(each.py_func.__module__, {}))
    if cache:
        index = compiled._cache._cache_file
        index._source_stamp = tuple(sorted(stamps.items()))
        index._load_index = partial(_unless_stale, index._load_index)
    return cast(F, compiled)


def _unless_stale(load_index: Callable[[], dict[Any, str]]) -> dict[Any, str]:
    """Numba unpickles an index before it compares stamps, which fails if an argument's class has since been renamed."""
    try:
        return load_index()
    except (AttributeError, ImportError):
        return {}
