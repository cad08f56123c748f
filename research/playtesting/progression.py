"""What a set of levels shows as a whole: jumps in its curve of difficulty, and near-duplicates."""

from collections import defaultdict
from collections.abc import Mapping, Sequence
from math import ceil

import numpy as np

from research.core.rows import Array
from research.system.progress import Progress

# A rise of this much from one level to the next is always a jump.
JUMP = 0.15
# So is a smaller one that is a large share of the set's range and many times its usual step.
SMALLEST_JUMP = 0.02
SHARE_OF_RANGE = 0.25
USUAL_STEPS = 4
# Near-duplicates differ in up to this share of the cells that hold anything but the commonest tile.
ALIKE = 0.1


def jumps_in(rising: Sequence[float]) -> list[int]:
    """The places in a rising list of difficulties at which one lies far above the one before."""
    if len(rising) < 2:
        return []
    steps = np.diff(rising)
    unusual = max(SMALLEST_JUMP, SHARE_OF_RANGE * steps.sum(), USUAL_STEPS * float(np.median(steps)))
    return (np.flatnonzero(steps >= min(JUMP, unusual)) + 1).tolist()


def near_duplicates(maps: Mapping[int, Array], *, may_turn: bool) -> dict[int, tuple[int, int]]:
    """For each map that nearly repeats an earlier one: that one's key, and how many cells differ.

    A mirrored map counts as a repeat, and with `may_turn` also one that is turned or upside down.
    """
    by_shape = defaultdict(list)
    for key, level in maps.items():
        by_shape[level.shape].append(key)
    keys = {shape: np.array(listed) for shape, listed in by_shape.items()}
    rows = {shape: np.array([maps[key].ravel() for key in listed]) for shape, listed in by_shape.items()}
    found = {}
    with Progress("Comparing", len(maps), "levels") as progress:
        for done, (key, level) in enumerate(maps.items()):
            most = ceil(ALIKE * (level.size - np.bincount(level.ravel()).max()))
            nearest = []
            for view in _views(level, may_turn):
                if view.shape in keys and (n_earlier := np.searchsorted(keys[view.shape], key)):
                    differences = (rows[view.shape][:n_earlier] != view.ravel()).sum(axis=1, dtype=np.int32)
                    nearest.append((int(differences.min()), int(keys[view.shape][differences.argmin()])))
            if nearest and min(nearest)[0] <= most:
                difference, earlier = min(nearest)
                found[key] = earlier, difference
            progress.show(done)
    return found


def _views(level: Array, may_turn: bool) -> list[Array]:
    turned = [np.rot90(level, quarters) for quarters in range(4 if may_turn else 1)]
    return [*turned, *map(np.fliplr, turned)]
