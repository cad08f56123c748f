"""Solves a Sokoban level, in the fewest moves where it can, or says why there is no solution."""

from collections.abc import Callable
from functools import lru_cache, wraps
from typing import NamedTuple, TypeVar

import numpy as np

from research.core.rows import Array
from research.pcgrl.problem import Verdict
from research.pcgrl.sokoban.puzzle import (
    CRATES,
    FAR,
    MAX_CRATES,
    PLAYERS,
    TARGETS,
    Puzzle,
    obstacles_of,
    puzzle_of,
    walk,
    within_reach,
)
from research.pcgrl.sokoban.search import CRATES as FIRST_CRATE
from research.pcgrl.sokoban.search import (
    DIRECTION,
    EXHAUSTED,
    GAVE_UP,
    MOVES,
    PARENT,
    PLAYER,
    SOLVED,
    Strategy,
    Tree,
    search,
)
from research.pcgrl.solvers.search import SOLID
from research.pcgrl.solvers.sokoban import CRATE, CRATE_ON_TARGET, TARGET
from research.pcgrl.verdicts import cells_in, finishable

Result = TypeVar("Result")

# The first search tells whether there is a solution. The others seek a shorter one, until one of them ends.
FIRST_SEARCH = Strategy(weight=100, merges=True, work=100_000_000)
SHORTENINGS = (
    Strategy(weight=1, merges=False, work=100_000_000),
    Strategy(weight=3, merges=False, work=25_000_000),
    Strategy(weight=8, merges=True, work=25_000_000),
)


class Push(NamedTuple):
    """The cell that a crate is pushed from, and the direction."""

    cell: int
    direction: int


def remembered(count: int) -> Callable[[Callable[[Array], Result]], Callable[[Array], Result]]:
    """A decorator that keeps what a function of a level has given for the latest `count` levels."""

    def decorate(function: Callable[[Array], Result]) -> Callable[[Array], Result]:
        @lru_cache(count)
        def by_content(shape: tuple[int, ...], tiles: bytes) -> Result:
            return function(np.frombuffer(tiles, np.uint8).reshape(shape).copy())

        return wraps(function)(lambda level: by_content(level.shape, level.astype(np.uint8).tobytes()))

    return decorate


@remembered(512)
def solve(level: Array) -> Verdict:
    """Whether a level can be finished, with the player's route, or else with the reason."""
    if fault := plain_fault(level):
        return fault
    puzzle = puzzle_of(level)
    stranded = puzzle.crates[puzzle.is_dead[puzzle.crates]]
    if len(stranded):
        reason = f"{_counted(len(stranded), 'crate')} can be pushed to no target."
        return Verdict(False, reason, _places(puzzle, stranded))
    unserved = np.flatnonzero(puzzle.is_target)[(puzzle.pushes[puzzle.crates] == FAR).all(axis=0)]
    if len(unserved):
        reason = f"No crate can be pushed to {_counted(len(unserved), 'target')}."
        return Verdict(False, reason, _places(puzzle, unserved))

    tree = search(puzzle, FIRST_SEARCH)
    if tree.outcome == GAVE_UP:
        return Verdict(None, f"The solver gave up after {len(tree.nodes):,} positions.")
    if tree.outcome == EXHAUSTED:
        return _deadlocked(puzzle, tree)
    tree, is_shortest = _shortened(puzzle, tree)
    pockets = ~within_reach(level) & ~np.isin(level, (SOLID, CRATE_ON_TARGET))
    return finishable(_route(puzzle, _pushes(tree)), pockets, is_shortest=is_shortest)


def plain_fault(level: Array) -> Verdict | None:
    """The verdict on a level that needs no search, or is too large for one."""
    players, crates, targets = (np.isin(level, tiles) for tiles in (PLAYERS, CRATES, TARGETS))
    if not players.any():
        return Verdict(False, "There is no player.")
    if players.sum() > 1:
        return Verdict(False, "There is more than one player.", cells_in(players))
    if not crates.any():
        return Verdict(False, "There is no crate.")
    if crates.sum() != targets.sum():
        counts = f"{_counted(crates.sum(), 'crate')} and {_counted(targets.sum(), 'target')}"
        surplus = crates & ~targets if crates.sum() > targets.sum() else targets & ~crates
        return Verdict(False, f"The level has {counts}. It needs as many of each.", cells_in(surplus))
    reached = within_reach(level)
    if cut_off := cells_in(np.isin(level, (CRATE, TARGET)) & ~reached):
        return Verdict(False, "Walls cut the player off from a crate or a target.", cut_off)
    if (crates & reached).sum() > MAX_CRATES:
        return Verdict(None, f"The solver follows up to {MAX_CRATES} crates.")
    return None


def _deadlocked(puzzle: Puzzle, tree: Tree) -> Verdict:
    """The verdict on a puzzle whose positions were all seen. It marks what the best one leaves empty."""
    positions = tree.nodes[:, FIRST_CRATE:]
    best = positions[puzzle.is_target[positions].sum(axis=1).argmax()]
    empty = np.setdiff1d(np.flatnonzero(puzzle.is_target), best)
    return Verdict(False, "Every order of pushes ends in a deadlock.", _places(puzzle, empty))


def _shortened(puzzle: Puzzle, tree: Tree) -> tuple[Tree, bool]:
    """A solved tree with as few moves as can be found, and whether there is none with fewer."""
    moves = int(tree.nodes[tree.last, MOVES])
    for strategy in SHORTENINGS:
        better = search(puzzle, strategy._replace(bound=moves))
        if better.outcome != GAVE_UP:
            return better if better.outcome == SOLVED else tree, strategy.weight == 1
    return tree, False


def _pushes(tree: Tree) -> list[Push]:
    pushes = []
    node = tree.last
    while node:
        pushes.append(Push(*tree.nodes[node, [PLAYER, DIRECTION]].tolist()))
        node = tree.nodes[node, PARENT]
    return pushes[::-1]


def _route(puzzle: Puzzle, pushes: list[Push]) -> list[tuple[int, int]]:
    """The player's places, with a shortest walk before each push."""
    neighbours = puzzle.neighbours.tolist()
    is_blocked = obstacles_of(puzzle, puzzle.crates)
    steps, queue = np.empty((2, len(neighbours)), np.int64)
    route = [puzzle.player]
    for cell, direction in pushes:
        walk(puzzle.neighbours, is_blocked, neighbours[cell][direction ^ 1], steps, queue)
        while steps[route[-1]]:
            route.append(min(neighbours[route[-1]], key=steps.__getitem__))
        route.append(cell)
        is_blocked[cell] = False
        is_blocked[neighbours[cell][direction]] = True
    return _places(puzzle, np.array(route))


def _places(puzzle: Puzzle, cells: Array) -> list[tuple[int, int]]:
    return [(x, y) for x, y in puzzle.places[cells].tolist()]


def _counted(count: int, noun: str) -> str:
    return f"{count} {noun}" if count == 1 else f"{count} {noun}s"
