"""Estimates over seeds and tasks.

They follow Agarwal et al. (2021), "Deep reinforcement learning at the edge of the statistical precipice".
A statistic takes a method's scores as `Strata`. Each task counts equally, however many seeds it has.
"""

from collections.abc import Callable, Sequence
from typing import Any, NamedTuple, TypeAlias

import numpy as np

from research.core.rows import Array

# An array for each task, with the seeds along its last axis. Any other axes are the same for all.
Strata: TypeAlias = Sequence[Array]

# Below the first, no interval is given. Below the second, one is, but it covers far less than its 95%.
FEWEST_SEEDS = 3
ENOUGH_SEEDS = 5
RESAMPLES = 2000
# These bound the memory of the resamples that are made at once.
_BATCH_RESAMPLES = 250
_BATCH_VALUES = 4_000_000
_ROUNDING = 1e-9


class Estimate(NamedTuple):
    """A value and its 95% interval, as numbers or as arrays."""

    value: Any
    low: Any
    high: Any


UNKNOWN = Estimate(np.nan, np.nan, np.nan)


def mean(scores: Strata) -> Array:
    return _task_means(scores).mean(axis=0)


def median(scores: Strata) -> Array:
    """The median of the tasks' means."""
    return np.median(_task_means(scores), axis=0)


def optimality_gap(scores: Strata) -> Array:
    """How far runs fall short of 1 on average. Going beyond it makes up for nothing."""
    return 1 - mean([np.minimum(seeds, 1) for seeds in scores])


def interquartile_mean(scores: Strata) -> Array:
    """The mean of all runs, without the worst and the best quarter, rounded down to whole runs."""
    ordered, shares = _in_order(scores)
    n_runs = ordered.shape[-1]
    cut = n_runs // 4 / n_runs
    kept = np.diff(np.clip(shares, cut, 1 - cut), prepend=cut)
    # Measured from one of the runs, equal scores give exactly that score, and so tie.
    middle = ordered[..., n_runs // 2]
    return middle + np.vecdot(ordered - middle[..., None], kept) / (1 - 2 * cut)


def middle_run(values: Strata) -> Array:
    """The least value that half of all runs stay within. Unlike a mean, it can take infinite ones."""
    ordered, shares = _in_order(values)
    return np.where(shares >= 0.5 - _ROUNDING, ordered, np.inf).min(axis=-1)


def improvement(one: Strata, other: Strata) -> Array:
    """The chance that a run of `one` beats a run of `other` on a random task. A tie counts half."""
    leads = [
        np.sign(ours[..., :, None] - theirs[..., None, :]).mean(axis=(-2, -1))
        for ours, theirs in zip(one, other, strict=True)
    ]
    return (1 + np.mean(leads, axis=0)) / 2


def profile(scores: Strata, thresholds: Array) -> Estimate:
    """The share of runs that score above each threshold."""
    return with_interval(mean, [seeds > thresholds[:, None] for seeds in scores])


def with_interval(statistic: Callable[..., Array], *methods: Strata) -> Estimate:
    """Estimates a statistic, by resampling each task's seeds. With too few, the interval is NaN."""
    value = statistic(*methods)
    strata = [seeds for scores in methods for seeds in scores]
    if min(seeds.shape[-1] for seeds in strata) < FEWEST_SEEDS:
        return Estimate(value, value * np.nan, value * np.nan)
    generator = np.random.default_rng(0)
    batch = int(np.clip(_BATCH_VALUES // sum(seeds.size for seeds in strata), 1, _BATCH_RESAMPLES))

    def resampled(seeds: Array) -> Array:
        return seeds.take(generator.integers(seeds.shape[-1], size=(batch, seeds.shape[-1])), axis=-1)

    batches = [
        statistic(*([resampled(seeds) for seeds in scores] for scores in methods))
        for _ in range(0, RESAMPLES, batch)
    ]
    low, high = np.quantile(np.concatenate(batches, -1), [0.025, 0.975], axis=-1, method="inverted_cdf")
    return Estimate(value, low, high)


def _task_means(scores: Strata) -> Array:
    return np.array([seeds.mean(axis=-1) for seeds in scores])


def _in_order(scores: Strata) -> tuple[Array, Array]:
    """All runs from the lowest to the highest, and the share of the whole weight up to each."""
    pooled = np.concatenate(scores, axis=-1)
    sizes = np.array([seeds.shape[-1] for seeds in scores])
    weights = np.repeat(1 / (sizes * len(sizes)), sizes)
    if not np.ptp(sizes):  # Sorting alone is several times faster.
        return np.sort(pooled), weights.cumsum()
    order = pooled.argsort()
    return np.take_along_axis(pooled, order, -1), weights[order].cumsum(axis=-1)
