"""Simulated players, who know the way through a level but make mistakes.

At each step a player makes each wrong move with a small chance, and otherwise the move that is safest for
someone who errs so often. They fail by dying, by getting stuck where the level can no longer be finished, or
by giving up, which each wasted move makes likelier. The chances are computed over the judge's graph of
states, and not sampled, so they hold no noise.
"""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from research.compute.kernels import lean_kernel
from research.core.rows import Array
from research.pcgrl.game.moves import (
    DIED,
    DIRECTIONS,
    DOWN,
    JUMPING,
    MOVED,
    SLIDING,
    STRAIGHT_MOVES,
    Record,
    Role,
    is_held,
    step,
)
from research.pcgrl.game.search import HOPELESS, NOTHING

# Each skill's chance of making any one wrong move. A change to these numbers changes every difficulty.
SKILLS = {"novice": 0.04, "average": 0.016, "expert": 0.004}
# The chance is so many times higher in the air, and for a move that leads straight toward the next stop.
IN_THE_AIR = 3
TEMPTING = 4
# After wasting so many moves, 63% of the players have given up.
PATIENCE = 120
CAUSES = ("died", "got stuck", "gave up")
DEATH, STUCK, GIVING_UP = range(len(CAUSES))
_TOLERANCE = 1e-8
# Where a move leads if not to a node. They index two entries after those of the nodes.
_IMPOSSIBLE, _DEADLY = -1, -2


@dataclass(frozen=True)
class _Moves:
    """The judge's graph as arrays, with a row for each node and a column for each move."""

    to: Array
    # The (x, y) of each node, and the cell in which a player ends up after each move, numbered row by row.
    places: Array
    landings: Array
    ends_in_death: Array
    is_held: Array
    # The nodes whose moves the search has not followed, although they might lead to an end.
    is_open: Array


def failures_in(found: Record, danger: Array) -> dict[str, Array]:
    """By skill, the share of attempts that fail for each of the `CAUSES` in each cell.

    `found` is the judge's `WORK` on a playable level. The players take its items in the order of its route.
    `danger` has, for each cell, the chance of dying on entering it, as a multiple of that of a wrong move.
    """
    graph = found["graph"]
    shape = int(graph["board"]["height"]), int(graph["board"]["width"])
    moves = _moves_of(graph, shape)
    ways = _Ways(moves.to)
    # A mistake is left out if it cannot be told whether it loses the level.
    is_uncertain = np.isfinite(ways.distances_to(moves.is_open))
    failures = {skill: np.zeros((len(CAUSES), shape[0] * shape[1])) for skill in SKILLS}
    players: dict[str, Array] = {}
    for stop, goals in _legs(found, moves, ways):
        leg = _Leg(moves, ways.distances_to(goals), is_uncertain, stop, danger)
        for skill, slip in SKILLS.items():
            chances, shares = leg.plan(slip)
            if skill not in players:
                players[skill] = np.zeros(len(chances))
                players[skill][chances[: graph["n_starts"]].argmax()] = 1
            failures[skill] += leg.play(slip, shares, players[skill], shape)
    return {skill: counted.reshape(-1, *shape) for skill, counted in failures.items()}


class _Ways:
    """The shortest ways through a graph."""

    def __init__(self, to: Array) -> None:
        from scipy.sparse import csr_array  # Every PCGRL run would wait for it to load.

        origins, moves = np.nonzero(to >= 0)
        edges = to[origins, moves], origins.astype(np.int32)
        self._backward = csr_array((np.ones(len(origins)), edges), shape=(len(to), len(to)))

    def distances_to(self, goals: Array) -> Array:
        """For each node, the fewest moves to one of those marked, or infinity."""
        from scipy.sparse.csgraph import dijkstra

        return dijkstra(self._backward, indices=np.flatnonzero(goals), min_only=True)


def _legs(found: Record, moves: _Moves, ways: _Ways) -> list[tuple[Sequence[int], Array]]:
    """The route's items and its end, each with a mask of the nodes there from which all later can be had."""
    graph = found["graph"]
    route = found["route"][: found["route_length"]].astype(int)
    cells = (route[:, 1] + 1) * (graph["board"]["width"] + 2) + route[:, 0] + 1
    items = dict.fromkeys(map(tuple, route[graph["item"][cells] != NOTHING].tolist()))
    legs = [(route[-1], graph["nodes"][: graph["n_nodes"]]["is_end"])]
    for item in reversed(items):
        can_go_on = np.isfinite(ways.distances_to(legs[-1][1]))
        legs.append((item, can_go_on & (moves.places == item).all(axis=1)))
    return legs[::-1]


class _Leg:
    """The way to one stop. Its tables have a row for each node that is on the way, the nearest first."""

    def __init__(
        self, moves: _Moves, distances: Array, is_uncertain: Array, stop: Sequence[int], danger: Array
    ) -> None:
        self._has_arrived = distances == 0
        nearest_first = np.argsort(distances, kind="stable")
        self._nodes = nearest_first[self._has_arrived.sum() : np.isfinite(distances).sum()]
        self._to = moves.to[self._nodes]
        wasted = np.append(distances, [np.inf, np.inf])[self._to] + 1 - distances[self._nodes, None]
        is_lost = np.isinf(wasted)
        is_left_out = is_lost & np.append(is_uncertain, [False, True])[self._to]
        self._goes_on = np.exp(-wasted / PATIENCE)

        offsets = stop - moves.places[self._nodes, None]
        is_nearer = ((offsets - DIRECTIONS[: self._to.shape[1]]) ** 2).sum(axis=2) < (offsets**2).sum(axis=2)
        is_deadly = moves.ends_in_death[self._nodes]
        on_foot = np.where(is_nearer & ~is_deadly, TEMPTING, 1)
        self._risks = np.where(moves.is_held[self._nodes, None], on_foot, IN_THE_AIR) * ~is_left_out
        self._causes = np.where(is_lost, np.where(is_deadly, DEATH, STUCK), GIVING_UP)
        # Whoever gives up counts where they went wrong.
        self._is_lost = is_lost
        self._landings = moves.landings[self._nodes]
        self._places = moves.places[self._nodes]
        self._danger = danger.ravel()[self._landings]

    def plan(self, slip: float) -> tuple[Array, Array]:
        """Each node's chance of getting to the stop, and the share of players there who make each move."""
        chances = self._has_arrived.astype(float)
        shares = slip * self._risks
        _choose_moves(self._nodes, self._to, self._passing(slip), shares, chances)
        # Even a chance that is too small for a float is better than none.
        chances[self._nodes] += _TOLERANCE
        return chances, shares

    def play(self, slip: float, shares: Array, players: Array, shape: tuple[int, int]) -> Array:
        """Moves the share of `players` at each node to the stop. It returns who fails, by cause and cell."""
        visits = np.zeros(len(self._nodes))
        _follow_moves(self._nodes, self._to, shares * self._passing(slip), players, visits)
        players[~self._has_arrived] = 0
        moving = visits[:, None] * shares
        killed = moving * slip * self._danger
        failing = (moving - killed) * (1 - self._goes_on)
        n_cells = shape[0] * shape[1]
        cells = np.where(self._is_lost, self._landings, (self._places @ (1, shape[1]))[:, None])
        counted = np.bincount(
            (self._causes * n_cells + cells).ravel(), failing.ravel(), len(CAUSES) * n_cells
        ).reshape(len(CAUSES), n_cells)
        counted[DEATH] += np.bincount(self._landings.ravel(), killed.ravel(), n_cells)
        return counted

    def _passing(self, slip: float) -> Array:
        """The share of those who make each move that play on after it."""
        return self._goes_on * (1 - slip * self._danger)


@lean_kernel
def _choose_moves(nodes: Array, to: Array, goes_on: Array, shares: Array, chances: Array) -> None:
    """Finds the `chances` by value iteration, and adds those who make no mistake to the safest move."""
    change = 1.0
    while True:
        is_last = change < _TOLERANCE
        change = 0.0
        for row in range(len(nodes)):
            chance = 0.0
            unerring = 1.0
            best = 0
            best_chance = best_merit = -1.0
            for move in range(to.shape[1]):
                after = goes_on[row, move] * chances[max(to[row, move], 0)]
                chance += shares[row, move] * after
                unerring -= shares[row, move]
                # Of moves that are as safe, the one that wastes least is taken.
                merit = after + _TOLERANCE * goes_on[row, move]
                if merit > best_merit:
                    best, best_chance, best_merit = move, after, merit
            chance += unerring * best_chance
            change = max(change, chance - chances[nodes[row]])
            chances[nodes[row]] = chance
            if is_last:
                shares[row, best] += unerring
        if is_last:
            return


@lean_kernel
def _follow_moves(nodes: Array, to: Array, passing: Array, players: Array, visits: Array) -> None:
    """Hands the players on from node to node until all have arrived or failed, and counts their visits."""
    most = 1.0
    while most > _TOLERANCE:
        most = 0.0
        for row in range(len(nodes) - 1, -1, -1):
            here = players[nodes[row]]
            # Ever smaller numbers would get slow to compute with.
            if here > _TOLERANCE**2:
                players[nodes[row]] = 0
                visits[row] += here
                most = max(most, here)
                for move in range(to.shape[1]):
                    players[max(to[row, move], 0)] += here * passing[row, move]


def _moves_of(graph: Record, shape: tuple[int, int]) -> _Moves:
    height, width = shape
    size = int(graph["n_nodes"]), int(graph["board"]["n_moves"])
    to = np.full(size, _IMPOSSIBLE, np.int32)
    landings = np.zeros(size, np.int32)
    ends_in_death = np.zeros(size, bool)
    held, is_open = np.zeros((2, size[0]), bool)
    _read_moves(graph, to, held, is_open)
    _find_landings(graph, to, held, landings, ends_in_death)
    rows, columns = np.divmod(graph["nodes"][: size[0]]["state"]["cell"], width + 2)
    places = np.stack([columns - 1, rows - 1], axis=1)
    # A fall into a pit counts in the lowest row.
    rows, columns = np.divmod(landings, width + 2)
    landings = np.clip(rows - 1, 0, height - 1) * width + np.clip(columns - 1, 0, width - 1)
    return _Moves(to, places, landings, ends_in_death, held, is_open & ~_lacks_crates(graph))


def _lacks_crates(graph: Record) -> Array:
    """Marks the nodes in which, seen from the top, too few crates can still be pushed to a target."""
    board = graph["board"]
    if board["side_view"] or not graph["n_targets"]:
        return np.zeros(graph["n_nodes"], bool)
    roles = board["role"][: (board["height"] + 2) * (board["width"] + 2)]
    is_free = roles != Role.WALL
    is_live = roles == Role.TARGET
    n_live = 0
    while n_live < (n_live := is_live.sum()):
        for offset in board["offsets"][:STRAIGHT_MOVES]:
            # The player needs room behind the crate.
            is_live |= is_free & np.roll(is_live, -offset) & np.roll(is_free, offset)
    crates = graph["nodes"][: graph["n_nodes"]]["state"]["crates"][:, : board["n_crates"]]
    return is_live[crates].sum(axis=1) < graph["n_targets"]


@lean_kernel
def _read_moves(graph: Record, to: Array, held: Array, is_open: Array) -> None:
    """The graph's edges say neither which move they are, nor which moves kill."""
    for index in range(graph.n_nodes):
        node = graph.nodes[index]
        held[index] = is_held(graph.board, node.state)
        edge = 0
        for move in range(graph.board.n_moves):
            outcome = step(graph.board, node.state, move, graph.after)
            if outcome == DIED:
                to[index, move] = _DEADLY
            elif outcome == MOVED and edge < node.n_edges:
                to[index, move] = node.edges[edge]
                edge += 1
    for priority in range(HOPELESS):
        waiting = graph.waiting[priority]
        while waiting != NOTHING:
            is_open[waiting] = True
            waiting = graph.nodes[waiting].next_waiting


@lean_kernel
def _find_landings(graph: Record, to: Array, held: Array, landings: Array, ends_in_death: Array) -> None:
    """Follows each move through the fall or the slide that comes of it, to the board's cell at its end."""
    for index in range(graph.n_nodes):
        for first_move in range(to.shape[1]):
            at = index
            move = first_move
            while to[at, move] != _IMPOSSIBLE:
                landings[index, first_move] = graph.nodes[at].state.cell + graph.board.offsets[move]
                if to[at, move] == _DEADLY:
                    ends_in_death[index, first_move] = True
                    break
                at = to[at, move]
                phase = graph.nodes[at].state.phase
                is_sliding = SLIDING <= phase < JUMPING
                if held[at] and not is_sliding:
                    break
                move = phase - SLIDING if is_sliding else DOWN
