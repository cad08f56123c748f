"""Painting a level onto a map, with as few changes as it takes."""

import math
from collections import defaultdict
from collections.abc import Iterator
from dataclasses import replace
from itertools import groupby, product

import numpy as np

from research.core.errors import UserError
from research.core.rows import Array
from research.pcgrl.art import Art
from research.pcgrl.level_files.document import Cell, take_nearest
from research.pcgrl.level_files.tiled.canvas import Layer, MapObject
from research.pcgrl.level_files.tiled.habits import Habits, patterns_of
from research.pcgrl.level_files.tiled.reading import Mark, Reading
from research.pcgrl.level_files.tiled.terrain import AROUND
from research.pcgrl.level_files.tiled.tilesets import Tile

NEW_LAYER = "things"


class Painting:
    """A map after its level `old` has become `level`. The map itself stays as it is.

    Both levels have the same top left corner, but the outer `margin` cells of `level` lie beyond the map.
    """

    def __init__(
        self, reading: Reading, habits: Habits, art: Art, old: Array, level: Array, margin: int
    ) -> None:
        self.canvas = reading.canvas
        self._reading = reading
        self._habits = habits
        self._art = art
        # The rows and the columns of the map, or None if it is infinite.
        self.size = self.canvas.size and (level.shape[0] - 2 * margin, level.shape[1] - 2 * margin)
        self.corner = reading.corner
        self.layers = list(self.canvas.layers)
        self.marks = dict(reading.marks)
        # The new global id of each cell that was painted or erased.
        self.changes: dict[Layer, dict[Cell, int]] = defaultdict(dict)
        self._objects: dict[Layer, list[MapObject]] = {}
        # By meaning, the objects that were taken away, and from where.
        self._spares: dict[int, list[tuple[Cell, Mark]]] = defaultdict(list)
        # The cells that rectangles have lost.
        self._cuts: dict[Mark, set[Cell]] = defaultdict(set)
        self._old = _by_cell(old, self.corner, 0)
        self.level = _by_cell(level, self.corner, margin)
        self._paint(_by_cell(patterns_of(level), self.corner, margin))

    def tiles(self, layer: Layer) -> Iterator[tuple[Cell, int]]:
        """A tile layer's cells with their global ids, row by row."""
        gids = self.canvas.tiles(layer)
        if self.size != self.canvas.size:
            gids = {cell: gid for cell, gid in gids.items() if self._holds(layer, cell)}
        return (entry for entry in sorted((gids | self.changes.get(layer, {})).items()) if entry[1])

    def objects(self, layer: Layer) -> list[MapObject]:
        if layer not in self._objects:
            self._objects[layer] = list(self.canvas.objects(layer))
        return self._objects[layer]

    def changed_object_layers(self) -> list[Layer]:
        return [
            layer
            for layer in self._objects
            if layer.raw is None or self._objects[layer] != self.canvas.objects(layer)
        ]

    def _paint(self, patterns: dict[Cell, int]) -> None:
        for cell in self._cut_off():
            self._uncover(cell, None)
            del self._old[cell]
        changed = [cell for cell, meaning in self.level.items() if meaning != self._old.get(cell)]
        # All is taken away first, so that an object that has moved is the same object.
        bared = {cell for cell in changed if self._uncover(cell, self.level[cell]) or cell not in self._old}
        for cell in changed:
            meaning = self.level[cell]
            if cell in bared and not self.marks.get(cell):
                self._lay_ground(cell, patterns[cell])
            marks = self.marks.get(cell)
            if meaning != (marks[-1].meaning if marks else self._reading.legend.blank):
                self._place(cell, meaning, patterns[cell])
        for mark, cut in self._cuts.items():
            self._split(mark, cut)
        for layer in list(self.changes):
            self._fit_terrain(layer)

    def _cut_off(self) -> list[Cell]:
        """The cells that a smaller map loses. A layer with an offset also loses some that lie within it."""
        shifted = {layer for layer in self._habits.tile_layers if any(self.canvas.shift(layer))}
        return [
            cell
            for cell in self._old
            if cell not in self.level
            or any(
                mark.layer in shifted and not self._holds(mark.layer, cell)
                for mark in self.marks.get(cell, ())
            )
        ]

    def _uncover(self, cell: Cell, meaning: int | None) -> bool:
        """Erases a cell's marks down to one that has this meaning, or else to its floor. Says if it did."""
        marks = self.marks.get(cell, [])
        meanings = [mark.meaning for mark in marks]
        lowest = meaning if meaning is None or meaning in meanings else self._art.floor
        while self.marks.get(cell) and self.marks[cell][-1].meaning != lowest:
            self._erase(cell)
        return bool(marks)

    def _erase(self, cell: Cell) -> None:
        *self.marks[cell], mark = self.marks[cell]
        if mark.thing is None:
            self.changes[mark.layer][cell] = 0
        elif math.prod(map(len, self._reading.cells_of(mark.layer, mark.thing))) > 1:
            self._cuts[mark].add(cell)
        else:
            self.objects(mark.layer).remove(mark.thing)
            self._spares[mark.meaning].append((cell, mark))

    def _gid(self, layer: Layer, cell: Cell) -> int:
        return self.changes.get(layer, {}).get(cell, self.canvas.tiles(layer).get(cell, 0))

    def _holds(self, layer: Layer, cell: Cell) -> bool:
        """Whether a layer can have something in that cell, which one with an offset cannot everywhere."""
        if layer.type == "objectgroup" or self.canvas.data(layer).is_chunked:
            return True
        down, across = self.canvas.shift(layer)
        height, width = self.size or self.canvas.data(layer).blocks[0].gids.shape
        return 0 <= cell[0] - down < height and 0 <= cell[1] - across < width

    def _takes(self, layer: Layer, cell: Cell) -> bool:
        """Whether a layer can be painted in that cell. The margin is never saved, so any layer takes that."""
        is_margin = self.size is not None and not (
            0 <= cell[0] < self.size[0] and 0 <= cell[1] < self.size[1]
        )
        return is_margin or self._holds(layer, cell)

    def _lay_ground(self, cell: Cell, pattern: int) -> None:
        for layer in self._habits.tile_layers:
            if self._gid(layer, cell) or not self._takes(layer, cell):
                continue
            if (tile := self._habits.ground(layer, cell, pattern)) is not None:
                self._put_tile(layer, cell, tile)
                return

    def _place(self, cell: Cell, meaning: int, pattern: int) -> None:
        if spares := self._spares[meaning]:
            origin, mark = take_nearest(spares, cell)
            self._put_object(mark.layer, cell, meaning, self._moved(mark, origin, cell))
            return
        example = self._habits.example(meaning, cell, pattern)
        if example is not None and self._takes(example[1].layer, cell):
            origin, mark = example
            if mark.thing is not None:
                self._put_object(mark.layer, cell, meaning, replace(self._moved(mark, origin, cell), id=None))
            elif mark.tile is not None:
                self._put_tile(mark.layer, cell, mark.tile)
            return
        tile = self._habits.variant(meaning, cell)
        homes = (layer for layer in self._habits.homes(meaning) if tile or layer.type == "objectgroup")
        layer = next((layer for layer in homes if self._takes(layer, cell)), None) or self._new_layer(meaning)
        if tile is not None and layer.type == "tilelayer":
            self._put_tile(layer, cell, tile)
        else:
            self._put_object(layer, cell, meaning, self._new_object(layer, cell, meaning, tile))

    def _clear_from(self, layer: Layer, cell: Cell) -> None:
        """Erases what would hide a mark on this layer."""
        height = self.layers.index(layer)
        while self.marks.get(cell) and self.layers.index(self.marks[cell][-1].layer) >= height:
            self._erase(cell)

    def _put_tile(self, layer: Layer, cell: Cell, tile: Tile) -> None:
        self._clear_from(layer, cell)
        self.changes[layer][cell] = self.canvas.tilesets.gid_of(tile)
        if (meaning := self._reading.meaning_of(tile)) is not None:
            self.marks[cell] = [*self.marks.get(cell, ()), Mark(layer, meaning, tile)]

    def _put_object(self, layer: Layer, cell: Cell, meaning: int, thing: MapObject) -> None:
        self._clear_from(layer, cell)
        self.objects(layer).append(thing)
        self.marks[cell] = [*self.marks.get(cell, ()), Mark(layer, meaning, thing.tile, thing)]

    def _moved(self, mark: Mark, origin: Cell, cell: Cell) -> MapObject:
        """A mark's object in another cell. Of a larger rectangle, it is one cell's worth."""
        assert mark.thing is not None
        thing = mark.thing
        if math.prod(map(len, self._reading.cells_of(mark.layer, thing))) > 1:
            thing = self._piece(mark, range(origin[0], origin[0] + 1), range(origin[1], origin[1] + 1))
        width, height = self.canvas.cell
        return replace(
            thing, x=thing.x + (cell[1] - origin[1]) * width, y=thing.y + (cell[0] - origin[0]) * height
        )

    def _new_object(self, layer: Layer, cell: Cell, meaning: int, tile: Tile | None) -> MapObject:
        """A tile object that stands in the cell, or without a tile a rectangle that fills it."""
        cell_width, cell_height = self.canvas.cell
        width, height = self.canvas.cell if tile is None else tile.tileset.size_of(tile.id)
        thing = MapObject(None, class_name=self._art.tiles[meaning], tile=tile, width=width, height=height)
        left, _, _, bottom = thing.bounds()
        x = cell[1] * cell_width - left - layer.offset_x
        return replace(thing, x=x, y=(cell[0] + 1) * cell_height - bottom - layer.offset_y)

    def _new_layer(self, meaning: int) -> Layer:
        if self.canvas.orientation != "orthogonal":
            raise UserError(
                f"{self.canvas.path} has no tile of the class {self._art.tiles[meaning]}. "
                "In Tiled, give one of its tileset's tiles that class."
            )
        if self.layers[-1].raw is not None:
            self.layers.append(Layer(None, "objectgroup", (NEW_LAYER,)))
            self._objects[self.layers[-1]] = []
        return self.layers[-1]

    def _split(self, mark: Mark, cut: set[Cell]) -> None:
        """Replaces a rectangle by those that cover its cells but the `cut`. The first keeps its id."""
        assert mark.thing is not None
        rows, columns = self._reading.cells_of(mark.layer, mark.thing)
        runs = {row: _runs([column for column in columns if (row, column) not in cut]) for row in rows}
        pieces: list[MapObject] = []
        for spans, alike in groupby(rows, key=runs.__getitem__):
            (band,) = _runs(list(alike))
            for span in spans:
                piece = self._piece(mark, band, span)
                pieces.append(replace(piece, id=None) if pieces else piece)
        things = self.objects(mark.layer)
        place = things.index(mark.thing)
        things[place : place + 1] = pieces

    def _piece(self, mark: Mark, rows: range, columns: range) -> MapObject:
        """The part of a rectangle that lies in some of its cells. Its outer edges stay where they are."""
        assert mark.thing is not None
        layer = mark.layer
        all_rows, all_columns = self._reading.cells_of(layer, mark.thing)
        left, right, top, bottom = mark.thing.bounds()
        width, height = self.canvas.cell
        left = left if columns.start == all_columns.start else columns.start * width - layer.offset_x
        right = right if columns.stop == all_columns.stop else columns.stop * width - layer.offset_x
        top = top if rows.start == all_rows.start else rows.start * height - layer.offset_y
        bottom = bottom if rows.stop == all_rows.stop else rows.stop * height - layer.offset_y
        return replace(mark.thing, x=left, y=top, width=right - left, height=bottom - top, rotation=0)

    def _fit_terrain(self, layer: Layer) -> None:
        """Fits the painted cells to their neighbours, and those to them where the ground has changed."""
        tile_of = self.canvas.tilesets.tile
        before = self.canvas.tiles(layer)
        painted = self.changes[layer]
        now = {cell: tile_of(gid) for cell, gid in (before | painted).items() if gid}
        fitted = {}
        nearby = {(row + down, column + across) for (row, column), (down, across) in product(painted, AROUND)}
        for cell in (nearby | painted.keys()) & now.keys():
            tiler = self._habits.autotiler(now[cell])
            if tiler is None:
                continue
            around = {}
            changed = {(0, 0)} if cell in painted else set()
            for step in AROUND:
                other = cell[0] + step[0], cell[1] + step[1]
                if self.size is not None and other not in self.level:
                    continue
                around[step] = now.get(other)
                was = tile_of(before[other]) if other in before else None
                is_new = self.size is not None and other not in self._old
                if is_new or tiler.ground_of(was) != tiler.ground_of(around[step]):
                    changed.add(step)
            if changed and (tile := tiler.fitted(cell, now[cell], around, changed)) != now[cell]:
                fitted[cell] = self.canvas.tilesets.gid_of(tile)
        painted.update(fitted)


def _by_cell(level: Array, corner: Cell, margin: int) -> dict[Cell, int]:
    top, left = corner[0] - margin, corner[1] - margin
    cells = product(range(top, top + level.shape[0]), range(left, left + level.shape[1]))
    return dict(zip(cells, np.ravel(level).tolist(), strict=True))


def _runs(numbers: list[int]) -> list[range]:
    """The stretches without a gap in rising numbers."""
    runs: list[range] = []
    for number in numbers:
        start = runs.pop().start if runs and runs[-1].stop == number else number
        runs.append(range(start, number + 1))
    return runs
