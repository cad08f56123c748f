"""How hard a Sokoban level is for people, from a simulated player who errs.

That player sees the plain deadlocks and no others, likes to push crates toward targets, and may give up after
any push. Their chance of winning is added up over the graph of positions, so no random number is drawn.
"""

from typing import NamedTuple

import numpy as np
from scipy.sparse import csr_array
from scipy.sparse.csgraph import dijkstra
from scipy.special import expit

from research.core.rows import Array
from research.pcgrl.sokoban.puzzle import FAR, puzzle_of
from research.pcgrl.sokoban.search import ESTIMATE, IS_EXPANDED, search
from research.pcgrl.sokoban.solver import FIRST_SEARCH, plain_fault, remembered, solve


class Player(NamedTuple):
    """The habits of a simulated player who does not know the solution."""

    # How many times as likely a push is if it brings the crates nearer to the targets.
    greed: float
    # The chance of giving up after a push.
    impatience: float


# `experiments/sokoban` fits these to the attempts that Chu, Zheng and Fan collected (CogSci 2025).
PERSON = Player(greed=3, impatience=0.01)
INTERCEPT = -1.994
SLOPE = 0.593
# Play is followed until the attempts that go on are this share of those that were won.
PRECISION = 1e-3
LEAST_CHANCE = 1e-300


class Ways(NamedTuple):
    """The positions from which a level can be won, with the start first, and the pushes that leave them.

    Where the search gave up, the positions that came nearest to a solution count as won.
    """

    is_won: Array
    # The least pushes that are left in those.
    pushes_left: int
    # By push: its position; the next one, or one beyond the last if no way on from it is known; the cell
    # that the crate lands on, as a place in the flattened level.
    source: Array
    child: Array
    landing: Array
    # Whether it brings the crates nearer to the targets, is on a quickest way to win, or loses for certain.
    is_tempting: Array
    is_right: Array
    is_fatal: Array


@remembered(512)
def difficulty(level: Array) -> float:
    """The share of people's attempts that are expected to fail. It is 1 if there is no solution."""
    ways = ways_of(level)
    return 1.0 if ways is None else float(expit(INTERCEPT + SLOPE * hardness(ways, PERSON)))


def hardness(ways: Ways, player: Player) -> float:
    """Grows from 0 as the player's chance of winning falls: by the logarithm of its logarithm."""
    visits = _visits(ways, (1 - player.impatience) * _choices(ways, player))
    surprise = -np.log(np.clip(visits[ways.is_won].sum(), LEAST_CHANCE, 1))
    return float(np.log1p(surprise + ways.pushes_left))


def failure_heat(level: Array, slip: float) -> Array:
    """For each cell, the share of attempts that are lost by pushing a crate onto it.

    The player knows the solution, but with the chance `slip` chooses a push as if they did not.
    """
    ways = ways_of(level)
    if ways is None:
        return np.zeros(level.shape)
    chances = slip * _choices(ways, PERSON) + (1 - slip) * _shares(ways, ways.is_right)
    losses = _visits(ways, chances)[ways.source] * chances * ways.is_fatal
    return np.bincount(ways.landing, losses, level.size).reshape(level.shape).astype(float)


def dead_squares(level: Array) -> Array:
    """Marks the floor from which a crate can get to no target, in a level with one player."""
    puzzle = puzzle_of(level)
    is_dead = np.zeros(level.shape, bool)
    is_dead[puzzle.places[:, 1], puzzle.places[:, 0]] = puzzle.is_dead[:-1]
    return is_dead


@remembered(4)
def ways_of(level: Array) -> Ways | None:
    """The ways through a level, unless it has no solution or is too large to search."""
    if plain_fault(level) or solve(level).playable is False:
        return None
    puzzle = puzzle_of(level)
    # In the solver's order, it meets any solution that the solver has found.
    tree = search(puzzle, FIRST_SEARCH._replace(maps_all=True))
    source, child, cell, direction = tree.edges.T
    estimates = tree.nodes[:, ESTIMATE]
    is_won = estimates == estimates.min()
    is_open = (tree.nodes[:, IS_EXPANDED] == 0) & (estimates < FAR)

    backward = csr_array((np.ones(len(source)), (child, source)), shape=(len(estimates),) * 2)
    to_win, to_hope = (
        dijkstra(backward, indices=np.flatnonzero(ends), unweighted=True, min_only=True)
        for ends in (is_won, is_won | is_open)
    )
    is_live = np.isfinite(to_win)
    numbers = np.where(is_live, is_live.cumsum() - 1, is_live.sum())
    kept = is_live[source] & ~is_won[source]
    source, child = source[kept], child[kept]
    x, y = puzzle.places[puzzle.neighbours[cell[kept], direction[kept]]].T
    return Ways(
        is_won=is_won[is_live],
        pushes_left=int(estimates.min()),
        source=numbers[source],
        child=numbers[child],
        landing=y * level.shape[1] + x,
        is_tempting=estimates[child] < estimates[source],
        is_right=to_win[child] < to_win[source],
        is_fatal=np.isinf(to_hope[child]),
    )


def _choices(ways: Ways, player: Player) -> Array:
    return _shares(ways, np.where(ways.is_tempting, player.greed, 1))


def _shares(ways: Ways, weights: Array) -> Array:
    """Each push's share of the weights in its position."""
    return weights / np.bincount(ways.source, weights)[ways.source]


def _visits(ways: Ways, chances: Array) -> Array:
    """How often an attempt comes to each position on average, if each push has its chance."""
    count = len(ways.is_won)
    transitions = csr_array((chances, (ways.child, ways.source)), shape=(count + 1, count))[:count]
    won = np.flatnonzero(ways.is_won)
    present = np.zeros(count)
    present[0] = 1
    visits = present.copy()
    while present.sum() > max(PRECISION * visits[won].sum(), LEAST_CHANCE):
        present = transitions @ present
        visits += present
    return visits
