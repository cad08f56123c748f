"""Draws tiles and levels. The user's own art subclasses `Art`, in `level_files`."""

from collections.abc import Sequence
from functools import cache
from math import isqrt

import numpy as np
from PIL import Image, ImageDraw

from research.core.rows import Array
from research.pcgrl.problem import Palette
from research.pcgrl.role_sprites import SKY, Look, earth, looks_of
from research.pcgrl.rules import Rules
from research.pcgrl.sprites import DRAWN_PIXELS, FLOOR, Pen, draw_tile

TILE_PIXELS = 32
MAX_PICTURE_PIXELS = 1280**2
MAX_PICTURE_SIDE = 1920
PATH_OPACITY = 190
MARK_COLOUR = (235, 52, 94)
GRASS = (92, 178, 82)
# As a share of a cell.
GRASS_DEPTH = 0.25
TERRAIN_ROLES = ("wall", "platform", "hazard", "ladder", "rope", "ice")
# The built-in problems have no roles.
_ROLES_BY_NAME = {"solid": "wall", "brick": "wall", "question": "wall", "tube": "wall", "spike": "hazard"}


class Art:
    """The built-in pictures of a problem's tiles, and what an editor or an engine has to know about them.

    Without `rules`, the floor and the walls of a problem in Python are told by their names.
    """

    def __init__(self, tiles: Sequence[str], rules: Rules | None = None) -> None:
        self.tiles = tiles if isinstance(tiles, tuple) else tuple(tiles)
        self.rules = rules
        palette = tiles if isinstance(tiles, Palette) else None
        self.roles = palette.roles if palette else _roles_of(tiles, rules)
        self.floor = palette.floor if palette else _floor_of(tiles, rules)
        self.side_view = palette is not None and palette.side_view
        self.backdrop = SKY if self.side_view else FLOOR
        self._has_pits = palette is not None and palette.pits
        self.walls = {
            tile
            for tile, role in enumerate(self.roles)
            if role == "wall" or (role == "ice" and self.side_view)
        }
        # The tile around the map.
        self.border = rules.border if rules else min(self.walls, default=self.floor)
        # What a game moves, takes or acts on. All else is terrain.
        self.things = {tile for tile, role in enumerate(self.roles) if role not in TERRAIN_ROLES}
        self.things.discard(self.floor)

    def atlas(self, pixels: int) -> Array:
        """A square of RGB pixels for each tile."""
        if isinstance(self.tiles, Palette):
            return _atlas_by_role(looks_of(self.tiles), pixels)
        return _built_in_atlas(self.tiles, pixels)

    def picture(self, level: Array, pixels: int, margin: int = 0) -> Array:
        """A level as rows of RGB pixels. Its outer `margin` cells lie beyond the map."""
        squares = self.atlas(pixels)[level]
        if grassy := self.grassy_tiles():
            covers = np.isin(self.roles, ("wall", "hazard", "ice"))
            lies_open = np.isin(level[1:], grassy) & ~covers[level[:-1]]
            squares[1:][lies_open, : round(GRASS_DEPTH * pixels)] = GRASS
        rows, columns = level.shape
        return squares.swapaxes(1, 2).reshape(rows * pixels, columns * pixels, 3)

    def grassy_tiles(self) -> list[int]:
        """The tiles on which grass grows where they lie open."""
        looks = looks_of(self.tiles) if isinstance(self.tiles, Palette) else ()
        return [tile for tile, look in enumerate(looks) if look.sprite is earth and not look.repeats]

    def framed(self, level: Array) -> Array:
        """A level inside its border. Pits leave the floor's tile below it."""
        framed = np.pad(level, 1, constant_values=self.border)
        if self._has_pits:
            framed[-1, 1:-1] = self.floor
        return framed

    def cutout(self, tile: int) -> Image.Image:
        """A tile's built-in picture, transparent where the floor would show."""
        look = looks_of(self.tiles)[tile] if isinstance(self.tiles, Palette) else self.tiles[tile]
        return _cutout(look, tile, self.side_view)


@cache
def _cutout(look: Look | str, tile: int, side_view: bool) -> Image.Image:
    drawn = draw_tile(look, tile, DRAWN_PIXELS) if isinstance(look, str) else look.draw(DRAWN_PIXELS)
    bare = Pen(SKY if side_view else None).image
    drawn.putalpha(Image.fromarray((np.asarray(drawn) != np.asarray(bare)).any(axis=2)))
    return drawn.resize((TILE_PIXELS, TILE_PIXELS), Image.Resampling.BOX)


def _floor_of(tiles: Sequence[str], rules: Rules | None) -> int:
    if "empty" in tiles:
        return tiles.index("empty")
    return rules.floor if rules else 0


def _roles_of(tiles: Sequence[str], rules: Rules | None) -> tuple[str, ...]:
    roles = [_ROLES_BY_NAME.get(name, "none") for name in tiles]
    if rules is not None:
        for name in set(rules.problem.obstacles) - {*rules.problem.landmarks, *_ROLES_BY_NAME}:
            roles[tiles.index(name)] = "wall"
    return tuple(roles)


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
    art = art or Art(rules.tiles, rules)
    framed = art.framed(level)
    rows, columns = framed.shape
    pixels = min(
        TILE_PIXELS, isqrt(MAX_PICTURE_PIXELS // framed.size), MAX_PICTURE_SIDE // max(rows, columns)
    )
    picture = art.picture(framed, pixels, margin=1)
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
