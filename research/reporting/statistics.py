"""Estimates over seeds, after Agarwal et al. (2021), "Deep RL at the edge of the statistical precipice"."""

from functools import partial
from typing import Any

import numpy as np
from scipy.stats import bootstrap, trim_mean

from research.core.rows import Array

# Below the first, no interval is given. Below the second, one is, but it covers far less than its 95%.
FEWEST_SEEDS = 3
ENOUGH_SEEDS = 5
RESAMPLES = 2000

interquartile_mean = partial(trim_mean, proportiontocut=0.25)


def improvement(one: Array, other: Array, axis: int = -1) -> Any:
    """The chance that a run of `one` scores higher than a run of `other`. A tie counts half."""
    one, other = np.moveaxis(one, axis, -1)[..., :, None], np.moveaxis(other, axis, -1)[..., None, :]
    return ((one > other) + (one == other) / 2).mean(axis=(-2, -1))


def with_interval(statistic: Any, *samples: Array) -> tuple[Any, Any, Any]:
    """The statistic over the last axis, and its 95% percentile interval, which is NaN for too few seeds."""
    value = statistic(*samples, axis=-1)
    if min(sample.shape[-1] for sample in samples) < FEWEST_SEEDS:
        return value, value * np.nan, value * np.nan
    interval = bootstrap(
        samples, statistic, n_resamples=RESAMPLES, batch=200, axis=-1, method="percentile", rng=0
    )
    return value, *interval.confidence_interval
