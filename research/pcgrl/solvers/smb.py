"""A side-scroller. The player runs from a platform left of the map to a flag on the right of it."""

import numpy as np

from research.compute.kernels import kernel
from research.core.rows import Array
from research.pcgrl.measures import tile_set
from research.pcgrl.solvers.search import (
    A_STAR_0,
    A_STAR_1,
    GAME,
    HEURISTIC,
    OUTCOME,
    PLAYING,
    TALLY,
    WON,
    X,
    Y,
    fly,
    searcher,
    start_nodes,
)

BLOCKING = tile_set(1, 3, 4, 6)
RIGHT, JUMP = 1, 2  # An action is a set of these bits.
JUMPS, LAST_TAKE_OFF, LONGEST_GAP = range(TALLY, TALLY + 3)
AIR = GAME
NODE_WIDTH = GAME + 1
JUMP_TICKS = 5
# The reference measures take-offs from the left edge of the platform, which is this wide.
PADDING = 3
BUDGET = 10_000
STAGES = np.array([A_STAR_1, A_STAR_0])


@kernel
def _is_blocked(level: Array, x: int, y: int) -> bool:
    height, width = level.shape
    if y < 0 or y >= height:
        return y >= height
    if 0 <= x < width:
        return (BLOCKING >> level[y, x]) & 1 == 1
    return y >= height - 2 or (x == width + 1 and y == height - 3)


@kernel
def _judge(level: Array, node: Array) -> None:
    node[HEURISTIC] = level.shape[1] + 1 - node[X]
    node[OUTCOME] = PLAYING if node[HEURISTIC] > 0 else WON


@kernel
def play(level: Array, notes: Array, node: Array, action: int) -> bool:
    x = node[X]
    y = node[Y]
    take_off = node[X] + PADDING
    on_ground = y < level.shape[0] - 1 and _is_blocked(level, x, y + 1)
    if action & RIGHT and not _is_blocked(level, x + 1, y):
        x += 1
    if not action & JUMP:
        node[AIR] = min(node[AIR], 1)
    elif on_ground and not _is_blocked(level, x, y - 1):
        node[AIR] = JUMP_TICKS
        node[JUMPS] += 1
        node[LONGEST_GAP] = max(node[LONGEST_GAP], take_off - node[LAST_TAKE_OFF])
        node[LAST_TAKE_OFF] = take_off
    node[X] = x
    fly(node, AIR, not _is_blocked(level, x, y - 1), not _is_blocked(level, x, y + 1))
    _judge(level, node)
    return True


_search = searcher(play)


@kernel
def solve(level: Array, work: Array) -> Array:
    root = start_nodes(level, work, NODE_WIDTH)[0]
    root[X], root[Y] = 1 - PADDING, level.shape[0] - 3
    _judge(level, root)
    return _search(level, work, STAGES)
