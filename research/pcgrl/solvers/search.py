"""The reference's staged search, for any game with four actions.

A node is a row of integers: the columns below, and then whatever else the game's state needs. The columns
from `X` on are its key. A game supplies `play(level, notes, node, action)`, which turns a copy of a node into
its child, sets `HEURISTIC` and `OUTCOME`, and returns False if the action gives no child.

The workspace holds, in order: the game's `notes` (two integers for each cell, shared with the measures), a
header, a table of the keys seen, a heap and the nodes. Nothing is allocated during a search.
"""

from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from research.compute.kernels import kernel, specialise
from research.core.rows import Array

# A game counts what it likes in the three columns from TALLY on.
PARENT, ACTION, DEPTH, HEURISTIC, OUTCOME, TALLY = range(6)
X, Y, GAME = 8, 9, 10
PLAYING, DEAD, WON = range(3)
N_ACTIONS = 4
# A stage is breadth-first, or A* with this weight on the depth, in halves.
BFS, A_STAR_1, A_STAR_HALF, A_STAR_0 = -1, 2, 1, 0
# The header: the pops allowed to a stage, what the last search found, and the pops made by each stage.
BUDGET, NODE_WIDTH, RESULT, STAGES_RUN, POPS = range(5)
HEADER_SIZE = POPS + 4
play: Callable[..., bool]  # Bound to each game's kernel by `specialise`.
SOLID = 1
# Left, right, up and down.
STEP_X, STEP_Y = (-1, 1, 0, 0), (0, 0, -1, 1)
CELLS_PER_WORD = 31


# The heap holds (priority, node) rows. Its tie order decides what solvers find, and is CPython's.


@kernel
def push(heap: Array, hole: int, priority: int, node: int) -> None:
    """Adds a row to the heap, lifting it from `hole`, which for a new one is the number of rows so far."""
    while hole > 0:
        parent = (hole - 1) >> 1
        if priority >= heap[parent, 0]:
            break
        heap[hole, 0], heap[hole, 1] = heap[parent, 0], heap[parent, 1]
        hole = parent
    heap[hole, 0], heap[hole, 1] = priority, node


@kernel
def pop(heap: Array, size: int) -> int:
    """Takes the least node from a heap of `size` rows."""
    top = heap[0, 1]
    last = size - 1
    hole = 0
    while 2 * hole + 1 < last:
        child = 2 * hole + 1
        if child + 1 < last and heap[child, 0] >= heap[child + 1, 0]:
            child += 1
        heap[hole, 0], heap[hole, 1] = heap[child, 0], heap[child, 1]
        hole = child
    push(heap, hole, heap[last, 0], heap[last, 1])
    return top


class Trace(NamedTuple):
    """What the last search in a workspace did."""

    pops: list[int]
    actions: list[int]
    positions: list[tuple[int, int]]


def make_workspace(n_cells: int, budget: int, widest_node: int) -> Array:
    n_nodes = N_ACTIONS * budget + 1
    work = np.zeros(2 * n_cells + HEADER_SIZE + 4 * budget + (2 + widest_node) * n_nodes, np.int32)
    work[2 * n_cells + BUDGET] = budget
    return work


@kernel
def _carve(level: Array, work: Array) -> tuple[Array, Array, Array, Array]:
    header = work[2 * level.size : 2 * level.size + HEADER_SIZE]
    n_nodes = N_ACTIONS * header[BUDGET] + 1
    width = np.int64(header[NODE_WIDTH])
    table_start = 2 * level.size + HEADER_SIZE
    heap_start = table_start + 4 * header[BUDGET]
    nodes_start = heap_start + 2 * n_nodes
    frontier = work[heap_start:nodes_start].reshape((n_nodes, 2))
    nodes = work[nodes_start : nodes_start + n_nodes * width].reshape((n_nodes, width))
    return header, work[table_start:heap_start], frontier, nodes


@kernel
def start_nodes(level: Array, work: Array, width: int) -> Array:
    """Room for nodes of `width` columns. The first is the root: all zeros, for the game to fill in."""
    work[2 * level.size + NODE_WIDTH] = width
    nodes = _carve(level, work)[3]
    nodes[0] = 0
    return nodes


@kernel
def _is_new(table: Array, nodes: Array, node: int) -> bool:
    """Marks a node's key as seen, and tells whether that is the first time."""
    code = np.uint32(0)
    for column in range(X, nodes.shape[1]):
        code = np.uint32((code ^ (code >> 15) ^ nodes[node, column]) * 0x9E3779B1)
    place: Any = (np.int64(code) * len(table)) >> 32
    while table[place]:
        other = table[place] - 1
        same = True
        for column in range(X, nodes.shape[1]):
            same &= nodes[other, column] == nodes[node, column]
        if same:
            return False
        place = place + 1 if place + 1 < len(table) else 0
    table[place] = node + 1
    return True


def _search(level: Array, work: Array, stages: Array) -> Array:
    """Returns the winning node or, without a win, the best of the last stage."""
    header, table, frontier, nodes = _carve(level, work)
    best = 0
    for number, stage in enumerate(stages):
        table[:] = 0
        frontier[0] = 0
        best = 0
        n_nodes = 1
        pops = 0
        while pops < min(n_nodes, header[BUDGET]):
            node = pops if stage == BFS else pop(frontier, n_nodes - pops)
            pops += 1
            if nodes[node, OUTCOME] == WON:
                best = node
                break
            if nodes[node, OUTCOME] == DEAD or not _is_new(table, nodes, node):
                continue
            if (nodes[node, HEURISTIC], nodes[node, DEPTH]) < (nodes[best, HEURISTIC], nodes[best, DEPTH]):
                best = node
            for action in range(N_ACTIONS):
                child = nodes[n_nodes]
                for column in range(len(child)):
                    child[column] = nodes[node, column]
                child[PARENT] = node
                child[ACTION] = action
                child[DEPTH] += 1
                if play(level, work, child, action):  # noqa: F821
                    if stage != BFS:
                        push(frontier, n_nodes - pops, 2 * child[HEURISTIC] + stage * child[DEPTH], n_nodes)
                    n_nodes += 1
        header[RESULT] = best
        header[STAGES_RUN] = number + 1
        header[POPS + number] = pops
        if nodes[best, OUTCOME] == WON:
            break
    return nodes[best]


def searcher(game: Callable[..., bool]) -> Any:
    """The kernel `search(level, work, stages)` for a game's `play`."""
    return specialise(_search, "play", game)


@kernel
def distance_to_win(node: Array) -> int:
    return 0 if node[OUTCOME] == WON else node[HEURISTIC]


@kernel
def solution_length(node: Array) -> int:
    return node[DEPTH] if node[OUTCOME] == WON else 0


@kernel
def solved_nodes(level: Array, work: Array) -> tuple[Array, int]:
    """The nodes of the last search in a workspace, and which of them it returned."""
    header, _, _, nodes = _carve(level, work)
    return nodes, header[RESULT]


def read_trace(level: Array, work: Array) -> Trace:
    header, _, _, nodes = _carve(level, work)
    if not header[STAGES_RUN]:
        return Trace([], [], [])
    line = [nodes[header[RESULT]]]
    while line[-1][DEPTH]:
        line.append(nodes[line[-1][PARENT]])
    line.reverse()
    return Trace(
        pops=header[POPS : POPS + header[STAGES_RUN]].tolist(),
        actions=[int(node[ACTION]) for node in line[1:]],
        positions=[(int(node[X]), int(node[Y])) for node in line],
    )


@kernel
def is_wall(level: Array, x: int, y: int) -> bool:
    """Whether a cell is a wall, as everything outside the map is."""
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
    word = first_word + cell // CELLS_PER_WORD
    bit = 1 << (cell % CELLS_PER_WORD)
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
