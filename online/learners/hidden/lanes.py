"""A kernel can treat sixteen float32 numbers as one value, which LLVM maps on to the vector registers.

Left to itself, it vectorises only loops much longer than a row of a small model, and never a sum.
"""

from typing import Any

from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import intrinsic, models, register_model

LANES = 16
_VECTOR = ir.VectorType(ir.FloatType(), LANES)


class _Lanes(types.Type):  # type: ignore[misc]
    pass


_LANES = _Lanes("offbeat.lanes")
register_model(_Lanes)(lambda manager, kind: models.PrimitiveModel(manager, kind, _VECTOR))


def _address(context: Any, builder: Any, signature: Any, array: Any, index: Any) -> Any:
    data = context.make_array(signature.args[0])(context, builder, array).data
    return builder.bitcast(builder.gep(data, [index]), _VECTOR.as_pointer())


def _shuffle(builder: Any, vector: Any, order: list[int]) -> Any:
    return builder.shuffle_vector(vector, vector, ir.Constant(ir.VectorType(ir.IntType(32), LANES), order))


def _load(_: Any, array: Any, index: Any) -> Any:
    """From a contiguous float32 array of any shape, by its flat index."""

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        return builder.load(_address(context, builder, signature, *args), align=4)

    return _LANES(array, types.int64), emit


def _store(_: Any, array: Any, index: Any, value: Any) -> Any:
    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        builder.store(args[2], _address(context, builder, signature, *args[:2]), align=4)

    return types.void(array, types.int64, _LANES), emit


def _splat(_: Any, number: Any) -> Any:
    def emit(_context: Any, builder: Any, _signature: Any, args: Any) -> Any:
        return _shuffle(builder, builder.insert_element(_VECTOR(None), args[0], ir.IntType(32)(0)), [0] * LANES)

    return _LANES(types.float32), emit


def _multiply(_: Any, one: Any, other: Any) -> Any:
    return _LANES(_LANES, _LANES), lambda _context, builder, _signature, args: builder.fmul(*args)


def _multiply_add(_: Any, one: Any, other: Any, more: Any) -> Any:
    def emit(_context: Any, builder: Any, _signature: Any, args: Any) -> Any:
        kind = ir.FunctionType(_VECTOR, [_VECTOR] * 3)
        return builder.call(cgutils.get_or_insert_function(builder.module, kind, f"llvm.fmuladd.v{LANES}f32"), args)

    return _LANES(_LANES, _LANES, _LANES), emit


def _total(_: Any, lanes: Any) -> Any:
    def emit(_context: Any, builder: Any, _signature: Any, args: Any) -> Any:
        (vector,) = args
        for half in (8, 4, 2, 1):
            vector = builder.fadd(vector, _shuffle(builder, vector, [lane ^ half for lane in range(LANES)]))
        return builder.extract_element(vector, ir.IntType(32)(0))

    return types.float32(_LANES), emit


load, store, splat, multiply, multiply_add, total = map(
    intrinsic, (_load, _store, _splat, _multiply, _multiply_add, _total)
)
