"""The cells that a path runs through, for pictures."""

import numpy as np

from research.pcgrl.queue_search import distances_from, survey
from research.rows import Array

Path = list[tuple[int, int]]


def shortest_path(level: Array, passable: int, start: int, goal: int) -> Path:
    """The cells (x, y) from the cell number `start` to a reachable `goal`."""
    height, width = level.shape
    distances = distances_from(level, passable, goal, np.zeros(2 * level.size, np.int32)).reshape(level.shape)
    path = [(start % width, start // width)]
    for remaining in reversed(range(distances.flat[start])):
        x, y = path[-1]
        around = ((x - 1, y), (x + 1, y), (x, y - 1), (x, y + 1))
        path.append(
            next(
                (i, j)
                for i, j in around
                if 0 <= i < width and 0 <= j < height and distances[j, i] == remaining
            )
        )
    return path


def longest_path(level: Array, passable: int) -> Path:
    work = np.zeros(2 * level.size, np.int32)
    return shortest_path(level, passable, *survey(level, passable, work)[2:])
