"""A Tiled map as it is drawn: its layers with their tiles and objects, whatever those mean."""

from collections.abc import Iterator
from dataclasses import dataclass, field, replace
from typing import Any

from research.pcgrl.level_files.document import Cell
from research.pcgrl.level_files.links import Files, linked
from research.pcgrl.level_files.tiled.nodes import (
    Node,
    TiledFile,
    attributes,
    child,
    children,
    class_of,
    is_on,
    sublayers,
    type_of_layer,
)
from research.pcgrl.level_files.tiled.tile_data import TileData, Unpacker
from research.pcgrl.level_files.tiled.tilesets import Size, Tile, Tileset, Tilesets, turned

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
_SHAPES = ("point", "ellipse", "polygon", "polyline", "text")
_LAYER_TYPES = ("tilelayer", "objectgroup", "imagelayer", "group")


@dataclass(frozen=True, eq=False)
class Layer:
    """A layer with what it inherits from the groups around it. Its offset is in pixels."""

    # None for one that the file does not have yet.
    raw: Any
    type: str
    names: tuple[str, ...] = ()
    visible: bool = True
    opacity: float = 1
    offset_x: float = 0
    offset_y: float = 0

    @property
    def full_name(self) -> str:
        return "/".join(self.names)

    def known_as(self) -> set[str]:
        """The names by which it can be left out: its own and its groups', each also in full."""
        return {*self.names, *("/".join(self.names[: depth + 1]) for depth in range(len(self.names)))}


@dataclass(frozen=True, eq=False)
class MapObject:
    """An object with its template applied. Its position and size are in pixels."""

    # None for one that the file does not have yet. It is then a copy of `raw`, if there is that.
    id: int | None
    raw: Any = None
    template: Node = field(default_factory=dict)
    name: str = ""
    class_name: str = ""
    tile: Tile | None = None
    shape: str = "rectangle"
    x: float = 0
    y: float = 0
    width: float = 0
    height: float = 0
    rotation: float = 0
    visible: bool = True

    @property
    def size(self) -> tuple[float, float]:
        own = (0, 0) if self.tile is None else self.tile.tileset.size_of(self.tile.id)
        return self.width or own[0], self.height or own[1]

    def bounds(self) -> tuple[float, float, float, float]:
        """The left, right, top and bottom of what is drawn. It turns clockwise around its position."""
        left = top = 0.0
        width, height = self.size
        if self.tile is not None:
            tileset = self.tile.tileset
            anchor_x, anchor_y = _ANCHORS[tileset.alignment]
            left, top = -anchor_x * width, -anchor_y * height
            if any(tileset.offset):
                own_width, own_height = tileset.size_of(self.tile.id)
                left += tileset.offset[0] * width / own_width
                top += tileset.offset[1] * height / own_height
        corners = [turned((x, y), self.rotation) for x in (left, left + width) for y in (top, top + height)]
        xs, ys = zip(*corners, strict=True)
        return self.x + min(xs), self.x + max(xs), self.y + min(ys), self.y + max(ys)


class Canvas:
    """A map. Its layers' content is read on first use, so one that is not shown may be damaged."""

    def __init__(self, files: Files) -> None:
        self.file = TiledFile(files, files.name, "map")
        self.path = files.path
        with self.file.refusing_damage():
            header = attributes(self.file.root)
            # The rows and the columns, or None if it is infinite.
            self.size = (
                None if is_on(header.get("infinite")) else (int(header["height"]), int(header["width"]))
            )
            self.cell: Size = int(header.get("tilewidth", 0)), int(header.get("tileheight", 0))
            self.orientation = header.get("orientation", "orthogonal")
            # Also those of its templates, by the names of their files.
            self.external: dict[str, Tileset] = {}
            self.tilesets = Tilesets(self.file, self.cell, self.external)
            # From the bottom up, with the groups.
            self.layers = list(_layers_in(Layer(self.file.root, "group")))
        self._unpacker = Unpacker()
        self._data: dict[Layer, TileData] = {}
        self._tiles: dict[Layer, dict[Cell, int]] = {}
        self._objects: dict[Layer, list[MapObject]] = {}
        self._templates: dict[str, MapObject] = {}

    def layers_of(self, layer_type: str) -> list[Layer]:
        return [layer for layer in self.layers if layer.type == layer_type]

    def shift(self, layer: Layer) -> Cell:
        """A layer's offset, to the nearest cell."""
        if not layer.offset_x and not layer.offset_y:
            return 0, 0
        return round(layer.offset_y / self.cell[1]), round(layer.offset_x / self.cell[0])

    def data(self, layer: Layer) -> TileData:
        if layer not in self._data:
            self._data[layer] = TileData(self.file, layer.raw, self.size, self._unpacker)
        return self._data[layer]

    def tiles(self, layer: Layer) -> dict[Cell, int]:
        """A tile layer's global ids, by the cells of the map in which they show."""
        if layer not in self._tiles:
            down, across = self.shift(layer)
            cells = self.data(layer).cells().items()
            self._tiles[layer] = {(row + down, column + across): gid for (row, column), gid in cells}
        return self._tiles[layer]

    def objects(self, layer: Layer) -> list[MapObject]:
        if layer not in self._objects:
            self._objects[layer] = [self._object(raw) for raw in self.raw_objects(layer)]
        return self._objects[layer]

    def raw_objects(self, layer: Layer) -> list[Node]:
        return children(layer.raw, "object", "objects")

    def template_names(self) -> list[str]:
        raws = (raw for layer in self.layers_of("objectgroup") for raw in self.raw_objects(layer))
        return [linked("", values["template"]) for values in map(attributes, raws) if "template" in values]

    def template(self, name: str) -> MapObject:
        if name not in self._templates:
            file = TiledFile(self.file.files, name, "template")
            with file.refusing_damage():
                raw = child(file.root, "object")
                if raw is None:
                    raise KeyError("object")
                tilesets = Tilesets(file, self.cell, self.external)
                self._templates[name] = _overridden(MapObject(0, template=raw), raw, tilesets)
        return self._templates[name]

    def _object(self, raw: Node) -> MapObject:
        source = attributes(raw).get("template")
        return _overridden(
            MapObject(0) if source is None else self.template(linked("", source)), raw, self.tilesets
        )


def _layers_in(parent: Layer) -> Iterator[Layer]:
    for raw in sublayers(parent.raw):
        values = attributes(raw)
        layer = Layer(
            raw,
            type_of_layer(raw),
            names=(*parent.names, str(values.get("name", ""))),
            visible=parent.visible and is_on(values.get("visible", True)),
            opacity=parent.opacity * float(values.get("opacity", 1)),
            offset_x=parent.offset_x + float(values.get("offsetx", 0)),
            offset_y=parent.offset_y + float(values.get("offsety", 0)),
        )
        if layer.type not in _LAYER_TYPES:
            raise ValueError(f"layer {layer.full_name!r} is of the unknown type {layer.type!r}")
        yield layer
        if layer.type == "group":
            yield from _layers_in(layer)


def _overridden(base: MapObject, raw: Node, tilesets: Tilesets) -> MapObject:
    """An object that is like `base` in all that `raw` does not say."""
    values = attributes(raw)
    numbers: dict[str, Any] = {
        key: float(values[key]) for key in ("x", "y", "width", "height", "rotation") if key in values
    }
    shapes = (shape for shape in _SHAPES if child(raw, shape) not in (None, False))
    return replace(
        base,
        id=int(values.get("id", 0)),
        raw=raw,
        name=str(values.get("name", base.name)),
        class_name=class_of(values) or base.class_name,
        tile=tilesets.tile(int(values["gid"])) if "gid" in values else base.tile,
        shape=next(shapes, base.shape),
        visible=is_on(values.get("visible", base.visible)),
        **numbers,
    )
