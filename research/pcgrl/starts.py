"""Draws the map and the cursor that an episode starts from, and redraws patches for variations."""

from collections.abc import Callable

import numpy as np

from research.compute.kernels import kernel, specialise
from research.compute.random_generators import below, restart, uniform
from research.core.rows import Array
from research.pcgrl.rules import Rules

lay_out: Callable[..., None]  # Bound to each layout's kernel by `specialise`.
# In cells. It frays a patch's edge, so that patches around one cell differ.
FRAYING = 1.5


class StartMaps:
    """Draws maps from the tiles' probabilities, and then applies the layout if there is one."""

    def __init__(self, rules: Rules) -> None:
        self._rules = rules
        self._thresholds = np.cumsum(rules.probabilities)[:-1]
        self._lay_out_slots = None
        if rules.layout is not None:
            self._lay_out_slots = specialise(_lay_out_slots, "lay_out", rules.problem.layouts[rules.layout])
            self._floor, self._wall = rules.floor, rules.wall

    def draw(self, levels: Array, slots: Array, generators: Array) -> None:
        draws_density = self._rules.problem.draws_density()
        _draw_tiles(levels, slots, generators, self._thresholds, draws_density)
        if self._lay_out_slots is not None:
            self._lay_out_slots(levels, slots, self._floor, self._wall, generators)


def _lay_out_slots(levels: Array, slots: Array, floor: int, wall: int, generators: Array) -> None:
    for slot in slots:
        lay_out(levels[slot], floor, wall, generators, slot)  # noqa: F821


@kernel
def begin_map_streams(slots: Array, generators: Array, seeds: Array, episodes: Array) -> None:
    """Moves each slot to the random stream of its episode's map, so that all policies meet the same maps."""
    for slot in slots:
        restart(generators, slot, seeds[slot], 2 * episodes[slot])


@kernel
def _draw_tiles(
    levels: Array, slots: Array, generators: Array, thresholds: Array, draws_density: bool
) -> None:
    thresholds = thresholds.copy()
    for slot in slots:
        if draws_density:
            thresholds[0] = uniform(generators, slot)
        for y in range(levels.shape[1]):
            for x in range(levels.shape[2]):
                chance, tile = uniform(generators, slot), 0
                for threshold in thresholds:
                    tile += chance >= threshold
                levels[slot, y, x] = tile


@kernel
def draw_cursors(
    cursors: Array, slots: Array, generators: Array, seeds: Array, episodes: Array, width: int, height: int
) -> None:
    """Draws the cursors, and leaves each slot on the stream that moves its cursor during the episode."""
    for slot in slots:
        restart(generators, slot, seeds[slot], 2 * episodes[slot] + 1)
        cursors[slot, 0], cursors[slot, 1] = below(generators, slot, width), below(generators, slot, height)


def with_patches(levels: Array, fresh: Array, strength: float, numbers: Array) -> Array:
    """The levels, each with the share `strength` of its cells, around a random place, from its `fresh` map.

    `numbers` has a row for each level, of as many random numbers from 0 to 1 as `numbers_needed` says.
    """
    count, height, width = fresh.shape
    rows, columns = np.indices((height, width)).reshape(2, 1, -1)
    centre_x, centre_y = width * numbers[:, :1] - 0.5, height * numbers[:, 1:2] - 0.5
    distances = np.hypot(columns - centre_x, rows - centre_y) + FRAYING * numbers[:, 2:]
    ranks = distances.argsort(axis=1).argsort(axis=1).reshape(count, height, width)
    return np.where(ranks < np.ceil(strength * height * width), fresh, levels).astype(fresh.dtype)


def numbers_needed(n_cells: int) -> int:
    return 2 + n_cells
