"""Start maps that have a solution: a player walks away from the solved puzzle, and pulls crates along."""

import numpy as np

from research.compute.kernels import kernel
from research.compute.random_generators import below, uniform
from research.core.rows import Array
from research.pcgrl.solvers.search import N_ACTIONS, STEP_X, STEP_Y
from research.pcgrl.solvers.sokoban import CRATE, PLAYER, TARGET

MOVES_PER_CELL = 20
PULL_CHANCE = 0.8
# The bits of a cell. One that nothing has touched so far may turn out to have held a crate on its target.
IS_WALL, IS_TOUCHED, IS_TARGET, HAS_CRATE = (1 << bit for bit in range(4))


@kernel
def pulled(level: Array, floor: int, wall: int, generators: Array, slot: int) -> None:
    """Keeps the drawn walls, pulls out up to as many crates as were drawn, and walls in what is left over.

    The map is the last position in which nothing stands on a target. If there is none, it stays as drawn.
    """
    height, width = level.shape
    cells = np.full((height + 2, width + 2), IS_WALL, np.uint8)
    spare_crates = 0
    for row in range(height):
        for column in range(width):
            cells[row + 1, column + 1] = IS_WALL if level[row, column] == wall else 0
            spare_crates += level[row, column] == CRATE
    x = 1 + below(generators, slot, width)
    y = 1 + below(generators, slot, height)
    cells[y, x] = IS_TOUCHED
    on_targets = 0
    for _ in range(MOVES_PER_CELL * level.size):
        direction = below(generators, slot, N_ACTIONS)
        ahead = (y + STEP_Y[direction], x + STEP_X[direction])
        behind = (y - STEP_Y[direction], x - STEP_X[direction])
        if cells[ahead] & (IS_WALL | HAS_CRATE):
            continue
        if uniform(generators, slot) < PULL_CHANCE:
            if cells[behind] == 0 and spare_crates:
                cells[behind] = IS_TOUCHED | IS_TARGET | HAS_CRATE
                spare_crates -= 1
                on_targets += 1
            if cells[behind] & HAS_CRATE:
                cells[behind] ^= HAS_CRATE
                cells[y, x] |= HAS_CRATE
                on_targets += bool(cells[y, x] & IS_TARGET) - bool(cells[behind] & IS_TARGET)
                if on_targets == 0 and not cells[ahead] & IS_TARGET:
                    _write(level, cells, floor, wall)
                    level[ahead[0] - 1, ahead[1] - 1] = PLAYER
        y, x = ahead
        cells[y, x] |= IS_TOUCHED


@kernel
def _write(level: Array, cells: Array, floor: int, wall: int) -> None:
    for row in range(level.shape[0]):
        for column in range(level.shape[1]):
            bits = cells[row + 1, column + 1]
            ground = floor if bits & IS_TOUCHED else wall
            level[row, column] = CRATE if bits & HAS_CRATE else TARGET if bits & IS_TARGET else ground
