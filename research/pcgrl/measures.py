"""What a problem's statistics are made of. Sets of tiles are integers made by `tile_set`."""

import itertools
from typing import Any

import numpy as np
from numba import literal_unroll

from research.compute.kernels import kernel
from research.core.rows import Array
from research.pcgrl import bitboard, queue_search
from research.pcgrl.queue_search import distances_from, survey

Path = list[tuple[int, int]]


def tile_set(*tiles: int) -> Any:
    # Given a Python constant instead, Numba would compile every measure anew for each value.
    return np.int64(sum(1 << tile for tile in set(tiles)))


@kernel
def count(level: Array, tiles: int) -> int:
    """The number of cells that hold one of `tiles`."""
    total = 0
    cells = level.flat
    for cell in range(level.size):
        total += (tiles >> cells[cell]) & 1
    return total


@kernel
def count_regions(level: Array, passable: int, work: Array) -> int:
    """The number of 4-connected groups of passable cells."""
    if bitboard.fits(level):
        return bitboard.count_regions(level, passable)
    return queue_search.count_regions(level, passable, work)


@kernel
def regions_and_longest_path(level: Array, passable: int, work: Array) -> tuple[int, int]:
    """The number of regions, and the two-sweep estimate of the longest shortest path in any of them.

    The first sweep starts at a region's first cell in scan order, and the second at the first of the cells
    farthest from there. Published scores depend on both choices.
    """
    if bitboard.fits(level):
        return bitboard.regions_and_longest_path(level, passable)
    return queue_search.regions_and_longest_path(level, passable, work)


@kernel
def distance(level: Array, start: int, goal: int, passable: int, work: Array) -> int:
    """The fewest moves over passable cells from the first `start` tile to any `goal` tile, or -1."""
    if bitboard.fits(level):
        return bitboard.distance(level, start, goal, passable)
    return queue_search.distance(level, start, goal, passable, work)


@kernel
def drop(level: Array, tiles: int, floor: int) -> int:
    """The gaps under all `tiles` down to a `floor` tile, summed. Without one, a gap is the height less 1."""
    height = level.shape[0]
    total = 0
    for x in range(level.shape[1]):
        floor_y = -1
        for y in range(height - 1, -1, -1):
            if (tiles >> level[y, x]) & 1:
                total += floor_y - y - 1 if floor_y >= 0 else height - 1
            if (floor >> level[y, x]) & 1:
                floor_y = y
    return total


@kernel
def store(stats: Array, values: tuple[int, ...]) -> None:
    """Writes a level's statistics. `values` are in the order of the goals."""
    if len(values) != len(stats):
        raise ValueError("measure must store one value for each goal.")
    index = 0
    for value in literal_unroll(values):  # Unrolled, the integers may differ in type.
        stats[index] = value
        if abs(stats[index] - value) > 0:
            raise ValueError("measure must store whole numbers. For a fraction, store round(100 * value).")
        index += 1  # noqa: SIM113


def moves_from(level: Array, passable: int, origin: tuple[int, int]) -> Array:
    """The fewest moves from the cell (x, y) to each cell, negative where there is no way."""
    start = origin[1] * level.shape[1] + origin[0]
    return distances_from(level, passable, start, np.zeros(2 * level.size, np.int32)).reshape(level.shape)


def shortest_path(level: Array, passable: int, start: int, goal: int) -> Path:
    """The cells (x, y) from the cell number `start` to a reachable `goal`."""
    height, width = level.shape
    distances = moves_from(level, passable, (goal % width, goal // width))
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


def estimated_longest_path(level: Array, passable: int) -> Path:
    """The path that `regions_and_longest_path` measures."""
    work = np.zeros(2 * level.size, np.int32)
    return shortest_path(level, passable, *survey(level, passable, work)[2:])


def longest_path(level: Array, passable: int) -> Path:
    """A shortest path between the two cells that are farthest apart. Some cell must be passable.

    Each search bounds how far every cell of its region is from its own farthest one, so few are needed.
    """
    from scipy.ndimage import label

    _, longest, start, end = survey(level, passable, np.zeros(2 * level.size, np.int32))
    regions = label((passable >> level.astype(np.int64)) & 1)[0].ravel()
    most = np.where(regions > 0, np.bincount(regions)[regions] - 1, 0)
    least = np.zeros_like(most)
    for turn in itertools.count():
        if most.max() <= longest:
            break
        # Outlying cells find long paths, and central ones rule out the most.
        outlying = int(most.argmax())
        is_open = (regions == regions[outlying]) & (least < most)
        central = int(np.where(is_open, least, level.size).argmin())
        cell = central if turn % 2 else outlying
        moves = moves_from(level, passable, (cell % level.shape[1], cell // level.shape[1])).ravel()
        farthest = int(moves.max())
        if farthest > longest:
            longest, start, end = farthest, cell, int(moves.argmax())
        reached = moves >= 0
        most[reached] = np.minimum(most, farthest + moves)[reached]
        least[reached] = np.maximum(least, np.maximum(moves, farthest - moves))[reached]
    return shortest_path(level, passable, start, end)
