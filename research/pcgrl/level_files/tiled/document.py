"""A Tiled map as the document."""

from collections.abc import Sequence
from functools import cached_property

import numpy as np
from PIL import Image, ImageOps

from research.core.rows import Array
from research.pcgrl.art import Art
from research.pcgrl.level_files.document import Document
from research.pcgrl.level_files.legend import Legend
from research.pcgrl.level_files.links import Files, linked
from research.pcgrl.level_files.tiled.canvas import Canvas
from research.pcgrl.level_files.tiled.drawing import drawn, flipped, resized
from research.pcgrl.level_files.tiled.habits import Habits
from research.pcgrl.level_files.tiled.nodes import image_of
from research.pcgrl.level_files.tiled.painting import Painting
from research.pcgrl.level_files.tiled.reading import Reading
from research.pcgrl.level_files.tiled.saving import saved
from research.pcgrl.level_files.tiled.tilesets import MAX_CELL_PIXELS, Tileset


class TiledMap(Document):
    format = "tiled"

    def __init__(
        self, files: Files, art: Art, ignore_layers: Sequence[str] = (), is_blank: bool = False
    ) -> None:
        """A blank map has only layers and a tileset, and takes any level as its first."""
        super().__init__(files, art, ignore_layers)
        self.canvas = Canvas(files)
        self.reading = Reading(self.canvas, Legend(self.tiles, allow_free=False), ignore_layers)
        self.level = np.zeros((0, 0), np.int8) if is_blank else self.reading.level()
        with self.canvas.file.refusing_damage():
            if not 1 <= min(self.canvas.cell) <= max(self.canvas.cell) <= MAX_CELL_PIXELS:
                raise ValueError(f"its cells do not have 1 to {MAX_CELL_PIXELS} pixels to a side")
            self.habits = Habits(self.reading, self.level, self)
            self._gather_links()
        self._atlases: dict[int, Array] = {}

    @cached_property
    def has_art(self) -> bool:
        tiles = {mark.tile for marks in self.reading.marks.values() for mark in marks if mark.tile}
        return self.canvas.orientation == "orthogonal" and all(tile.picture for tile in tiles)

    def tilesets(self) -> list[Tileset]:
        """The map's tilesets, and those of its templates."""
        return list(dict.fromkeys([*self.canvas.tilesets.present.values(), *self.canvas.external.values()]))

    def painted(self, level: Array, margin: int = 0) -> Painting:
        with self.canvas.file.refusing_damage():
            return Painting(self.reading, self.habits, self, self.level, level, margin)

    def written(self, level: Array) -> dict[str, str]:
        with self.canvas.file.refusing_damage():
            return {self.files.name: saved(self.painted(level))}

    def picture(self, level: Array, pixels: int, margin: int = 0) -> Array:
        if not self.has_art:
            return super().picture(level, pixels, margin)
        with self.canvas.file.refusing_damage():
            return drawn(self.painted(level, margin), self, pixels)

    def atlas(self, pixels: int) -> Array:
        if not self.has_art:
            return super().atlas(pixels)
        if pixels not in self._atlases:
            ground = Image.alpha_composite(
                Image.new("RGBA", (pixels, pixels), self.backdrop), self._icon(self.floor, pixels)
            )
            icons = (self._icon(meaning, pixels) for meaning in range(len(self.tiles)))
            self._atlases[pixels] = np.array(
                [Image.alpha_composite(ground, icon).convert("RGB") for icon in icons]
            )
        return self._atlases[pixels]

    def _icon(self, meaning: int, pixels: int) -> Image.Image:
        tile = self.habits.usual_tile(meaning)
        if tile is None or tile.picture is None:
            return resized(self.cutout(meaning), (pixels, pixels))
        fitted = ImageOps.pad(flipped(tile), self.canvas.cell, Image.Resampling.NEAREST, centering=(0.5, 1))
        return resized(fitted, (pixels, pixels))

    def _gather_links(self) -> None:
        """Loads all that a copy of the map needs, also for the layers that are not read."""
        canvas = self.canvas
        self.gather(canvas.tilesets.sources(), canvas.tilesets.open_file)
        self.gather(canvas.template_names(), canvas.template)
        pictures = [name for tileset in self.tilesets() for name in tileset.picture_names()]
        images = (image_of(layer.raw) for layer in canvas.layers_of("imagelayer"))
        self.gather([*pictures, *(linked("", image[0]) for image in images if image)], self.files.picture)
