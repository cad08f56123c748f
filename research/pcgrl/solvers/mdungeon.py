"""MiniDungeons. A node's own columns are the health and the emptied cells. The notes hold the exit."""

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
    STEP_X,
    STEP_Y,
    TALLY,
    WON,
    X,
    Y,
    is_wall,
    locate,
    searcher,
    start_nodes,
    take,
    words_for,
)

PLAYER, EXIT, POTION, TREASURE, GOBLIN, OGRE = range(2, 8)
POTIONS, TREASURES, KILLS = range(TALLY, TALLY + 3)
HEALTH = GAME
EMPTIED = GAME + 1
FULL_HEALTH = 5
STAGES = np.array([A_STAR_1, A_STAR_HALF, A_STAR_0, BFS])


def widest_node(n_cells: int) -> int:
    return EMPTIED + words_for(n_cells)


@kernel
def _judge(notes: Array, node: Array) -> None:
    to_exit = abs(notes[0] - node[X]) + abs(notes[1] - node[Y])
    node[HEURISTIC] = to_exit + 4 * (FULL_HEALTH - node[HEALTH]) - 4 * node[TREASURES]
    node[OUTCOME] = DEAD if node[HEALTH] <= 0 else PLAYING if to_exit else WON


@kernel
def play(level: Array, notes: Array, node: Array, action: int) -> bool:
    x, y = node[X] + STEP_X[action], node[Y] + STEP_Y[action]
    if is_wall(level, x, y):
        return True
    node[X], node[Y] = x, y
    tile = level[y, x]
    if tile >= POTION and take(node, EMPTIED, y * level.shape[1] + x):
        if tile == POTION:
            node[POTIONS] += 1
            node[HEALTH] = min(node[HEALTH] + 2, FULL_HEALTH)
        elif tile == TREASURE:
            node[TREASURES] += 1
        else:
            node[KILLS] += 1
            # Health stops at 0. That sets where a dead node waits in the heap, and so the ties of the others.
            node[HEALTH] = max(node[HEALTH] - (1 if tile == GOBLIN else 2), 0)
    _judge(notes, node)
    return True


_search = searcher(play)


@kernel
def solve(level: Array, work: Array) -> Array:
    root = start_nodes(level, work, EMPTIED + words_for(level.size))[0]
    root[X], root[Y] = locate(level, PLAYER)
    root[HEALTH] = FULL_HEALTH
    work[0], work[1] = locate(level, EXIT)
    _judge(work, root)
    return _search(level, work, STAGES)
