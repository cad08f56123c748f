"""The entries of `level_features` that come from a problem's survey of the ways through the level."""

from collections.abc import Callable

import numpy as np

from research.kernels import specialise
from research.machine import require_memory
from research.pcgrl.rules import Rules
from research.pcgrl.scoring import workspace_of
from research.rows import Array, Observations

survey: Callable[..., None]  # Bound to each problem's kernel by `specialise`.


def _describe_slots(
    observed: tuple[Array, Array],
    tiles: tuple[Array, int],
    memory: tuple[Array, Array, Array],
    places: Array,
    slots: Array,
    out: Array,
    at: int,
    limit: float,
) -> None:
    (levels, stats), (landmarks, passable), (surveyed, surveys, work) = observed, tiles, memory
    cells = levels.reshape(surveyed.shape)
    for slot in slots:
        differences = np.uint8(0)
        for cell in range(len(cells[slot])):
            differences = np.uint8(differences | (cells[slot, cell] ^ surveyed[slot, cell]))
        if differences:
            surveyed[slot] = cells[slot]
            surveys[slot] = 0
            survey(levels[slot], stats[slot], landmarks, passable, surveys[slot], work)  # noqa: F821
        for place in range(places.shape[1]):
            cell = places[slot, place, 1] * levels.shape[2] + places[slot, place, 0]
            for entry in range(surveys.shape[2]):
                out[slot, place, at + entry] = min(max(surveys[slot, cell, entry], -limit), limit)


class RouteFeatures:
    """A slot is surveyed again only when its map differs from the one that was surveyed last."""

    def __init__(self, rules: Rules, n_slots: int, start: int, limit: float) -> None:
        """They lie from the entry `start` on, and are held within plus and minus `limit`."""
        n_cells = rules.width * rules.height
        self.size = rules.problem.survey_entries(rules.width, rules.height)
        needed = n_slots * n_cells * (1 + 4 * self.size)
        require_memory(needed, "wrappers.level_features.routes", "Lower vec.n_envs.")
        self._rules, self._start, self._limit = rules, start, limit
        self._tiles = (rules.landmarks, rules.passable)
        self._surveyed = np.full((n_slots, n_cells), 255, np.uint8)
        self._surveys = np.zeros((n_slots, n_cells, self.size), np.float32)
        self._describe_slots = specialise(_describe_slots, "survey", rules.problem.survey)

    def describe(self, observations: Observations, places: Array, slots: Array, out: Array) -> None:
        """For each slot, `places` lists cells (x, y) and `out` has a row for each of them."""
        observed = (observations["map"], observations["stats"])
        memory = (self._surveyed, self._surveys, workspace_of(self._rules))
        self._describe_slots(observed, self._tiles, memory, places, slots, out, self._start, self._limit)
