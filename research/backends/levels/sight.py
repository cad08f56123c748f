"""What a player sees: planes of cells, over the whole map or in a window around itself.

Each slot has a canvas with a byte for each cell, which a table turns into that cell's planes. What can change
or move is marked afterwards. Both are small, since a batch's speed is that of the memory which it touches.
"""

from collections.abc import Sequence
from functools import cache
from math import ceil

import numpy as np
from gymnasium import spaces

from research.compute.kernels import copy_bytes, inlined_kernel, lean_kernel
from research.core.rows import Array
from research.pcgrl.game.attempt import empty_targets
from research.pcgrl.game.file import Game
from research.pcgrl.game.moves import (
    DIRECTIONS,
    JUMPING,
    MAX_PHASES,
    NO_EDGE,
    NO_PHASE,
    STILL,
    Record,
    Role,
    cell_at,
    has_crate,
    is_exit,
    is_shut,
    is_solid,
    phase_table,
    place_of,
)
from research.pcgrl.problem import MAX_TILES

# Every game has these planes.
WALL, WANTED, TRAIL = range(3)
NO_PLANE = -1
# The trail counts up to this many stops in a cell.
LONGEST_TRAIL = 4
MOST_JUMP_ENDS = 64
# A cell's planes are written this many bytes at a time, so an array of observations needs as many to spare.
WORD = 16
# A canvas holds roles, plus this where a fall leads into a hazard, plus that for each stop in the cell.
_OVER_HAZARD = 16
_STOP = 32
_N_CODES = (LONGEST_TRAIL + 1) * _STOP
_GROUND = (Role.PLATFORM, Role.LADDER, Role.ROPE, Role.ICE, Role.HAZARD, Role.TARGET)
# The keys and the locks may each have a plane.
_MOST_WORDS = ceil((len(_GROUND) + 7 + MAX_TILES) / WORD)

# A lock on an exit edge has the most.
MARKS_PER_CELL = 3
MARK = np.dtype([("x", np.int16), ("y", np.int16), ("plane", np.int16)])
SIGHT = np.dtype(
    [
        ("width", np.int64),
        ("height", np.int64),
        ("n_planes", np.int64),
        ("follows_player", bool),
        # A canvas has so many columns and rows before the level's first, and so many columns in all.
        ("left", np.int64),
        ("top", np.int64),
        ("stride", np.int64),
        ("player_plane", np.int64),
        ("jump_plane", np.int64),
        ("crate_plane", np.int64),
        ("exit_plane", np.int64),
        # By a byte of the canvas, the cell's planes: a table for each of their words.
        ("planes_of", np.uint8, (_MOST_WORDS, _N_CODES * WORD)),
        # By tile, for keys and locks.
        ("tile_plane", np.int64, MAX_TILES),
        # By phase: the cells (x, y), counted from the player, in which the jump can end.
        ("n_jump_ends", np.int64, MAX_PHASES),
        ("jump_ends", np.int16, (MAX_PHASES, MOST_JUMP_ENDS, 2)),
    ],
    align=True,
)


class Sight:
    """The observations of one game, as a space and as the table that `observe` reads."""

    def __init__(self, game: Game, map_size: Sequence[int], window: Sequence[int] | None) -> None:
        """Sizes are columns and rows. Without a `window`, the player sees the whole map."""
        width, height = window or map_size
        # A window reaches beyond the level by half its size.
        margins = np.array(window or (0, 0))
        columns, rows = (margins + map_size).tolist()
        self.canvas_size = columns * rows
        self.planes = ["wall", "wanted", "trail"]
        self.table = np.zeros(1, SIGHT)
        table = self.table[0]
        table["width"], table["height"] = width, height
        table["follows_player"] = window is not None
        table["left"], table["top"] = margins // 2
        table["stride"] = columns
        table["player_plane"] = self._plane("player", is_needed=window is None)
        table["jump_plane"] = self._plane("jump", is_needed=bool(game.arcs))
        table["planes_of"] = self._ground_table(game)
        table["crate_plane"] = self._plane("crate", is_needed=bool(game.ids(Role.CRATE)))
        table["exit_plane"] = self._plane("exit", is_needed=game.has_exit)
        for key in game.ids(Role.KEY):
            table["tile_plane"][key] = self._plane(game.palette[key])
            if locks := [lock for lock in game.tiles[key].opens if game.tiles[lock].role == Role.LOCK]:
                table["tile_plane"][locks] = self._plane(game.palette[locks[0]])
        table["n_planes"] = len(self.planes)
        for phase, ends in _jump_ends(game).items():
            table["n_jump_ends"][phase] = len(ends)
            table["jump_ends"][phase, : len(ends)] = ends
        self.space = spaces.Box(0, LONGEST_TRAIL, (height, width, len(self.planes)), np.uint8)

    def _plane(self, name: str, *, is_needed: bool = True) -> int:
        if not is_needed:
            return NO_PLANE
        self.planes.append(name)
        return len(self.planes) - 1

    def _ground_table(self, game: Game) -> Array:
        """Adds the planes of what never changes, and returns `planes_of`."""
        codes = np.arange(_N_CODES)
        roles = codes % _OVER_HAZARD
        planes = np.zeros((_N_CODES, _MOST_WORDS * WORD), np.uint8)
        planes[:, WALL] = roles == Role.WALL
        planes[:, TRAIL] = codes // _STOP
        for role in _GROUND:
            if role == Role.HAZARD and (game.ids(role) or game.pits):
                # A window may be too low to show what a fall ends in, so the cells above show it.
                planes[:, self._plane("hazard")] = np.where(roles == role, 2, codes & _OVER_HAZARD > 0)
            elif game.ids(role):
                planes[:, self._plane(role.name.lower())] = roles == role
        return planes.reshape(_N_CODES, _MOST_WORDS, WORD).swapaxes(0, 1).reshape(_MOST_WORDS, -1)


def _jump_ends(game: Game) -> dict[int, list[tuple[int, int]]]:
    """Finds the cells in which a jump can end if nothing is in its way, by its phase."""
    table = phase_table(game.arcs)

    @cache
    def ends(phase: int) -> set[tuple[int, int]]:
        if phase == STILL:
            return {(0, 0)}
        onward = [(step, to) for step, to in zip(DIRECTIONS, table[phase], strict=True) if to != NO_PHASE]
        return {(step[0] + x, step[1] + y) for step, to in onward for x, y in ends(to)}

    return {phase: sorted(ends(phase))[:MOST_JUMP_ENDS] for phase in range(JUMPING, len(table))}


@lean_kernel
def paint_level(slot: Record, sight: Record, canvas: Array) -> None:
    """Paints a new level, and marks its things. Beyond the level, its frame goes on."""
    board = slot.attempt.board
    n_rows = board.height + sight.height if sight.follows_player else sight.height
    n_columns = board.width + sight.width if sight.follows_player else sight.width
    for column in range(n_columns):
        x = min(max(column - sight.left, -1), board.width)
        is_over_hazard = board.role[cell_at(board, x, board.height)] == Role.HAZARD
        for row in range(n_rows - 1, -1, -1):
            role = board.role[cell_at(board, x, min(max(row - sight.top, -1), board.height))]
            # From a wall to ice, the roles are those that end a fall.
            ends_fall = (role >= Role.WALL) & (role <= Role.ICE)
            canvas[row * sight.stride + column] = role + _OVER_HAZARD * (is_over_hazard & ~ends_fall)
            is_over_hazard = (board.side_view & (role == Role.HAZARD)) | (is_over_hazard & ~ends_fall)
    _mark_things(slot, sight)


@lean_kernel
def _mark_things(slot: Record, sight: Record) -> None:
    """Lists how the items, keys, locks, targets and exits show now."""
    attempt = slot.attempt
    board = attempt.board
    state = attempt.state
    slot.marked_keys = state.keys
    slot.marked_sum = _sum_of_things(attempt)
    slot.n_marks = 0
    may_leave = attempt.items_left == 0 and empty_targets(attempt) == 0
    for y in range(board.height):
        for x in range(board.width):
            cell = cell_at(board, x, y)
            role = board.role[cell]
            # The roles before a target are those of terrain.
            if role < Role.TARGET and board.exit_edge == NO_EDGE:
                continue
            is_there = attempt.visits[cell] == 0
            is_lock = role == Role.LOCK or role == Role.EXIT
            is_barred = is_lock and is_shut(board, state, cell) and not has_crate(board, state, cell)
            is_way_out = is_exit(board, cell) and not is_solid(board, cell)
            is_to_take = is_there and (role == Role.ITEM or role == Role.KEY)
            is_to_fill = role == Role.TARGET and not has_crate(board, state, cell)
            if is_to_take or is_to_fill or (is_way_out and may_leave and not is_barred):
                _add_mark(slot, x, y, WANTED)
            if is_barred:
                _add_mark(slot, x, y, WALL)
            if is_way_out:
                _add_mark(slot, x, y, sight.exit_plane)
            if role == Role.LOCK or (role == Role.KEY and is_there):
                _add_mark(slot, x, y, sight.tile_plane[board.tile[cell]])


@inlined_kernel
def _sum_of_things(attempt: Record) -> int:
    """A number that changes when an item is taken or a crate is pushed."""
    total = attempt.items_left << 32
    for crate in range(attempt.board.n_crates):
        total += attempt.state.crates[crate]
    return total


@inlined_kernel
def _add_mark(slot: Record, x: int, y: int, plane: int) -> None:
    mark = slot.marks[slot.n_marks]
    mark.x = x
    mark.y = y
    mark.plane = plane
    slot.n_marks += 1


@inlined_kernel
def leave_trail(slot: Record, sight: Record, canvas: Array) -> None:
    """Counts a stop in the player's cell."""
    x, y = place_of(slot.attempt.board, slot.attempt.state.cell)
    if y < slot.attempt.board.height:
        at = (y + sight.top) * sight.stride + x + sight.left
        canvas[at] += _STOP * (canvas[at] < LONGEST_TRAIL * _STOP)


@inlined_kernel
def clear_trail(canvas: Array) -> None:
    for at in range(len(canvas)):
        canvas[at] &= _STOP - 1


@inlined_kernel
def observe(slot: Record, sight: Record, canvas: Array, x: int, y: int, out: Array, start: int) -> None:
    """Writes what the player at (x, y) sees into the flat array `out`. It may spoil up to a WORD beyond."""
    attempt = slot.attempt
    state = attempt.state
    if slot.marked_keys != state.keys or slot.marked_sum != _sum_of_things(attempt):
        _mark_things(slot, sight)
    # These are read once, since the compiler has to assume that any byte which is written may change them.
    height, width, n_planes = shape = (sight.height, sight.width, sight.n_planes)
    stride = sight.stride
    left = x - sight.left if sight.follows_player else 0
    top = y - sight.top if sight.follows_player else 0
    corner = (top + sight.top) * stride + left + sight.left
    # The cells' last words come first, since each reaches into the next cell.
    for word in range((n_planes - 1) // WORD, -1, -1):
        planes_of = sight.planes_of[word]
        at = start + word * WORD
        for row in range(height):
            for column in range(width):
                code = canvas[np.uint64(corner + row * stride + column)]
                copy_bytes(planes_of, code * WORD, out, at, WORD)
                at += n_planes

    for index in range(slot.n_marks):
        mark = slot.marks[index]
        is_in_sight = (0 <= mark.x - left < width) & (0 <= mark.y - top < height)
        _show_mark(
            shape, mark.x - left, mark.y - top, mark.plane, is_in_sight | (mark.plane == WANTED), out, start
        )
    for crate in range(attempt.board.n_crates):
        crate_x, crate_y = place_of(attempt.board, state.crates[crate])
        _show_mark(
            shape, crate_x - left, crate_y - top, sight.crate_plane, state.crates[crate] > 0, out, start
        )
    ends = sight.jump_ends[state.phase]
    for end in range(sight.n_jump_ends[state.phase]):
        _show_mark(shape, x + ends[end, 0] - left, y + ends[end, 1] - top, sight.jump_plane, True, out, start)
    if not sight.follows_player:
        _show_mark(shape, x, y, sight.player_plane, True, out, start)


@inlined_kernel
def _show_mark(
    shape: tuple[int, int, int], column: int, row: int, plane: int, is_shown: bool, out: Array, start: int
) -> None:
    """Marks a cell of an observation or, if that is out of sight, the nearest cell of the rim."""
    height, width, n_planes = shape
    cell = min(max(row, 0), height - 1) * width + min(max(column, 0), width - 1)
    out[np.uint64(start + cell * n_planes + plane)] |= is_shown
