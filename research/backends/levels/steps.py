"""The kernels that begin and step a batch of attempts, and pay for them."""

from typing import NamedTuple

import numpy as np

from research.backends.levels.pool import HEIGHT, ROUTE_MOVES, START_X, START_Y, WIDTH
from research.backends.levels.sight import (
    MARK,
    MARKS_PER_CELL,
    clear_trail,
    leave_trail,
    observe,
    paint_level,
)
from research.compute.kernels import inlined_kernel, kernel, lean_kernel
from research.compute.random_generators import below
from research.core.rows import Array
from research.pcgrl.game.attempt import WON, attempt_type, begin, empty_targets, press
from research.pcgrl.game.moves import MAX_CELLS, MAX_CRATES, Record, count_bits, place_of
from research.pcgrl.problem import MAX_TILES

# A slot has room for the first of these numbers of cells that suffices. Each is compiled when it is needed.
_ROOMS = (2**9, 2**11, 2**13, MAX_CELLS)
# Without a limit of its own, an episode has so many steps for each cell, or for each move of its route.
STEPS_PER_CELL = 2
STEPS_PER_ROUTE_MOVE = 4
USUAL_LIMIT = 0


class Terms(NamedTuple):
    """The rewards besides the 1 that a win pays, and the time limit or else USUAL_LIMIT."""

    progress_reward: float
    loss_cost: float
    max_steps: int


class Games(NamedTuple):
    """A record and a canvas for each slot, and the `SIGHT` and the terms that they share."""

    slots: Array
    canvases: Array
    sight: Array
    terms: Terms


class Seen(NamedTuple):
    """What the slots show after a step or a reset. The observations are one flat array."""

    observations: Array
    masks: Array
    positions: Array


class Results(NamedTuple):
    """What a step has brought each slot."""

    rewards: Array
    is_won: Array
    is_lost: Array
    is_late: Array
    moves: Array


def slot_type(width: int, height: int) -> np.dtype:
    """The record of a slot that plays levels of up to this size."""
    n_cells = next(room for room in _ROOMS if room >= (width + 2) * (height + 2))
    return np.dtype(
        [
            ("attempt", attempt_type(n_cells, MAX_CRATES)),
            ("steps_left", np.int64),
            # The bits of a state's keys that stand for keys, and not for opened locks.
            ("key_bits", np.int64),
            # `sight` keeps how the things show, and what it has to watch for a change in that.
            ("marked_keys", np.int64),
            ("marked_sum", np.int64),
            ("n_marks", np.int64),
            ("marks", MARK, MARKS_PER_CELL * n_cells),
        ],
        align=True,
    )


@kernel
def draw_levels(generators: Array, some: Array, n_levels: int) -> Array:
    """Draws a level's number for each of `some` slots, from that slot's own stream."""
    numbers = np.empty_like(some)
    for index, slot in enumerate(some):
        numbers[index] = below(generators, slot, n_levels)
    return numbers


@lean_kernel
def restart(games: Games, some: Array, numbers: Array, maps: Array, facts: Array, seen: Seen) -> None:
    """Begins `some` slots' attempts, each at the level that `numbers` has for it."""
    for index in some:
        slot = games.slots[index]
        number = numbers[index]
        level = maps[number, : facts[number, HEIGHT], : facts[number, WIDTH]]
        begin(slot.attempt, level, facts[number, START_X], facts[number, START_Y])
        usual_limit = max(STEPS_PER_CELL * level.size, STEPS_PER_ROUTE_MOVE * facts[number, ROUTE_MOVES])
        slot.steps_left = usual_limit if games.terms.max_steps == USUAL_LIMIT else games.terms.max_steps
        slot.key_bits = 0
        for tile in range(MAX_TILES):
            slot.key_bits |= slot.attempt.board.taken[tile]
        paint_level(slot, games.sight[0], games.canvases[index])
        _show(games, index, seen)


@lean_kernel
def step_all(games: Games, actions: Array, seen: Seen, results: Results) -> None:
    sight = games.sight[0]
    terms = games.terms
    for index in range(len(actions)):
        slot = games.slots[index]
        attempt = slot.attempt
        before = _progress(slot)
        leave_trail(slot, sight, games.canvases[index])
        press(attempt, actions[index])
        gain = _progress(slot) - before
        if gain > 0:
            clear_trail(games.canvases[index])
        is_won = attempt.outcome == WON
        is_lost = not is_won and attempt.legal == 0
        results.rewards[index] = is_won + gain * terms.progress_reward - is_lost * terms.loss_cost
        results.is_won[index] = is_won
        results.is_lost[index] = is_lost
        slot.steps_left -= 1
        results.is_late[index] = slot.steps_left <= 0 and attempt.legal != 0
        results.moves[index] = attempt.moves
        _show(games, index, seen)


@inlined_kernel
def _progress(slot: Record) -> int:
    """An attempt's progress, in which each taken item, taken key and filled target counts one."""
    attempt = slot.attempt
    return count_bits(attempt.state.keys & slot.key_bits) - attempt.items_left - empty_targets(attempt)


@inlined_kernel
def _show(games: Games, index: int, seen: Seen) -> None:
    slot = games.slots[index]
    attempt = slot.attempt
    x, y = place_of(attempt.board, attempt.state.cell)
    seen.positions[index, 0] = x
    seen.positions[index, 1] = y
    # A level may be over before its first choice. Any move then ends the episode.
    for move in range(seen.masks.shape[1]):
        seen.masks[index, move] = attempt.legal == 0 or attempt.legal >> move & 1
    sight = games.sight[0]
    start = index * sight.height * sight.width * sight.n_planes
    observe(slot, sight, games.canvases[index], x, y, seen.observations, start)
