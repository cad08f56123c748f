"""Draws levels."""

from collections.abc import Sequence
from math import isqrt

import numpy as np
from PIL import Image, ImageDraw

from research.pcgrl.art import TILE_PIXELS, Art
from research.pcgrl.rules import Rules
from research.rows import Array

MAX_PICTURE_PIXELS = 1280**2
MAX_PICTURE_SIDE = 1920
PATH_OPACITY = 190
MARK_COLOUR = (235, 52, 94)


def draw_level(
    rules: Rules,
    level: Array,
    cursor: Array | None = None,
    path: Sequence[tuple[int, int]] = (),
    art: Art | None = None,
) -> Array:
    """An RGB picture of a level inside its border. Tiles shrink to keep a large map's picture small."""
    framed = np.pad(level, 1, constant_values=rules.border)
    rows, columns = framed.shape
    pixels = min(
        TILE_PIXELS, isqrt(MAX_PICTURE_PIXELS // framed.size), MAX_PICTURE_SIDE // max(rows, columns)
    )
    atlas = (art or Art(rules.tiles)).atlas(pixels)
    picture = atlas[framed].swapaxes(1, 2).reshape(rows * pixels, columns * pixels, 3)
    if cursor is not None:
        left, top = (cursor + 1) * pixels
        cell, line = picture[top : top + pixels, left : left + pixels], max(1, pixels // 10)
        cell[:line] = cell[-line:] = cell[:, :line] = cell[:, -line:] = MARK_COLOUR
    return _with_path(picture, path, pixels) if len(path) > 1 else picture


def _with_path(picture: Array, path: Sequence[tuple[int, int]], pixels: int) -> Array:
    """A translucent line with a dot at its end."""
    image = Image.fromarray(picture)
    stencil = Image.new("L", (2 * image.width, 2 * image.height))  # Scaled down later, for smooth edges.
    points = [((2 * x + 3) * pixels, (2 * y + 3) * pixels) for x, y in path]
    pen = ImageDraw.Draw(stencil)
    pen.line(points, PATH_OPACITY, max(2, pixels // 4), joint="curve")
    pen.circle(points[-1], max(2, pixels // 3), PATH_OPACITY)
    image.paste(MARK_COLOUR, mask=stencil.reduce(2))
    return np.asarray(image)
