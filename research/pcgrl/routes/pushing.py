"""The ways of Sokoban's player and crates. Each crate is followed as if it were the only one."""

import numpy as np

from research.compute.kernels import kernel
from research.core.rows import Array
from research.pcgrl.routes import MOVES_UNIT
from research.pcgrl.solvers import sokoban
from research.pcgrl.solvers.search import (
    N_ACTIONS,
    PARENT,
    STEP_X,
    STEP_Y,
    X,
    Y,
    is_wall,
    locate,
    solved_nodes,
)

# Of the cell: how many crates can be pushed there, in the fewest moves of the quickest and of the slowest;
# how many targets a crate could go on to from there, and the pushes to the nearest; whether the solution
# walks over it, and whether it pushes a crate over it.
CRATES, QUICKEST, SLOWEST, TARGETS, PUSHES, WALKED, PUSHED = range(7)
# Of the level: the crates that get to no target, and the targets that no crate gets to.
STUCK_CRATES = 7
UNSERVED_TARGETS = 8
ENTRIES = 9
# A crate's search has a state for each pair of cells.
MAX_CELLS = 32 * 32
PUSHES_UNIT = 4
# Its place among the statistics.
SOLUTION_LENGTH = 6
NO_WAY = -1


@kernel
def survey(level: Array, stats: Array, landmarks: Array, passable: int, out: Array, work: Array) -> None:
    neighbours = _neighbours(level)
    x, y = locate(level, sokoban.PLAYER)
    tiles = level.ravel()
    n_crates = 0
    for cell in range(level.size):
        if tiles[cell] == sokoban.TARGET:
            _follow_pulls(neighbours, cell, out)
    for cell in range(level.size):
        if tiles[cell] == sokoban.CRATE:
            n_crates += 1
            if x != NO_WAY:
                _follow_pushes(neighbours, y * level.shape[1] + x, cell, out)
    stuck = unserved = 0
    for cell in range(level.size):
        stuck += tiles[cell] == sokoban.CRATE and out[cell, TARGETS] == 0
        unserved += tiles[cell] == sokoban.TARGET and out[cell, CRATES] == 0
    out[:, STUCK_CRATES] = stuck
    out[:, UNSERVED_TARGETS] = unserved
    if stats[SOLUTION_LENGTH] > 0:
        _mark_solution(level, n_crates, out, work)


@kernel
def _neighbours(level: Array) -> Array:
    """For each cell and direction, the next cell, unless that is a wall. Opposite directions are pairs."""
    height, width = level.shape
    neighbours = np.full((level.size, N_ACTIONS), NO_WAY, np.int32)
    for y in range(height):
        for x in range(width):
            for side in range(N_ACTIONS):
                if not is_wall(level, x + STEP_X[side], y + STEP_Y[side]):
                    neighbours[y * width + x, side] = (y + STEP_Y[side]) * width + x + STEP_X[side]
    return neighbours


@kernel
def _follow_pulls(neighbours: Array, target: int, out: Array) -> None:
    """Goes backward from a target, to the cells from which a crate has room to be pushed to it."""
    pushes = np.full(len(neighbours), NO_WAY, np.int32)
    queue = np.empty(len(neighbours), np.int32)
    pushes[target] = 0
    queue[0] = target
    head, tail = 0, 1
    while head < tail:
        cell = queue[head]
        head += 1
        if out[cell, TARGETS] == 0 or pushes[cell] / PUSHES_UNIT < out[cell, PUSHES]:
            out[cell, PUSHES] = pushes[cell] / PUSHES_UNIT
        out[cell, TARGETS] += 1
        for side in range(N_ACTIONS):
            before = neighbours[cell, side]
            if before != NO_WAY and neighbours[before, side] != NO_WAY and pushes[before] == NO_WAY:
                pushes[before] = pushes[cell] + 1
                queue[tail] = before
                tail += 1


@kernel
def _follow_pushes(neighbours: Array, player: int, crate: int, out: Array) -> None:
    n_cells = len(neighbours)
    seen = np.zeros((n_cells, n_cells), np.bool_)
    has_held = np.zeros(n_cells, np.bool_)
    queue = np.empty((n_cells * n_cells, 3), np.int32)
    seen[crate, player] = True
    queue[0, 0], queue[0, 1], queue[0, 2] = player, crate, 0
    head, tail = 0, 1
    while head < tail:
        player, crate, moves = queue[head, 0], queue[head, 1], queue[head, 2]
        head += 1
        if not has_held[crate]:
            has_held[crate] = True
            if out[crate, CRATES] == 0 or moves / MOVES_UNIT < out[crate, QUICKEST]:
                out[crate, QUICKEST] = moves / MOVES_UNIT
            out[crate, SLOWEST] = max(out[crate, SLOWEST], moves / MOVES_UNIT)
            out[crate, CRATES] += 1
        for side in range(N_ACTIONS):
            stepped = neighbours[player, side]
            pushed = neighbours[crate, side] if stepped == crate else crate
            if stepped != NO_WAY and pushed != NO_WAY and not seen[pushed, stepped]:
                seen[pushed, stepped] = True
                queue[tail, 0], queue[tail, 1], queue[tail, 2] = stepped, pushed, moves + 1
                tail += 1


@kernel
def _mark_solution(level: Array, n_crates: int, out: Array, work: Array) -> None:
    sokoban.solve(level, n_crates, work)
    nodes, node = solved_nodes(level, work)
    while node > 0:
        out[nodes[node, Y] * level.shape[1] + nodes[node, X], WALKED] = 1
        for crate in sokoban.crates_of(nodes[node]):
            out[crate, PUSHED] = 1
        node = nodes[node, PARENT]
