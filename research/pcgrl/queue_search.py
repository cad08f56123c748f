"""Breadth-first search on maps of any size. Cells are numbered in scan order."""

from research.contract import Array
from research.kernels import kernel

UNREACHED = -1
BLOCKED = -2


@kernel
def _prepare(level: Array, passable: int, work: Array) -> tuple[Array, Array]:
    """Splits the workspace into a distance for each cell, and a queue."""
    cells = level.ravel()
    distances, queue = work[: cells.size], work[cells.size : 2 * cells.size]
    for cell in range(cells.size):
        distances[cell] = UNREACHED if (passable >> cells[cell]) & 1 else BLOCKED
    return distances, queue


@kernel
def _flood(start: int, width: int, distances: Array, queue: Array) -> int:
    """Fills in the distances from `start`, lists the cells reached in `queue`, and returns their number."""
    distances[start], queue[0] = 0, start
    head, tail = 0, 1
    while head < tail:
        cell = queue[head]
        head += 1
        x = cell % width
        for neighbour, on_map in (
            (cell - 1, x > 0),
            (cell + 1, x < width - 1),
            (cell - width, cell >= width),
            (cell + width, cell + width < distances.size),
        ):
            if on_map and distances[neighbour] == UNREACHED:
                distances[neighbour], queue[tail] = distances[cell] + 1, neighbour
                tail += 1
    return tail


@kernel
def count_regions(level: Array, passable: int, work: Array) -> int:
    distances, queue = _prepare(level, passable, work)
    regions = 0
    for cell in range(level.size):
        if distances[cell] == UNREACHED:
            _flood(cell, level.shape[1], distances, queue)
            regions += 1
    return regions


@kernel
def regions_and_longest_path(level: Array, passable: int, work: Array) -> tuple[int, int]:
    distances, queue = _prepare(level, passable, work)
    regions, longest = 0, 0
    for first in range(level.size):
        if distances[first] != UNREACHED:
            continue
        size = _flood(first, level.shape[1], distances, queue)
        regions += 1
        farthest = queue[size - 1]
        depth = distances[farthest]
        if 2 * depth <= longest:  # No two cells of the region are further apart than 2 * depth.
            continue
        for cell in queue[:size]:
            if distances[cell] == depth:
                farthest = min(farthest, cell)
            distances[cell] = UNREACHED
        _flood(farthest, level.shape[1], distances, queue)
        longest = max(longest, distances[queue[size - 1]])
    return regions, longest


@kernel
def distance(level: Array, start: int, goal: int, passable: int, work: Array) -> int:
    distances, queue = _prepare(level, passable, work)
    cells = level.ravel()
    for origin in range(cells.size):
        if (start >> cells[origin]) & 1:
            size = _flood(origin, level.shape[1], distances, queue)
            for cell in queue[:size]:
                if (goal >> cells[cell]) & 1:
                    return distances[cell]
            break
    return -1
