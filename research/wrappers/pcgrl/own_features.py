"""The entries that a problem adds to `level_features` by its kernel `describe`."""

from collections.abc import Callable

import numpy as np

from research.errors import UserError, warn_once
from research.kernels import specialise
from research.pcgrl.batch import LevelBatch
from research.pcgrl.rehearsal import SLOTS, faults_explained
from research.pcgrl.rules import Rules
from research.pcgrl.scoring import workspace_of
from research.rows import Array, Observations

describe: Callable[..., None]  # Bound to each problem's kernel by `specialise`.


def _describe_slots(
    levels: Array, stats: Array, places: Array, slots: Array, out: Array, start: int, stop: int, work: Array
) -> None:
    for slot in slots:
        for place in range(places.shape[1]):
            x, y = places[slot, place, 0], places[slot, place, 1]
            describe(levels[slot], stats[slot], x, y, out[slot, place, start:stop], work)  # noqa: F821


class OwnFeatures:
    def __init__(self, rules: Rules, start: int, limit: float) -> None:
        """They lie from the entry `start` on, and are held within plus and minus `limit`."""
        self._rules, self._limit = rules, limit
        self._start, self._stop = start, start + len(rules.problem.feature_names)
        self._label = f"{type(rules.problem).__name__}.describe"
        self._describe_slots = specialise(_describe_slots, "describe", rules.problem.describe)
        self._rehearse()

    def describe(self, observations: Observations, places: Array, slots: Array, out: Array) -> None:
        """For each slot, `places` lists cells (x, y) and `out` has a row for each of them."""
        levels, stats, work = observations["map"], observations["stats"], workspace_of(self._rules)
        self._describe_slots(levels, stats, places, slots, out, self._start, self._stop, work)
        entries = out[slots, :, self._start : self._stop]
        if not (np.abs(entries) <= self._limit).all():
            out[slots, :, self._start : self._stop] = self._clipped(entries)

    def _clipped(self, entries: Array) -> Array:
        for name, values in zip(self._rules.problem.feature_names, entries.T, strict=True):
            if np.isnan(values).any():
                raise UserError(f"{self._label} gave NaN for {name}. Does it divide 0 by 0?")
            if np.abs(values).max() > self._limit:
                warn_once(
                    f"{self._label} gives values of {name} beyond -{self._limit:g} to {self._limit:g}, "
                    "which are clipped to that. Scale it down."
                )
        return entries.clip(-self._limit, self._limit)

    def _rehearse(self) -> None:
        """At the corners, where a look at a neighbour leaves the map."""
        right, bottom = self._rules.width - 1, self._rules.height - 1
        corners = np.array([(0, 0), (right, 0), (0, bottom), (right, bottom)], np.int32)
        observations, _ = LevelBatch(self._rules, SLOTS).reset(seed=0)
        out = np.zeros((SLOTS, len(corners), self._stop), np.float32)
        with faults_explained(self._label):
            self.describe(observations, np.tile(corners, (SLOTS, 1, 1)), np.arange(SLOTS), out)
