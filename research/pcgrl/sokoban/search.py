"""A best-first search through a Sokoban puzzle's positions, with an edge for each push.

It leaves out the pushes that put a crate on a dead cell or freeze one off its target, and goes no further
where the crates cannot each have a target. Its limits count work and not time, so a result always repeats.
"""

from typing import Any, NamedTuple

import numpy as np

from research.compute.kernels import inlined_kernel, lean_kernel
from research.core.rows import Array
from research.pcgrl.sokoban.puzzle import (
    FAR,
    MATCHING_ROWS,
    NOBODY,
    Puzzle,
    freezes,
    match_again,
    match_all,
    obstacles_of,
    walk,
)
from research.pcgrl.solvers.search import N_ACTIONS, pop, push

# A node's columns: the push that leads to it from its parent, after which the player stands where the crate
# stood; the moves so far; the pushes that are left at least. Those from PLACE on are its key: where the
# player counts as standing, and then the crates' cells in rising order.
PARENT, PLAYER, DIRECTION, MOVES, ESTIMATE, IS_EXPANDED, PLACE, CRATES = range(8)
# An edge's columns.
SOURCE, CHILD, CELL, TOWARD = range(EDGE_COLUMNS := 4)
# How a search ends.
SOLVED, EXHAUSTED, GAVE_UP, OUT_OF_ROOM = range(4)
# Most searches are small, and would take longer to clear a large table than to run.
FIRST_ROOM = 1 << 11
ROOM_GROWTH = 8
EDGES_PER_NODE = 6
# Beside its cells and crates, making a node counts as this much work.
NODE_WORK = 40
_SCRAMBLE = 0x2545F4914F6CDD1D


class Strategy(NamedTuple):
    """The order of a search, and its limits."""

    # What a push that is left counts for, beside a move that is made. 1 finds the fewest moves.
    weight: int
    # Whether positions are one if the player can walk from one to the other. Moves are then not the fewest.
    merges: bool
    # A unit takes a few nanoseconds.
    work: int
    # Only solutions with fewer moves are sought.
    bound: int = FAR
    # Whether it goes on past solutions, and keeps its edges.
    maps_all: bool = False


class Tree(NamedTuple):
    """What a search has found. If it is SOLVED, then by the node `last`."""

    outcome: int
    last: int
    nodes: Array
    edges: Array


class _Room(NamedTuple):
    """The arrays that a search works in."""

    nodes: Array
    edges: Array
    # A hash table of the nodes' numbers plus 1, and a heap of those that wait.
    table: Array
    heap: Array
    # Of the position in hand.
    crates: Array
    is_blocked: Array
    steps: Array
    matching: Array
    # Of its child.
    child_steps: Array
    child_matching: Array
    queue: Array


def search(puzzle: Puzzle, strategy: Strategy) -> Tree:
    """Searches a puzzle that has as many targets as crates."""
    most_nodes = FIRST_ROOM
    while True:
        room = _room_for(puzzle, most_nodes, EDGES_PER_NODE * most_nodes * strategy.maps_all)
        outcome, last, n_nodes, n_edges = _search(puzzle, strategy, room)
        if outcome != OUT_OF_ROOM:
            return Tree(outcome, last, room.nodes[:n_nodes], room.edges[:n_edges])
        most_nodes *= ROOM_GROWTH


def _room_for(puzzle: Puzzle, most_nodes: int, most_edges: int) -> _Room:
    n_crates = len(puzzle.crates)
    steps, child_steps, queue = np.empty((3, len(puzzle.neighbours)), np.int64)
    matching, child_matching = np.empty((2, MATCHING_ROWS, n_crates), np.int64)
    return _Room(
        nodes=np.empty((most_nodes, CRATES + n_crates), np.int32),
        edges=np.empty((most_edges, EDGE_COLUMNS), np.int32),
        table=np.zeros(2 * most_nodes, np.int32),
        heap=np.empty((most_nodes, 2), np.int64),
        crates=puzzle.crates.copy(),
        is_blocked=obstacles_of(puzzle, puzzle.crates),
        steps=steps,
        matching=matching,
        child_steps=child_steps,
        child_matching=child_matching,
        queue=queue,
    )


@lean_kernel
def _search(puzzle: Puzzle, strategy: Strategy, room: _Room) -> tuple[int, int, int, int]:
    """Returns the outcome, the last node that it took up, and how many nodes and edges there are."""
    nodes = room.nodes
    crates = room.crates
    n_cells = len(puzzle.neighbours)
    n_nodes = n_edges = n_waiting = work = 0
    node = _node_of(puzzle, strategy, room, puzzle.player, n_nodes)
    nodes[node, ESTIMATE] = match_all(puzzle.pushes, crates, room.matching)
    nodes[node, PLAYER] = puzzle.player
    nodes[node, MOVES] = 0
    n_nodes += 1
    n_waiting += _wait(strategy, room, node, n_waiting)

    while n_waiting:
        most_children = N_ACTIONS * len(crates)
        lacks_edges = strategy.maps_all and n_edges + most_children > len(room.edges)
        if work > strategy.work:
            return GAVE_UP, node, n_nodes, n_edges
        if lacks_edges or max(n_nodes, n_waiting) + most_children > len(nodes):
            return OUT_OF_ROOM, node, n_nodes, n_edges
        node = pop(room.heap, n_waiting)
        n_waiting -= 1
        if nodes[node, ESTIMATE] == 0 and not strategy.maps_all:
            return SOLVED, node, n_nodes, n_edges
        if nodes[node, IS_EXPANDED] or nodes[node, ESTIMATE] == 0:
            continue
        _take_up(puzzle, room, node)
        work += n_cells + len(crates) ** 2

        for crate, cell in enumerate(crates):
            for direction in range(N_ACTIONS):
                steps = room.steps[puzzle.neighbours[cell, direction ^ 1]]
                to = puzzle.neighbours[cell, direction]
                if steps == FAR or room.is_blocked[to] or puzzle.is_dead[to]:
                    continue
                work += NODE_WORK + n_cells * strategy.merges + len(crates) ** 2 // 2
                child = _child(puzzle, strategy, room, crate, to, n_nodes)
                if child == NOBODY:
                    continue
                n_nodes += child == n_nodes
                if strategy.maps_all:
                    for column, value in enumerate((node, child, cell, direction)):
                        room.edges[n_edges, column] = value
                    n_edges += 1
                moves = nodes[node, MOVES] + steps + 1
                if moves < nodes[child, MOVES] and not nodes[child, IS_EXPANDED]:
                    for column, value in enumerate((node, cell, direction, moves)):
                        nodes[child, column] = value
                    n_waiting += _wait(strategy, room, child, n_waiting)
    return EXHAUSTED, node, n_nodes, n_edges


@inlined_kernel
def _wait(strategy: Strategy, room: _Room, node: int, n_waiting: int) -> bool:
    """Puts a node on the heap, if it may lead to a solution within the bound."""
    moves = room.nodes[node, MOVES]
    estimate = room.nodes[node, ESTIMATE]
    if moves + estimate >= strategy.bound:
        return False
    push(room.heap, n_waiting, (moves + strategy.weight * estimate) * FAR + estimate, node)
    return True


@inlined_kernel
def _take_up(puzzle: Puzzle, room: _Room, node: int) -> None:
    """Makes a node the position in hand."""
    room.nodes[node, IS_EXPANDED] = 1
    for cell in room.crates:
        room.is_blocked[cell] = False
    for crate in range(len(room.crates)):
        room.crates[crate] = room.nodes[node, CRATES + crate]
        room.is_blocked[room.crates[crate]] = True
    player: Any = np.int64(room.nodes[node, PLAYER])
    walk(puzzle.neighbours, room.is_blocked, player, room.steps, room.queue)
    match_all(puzzle.pushes, room.crates, room.matching)


@inlined_kernel
def _child(puzzle: Puzzle, strategy: Strategy, room: _Room, crate: int, to: int, spare: int) -> int:
    """The node after a push in the position in hand, or NOBODY if that freezes. A new one is `spare`."""
    cell = room.crates[crate]
    _move(room, crate, to)
    child = NOBODY
    if not freezes(puzzle, room.is_blocked, room.crates, to):
        child = _node_of(puzzle, strategy, room, cell, spare)
    if child == spare:
        estimate = match_again(puzzle.pushes, room.crates, crate, room.matching, room.child_matching)
        room.nodes[child, ESTIMATE] = estimate
    _move(room, crate, cell)
    return child


@inlined_kernel
def _move(room: _Room, crate: int, to: int) -> None:
    room.is_blocked[room.crates[crate]] = False
    room.is_blocked[to] = True
    room.crates[crate] = to


@lean_kernel
def _node_of(puzzle: Puzzle, strategy: Strategy, room: _Room, player: int, spare: int) -> int:
    """The node with the room's crates and this player. If there is none yet, `spare` becomes it."""
    nodes = room.nodes
    place = player
    if strategy.merges:
        place = walk(puzzle.neighbours, room.is_blocked, player, room.child_steps, room.queue)
    nodes[spare, PLACE] = place
    for crate, cell in enumerate(room.crates):
        column = CRATES + crate
        while column > CRATES and nodes[spare, column - 1] > cell:
            nodes[spare, column] = nodes[spare, column - 1]
            column -= 1
        nodes[spare, column] = cell

    key = range(PLACE, nodes.shape[1])
    code = 0
    for column in key:
        code = (code + nodes[spare, column]) * _SCRAMBLE
        code ^= code >> 32
    last = len(room.table) - 1
    while room.table[code & last]:
        other = room.table[code & last] - 1
        is_same = True
        for column in key:
            is_same &= nodes[other, column] == nodes[spare, column]
        if is_same:
            return other
        code += 1
    room.table[code & last] = spare + 1
    nodes[spare, PARENT] = NOBODY
    nodes[spare, MOVES] = FAR
    nodes[spare, IS_EXPANDED] = 0
    return spare
