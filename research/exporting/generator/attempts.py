"""What both sorts of attempt share: the policy's choice, and the functions that the script provides."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np

from research.compute.random_generators import restart, uniform
from research.core.rows import Array
from research.exporting.translator.functions import Native

ONLY_SLOT = np.arange(1)
# The columns of the targets that an attempt is given, which have a row for each statistic.
IS_ASKED, LOW, HIGH = range(3)
# Takes the level, its statistics, their goals as rows of low and high, the cells (x, y) of its route,
# whether it is playable, and whether it is a success.
hand_over: Any = Native("_take_result")


@dataclass(frozen=True)
class Policy:
    """Chooses actions. Its `network` gives the scores for one row of features."""

    network: Callable[[Array], Array]
    deterministic: bool

    def choose(self, scores: Array, draws: Array) -> int:
        """The best option, or one that is drawn with the policy's probabilities."""
        if self.deterministic:
            return int(scores.argmax())
        totals = np.cumsum(np.exp(scores - scores.max()))
        return int(np.count_nonzero(totals <= uniform(draws, 0) * totals[-1]))


def draws_for(seed: int, number: int) -> Array:
    """The policy's random stream in an attempt. The environment counts its own streams up from 0."""
    draws = np.zeros(1, np.uint64)
    restart(draws, 0, np.uint64(seed), -1 - number)
    return draws
