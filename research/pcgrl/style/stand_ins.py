"""Draws terrain that suits a game's view, to stand in for examples where it has none."""

from itertools import pairwise

import numpy as np
from numpy.random import Generator

from research.core.rows import Array
from research.pcgrl.game.file import Game
from research.pcgrl.game.moves import Role

N_STAND_INS = 12
SMALLEST_SIDE, LARGEST_SIDE = 6, 64
# From the top, each room has a plot of about this size.
PLOT_WIDTH, PLOT_HEIGHT = 10, 8
CELLS_PER_PILLAR = 12
# From the side, floors are this far apart where ladders join them.
STOREY = 4


def stand_in_examples(game: Game, width: int, height: int) -> list[Array]:
    generator = np.random.default_rng(0)
    shape = np.clip((height, width), SMALLEST_SIDE, LARGEST_SIDE)
    levels = [np.full(shape, game.floor, np.uint8) for _ in range(N_STAND_INS)]
    for level in levels:
        if not game.side_view:
            _draw_rooms(level, game, generator)
        elif game.exit_edge in ("left", "right"):
            _draw_hills(level, game, generator)
        else:
            _draw_storeys(level, game, generator)
    return levels


def _tile(game: Game, role: Role, otherwise: int) -> int:
    return next(iter(game.ids(role)), otherwise)


def _draw_rooms(level: Array, game: Game, generator: Generator) -> None:
    """Draws rooms that corridors join. A small map is one room with pillars."""
    height, width = level.shape
    level[:] = game.wall
    tops = np.linspace(0, height - 1, max(height // PLOT_HEIGHT, 1) + 1).astype(int)
    lefts = np.linspace(0, width - 1, max(width // PLOT_WIDTH, 1) + 1).astype(int)
    is_one_room = len(tops) == len(lefts) == 2
    middles = {}
    for row, rows in enumerate(pairwise(tops)):
        for column, columns in enumerate(pairwise(lefts)):
            spans = []
            for first, last in (rows, columns):
                before, after = generator.integers(1 if is_one_room else 1 + (last - first) // 4, size=2)
                spans.append(slice(first + 1 + before, last - after))
            _draw_room(level[tuple(spans)], game, is_one_room, generator)
            middles[row, column] = tuple((span.start + span.stop) // 2 for span in spans)
    corridors: list[tuple[tuple[int, ...], tuple[int, ...]]] = []
    for (row, column), middle in middles.items():
        earlier = [middles[plot] for plot in ((row - 1, column), (row, column - 1)) if plot in middles]
        corridors += [(middle, earlier[generator.integers(len(earlier))])] if earlier else []
    first_y, first_x = middles[0, 0]
    last_y, last_x = middles[max(middles)]
    ways_out = {
        "left": ((first_y, first_x), (first_y, 0)),
        "top": ((first_y, first_x), (0, first_x)),
        "right": ((last_y, last_x), (last_y, width - 1)),
        "bottom": ((last_y, last_x), (height - 1, last_x)),
    }
    corridors += [way for edge, way in ways_out.items() if edge in (game.start_edge, game.exit_edge)]
    for (y, x), (to_y, to_x) in corridors:
        for line in (level[y, min(x, to_x) : max(x, to_x) + 1], level[min(y, to_y) : max(y, to_y) + 1, to_x]):
            line[line == game.wall] = game.floor


def _draw_room(room: Array, game: Game, has_pillars: bool, generator: Generator) -> None:
    is_icy = bool(game.ids(Role.ICE)) and (has_pillars or generator.random() < 0.5)
    room[:] = _tile(game, Role.ICE, game.floor) if is_icy else game.floor
    if game.ids(Role.HAZARD) and min(room.shape) > 3 and generator.random() < 0.5:
        y, x = generator.integers(1, np.subtract(room.shape, 2))
        room[y : y + 2, x : x + 2] = game.ids(Role.HAZARD)[0]
    for _ in range(room.size // CELLS_PER_PILLAR if has_pillars or is_icy else 0):
        y, x = generator.integers(room.shape)
        longer = 0 if is_icy else generator.integers(3)
        room[y : y + 1 + (longer == 1), x : x + 1 + (longer == 2)] = game.wall


def _jump_of(game: Game) -> tuple[int, int]:
    """How high a jump rises, and how wide a gap it crosses with ease."""
    cells = [(0, 0), *(cell for arc in game.arcs for cell in arc)]
    return -min(y for _, y in cells), min(max(x for x, _ in cells) - 1, 4)


def _draw_ground(level: Array, game: Game, roughness: int, generator: Generator) -> Array:
    """Draws stretches of ground with pits between them, and returns each column's top row."""
    height, width = level.shape
    gap = _jump_of(game)[1]
    tops = np.zeros(width, int)
    left, top = 0, height - 2
    while left < width:
        right = left + int(generator.integers(4, 10))
        level[top:, left:right] = game.wall
        tops[left:] = top
        if game.ids(Role.ICE) and generator.random() < 0.3:
            level[top, left:right] = game.ids(Role.ICE)[0]
        left = right
        if gap > 0 and (game.pits or game.ids(Role.HAZARD)) and left < width - 6 and generator.random() < 0.5:
            left += int(generator.integers(min(2, gap), gap + 1))
            if not game.pits:
                level[-1, right:left], level[-2, right:left] = game.wall, game.ids(Role.HAZARD)[0]
        else:
            top = np.clip(top + generator.integers(-roughness, roughness + 1), 2 * height // 3, height - 2)
    return tops


def _draw_hills(level: Array, game: Game, generator: Generator) -> None:
    rise = _jump_of(game)[0]
    tops = _draw_ground(level, game, min(rise, 2), generator)
    for left in range(3, level.shape[1] - 6, 7):
        row = tops[left : left + 5].min() - rise
        if rise > 1 and row > 0 and generator.random() < 0.6:
            level[row, left : left + generator.integers(3, 6)] = _tile(game, Role.PLATFORM, game.wall)


def _draw_storeys(level: Array, game: Game, generator: Generator) -> None:
    """Draws rows of ledges, which jumps, ladders and ropes join."""
    height, width = level.shape
    rise, gap = _jump_of(game)
    _draw_ground(level, game, 0, generator)
    storey = STOREY if game.ids(Role.LADDER) else max(rise, 2)
    for row in range(height - 2 - storey, 1, -storey):
        left = generator.integers(2) * generator.integers(2, 6)
        while left < width - 1:
            right = min(left + generator.integers(3, 8) * (1 if rise else 2), width)
            is_thin = generator.random() < 0.5
            level[row, left:right] = _tile(game, Role.PLATFORM, game.wall) if is_thin else game.wall
            footed = left + np.flatnonzero(level[row + storey, left:right] == game.wall)
            if game.ids(Role.LADDER) and len(footed) and (rise == 0 or generator.random() < 0.5):
                level[row : row + storey, generator.choice(footed)] = game.ids(Role.LADDER)[0]
            left = right + generator.integers(2, max(gap, 3) + 1)
            if game.ids(Role.ROPE) and left < width - 1 and generator.random() < 0.7:
                level[row - 1, right:left] = game.ids(Role.ROPE)[0]
