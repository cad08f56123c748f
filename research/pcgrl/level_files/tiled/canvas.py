"""Laying a map's tiles and objects over each other, cell by cell."""

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from itertools import product
from pathlib import Path

from pytiled_parser import Chunk, OrderedPair, Size, tiled_object

from research.core.errors import UserError, warn
from research.pcgrl.level_files.legend import Legend
from research.pcgrl.level_files.tiled.documents import (
    Node,
    attributes,
    child,
    children,
    linked_document,
    sublayers,
    type_of_layer,
)
from research.pcgrl.level_files.tiled.parts import (
    GID_BITS,
    Tile,
    Tilesets,
    Unpacker,
    parse_layer_header,
    parse_object,
    parse_tile_layer,
)
from research.pcgrl.rules import MAX_SIDE

# Where an object's position lies in its picture, as shares of its width and height.
_ANCHORS = {
    "topleft": (0.0, 0.0),
    "top": (0.5, 0.0),
    "topright": (1.0, 0.0),
    "left": (0.0, 0.5),
    "center": (0.5, 0.5),
    "right": (1.0, 0.5),
    "bottomleft": (0.0, 1.0),
    "bottom": (0.5, 1.0),
    "bottomright": (1.0, 1.0),
    "unspecified": (0.0, 1.0),
}
# The field that each key of a file sets, where an object overrides its template.
_FIELDS = {
    "id": "id",
    "name": "name",
    "type": "class_name",
    "class": "class_name",
    "gid": "tile",
    "x": "x",
    "y": "y",
    "width": "width",
    "height": "height",
    "rotation": "degrees",
    "visible": "visible",
}
Cell = tuple[int, int]  # The row, then the column.
# In cells. It absorbs the rounding of saved positions and of turning.
_TOLERANCE = 1e-4
_MAX_OBJECT_CELLS = 8 * MAX_SIDE**2
_SHAPES_WITHOUT_A_BOX = (tiled_object.Polygon, tiled_object.Polyline, tiled_object.Text)


@dataclass(frozen=True)
class MapLayer:
    """A layer with what it inherits from the groups around it. Its offset is in pixels."""

    raw: Node
    names: tuple[str, ...] = ()
    visible: bool = True
    opacity: float = 1
    offset_x: float = 0
    offset_y: float = 0

    @property
    def name(self) -> str:
        return self.names[-1]

    @property
    def full_name(self) -> str:
        return "/".join(self.names)


def walk_layers(parent: MapLayer, ignored: Sequence[str] = ()) -> Iterator[MapLayer]:
    """Every layer and group within `parent`, from the bottom up."""
    for raw in sublayers(parent.raw):
        header = parse_layer_header(raw)
        layer = MapLayer(
            raw,
            names=(*parent.names, header.name),
            visible=parent.visible and header.visible,
            opacity=parent.opacity * header.opacity,
            offset_x=parent.offset_x + header.offset.x,
            offset_y=parent.offset_y + header.offset.y,
        )
        if layer.name in ignored or layer.full_name in ignored:
            continue
        yield layer
        if type_of_layer(raw) == "group":
            yield from walk_layers(layer, ignored)


@dataclass(frozen=True)
class MapObject:
    """An object with its template applied. Its position and size are in pixels."""

    id: int
    name: str
    class_name: str
    tile: Tile | None
    shape: type[tiled_object.TiledObject]
    x: float
    y: float
    width: float
    height: float
    degrees: float
    visible: bool

    def bounds(self) -> tuple[float, float, float, float]:
        """The left, right, top and bottom of what is drawn. It turns clockwise around its position."""
        left, top, width, height = self._unturned()
        sine, cosine = math.sin(math.radians(self.degrees)), math.cos(math.radians(self.degrees))
        corners = [(across, down) for across in (left, left + width) for down in (top, top + height)]
        xs = [self.x + across * cosine - down * sine for across, down in corners]
        ys = [self.y + across * sine + down * cosine for across, down in corners]
        return min(xs), max(xs), min(ys), max(ys)

    def _unturned(self) -> tuple[float, float, float, float]:
        """The object's left and top before it turns, from its position, then its width and height."""
        if self.tile is None:
            return 0, 0, self.width, self.height
        tileset = self.tile.tileset
        width = self.width or tileset.tile_width
        height = self.height or tileset.tile_height
        anchor_x, anchor_y = _ANCHORS[tileset.alignment or "unspecified"]
        left, top = -anchor_x * width, -anchor_y * height
        if tileset.tile_offset is not None:
            left += tileset.tile_offset.x * width / tileset.tile_width
            top += tileset.tile_offset.y * height / tileset.tile_height
        return left, top, width, height


class ObjectReader:
    def __init__(self, map_path: Path, tilesets: Tilesets) -> None:
        self._map_path = map_path
        self._tilesets = tilesets
        self._templates: dict[str, MapObject] = {}

    def read(self, raw: Node) -> MapObject:
        instance = _as_map_object(raw, self._tilesets)
        given = attributes(raw)
        if "template" not in given:
            return instance
        overrides = {field: getattr(instance, field) for key, field in _FIELDS.items() if key in given}
        if not instance.class_name:
            overrides.pop("class_name", None)
        return replace(self._template(given["template"]), **overrides)

    def _template(self, source: str) -> MapObject:
        if source not in self._templates:
            path = self._map_path.parent / source
            with linked_document(path, "template", self._map_path) as document:
                template = _as_map_object(child(document, "object"), Tilesets(path, document))
            if template.tile is not None:
                template = replace(template, tile=self._tilesets.adopt(template.tile))
            self._templates[source] = template
        return self._templates[source]


def _as_map_object(raw: Node, tilesets: Tilesets) -> MapObject:
    parsed = parse_object(raw)
    return MapObject(
        id=parsed.id,
        name=parsed.name,
        class_name=parsed.class_,
        tile=tilesets.tile(parsed.gid) if isinstance(parsed, tiled_object.Tile) else None,
        shape=type(parsed),
        x=parsed.coordinates.x,
        y=parsed.coordinates.y,
        width=parsed.size.width,
        height=parsed.size.height,
        degrees=parsed.rotation,
        visible=parsed.visible,
    )


@dataclass(frozen=True)
class Mark:
    """What is drawn in a cell: a tile, an object's class, or both."""

    layer: MapLayer
    tile: Tile | None
    class_name: str = ""

    @property
    def word(self) -> str | None:
        if self.class_name:
            return self.class_name
        return self.tile.word if self.tile else None


class Canvas:
    """A map on which layers are drawn from the bottom up. `marks` holds what is on top in each cell."""

    def __init__(self, path: Path, document: Node, legend: Legend) -> None:
        header = attributes(document)
        self.path = path
        self.width, self.height = int(header["width"]), int(header["height"])
        self.infinite = bool(int(header.get("infinite", False)))
        self.orientation = header.get("orientation", "orthogonal")
        self.marks: dict[Cell, Mark] = {}
        self._header = header
        self._legend = legend
        self._tilesets = Tilesets(path, document)
        self._objects = ObjectReader(path, self._tilesets)
        self._unpacker = Unpacker()
        self._object_cells = 0

    def refusal(self, layer: MapLayer, fault: str, remedy: str) -> UserError:
        return UserError(
            f"{self.path}, layer {layer.full_name!r}: {fault}.\n"
            f"{remedy}, or leave the layer out with ignore_layers=[{_as_option(layer.name)}]."
        )

    def draw_tiles(self, layer: MapLayer) -> None:
        down, across = self._shift(layer)
        marks_by_gid: dict[int, Mark] = {}
        for chunk in self._chunks(layer):
            top, left = int(chunk.coordinates.y) + down, int(chunk.coordinates.x) + across
            for row, gids in enumerate(chunk.data, start=top):
                for column, gid in enumerate(gids, start=left):
                    if not gid & GID_BITS:
                        continue
                    if gid not in marks_by_gid:
                        marks_by_gid[gid] = Mark(layer, self._painted_tile(layer, gid))
                    self._put((row, column), marks_by_gid[gid])

    def draw_objects(self, layer: MapLayer) -> None:
        drawn: dict[Cell, Mark] = {}
        unclassed_shapes = 0
        for raw in children(layer.raw, "object", "objects"):
            thing = self._objects.read(raw)
            if not thing.visible:
                continue
            if thing.tile is None and not thing.class_name:
                if thing.name.lower() in map(str.lower, self._legend.tiles):
                    fault = f"object {thing.id} is named {thing.name!r}, but has no class"
                    raise self.refusal(layer, fault, "Give it that class")
                unclassed_shapes += 1
                continue
            mark = Mark(layer, thing.tile, thing.class_name)
            for cell in self._cells_of(layer, thing):
                if cell in drawn and drawn[cell].word != mark.word:
                    fault = f"object {thing.id} shares {cell_name(cell)} with a different object"
                    raise self.refusal(layer, fault, "Move one of them")
                drawn[cell] = mark
                self._put(cell, mark)
        if unclassed_shapes:
            warn(f"{self.path}, layer {layer.full_name!r}: shapes and text without a class are not read.")

    @property
    def _cell_size(self) -> tuple[int, int]:
        return int(self._header["tilewidth"]), int(self._header["tileheight"])

    def _put(self, cell: Cell, mark: Mark) -> None:
        row, column = cell
        if mark.layer.opacity == 0:
            raise self.refusal(mark.layer, "it is not hidden, but fully transparent", "Raise its opacity")
        if not self.infinite and not (0 <= row < self.height and 0 <= column < self.width):
            fault = f"something lies outside the map, at {cell_name(cell)}"
            raise self.refusal(mark.layer, fault, "Move it inside")
        self.marks[cell] = mark
        if len(self.marks) > MAX_SIDE**2:
            raise UserError(f"{self.path} has too many tiles. Maps go up to {MAX_SIDE}x{MAX_SIDE}.")

    def _chunks(self, layer: MapLayer) -> list[Chunk]:
        parsed = parse_tile_layer(layer.raw, self.width, self.height, self._unpacker)
        chunks = parsed.chunks or []
        if parsed.data is not None:
            size = parsed.size if self.infinite and parsed.size else Size(self.width, self.height)
            chunks = [Chunk(OrderedPair(0, 0), size, parsed.data)]
        for chunk in chunks:
            width, height = chunk.size
            if len(chunk.data) != height or any(len(row) != width for row in chunk.data):
                raise ValueError(
                    f"the data of layer {layer.full_name!r} does not fill {width}x{height} cells"
                )
        return chunks

    def _painted_tile(self, layer: MapLayer, gid: int) -> Tile:
        tile = self._tilesets.tile(gid)
        tileset = tile.tileset
        # Larger art needs an offset to stand on its cell, but art of the cell's size would leave it.
        if tileset.tile_offset and (tileset.tile_width, tileset.tile_height) == self._cell_size:
            across, down = tileset.tile_offset
            if abs(across) > tileset.tile_width / 2 or abs(down) > tileset.tile_height / 2:
                fault = f"the drawing offset of tileset {tileset.name!r} shows its tiles in other cells"
                raise self.refusal(layer, fault, "Set that offset to 0")
        return tile

    def _shift(self, layer: MapLayer) -> Cell:
        """The layer's offset, to the nearest cell."""
        if not layer.offset_x and not layer.offset_y:
            return 0, 0
        self._require_orthogonal(layer, "an offset")
        cell_width, cell_height = self._cell_size
        down, across = layer.offset_y / cell_height, layer.offset_x / cell_width
        if _is_whole(down + 0.5) or _is_whole(across + 0.5):
            raise self.refusal(layer, "its offset puts its tiles halfway between cells", "Change the offset")
        return round(down), round(across)

    def _cells_of(self, layer: MapLayer, thing: MapObject) -> list[Cell]:
        self._require_orthogonal(layer, "an object")
        if thing.shape in _SHAPES_WITHOUT_A_BOX:
            fault = f"object {thing.id} is a {thing.shape.__name__.lower()} with a class"
            raise self.refusal(layer, fault, "Use a tile, a point or a rectangle")
        cell_width, cell_height = self._cell_size
        left, right, top, bottom = thing.bounds()
        rows = _covered((top + layer.offset_y) / cell_height, (bottom + layer.offset_y) / cell_height)
        columns = _covered((left + layer.offset_x) / cell_width, (right + layer.offset_x) / cell_width)
        if not rows or not columns:
            raise self.refusal(layer, f"object {thing.id} lies halfway between cells", "Move it onto one")
        fills_its_box = thing.shape is tiled_object.Rectangle and _is_whole(thing.degrees / 90)
        if len(rows) * len(columns) > 1 and not fills_its_box:
            fault = f"object {thing.id} covers {len(columns)}x{len(rows)} cells"
            raise self.refusal(layer, fault, "Make it the size of one")
        self._object_cells += len(rows) * len(columns)
        if self._object_cells > _MAX_OBJECT_CELLS:
            raise self.refusal(layer, "its objects cover too many cells for a level", "Make them smaller")
        return list(product(rows, columns))

    def _require_orthogonal(self, layer: MapLayer, subject: str) -> None:
        if self.orientation != "orthogonal":
            fault = f"it has {subject}, which is not read in an {self.orientation} map"
            raise self.refusal(layer, fault, "Make the map orthogonal")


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


def _as_option(name: str) -> str:
    return name if name.isascii() and name.isidentifier() else repr(name)
