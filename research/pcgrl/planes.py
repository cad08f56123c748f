"""What each cell of a level belongs to: a region, that region's longest path, or a group of walls.

The cells are in scan order, and include a frame of walls so that each of the map's has all its neighbours.
"""

import numpy as np

from research.kernels import kernel
from research.pcgrl.queue_search import BLOCKED, UNREACHED, first_farthest, flood
from research.rows import Array

# A cell's columns. GROUP numbers regions from 1 up and groups of walls from -1 down, and SIZE counts the
# group's cells. FROM_START and FROM_END are the distances to the ends of its region's longest path. A route
# is a shortest way between the ends of the level's longest path. For a cell on one, BREADTH counts the route
# cells that are as far along.
GROUP, SIZE, FROM_START, FROM_END, BREADTH = range(COLUMNS := 5)
# A level's totals: the region with the longest path, its length, and the numbers of open and route cells.
MAIN_REGION, LENGTH, OPEN_CELLS, ROUTE_CELLS = range(TOTALS := 4)
OUTER_WALL = -1
UNSEEN = 0


@kernel
def _sweep(origin: int, stride: int, size: int, distances: Array, queue: Array) -> int:
    """Searches the region that fills `queue` again, and returns its cell farthest from `origin`."""
    for place in range(size):
        distances[queue[place]] = UNREACHED
    flood(origin, stride, distances, queue)
    return first_farthest(distances, queue, size)


@kernel
def _label_regions(stride: int, planes: Array, totals: Array, distances: Array, queue: Array) -> None:
    region = 0
    for first in range(len(planes)):
        if distances[first] != UNREACHED:
            continue
        size, region = flood(first, stride, distances, queue), region + 1
        end = _sweep(first_farthest(distances, queue, size), stride, size, distances, queue)
        for place in range(size):
            planes[queue[place], FROM_START] = distances[queue[place]]
        _sweep(end, stride, size, distances, queue)
        for place in range(size):
            cell = queue[place]
            planes[cell, GROUP], planes[cell, SIZE], planes[cell, FROM_END] = region, size, distances[cell]
        totals[OPEN_CELLS] += size
        if planes[end, FROM_START] > totals[LENGTH] or region == 1:
            totals[MAIN_REGION], totals[LENGTH] = region, planes[end, FROM_START]


@kernel
def _label_walls(stride: int, planes: Array, queue: Array) -> None:
    """Walls touch at corners too. The first cell is the frame's, so its group is the outer wall."""
    group = 0
    for first in range(len(planes)):
        if planes[first, GROUP] != UNSEEN:
            continue
        group -= 1
        planes[first, GROUP], queue[0] = group, first
        head, size = 0, 1
        while head < size:
            # A step off one side of the frame lands on the other, which is the same wall.
            for middle in (queue[head] - stride, np.int64(queue[head]), queue[head] + stride):
                for cell in range(max(middle - 1, 0), min(middle + 2, len(planes))):
                    if planes[cell, GROUP] == UNSEEN:
                        planes[cell, GROUP], queue[size] = group, cell
                        size += 1
            head += 1
        for place in range(size):
            planes[queue[place], SIZE] = size


@kernel
def _measure_breadths(planes: Array, totals: Array, routes: Array, counts: Array) -> None:
    counts[: totals[LENGTH] + 1] = 0
    for cell in range(len(planes)):
        along = planes[cell, FROM_START]
        if planes[cell, GROUP] == totals[MAIN_REGION] and along + planes[cell, FROM_END] == totals[LENGTH]:
            counts[along] += 1
            routes[totals[ROUTE_CELLS]] = cell
            totals[ROUTE_CELLS] += 1
    for place in range(totals[ROUTE_CELLS]):
        planes[routes[place], BREADTH] = counts[planes[routes[place], FROM_START]]


@kernel
def survey_planes(level: Array, passable: int, planes: Array, totals: Array, work: Array) -> None:
    """`work` has two rows, each with an entry for each row of `planes`."""
    height, width = level.shape
    distances, queue = work[0], work[1]
    planes[:], totals[:], distances[:] = 0, 0, BLOCKED
    for y in range(height):
        for x in range(width):
            is_open = (passable >> level[y, x]) & 1
            distances[(y + 1) * (width + 2) + x + 1] = UNREACHED if is_open else BLOCKED
    _label_regions(width + 2, planes, totals, distances, queue)
    _label_walls(width + 2, planes, queue)
    _measure_breadths(planes, totals, queue, distances)
