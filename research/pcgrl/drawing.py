"""Draws levels."""

from functools import cache

import numpy as np

from research.contract import Array
from research.pcgrl.rules import Rules
from research.pcgrl.sprites import draw_tile

TILE_PIXELS = 32
MAX_PICTURE_PIXELS = 1280
CURSOR_COLOUR = (235, 52, 94)


@cache
def _atlas(tiles: tuple[str, ...], pixels: int) -> Array:
    return np.stack([np.asarray(draw_tile(name, pixels)) for name in tiles])


def draw_level(rules: Rules, level: Array, cursor: Array | None = None) -> Array:
    """An RGB picture of a level inside its border. Tiles shrink to keep a large map's picture small."""
    framed = np.pad(level, 1, constant_values=rules.border)
    rows, columns = framed.shape
    pixels = min(TILE_PIXELS, MAX_PICTURE_PIXELS // max(rows, columns))
    picture = _atlas(rules.tiles, pixels)[framed].swapaxes(1, 2).reshape(rows * pixels, columns * pixels, 3)
    if cursor is not None:
        left, top = (cursor + 1) * pixels
        cell, line = picture[top : top + pixels, left : left + pixels], max(1, pixels // 10)
        cell[:line] = cell[-line:] = cell[:, :line] = cell[:, -line:] = CURSOR_COLOUR
    return picture
