"""Dangerous Dave. A node's own columns are the key and the emptied cells. The notes hold key and exit."""

import numpy as np

from research.compute.kernels import kernel
from research.core.rows import Array
from research.pcgrl.solvers.search import (
    A_STAR_0,
    A_STAR_1,
    A_STAR_HALF,
    BFS,
    DEAD,
    GAME,
    HEURISTIC,
    OUTCOME,
    PLAYING,
    TALLY,
    WON,
    X,
    Y,
    fly,
    is_wall,
    locate,
    searcher,
    start_nodes,
    take,
    words_for,
)

PLAYER, EXIT, DIAMOND, KEY, SPIKE = range(2, 7)
WAIT, LEFT, RIGHT, JUMP = range(4)
# As in the reference, AIR is no part of a node's key, so a few levels that can be won are not.
JUMPS, DIAMONDS, AIR = range(TALLY, TALLY + 3)
HAS_KEY = GAME
EMPTIED = GAME + 1
JUMP_TICKS = 3
STAGES = np.array([A_STAR_1, A_STAR_HALF, A_STAR_0, BFS])


def widest_node(n_cells: int) -> int:
    return EMPTIED + words_for(n_cells)


@kernel
def _judge(level: Array, notes: Array, node: Array) -> None:
    goal = 2 * node[HAS_KEY]
    remaining = abs(notes[goal] - node[X]) + abs(notes[goal + 1] - node[Y])
    if not node[HAS_KEY]:
        remaining += level.shape[0] + level.shape[1] + 4
    node[HEURISTIC] = remaining - 5 * node[DIAMONDS]
    node[OUTCOME] = DEAD if level[node[Y], node[X]] == SPIKE else PLAYING if remaining else WON


@kernel
def play(level: Array, notes: Array, node: Array, action: int) -> bool:
    x, y = node[X], node[Y]
    step = (action == RIGHT) - (action == LEFT)
    if not is_wall(level, x + step, y):
        x += step
    if action == JUMP and is_wall(level, x, y + 1) and not is_wall(level, x, y - 1):
        node[AIR] = JUMP_TICKS
        node[JUMPS] += 1
    node[X] = x
    fly(node, AIR, not is_wall(level, x, y - 1), not is_wall(level, x, y + 1))
    tile = level[node[Y], x]
    if tile == DIAMOND:
        node[DIAMONDS] += take(node, EMPTIED, node[Y] * level.shape[1] + x)
    elif tile == KEY:
        node[HAS_KEY] = 1
    _judge(level, notes, node)
    return True


_search = searcher(play)


@kernel
def solve(level: Array, work: Array) -> Array:
    root = start_nodes(level, work, EMPTIED + words_for(level.size))[0]
    root[X], root[Y] = locate(level, PLAYER)
    work[0], work[1] = locate(level, KEY)
    work[2], work[3] = locate(level, EXIT)
    _judge(level, work, root)
    return _search(level, work, STAGES)
