"""Where the cursor stands relative to the level's regions, walls and longest path."""

import numpy as np

from research.contract import Array
from research.kernels import kernel
from research.machine import require_memory
from research.pcgrl.queue_search import distances_from, survey

# The planes kept for each slot. BREADTH counts the cells on shortest routes, by distance along them.
REGION, FROM_START, FROM_END, BREADTH, WALL_GROUP = range(5)
OUTER_WALL = 1
# The cursor's own cell, and then its neighbours.
NEAR = ((0, 0), (-1, 0), (1, 0), (0, -1), (0, 1))
RING = ((-1, -1), (0, -1), (1, -1), (1, 0), (1, 1), (0, 1), (-1, 1), (-1, 0))
PER_CELL, COUNTS = 7, 5
SIZE = PER_CELL * len(NEAR) + 3 * COUNTS + 3


@kernel
def _label_walls(planes: Array, width: int, queue: Array) -> None:
    """Numbers the groups of walls that touch, corners included. Those at the edge join the outer wall."""
    regions, groups = planes[REGION], planes[WALL_GROUP]
    height = len(groups) // width
    groups[:] = 0
    count = OUTER_WALL
    for first in range(len(groups)):
        if regions[first] or groups[first]:
            continue
        count += 1
        groups[first], queue[0] = count, first
        head, size, at_edge = 0, 1, False
        while head < size:
            y, x = divmod(queue[head], width)
            head += 1
            for dx, dy in RING:
                cell = (y + dy) * width + x + dx
                if not (0 <= x + dx < width and 0 <= y + dy < height):
                    at_edge = True
                elif not (regions[cell] or groups[cell]):
                    groups[cell], queue[size] = count, cell
                    size += 1
        for cell in queue[: size if at_edge else 0]:
            groups[cell] = OUTER_WALL


@kernel
def _survey_planes(level: Array, passable: int, planes: Array, work: Array) -> int:
    """Fills in the planes, and returns the longest path's length."""
    planes[REGION], planes[BREADTH] = 0, 0
    _, length, start, end = survey(level, passable, planes[REGION], work)
    for plane, origin in ((FROM_START, start), (FROM_END, end)):
        for cell, distance in enumerate(distances_from(level, passable, origin, work)):
            planes[plane, cell] = distance
    for cell in range(level.size):
        if planes[FROM_START, cell] >= 0 and planes[FROM_START, cell] + planes[FROM_END, cell] == length:
            planes[BREADTH, planes[FROM_START, cell]] += 1
    _label_walls(planes, level.shape[1], work)
    return length


@kernel
def _at(planes: Array, plane: int, width: int, x: int, y: int, outside: int) -> int:
    return planes[plane, y * width + x] if 0 <= x < width and 0 <= y * width < planes.shape[1] else outside


@kernel
def _count_distinct(planes: Array, plane: int, width: int, x: int, y: int, outside: int, stride: int) -> int:
    """The number of different labels on every `stride`th cell of the ring around (x, y)."""
    count = 0
    for place in range(stride - 1, len(RING), stride):
        label = _at(planes, plane, width, x + RING[place][0], y + RING[place][1], outside)
        is_new = label > 0
        for earlier in range(stride - 1, place, stride):
            is_new &= label != _at(planes, plane, width, x + RING[earlier][0], y + RING[earlier][1], outside)
        count += is_new
    return count


@kernel
def _count_openings(planes: Array, width: int, x: int, y: int) -> int:
    """The open neighbours of (x, y), counting as one those that an open corner joins."""
    is_open = 0
    for place, (dx, dy) in enumerate(RING):
        is_open |= (_at(planes, REGION, width, x + dx, y + dy, 0) > 0) << place
    is_open |= is_open << len(RING)
    openings = 0
    for place in range(1, len(RING), 2):
        openings += (is_open >> place) & 1 and (is_open >> place) & 0b111 != 0b111
    return openings


@kernel
def _describe(planes: Array, length: int, width: int, x: int, y: int, out: Array) -> None:
    scale, nearest, farthest = np.log1p(planes.shape[1]), planes.shape[1], 0
    for index, (dx, dy) in enumerate(NEAR):
        from_start = _at(planes, FROM_START, width, x + dx, y + dy, -1)
        if from_start >= 0:
            from_end, at = _at(planes, FROM_END, width, x + dx, y + dy, -1), PER_CELL * index
            detour = from_start + from_end - length
            out[at], out[at + 1] = 1, detour == 0
            out[at + 2] = detour == 0 and planes[BREADTH, from_start] == 1
            out[at + 3], out[at + 4] = from_start == 0 or from_end == 0, min(detour, 16) / 16
            out[at + 5] = max(from_start, from_end) / max(length, 1)
            out[at + 6] = min(abs(length - max(from_start, from_end)), 6) / 6
            nearest, farthest = min(nearest, from_start), max(farthest, from_start)
    at = PER_CELL * len(NEAR)
    out[at + _count_distinct(planes, REGION, width, x, y, 0, 2)] = 1
    out[at + COUNTS + _count_distinct(planes, WALL_GROUP, width, x, y, OUTER_WALL, 1)] = 1
    out[at + 2 * COUNTS + _count_openings(planes, width, x, y)] = 1
    spread = max(farthest - nearest, 0)
    out[-3], out[-2], out[-1] = spread > 2, np.log1p(spread) / scale, np.log1p(length) / scale


@kernel
def _describe_slots(
    levels: Array,
    cursors: Array,
    passable: int,
    memory: tuple[Array, Array, Array, Array],
    slots: Array,
    out: Array,
) -> None:
    surveyed, planes, lengths, work = memory
    for slot in slots:
        now, before, differences = levels[slot].ravel(), surveyed[slot], 0
        for cell in range(len(now)):
            differences |= now[cell] ^ before[cell]
        if differences:
            for cell in range(len(now)):
                before[cell] = now[cell]
            lengths[slot] = _survey_planes(levels[slot], passable, planes[slot], work)
        _describe(
            planes[slot],
            lengths[slot],
            levels.shape[2],
            cursors[slot, 0],
            cursors[slot, 1],
            out[slot, -SIZE:],
        )


class PathFeatures:
    """A slot's planes are surveyed again only when its map differs from the one that they describe."""

    def __init__(self, n_slots: int, n_cells: int, passable: int) -> None:
        needed = n_slots * n_cells * (1 + 4 * (WALL_GROUP + 1))
        require_memory(needed, "wrappers.level_features.paths", "Lower vec.n_envs.")
        self._passable = passable
        self._memory = (
            np.full((n_slots, n_cells), 255, np.uint8),
            np.zeros((n_slots, WALL_GROUP + 1, n_cells), np.int32),
            np.zeros(n_slots, np.int64),
            np.zeros(2 * n_cells, np.int32),
        )

    def describe(self, levels: Array, cursors: Array, slots: Array, out: Array) -> None:
        """Fills the last `SIZE` entries of the rows `slots`, which must hold zeros."""
        _describe_slots(levels, cursors, self._passable, self._memory, slots, out)
