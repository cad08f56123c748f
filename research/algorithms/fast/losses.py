"""PPO's and A2C's losses, and the deltas of each sample's log-probability and value."""

from typing import NamedTuple

import numpy as np

from research.compute.kernels import lean_kernel
from research.core.rows import Array

# What the kernels add up over a minibatch, by its place in `totals`.
TOTALS = POLICY_LOSS, VALUE_LOSS, ENTROPY, APPROX_KL, CLIP_FRACTION = range(5)
# The columns of `outcomes`, which hold what a rollout has found for each transition.
OUTCOMES = OLD_LOG_PROB, OLD_VALUE, ADVANTAGE, RETURN = range(4)


class Objective(NamedTuple):
    # A2C weighs advantages by the log-probability, and PPO by the clipped ratio of probabilities.
    uses_ratio: bool
    clip_range: float
    # Infinite where values are not clipped.
    clip_range_vf: float
    ent_coef: float
    vf_coef: float
    # What standardises the minibatch's advantages.
    advantage_mean: float = 0.0
    advantage_std: float = 1.0
    batch_size: int = 1


@lean_kernel
def policy_loss(objective: Objective, outcomes: Array, log_probs: Array, totals: Array) -> None:
    """Adds the policy's loss to `totals`, and replaces `log_probs` by their deltas."""
    low, high = 1 - objective.clip_range, 1 + objective.clip_range
    for sample in range(len(log_probs)):
        advantage = (outcomes[sample, ADVANTAGE] - objective.advantage_mean) / objective.advantage_std
        if objective.uses_ratio:
            log_ratio = log_probs[sample] - outcomes[sample, OLD_LOG_PROB]
            ratio = np.exp(log_ratio)
            plain, clipped = advantage * ratio, advantage * min(max(ratio, low), high)
            gain, delta = (clipped, 0.0) if clipped < plain else (plain, plain)
            totals[APPROX_KL] += ratio - 1 - log_ratio
            totals[CLIP_FRACTION] += abs(ratio - 1) > objective.clip_range
        else:
            gain, delta = advantage * log_probs[sample], advantage
        totals[POLICY_LOSS] -= gain
        log_probs[sample] = -delta / objective.batch_size


@lean_kernel
def value_loss(objective: Objective, outcomes: Array, values: Array, deltas: Array, totals: Array) -> None:
    """Adds the critic's loss to `totals`, and fills in `deltas`. They and `values` use their first column."""
    limit = objective.clip_range_vf
    for sample in range(len(outcomes)):
        value, old = float(values[sample, 0]), outcomes[sample, OLD_VALUE]
        is_clipped = abs(value - old) > limit
        if is_clipped:
            value = old + limit if value > old else old - limit
        error = value - outcomes[sample, RETURN]
        totals[VALUE_LOSS] += error * error
        deltas[sample, 0] = 0 if is_clipped else 2 * objective.vf_coef * error / objective.batch_size


@lean_kernel
def mean_and_std(values: Array, rows: Array) -> tuple[float, float]:
    """Returns the mean and the deviation of those rows, with Bessel's correction, as in torch."""
    total = squares = 0.0
    for row in rows:
        total += values[row]
    mean = total / len(rows)
    for row in rows:
        squares += (values[row] - mean) ** 2
    return mean, np.sqrt(squares / (len(rows) - 1))
