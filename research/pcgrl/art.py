"""Draws tiles and levels, with the built-in pictures or with those of the user's Tiled tileset."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from functools import cache
from math import isqrt

import numpy as np
from PIL import Image, ImageDraw, ImageOps

from research.core.rows import Array
from research.pcgrl.problem import Palette
from research.pcgrl.role_sprites import SKY, Look, earth, looks_of
from research.pcgrl.rules import Rules
from research.pcgrl.sprites import FLOOR, draw_tile

TILE_PIXELS = 32
MAX_PICTURE_PIXELS = 1280**2
MAX_PICTURE_SIDE = 1920
PATH_OPACITY = 190
MARK_COLOUR = (235, 52, 94)
GRASS = (92, 178, 82)
# As a share of a cell.
GRASS_DEPTH = 0.25


@dataclass(frozen=True)
class CustomTileset:
    """The user's tileset, as it is copied beside written maps."""

    # Its name among `files`, which hold it and its pictures, by their paths from a common folder.
    name: str
    files: Mapping[str, bytes]
    # The id that it gives each of the problem's tiles.
    ids: Sequence[int]


@dataclass(frozen=True, eq=False)
class Art:
    """The built-in pictures of a problem's tiles."""

    tiles: tuple[str, ...]
    # The width and the height of a cell in written files.
    cell: tuple[int, int] = (TILE_PIXELS, TILE_PIXELS)

    def atlas(self, pixels: int) -> Array:
        """A square of RGB pixels for each tile."""
        if isinstance(self.tiles, Palette):
            return _atlas_by_role(looks_of(self.tiles), pixels)
        return _built_in_atlas(self.tiles, pixels)

    def squares(self, level: Array, pixels: int) -> Array:
        """A square of RGB pixels for each cell. Grass grows on a game's earth where it lies open."""
        squares = self.atlas(pixels)[level]
        if isinstance(self.tiles, Palette):
            is_earth = np.array([look.sprite is earth and not look.repeats for look in looks_of(self.tiles)])
            covers = np.isin(self.tiles.roles, ("wall", "hazard", "ice"))
            squares[1:][is_earth[level[1:]] & ~covers[level[:-1]], : round(GRASS_DEPTH * pixels)] = GRASS
        return squares

    def strip(self) -> Image.Image:
        """All tiles in a row of equal boxes, which are a cell's size unless a picture is larger."""
        return Image.fromarray(np.concatenate(list(self.atlas(TILE_PIXELS)), axis=1))

    def ground_under(self, level: Array) -> Array | None:
        """The tiles that have to be drawn below the level's, if any."""
        return None


@dataclass(frozen=True, eq=False, kw_only=True)
class CustomArt(Art):
    """The pictures of the user's tileset."""

    # An RGBA picture for each tile. It stands in the bottom left corner of its cell, and may reach beyond it.
    sprites: Sequence[Image.Image]
    floor: int
    tileset: CustomTileset
    _atlases: dict[int, Array] = field(default_factory=dict)

    def atlas(self, pixels: int) -> Array:
        if pixels not in self._atlases:
            nearest = Image.Resampling.NEAREST
            fitted = [ImageOps.pad(sprite, self.cell, nearest, centering=(0.5, 1)) for sprite in self.sprites]
            backdrop = SKY if isinstance(self.tiles, Palette) and self.tiles.side_view else FLOOR
            ground = Image.alpha_composite(Image.new("RGBA", self.cell, backdrop), fitted[self.floor])
            # Pixel art stays sharp when it is enlarged.
            method = nearest if pixels >= max(self.cell) else Image.Resampling.BOX
            whole = (Image.alpha_composite(ground, sprite).convert("RGB") for sprite in fitted)
            self._atlases[pixels] = np.array([tile.resize((pixels, pixels), method) for tile in whole])
        return self._atlases[pixels]

    def squares(self, level: Array, pixels: int) -> Array:
        return self.atlas(pixels)[level]

    def strip(self) -> Image.Image:
        largest = np.max([sprite.size for sprite in self.sprites], axis=0)
        # A box can then be centred on a cell in whole pixels.
        width, height = (largest + (largest - self.cell) % 2).tolist()
        return Image.fromarray(np.concatenate([_corner(sprite, width, height) for sprite in self.sprites], 1))

    def ground_under(self, level: Array) -> Array | None:
        others = (sprite for tile, sprite in enumerate(self.sprites) if tile != self.floor)
        shows_through = any(_corner(sprite, *self.cell)[..., -1].min() < 255 for sprite in others)
        return np.full_like(level, self.floor) if shows_through else None


def _corner(sprite: Image.Image, width: int, height: int) -> Array:
    """The pixels of a picture's bottom left corner, transparent where the picture ends."""
    return np.asarray(sprite.crop((0, sprite.height - height, width, sprite.height)))


@cache
def _atlas_by_role(looks: tuple[Look, ...], pixels: int) -> Array:
    return np.stack([np.asarray(look.draw(pixels)) for look in looks])


@cache
def _built_in_atlas(tiles: tuple[str, ...], pixels: int) -> Array:
    return np.stack([np.asarray(draw_tile(name, tile, pixels)) for tile, name in enumerate(tiles)])


def draw_level(
    rules: Rules,
    level: Array,
    cursor: Array | None = None,
    path: Sequence[tuple[int, int]] = (),
    art: Art | None = None,
) -> Array:
    """An RGB picture of a level inside its border. Tiles shrink to keep a large map's picture small."""
    framed = np.pad(level, 1, constant_values=rules.border)
    if isinstance(rules.tiles, Palette) and rules.tiles.pits:
        framed[-1, 1:-1] = rules.floor
    rows, columns = framed.shape
    pixels = min(
        TILE_PIXELS, isqrt(MAX_PICTURE_PIXELS // framed.size), MAX_PICTURE_SIDE // max(rows, columns)
    )
    picture = (
        (art or Art(rules.tiles))
        .squares(framed, pixels)
        .swapaxes(1, 2)
        .reshape(rows * pixels, columns * pixels, 3)
    )
    if cursor is not None:
        left, top = (cursor + 1) * pixels
        cell = picture[top : top + pixels, left : left + pixels]
        line = max(1, pixels // 10)
        cell[:line] = cell[-line:] = cell[:, :line] = cell[:, -line:] = MARK_COLOUR
    return _with_path(picture, path, pixels) if len(path) > 1 else picture


def _with_path(picture: Array, path: Sequence[tuple[int, int]], pixels: int) -> Array:
    """Draws a route over a picture, as a translucent line with a dot at its end."""
    image = Image.fromarray(picture)
    stencil = Image.new("L", (2 * image.width, 2 * image.height))  # Scaled down later, for smooth edges.
    points = [((2 * x + 3) * pixels, (2 * y + 3) * pixels) for x, y in path]
    pen = ImageDraw.Draw(stencil)
    pen.line(points, PATH_OPACITY, max(2, pixels // 4), joint="curve")
    pen.circle(points[-1], max(2, pixels // 3), PATH_OPACITY)
    image.paste(MARK_COLOUR, mask=stencil.reduce(2))
    return np.asarray(image)
