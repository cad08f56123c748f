"""What the games' rules share."""

from research.kernels import kernel
from research.pcgrl.solvers.search import Y
from research.rows import Array

SOLID = 1
# Left, right, up and down.
STEP_X, STEP_Y = (-1, 1, 0, 0), (0, 0, -1, 1)
CELLS_PER_WORD = 31


@kernel
def is_wall(level: Array, x: int, y: int) -> bool:
    """Everything outside the map is."""
    return not (0 <= x < level.shape[1] and 0 <= y < level.shape[0]) or level[y, x] == SOLID


@kernel
def locate(level: Array, tile: int) -> tuple[int, int]:
    for y in range(level.shape[0]):
        for x in range(level.shape[1]):
            if level[y, x] == tile:
                return x, y
    return -1, -1


@kernel
def words_for(n_cells: int) -> int:
    """How many columns a node needs to remember which cells were emptied."""
    return n_cells // CELLS_PER_WORD + 1


@kernel
def take(node: Array, first_word: int, cell: int) -> bool:
    """Empties a cell, and tells whether its content was still there."""
    word, bit = first_word + cell // CELLS_PER_WORD, 1 << (cell % CELLS_PER_WORD)
    was_there = not node[word] & bit
    node[word] |= bit
    return was_there


@kernel
def fly(node: Array, air: int, free_above: bool, free_below: bool) -> None:
    """Rises, hovers or falls for one tick. The column `air` counts down a jump."""
    if node[air] > 1:
        node[Y] -= free_above
        node[air] = node[air] - 1 if free_above else 1
    elif node[air] == 1:
        node[air] = 0
    else:
        node[Y] += free_below
