"""Parsing tilesets, layers and objects with pytiled-parser.

Its `parse_map` opens linked files without limits, misplaces templates' tiles, and stops at omitted keys and
at things that no level needs, such as an unset colour. So it gets one part at a time, cut down and completed.
"""

from typing import Any, cast
from xml.etree.ElementTree import Element, SubElement

from pytiled_parser import Layer, TileLayer, Tileset
from pytiled_parser.parsers.json import layer as json_layer
from pytiled_parser.parsers.json import tiled_object as json_object
from pytiled_parser.parsers.json import tileset as json_tileset
from pytiled_parser.parsers.tmx import layer as xml_layer
from pytiled_parser.parsers.tmx import tiled_object as xml_object
from pytiled_parser.parsers.tmx import tileset as xml_tileset
from pytiled_parser.tiled_object import TiledObject

from research.pcgrl.level_files.tiled.compression import Unpacker
from research.pcgrl.level_files.tiled.documents import Node, attributes, child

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
    """A layer of any kind without its content, which is not parsed unless the layer is shown."""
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
    """Without what it takes from a template."""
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
    encoding, compression = data.get("encoding"), data.get("compression")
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
