"""An epoch as one kernel, which any number of threads may join and leave.

Each minibatch has three stages of tasks: the gradients of each piece of its rows, their sum for each layer,
and Adam's step for each layer. A task begins once the stage before it is done. Each piece has gradients of
its own, and they are added in a fixed order, so no bit depends on which thread took which task.
"""

from math import sqrt
from typing import NamedTuple

import numpy as np

from research.algorithms.fast.layout import Network, Workspace
from research.algorithms.fast.losses import APPROX_KL, Objective
from research.algorithms.fast.passes import Inputs, find_gradients
from research.algorithms.fast.products import matrix, transpose
from research.compute.atomics import atomic_add, atomic_load, compare_and_swap
from research.compute.kernels import lean_kernel
from research.core.rows import Array

# `Epoch.counters` count the tasks, and the minibatches up to one that has gone beyond `max_kl`.
COUNTERS = TAKEN, DONE, STRAYED_AFTER = range(3)
# How often a thread looks for its next task before it gives up its core. That takes some 0.2 ms.
_PATIENCE = 200_000


class Columns(NamedTuple):
    """What `passes.find_gradients` reads of a rollout."""

    observations: Inputs
    masks: Array
    few_are_legal: bool
    actions: Array
    outcomes: Array


class Adam(NamedTuple):
    # Its two moments, each laid out like the weights. Without any, the kernel takes no steps.
    means: Array
    squares: Array
    n_earlier_steps: int = 0
    rate: float = 0.0
    beta1: float = 0.0
    beta2: float = 0.0
    epsilon: float = 0.0
    max_norm: float = 0.0


class Epoch(NamedTuple):
    objective: Objective
    # A minibatch whose approximate KL divergence is larger gets no step, and is the last.
    max_kl: float
    # The rows of all minibatches. There are none if the caller has found the pieces' gradients itself.
    rows: Array
    # For each minibatch: where its pieces begin and end in `rows`, and its advantages' mean and deviation.
    bounds: Array
    advantage_moments: Array
    # For each minibatch and piece, the sums of `losses.TOTALS`.
    totals: Array
    # A row for each piece. The first ends up with the sum of all.
    gradients: Array
    # All layers in the order of their weights, and the sum of the squared gradients of each.
    layers: Array
    squared_norms: Array
    counters: Array


@lean_kernel
def take_tasks(network: Network, work: Workspace, columns: Columns, epoch: Epoch, adam: Adam) -> bool:
    """Takes tasks in their order. Returns whether all are taken, and False if the next is long in coming."""
    counters = epoch.counters
    n_pieces = len(epoch.gradients)
    n_layers = len(epoch.layers)
    n_tasks = n_pieces + 2 * n_layers
    patience = 1
    while patience:
        ticket = atomic_load(counters, TAKEN)
        if ticket == n_tasks * len(epoch.bounds):
            return True
        minibatch = ticket // n_tasks
        task = ticket - minibatch * n_tasks
        in_stage = task if task < n_pieces else (task - n_pieces) % n_layers
        if atomic_load(counters, DONE) < ticket - in_stage:
            patience -= 1
        elif compare_and_swap(counters, TAKEN, ticket, ticket + 1):
            if counters[STRAYED_AFTER]:
                pass
            elif task < n_pieces:
                _find_piece(network, work, columns, epoch, minibatch, task)
            elif task < n_pieces + n_layers:
                _add_up(epoch, in_stage)
            elif _mean_kl(epoch, minibatch) > epoch.max_kl:
                counters[STRAYED_AFTER] = minibatch + 1
            elif len(adam.means):
                _step(network, epoch, adam, minibatch, in_stage, columns.few_are_legal)
            atomic_add(counters, DONE, 1)
            patience = _PATIENCE
    return False


@lean_kernel
def _find_piece(
    network: Network, work: Workspace, columns: Columns, epoch: Epoch, minibatch: int, piece: int
) -> None:
    if not len(epoch.rows):
        return
    bounds = epoch.bounds[minibatch]
    given = epoch.objective
    objective = Objective(
        given.uses_ratio,
        given.clip_range,
        given.clip_range_vf,
        given.ent_coef,
        given.vf_coef,
        epoch.advantage_moments[minibatch, 0],
        epoch.advantage_moments[minibatch, 1],
        bounds[-1] - bounds[0],
    )
    gradients = epoch.gradients[piece]
    for index in range(len(gradients)):
        gradients[index] = 0
    find_gradients(
        network,
        work,
        columns.observations,
        columns.masks,
        columns.few_are_legal,
        columns.actions,
        columns.outcomes,
        objective,
        epoch.rows[bounds[piece] : bounds[piece + 1]],
        gradients,
        epoch.totals[minibatch, piece],
        matrix(gradients, 0, 0, 0),  # There is no memory to get deltas.
    )


@lean_kernel
def _weights_of(epoch: Epoch, layer: int) -> tuple[int, int]:
    """Where a layer's weights begin and end. The last layer's include any log deviations."""
    layers = epoch.layers
    end = layers[layer + 1].weights if layer + 1 < len(layers) else epoch.gradients.shape[1]
    return layers[layer].weights, end


@lean_kernel
def _add_up(epoch: Epoch, layer: int) -> None:
    start, end = _weights_of(epoch, layer)
    sums = epoch.gradients[0, start:end]
    for piece in range(1, len(epoch.gradients)):
        gradients = epoch.gradients[piece, start:end]
        for index in range(len(sums)):
            sums[index] += gradients[index]
    total = 0.0
    for index in range(len(sums)):
        total += np.float64(sums[index]) * sums[index]
    epoch.squared_norms[layer] = total


@lean_kernel
def _mean_kl(epoch: Epoch, minibatch: int) -> float:
    total = 0.0
    for piece in range(len(epoch.gradients)):
        total += epoch.totals[minibatch, piece, APPROX_KL]
    return total / (epoch.bounds[minibatch, -1] - epoch.bounds[minibatch, 0])


@lean_kernel
def _step(network: Network, epoch: Epoch, adam: Adam, minibatch: int, layer: int, skips_head: bool) -> None:
    """Takes Adam's step for one layer. The actor's head is not transposed while few actions are legal."""
    squared_norm = 0.0
    for part in epoch.squared_norms:
        squared_norm += part
    count = float(adam.n_earlier_steps + minibatch + 1)
    scale = np.float32(min(1.0, adam.max_norm / (sqrt(squared_norm) + 1e-6)))
    step_size = np.float32(adam.rate / (1 - adam.beta1**count))
    correction = np.float32(1 / sqrt(1 - adam.beta2**count))
    mean_rate, square_rate = np.float32(1 - adam.beta1), np.float32(1 - adam.beta2)
    epsilon = np.float32(adam.epsilon)

    start, end = _weights_of(epoch, layer)
    weights, gradients = network.weights[start:end], epoch.gradients[0, start:end]
    means, squares = adam.means[start:end], adam.squares[start:end]
    for index in range(len(weights)):
        gradient = gradients[index] * scale
        means[index] += mean_rate * (gradient - means[index])
        squares[index] += square_rate * (gradient * gradient - squares[index])
        if squares[index] != 0:  # What pads a matrix stays 0, whatever epsilon is.
            weights[index] -= step_size * means[index] / (np.sqrt(squares[index]) * correction + epsilon)
    if not (skips_head and layer == len(network.actor) - 1):
        transpose(epoch.layers[layer : layer + 1], network.weights, network.transposed)
