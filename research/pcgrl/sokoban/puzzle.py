"""A Sokoban puzzle as a graph of cells, with its legal pushes, its deadlocks and a bound on its pushes.

The cells are those that the player could get to if there were no crates, numbered row by row. One further
number stands for every wall.
"""

from typing import NamedTuple

import numpy as np

from research.compute.kernels import inlined_kernel, lean_kernel
from research.core.rows import Array
from research.pcgrl.measures import moves_from, tile_set
from research.pcgrl.solvers.search import N_ACTIONS, SOLID, STEP_X, STEP_Y
from research.pcgrl.solvers.sokoban import CRATE, CRATE_ON_TARGET, PLAYER, PLAYER_ON_TARGET, TARGET

PLAYERS = (PLAYER, PLAYER_ON_TARGET)
CRATES = (CRATE, CRATE_ON_TARGET)
TARGETS = (TARGET, CRATE_ON_TARGET, PLAYER_ON_TARGET)
MAX_CRATES = 256
# The distance where there is no way. It exceeds any sum of real ones.
FAR = 1 << 25
NOBODY = -1
# The rows of a matching, which has a column for each target: its crate, its price, and room to work in.
OWNER, PRICE, SLACK, VIA, SETTLED = range(MATCHING_ROWS := 5)


class Puzzle(NamedTuple):
    """A level's cells and what stands on them at the start."""

    # By cell: its x and y; the cells beside it, with opposite directions in pairs; whether it is a target.
    places: Array
    neighbours: Array
    is_target: Array
    # By cell and target: the pushes that a lone crate needs.
    pushes: Array
    # By cell: whether a crate there can get to no target.
    is_dead: Array
    player: int
    # Their cells, in rising order.
    crates: Array


def within_reach(level: Array) -> Array:
    """Marks the cells that no wall cuts off from the player."""
    y, x = np.argwhere(np.isin(level, PLAYERS))[0].tolist()
    return moves_from(level, ~tile_set(SOLID), (x, y)) >= 0


def puzzle_of(level: Array) -> Puzzle:
    """The puzzle of a level with one player."""
    rows, columns = np.nonzero(within_reach(level))
    wall = len(rows)
    numbers = np.full(np.add(level.shape, 2), wall)
    numbers[rows + 1, columns + 1] = np.arange(wall)
    neighbours = np.full((wall + 1, N_ACTIONS), wall)
    neighbours[:wall] = numbers[rows[:, None] + 1 + STEP_Y, columns[:, None] + 1 + STEP_X]
    tiles = np.append(level[rows, columns], SOLID)
    is_target = np.isin(tiles, TARGETS)

    # A crate comes from a neighbour only if the player has room behind that.
    has_room = neighbours[neighbours, np.arange(N_ACTIONS)] != wall
    pulls = np.where(has_room, neighbours, wall)
    pushes = np.empty((is_target.sum(), wall + 1), np.int64)
    for from_target, target in zip(pushes, np.flatnonzero(is_target).tolist(), strict=True):
        walk(pulls, tiles == SOLID, target, from_target, np.empty_like(from_target))
    return Puzzle(
        places=np.column_stack([columns, rows]),
        neighbours=neighbours,
        is_target=is_target,
        pushes=pushes.T.copy(),
        is_dead=(pushes == FAR).all(axis=0),
        player=int(np.isin(tiles, PLAYERS).argmax()),
        crates=np.flatnonzero(np.isin(tiles, CRATES)),
    )


def obstacles_of(puzzle: Puzzle, crates: Array) -> Array:
    """Marks the wall, and the cells of those crates."""
    is_blocked = np.zeros_like(puzzle.is_target)
    is_blocked[-1] = True
    is_blocked[crates] = True
    return is_blocked


@lean_kernel
def walk(neighbours: Array, is_blocked: Array, origin: int, steps: Array, queue: Array) -> int:
    """Writes the `steps` from `origin` to each cell, and returns the first cell that has a way."""
    for cell in range(len(steps)):
        steps[cell] = FAR
    steps[origin] = 0
    queue[0] = first = origin
    head, tail = 0, 1
    while head < tail:
        cell = queue[head]
        head += 1
        first = min(first, cell)
        for direction in range(N_ACTIONS):
            beside = neighbours[cell, direction]
            if steps[beside] == FAR and not is_blocked[beside]:
                steps[beside] = steps[cell] + 1
                queue[tail] = beside
                tail += 1
    return first


@inlined_kernel
def _is_pinned(puzzle: Puzzle, is_blocked: Array, cell: int) -> bool:
    """Whether a crate can be pushed along neither axis, or only onto dead cells."""
    for direction in range(0, N_ACTIONS, 2):
        one = puzzle.neighbours[cell, direction]
        other = puzzle.neighbours[cell, direction + 1]
        if not (is_blocked[one] or is_blocked[other] or (puzzle.is_dead[one] and puzzle.is_dead[other])):
            return False
    return True


@lean_kernel
def freezes(puzzle: Puzzle, is_blocked: Array, crates: Array, pushed: int) -> bool:
    """Whether the crate in the cell `pushed` can never move again, and leaves one so off a target.

    Crates that can move are taken away, until those that are left all hold each other in place.
    """
    if not _is_pinned(puzzle, is_blocked, pushed):
        return False
    has_thawed = True
    while has_thawed and is_blocked[pushed]:
        has_thawed = False
        for cell in crates:
            if is_blocked[cell] and not _is_pinned(puzzle, is_blocked, cell):
                is_blocked[cell] = False
                has_thawed = True
    is_frozen = is_blocked[pushed]
    misses_target = False
    for cell in crates:
        misses_target |= is_blocked[cell] and not puzzle.is_target[cell]
        is_blocked[cell] = True
    return is_frozen and misses_target


@lean_kernel
def match_all(pushes: Array, crates: Array, matching: Array) -> int:
    """Gives each crate a target of its own, for the fewest pushes in all, and returns their number."""
    for target in range(len(crates)):
        matching[OWNER, target] = NOBODY
        matching[PRICE, target] = 0
    for crate in range(len(crates)):
        _match(pushes, crates, crate, matching)
    return _matched_pushes(pushes, crates, matching)


@lean_kernel
def match_again(pushes: Array, crates: Array, moved: int, before: Array, matching: Array) -> int:
    """Does as `match_all` in a fraction of its time, given the matching from `before` one crate `moved`."""
    for target in range(len(crates)):
        owner = before[OWNER, target]
        matching[OWNER, target] = NOBODY if owner == moved else owner
        matching[PRICE, target] = before[PRICE, target]
    _match(pushes, crates, moved, matching)
    return _matched_pushes(pushes, crates, matching)


@inlined_kernel
def _matched_pushes(pushes: Array, crates: Array, matching: Array) -> int:
    total = 0
    for target in range(len(crates)):
        total += pushes[crates[matching[OWNER, target]], target]
    return min(total, FAR)


@lean_kernel
def _match(pushes: Array, crates: Array, crate: int, matching: Array) -> None:
    """One round of the Hungarian method: adds a crate by the cheapest chain of others that give way."""
    targets = range(len(crates))
    for target in targets:
        matching[SLACK, target] = pushes[crates[crate], target] - matching[PRICE, target]
        matching[VIA, target] = NOBODY
        matching[SETTLED, target] = 0
    while True:
        nearest = NOBODY
        for target in targets:
            is_nearer = nearest == NOBODY or matching[SLACK, target] < matching[SLACK, nearest]
            if is_nearer and not matching[SETTLED, target]:
                nearest = target
        if matching[OWNER, nearest] == NOBODY:
            break
        matching[SETTLED, nearest] = 1
        rival = crates[matching[OWNER, nearest]]
        so_far = matching[SLACK, nearest] - pushes[rival, nearest] + matching[PRICE, nearest]
        for target in targets:
            slack = so_far + pushes[rival, target] - matching[PRICE, target]
            if slack < matching[SLACK, target] and not matching[SETTLED, target]:
                matching[SLACK, target] = slack
                matching[VIA, target] = nearest
    for target in targets:
        if matching[SETTLED, target]:
            matching[PRICE, target] += matching[SLACK, target] - matching[SLACK, nearest]
    while matching[VIA, nearest] != NOBODY:
        matching[OWNER, nearest] = matching[OWNER, matching[VIA, nearest]]
        nearest = matching[VIA, nearest]
    matching[OWNER, nearest] = crate
