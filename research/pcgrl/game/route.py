"""Chooses the route through a searched level.

With few items it is the shortest, by Held and Karp's algorithm over the stops, which are the states on items.
With more, it goes to the nearest item that it can afford to take next, and may be longer than it need be.
"""

import numpy as np

from research.compute.kernels import inlined_kernel, lean_kernel
from research.pcgrl.game.moves import Record, begins_jump, count_bits, place_of
from research.pcgrl.game.search import MAX_STATES, NOTHING, WORD_BITS, can_finish, int64

MAX_PLANNED_ITEMS = 12
MAX_STOPS = 160
# These keep a plan to about a millisecond: stops times sets of items, and stops times states.
MAX_TABLE = 2**16
MAX_SPREADING = 2**19
# What `_spread` may look for, besides a node.
_AN_END = -2
_A_NEEDED_ITEM = -3
# A way's cost is its moves times this, plus its jumps.
_MOVE = 2**20
_NO_WAY = 2**60

PLAN = np.dtype(
    [
        ("n_legs", np.int64),
        ("n_stops", np.int64),
        ("stops", np.int64, MAX_STOPS),
        ("bits", np.int64, MAX_STOPS),
        # From stop to stop. The row after the stops is from a start, and the column after them is to an end.
        ("costs", np.int64, (MAX_STOPS + 1, MAX_STOPS + 1)),
        # By the set of items taken, and then by stop: the cost of finishing.
        ("rest", np.int64, MAX_TABLE),
    ],
    align=True,
)


@lean_kernel
def trace_route(found: Record, may_plan: bool) -> int:
    """Writes a route that takes the items `graph.wanted` into the judge's `WORK`.

    It returns the last node, or NOTHING if the route is too long to be stored.
    """
    graph = found.graph
    plan = found.plan
    plan.n_legs = 0
    plan.n_stops = 0
    is_planned = may_plan and _make_plan(graph, plan, found.n_items)
    found.is_shortest = is_planned
    n_needed = 0
    for word in range(graph.n_words):
        graph.needed[word] = 0 if is_planned else graph.wanted[word]
        n_needed += count_bits(graph.wanted[word])
    at = int64(NOTHING)
    stop = plan.n_stops
    taken = length = int64(0)
    for leg in range(n_needed + 1):
        goal = int64(_AN_END if leg == n_needed else _A_NEEDED_ITEM)
        if is_planned and leg < n_needed:
            stop = _best_next(plan, stop, taken)[1]
            taken |= plan.bits[stop]
            goal = plan.stops[stop]
        at = _spread(graph, plan, at, goal)
        node = graph.nodes[at]
        length += node.depth
        if length >= MAX_STATES:
            return NOTHING
        found.jumps += node.jumps
        if leg < n_needed:
            item = graph.item[node.state.cell]
            graph.needed[item // WORD_BITS] &= ~(1 << (item % WORD_BITS))
        for back in range(node.depth + 1):
            x, y = place_of(graph.board, node.state.cell)
            found.route[length - back, 0] = x
            found.route[length - back, 1] = y
            node = graph.nodes[max(node.parent, 0)]
    found.route_length = length + 1
    return at


@inlined_kernel
def _make_plan(graph: Record, plan: Record, n_items: int) -> bool:
    """Fills the plan's tables, unless they would be too large."""
    if n_items == 0 or n_items > MAX_PLANNED_ITEMS:
        return n_items == 0
    graph.needed[0] = 0
    for index in range(graph.n_nodes):
        item = graph.item[graph.nodes[index].state.cell]
        if item != NOTHING:
            if plan.n_stops == MAX_STOPS:
                return False
            plan.stops[plan.n_stops] = index
            plan.bits[plan.n_stops] = 1 << item
            plan.n_stops += 1
    n_stops = plan.n_stops
    if n_stops << n_items > MAX_TABLE or n_stops * graph.n_nodes > MAX_SPREADING:
        return False

    for stop in range(n_stops + 1):
        end = _spread(graph, plan, plan.stops[stop] if stop < n_stops else NOTHING, int64(_AN_END))
        for other in range(n_stops + 1):
            index = plan.stops[other] if other < n_stops else end
            node = graph.nodes[max(index, 0)]
            is_reached = index != NOTHING and node.leg == plan.n_legs
            plan.costs[stop, other] = node.depth * _MOVE + node.jumps if is_reached else _NO_WAY
    every_item = (1 << n_items) - 1
    for taken in range(every_item, 0, -1):
        for stop in range(n_stops):
            if taken & plan.bits[stop]:
                cost = plan.costs[stop, n_stops] if taken == every_item else _best_next(plan, stop, taken)[0]
                plan.rest[taken * n_stops + stop] = cost
    return True


@inlined_kernel
def _best_next(plan: Record, stop: int, taken: int) -> tuple[int, int]:
    """The least cost of finishing from a stop with these items, and the stop to go to next."""
    least = _NO_WAY
    best = 0
    for other in range(plan.n_stops):
        if not taken & plan.bits[other]:
            cost = plan.costs[stop, other] + plan.rest[(taken | plan.bits[other]) * plan.n_stops + other]
            if cost < least:
                least = cost
                best = other
    return least, best


@lean_kernel
def _spread(graph: Record, plan: Record, source: int, goal: int) -> int:
    """Searches breadth first, over the nodes from which the needed items and an end can still be had.

    It begins at the node `source`, or at every start if that is NOTHING, and returns the nearest node that
    is a `goal`. Of ways that are as short it takes that with the fewest jumps. Parents lead back along it.
    """
    plan.n_legs += 1
    n_queued = 0
    for first in range(max(source, 0), graph.n_starts if source == NOTHING else source + 1):
        if can_finish(graph, first, graph.needed):
            node = graph.nodes[first]
            node.leg = plan.n_legs
            node.depth = node.jumps = 0
            graph.queue[n_queued] = first
            n_queued += 1
    best = int64(NOTHING)
    head = 0
    while head < n_queued:
        at = int64(graph.queue[head])
        head += 1
        node = graph.nodes[at]
        if best != NOTHING and node.depth > graph.nodes[best].depth:
            # A plan needs the ways to all stops too.
            if goal != _AN_END or plan.n_stops == 0:
                break
        elif _is_goal(graph, at, goal) and (best == NOTHING or node.jumps < graph.nodes[best].jumps):
            best = at
        for edge in range(node.n_edges):
            to = int64(node.edges[edge])
            other = graph.nodes[to]
            jumps = node.jumps + begins_jump(graph.board, node.state, other.state.cell)
            if other.leg != plan.n_legs:
                if not can_finish(graph, to, graph.needed):
                    continue
                graph.queue[n_queued] = to
                n_queued += 1
            elif other.depth <= node.depth or other.jumps <= jumps:
                continue
            other.leg = plan.n_legs
            other.parent = at
            other.depth = node.depth + 1
            other.jumps = jumps
    return best


@inlined_kernel
def _is_goal(graph: Record, node: int, goal: int) -> bool:
    if goal == _AN_END:
        return graph.nodes[node].is_end
    if goal != _A_NEEDED_ITEM:
        return node == goal
    item = graph.item[graph.nodes[node].state.cell]
    return item != NOTHING and (graph.needed[item // WORD_BITS] >> (item % WORD_BITS)) & 1 == 1
