"""Layouts give start maps a structure, which a generator then repairs and furnishes.

A layout is a kernel `lay_out(level, floor, wall, generators, slot)`. It edits a level that was drawn from the
tiles' probabilities, and takes its random numbers from `uniform` and `below`.
"""

from research.kernels import kernel
from research.random_generators import below, uniform
from research.rows import Array

SMALLEST_ROOM = 2
# A room of this many cells is divided half of the time, and one of twice as many always.
TYPICAL_ROOM = 24
SECOND_DOOR_CHANCE = 0.25
ROCK_SHARE = 0.6


@kernel
def rooms(level: Array, floor: int, wall: int, generators: Array, slot: int) -> None:
    """Straight walls with doorways divide the map again and again. A later wall may block a doorway."""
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
    """Mostly wall, with small pockets. A generator can dig a short path from it as easily as a long one."""
    for cell in range(level.size):
        if level.flat[cell] == floor or level.flat[cell] == wall:
            level.flat[cell] = wall if uniform(generators, slot) < ROCK_SHARE else floor
