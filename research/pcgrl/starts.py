"""Draws the map and the cursor that an episode starts from."""

from research.kernels import kernel
from research.random_generators import below, restart, uniform
from research.rows import Array


@kernel
def draw_maps(
    levels: Array,
    slots: Array,
    generators: Array,
    seeds: Array,
    episodes: Array,
    thresholds: Array,
    draws_density: bool,
) -> None:
    """A map depends only on its slot's seed and episode number, so all policies meet the same ones."""
    thresholds = thresholds.copy()
    for slot in slots:
        restart(generators, slot, seeds[slot], 2 * episodes[slot])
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
    """Also leaves each slot on the stream that will move its cursor during the episode."""
    for slot in slots:
        restart(generators, slot, seeds[slot], 2 * episodes[slot] + 1)
        cursors[slot, 0], cursors[slot, 1] = below(generators, slot, width), below(generators, slot, height)
