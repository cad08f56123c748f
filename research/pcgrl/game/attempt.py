"""One attempt at a level: what a player's moves have taken, and whether they have won or lost.

`Play` and `env=levels` both run these kernels, which add nothing to the rules but the bookkeeping.
"""

from typing import Any

import numpy as np
from numba.core import cgutils
from numba.extending import intrinsic

from research.compute.kernels import inlined_kernel, lean_kernel
from research.core.rows import Array
from research.pcgrl.game.moves import (
    BLOCKED,
    DIED,
    DOWN,
    JUMPING,
    SLIDING,
    STILL,
    Record,
    Role,
    board_type,
    cell_at,
    copy_state,
    is_exit,
    is_held,
    lay_out,
    state_type,
    step,
)

PLAYING, WON, LOST = range(3)
NO_MOVE = -1
MOST_VISITS = 255


def attempt_type(most_cells: int, most_crates: int) -> np.dtype:
    """The record of an attempt. `set_up` writes a game's tables into its board."""
    return np.dtype(
        [
            ("outcome", np.int64),
            # In cells, as a route counts them.
            ("moves", np.int64),
            ("items_left", np.int64),
            ("n_targets", np.int64),
            # A bit for each move that can be made now.
            ("legal", np.int64),
            ("state", state_type(most_crates)),
            # By cell: how often the player has entered it. What lay in a visited cell has been taken.
            ("visits", np.uint8, most_cells),
            ("board", board_type(most_cells)),
        ],
        align=True,
    )


@intrinsic
def _scratch_like(_typing: Any, record: Any) -> Any:
    """A record on the stack. The compiler then drops all work whose result nobody reads from it."""

    def emit(context: Any, builder: Any, _signature: Any, _arguments: Any) -> Any:
        return cgutils.alloca_once(builder, context.get_data_type(record))

    return record(record), emit


@lean_kernel
def place_player(attempt: Record, level: Array, x: int, y: int) -> None:
    """Lays out a level with the player at (x, y), from where they may have yet to fall."""
    board = attempt.board
    state = attempt.state
    lay_out(board, level, state)
    attempt.moves = attempt.items_left = attempt.n_targets = 0
    for cell in range((board.width + 2) * (board.height + 2)):
        attempt.visits[cell] = 0
        attempt.items_left += board.role[cell] == Role.ITEM
        attempt.n_targets += board.role[cell] == Role.TARGET
    state.cell = cell_at(board, x, y)
    state.phase = STILL
    state.keys = board.bit[state.cell]
    _arrive(attempt)


@inlined_kernel
def empty_targets(attempt: Record) -> int:
    empty = attempt.n_targets
    for crate in range(attempt.board.n_crates):
        empty -= attempt.board.role[attempt.state.crates[crate]] == Role.TARGET
    return empty


@lean_kernel
def _arrive(attempt: Record) -> None:
    """Takes what lies in the player's cell, and sees whether they have won and how they can go on."""
    board = attempt.board
    cell = attempt.state.cell
    if attempt.visits[cell] == 0 and board.role[cell] == Role.ITEM:
        attempt.items_left -= 1
    attempt.visits[cell] += attempt.visits[cell] < MOST_VISITS
    attempt.legal = 0
    if (
        attempt.items_left == 0
        and empty_targets(attempt) == 0
        and (not board.has_exit or is_exit(board, cell))
    ):
        attempt.outcome = WON
        return
    attempt.outcome = PLAYING
    after = _scratch_like(attempt.state)
    legal = 0
    for move in range(board.n_moves):
        legal |= (step(board, attempt.state, move, after) != BLOCKED) << move
    attempt.legal = legal


@lean_kernel
def advance(attempt: Record, move: int) -> bool:
    """Moves the player by one cell, and returns whether that could be done."""
    if not attempt.legal >> move & 1:
        return False
    after = _scratch_like(attempt.state)
    result = step(attempt.board, attempt.state, move, after)
    copy_state(attempt.board, after, attempt.state)
    attempt.moves += 1
    if result == DIED:
        attempt.outcome = LOST
        attempt.legal = 0
    else:
        _arrive(attempt)
    return True


@lean_kernel
def forced_move(attempt: Record) -> int:
    """The next move of a slide or a fall, in which the player has no choice, or else NO_MOVE."""
    phase = attempt.state.phase
    if attempt.legal and SLIDING <= phase < JUMPING:
        return phase - SLIDING
    return DOWN if attempt.legal == 1 << DOWN and not is_held(attempt.board, attempt.state) else NO_MOVE


@lean_kernel
def press(attempt: Record, move: int) -> None:
    """Makes a move if it can be made, and the slide or the fall that follows it."""
    while move != NO_MOVE and advance(attempt, move):
        move = forced_move(attempt)


@lean_kernel
def begin(attempt: Record, level: Array, x: int, y: int) -> None:
    """Starts an attempt at (x, y), and takes it to the player's first choice."""
    place_player(attempt, level, x, y)
    press(attempt, forced_move(attempt))
