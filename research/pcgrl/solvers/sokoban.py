"""Sokoban. A node's own columns are the crates' cells, in the order in which they began.

The notes hold a flag for each cell from which a crate can never reach a target, the targets' cells, and
room to mark targets as claimed.
"""

import numpy as np

from research.compute.kernels import kernel
from research.core.rows import Array
from research.pcgrl.solvers.search import (
    A_STAR_0,
    A_STAR_1,
    A_STAR_HALF,
    BFS,
    GAME,
    HEURISTIC,
    OUTCOME,
    PLAYING,
    STEP_X,
    STEP_Y,
    WON,
    X,
    Y,
    is_wall,
    searcher,
    start_nodes,
)

# Generators never place the last two.
PLAYER, CRATE, TARGET, CRATE_ON_TARGET, PLAYER_ON_TARGET = range(2, 7)
STAGES = np.array([BFS, A_STAR_1, A_STAR_HALF, A_STAR_0])


def widest_node(n_cells: int) -> int:
    return GAME + n_cells // 2


@kernel
def _hugs_wall(level: Array, x: int, y: int, across_x: int, across_y: int) -> bool:
    """Whether a cell is bare floor with a wall on one of two opposite sides."""
    if is_wall(level, x, y) or level[y, x] >= TARGET:
        return False
    return is_wall(level, x - across_x, y - across_y) or is_wall(level, x + across_x, y + across_y)


@kernel
def _is_corner(level: Array, x: int, y: int) -> bool:
    return _hugs_wall(level, x, y, 1, 0) and _hugs_wall(level, x, y, 0, 1)


@kernel
def _mark_dead_cells(level: Array, dead: Array) -> None:
    width = level.shape[1]
    dead[:] = 0
    for cell in range(level.size):
        y, x = divmod(cell, width)
        if not _is_corner(level, x, y):
            continue
        dead[cell] = 1
        for along_x, along_y in ((1, 0), (0, 1)):
            length = 1
            while _hugs_wall(level, x + length * along_x, y + length * along_y, along_y, along_x):
                if _is_corner(level, x + length * along_x, y + length * along_y):
                    for between in range(length):
                        dead[cell + between * (along_x + along_y * width)] = 1
                    break
                length += 1


@kernel
def _judge(level: Array, notes: Array, node: Array) -> None:
    """Sets a node's heuristic and outcome. Each crate in turn claims the nearest target that is left."""
    width = level.shape[1]
    n_crates = len(node) - GAME
    targets = level.size
    claimed = level.size + n_crates
    notes[claimed : claimed + n_crates] = 0
    total = 0
    for crate in range(GAME, len(node)):
        y, x = divmod(node[crate], width)
        nearest = 0
        least = 2 * level.size
        for target in range(n_crates):
            target_y, target_x = divmod(notes[targets + target], width)
            distance = abs(target_x - x) + abs(target_y - y)
            if distance < least and not notes[claimed + target]:
                nearest = target
                least = distance
        notes[claimed + nearest] = 1
        total += least
    node[HEURISTIC] = total
    node[OUTCOME] = PLAYING if total else WON


@kernel
def crates_of(node: Array) -> Array:
    return node[GAME:]


@kernel
def _crate_at(node: Array, cell: int) -> int:
    for crate in range(GAME, len(node)):
        if node[crate] == cell:
            return crate
    return 0


@kernel
def play(level: Array, notes: Array, node: Array, action: int) -> bool:
    width = level.shape[1]
    x = node[X] + STEP_X[action]
    y = node[Y] + STEP_Y[action]
    if is_wall(level, x, y):
        return False
    node[X], node[Y] = x, y
    pushed = _crate_at(node, y * width + x)
    if pushed:
        x, y = x + STEP_X[action], y + STEP_Y[action]
        if is_wall(level, x, y) or _crate_at(node, y * width + x):
            return False
        node[pushed] = y * width + x
        for crate in range(GAME, len(node)):
            if notes[node[crate]]:
                return False
        _judge(level, notes, node)
    return True


_search = searcher(play)


@kernel
def solve(level: Array, n_crates: int, work: Array) -> Array:
    root = start_nodes(level, work, GAME + n_crates)[0]
    _mark_dead_cells(level, work[: level.size])
    crates = 0
    targets = 0
    for cell, tile in enumerate(level.flat):
        if tile in (PLAYER, PLAYER_ON_TARGET):
            root[Y], root[X] = divmod(cell, level.shape[1])
        if tile in (CRATE, CRATE_ON_TARGET):
            root[GAME + crates] = cell
            crates += 1
        if tile >= TARGET:
            work[level.size + targets] = cell
            targets += 1
    _judge(level, work, root)
    return _search(level, work, STAGES)
