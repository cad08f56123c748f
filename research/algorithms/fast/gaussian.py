"""A normal distribution for each dimension of a `Box` action, with deviations that no observation moves."""

from math import log, pi

import numpy as np

from research.compute.kernels import lean_kernel
from research.core.rows import Array

_LOG_SQRT_TAU = log(2 * pi) / 2


@lean_kernel
def draw(means: Array, log_std: Array, draws: Array, actions: Array) -> None:
    """Fills in `actions` by `draws`, which are standard normal."""
    for dimension in range(len(log_std)):
        std = np.exp(log_std[dimension])
        for sample in range(len(actions)):
            actions[sample, dimension] = means[sample, dimension] + std * draws[sample, dimension]


@lean_kernel
def log_prob(means: Array, log_std: Array, actions: Array, out: Array) -> None:
    out[:] = 0
    for dimension in range(len(log_std)):
        std = np.exp(log_std[dimension])
        for sample in range(len(actions)):
            distance = (actions[sample, dimension] - means[sample, dimension]) / std
            out[sample] -= distance * distance / 2 + log_std[dimension] + _LOG_SQRT_TAU


@lean_kernel
def backward(
    means: Array,
    log_std: Array,
    actions: Array,
    log_prob_deltas: Array,
    entropy_delta: float,
    log_std_gradient: Array,
) -> float:
    """Writes the means' deltas over them, and returns the sum of the entropies."""
    entropy = 0.0
    for dimension in range(len(log_std)):
        std = np.exp(log_std[dimension])
        gradient = len(actions) * entropy_delta
        for sample in range(len(actions)):
            distance = (actions[sample, dimension] - means[sample, dimension]) / std
            means[sample, dimension] = log_prob_deltas[sample] * distance / std
            gradient += log_prob_deltas[sample] * (distance * distance - 1)
        log_std_gradient[dimension] += gradient
        entropy += 0.5 + _LOG_SQRT_TAU + log_std[dimension]
    return len(actions) * entropy
