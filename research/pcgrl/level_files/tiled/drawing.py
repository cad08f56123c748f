"""Drawing a painted map with its own pictures."""

from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass
from functools import cache

import numpy as np
from PIL import Image

from research.core.errors import UserError
from research.core.rows import Array
from research.pcgrl.art import Art
from research.pcgrl.level_files.links import linked
from research.pcgrl.level_files.tiled.canvas import Layer, MapObject
from research.pcgrl.level_files.tiled.nodes import attributes, image_of
from research.pcgrl.level_files.tiled.painting import Painting
from research.pcgrl.level_files.tiled.tile_data import Cell
from research.pcgrl.level_files.tiled.tilesets import (
    FLIP_DIAGONAL,
    FLIP_X,
    FLIP_Y,
    Point,
    Size,
    Tile,
    without_colour,
)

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


def painted_sprite(layer: Layer, cell: Cell, tile: Tile, cell_size: Size, shift: Cell) -> Sprite:
    """A painted tile stands in the bottom left corner of its cell. `shift` is the layer's."""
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
    canvas = painting.canvas
    (top, left), (bottom, right) = min(painting.level), max(painting.level)
    colour = attributes(canvas.file.root).get("backgroundcolor")
    size = (right + 1 - left) * pixels, (bottom + 1 - top) * pixels
    page = Image.new("RGB", size, f"#{colour[-6:]}" if colour else art.backdrop)
    scale_x, scale_y = pixels / canvas.cell[0], pixels / canvas.cell[1]

    def scaled(picture: Image.Image, width: float, height: float, opacity: float) -> Image.Image:
        return _faded(resized(picture, (round(width * scale_x), round(height * scale_y))), opacity)

    @cache
    def look(tile: Tile, width: float, height: float, rotation: float, opacity: float) -> Image.Image:
        picture = scaled(flipped(tile), width, height, opacity)
        return picture.rotate(-rotation, Image.Resampling.BILINEAR, expand=True) if rotation else picture

    def paste(picture: Image.Image, middle: Point) -> None:
        x = round(middle[0] * scale_x - picture.width / 2) - left * pixels
        y = round(middle[1] * scale_y - picture.height / 2) - top * pixels
        if -picture.width < x < page.width and -picture.height < y < page.height:
            page.paste(picture, (x, y), picture)

    for layer in painting.layers:
        # A layer that was left out may lack its tileset.
        with suppress(UserError):
            if layer.visible and layer.type == "imagelayer" and (image := image_of(layer.raw)):
                picture = without_colour(canvas.file.files.picture(linked("", image[0])), image[1])
                middle = layer.offset_x + picture.width / 2, layer.offset_y + picture.height / 2
                paste(scaled(picture, *picture.size, layer.opacity), middle)
            for sprite in _sprites(painting, layer):
                if sprite.tile.picture is not None:
                    paste(look(sprite.tile, *sprite.size, sprite.rotation, layer.opacity), sprite.middle)

    @cache
    def stand_in(meaning: int) -> Image.Image:
        return scaled(art.cutout(meaning), *canvas.cell, 1 if meaning in art.things else STAND_IN_OPACITY)

    for (row, column), marks in painting.marks.items():
        if marks and marks[-1].meaning != art.floor and not (marks[-1].tile and marks[-1].tile.picture):
            paste(
                stand_in(marks[-1].meaning), ((column + 0.5) * canvas.cell[0], (row + 0.5) * canvas.cell[1])
            )
    return np.array(page)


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


def _faded(picture: Image.Image, opacity: float) -> Image.Image:
    if opacity < 1:
        picture.putalpha(picture.getchannel("A").point(lambda alpha: round(alpha * opacity)))
    return picture


def _sprites(painting: Painting, layer: Layer) -> Iterator[Sprite]:
    canvas = painting.canvas
    if layer.visible and layer.type == "tilelayer":
        shift = canvas.shift(layer)
        for cell, gid in painting.tiles(layer):
            yield painted_sprite(layer, cell, canvas.tilesets.tile(gid), canvas.cell, shift)
    elif layer.visible and layer.type == "objectgroup":
        yield from (object_sprite(layer, thing, tile) for thing, tile in shown_objects(painting, layer))
