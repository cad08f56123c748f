"""Breadth-first search on maps of up to 16x16 cells, with one bit for each cell.

A board is a tuple of four 64-bit words. Each word holds four rows of 16 bits, so cell (x, y) is bit
`16 * (y % 4) + x` of word `y // 4`, and the lowest set bit is the first cell in scan order. A search
advances its whole frontier at once: a shift by 1 moves it sideways, a shift by 16 up or down.
"""

from typing import Any, TypeAlias

import numpy as np

from research.compute.kernels import kernel
from research.core.rows import Array

Board: TypeAlias = tuple[Any, Any, Any, Any]

MAX_SIDE = 16
ZERO = np.uint64(0)
ONE = np.uint64(1)
ONE_ROW = np.uint64(16)
THREE_ROWS = np.uint64(48)
ALL_BUT_FIRST_COLUMN = np.uint64(0xFFFE_FFFE_FFFE_FFFE)
ALL_BUT_LAST_COLUMN = np.uint64(0x7FFF_7FFF_7FFF_7FFF)


@kernel
def fits(level: Array) -> bool:
    return level.shape[0] <= MAX_SIDE and level.shape[1] <= MAX_SIDE


@kernel
def pack(level: Array, tiles: int) -> Board:
    """The cells that hold one of `tiles`."""
    a = b = c = d = ZERO
    for y in range(level.shape[0]):
        row = 0
        for x in range(level.shape[1]):
            row |= ((tiles >> level[y, x]) & 1) << x
        bits = np.uint64(row << (16 * (y % 4)))
        if y < 4:
            a |= bits
        elif y < 8:
            b |= bits
        elif y < 12:
            c |= bits
        else:
            d |= bits
    return a, b, c, d


@kernel
def is_empty(board: Board) -> bool:
    return (board[0] | board[1] | board[2] | board[3]) == ZERO


@kernel
def both(a: Board, b: Board) -> Board:
    return a[0] & b[0], a[1] & b[1], a[2] & b[2], a[3] & b[3]


@kernel
def without(a: Board, b: Board) -> Board:
    return a[0] & ~b[0], a[1] & ~b[1], a[2] & ~b[2], a[3] & ~b[3]


@kernel
def first_cell(board: Board) -> Board:
    a, b, c, d = board
    if a:
        return a & (~a + ONE), ZERO, ZERO, ZERO
    if b:
        return ZERO, b & (~b + ONE), ZERO, ZERO
    if c:
        return ZERO, ZERO, c & (~c + ONE), ZERO
    return ZERO, ZERO, ZERO, d & (~d + ONE)


@kernel
def _word_neighbours(above: Any, word: Any, below: Any) -> Any:
    sideways = ((word << ONE) & ALL_BUT_FIRST_COLUMN) | ((word >> ONE) & ALL_BUT_LAST_COLUMN)
    return sideways | (word << ONE_ROW) | (word >> ONE_ROW) | (above >> THREE_ROWS) | (below << THREE_ROWS)


@kernel
def neighbours(board: Board) -> Board:
    a, b, c, d = board
    return (
        _word_neighbours(ZERO, a, b),
        _word_neighbours(a, b, c),
        _word_neighbours(b, c, d),
        _word_neighbours(c, d, ZERO),
    )


@kernel
def flood(start: Board, passable: Board) -> tuple[int, Board, Board]:
    """The largest distance from `start`, the cells at that distance, and the cells not reached."""
    depth = 0
    frontier = start
    unreached = without(passable, start)
    while True:
        ahead = both(neighbours(frontier), unreached)
        if is_empty(ahead):
            return depth, frontier, unreached
        depth = depth + 1
        frontier = ahead
        unreached = without(unreached, ahead)


@kernel
def _count_bits(word: Any) -> int:
    bits = 0
    while word:  # LLVM turns this loop into one instruction.
        word &= word - ONE
        bits += 1
    return bits


@kernel
def _set_aside_lone_cells(cells: Board) -> tuple[int, Board]:
    """The number of one-cell regions, which are about half of a random map's, and the other cells."""
    joined = both(cells, neighbours(cells))
    a, b, c, d = without(cells, joined)
    return _count_bits(a) + _count_bits(b) + _count_bits(c) + _count_bits(d), joined


@kernel
def count_regions(level: Array, passable: int) -> int:
    regions, unreached = _set_aside_lone_cells(pack(level, passable))
    while not is_empty(unreached):
        _, _, unreached = flood(first_cell(unreached), unreached)
        regions += 1
    return regions


@kernel
def regions_and_longest_path(level: Array, passable: int) -> tuple[int, int]:
    regions, cells = _set_aside_lone_cells(pack(level, passable))
    longest = 0
    unreached = cells
    while not is_empty(unreached):
        depth, farthest, unreached = flood(first_cell(unreached), unreached)
        regions += 1
        if 2 * depth > longest:  # No two cells of the region are further apart than 2 * depth.
            longest = max(longest, flood(first_cell(farthest), cells)[0])
    return regions, longest


@kernel
def distance(level: Array, start: int, goal: int, passable: int) -> int:
    frontier = first_cell(pack(level, start))
    goals = pack(level, goal)
    steps = 0
    unreached = pack(level, passable)
    while not is_empty(frontier):
        if not is_empty(both(frontier, goals)):
            return steps
        unreached = without(unreached, frontier)
        frontier = both(neighbours(frontier), unreached)
        steps += 1
    return -1
