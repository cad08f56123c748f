"""Finds the states that a player can reach, and the routes among them that take every item.

Items stay out of the states, which they would double one by one. The states fall into components, within
which the player can go anywhere and come back, and so take every item. A route takes all items if some chain
of components holds them. A label says which items are still needed when a chain leaves a component.
"""

from collections.abc import Callable

import numpy as np

from research.compute.kernels import inlined_kernel, lean_kernel
from research.pcgrl.game.moves import (
    BOARD,
    DIRECTIONS,
    DOWN,
    LEFT,
    MAX_CELLS,
    MAX_CRATES,
    MOVED,
    RIGHT,
    STATE,
    UP,
    Record,
    Role,
    copy_state,
    count_bits,
    is_solid,
    place_of,
    step,
)

MAX_STATES = 300_000
# A set of items is so many words of bits. The sign bit stays out.
WORDS = 4
WORD_BITS = 63
MAX_ITEMS = WORDS * WORD_BITS
MAX_LABELS_OF_COMPONENT = 64
# States wait in a list for each priority. The last is for those with a crate that can never fill a target.
HOPELESS = 255
NOTHING = -1
# Numba compiles a kernel anew for each constant and each width of integer that it is given, unless cast.
int64: Callable[[int], int] = np.int64  # type: ignore[assignment]
_BUCKETS = 2**18
_MIXER = 0x2545F4914F6CDD1D

_NODE = np.dtype(
    [
        ("state", STATE),
        ("edges", np.int32, len(DIRECTIONS)),
        ("n_edges", np.int32),
        ("bucket", np.int32),
        ("next_in_bucket", np.int32),
        ("next_waiting", np.int32),
        ("pushes", np.int32),
        ("is_end", bool),
        # For Tarjan's algorithm.
        ("index", np.int32),
        ("low", np.int32),
        ("edges_seen", np.int32),
        ("component", np.int32),
        # For the route: the last leg that came here, and how.
        ("leg", np.int32),
        ("parent", np.int32),
        ("depth", np.int32),
        ("jumps", np.int32),
    ],
    align=True,
)
_COMPONENT = np.dtype(
    [
        # Its nodes are `members[first:stop]`.
        ("first", np.int32),
        ("stop", np.int32),
        ("labels", np.int32),
        ("has_end", bool),
        ("leads_to_end", bool),
        # Its items, those on all chains from here to an end, and those on one rich chain.
        ("items", np.int64, WORDS),
        ("ahead", np.int64, WORDS),
        ("richest", np.int64, WORDS),
    ],
    align=True,
)
_LABEL = np.dtype([("needed", np.int64, WORDS), ("next", np.int32), ("finishes", bool)], align=True)
GRAPH = np.dtype(
    [
        ("board", BOARD),
        ("after", STATE),
        # The first nodes are the starts.
        ("n_starts", np.int64),
        ("n_nodes", np.int64),
        ("n_components", np.int64),
        ("n_labels", np.int64),
        ("n_words", np.int64),
        ("n_targets", np.int64),
        ("lowest_priority", np.int64),
        # A cell that routes may not enter.
        ("barred", np.int64),
        # Whether some routes were left out for want of room.
        ("is_cut_short", bool),
        ("wanted", np.int64, WORDS),
        ("needed", np.int64, WORDS),
        ("targets", np.int32, MAX_CRATES),
        ("waiting", np.int32, HOPELESS + 1),
        # By cell: the number of its item.
        ("item", np.int16, MAX_CELLS),
        # Each holds the number of its first node, plus 1.
        ("buckets", np.int32, _BUCKETS),
        ("members", np.int32, MAX_STATES),
        ("queue", np.int32, MAX_STATES),
        ("nodes", _NODE, MAX_STATES),
        ("components", _COMPONENT, MAX_STATES),
        ("labels", _LABEL, MAX_STATES),
    ],
    align=True,
)


@lean_kernel
def clear(graph: Record) -> None:
    for index in range(graph.n_nodes):
        graph.buckets[graph.nodes[index].bucket] = 0
    for priority in range(HOPELESS + 1):
        graph.waiting[priority] = NOTHING
    graph.n_nodes = graph.n_starts = 0
    graph.lowest_priority = HOPELESS + 1
    graph.barred = NOTHING
    graph.is_cut_short = False


@inlined_kernel
def _has_same_crates(board: Record, one: Record, other: Record) -> bool:
    same = True
    for crate in range(board.n_crates):
        same &= one.crates[crate] == other.crates[crate]
    return same


@lean_kernel
def node_of(graph: Record, state: Record, pushes: int, priority: int) -> int:
    """The number of a state's node. A new one waits with `priority`, or with its own if that is NOTHING."""
    board = graph.board
    mixed = (state.keys * _MIXER >> 20) + state.phase
    for crate in range(board.n_crates):
        mixed = mixed * _MIXER + state.crates[crate]
    # Neighbouring cells get neighbouring buckets, which stay in the processor's cache.
    bucket = ((mixed * _MIXER >> 40) + state.cell) & (_BUCKETS - 1)
    index = graph.buckets[bucket] - 1
    while index != NOTHING:
        known = graph.nodes[index].state
        is_same_player = known.cell == state.cell and known.phase == state.phase and known.keys == state.keys
        if is_same_player and _has_same_crates(board, known, state):
            return index
        index = graph.nodes[index].next_in_bucket

    index = graph.n_nodes
    graph.n_nodes += 1
    node = graph.nodes[index]
    copy_state(board, state, node.state)
    node.n_edges = 0
    node.pushes = pushes
    node.bucket = bucket
    node.next_in_bucket = graph.buckets[bucket] - 1
    graph.buckets[bucket] = index + 1
    if priority == NOTHING:
        priority = _priority(graph, state, pushes)
    node.next_waiting = graph.waiting[priority]
    graph.waiting[priority] = index
    graph.lowest_priority = min(graph.lowest_priority, priority)
    return index


@lean_kernel
def _priority(graph: Record, state: Record, pushes: int) -> int:
    """Crates make more states than can be searched, so those with few pushes made and left come first."""
    board = graph.board
    usable = 0
    for crate in range(board.n_crates):
        cell = state.crates[crate]
        usable += cell > 0 and (board.role[cell] == Role.TARGET or not _is_corner(board, cell))
    if usable < graph.n_targets:
        return HOPELESS
    left = 0
    for target in range(graph.n_targets):
        x, y = place_of(board, graph.targets[target])
        nearest = HOPELESS
        for crate in range(board.n_crates):
            crate_x, crate_y = place_of(board, state.crates[crate])
            nearest = min(nearest, abs(crate_x - x) + abs(crate_y - y))
        left += nearest
    return min(pushes + 2 * left, HOPELESS - 1)


@inlined_kernel
def _is_corner(board: Record, cell: int) -> bool:
    beside = is_solid(board, cell + board.offsets[LEFT]) or is_solid(board, cell + board.offsets[RIGHT])
    return beside and (
        is_solid(board, cell + board.offsets[UP]) or is_solid(board, cell + board.offsets[DOWN])
    )


@lean_kernel
def explore(graph: Record, most_nodes: int) -> None:
    """Follows the moves from waiting states, until none is left or there is no room for more."""
    board = graph.board
    while graph.lowest_priority <= HOPELESS:
        priority = graph.lowest_priority
        if graph.waiting[priority] == NOTHING:
            graph.lowest_priority += 1
            continue
        if graph.n_nodes + board.n_moves > most_nodes:
            return
        node = graph.nodes[graph.waiting[priority]]
        graph.waiting[priority] = node.next_waiting
        for move in range(board.n_moves):
            if step(board, node.state, move, graph.after) == MOVED:
                pushed = not _has_same_crates(board, node.state, graph.after)
                reached = node_of(graph, graph.after, node.pushes + pushed, NOTHING if pushed else priority)
                node.edges[node.n_edges] = reached
                node.n_edges += 1


@lean_kernel
def condense(graph: Record) -> None:
    """Finds the components by Tarjan's algorithm. Each comes after all that it leads to."""
    for index in range(graph.n_nodes):
        node = graph.nodes[index]
        node.index = node.component = NOTHING
        node.edges_seen = 0
    graph.n_components = 0
    n_indexed = n_stacked = n_members = 0
    for start in range(graph.n_starts):
        at = start if graph.nodes[start].index == NOTHING else NOTHING
        graph.nodes[start].parent = NOTHING
        while at != NOTHING:
            node = graph.nodes[at]
            if node.index == NOTHING:
                node.index = node.low = n_indexed
                n_indexed += 1
                graph.queue[n_stacked] = at
                n_stacked += 1
            if node.edges_seen < node.n_edges:
                to = node.edges[node.edges_seen]
                node.edges_seen += 1
                other = graph.nodes[to]
                if other.index == NOTHING and other.state.cell != graph.barred:
                    other.parent = at
                    at = to
                elif other.index != NOTHING and other.component == NOTHING:
                    node.low = min(node.low, other.index)
                continue
            if node.low == node.index:
                component = graph.components[graph.n_components]
                component.first = n_members
                while node.component == NOTHING:
                    n_stacked -= 1
                    graph.members[n_members] = graph.queue[n_stacked]
                    graph.nodes[graph.queue[n_stacked]].component = graph.n_components
                    n_members += 1
                component.stop = n_members
                _look_ahead(graph, graph.n_components)
                graph.n_components += 1
            at = node.parent
            if at != NOTHING:
                graph.nodes[at].low = min(graph.nodes[at].low, node.low)


@lean_kernel
def _look_ahead(graph: Record, number: int) -> None:
    """Sums up a component from its nodes and from the components that it leads to."""
    component = graph.components[number]
    component.labels = NOTHING
    component.has_end = False
    for word in range(graph.n_words):
        component.items[word] = 0
    for member in range(component.first, component.stop):
        node = graph.nodes[graph.members[member]]
        component.has_end |= node.is_end
        item = graph.item[node.state.cell]
        if item != NOTHING:
            component.items[item // WORD_BITS] |= 1 << (item % WORD_BITS)
    component.leads_to_end = component.has_end
    for word in range(graph.n_words):
        component.ahead[word] = component.richest[word] = component.items[word]
    most = 0
    for member in range(component.first, component.stop):
        node = graph.nodes[graph.members[member]]
        for edge in range(node.n_edges):
            to = graph.nodes[node.edges[edge]].component
            if to in (number, NOTHING) or not graph.components[to].leads_to_end:
                continue
            later = graph.components[to]
            component.leads_to_end = True
            gain = 0
            for word in range(graph.n_words):
                component.ahead[word] |= later.ahead[word]
                gain += count_bits(later.richest[word] & ~component.items[word])
            if gain > most:
                most = gain
                for word in range(graph.n_words):
                    component.richest[word] = component.items[word] | later.richest[word]


@lean_kernel
def _label_on_entering(graph: Record, number: int, needed: Record) -> int:
    """The label of a chain that enters a component in need of some items. It is made if it is new.

    It is NOTHING if those items do not all lie ahead.
    """
    component = graph.components[number]
    if not component.leads_to_end:
        return NOTHING
    for word in range(graph.n_words):
        if needed[word] & ~component.ahead[word]:
            return NOTHING
    index = component.labels
    n_labels = 0
    while index != NOTHING:
        same = True
        for word in range(graph.n_words):
            same &= graph.labels[index].needed[word] == needed[word] & ~component.items[word]
        if same:
            return index
        index = graph.labels[index].next
        n_labels += 1
    if n_labels == MAX_LABELS_OF_COMPONENT or graph.n_labels == MAX_STATES:
        graph.is_cut_short = True
        return NOTHING
    label = graph.labels[graph.n_labels]
    label.finishes = component.has_end
    for word in range(graph.n_words):
        label.needed[word] = needed[word] & ~component.items[word]
        label.finishes &= label.needed[word] == 0
    label.next = component.labels
    component.labels = graph.n_labels
    graph.n_labels += 1
    return component.labels


@lean_kernel
def _follow_labels(graph: Record, number: int) -> None:
    """Hands a component's labels on to those that it leads to, and hears from them which can finish."""
    component = graph.components[number]
    index = component.labels
    while index != NOTHING:
        label = graph.labels[index]
        for member in range(component.first, component.stop):
            node = graph.nodes[graph.members[member]]
            for edge in range(node.n_edges):
                to = graph.nodes[node.edges[edge]].component
                if to not in (number, NOTHING):
                    later = _label_on_entering(graph, to, label.needed)
                    label.finishes |= later != NOTHING and graph.labels[later].finishes
        index = label.next


@lean_kernel
def covers(graph: Record) -> bool:
    """Whether a route from a start to an end takes the items `graph.wanted`."""
    graph.n_labels = 0
    for number in range(graph.n_components):
        graph.components[number].labels = NOTHING
    for start in range(graph.n_starts):
        _label_on_entering(graph, graph.nodes[start].component, graph.wanted)
    for number in range(graph.n_components - 1, -1, -1):
        _follow_labels(graph, number)
    for number in range(graph.n_components):
        _follow_labels(graph, number)
    found = False
    for start in range(graph.n_starts):
        found |= can_finish(graph, start, graph.wanted)
    return found


@inlined_kernel
def can_finish(graph: Record, node: int, needed: Record) -> bool:
    """After `covers`: whether a player at this node can still take the items `needed`, and reach an end."""
    component = graph.components[graph.nodes[node].component]
    index = component.labels
    while index != NOTHING:
        label = graph.labels[index]
        suffices = label.finishes
        for word in range(graph.n_words):
            suffices &= needed[word] & ~component.items[word] & ~label.needed[word] == 0
        if suffices:
            return True
        index = label.next
    return False
