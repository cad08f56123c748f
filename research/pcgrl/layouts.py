"""Layouts give start maps a structure, which a generator then repairs and furnishes.

A layout is a kernel `lay_out(level, floor, wall, generators, slot)`. It edits a level that was drawn from the
tiles' probabilities, and takes its random numbers from `uniform` and `below`.
"""

from research.compute.kernels import kernel
from research.compute.random_generators import below, uniform
from research.core.rows import Array

SMALLEST_ROOM = 2
# A room of this many cells is divided half of the time, and one of twice as many always.
TYPICAL_ROOM = 24
SECOND_DOOR_CHANCE = 0.25
ROCK_SHARE = 0.6
BRICK, QUESTION, COIN, TUBE = range(3, 7)
# The platforms at both ends of the map are this high.
LOWEST_GROUND = 2
# The share of the drawn tiles that stay in the sky, for the generator to clear away or to use.
DEBRIS_SHARE = 0.12
PIT_CHANCE = 0.2
TUBE_CHANCE = 0.3
LEDGE_CHANCE = 0.45
LEDGE_HEIGHT = 4


@kernel
def rooms(level: Array, floor: int, wall: int, generators: Array, slot: int) -> None:
    """Divides the map again and again by walls with doorways. A later wall may block a doorway."""
    for cell in range(level.size):
        if level.flat[cell] == wall:
            level.flat[cell] = floor
    undivided = [(0, 0, level.shape[1], level.shape[0])]
    while undivided:
        left, top, width, height = undivided.pop()
        places = max(width, height) - 2 * SMALLEST_ROOM
        if places < 1 or 2 * TYPICAL_ROOM * uniform(generators, slot) > width * height:
            continue
        before = SMALLEST_ROOM + below(generators, slot, places)
        if width > height or (width == height and uniform(generators, slot) < 0.5):
            _build_wall(level[top : top + height, left + before], floor, wall, generators, slot)
            undivided.append((left, top, before, height))
            undivided.append((left + before + 1, top, width - before - 1, height))
        else:
            _build_wall(level[top + before, left : left + width], floor, wall, generators, slot)
            undivided.append((left, top, width, before))
            undivided.append((left, top + before + 1, width, height - before - 1))


@kernel
def _build_wall(cells: Array, floor: int, wall: int, generators: Array, slot: int) -> None:
    cells[:] = wall
    cells[below(generators, slot, len(cells))] = floor
    if uniform(generators, slot) < SECOND_DOOR_CHANCE:
        cells[below(generators, slot, len(cells))] = floor


@kernel
def rock(level: Array, floor: int, wall: int, generators: Array, slot: int) -> None:
    """Makes the map mostly wall, from which a short path is as easy to dig as a long one."""
    for cell in range(level.size):
        if level.flat[cell] == floor or level.flat[cell] == wall:
            level.flat[cell] = wall if uniform(generators, slot) < ROCK_SHARE else floor


@kernel
def terrain(level: Array, floor: int, wall: int, generators: Array, slot: int) -> None:
    """Lays out a side-scroller: stretches of ground at several heights, with things on and above them."""
    height, width = level.shape
    for cell in range(level.size):
        if uniform(generators, slot) > DEBRIS_SHARE:
            level.flat[cell] = floor
    left, ground = 0, LOWEST_GROUND
    while left < width:
        right = min(left + 4 + below(generators, slot, 6), width)
        level[height - ground :, left:right] = wall
        _decorate(level[: height - ground, left:right], generators, slot)
        left = right
        if uniform(generators, slot) < PIT_CHANCE:
            left += 2 + below(generators, slot, 2)
        ground += below(generators, slot, 5) - 2
        ground = max(LOWEST_GROUND, min(ground, height // 2 - 1))


@kernel
def _decorate(sky: Array, generators: Array, slot: int) -> None:
    """Puts a tube, a ledge or nothing on one stretch of ground."""
    height, width = sky.shape
    chance = uniform(generators, slot)
    if width < 4 or height <= LEDGE_HEIGHT:
        return
    if chance < TUBE_CHANCE:
        left = 1 + below(generators, slot, width - 3)
        sky[height - 2 - below(generators, slot, 2) :, left : left + 2] = TUBE
    elif chance < TUBE_CHANCE + LEDGE_CHANCE:
        tile = (BRICK, BRICK, QUESTION, COIN)[below(generators, slot, 4)]
        sky[height - LEDGE_HEIGHT, 1 : min(width, 6)] = tile
