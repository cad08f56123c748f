"""Products of small float32 matrices. docs/performance.md compares them with BLAS.

A product is computed in tiles that stay in the CPU's vector registers. So that no tile is ever partial,
matrices are padded to whole vectors and to whole tiles of rows.

The sparse products serve a first layer whose inputs are mostly 0, as in card games and one-hot maps. They add
their terms in the order of `multiply_add`, so which of the two is taken changes no bit.
"""

from typing import Any

import numpy as np
from llvmlite import binding, ir
from numba import types
from numba.core import cgutils
from numba.extending import intrinsic

from research.algorithms.fast.layout import Nonzeros
from research.algorithms.fast.vectors import FLOATS, LANES, emit_address, emit_spread, load, spread, store
from research.compute.kernels import lean_kernel, view_kernel
from research.core.rows import Array

# Rows and columns are padded alike on every CPU.
ROW_BLOCK = 8
# AVX-512 has registers for 32 such vectors, and other CPUs for 8. A tile's sums take half of them.
_TILE_ROWS, _TILE_VECTORS = (8, 2) if binding.get_host_cpu_features().get("avx512f") else (4, 1)
# One input alone costs as much as this many in a product of matrices.
_LONE_INPUT_COST = 4
# With fewer, listing them costs more than it saves.
_FEWEST_INPUTS = 128


def _tile_kernel(n_vectors: int) -> Any:
    """Makes a tile's loop from LLVM's vector instructions, since Numba would not keep it in registers."""

    @intrinsic
    def tile(_typing: Any, left: Any, right: Any, start: Any, out: Any, row: Any, column: Any) -> Any:
        def emit(context: Any, builder: Any, signature: Any, arguments: Any) -> None:
            _emit_tile(context, builder, signature.args, arguments, n_vectors)

        return types.void(left, right, start, out, types.int64, types.int64), emit

    return tile


def _emit_tile(context: Any, builder: Any, argument_types: Any, arguments: Any, n_vectors: int) -> None:
    left, right, start, out = zip(argument_types[:4], arguments[:4], strict=True)
    first_row, first_column = arguments[4:]
    rows = [builder.add(first_row, first_row.type(step)) for step in range(_TILE_ROWS)]
    columns = [builder.add(first_column, first_column.type(LANES * step)) for step in range(n_vectors)]

    def address(matrix: Any, row: Any, column: Any, held: Any = FLOATS) -> Any:
        array_type, value = matrix
        return emit_address(context, builder, array_type, value, [row, column], held)

    def length(matrix: Any) -> Any:
        array_type, value = matrix
        return builder.extract_value(context.make_array(array_type)(context, builder, value).shape, 0)

    sums = {}
    for row in rows:
        has_start = builder.icmp_signed("<", row, length(start))
        start_row = builder.select(has_start, row, row.type(0))
        for column in columns:
            first = builder.load(address(start, start_row, column), align=4)
            sums[row, column] = cgutils.alloca_once_value(builder, first)

    with cgutils.for_range(builder, length(right)) as loop:
        factors = [builder.load(address(right, loop.index, column), align=4) for column in columns]
        for row in rows:
            scalar = builder.load(address(left, row, loop.index, ir.FloatType()))
            spread = emit_spread(builder, scalar)
            for column, factor in zip(columns, factors, strict=True):
                product = builder.fmul(spread, factor, flags=["contract"])
                total = builder.fadd(builder.load(sums[row, column]), product, flags=["contract"])
                builder.store(total, sums[row, column])

    for (row, column), total in sums.items():
        builder.store(builder.load(total), address(out, row, column), align=4)


_wide_tile, _narrow_tile = _tile_kernel(_TILE_VECTORS), _tile_kernel(1)


@lean_kernel
def multiply_add(left: Array, right: Array, start: Array, out: Array) -> None:
    """Sets `out = left[:, : len(right)] @ right + start`. `start` is one row for all, or `out` itself."""
    n_rows, n_columns = out.shape
    wide = _TILE_VECTORS * LANES
    in_wide_tiles = n_columns // wide * wide
    for column in range(0, in_wide_tiles, wide):
        for row in range(0, n_rows, _TILE_ROWS):
            _wide_tile(left, right, start, out, row, column)
    for column in range(in_wide_tiles, n_columns, LANES):
        for row in range(0, n_rows, _TILE_ROWS):
            _narrow_tile(left, right, start, out, row, column)


@lean_kernel
def padded_rows(n_rows: int) -> int:
    return (n_rows + ROW_BLOCK - 1) // ROW_BLOCK * ROW_BLOCK


@intrinsic
def matrix(_typing: Any, memory: Any, start: Any, n_rows: Any, n_columns: Any) -> Any:
    """Returns `memory[start:].reshape(n_rows, n_columns)` for a flat array, without that one's checks."""
    view_type = types.Array(memory.dtype, 2, "C")

    def emit(context: Any, builder: Any, _signature: Any, arguments: Any) -> Any:
        flat = context.make_array(memory)(context, builder, arguments[0])
        view = context.make_array(view_type)(context, builder)
        strides = [builder.mul(arguments[3], flat.itemsize), flat.itemsize]
        data = builder.gep(flat.data, [arguments[1]])
        shape = arguments[2:]
        context.populate_array(
            view, data=data, shape=shape, strides=strides, itemsize=flat.itemsize, meminfo=None
        )
        return cgutils.make_anonymous_struct(builder, list(view))

    return view_type(memory, types.int64, types.int64, types.int64), emit


@lean_kernel
def transpose(layers: Array, weights: Array, transposed: Array) -> None:
    for layer in layers:
        if layer.is_first:
            continue
        source = matrix(weights, layer.weights, layer.output_width, layer.input_width)
        target = matrix(transposed, layer.transposed, layer.input_width, layer.output_width)
        for block in range(layer.output_width // LANES):
            for row in range(layer.n_inputs):
                for lane in range(LANES):
                    target[row, block * LANES + lane] = source[block * LANES + lane, row]


@lean_kernel
def list_nonzeros(inputs: Array, nonzeros: Nonzeros) -> None:
    """Lists the inputs that are not 0, if the first row shows that this pays."""
    n_inputs = nonzeros.columns.shape[1]
    if n_inputs < _FEWEST_INPUTS or _list_row(inputs, 0, nonzeros) * _LONE_INPUT_COST > n_inputs:
        nonzeros.counts[0] = -1
        return
    for row in range(len(inputs)):
        nonzeros.counts[row] = _list_row(inputs, row, nonzeros)


@view_kernel
def are_listed(nonzeros: Nonzeros) -> bool:
    return nonzeros.counts[0] >= 0


@lean_kernel
def sparse_forward(inputs: Array, nonzeros: Nonzeros, weights: Array, bias: Array, out: Array) -> None:
    for row in range(len(inputs)):
        for start in range(0, out.shape[1], 4 * LANES):
            a, b, c, d = _four_blocks(start, out.shape[1])
            sums = load(bias, 0, a), load(bias, 0, b), load(bias, 0, c), load(bias, 0, d)
            for entry in range(nonzeros.counts[row]):
                column = nonzeros.columns[row, entry]
                factor = spread(inputs[row, column])
                sums = (
                    factor * load(weights, column, a) + sums[0],
                    factor * load(weights, column, b) + sums[1],
                    factor * load(weights, column, c) + sums[2],
                    factor * load(weights, column, d) + sums[3],
                )
            store(out, row, a, sums[0])
            store(out, row, b, sums[1])
            store(out, row, c, sums[2])
            store(out, row, d, sums[3])


@lean_kernel
def sparse_gradient(inputs: Array, nonzeros: Nonzeros, deltas: Array, gradient: Array) -> None:
    for row in range(len(inputs)):
        for entry in range(nonzeros.counts[row]):
            column = nonzeros.columns[row, entry]
            factor = spread(inputs[row, column])
            for block in range(0, gradient.shape[1], LANES):
                total = factor * load(deltas, row, block) + load(gradient, column, block)
                store(gradient, column, block, total)


@lean_kernel
def _list_row(inputs: Array, row: int, nonzeros: Nonzeros) -> int:
    count = np.uint64(0)
    for column in range(nonzeros.columns.shape[1]):
        nonzeros.columns[row, count] = column
        count += np.uint64(inputs[row, column] != 0)
    return int(count)


@view_kernel
def _four_blocks(start: int, width: int) -> tuple[int, int, int, int]:
    """Returns four vectors' columns, since four sums keep the CPU busy. At a row's end, some repeat."""
    last = width - LANES
    return start, min(start + LANES, last), min(start + 2 * LANES, last), min(start + 3 * LANES, last)
