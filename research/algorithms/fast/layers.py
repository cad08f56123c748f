"""Dense layers, forward and backward, on the first `n_rows` rows of a workspace.

The last three kernels are what `policy=per_cell` adds to plain layers.
"""

from typing import Any

import numpy as np

from research.algorithms.fast.layout import RELU, TANH, Network, Workspace
from research.algorithms.fast.products import (
    are_listed,
    matrix,
    multiply_add,
    padded_rows,
    sparse_forward,
    sparse_gradient,
)
from research.algorithms.fast.vectors import LANES, load, spread, store
from research.compute.kernels import lean_kernel, view_kernel
from research.core.rows import Array
from research.policies.per_cell import RULED_OUT

_ZERO, _ONE = np.float32(0), np.float32(1)
# From here on, tanh is 1 in float32.
_SATURATED = np.float32(9)
_RULED_OUT = np.float32(RULED_OUT)


@view_kernel
def inputs_of(layer: Any, memory: Array, n_rows: int) -> Array:
    return matrix(memory, layer.inputs, n_rows, layer.input_width)


@view_kernel
def outputs_of(layer: Any, memory: Array, n_rows: int) -> Array:
    return matrix(memory, layer.outputs, n_rows, layer.output_width)


@lean_kernel
def forward(layers: Array, network: Network, work: Workspace, n_rows: int) -> None:
    n_padded = padded_rows(n_rows)
    for layer in layers:
        if layer.is_first:
            by_input = matrix(network.weights, layer.weights, layer.n_inputs, layer.output_width)
        else:
            by_input = matrix(network.transposed, layer.transposed, layer.n_inputs, layer.output_width)
        bias = matrix(network.weights, layer.bias, 1, layer.output_width)
        outputs = outputs_of(layer, work.values, n_padded)
        if layer.is_first and are_listed(work.nonzeros):
            sparse_forward(inputs_of(layer, work.values, n_rows), work.nonzeros, by_input, bias, outputs)
        else:
            multiply_add(inputs_of(layer, work.values, n_padded), by_input, bias, outputs)
        activate(layer.activation, work.values[layer.outputs : layer.outputs + outputs.size])


@lean_kernel
def backward(
    layers: Array,
    network: Network,
    work: Workspace,
    n_rows: int,
    to_inputs: bool,
    gradients: Array,
) -> None:
    """Starts from the deltas of the last layer's outputs, and adds to the gradients."""
    n_padded = padded_rows(n_rows)
    for depth in range(len(layers) - 1, -1, -1):
        layer = layers[depth]
        deltas = outputs_of(layer, work.deltas, n_padded)
        start, end = layer.outputs, layer.outputs + deltas.size
        through_activation(layer.activation, work.values[start:end], work.deltas[start:end])

        _add_weight_gradient(layer, work, n_rows, gradients)
        add_rows(outputs_of(layer, work.deltas, n_rows), matrix(gradients, layer.bias, 1, layer.output_width))

        if depth > 0 or to_inputs:
            weights = matrix(network.weights, layer.weights, layer.n_outputs, layer.input_width)
            zeros = matrix(network.zeros, 0, 1, layer.input_width)
            multiply_add(deltas, weights, zeros, inputs_of(layer, work.deltas, n_padded))


@view_kernel
def _add_weight_gradient(layer: Any, work: Workspace, n_rows: int, gradients: Array) -> None:
    inputs, deltas = inputs_of(layer, work.values, n_rows), outputs_of(layer, work.deltas, n_rows)
    if not layer.is_first:
        gradient = matrix(gradients, layer.weights, padded_rows(layer.n_outputs), layer.input_width)
        multiply_add(deltas.T, inputs, gradient, gradient)
        return
    gradient = matrix(gradients, layer.weights, padded_rows(layer.n_inputs), layer.output_width)
    if are_listed(work.nonzeros):
        sparse_gradient(inputs, work.nonzeros, deltas, gradient)
    else:
        multiply_add(inputs.T, deltas, gradient, gradient)


@lean_kernel
def add_rows(rows: Array, total: Array) -> None:
    """Adds all of `rows`, with their padding, to the one row of `total`."""
    for column in range(0, rows.shape[1], LANES):
        sums = load(total, 0, column)
        for row in range(len(rows)):
            sums = sums + load(rows, row, column)
        store(total, 0, column, sums)


@lean_kernel
def copy_rows(source: Array, start: int, target: Array, first: int, n_rows: int) -> None:
    """Copies rows from `start` in `source` to `first` in `target`, whose rows are padded."""
    width = source.shape[1]
    for row in range(n_rows):
        if width < LANES:
            for column in range(width):
                target[first + row, column] = source[start + row, column]
        else:
            for block in range(0, width, LANES):
                column = min(block, width - LANES)  # The last vector overlaps the one before.
                store(target, first + row, column, load(source, start + row, column))


@lean_kernel
def activate(activation: int, values: Array) -> None:
    if activation == RELU:
        for index in range(len(values)):
            values[index] = _ZERO if values[index] < 0 else values[index]
    elif activation == TANH:
        for index in range(len(values)):
            values[index] = tanh(values[index])


@lean_kernel
def through_activation(activation: int, values: Array, deltas: Array) -> None:
    if activation == RELU:
        for index in range(len(values)):
            deltas[index] *= _ONE if values[index] > 0 else _ZERO
    elif activation == TANH:
        for index in range(len(values)):
            deltas[index] *= _ONE - values[index] * values[index]


@lean_kernel
def tanh(x: Any) -> Any:
    """Computes Lambert's continued fraction x / (1 + x² / (3 + x² / (5 + ...))). C's is not vectorised."""
    x = _SATURATED if x > _SATURATED else x
    x = -_SATURATED if x < -_SATURATED else x
    numerator, denominator = _ONE, np.float32(29)
    for term in range(13, -1, -1):
        numerator, denominator = denominator, np.float32(2 * term + 1) * denominator + x * x * numerator
    return x * numerator / denominator


@lean_kernel
def pool(network: Network, work: Workspace, n_samples: int) -> None:
    """Fills the critic's inputs with the means over each sample's cells."""
    n_cells = network.n_cells
    first, head = network.actor[0], network.actor[-1]
    critic = network.critic[0]
    for sample in range(n_samples):
        start = critic.inputs + sample * critic.input_width
        row = sample * n_cells
        means = work.values[start : start + critic.input_width]
        means[:] = 0
        for layer, offset in ((head, 0), (first, head.n_inputs)):
            cells = matrix(work.values, layer.inputs + row * layer.input_width, n_cells, layer.input_width)
            add_rows(cells, matrix(means, offset, 1, layer.input_width))
        for column in range(len(means)):
            means[column] /= n_cells


@lean_kernel
def unpool(network: Network, work: Workspace, n_samples: int) -> None:
    """Adds the deltas of the critic's inputs to those of the actor's last hidden layer."""
    n_cells = network.n_cells
    head = network.actor[-1]
    hidden = inputs_of(head, work.deltas, n_samples * n_cells)
    pooled = inputs_of(network.critic[0], work.deltas, n_samples)
    for sample in range(n_samples):
        # What this adds to the padding goes no further, since ReLU passes no delta where the value is 0.
        for column in range(0, head.input_width, LANES):
            share = load(pooled, sample, column) * spread(1 / n_cells)
            for row in range(sample * n_cells, (sample + 1) * n_cells):
                store(hidden, row, column, load(hidden, row, column) + share)


@lean_kernel
def rule_out_held_tiles(network: Network, work: Workspace, n_rows: int) -> None:
    start, stop = network.tile_channels
    cells = inputs_of(network.actor[0], work.values, n_rows)
    logits = outputs_of(network.actor[-1], work.values, n_rows)
    for row in range(n_rows):
        if stop - start == 1:  # One channel tells two tiles apart.
            logits[row, int(cells[row, start] > 0)] -= _RULED_OUT
        else:
            for tile in range(stop - start):
                logits[row, tile] -= _RULED_OUT * np.float32(cells[row, start + tile] > 0)
