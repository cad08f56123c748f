"""What a player sees: planes of cells, over the whole map or in a window around itself.

Each slot has a canvas, on which all that does not move is painted. An observation is cut out of that.
"""

from collections.abc import Sequence
from functools import cache

import numpy as np
from gymnasium import spaces

from research.compute.kernels import copy_bytes, fill_bytes, inlined_kernel, lean_kernel
from research.core.rows import Array
from research.pcgrl.game.attempt import empty_targets
from research.pcgrl.game.file import Game
from research.pcgrl.game.moves import (
    DIRECTIONS,
    JUMPING,
    MAX_PHASES,
    NO_PHASE,
    STILL,
    Record,
    Role,
    cell_at,
    has_crate,
    is_exit,
    is_shut,
    phase_table,
    place_of,
)
from research.pcgrl.problem import MAX_TILES

# Every game has these planes.
WALL, WANTED, TRAIL = range(3)
NO_PLANE = -1
# The trail counts up to this many stops in a cell.
LONGEST_TRAIL = 4
# In the plane of hazards. A window may be too low to show what a fall ends in, so the cells above do.
OVER_HAZARD, IN_HAZARD = 1, 2
MOST_JUMP_ENDS = 64
_BLOCK = 32
_GROUND = (Role.PLATFORM, Role.LADDER, Role.ROPE, Role.ICE, Role.HAZARD, Role.TARGET)

SIGHT = np.dtype(
    [
        ("width", np.int64),
        ("height", np.int64),
        ("n_planes", np.int64),
        ("follows_player", bool),
        # A canvas has so many columns and rows before the level's first, and so many bytes in a row.
        ("left", np.int64),
        ("top", np.int64),
        ("row_bytes", np.int64),
        ("player_plane", np.int64),
        ("jump_plane", np.int64),
        ("crate_plane", np.int64),
        ("exit_plane", np.int64),
        # By role, for what never changes.
        ("ground_plane", np.int8, len(Role)),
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
        size = window or map_size
        follows_player = window is not None
        self.planes = ["wall", "wanted", "trail"]
        self.table = np.zeros(1, SIGHT)
        table = self.table[0]
        table["width"], table["height"] = size
        table["follows_player"] = follows_player
        table["player_plane"] = self._plane("player", is_needed=not follows_player)
        table["jump_plane"] = self._plane("jump", is_needed=bool(game.arcs))
        table["ground_plane"] = NO_PLANE
        table["ground_plane"][Role.WALL] = WALL
        for role in _GROUND:
            if game.ids(role) or (role == Role.HAZARD and game.pits):
                table["ground_plane"][role] = self._plane(role.name.lower())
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
        self.space = spaces.Box(0, LONGEST_TRAIL, (size[1], size[0], len(self.planes)), np.uint8)
        # A window reaches beyond the level by half its size.
        margins = np.array(window or (0, 0))
        table["left"], table["top"] = margins // 2
        columns, rows = (margins + map_size).tolist()
        self.canvas_shape = (rows, columns, len(self.planes))
        table["row_bytes"] = columns * len(self.planes)

    def _plane(self, name: str, *, is_needed: bool = True) -> int:
        if not is_needed:
            return NO_PLANE
        self.planes.append(name)
        return len(self.planes) - 1


def _jump_ends(game: Game) -> dict[int, list[tuple[int, int]]]:
    """For each phase of a jump, where its arcs end if nothing is in their way."""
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
    """Paints a new level's ground, and lists its things. Beyond the level, its frame goes on."""
    board = slot.attempt.board
    rows = board.height + sight.height if sight.follows_player else sight.height
    columns = board.width + sight.width if sight.follows_player else sight.width
    fill_bytes(canvas, 0, np.uint8(0), rows * sight.row_bytes)
    for column in range(columns):
        x = min(max(column - sight.left, -1), board.width)
        is_over_hazard = board.role[cell_at(board, x, board.height)] == Role.HAZARD
        for row in range(rows - 1, -1, -1):
            role = board.role[cell_at(board, x, min(max(row - sight.top, -1), board.height))]
            at = row * sight.row_bytes + column * sight.n_planes
            plane = sight.ground_plane[role]
            if plane != NO_PLANE:
                canvas[at + plane] = IN_HAZARD if role == Role.HAZARD else 1
            if plane != NO_PLANE and role != Role.TARGET:
                is_over_hazard = role == Role.HAZARD and board.side_view
            elif is_over_hazard:
                canvas[at + sight.ground_plane[Role.HAZARD.value]] = OVER_HAZARD
    slot.n_things = 0
    for y in range(board.height):
        for x in range(board.width):
            cell = cell_at(board, x, y)
            role = board.role[cell]
            if role in (Role.ITEM, Role.KEY, Role.LOCK, Role.TARGET) or (
                is_exit(board, cell) and role != Role.WALL
            ):
                slot.things[slot.n_things].x = x
                slot.things[slot.n_things].y = y
                slot.n_things += 1
    _paint_things(slot, sight, canvas)


@lean_kernel
def _paint_things(slot: Record, sight: Record, canvas: Array) -> None:
    """Paints what can change but does not move, and notes which of it the player has to go to."""
    attempt = slot.attempt
    board = attempt.board
    state = attempt.state
    slot.painted_items = attempt.items_left
    slot.painted_keys = state.keys
    slot.n_wanted = 0
    may_leave = attempt.items_left == 0 and empty_targets(attempt) == 0
    for index in range(slot.n_things):
        thing = slot.things[index]
        cell = cell_at(board, thing.x, thing.y)
        at = _place(sight, thing.x, thing.y)
        role = board.role[cell]
        is_barred = (
            role in (Role.LOCK, Role.EXIT)
            and is_shut(board, state, cell)
            and not has_crate(board, state, cell)
        )
        is_there = attempt.visits[cell] == 0 or role == Role.LOCK
        canvas[at + WALL] = is_barred
        is_wanted = is_there and role in (Role.ITEM, Role.KEY)
        if role == Role.TARGET:
            is_wanted = not has_crate(board, state, cell)
        elif role in (Role.KEY, Role.LOCK):
            canvas[at + sight.tile_plane[board.tile[cell]]] = is_there
        if is_exit(board, cell):
            canvas[at + sight.exit_plane] = 1
            is_wanted |= may_leave and not is_barred
        if is_wanted:
            slot.wanted[slot.n_wanted].x = thing.x
            slot.wanted[slot.n_wanted].y = thing.y
            slot.n_wanted += 1


@inlined_kernel
def leave_trail(slot: Record, sight: Record, canvas: Array) -> None:
    """Counts a stop in the player's cell."""
    x, y = place_of(slot.attempt.board, slot.attempt.state.cell)
    if y < slot.attempt.board.height:
        at = _place(sight, x, y) + TRAIL
        canvas[at] += canvas[at] < LONGEST_TRAIL


@inlined_kernel
def clear_trail(slot: Record, sight: Record, canvas: Array) -> None:
    for y in range(slot.attempt.board.height):
        for x in range(slot.attempt.board.width):
            canvas[_place(sight, x, y) + TRAIL] = 0


@inlined_kernel
def observe(slot: Record, sight: Record, canvas: Array, x: int, y: int, out: Array) -> None:
    """Writes what the player at (x, y) sees into the flat array `out`."""
    attempt = slot.attempt
    state = attempt.state
    if attempt.n_targets or slot.painted_items != attempt.items_left or slot.painted_keys != state.keys:
        _paint_things(slot, sight, canvas)
    # Read once, since any byte that is written might otherwise have changed them.
    shape = (sight.height, sight.width, sight.n_planes)
    row_bytes = sight.row_bytes
    left = x - sight.left if sight.follows_player else 0
    top = y - sight.top if sight.follows_player else 0
    start = _place(sight, left, top)
    length = shape[1] * shape[2]
    for row in range(shape[0]):
        _copy_row(canvas, start + row * row_bytes, out, row * length, length)

    for index in range(slot.n_wanted):
        _mark(shape, slot.wanted[index].x - left, slot.wanted[index].y - top, WANTED, out)
    for crate in range(attempt.board.n_crates):
        if state.crates[crate]:
            crate_x, crate_y = place_of(attempt.board, state.crates[crate])
            _mark(shape, crate_x - left, crate_y - top, sight.crate_plane, out)
    ends = sight.jump_ends[state.phase]
    for end in range(sight.n_jump_ends[state.phase]):
        _mark(shape, x + ends[end, 0] - left, y + ends[end, 1] - top, sight.jump_plane, out)
    if not sight.follows_player:
        _mark(shape, x, y, sight.player_plane, out)


@inlined_kernel
def _copy_row(source: Array, source_start: int, target: Array, start: int, length: int) -> None:
    """Copies in blocks of a fixed size, which take no call. The last overlaps the one before."""
    if length < _BLOCK:
        copy_bytes(source, source_start, target, start, length)
        return
    for offset in range(0, length, _BLOCK):
        at = min(offset, length - _BLOCK)
        copy_bytes(source, source_start + at, target, start + at, _BLOCK)


@inlined_kernel
def _place(sight: Record, x: int, y: int) -> int:
    """Where a cell's planes begin on a canvas."""
    return (y + sight.top) * sight.row_bytes + (x + sight.left) * sight.n_planes


@inlined_kernel
def _mark(shape: tuple[int, int, int], column: int, row: int, plane: int, out: Array) -> None:
    """Marks a cell of an observation or, if that is out of sight, the nearest cell of the rim."""
    height, width, n_planes = shape
    cell = min(max(row, 0), height - 1) * width + min(max(column, 0), width - 1)
    out[np.uint64(cell * n_planes + plane)] = 1
