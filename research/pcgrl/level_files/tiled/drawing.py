"""Drawing a painted map with its own pictures."""

from contextlib import suppress
from dataclasses import dataclass

import numpy as np
from PIL import Image

from research.core.errors import UserError
from research.core.rows import Array
from research.pcgrl.art import Art
from research.pcgrl.level_files.document import Cell
from research.pcgrl.level_files.links import linked
from research.pcgrl.level_files.tiled.canvas import Canvas, Layer, MapObject
from research.pcgrl.level_files.tiled.nodes import attributes, image_of
from research.pcgrl.level_files.tiled.painting import Painting
from research.pcgrl.level_files.tiled.tilesets import (
    FLIP_DIAGONAL,
    FLIP_X,
    FLIP_Y,
    Point,
    Size,
    Tile,
    without_colour,
)

# A picture at the scale of the page, and the x and y of its top left corner.
_Stamp = tuple[Image.Image, int, int]

# What has no picture is drawn in the built-in art. Terrain then lets the map's own art show through.
STAND_IN_OPACITY = 0.6
MAX_SPRITE_PIXELS = 4096**2
_TRANSPOSITIONS = {
    FLIP_DIAGONAL: Image.Transpose.TRANSPOSE,
    FLIP_X: Image.Transpose.FLIP_LEFT_RIGHT,
    FLIP_Y: Image.Transpose.FLIP_TOP_BOTTOM,
}


@dataclass(frozen=True)
class Sprite:
    """A tile as it is drawn on a map: flipped, then stretched to `size`, then turned. All is in pixels."""

    tile: Tile
    middle: Point
    size: tuple[float, float]
    rotation: float = 0


def painted_sprite(canvas: Canvas, layer: Layer, cell: Cell, tile: Tile) -> Sprite:
    """A painted tile stands in the bottom left corner of its cell."""
    cell_size = canvas.cell
    shift = canvas.shift(layer)
    width, height = cell_size if tile.picture is None else tile.picture.size
    if tile.flips & FLIP_DIAGONAL:
        width, height = height, width
    left = (cell[1] - shift[1]) * cell_size[0] + layer.offset_x + tile.tileset.offset[0]
    bottom = (cell[0] + 1 - shift[0]) * cell_size[1] + layer.offset_y + tile.tileset.offset[1]
    return Sprite(tile, (left + width / 2, bottom - height / 2), (width, height))


def object_sprite(layer: Layer, thing: MapObject, tile: Tile) -> Sprite:
    left, right, top, bottom = thing.bounds()
    middle = (left + right) / 2 + layer.offset_x, (top + bottom) / 2 + layer.offset_y
    return Sprite(tile, middle, thing.size, thing.rotation)


def shown_objects(painting: Painting, layer: Layer) -> list[tuple[MapObject, Tile]]:
    """A layer's tile objects, in the order in which they are drawn."""
    things = [(thing, thing.tile) for thing in painting.objects(layer) if thing.visible and thing.tile]
    is_by_index = layer.raw is not None and attributes(layer.raw).get("draworder") == "index"
    return things if is_by_index else sorted(things, key=lambda pair: pair[0].y)


def drawn(painting: Painting, art: Art, pixels: int) -> Array:
    """The RGB picture of the cells of a painting's level."""
    page = _Page(painting, art, pixels)
    draw = {"tilelayer": page.draw_tiles, "objectgroup": page.draw_objects, "imagelayer": page.draw_image}
    for layer in painting.layers:
        if layer.visible and layer.type in draw:
            # A layer that is not read may lack its tileset or its picture.
            with suppress(UserError):
                draw[layer.type](layer)
    page.draw_stand_ins()
    return np.array(page.image)


class _Page:
    def __init__(self, painting: Painting, art: Art, pixels: int) -> None:
        self._painting = painting
        self._canvas = canvas = painting.canvas
        self._art = art
        self._pixels = pixels
        self._scale = pixels / canvas.cell[0], pixels / canvas.cell[1]
        self._corner = top, left = min(painting.level)
        bottom, right = max(painting.level)
        colour = attributes(canvas.file.root).get("backgroundcolor")
        size = (right + 1 - left) * pixels, (bottom + 1 - top) * pixels
        self.image = Image.new("RGB", size, f"#{colour[-6:]}" if colour else art.backdrop)

    def draw_tiles(self, layer: Layer) -> None:
        canvas = self._canvas
        stamps = {}
        for cell, gid in self._painting.tiles(layer):
            if gid not in stamps:
                tile = canvas.tilesets.tile(gid)
                stamps[gid] = self._stamp_of(painted_sprite(canvas, layer, (0, 0), tile), layer)
            self._paste(stamps[gid], cell)

    def draw_objects(self, layer: Layer) -> None:
        for thing, tile in shown_objects(self._painting, layer):
            self._paste(self._stamp_of(object_sprite(layer, thing, tile), layer))

    def draw_image(self, layer: Layer) -> None:
        if image := image_of(layer.raw):
            picture = without_colour(self._canvas.file.files.picture(linked("", image[0])), image[1])
            middle = layer.offset_x + picture.width / 2, layer.offset_y + picture.height / 2
            self._paste(self._stamp(picture, middle, picture.size, layer.opacity))

    def draw_stand_ins(self) -> None:
        size = self._canvas.cell
        stamps = {}
        for cell, marks in self._painting.marks.items():
            if (
                not marks
                or marks[-1].meaning == self._art.floor
                or (marks[-1].tile and marks[-1].tile.picture)
            ):
                continue
            meaning = marks[-1].meaning
            if meaning not in stamps:
                opacity = 1 if meaning in self._art.things else STAND_IN_OPACITY
                stamps[meaning] = self._stamp(
                    self._art.cutout(meaning), (size[0] / 2, size[1] / 2), size, opacity
                )
            self._paste(stamps[meaning], cell)

    def _stamp_of(self, sprite: Sprite, layer: Layer) -> _Stamp | None:
        if sprite.tile.picture is None:
            return None
        return self._stamp(flipped(sprite.tile), sprite.middle, sprite.size, layer.opacity, sprite.rotation)

    def _stamp(
        self, picture: Image.Image, middle: Point, size: Point, opacity: float, rotation: float = 0
    ) -> _Stamp:
        across, down = self._scale
        picture = resized(picture, (round(size[0] * across), round(size[1] * down)))
        if opacity < 1:
            picture.putalpha(picture.getchannel("A").point(lambda alpha: round(alpha * opacity)))
        if rotation:
            picture = picture.rotate(-rotation, Image.Resampling.BILINEAR, expand=True)
        return (
            picture,
            round(middle[0] * across - picture.width / 2),
            round(middle[1] * down - picture.height / 2),
        )

    def _paste(self, stamp: _Stamp | None, step: Cell = (0, 0)) -> None:
        """Pastes a stamp so many cells further."""
        if stamp is None:
            return
        picture, x, y = stamp
        x += (step[1] - self._corner[1]) * self._pixels
        y += (step[0] - self._corner[0]) * self._pixels
        if -picture.width < x < self.image.width and -picture.height < y < self.image.height:
            self.image.paste(picture, (x, y), picture)


def flipped(tile: Tile) -> Image.Image:
    picture = tile.picture
    assert picture is not None
    for flip, transposition in _TRANSPOSITIONS.items():
        if tile.flips & flip:
            picture = picture.transpose(transposition)
    return picture


def resized(picture: Image.Image, size: Size) -> Image.Image:
    """A picture at another size. Pixel art stays sharp when it is enlarged."""
    if size[0] * size[1] > MAX_SPRITE_PIXELS:
        raise UserError("A picture of the map is too large to be drawn.")
    method = Image.Resampling.NEAREST if size[0] >= picture.width else Image.Resampling.BOX
    return picture.resize((max(1, size[0]), max(1, size[1])), method)
