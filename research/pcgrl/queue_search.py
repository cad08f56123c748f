"""Breadth-first search on maps of any size. Cells are numbered in scan order."""

from research.compute.kernels import kernel
from research.core.rows import Array

UNREACHED = -1
BLOCKED = -2


@kernel
def prepare(level: Array, passable: int, work: Array) -> tuple[Array, Array]:
    """Splits the workspace into a distance for each cell, and a queue."""
    cells = level.ravel()
    distances = work[: cells.size]
    queue = work[cells.size : 2 * cells.size]
    for cell in range(cells.size):
        distances[cell] = UNREACHED if (passable >> cells[cell]) & 1 else BLOCKED
    return distances, queue


@kernel
def flood(start: int, width: int, distances: Array, queue: Array) -> int:
    """Fills in the distances from `start`, lists the cells reached in `queue`, and returns their number."""
    distances[start] = 0
    queue[0] = start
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
                distances[neighbour] = distances[cell] + 1
                queue[tail] = neighbour
                tail += 1
    return tail


@kernel
def count_regions(level: Array, passable: int, work: Array) -> int:
    distances, queue = prepare(level, passable, work)
    regions = 0
    for cell in range(level.size):
        if distances[cell] == UNREACHED:
            flood(cell, level.shape[1], distances, queue)
            regions += 1
    return regions


@kernel
def first_farthest(distances: Array, queue: Array, size: int) -> int:
    farthest = queue[size - 1]
    for cell in queue[:size]:
        if distances[cell] == distances[farthest]:
            farthest = min(farthest, cell)
    return int(farthest)


@kernel
def survey(level: Array, passable: int, work: Array) -> tuple[int, int, int, int]:
    """The number of regions, the longest path's length, and its end cells (-1 if there is no region)."""
    distances, queue = prepare(level, passable, work)
    regions = 0
    longest = 0
    start = -1
    end = -1
    for first in range(level.size):
        if distances[first] != UNREACHED:
            continue
        size = flood(first, level.shape[1], distances, queue)
        regions += 1
        one_end = first_farthest(distances, queue, size)
        # No two cells of a region are further apart than twice the depth of any search in it.
        if 2 * distances[one_end] <= longest and start >= 0:
            continue
        for cell in queue[:size]:
            distances[cell] = UNREACHED
        flood(one_end, level.shape[1], distances, queue)
        other_end = first_farthest(distances, queue, size)
        if distances[other_end] > longest or start < 0:
            longest = distances[other_end]
            start = one_end
            end = other_end
    return regions, longest, start, end


@kernel
def regions_and_longest_path(level: Array, passable: int, work: Array) -> tuple[int, int]:
    return survey(level, passable, work)[:2]


@kernel
def distances_from(level: Array, passable: int, start: int, work: Array) -> Array:
    """The distance to each cell, negative where there is no way. The result lies in `work`."""
    distances, queue = prepare(level, passable, work)
    if start >= 0:
        flood(start, level.shape[1], distances, queue)
    return distances


@kernel
def distance(level: Array, start: int, goal: int, passable: int, work: Array) -> int:
    distances, queue = prepare(level, passable, work)
    cells = level.ravel()
    for origin in range(cells.size):
        if (start >> cells[origin]) & 1:
            size = flood(origin, level.shape[1], distances, queue)
            for cell in queue[:size]:
                if (goal >> cells[cell]) & 1:
                    return distances[cell]
            break
    return -1
