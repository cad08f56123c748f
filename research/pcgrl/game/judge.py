"""Judges a level of a game file: whether it can be finished, by which route, and what is wrong with it.

`measure` leaves all that it found in its `work`, an array of one `WORK`. A level that cannot be finished is
described by its best route: one that comes nearest to an end, and takes many items on the way.
"""

from enum import IntEnum

import numpy as np

from research.compute.kernels import inlined_kernel, kernel, lean_kernel
from research.core.rows import Array
from research.pcgrl.game import search
from research.pcgrl.game.moves import (
    DOWN,
    MAX_CRATES,
    MAX_KEY_BITS,
    NO_EDGE,
    STILL,
    UP,
    Record,
    Role,
    cell_at,
    count_bits,
    has_crate,
    is_exit,
    is_held,
    is_on_edge,
    is_shut,
    is_solid,
    lay_out,
    place_of,
)
from research.pcgrl.game.route import PLAN, trace_route
from research.pcgrl.game.search import GRAPH, HOPELESS, MAX_ITEMS, MAX_STATES, NOTHING, WORD_BITS, int64
from research.pcgrl.problem import MAX_SIDE


class Finding(IntEnum):
    """Whether a level can be finished, or the first reason why not. The last four mean that it is unknown."""

    PLAYABLE = 0
    NO_START = 1
    SEVERAL_STARTS = 2
    NO_EXIT = 3
    TOO_FEW_CRATES = 4
    TARGETS_UNFILLED = 5
    EXIT_OUT_OF_REACH = 6
    ITEMS_OUT_OF_REACH = 7
    NO_SINGLE_ROUTE = 8
    TOO_MANY_STATES = 9
    TOO_MANY_KEYS = 10
    TOO_MANY_CRATES = 11
    TOO_MANY_ITEMS = 12


# These follow the count of each tile.
STATISTICS = ("missed", "path-length", "jumps", "dead-ends", "unreachable", "idle-locks")
# The bits of a cell's marks. The player gets there in some state; stands, climbs or hangs there; can finish
# from there; passes it on the route. It counts as a dead end, as unreachable, as an idle lock, or as missed.
REACHED, RESTED, FINISHES, ON_ROUTE, DEAD_END, UNREACHABLE, IDLE, BLAMED = (1 << bit for bit in range(8))
# A search with crates looks for a route when it has this many states, and again at four times as many.
FIRST_LOOK = 20_000

WORK = np.dtype(
    [
        # A caller may lower it, for quicker answers of which more are unknown.
        ("max_states", np.int64),
        ("n_tiles", np.int64),
        ("has_exit", bool),
        ("finding", np.int64),
        ("missed", np.int64),
        ("jumps", np.int64),
        ("n_items", np.int64),
        ("route_length", np.int64),
        # Whether a playable level's route is known to be the shortest.
        ("is_shortest", bool),
        # By row and column.
        ("marks", np.uint8, (MAX_SIDE, MAX_SIDE)),
        # Rows of x and y.
        ("route", np.int16, (MAX_STATES, 2)),
        ("plan", PLAN),
        ("graph", GRAPH),
    ],
    align=True,
)


@kernel
def measure(level: Array, stats: Array, work: Array) -> bool:
    """Writes the count of each tile and then the `STATISTICS`, and returns whether the level is playable."""
    found = work[0]
    finding = _judge(found, level)
    found.finding = finding
    for index in range(found.n_tiles + len(STATISTICS)):
        stats[index] = 0
    at = found.n_tiles
    stats[at] = found.missed if finding == Finding.PLAYABLE else max(found.missed, 1)
    stats[at + 1] = max(found.route_length - 1, 0)
    stats[at + 2] = found.jumps
    for y in range(level.shape[0]):
        for x in range(level.shape[1]):
            marks = found.marks[y, x]
            stats[level[y, x]] += 1
            stats[at + 3] += marks & DEAD_END != 0
            stats[at + 4] += marks & UNREACHABLE != 0
            stats[at + 5] += marks & IDLE != 0
    return finding == Finding.PLAYABLE


@lean_kernel
def _judge(found: Record, level: Array) -> Finding:
    """Searches a level and marks its cells."""
    graph = found.graph
    finding = _begin(found, level)
    if graph.n_starts == 0:
        _mark_places(found)
        return finding

    most_nodes = min(FIRST_LOOK, found.max_states) if graph.board.n_crates else found.max_states
    while True:
        search.explore(graph, most_nodes)
        end = _choose_ends(found)
        search.condense(graph)
        _want_all_items(found)
        takes_all = search.covers(graph)
        is_playable = takes_all and _shortfall(found, end) == 0
        is_searched = graph.lowest_priority >= HOPELESS
        if is_playable or is_searched or most_nodes == found.max_states or finding != Finding.PLAYABLE:
            break
        most_nodes = min(4 * most_nodes, found.max_states)
    is_sure = is_searched and not graph.is_cut_short

    has_route = takes_all or _settle_for_fewer_items(graph)
    end = trace_route(found, is_playable) if has_route else NOTHING
    found.is_shortest &= is_sure
    _mark_places(found)
    if end == NOTHING:
        return Finding.TOO_MANY_STATES if finding == Finding.PLAYABLE else finding
    fault = _blame(found, end)
    _mark_idle_locks(found)
    if finding != Finding.PLAYABLE or is_playable:
        return finding
    return fault if is_sure else Finding.TOO_MANY_STATES


@lean_kernel
def _begin(found: Record, level: Array) -> Finding:
    """Lays out the level and its starts. It returns what is plainly wrong with it, if anything is."""
    graph = found.graph
    board = graph.board
    search.clear(graph)
    lay_out(board, level, graph.after)
    found.route_length = found.jumps = found.n_items = graph.n_targets = 0
    n_starts = n_exits = 0
    for y in range(board.height):
        for x in range(board.width):
            cell = cell_at(board, x, y)
            role = board.role[cell]
            found.marks[y, x] = 0
            graph.item[cell] = min(found.n_items, MAX_ITEMS) if role == Role.ITEM else NOTHING
            found.n_items += role == Role.ITEM
            n_starts += board.roles[board.tile[cell]] == Role.START
            n_exits += role == Role.EXIT
            if role == Role.TARGET:
                graph.targets[min(graph.n_targets, MAX_CRATES - 1)] = cell
                graph.n_targets += 1
    graph.n_words = (found.n_items + WORD_BITS - 1) // WORD_BITS
    found.missed = 1 + found.n_items + graph.n_targets + found.has_exit
    lacks_crates = graph.n_targets > board.n_crates

    if board.n_crates > MAX_CRATES or graph.n_targets > MAX_CRATES:
        return Finding.TOO_FEW_CRATES if lacks_crates else Finding.TOO_MANY_CRATES
    if board.n_key_bits > MAX_KEY_BITS:
        return Finding.TOO_MANY_KEYS
    if found.n_items > MAX_ITEMS:
        return Finding.TOO_MANY_ITEMS
    _add_starts(graph)
    if graph.n_starts == 0:
        return Finding.NO_START
    if n_starts > 1:
        return Finding.SEVERAL_STARTS
    if found.has_exit and board.exit_edge == NO_EDGE and n_exits == 0:
        return Finding.NO_EXIT
    return Finding.TOO_FEW_CRATES if lacks_crates else Finding.PLAYABLE


@lean_kernel
def _add_starts(graph: Record) -> None:
    """On an edge, the player may begin wherever they can be at rest. They drop in from the top edge."""
    board = graph.board
    state = graph.after
    state.phase = STILL
    for y in range(board.height):
        for x in range(board.width):
            cell = cell_at(board, x, y)
            if board.roles[board.tile[cell]] != Role.START and not is_on_edge(board, x, y, board.start_edge):
                continue
            state.cell = cell
            state.keys = 0
            if is_shut(board, state, cell) or board.role[cell] == Role.HAZARD:
                continue
            state.keys = board.bit[cell]
            if board.start_edge in (NO_EDGE, UP) or is_held(board, state):
                search.node_of(graph, state, int64(0), int64(NOTHING))
    graph.n_starts = graph.n_nodes


@lean_kernel
def _shortfall(found: Record, node: int) -> int:
    """How many targets are empty in a node's state, and 1 more if the player is not at the exit."""
    graph = found.graph
    state = graph.nodes[node].state
    shortfall = int(found.has_exit and not is_exit(graph.board, state.cell))
    for target in range(graph.n_targets):
        shortfall += not has_crate(graph.board, state, graph.targets[target])
    return shortfall


@lean_kernel
def _choose_ends(found: Record) -> int:
    """Routes end in the states that fall short by the least. It returns one of those.

    With nothing to do but take items, they end at an item. A pit is then a dead end, as in other games.
    """
    graph = found.graph
    ends_at_item = not found.has_exit and graph.n_targets == 0
    best = 0
    for index in range(graph.n_nodes):
        node = graph.nodes[index]
        node.depth = graph.item[node.state.cell] == NOTHING if ends_at_item else _shortfall(found, index)
        if node.depth < graph.nodes[best].depth:
            best = index
    for index in range(graph.n_nodes):
        node = graph.nodes[index]
        node.is_end = node.depth == graph.nodes[best].depth
        node.leg = NOTHING
    return best


@inlined_kernel
def _want_all_items(found: Record) -> None:
    for word in range(found.graph.n_words):
        found.graph.wanted[word] = (1 << min(found.n_items - word * WORD_BITS, WORD_BITS)) - 1


@lean_kernel
def _settle_for_fewer_items(graph: Record) -> bool:
    most = -1
    for start in range(graph.n_starts):
        component = graph.components[graph.nodes[start].component]
        count = 0
        for word in range(graph.n_words):
            count += count_bits(component.richest[word])
        if component.leads_to_end and count > most:
            most = count
            for word in range(graph.n_words):
                graph.wanted[word] = component.richest[word]
    return search.covers(graph)


@lean_kernel
def _mark_places(found: Record) -> None:
    graph = found.graph
    board = graph.board
    for index in range(found.route_length):
        found.marks[found.route[index, 1], found.route[index, 0]] |= ON_ROUTE
    for word in range(search.WORDS):
        graph.needed[word] = 0
    for index in range(graph.n_nodes):
        state = graph.nodes[index].state
        x, y = place_of(board, state.cell)
        found.marks[y, x] |= REACHED
        if state.phase == STILL and is_held(board, state):
            found.marks[y, x] |= RESTED
        if search.can_finish(graph, index, graph.needed):
            found.marks[y, x] |= FINISHES
    for y in range(board.height):
        for x in range(board.width):
            if found.marks[y, x] & (RESTED | FINISHES) == RESTED:
                found.marks[y, x] |= DEAD_END
            if not found.marks[y, x] & REACHED and _is_floor(board, cell_at(board, x, y)):
                found.marks[y, x] |= UNREACHABLE


@inlined_kernel
def _is_floor(board: Record, cell: int) -> bool:
    """Whether the cell is a place for the player to be: floor, ladder or rope."""
    role = board.roles[board.tile[cell]]
    if is_solid(board, cell) or role == Role.HAZARD or role == Role.CRATE or role == Role.PLATFORM:
        return False
    if not board.side_view or role == Role.LADDER or role == Role.ROPE:
        return True
    below = cell + board.offsets[DOWN]
    return is_solid(board, below) or board.role[below] == Role.PLATFORM or board.role[below] == Role.LADDER


@lean_kernel
def _blame(found: Record, end: int) -> Finding:
    """Counts and marks what the route misses, and returns the first fault among those things."""
    graph = found.graph
    board = graph.board
    state = graph.nodes[end].state
    misses_exit = found.has_exit and not is_exit(board, state.cell)
    found.missed = _shortfall(found, end)
    reaches_exit = not found.has_exit
    reaches_items = True
    for y in range(board.height):
        for x in range(board.width):
            cell = cell_at(board, x, y)
            role = board.role[cell]
            marks = found.marks[y, x]
            is_way_out = is_exit(board, cell) and not is_solid(board, cell)
            is_missed_item = role == Role.ITEM and not marks & ON_ROUTE
            is_empty_target = role == Role.TARGET and not has_crate(board, state, cell)
            if is_missed_item or is_empty_target or (is_way_out and misses_exit):
                found.marks[y, x] |= BLAMED
            found.missed += is_missed_item
            reaches_exit |= is_way_out and marks & REACHED != 0
            reaches_items &= role != Role.ITEM or marks & REACHED != 0
    if _shortfall(found, end) > misses_exit:
        return Finding.TARGETS_UNFILLED
    if not reaches_exit:
        return Finding.EXIT_OUT_OF_REACH
    return Finding.NO_SINGLE_ROUTE if reaches_items else Finding.ITEMS_OUT_OF_REACH


@lean_kernel
def _mark_idle_locks(found: Record) -> None:
    """A lock is idle if a route as good as the best never enters it. This spoils the components."""
    graph = found.graph
    board = graph.board
    for y in range(board.height):
        for x in range(board.width):
            if board.role[cell_at(board, x, y)] != Role.LOCK:
                continue
            if found.marks[y, x] & ON_ROUTE:
                graph.barred = cell_at(board, x, y)
                search.condense(graph)
                if not search.covers(graph):
                    continue
            found.marks[y, x] |= IDLE
