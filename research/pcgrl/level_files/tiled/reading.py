"""Reading a level from a Tiled map: which tiles and objects mean something, and in which cells."""

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cache
from itertools import product

import numpy as np

from research.core.errors import UserError
from research.core.rows import Array
from research.pcgrl.level_files.document import Cell
from research.pcgrl.level_files.legend import BLANK_TILE, Legend
from research.pcgrl.level_files.links import layer_error
from research.pcgrl.level_files.tiled.canvas import Canvas, Layer, MapObject
from research.pcgrl.level_files.tiled.tilesets import Tile, Tileset
from research.pcgrl.rules import FREE, MAX_SIDE

# In cells. It absorbs the rounding of saved positions and of turning.
_TOLERANCE = 1e-4
_MAX_OBJECT_CELLS = 8 * MAX_SIDE**2
_SHAPES_WITHOUT_A_BOX = ("polygon", "polyline", "text")


@dataclass(frozen=True, eq=False)
class Mark:
    """A painted tile or an object that stands for the level's tile `meaning`."""

    layer: Layer
    meaning: int
    tile: Tile | None
    thing: MapObject | None = None


class Reading:
    """The level that a map holds. Whatever is no mark is decoration."""

    def __init__(self, canvas: Canvas, legend: Legend, ignore_layers: Sequence[str]) -> None:
        self.canvas = canvas
        self.legend = legend
        # Those that are read, from the bottom up.
        self.layers = [
            layer
            for layer in canvas.layers
            if layer.visible
            and layer.type in ("tilelayer", "objectgroup")
            and layer.known_as().isdisjoint(ignore_layers)
        ]
        # Each cell's marks, from the bottom up.
        self.marks: dict[Cell, list[Mark]] = {}
        # What may surprise the user.
        self.notes: list[str] = []
        # The level's tile that a tile of a tileset stands for, if any.
        self.meaning_of = cache(self._look_up)
        self._object_cells = 0
        self._require_readable_grid()
        with canvas.file.refusing_damage():
            self._by_place = self._tileset_by_place()
            for layer in self.layers:
                if layer.type == "tilelayer":
                    self._read_tiles(layer)
                else:
                    self._read_objects(layer)

    @property
    def corner(self) -> Cell:
        """The level's top left cell. An infinite map begins where its marks do."""
        if self.canvas.size is not None:
            return 0, 0
        return min(row for row, _ in self.marks), min(column for _, column in self.marks)

    def level(self) -> Array:
        path = self.canvas.path
        if not self.marks:
            raise UserError(
                f"{path} holds no level: nothing with a class is drawn on the layers that are read.\n"
                f"In Tiled, give the tileset's tiles the classes {', '.join(self.legend.tiles)}, "
                "and show the layers that have them."
            )
        cells = np.array(list(self.marks), object) - self.corner
        height, width = self.canvas.size or cells.max(axis=0) + 1
        self.legend.require_size(path, width, height)
        level = np.full((height, width), FREE, np.int8)
        level[tuple(cells.T.astype(int))] = [marks[-1].meaning for marks in self.marks.values()]
        if self.legend.allow_free or FREE not in level:
            return level
        if self.legend.blank is None:
            blank = cell_name(np.argwhere(level == FREE)[0] + self.corner)
            raise UserError(f"{path}, {blank} is blank, and no tile is named {BLANK_TILE}. Paint every cell.")
        level[level == FREE] = self.legend.blank
        return level

    def _look_up(self, tile: Tile) -> int | None:
        if tile.tileset is self._by_place:
            return self.legend.tile_of(str(tile.id))
        return self.legend.tile_of_class(tile.class_name) if tile.class_name.strip() else None

    def tiles_meaning(self, meaning: int) -> list[Tile]:
        """The tiles of the map's tilesets that stand for one of the level's."""
        tiles = []
        for tileset in self.canvas.tilesets.present.values():
            ids = range(len(self.legend.tiles)) if tileset is self._by_place else tileset.classes
            tiles += [Tile(tileset, number) for number in ids if tileset.has(number)]
        return [tile for tile in tiles if self.meaning_of(tile) == meaning]

    def fault_of(self, layer: Layer) -> tuple[str, str] | None:
        """Why a layer can hold no marks, and the remedy."""
        if layer.opacity == 0:
            return "it is not hidden, but fully transparent", "Raise its opacity"
        has_offset = layer.offset_x or layer.offset_y
        if self.canvas.orientation != "orthogonal" and (has_offset or layer.type == "objectgroup"):
            subject = "an offset" if has_offset else "an object"
            return f"it has {subject}, which is not read in an isometric map", "Make the map orthogonal"
        if has_offset and layer.type == "tilelayer":
            width, height = self.canvas.cell
            if _is_whole(layer.offset_x / width + 0.5) or _is_whole(layer.offset_y / height + 0.5):
                return "its offset puts its tiles halfway between cells", "Change the offset"
        return None

    def cells_of(self, layer: Layer, thing: MapObject) -> tuple[range, range]:
        """The rows and the columns that an object lies in."""
        width, height = self.canvas.cell
        left, right, top, bottom = thing.bounds()
        rows = _covered((top + layer.offset_y) / height, (bottom + layer.offset_y) / height)
        columns = _covered((left + layer.offset_x) / width, (right + layer.offset_x) / width)
        if thing.tile is not None and thing.size == thing.tile.tileset.size_of(thing.tile.id):
            # Large art stands on its bottom left cell, as it does when it is painted.
            return rows[-1:], columns[:1]
        return rows, columns

    def _require_readable_grid(self) -> None:
        canvas = self.canvas
        if canvas.orientation not in ("orthogonal", "isometric"):
            raise UserError(
                f"{canvas.path} is {canvas.orientation}, so its cells have other neighbours than a level's. "
                "Draw it on an orthogonal map."
            )
        if canvas.size is not None:
            self.legend.require_size(canvas.path, canvas.size[1], canvas.size[0])
        elif self.legend.allow_free:
            raise UserError(
                f"{canvas.path} is infinite, so it does not say how far the free cells around its pins "
                "reach. In Tiled's map properties, untick Infinite, then resize the map."
            )

    def _tileset_by_place(self) -> Tileset | None:
        """The map's first tileset, if no tile in use has a class, and its places can then be tile ids.

        Where objects already stand for one of those ids, such as the walls, the tiles are only their art.
        """
        tiles = set(self._tiles_in_use())
        if not tiles or any(tile.class_name for tile in tiles):
            return None
        first = self.canvas.tilesets.present.get(min(self.canvas.tilesets.first_gids, default=0))
        if first is None or first.classes:
            return None
        meanings = {self.legend.tile_of(str(tile.id)) for tile in tiles if tile.tileset is first}
        classes = {thing.class_name for thing in self._shown_objects() if thing.class_name.strip()}
        of_objects = set(map(self.legend.tile_of_class, classes)) - {None, self.legend.blank}
        if None in meanings or meanings & of_objects:
            return None
        if of_objects and meanings - {self.legend.blank}:
            self.notes.append(
                f"{self.canvas.path}: no tile of tileset {first.name!r} has a class, so they stand for "
                f"{', '.join(self.legend.tiles)}, in that order. "
                "If they are decoration, give one the class of the floor."
            )
        return first

    def _shown_objects(self) -> Iterator[MapObject]:
        for layer in self.layers:
            if layer.type == "objectgroup":
                yield from (thing for thing in self.canvas.objects(layer) if thing.visible)

    def _tiles_in_use(self) -> Iterator[Tile]:
        for layer in self.layers:
            if layer.type == "tilelayer":
                yield from map(self.canvas.tilesets.tile, set(self.canvas.tiles(layer).values()))
        yield from (thing.tile for thing in self._shown_objects() if thing.tile and not thing.class_name)

    def _refusal(self, layer: Layer, fault: str, remedy: str) -> UserError:
        return layer_error(self.canvas.path, layer.full_name, fault, remedy)

    def _not_a_tile(self, layer: Layer, class_name: str, place: str) -> UserError:
        remedy = f"Give it one of the classes {', '.join(self.legend.tiles)}, or none if it is decoration"
        return self._refusal(layer, f"the class {class_name!r:.40}, {place}, is not a tile", remedy)

    def _read_tiles(self, layer: Layer) -> None:
        marks: dict[int, Mark | None] = {}
        for cell, gid in self.canvas.tiles(layer).items():
            if gid not in marks:
                marks[gid] = self._painted(layer, cell, self.canvas.tilesets.tile(gid))
            if (mark := marks[gid]) is not None:
                self._put(cell, mark)

    def _painted(self, layer: Layer, cell: Cell, tile: Tile) -> Mark | None:
        meaning = self.meaning_of(tile)
        if meaning is None and tile.class_name.strip():
            raise self._not_a_tile(layer, tile.class_name, f"at {cell_name(cell)}")
        if meaning is None:
            return None
        if fault := self.fault_of(layer):
            raise self._refusal(layer, *fault)
        # Larger art needs an offset to stand on its cell, but art of the cell's size would leave it.
        tileset = tile.tileset
        if tileset.size == self.canvas.cell and (np.abs(tileset.offset) > np.divide(tileset.size, 2)).any():
            problem = f"the drawing offset of tileset {tileset.name!r} shows its tiles in other cells"
            raise self._refusal(layer, problem, "Set that offset to 0")
        return Mark(layer, meaning, tile)

    def _read_objects(self, layer: Layer) -> None:
        drawn: dict[Cell, int] = {}
        unread = set()
        has_bare_shapes = False
        for thing in self.canvas.objects(layer):
            if not thing.visible:
                continue
            meaning = self._meaning_of_object(layer, thing)
            if meaning is None:
                if class_name := thing.class_name or (thing.tile and thing.tile.class_name):
                    unread.add(f"{class_name!r:.40}")
                has_bare_shapes |= thing.tile is None and not class_name
                continue
            mark = Mark(layer, meaning, thing.tile, thing)
            for cell in self._checked_cells(layer, thing):
                if drawn.setdefault(cell, meaning) != meaning:
                    fault = f"object {thing.id} shares {cell_name(cell)} with a different object"
                    raise self._refusal(layer, fault, "Move one of them")
                self._put(cell, mark)
        subjects = [f"objects of the class {', '.join(sorted(unread)):.200}"] if unread else []
        subjects += ["shapes and text without a class"] if has_bare_shapes else []
        if subjects:
            self.notes.append(
                f"{self.canvas.path}, layer {layer.full_name!r}: {', and '.join(subjects)} "
                "are not read. They stay in the map as they are."
            )

    def _meaning_of_object(self, layer: Layer, thing: MapObject) -> int | None:
        of_its_tile = None if thing.tile is None else self.meaning_of(thing.tile)
        if thing.class_name.strip():
            meaning = self.legend.tile_of_class(thing.class_name)
            if meaning is None and of_its_tile is not None:
                raise self._not_a_tile(layer, thing.class_name, f"of object {thing.id}")
            return meaning
        if of_its_tile is None and thing.name.lower() in map(str.lower, self.legend.tiles):
            fault = f"object {thing.id} is named {thing.name!r}, but has no class"
            raise self._refusal(layer, fault, "Give it that class")
        return of_its_tile

    def _checked_cells(self, layer: Layer, thing: MapObject) -> Iterator[Cell]:
        if fault := self.fault_of(layer):
            raise self._refusal(layer, *fault)
        subject = f"object {thing.id}"
        if thing.shape in _SHAPES_WITHOUT_A_BOX:
            remedy = "Use a tile, a point or a rectangle"
            raise self._refusal(layer, f"{subject} is a {thing.shape} with a class", remedy)
        rows, columns = self.cells_of(layer, thing)
        if not rows or not columns:
            raise self._refusal(layer, f"{subject} lies halfway between cells", "Move it onto one")
        fills_its_box = thing.tile is None and thing.shape == "rectangle" and _is_whole(thing.rotation / 90)
        if len(rows) * len(columns) > 1 and not fills_its_box:
            size = f"{len(columns)}x{len(rows)}"
            raise self._refusal(layer, f"{subject} covers {size} cells", "Make it the size of one")
        self._object_cells += len(rows) * len(columns)
        if self._object_cells > _MAX_OBJECT_CELLS:
            raise self._refusal(layer, "its objects cover too many cells for a level", "Make them smaller")
        return product(rows, columns)

    def _put(self, cell: Cell, mark: Mark) -> None:
        size = self.canvas.size
        if size is not None and not (0 <= cell[0] < size[0] and 0 <= cell[1] < size[1]):
            fault = f"something lies outside the map, at {cell_name(cell)}"
            raise self._refusal(mark.layer, fault, "Move it inside")
        self.marks.setdefault(cell, []).append(mark)
        if len(self.marks) > MAX_SIDE**2:
            raise UserError(f"{self.canvas.path} has too many tiles. Maps go up to {MAX_SIDE}x{MAX_SIDE}.")


def cell_name(cell: Cell) -> str:
    row, column = cell
    return f"row {row + 1}, column {column + 1}"


def _covered(start: float, end: float) -> range:
    """The cells whose middles lie between `start` and `end`, or else the one that holds the span's middle."""
    if start == end:
        # A point that was snapped to the grid is the top left corner of its cell.
        return range(math.floor(start), math.floor(start) + 1)
    cells = range(math.ceil(start - 0.5 + _TOLERANCE), math.floor(end - 0.5 - _TOLERANCE) + 1)
    middle = (start + end) / 2
    if cells or _is_whole(middle):
        return cells
    return range(math.floor(middle), math.floor(middle) + 1)


def _is_whole(number: float) -> bool:
    return abs(number - round(number)) <= _TOLERANCE
