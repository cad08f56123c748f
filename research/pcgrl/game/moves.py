"""The rules of every game that can be played, as states and moves.

A `BOARD` holds a game's tables and one level. A `STATE` holds all that moves change, except for the items,
which never change what the player can do. `step` makes one move of one cell.
"""

from collections.abc import Iterable, Sequence
from enum import IntEnum
from itertools import pairwise
from typing import Any, TypeAlias

import numpy as np

from research.compute.kernels import inlined_kernel, lean_kernel
from research.core.rows import Array
from research.pcgrl.problem import MAX_SIDE, MAX_TILES

# One element of an array of records. Kernels pass it as a pointer.
Record: TypeAlias = Any
# The cells (x, y) of a jump to the right, counted from where it begins. Up is negative.
Arc: TypeAlias = tuple[tuple[int, int], ...]


class Role(IntEnum):
    """What a tile means to the player."""

    NONE = 0
    WALL = 1
    PLATFORM = 2
    HAZARD = 3
    LADDER = 4
    ROPE = 5
    ICE = 6
    CRATE = 7
    TARGET = 8
    ITEM = 9
    KEY = 10
    LOCK = 11
    START = 12
    EXIT = 13


# Only the listed arcs of a jump use the last four.
DIRECTIONS = ((-1, 0), (1, 0), (0, 1), (0, -1), (-1, -1), (1, -1), (-1, 1), (1, 1))
LEFT, RIGHT, DOWN, UP = range(STRAIGHT_MOVES := 4)
# An edge of the map is given as the move that leads off it.
EDGES = {"left": LEFT, "right": RIGHT, "bottom": DOWN, "top": UP}
NO_EDGE = -1
BLOCKED, MOVED, DIED = range(3)

# A state's phase is STILL, or SLIDING plus a move, or from JUMPING on a place in the arcs of a jump.
STILL = 0
SLIDING = 1
JUMPING = 1 + STRAIGHT_MOVES
NO_PHASE = -1
MAX_PHASES = 512
MAX_CRATES = 16
# A key that is kept takes one bit. One that is used up takes a bit for each cell of it and of its locks.
MAX_KEY_BITS = 62
# Cells are numbered row by row, on a map with a frame of one cell.
MAX_CELLS = (MAX_SIDE + 2) ** 2


def state_type(most_crates: int) -> np.dtype:
    """The record of a state, with room for so many crates. Kernels are compiled anew for each such type."""
    return np.dtype(
        [
            ("cell", np.int32),
            ("phase", np.int32),
            ("keys", np.int64),
            # Their cells, in rising order.
            ("crates", np.int32, most_crates),
        ],
        align=True,
    )


def board_type(most_cells: int) -> np.dtype:
    """The record of a board, with room for so many cells, those of the frame included."""
    return np.dtype(
        [
            ("side_view", bool),
            ("pits", bool),
            ("has_exit", bool),
            # Whether the exit is also a lock, as zelda's door is.
            ("has_locked_exit", bool),
            ("start_edge", np.int64),
            ("exit_edge", np.int64),
            ("n_moves", np.int64),
            # By phase and move: the phase that the jump goes on in.
            ("arcs", np.int16, (MAX_PHASES, len(DIRECTIONS))),
            # By tile: its role, a lock's key, whether a key is used up, and whether a target lies under it.
            ("roles", np.uint8, MAX_TILES),
            ("key_of", np.uint8, MAX_TILES),
            ("consumed", np.uint8, MAX_TILES),
            ("on_target", np.uint8, MAX_TILES),
            # `lay_out` writes the rest.
            ("width", np.int64),
            ("height", np.int64),
            ("offsets", np.int64, len(DIRECTIONS)),
            ("n_crates", np.int64),
            ("n_key_bits", np.int64),
            # By key tile: the bits that say that one was taken, and those that say that one was used up.
            ("taken", np.int64, MAX_TILES),
            ("spent", np.int64, MAX_TILES),
            # By cell: its tile, its role without the crates, and the bit that entering it sets.
            ("tile", np.uint8, most_cells),
            ("role", np.uint8, most_cells),
            ("bit", np.int64, most_cells),
        ],
        align=True,
    )


STATE = state_type(MAX_CRATES)
BOARD = board_type(MAX_CELLS)


def box_arcs(height: int, width: int) -> list[Arc]:
    """The arcs of a jump that rises by up to `height` cells, and then crosses up to `width`."""
    return [
        (*((0, -up) for up in range(1, rise + 1)), *((across, -rise) for across in range(1, width + 1)))
        for rise in range(1, height + 1)
    ]


def phase_table(arcs: Iterable[Arc]) -> list[list[int]]:
    """The rows of a board's `arcs`. Jumps with the same ways of going on share a phase."""
    ways = frozenset(_moves_along(arc, facing) for arc in arcs for facing in (-1, 1))
    phases: dict[frozenset[tuple[int, ...]], int] = {frozenset(): STILL}
    table = [[NO_PHASE] * len(DIRECTIONS) for _ in range(JUMPING)]
    waiting = [(STILL, ways)]
    while waiting:
        phase, ways = waiting.pop()
        for move in sorted({way[0] for way in ways}):
            rests = frozenset(way[1:] for way in ways if way[0] == move and len(way) > 1)
            if rests not in phases:
                phases[rests] = len(table)
                table.append([NO_PHASE] * len(DIRECTIONS))
                waiting.append((phases[rests], rests))
            table[phase][move] = phases[rests]
    return table


def _moves_along(arc: Sequence[tuple[int, int]], facing: int) -> tuple[int, ...]:
    steps = pairwise([(0, 0), *arc])
    return tuple(DIRECTIONS.index((facing * (to[0] - at[0]), to[1] - at[1])) for at, to in steps)


@inlined_kernel
def cell_at(board: Record, x: int, y: int) -> int:
    return (y + 1) * (board.width + 2) + x + 1


@inlined_kernel
def place_of(board: Record, cell: int) -> tuple[int, int]:
    """The column and the row of a cell."""
    return cell % (board.width + 2) - 1, cell // (board.width + 2) - 1


@inlined_kernel
def is_on_edge(board: Record, x: int, y: int, edge: int) -> bool:
    if edge in (LEFT, RIGHT):
        return x == (0 if edge == LEFT else board.width - 1)
    return edge != NO_EDGE and y == (0 if edge == UP else board.height - 1)


@inlined_kernel
def is_exit(board: Record, cell: int) -> bool:
    if board.exit_edge == NO_EDGE:
        return board.role[cell] == Role.EXIT
    x, y = place_of(board, cell)
    return is_on_edge(board, x, y, board.exit_edge)


@lean_kernel
def lay_out(board: Record, level: Array, state: Record) -> None:
    """Puts a level on the board, and its crates into `state`. The caller checks both against their limits."""
    board.height, board.width = level.shape
    for move in range(len(DIRECTIONS)):
        board.offsets[move] = DIRECTIONS[move][0] + DIRECTIONS[move][1] * (board.width + 2)
    board.n_crates = board.n_key_bits = 0
    for tile in range(MAX_TILES):
        board.taken[tile] = board.spent[tile] = 0
    for y in range(-1, board.height + 1):
        for x in range(-1, board.width + 1):
            cell = cell_at(board, x, y)
            board.bit[cell] = 0
            if 0 <= x < board.width and 0 <= y < board.height:
                _lay_tile(board, cell, level[y, x], state)
            else:
                is_pit = board.pits and y == board.height and 0 <= x < board.width
                board.role[cell] = Role.HAZARD if is_pit else Role.WALL


@inlined_kernel
def _lay_tile(board: Record, cell: int, tile: int, state: Record) -> None:
    role = board.roles[tile]
    board.tile[cell] = tile
    board.role[cell] = role
    if role == Role.CRATE:
        board.role[cell] = Role.NONE
        state.crates[min(board.n_crates, len(state.crates) - 1)] = cell
        board.n_crates += 1
    elif role == Role.KEY:
        is_alike = board.taken[tile] != 0 and not board.consumed[tile]
        board.bit[cell] = board.taken[tile] if is_alike else _new_bit(board)
        board.taken[tile] |= board.bit[cell]
    elif role == Role.LOCK and board.consumed[board.key_of[tile]]:
        board.bit[cell] = _new_bit(board)
        board.spent[board.key_of[tile]] |= board.bit[cell]
    if board.on_target[tile]:
        board.role[cell] = Role.TARGET


@inlined_kernel
def _new_bit(board: Record) -> int:
    board.n_key_bits += 1
    return 1 << min(board.n_key_bits - 1, MAX_KEY_BITS)


@inlined_kernel
def count_bits(bits: int) -> int:
    count = 0
    while bits:
        bits &= bits - 1
        count += 1
    return count


@inlined_kernel
def has_crate(board: Record, state: Record, cell: int) -> bool:
    found = False
    for crate in range(board.n_crates):
        found |= state.crates[crate] == cell
    return found


@inlined_kernel
def is_solid(board: Record, cell: int) -> bool:
    """Whether nothing ever enters the cell. From the side, ice is ground."""
    return board.role[cell] == Role.WALL or (board.side_view and board.role[cell] == Role.ICE)


@inlined_kernel
def is_shut(board: Record, state: Record, cell: int) -> bool:
    """Whether the cell is solid, holds a crate, or is a lock that the player cannot open."""
    if is_solid(board, cell) or has_crate(board, state, cell):
        return True
    is_lock = board.role[cell] == Role.LOCK or (board.has_locked_exit and board.role[cell] == Role.EXIT)
    if not is_lock or state.keys & board.bit[cell]:
        return False
    key = board.key_of[board.tile[cell]]
    return count_bits(state.keys & board.taken[key]) <= count_bits(state.keys & board.spent[key])


@inlined_kernel
def _stands(board: Record, state: Record) -> bool:
    below = state.cell + board.offsets[DOWN]
    role = board.role[below]
    return role == Role.PLATFORM or role == Role.LADDER or is_shut(board, state, below)


@inlined_kernel
def is_held(board: Record, state: Record) -> bool:
    """Whether the player stands, climbs or hangs. From the top, they always do."""
    role = board.role[state.cell]
    return not board.side_view or role == Role.LADDER or role == Role.ROPE or _stands(board, state)


@inlined_kernel
def _phase_after(board: Record, state: Record, move: int) -> int:
    """The phase that a move leads to if nothing is in its way, or NO_PHASE if it cannot be made now."""
    if SLIDING <= state.phase < JUMPING:
        return STILL if move == state.phase - SLIDING else NO_PHASE
    if not board.side_view:
        return STILL
    if state.phase >= JUMPING and board.arcs[state.phase, move] != NO_PHASE:
        return board.arcs[state.phase, move]
    if move == DOWN:
        return STILL
    if state.phase >= JUMPING or not is_held(board, state):
        return NO_PHASE
    if move in (LEFT, RIGHT):
        return STILL
    if board.role[state.cell] == Role.LADDER:
        return STILL if move == UP else NO_PHASE
    return board.arcs[STILL, move] if _stands(board, state) else NO_PHASE


@inlined_kernel
def begins_jump(board: Record, state: Record, to: int) -> bool:
    """Whether a move that leads from `state` to the cell `to` is the first of a jump."""
    rises = to < state.cell - 1
    return board.side_view and rises and state.phase == STILL and board.role[state.cell] != Role.LADDER


@inlined_kernel
def copy_state(board: Record, state: Record, copy: Record) -> None:
    copy.cell = state.cell
    copy.phase = state.phase
    copy.keys = state.keys
    for crate in range(board.n_crates):
        copy.crates[crate] = state.crates[crate]


@inlined_kernel
def step(board: Record, state: Record, move: int, after: Record) -> int:
    """Tries a move. It returns BLOCKED, or MOVED or DIED with the new state in `after`."""
    phase = _phase_after(board, state, move)
    if phase == NO_PHASE:
        return BLOCKED
    to = state.cell + board.offsets[move]
    across, down = DIRECTIONS[move]
    if down > 0 and board.role[to] == Role.PLATFORM:
        return BLOCKED
    if across and down and is_shut(board, state, to - across) and is_shut(board, state, state.cell + across):
        return BLOCKED
    copy_state(board, state, after)
    if is_shut(board, state, to):
        may_push = state.phase == STILL and not (board.side_view and down)
        if not (may_push and has_crate(board, state, to) and _push(board, after, to, move)):
            return BLOCKED
    after.cell = to
    after.keys |= board.bit[to]
    if board.role[to] == Role.HAZARD:
        return DIED
    after.phase = STILL if is_held(board, after) else phase
    ground = to + board.offsets[DOWN] if board.side_view else to
    is_along_ice = board.role[ground] == Role.ICE and not (board.side_view and down)
    if is_along_ice and not is_shut(board, after, to + board.offsets[move]):
        after.phase = SLIDING + move
    return MOVED


@inlined_kernel
def _takes_crate(board: Record, state: Record, cell: int) -> bool:
    role = board.role[cell]
    return not (
        is_solid(board, cell) or role == Role.LOCK or role == Role.HAZARD or has_crate(board, state, cell)
    )


@inlined_kernel
def _push(board: Record, state: Record, cell: int, move: int) -> bool:
    """Moves the crate in `cell` if it can go. From the side it then falls, and none may lie on top of it."""
    to = cell + board.offsets[move]
    if not _takes_crate(board, state, to):
        return False
    if board.side_view:
        if has_crate(board, state, cell + board.offsets[UP]):
            return False
        below = to + board.offsets[DOWN]
        while _takes_crate(board, state, below):
            if board.role[below] == Role.PLATFORM or board.role[below] == Role.LADDER:
                break
            to = below
            below += board.offsets[DOWN]
        if place_of(board, below)[1] == board.height and board.pits:
            to = 0  # A corner of the frame, where lost crates are in nobody's way.
    crates = state.crates
    at = 0
    while crates[at] != cell:
        at += 1
    while at > 0 and crates[at - 1] > to:
        crates[at] = crates[at - 1]
        at -= 1
    while at < board.n_crates - 1 and crates[at + 1] < to:
        crates[at] = crates[at + 1]
        at += 1
    crates[at] = to
    return True
