"""State-dependent noise (gSDE): the actor's last hidden layer, times a random matrix for each minibatch.

That matrix is `draws`, which are standard normal, times a learned deviation for each unit and action.
"""

import numpy as np

from research.algorithms.fast.products import matrix
from research.algorithms.fast.replay.layers import outputs_of, rows_of
from research.algorithms.fast.replay.layout import CHUNK, GRADIENTS, WEIGHTS, Plan
from research.algorithms.fast.vectors import load, spread, store
from research.compute.kernels import lean_kernel
from research.core.rows import Array

# SB3 adds this to the variance.
_EPSILON = 1e-6


@lean_kernel
def find_noise(plan: Plan, work: Array, draws: Array, noise_row: int) -> None:
    """Fills in each action's noise and its variance, if the actor has gSDE."""
    if plan.log_std < 0:
        return
    hidden = outputs_of(plan.actor[-2], work)
    log_std = matrix(plan.memory[WEIGHTS], plan.log_std, len(hidden), plan.n_actions)
    for dimension in range(plan.n_actions):
        noise = spread(0)
        variance = spread(_EPSILON)
        for unit in range(len(hidden)):
            term = load(hidden, unit, 0) * spread(np.exp(log_std[unit, dimension]))
            noise = noise + term * spread(draws[unit, dimension])
            variance = variance + term * term
        store(work, noise_row + dimension, 0, noise)
        store(work, plan.variance + dimension, 0, variance)


@lean_kernel
def through_noise(plan: Plan, work: Array, draws: Array, first_sample: int, n_samples: int) -> None:
    """Starts from deltas in the place of the noise and the variance.

    It keeps the chunk's share of the deviations' gradients, and leaves the hidden layer's deltas where
    `backward` adds those from the means.
    """
    if plan.log_std < 0:
        return
    hidden = outputs_of(plan.actor[-2], work)
    hidden_deltas = rows_of(work, plan.spare[(len(plan.actor) - 1) % 2], len(hidden))
    noise_deltas = rows_of(work, plan.noise, plan.n_actions)
    variance_deltas = rows_of(work, plan.variance, plan.n_actions)
    log_std = matrix(plan.memory[WEIGHTS], plan.log_std, len(hidden), plan.n_actions)
    shares = matrix(
        plan.kept, plan.kept_log_std + first_sample // CHUNK * draws.size, len(hidden), plan.n_actions
    )
    for unit in range(len(hidden)):
        store(hidden_deltas, unit, 0, spread(0))
        for dimension in range(plan.n_actions):
            std = np.exp(log_std[unit, dimension])
            draw = draws[unit, dimension]
            share = np.float32(0)
            for sample in range(n_samples):
                term = hidden[unit, sample] * std
                delta = noise_deltas[dimension, sample] * draw + variance_deltas[dimension, sample] * (
                    term + term
                )
                hidden_deltas[unit, sample] += delta * std
                share += delta * term
            shares[unit, dimension] = share


@lean_kernel
def find_gradients(plan: Plan) -> None:
    """Adds up the chunks' shares of the deviations' gradients."""
    size = plan.actor[-1].n_inputs * plan.n_actions
    shares = matrix(plan.kept, plan.kept_log_std, (plan.batch_size + CHUNK - 1) // CHUNK, size)
    gradients = matrix(plan.memory[GRADIENTS], plan.log_std, 1, size)
    for index in range(size):
        total = np.float32(0)
        for chunk in range(len(shares)):
            total += shares[chunk, index]
        gradients[0, index] = total
