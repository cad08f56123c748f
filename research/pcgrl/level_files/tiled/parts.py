"""Parsing tilesets, layers and objects with pytiled-parser.

Its `parse_map` opens linked files without limits, misplaces templates' tiles, and stops at omitted keys and
at things that no level needs, such as an unset colour. So it gets one part at a time, cut down and completed.
"""

import base64
import gzip
import zlib
from dataclasses import dataclass, replace
from io import BytesIO
from pathlib import Path
from typing import Any, cast
from xml.etree.ElementTree import Element, SubElement

import zstandard
from pytiled_parser import Layer, TileLayer, Tileset
from pytiled_parser.parsers.json import layer as json_layer
from pytiled_parser.parsers.json import tiled_object as json_object
from pytiled_parser.parsers.json import tileset as json_tileset
from pytiled_parser.parsers.tmx import layer as xml_layer
from pytiled_parser.parsers.tmx import tiled_object as xml_object
from pytiled_parser.parsers.tmx import tileset as xml_tileset
from pytiled_parser.tiled_object import TiledObject

from research.core.errors import UserError
from research.pcgrl.level_files.legend import MAX_BYTES, MAX_MEGABYTES
from research.pcgrl.level_files.tiled.documents import Node, attributes, child, children, linked_document

_ENCODING = "utf-8"
_TILESET_DEFAULTS = {
    "name": "",
    "tilecount": 0,
    "tilewidth": 0,
    "tileheight": 0,
    "columns": 0,
    "spacing": 0,
    "margin": 0,
}
_LAYER_DEFAULTS = {"name": "", "opacity": 1, "visible": True, "offsetx": 0, "offsety": 0}
_OBJECT_DEFAULTS = {
    "id": 0,
    "name": "",
    "x": 0,
    "y": 0,
    "width": 0,
    "height": 0,
    "rotation": 0,
    "visible": True,
}
_TILE_KEYS = ("id", "type", "class")
# The top four bits of a global id say how the tile is flipped and rotated.
GID_BITS = 0x0FFF_FFFF


class Unpacker:
    """Unpacks a map's layers within one shared limit, which pytiled-parser does not have."""

    def __init__(self) -> None:
        self._bytes_left = MAX_BYTES

    def uncompressed(self, data: str, compression: str) -> str:
        """Unpacks a layer's data, from base64 to base64."""
        try:
            unpacked = _unpack(base64.b64decode(data), compression, self._bytes_left + 1)
        except (EOFError, gzip.BadGzipFile, zlib.error, zstandard.ZstdError) as error:
            raise ValueError(f"a layer's {compression} data is damaged ({error})") from None
        self._bytes_left -= len(unpacked)
        if self._bytes_left < 0:
            raise ValueError(f"its layers unpack to over {MAX_MEGABYTES} MB, which is too large for a level")
        return base64.b64encode(unpacked).decode()


def _unpack(packed: bytes, compression: str, most_bytes: int) -> bytes:
    if compression == "zlib":
        return zlib.decompressobj().decompress(packed, most_bytes)
    if compression == "gzip":
        return gzip.GzipFile(fileobj=BytesIO(packed)).read(most_bytes)
    if compression == "zstd":
        return zstandard.ZstdDecompressor().stream_reader(packed).read(most_bytes)
    raise ValueError(f"the compression {compression!r} is none of zlib, gzip and zstd")


def parse_tileset(raw: Node) -> Tileset:
    kept = _completed(raw, _TILESET_DEFAULTS, "objectalignment", "tileoffset")
    if isinstance(raw, Element):
        element = Element("tileset", kept)
        element.extend(raw.findall("tileoffset"))
        for tile in raw.findall("tile"):
            SubElement(element, "tile", _completed(tile, {}, *_TILE_KEYS))
        return xml_tileset.parse(element, 1, _ENCODING)
    kept["tiles"] = [_completed(tile, {}, *_TILE_KEYS) for tile in raw.get("tiles", ())]
    return json_tileset.parse(cast(Any, kept), 1, _ENCODING)


def parse_layer_header(raw: Node) -> Layer:
    """Parses any layer but for its content, which is not needed unless the layer is shown."""
    kept = _completed(raw, _LAYER_DEFAULTS)
    if isinstance(raw, Element):
        return xml_layer.parse(Element("group", kept), _ENCODING)
    return json_layer.parse(cast(Any, kept | {"type": "group", "layers": []}), _ENCODING)


def parse_tile_layer(raw: Node, width: int, height: int, unpacker: Unpacker) -> TileLayer:
    kept = _completed(raw, _LAYER_DEFAULTS | {"width": width, "height": height})
    if isinstance(raw, Element):
        element = Element("layer", kept)
        element.append(_plain_xml_data(cast(Element, child(raw, "data")), unpacker))
        return cast(TileLayer, xml_layer.parse(element, _ENCODING))
    kept |= _plain_json_data(raw, unpacker)
    return cast(TileLayer, json_layer.parse(cast(Any, kept | {"type": "tilelayer"}), _ENCODING))


def parse_object(raw: Node) -> TiledObject:
    """Parses an object, without what it takes from a template."""
    kept = _completed(raw, _OBJECT_DEFAULTS, "gid", "type", "class", "polygon", "polyline", "text", "ellipse")
    if isinstance(raw, Element):
        element = Element("object", kept)
        element.extend(shape for shape in raw if shape.tag != "properties")
        return xml_object.parse(element, _ENCODING)
    return json_object.parse(cast(Any, kept), _ENCODING)


def _completed(raw: Node, defaults: dict[str, Any], *optional: str) -> dict[str, Any]:
    wanted = {*defaults, *optional}
    return defaults | {key: value for key, value in attributes(raw).items() if key in wanted}


def _plain_xml_data(data: Element, unpacker: Unpacker) -> Element:
    encoding = data.get("encoding")
    compression = data.get("compression")
    plain = Element("data", encoding=encoding or "csv")
    chunks = data.findall("chunk")
    if not chunks and not data.findall("tile") and not (data.text or "").strip():
        # An infinite map's empty layer, on which the library fails.
        SubElement(plain, "chunk", x="0", y="0", width="1", height="1").text = "0"
        plain.set("encoding", "csv")
        return plain
    for block in chunks or [data]:
        copy = SubElement(plain, "chunk", block.attrib) if chunks else plain
        if encoding is None:
            copy.text = ",".join(tile.get("gid", "0") for tile in block.findall("tile"))
        elif compression:
            copy.text = unpacker.uncompressed(block.text or "", compression)
        else:
            copy.text = block.text
    return plain


def _plain_json_data(layer: dict[str, Any], unpacker: Unpacker) -> dict[str, Any]:
    plain: dict[str, Any] = {}
    if "chunks" in layer:
        blocks = [dict(chunk) for chunk in layer["chunks"]]
        plain["chunks"] = blocks
    else:
        plain["data"] = layer["data"]
        blocks = [plain]
    if layer.get("encoding") == "base64":
        plain |= {"encoding": "base64", "compression": ""}
    if layer.get("compression"):
        for block in blocks:
            block["data"] = unpacker.uncompressed(block["data"], layer["compression"])
    return plain


@dataclass(frozen=True)
class Tile:
    tileset: Tileset
    id: int
    # True in a map's first tileset if none of its tiles has a class: its places are then tile ids.
    goes_by_place: bool

    @property
    def word(self) -> str | None:
        """What the level calls the tile, if anything."""
        if self.goes_by_place:
            return str(self.id)
        described = (self.tileset.tiles or {}).get(self.id)
        if described is None or not described.class_:
            return None
        return str(described.class_)

    def __str__(self) -> str:
        return f"tile {self.id} of tileset {self.tileset.name!r}"


class Tilesets:
    """The tilesets of one map or template. Each is opened on first use, so an unused one may be missing."""

    def __init__(self, path: Path, document: Node) -> None:
        self._path = path
        entries = children(document, "tileset", "tilesets")
        if isinstance(document, dict) and "tileset" in document:
            entries = [document["tileset"]]
        self._entries = {int(attributes(entry)["firstgid"]): entry for entry in entries}
        self._opened: dict[int, tuple[Tileset, bool]] = {}

    def tile(self, gid: int) -> Tile:
        gid &= GID_BITS
        earlier = [first_gid for first_gid in self._entries if first_gid <= gid]
        if not earlier:
            raise UserError(f"{self._path} uses tile number {gid}, which is in none of its tilesets.")
        first_gid = max(earlier)
        if first_gid not in self._opened:
            self._opened[first_gid] = self._open(first_gid)
        tileset, goes_by_place = self._opened[first_gid]
        return Tile(tileset, gid - first_gid, goes_by_place)

    def adopt(self, tile: Tile) -> Tile:
        """Takes over a template's tile. It goes by its place only if its tileset is this map's first."""
        if not tile.goes_by_place:
            return tile
        is_first = bool(self._entries) and self.tile(min(self._entries)).tileset == tile.tileset
        return replace(tile, goes_by_place=is_first)

    def _open(self, first_gid: int) -> tuple[Tileset, bool]:
        entry = self._entries[first_gid]
        source = attributes(entry).get("source")
        if source is None:
            tileset = parse_tileset(entry)
        else:
            with linked_document(self._path.parent / source, "tileset", self._path) as document:
                tileset = parse_tileset(document)
        has_classes = any(tile.class_ for tile in (tileset.tiles or {}).values())
        return tileset, first_gid == min(self._entries) and not has_classes
