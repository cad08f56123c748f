"""The entries that a problem adds to `level_features` by its kernel `describe`."""

from collections.abc import Callable

import numpy as np

from research.kernels import specialise
from research.pcgrl.rules import Rules
from research.pcgrl.scoring import workspace_of
from research.rows import Array, Observations

describe: Callable[..., None]  # Bound to each problem's kernel by `specialise`.


def _describe_slots(
    levels: Array, stats: Array, places: Array, slots: Array, out: Array, limit: float, work: Array
) -> None:
    for slot in slots:
        for place in range(places.shape[1]):
            x, y, entries = places[slot, place, 0], places[slot, place, 1], out[slot, place]
            describe(levels[slot], stats[slot], x, y, entries, work)  # noqa: F821
            for entry in range(len(entries)):
                if abs(entries[entry]) > limit:
                    entries[entry] = np.sign(entries[entry]) * limit


class OwnFeatures:
    def __init__(self, rules: Rules, start: int, limit: float) -> None:
        """They lie from the entry `start` on, and are held within plus and minus `limit`."""
        self._rules, self._limit = rules, limit
        self._entries = slice(start, start + len(rules.problem.feature_names))
        self._describe_slots = specialise(_describe_slots, "describe", rules.problem.describe)

    def describe(self, observations: Observations, places: Array, slots: Array, out: Array) -> None:
        """For each slot, `places` lists cells (x, y) and `out` has a row for each of them."""
        levels, stats, own = observations["map"], observations["stats"], out[..., self._entries]
        self._describe_slots(levels, stats, places, slots, own, self._limit, workspace_of(self._rules))
