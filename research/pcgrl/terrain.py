"""The layout of a side-scroller: stretches of ground at several heights, with things on and above them."""

from research.kernels import kernel
from research.random_generators import below, uniform
from research.rows import Array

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
def terrain(level: Array, floor: int, wall: int, generators: Array, slot: int) -> None:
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
