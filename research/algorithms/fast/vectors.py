"""The CPU's vector registers, as a type that kernels can compute with.

Numba vectorises long loops by itself, but leaves the short rows of a small network to scalar code.
Nothing here checks bounds.
"""

import operator
from typing import Any

from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import intrinsic, models, overload, register_model

LANES = 16
# So many flags of a mask are read at once.
FLAGS = 64
FLOATS = ir.VectorType(ir.FloatType(), LANES)


class Vector(types.Type):
    """Numba's type for `LANES` float32 numbers. `+` and `*` work lane by lane."""


_VECTOR = Vector("Vector")


@register_model(Vector)
class _InRegister(models.PrimitiveModel):
    def __init__(self, manager: Any, vector_type: Any) -> None:
        super().__init__(manager, vector_type, FLOATS)


def emit_address(context: Any, builder: Any, array_type: Any, matrix: Any, place: Any, held: Any) -> Any:
    """Emits a pointer to the `held` that begins at `place`, which is a row and a column."""
    array = context.make_array(array_type)(context, builder, matrix)
    pointer = cgutils.get_item_pointer(context, builder, array_type, array, place)
    return builder.bitcast(pointer, held.as_pointer())


def emit_spread(builder: Any, scalar: Any) -> Any:
    lone = builder.insert_element(ir.Constant(FLOATS, None), scalar, ir.IntType(32)(0))
    first_lane = ir.Constant(ir.VectorType(ir.IntType(32), LANES), None)
    return builder.shuffle_vector(lone, lone, first_lane)


@intrinsic
def load(_typing: Any, matrix: Any, row: Any, column: Any) -> Any:
    """Loads a vector from `column` on, of a float32 or a uint8 matrix."""

    def emit(context: Any, builder: Any, _signature: Any, arguments: Any) -> Any:
        held = ir.VectorType(context.get_data_type(matrix.dtype), LANES)
        numbers = builder.load(
            emit_address(context, builder, matrix, arguments[0], arguments[1:], held), align=1
        )
        return builder.uitofp(numbers, FLOATS) if matrix.dtype == types.uint8 else numbers

    return _VECTOR(matrix, types.int64, types.int64), emit


@intrinsic
def store(_typing: Any, matrix: Any, row: Any, column: Any, vector: Any) -> Any:
    def emit(context: Any, builder: Any, _signature: Any, arguments: Any) -> None:
        address = emit_address(context, builder, matrix, arguments[0], arguments[1:3], FLOATS)
        builder.store(arguments[3], address, align=1)

    return types.void(matrix, types.int64, types.int64, _VECTOR), emit


@intrinsic
def spread(_typing: Any, number: Any) -> Any:
    """Returns a vector with the number in every lane."""
    return _VECTOR(types.float32), lambda _context, builder, _signature, given: emit_spread(builder, *given)


@intrinsic
def prefetch(_typing: Any, matrix: Any, row: Any, column: Any) -> Any:
    """Asks for that cache line, without waiting for it."""

    def emit(context: Any, builder: Any, _signature: Any, arguments: Any) -> None:
        address = emit_address(context, builder, matrix, arguments[0], arguments[1:], ir.IntType(8))
        for_reading, into_second_cache, as_data = map(ir.IntType(32), (0, 2, 1))
        signature = ir.FunctionType(ir.VoidType(), [address.type, *[ir.IntType(32)] * 3])
        function = cgutils.get_or_insert_function(builder.module, signature, "llvm.prefetch.p0")
        builder.call(function, [address, for_reading, into_second_cache, as_data])

    return types.void(matrix, types.int64, types.int64), emit


@intrinsic
def flags_as_bits(_typing: Any, masks: Any, row: Any, column: Any) -> Any:
    """Packs the `FLAGS` booleans from `column` on into an integer, with the first as the lowest bit."""

    def emit(context: Any, builder: Any, _signature: Any, arguments: Any) -> Any:
        held = ir.VectorType(ir.IntType(8), FLAGS)
        flags = builder.load(
            emit_address(context, builder, masks, arguments[0], arguments[1:], held), align=1
        )
        return builder.bitcast(builder.icmp_unsigned("!=", flags, ir.Constant(held, None)), ir.IntType(FLAGS))

    return types.int64(masks, types.int64, types.int64), emit


def _define(operation: Any, instruction: Any) -> None:
    @intrinsic
    def by_lane(_typing: Any, left: Any, right: Any) -> Any:
        def emit(_context: Any, builder: Any, _signature: Any, arguments: Any) -> Any:
            return instruction(builder, *arguments)

        return _VECTOR(_VECTOR, _VECTOR), emit

    def apply(left: Any, right: Any) -> Any:
        return by_lane(left, right)

    @overload(operation)
    def of_vectors(left: Any, right: Any) -> Any:
        return apply if left == right == _VECTOR else None


_define(operator.add, ir.IRBuilder.fadd)
_define(operator.mul, ir.IRBuilder.fmul)
