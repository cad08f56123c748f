"""Where a cell lies relative to the level's regions, walls and longest path.

The four neighbours are counted and compared, never listed, so what is learned facing one way holds for all.
"""

from math import log1p

import numpy as np

from research.compute.kernels import inlined_kernel, kernel, lean_kernel
from research.core.rows import Array
from research.pcgrl import planes as layout
from research.pcgrl.planes import BREADTH, FROM_END, FROM_START, GROUP, LENGTH, MAIN_REGION, SIZE
from research.system.machine import require_memory

NAMES = (
    *("open-share", "route-share"),
    *("in-main", "on-route", "only-route", "narrowness", "detour", "from-nearer-end"),
    *("open-sides", "one-open-side", "open-corners", "two-openings", "three-openings"),
    *("no-wall", "two-walls", "three-walls", "outer-wall", "smallest-wall"),
    *("no-region", "two-regions", "three-regions", "other-reach", "smallest-other"),
    *("beside-main", "beside-route", "beside-end", "shortfall", "far-apart", "spread"),
)
_LEVEL, _CELL, _SHAPE, _WALLS, _REGIONS, _MAIN = map(
    NAMES.index, ("open-share", "in-main", "open-sides", "no-wall", "no-region", "beside-main")
)
GAP_NAMES = ("region-nearby", "two-nearby", "main-nearby")
# Distances are given in this unit, up to twice it.
MOVES = 16
LARGEST = 2
FAR = 2**30
_cell = np.uint32
_LOGARITHMS = np.array([log1p(count) / log1p(2 * MOVES) for count in range(2 * MOVES + 1)], np.float32)


@inlined_kernel
def _moves(distance: int) -> float:
    return min(max(distance, 0), 2 * MOVES) / MOVES


@inlined_kernel
def _logarithm(count: int) -> float:
    return _LOGARITHMS[min(count, 2 * MOVES)]


@inlined_kernel
def _describe_place_in_main(planes: Array, totals: Array, cell: int, out: Array, at: int) -> None:
    if planes[cell, GROUP] == totals[MAIN_REGION]:
        breadth = planes[cell, BREADTH]
        from_start, from_end = planes[cell, FROM_START], planes[cell, FROM_END]
        out[at], out[at + 1], out[at + 2] = 1, breadth > 0, breadth == 1
        out[at + 3] = 1 / breadth if breadth else 0
        out[at + 4] = _logarithm(from_start + from_end - totals[LENGTH])
        out[at + 5] = _logarithm(min(from_start, from_end))


@inlined_kernel
def _describe_shape(planes: Array, ring: tuple, out: Array, at: int) -> None:
    sides = corners = openings = 0
    for place in range(0, 8, 2):
        side, corner = planes[ring[place], GROUP] > 0, planes[ring[place + 1], GROUP] > 0
        sides, corners = sides + side, corners + corner
        # Two open sides that an open corner joins are one opening.
        openings += side & ~(corner & (planes[ring[(place + 2) % 8], GROUP] > 0))
    out[at], out[at + 1], out[at + 2] = sides / 4, sides == 1, corners / 4
    out[at + 3], out[at + 4] = openings >= 2, openings >= 3


@inlined_kernel
def _describe_walls(planes: Array, ring: tuple, out: Array, at: int) -> None:
    # Groups of walls have negative numbers. Any between the first and the last is a third.
    first, last, smallest = -FAR, 0, FAR
    for place in range(8):
        group, size = planes[ring[place], GROUP], planes[ring[place], SIZE]
        first, last = max(first, group if group < 0 else -FAR), min(last, group)
        smallest = min(smallest, size if group < 0 else FAR)
    has_third = False
    for place in range(8):
        has_third |= (last < planes[ring[place], GROUP]) & (planes[ring[place], GROUP] < first)
    out[at], out[at + 1], out[at + 2] = last >= 0, last < first, has_third
    out[at + 3], out[at + 4] = first == layout.OUTER_WALL, _logarithm(smallest if last < 0 else 0)


@inlined_kernel
def _describe_regions(planes: Array, totals: Array, sides: tuple, out: Array, at: int) -> None:
    count, reach, smallest = 0, 0, FAR
    for place in range(4):
        side = sides[place]
        is_new = planes[side, GROUP] > 0
        is_other = is_new & (planes[side, GROUP] != totals[MAIN_REGION])
        its_reach, its_size = 1 + max(planes[side, FROM_START], planes[side, FROM_END]), planes[side, SIZE]
        reach = max(reach, its_reach if is_other else 0)
        smallest = min(smallest, its_size if is_other else FAR)
        for earlier in range(place):
            is_new &= planes[side, GROUP] != planes[sides[earlier], GROUP]
        count += is_new
    out[at], out[at + 1], out[at + 2] = count == 0, count >= 2, count >= 3
    out[at + 3], out[at + 4] = _moves(reach), _logarithm(smallest if reach else 0)


@inlined_kernel
def _describe_main(planes: Array, totals: Array, sides: tuple, out: Array, at: int) -> None:
    on_route, least, most = 0, (FAR, FAR), (-1, -1)
    for side in sides:
        is_main = planes[side, GROUP] == totals[MAIN_REGION]
        on_route += planes[side, BREADTH] > 0
        from_start, from_end = planes[side, FROM_START], planes[side, FROM_END]
        unless_main = 0 if is_main else FAR
        least = min(least[0], from_start + unless_main), min(least[1], from_end + unless_main)
        most = max(most[0], from_start - unless_main), max(most[1], from_end - unless_main)
    if most[0] >= 0:
        shortfall = totals[LENGTH] - max(least)
        spread = max(most[0] - least[0], most[1] - least[1])
        out[at], out[at + 1], out[at + 2], out[at + 3] = 1, on_route / 4, shortfall <= 0, _moves(shortfall)
        out[at + 4], out[at + 5] = spread > 2, _logarithm(spread)


@inlined_kernel
def _describe_places(planes: Array, totals: Array, level: Array, places: Array, out: Array, at: int) -> None:
    """Writes `NAMES` into each row of `out` from `at` on, where it must hold zeros."""
    stride = level.shape[1] + 2
    open_share, route_share = totals[layout.OPEN_CELLS] / level.size, totals[layout.ROUTE_CELLS] / level.size
    for place in range(len(places)):
        row = out[place, at:]
        row[_LEVEL], row[_LEVEL + 1] = open_share, route_share
        _describe_cell(planes, totals, (places[place, 1] + 1) * stride + places[place, 0] + 1, stride, row)


@inlined_kernel
def _describe_cell(planes: Array, totals: Array, cell: int, stride: int, out: Array) -> None:
    # Unsigned, so that Numba does not test each index for counting from the end.
    up, down = _cell(cell - stride), _cell(cell + stride)
    left, right = _cell(cell - 1), _cell(cell + 1)
    sides = (up, right, down, left)
    ring = (up, _cell(up + 1), right, _cell(down + 1), down, _cell(down - 1), left, _cell(up - 1))
    _describe_place_in_main(planes, totals, cell, out, _CELL)
    _describe_shape(planes, ring, out, _SHAPE)
    _describe_walls(planes, ring, out, _WALLS)
    _describe_regions(planes, totals, sides, out, _REGIONS)
    _describe_main(planes, totals, sides, out, _MAIN)


@kernel
def _describe_slots(
    levels: Array, places: Array, passable: int, memory: tuple, slots: Array, out: Array, at: int
) -> None:
    surveyed, all_planes, all_totals = memory
    cells, work = levels.reshape(surveyed.shape), np.empty((2, all_planes.shape[1] + 1), np.int32)
    for slot in slots:
        level = levels[slot]
        planes = all_planes[slot]
        totals = all_totals[slot]
        differences = np.uint8(0)
        for cell in range(level.size):
            differences = np.uint8(differences | (cells[slot, cell] ^ surveyed[slot, cell]))
        if differences:
            for cell in range(level.size):
                surveyed[slot, cell] = cells[slot, cell]
            layout.survey_planes(level, passable, planes, totals, work)
        _describe_places(planes, totals, level, places[slot], out[slot], at)


@inlined_kernel
def _describe_nearby(planes: Array, main: int, cell: int, stride: int, out: Array, at: int) -> None:
    """Tells of the regions that lie two moves away, and do not touch the cell."""
    left, right = planes[_cell(cell - 1), GROUP], planes[_cell(cell + 1), GROUP]
    up, down = planes[_cell(cell - stride), GROUP], planes[_cell(cell + stride), GROUP]
    first, last, has_main = FAR, 0, False
    for step in (-2 * stride, -stride - 1, -stride + 1, -2, 2, stride - 1, stride + 1, 2 * stride):
        # What lies beyond the frame is taken from its corners.
        group = planes[_cell(min(max(cell + step, 0), len(planes) - 1)), GROUP]
        is_apart = (group > 0) & (group != left) & (group != right) & (group != up) & (group != down)
        first, last = min(first, group if is_apart else FAR), max(last, group if is_apart else 0)
        has_main |= is_apart & (group == main)
    out[at], out[at + 1], out[at + 2] = last > 0, last > first, has_main


@lean_kernel
def _describe_gaps(
    planes: Array, totals: Array, stride: int, places: Array, slots: Array, out: Array, at: int
) -> None:
    for slot in slots:
        for place in range(places.shape[1]):
            cell = (places[slot, place, 1] + 1) * stride + places[slot, place, 0] + 1
            _describe_nearby(planes[slot], totals[slot, MAIN_REGION], cell, stride, out[slot, place], at)


class PathFeatures:
    """Computes the `NAMES`. A slot is surveyed again only when its map has changed."""

    def __init__(self, n_slots: int, width: int, height: int, passable: int) -> None:
        framed = (width + 2) * (height + 2)
        needed = n_slots * framed * (1 + 4 * layout.COLUMNS)
        require_memory(needed, "wrappers.level_features.paths", "Lower vec.n_envs.")
        self._passable = passable
        self._stride = width + 2
        self._memory = (
            np.full((n_slots, width * height), 255, np.uint8),
            np.zeros((n_slots, framed, layout.COLUMNS), np.int32),
            np.zeros((n_slots, layout.TOTALS), np.int32),
        )

    def describe(self, levels: Array, places: Array, slots: Array, out: Array, at: int) -> None:
        """Writes a row of `out` for each of a slot's `places`, which are cells (x, y)."""
        _describe_slots(levels, places, self._passable, self._memory, slots, out, at)

    def describe_gaps(self, places: Array, slots: Array, out: Array, at: int) -> None:
        """Writes the `GAP_NAMES` likewise, for the levels that `describe` has just seen."""
        _, planes, totals = self._memory
        _describe_gaps(planes, totals, self._stride, places, slots, out, at)
