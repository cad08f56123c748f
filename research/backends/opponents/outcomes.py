"""Who has won. An outcome is 1 for a win, 0 for a draw and -1 for a loss."""

from collections.abc import Mapping

import numpy as np

from research.rows import Array


def decide_outcomes(leads: Array, declared: Array | None = None) -> Array:
    """The side that leads wins, unless the game has `declared` a result, which is NaN where it has not."""
    if declared is not None:
        leads = np.where(np.isnan(declared), leads, declared)
    return np.sign(leads)


def outcome_metrics(outcomes: Array) -> dict[str, Array]:
    return {"win": outcomes > 0, "draw": outcomes == 0, "loss": outcomes < 0}


def outcomes_in(metrics: Mapping[str, Array]) -> Array:
    """The inverse of `outcome_metrics`."""
    return metrics["win"].astype(int) - metrics["loss"]
