"""A first layer's products where most observations are 0, as in card games and one-hot maps.

Terms are added in the order of `multiply_add`, so which of the two is taken changes no bit.
"""

import numpy as np

from research.algorithms.fast.layout import Nonzeros
from research.algorithms.fast.vectors import LANES, load, spread, store
from research.kernels import inner_kernel, view_kernel
from research.rows import Array

# One input alone costs as much as this many in a product of matrices.
_LONE_INPUT_COST = 4
# With fewer, listing them costs more than it saves.
_FEWEST_INPUTS = 128


@inner_kernel
def list_nonzeros(inputs: Array, nonzeros: Nonzeros) -> None:
    """The first row decides whether that pays."""
    n_inputs = nonzeros.columns.shape[1]
    if n_inputs < _FEWEST_INPUTS or _list_row(inputs, 0, nonzeros) * _LONE_INPUT_COST > n_inputs:
        nonzeros.counts[0] = -1
        return
    for row in range(len(inputs)):
        nonzeros.counts[row] = _list_row(inputs, row, nonzeros)


@view_kernel
def are_listed(nonzeros: Nonzeros) -> bool:
    return nonzeros.counts[0] >= 0


@inner_kernel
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


@inner_kernel
def sparse_gradient(inputs: Array, nonzeros: Nonzeros, slopes: Array, gradient: Array) -> None:
    for row in range(len(inputs)):
        for entry in range(nonzeros.counts[row]):
            column = nonzeros.columns[row, entry]
            factor = spread(inputs[row, column])
            for block in range(0, gradient.shape[1], LANES):
                total = factor * load(slopes, row, block) + load(gradient, column, block)
                store(gradient, column, block, total)


@inner_kernel
def _list_row(inputs: Array, row: int, nonzeros: Nonzeros) -> int:
    count = np.uint64(0)
    for column in range(nonzeros.columns.shape[1]):
        nonzeros.columns[row, count] = column
        count += np.uint64(inputs[row, column] != 0)
    return int(count)


@view_kernel
def _four_blocks(start: int, width: int) -> tuple[int, int, int, int]:
    """Four sums at once keep the CPU busy. At the end of a row, some are computed twice."""
    last = width - LANES
    return start, min(start + LANES, last), min(start + 2 * LANES, last), min(start + 3 * LANES, last)
