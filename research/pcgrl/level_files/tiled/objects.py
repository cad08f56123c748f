"""Objects with their templates applied, and the part of the map that each covers."""

import math
from dataclasses import dataclass, replace
from pathlib import Path

from pytiled_parser import tiled_object

from research.pcgrl.level_files.tiled.documents import Node, attributes, child, linked_document
from research.pcgrl.level_files.tiled.parts import parse_object
from research.pcgrl.level_files.tiled.tilesets import Tile, Tilesets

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


@dataclass(frozen=True)
class MapObject:
    """Its position and size are in pixels."""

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
        """Its left and top, measured from its position, then its width and height."""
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
        own = _as_map_object(raw, self._tilesets)
        given = attributes(raw)
        if "template" not in given:
            return own
        overrides = {field: getattr(own, field) for key, field in _FIELDS.items() if key in given}
        if not own.class_name:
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
