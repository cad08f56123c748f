"""Draws the map and the cursor that an episode starts from."""

from research.contract import Array
from research.kernels import kernel
from research.streams import below, restart, uniform


@kernel
def draw_maps(
    levels: Array,
    slots: Array,
    streams: Array,
    seeds: Array,
    episodes: Array,
    thresholds: Array,
    draws_density: bool,
) -> None:
    """A map depends only on its slot's seed and episode number, so all policies meet the same ones."""
    thresholds = thresholds.copy()
    for slot in slots:
        restart(streams, slot, seeds[slot], 2 * episodes[slot])
        if draws_density:
            thresholds[0] = uniform(streams, slot)
        for y in range(levels.shape[1]):
            for x in range(levels.shape[2]):
                chance, tile = uniform(streams, slot), 0
                for threshold in thresholds:
                    tile += chance >= threshold
                levels[slot, y, x] = tile


@kernel
def draw_cursors(
    cursors: Array, slots: Array, streams: Array, seeds: Array, episodes: Array, width: int, height: int
) -> None:
    """Also leaves each slot on the stream that will move its cursor during the episode."""
    for slot in slots:
        restart(streams, slot, seeds[slot], 2 * episodes[slot] + 1)
        cursors[slot, 0], cursors[slot, 1] = below(streams, slot, width), below(streams, slot, height)
