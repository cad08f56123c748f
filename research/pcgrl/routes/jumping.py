"""The ways of Dangerous Dave, who falls and jumps: from his start, and onward from the key."""

import numpy as np

from research.compute.kernels import kernel
from research.core.rows import Array
from research.pcgrl.routes import MOVES_UNIT
from research.pcgrl.solvers import ddave
from research.pcgrl.solvers.search import DEPTH, N_ACTIONS, PARENT, STEP_X, STEP_Y, X, Y, locate, words_for

# For each of the two legs. Of the cell: whether he gets there or beside it, the moves and jumps until then,
# and whether it is on the way to the leg's end. Of the level: whether he gets to that end, the share of the
# cells that he gets to, and the most moves and jumps to any of them.
REACHED, BESIDE, MOVES, JUMPS, ON_WAY, ARRIVES, SHARE, MOST_MOVES, MOST_JUMPS = range(PER_LEG := 9)
ENTRIES = 2 * PER_LEG
JUMPS_UNIT = 2
NOWHERE = -1


@kernel
def survey(level: Array, stats: Array, landmarks: Array, passable: int, out: Array, work: Array) -> None:
    n_states = level.size * (ddave.JUMP_TICKS + 1)
    nodes = np.zeros((n_states + 1, ddave.EMPTIED + words_for(level.size)), np.int32)
    nodes[0, X], nodes[0, Y] = locate(level, ddave.PLAYER)
    if nodes[0, X] == NOWHERE:
        return
    at_key = _describe_leg(level, nodes, ddave.KEY, out[:, :PER_LEG], work)
    if at_key != NOWHERE:
        nodes[0] = nodes[at_key]
        _describe_leg(level, nodes, ddave.EXIT, out[:, PER_LEG:], work)


@kernel
def _describe_leg(level: Array, nodes: Array, end_tile: int, out: Array, work: Array) -> int:
    """Describes the ways from one landmark, and returns the node that first gets to `end_tile`."""
    height, width = level.shape
    end = NOWHERE
    n_reached = 0
    most_moves = 0
    most_jumps = 0
    for node in range(_spread(level, nodes, work)):
        x, y = nodes[node, X], nodes[node, Y]
        entries = out[y * width + x]
        if entries[REACHED]:
            continue
        moves = nodes[node, DEPTH]
        jumps = nodes[node, ddave.JUMPS]
        entries[REACHED] = 1
        entries[MOVES] = moves / MOVES_UNIT
        entries[JUMPS] = jumps / JUMPS_UNIT
        n_reached = n_reached + 1
        most_moves = moves
        most_jumps = max(most_jumps, jumps)
        for side in range(N_ACTIONS):
            if 0 <= x + STEP_X[side] < width and 0 <= y + STEP_Y[side] < height:
                out[(y + STEP_Y[side]) * width + x + STEP_X[side], BESIDE] = 1
        if level[y, x] == end_tile and end == NOWHERE:
            end = node
    out[:, ARRIVES] = end != NOWHERE
    out[:, SHARE] = n_reached / level.size
    out[:, MOST_MOVES] = most_moves / MOVES_UNIT
    out[:, MOST_JUMPS] = most_jumps / JUMPS_UNIT
    node = end
    while node > 0:
        out[nodes[node, Y] * width + nodes[node, X], ON_WAY] = 1
        node = nodes[node, PARENT]
    return end


@kernel
def _spread(level: Array, nodes: Array, work: Array) -> int:
    """Lists the states that follow from the first node, nearest first, and returns their number."""
    seen = np.zeros((*level.shape, ddave.JUMP_TICKS + 1), np.bool_)
    seen[nodes[0, Y], nodes[0, X], nodes[0, ddave.AIR]] = True
    node = 0
    n_nodes = 1
    while node < n_nodes:
        for action in range(N_ACTIONS):
            child = nodes[n_nodes]
            for column in range(len(child)):
                child[column] = nodes[node, column]
            child[PARENT] = node
            child[DEPTH] += 1
            ddave.play(level, work, child, action)
            x, y, air = child[X], child[Y], child[ddave.AIR]
            if level[y, x] != ddave.SPIKE and not seen[y, x, air]:
                seen[y, x, air] = True
                n_nodes += 1
        node += 1
    return n_nodes
