"""Dense layers with a row for each unit and a column for each sample, their gradients, and Adam."""

from math import sqrt
from typing import Any

import numpy as np

from research.algorithms.fast.layers import activate, through_activation
from research.algorithms.fast.products import matrix, multiply_add
from research.algorithms.fast.replay.layout import (
    CHUNK,
    GRADIENTS,
    MEANS,
    OBSERVATION,
    SQUARES,
    TARGETS,
    WEIGHTS,
    Plan,
)
from research.algorithms.fast.vectors import LANES, load, spread, store
from research.compute.kernels import lean_kernel, view_kernel
from research.core.rows import Array

# The moments of a dead unit decay for ever. Below this they become 0, since denormal numbers are slow.
_NEGLIGIBLE = np.float32(1e-33)
_ZERO = np.float32(0)


@view_kernel
def rows_of(work: Array, first: int, n_rows: int) -> Array:
    return matrix(work, first * CHUNK, n_rows, CHUNK)


@view_kernel
def outputs_of(layer: Any, work: Array) -> Array:
    return rows_of(work, layer.outputs, layer.n_outputs)


@view_kernel
def _flat(rows: Array) -> Array:
    return matrix(rows, 0, 1, rows.size)[0]


@lean_kernel
def copy_transposed(source: Array, target: Array, n_rows: int, n_columns: int) -> None:
    """Fills the first rows and columns of `target` from the first columns and rows of `source`."""
    for row in range(n_rows):
        for column in range(n_columns):
            target[row, column] = source[column, row]


@lean_kernel
def forward(layers: Array, weights: Array, first_input: int, work: Array) -> None:
    for layer in layers:
        inputs = rows_of(work, first_input, layer.n_inputs)
        outputs = outputs_of(layer, work)
        bias = matrix(weights, layer.bias, 1, layer.n_outputs)
        for unit in range(layer.n_outputs):
            store(outputs, unit, 0, spread(bias[0, unit]))
        multiply_add(
            matrix(weights, layer.weights, layer.n_outputs, layer.n_inputs), inputs, outputs, outputs
        )
        activate(layer.activation, _flat(outputs))
        first_input = layer.outputs


@lean_kernel
def backward(layers: Array, plan: Plan, work: Array, first_sample: int, is_trained: bool) -> None:
    """Starts from deltas that lie in the place of the last layer's outputs.

    A network that `is_trained` keeps what its gradients need. Any other adds to the actions' deltas.
    """
    weights = plan.memory[WEIGHTS]
    deltas = outputs_of(layers[-1], work)
    for depth in range(len(layers) - 1, -1, -1):
        layer = layers[depth]
        inputs = rows_of(work, layers[depth - 1].outputs if depth else OBSERVATION, layer.n_inputs)
        if is_trained:
            _keep(layer, inputs, deltas, plan.kept, first_sample)
        if depth:
            earlier = rows_of(work, plan.spare[depth % 2], layer.n_inputs)
            by_input = matrix(weights, layer.weights, layer.n_outputs, layer.n_inputs).T
            # The noise of gSDE has left deltas of its own below the actor's last layer.
            adds = plan.log_std >= 0 and layer.weights == plan.actor[-1].weights
            multiply_add(by_input, deltas, earlier if adds else plan.zeros, earlier)
            through_activation(layers[depth - 1].activation, _flat(inputs), _flat(earlier))
            deltas = earlier
        elif not is_trained:
            actions = rows_of(work, plan.action_deltas, plan.n_actions)
            from_actions = layer.weights + plan.action - OBSERVATION
            multiply_add(
                matrix(weights, from_actions, layer.n_outputs, layer.n_inputs).T, deltas, actions, actions
            )


@lean_kernel
def _keep(layer: Any, inputs: Array, deltas: Array, kept: Array, first_sample: int) -> None:
    kept_inputs = matrix(
        kept, layer.kept_inputs + first_sample * layer.inputs_stride, CHUNK, layer.inputs_stride
    )
    copy_transposed(inputs, kept_inputs, inputs.shape[1], layer.n_inputs)
    kept_deltas = matrix(kept, layer.kept_deltas + first_sample, layer.n_outputs, layer.deltas_stride)
    for unit in range(layer.n_outputs):
        store(kept_deltas, unit, 0, load(deltas, unit, 0))


@lean_kernel
def find_gradients(layer: Any, start: int, stop: int, plan: Plan, work: Array) -> float:
    """Finds the gradients of some units over the whole minibatch, and returns the sum of their squares."""
    n_units = stop - start
    inputs = matrix(plan.kept, layer.kept_inputs, plan.batch_size, layer.inputs_stride)
    deltas = matrix(plan.kept, layer.kept_deltas + start * layer.deltas_stride, n_units, layer.deltas_stride)
    padded = matrix(work, plan.spare[0] * CHUNK, n_units, (layer.n_inputs + LANES - 1) // LANES * LANES)
    multiply_add(deltas, inputs, plan.zeros, padded)

    memory = plan.memory[GRADIENTS]
    of_weights = matrix(memory, layer.weights + start * layer.n_inputs, n_units, layer.n_inputs)
    of_bias = matrix(memory, layer.bias + start, 1, n_units)
    for unit in range(n_units):
        for column in range(layer.n_inputs):
            of_weights[unit, column] = padded[unit, column]
        total = _ZERO
        for sample in range(plan.batch_size):
            total += deltas[unit, sample]
        of_bias[0, unit] = total
    return _sum_of_squares(_flat(of_weights)) + _sum_of_squares(_flat(of_bias))


@lean_kernel
def step(
    optimiser: Any, n_steps: int, scale: float, tau: float, memory: Array, start: int, stop: int
) -> float:
    """Takes Adam's step number `n_steps` for some weights, and moves their targets.

    Returns the sum of the squares of those weights.
    """
    weights = memory[WEIGHTS][start:stop]
    targets = memory[TARGETS][start:stop]
    means = memory[MEANS][start:stop]
    squares = memory[SQUARES][start:stop]
    gradients = memory[GRADIENTS][start:stop]
    if scale < 1:
        for index in range(len(weights)):
            gradients[index] *= np.float32(scale)

    mean_rate = np.float32(1 - optimiser.beta1)
    square_rate = np.float32(1 - optimiser.beta2)
    step_size = np.float32(optimiser.learning_rate / (1 - optimiser.beta1 ** float(n_steps)))
    correction = np.float32(1 / sqrt(1 - optimiser.beta2 ** float(n_steps)))
    epsilon = np.float32(optimiser.epsilon)
    for index in range(len(weights)):
        gradient = gradients[index]
        mean = means[index] + mean_rate * (gradient - means[index])
        square = squares[index] + square_rate * (gradient * gradient - squares[index])
        means[index] = _ZERO if abs(mean) < _NEGLIGIBLE else mean
        squares[index] = _ZERO if square < _NEGLIGIBLE else square
        weights[index] -= step_size * mean / (np.sqrt(square) * correction + epsilon)

    if tau:
        for index in range(len(weights)):
            targets[index] = np.float32(1 - tau) * targets[index] + np.float32(tau) * weights[index]
    return _sum_of_squares(weights)


@lean_kernel
def _sum_of_squares(values: Array) -> float:
    total = _ZERO
    for index in range(len(values)):
        total += values[index] * values[index]
    return float(total)
