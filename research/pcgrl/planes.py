"""What each cell of a level belongs to: a region, that region's longest path, or a group of walls.

The cells are in scan order, and include a frame of walls so that each of the map's has all its neighbours.
"""

import numpy as np

from research.compute.kernels import kernel
from research.core.rows import Array
from research.pcgrl.queue_search import BLOCKED, UNREACHED

# A cell's columns. GROUP numbers regions from 1 up and groups of walls from -1 down, and SIZE counts the
# group's cells. FROM_START and FROM_END are the distances to the ends of its region's longest path. A route
# is a shortest way between the ends of the level's longest path. For a cell on one, BREADTH counts the route
# cells that are as far along.
GROUP, SIZE, FROM_START, FROM_END, BREADTH = range(COLUMNS := 5)
# A level's totals: the region with the longest path, its length, and the numbers of open and route cells.
MAIN_REGION, LENGTH, OPEN_CELLS, ROUTE_CELLS = range(TOTALS := 4)
OUTER_WALL = -1
# The distance of a wall that has been put in a group.
_GATHERED = BLOCKED - 1


# The searches below do without branches where they can. On a maze the CPU would guess half of them wrong.


@kernel
def _flood(origin: int, stride: int, distances: Array, queue: Array) -> int:
    """Fills in distances as `queue_search.flood` does, but the frame keeps the search on the map."""
    distances[origin] = 0
    queue[0] = origin
    head = 0
    size = 1
    while head < size:
        cell = queue[head]
        further = distances[cell] + 1
        for step in (-1, 1, -stride, stride):
            neighbour = np.uint32(cell + step)
            is_new = distances[neighbour] == UNREACHED
            distances[neighbour] += (further - UNREACHED) * is_new
            queue[np.uint32(size)] = neighbour
            size += is_new
        head += 1
    return size


@kernel
def _first_farthest(distances: Array, queue: Array, size: int) -> int:
    """The first of the farthest cells in scan order. They are at the queue's end."""
    farthest = queue[size - 1]
    place = size - 2
    while place >= 0 and distances[queue[place]] == distances[farthest]:
        farthest = min(farthest, queue[place])
        place = place - 1
    return int(farthest)


@kernel
def _sweep(origin: int, stride: int, size: int, distances: Array, queue: Array) -> int:
    """Searches the region that fills `queue` again, and returns its cell farthest from `origin`."""
    for place in range(size):
        distances[queue[place]] = UNREACHED
    _flood(origin, stride, distances, queue)
    return _first_farthest(distances, queue, size)


@kernel
def _label_regions(stride: int, planes: Array, totals: Array, distances: Array, queue: Array) -> None:
    region = 0
    for first in range(len(planes)):
        if distances[first] != UNREACHED:
            continue
        size = _flood(first, stride, distances, queue)
        region = region + 1
        end = _sweep(_first_farthest(distances, queue, size), stride, size, distances, queue)
        for place in range(size):
            planes[queue[place], FROM_START] = distances[queue[place]]
        _sweep(end, stride, size, distances, queue)
        for place in range(size):
            cell = queue[place]
            planes[cell, GROUP] = region
            planes[cell, SIZE] = size
            planes[cell, FROM_END] = distances[cell]
        totals[OPEN_CELLS] += size
        if planes[end, FROM_START] > totals[LENGTH] or region == 1:
            totals[MAIN_REGION] = region
            totals[LENGTH] = planes[end, FROM_START]


@kernel
def _gather_walls(stride: int, distances: Array, queue: Array, head: int, size: int) -> int:
    """Adds all walls that touch those in `queue[head:size]`, at corners too, and returns the new size."""
    while head < size:
        cell = queue[head]
        for step in (-1, 1, -stride - 1, -stride, -stride + 1, stride - 1, stride, stride + 1):
            neighbour = np.uint32(cell + step)
            is_new = distances[neighbour] == BLOCKED
            distances[neighbour] += (_GATHERED - BLOCKED) * is_new
            queue[np.uint32(size)] = neighbour
            size += is_new
        head += 1
    return size


@kernel
def _label_walls(stride: int, planes: Array, distances: Array, queue: Array) -> None:
    """Numbers the groups of walls. The outer one is the frame with all that touches it."""
    n_rows = len(planes) // stride
    size = 0
    for depth in range(2):  # First the frame, and then the walls at the map's edge.
        head = size
        for y in range(depth, n_rows - depth):
            is_whole_row = y == depth or y == n_rows - depth - 1
            for x in range(depth, stride - depth, 1 if is_whole_row else max(stride - 2 * depth - 1, 1)):
                is_wall = distances[y * stride + x] == BLOCKED
                distances[y * stride + x] += (_GATHERED - BLOCKED) * is_wall
                queue[size] = y * stride + x
                size += is_wall
    group = OUTER_WALL
    first = 0
    while True:
        size = _gather_walls(stride, distances, queue, head, size)
        for place in range(size):
            planes[queue[place], GROUP] = group
            planes[queue[place], SIZE] = size
        while first < len(planes) and distances[first] != BLOCKED:
            first += 1
        if first == len(planes):
            return
        distances[first] = _GATHERED
        queue[0] = first
        group = group - 1
        head = 0
        size = 1


@kernel
def _measure_breadths(planes: Array, totals: Array, routes: Array, counts: Array) -> None:
    main = totals[MAIN_REGION]
    length = totals[LENGTH]
    n_routed = 0
    counts[: length + 1] = 0
    for cell in range(len(planes)):
        along = planes[cell, FROM_START]
        routes[n_routed] = cell
        n_routed += (planes[cell, GROUP] == main) & (along + planes[cell, FROM_END] == length)
    totals[ROUTE_CELLS] = n_routed
    for place in range(n_routed):
        counts[planes[routes[place], FROM_START]] += 1
    for place in range(n_routed):
        planes[routes[place], BREADTH] = counts[planes[routes[place], FROM_START]]


@kernel
def survey_planes(level: Array, passable: int, planes: Array, totals: Array, work: Array) -> None:
    """Writes a level's regions and distances. `work` has two rows, each one longer than `planes`."""
    height, width = level.shape
    distances = work[0]
    queue = work[1].view(np.uint32)
    planes[:] = 0
    totals[:] = 0
    distances[:] = BLOCKED
    for y in range(height):
        for x in range(width):
            is_open = (passable >> level[y, x]) & 1
            distances[(y + 1) * (width + 2) + x + 1] = UNREACHED if is_open else BLOCKED
    _label_regions(width + 2, planes, totals, distances, queue)
    _label_walls(width + 2, planes, distances, queue)
    _measure_breadths(planes, totals, queue, distances)
