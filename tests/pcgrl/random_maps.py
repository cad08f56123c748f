"""Tiled maps of zelda in all the ways that Tiled saves them, and a reader that shares no code with ours."""

import base64
import gzip
import json
import zlib
from pathlib import Path
from xml.etree import ElementTree
from xml.etree.ElementTree import Element, SubElement

import numpy as np
import zstandard
from PIL import Image

# The tileset has no spider, and its last three tiles are decoration.
CLASSES = [
    "empty",
    "empty",
    "solid",
    "solid",
    "solid",
    "player",
    "key",
    "door",
    "bat",
    "scorpion",
    "",
    "",
    "",
]
GIDS = {0: [1, 2], 1: [3, 4, 5], 2: [6], 3: [7], 4: [8], 5: [9], 6: [10]}
DECORATION = [11, 12, 13]
CODECS = {"": None, "zlib": zlib, "gzip": gzip, "zstd": zstandard}
CHUNK = 4


def save_tileset(folder, is_collection=False):
    """Tiles of 8x8 random pixels. Things and decoration have holes."""
    random = np.random.default_rng(0)
    pixels = random.integers(256, size=(8, 8 * len(CLASSES), 4), dtype=np.uint8)
    pixels[..., 3] = 255
    pixels[::2, 8 * 5 :, 3] = 0
    (folder / "art/pictures").mkdir(parents=True, exist_ok=True)
    root = Element("tileset", name="dungeon", tilewidth="8", tileheight="8")
    if not is_collection:
        Image.fromarray(pixels).save(folder / "art/pictures/sheet.png")
        SubElement(root, "image", source="pictures/sheet.png")
    for number, name in enumerate(CLASSES):
        tile = SubElement(root, "tile", id=str(number), type=name)
        if is_collection:
            Image.fromarray(pixels[:, 8 * number : 8 * number + 8]).save(
                folder / f"art/pictures/{number}.png"
            )
            SubElement(tile, "image", source=f"pictures/{number}.png", width="8", height="8")
    (folder / "art/dungeon.tsx").write_bytes(ElementTree.tostring(root))
    (folder / "art/key.tx").write_text(
        '<template><tileset firstgid="1" source="dungeon.tsx"/><object gid="7" width="8" height="8"/>'
        "</template>"
    )


def save_random_map(folder, seed, is_plain=False):
    """Saves a map that `save_tileset` serves. Returns its path and its level.

    A plain one has no shapes, which Tiled outlines, and no templates, which its 1.8 does not rasterize.
    """
    random = np.random.default_rng(seed)
    shape = random.integers(2, 7, 2)
    level = random.choice(7, shape, p=[0.4, 0.3, *[0.06] * 5])
    level[0], level[-1, -1] = 1, 1
    gids = np.vectorize(lambda tile: random.choice(GIDS[tile]))(level) | random.integers(8, size=shape) << 29
    floor = random.choice([GIDS[0], DECORATION[:2]][random.integers(2)], shape)
    is_infinite = bool(random.integers(2))
    top, left = random.integers(-5, 5, 2).tolist() if is_infinite else (0, 0)
    # A wall or a thing lies in the ground, on a layer of its own, or is an object.
    home = np.select([level == 1, level > 1], random.integers(3, size=2).tolist(), -1)
    things = [{"name": 'a "note" } >', "x": 3, "y": 3}, {"gid": 13, "x": 3, "y": 11, "width": 8, "height": 8}]
    things[0]["visible"] = not is_plain
    if not is_plain and home[0, 0] == 2:
        things.append({"type": "solid", "x": 8 * left, "y": 8 * top, "width": 8 * int(shape[1]), "height": 8})
    for row, column in np.argwhere(home == 2).tolist():
        place = {"x": 8 * (left + column), "y": 8 * (top + row + 1)}
        look = {"gid": int(gids[row, column]) & ~(1 << 29), "width": 8, "height": 8}
        if row or is_plain:
            things.append(
                place | ({"template": "../art/key.tx"} if level[row, column] == 3 and not is_plain else look)
            )
    objects = [{"id": number, "visible": True, **thing} for number, thing in enumerate(things, start=1)]
    encoding = ["csv", "xml", *CODECS][random.integers(6)]
    is_xml = encoding == "xml" or random.integers(2)

    def tiles(name, cells, **keys):
        data = _tile_data(cells, encoding, (top, left) if is_infinite else None)
        return _layer("tilelayer", name, width=int(shape[1]), height=int(shape[0]), **data, **keys)

    layers = [
        tiles("ground", np.where(home == 0, gids, floor)),
        _layer("group", "all", layers=[tiles("upper", np.where(home == 1, gids, 0))]),
        tiles("draft", random.integers(14, size=shape), visible=False),
        tiles("décor", random.choice([0, 0, 0, 0, 0, *DECORATION], shape), offsetx=4),
        _layer("objectgroup", "things", objects=objects),
    ]
    header = {
        "type": "map",
        "orientation": "orthogonal",
        "renderorder": "right-down",
        "infinite": is_infinite,
    }
    size = {"width": int(shape[1]), "height": int(shape[0]), "tilewidth": 8, "tileheight": 8}
    tilesets = [{"firstgid": 1, "source": "../art/dungeon.tsx"}]
    whole = header | size | {"nextobjectid": 99, "tilesets": tilesets, "layers": layers}
    if is_xml:
        root = _as_element("map", whole)
        ElementTree.indent(root, " ")
        text = '<?xml version="1.0" encoding="UTF-8"?>\n<!-- <layer> -->\n' + ElementTree.tostring(
            root, "unicode"
        )
    else:
        text = json.dumps(whole, indent=[None, 1][random.integers(2)], ensure_ascii=False)
    (folder / "maps").mkdir(exist_ok=True)
    path = folder / "maps" / f"room.{'tmx' if is_xml else 'json'}"
    marks_its_order = is_xml and random.integers(2)
    path.write_text(
        text, "utf-8-sig" if marks_its_order else "utf-8", newline=["\n", "\r\n"][random.integers(2)]
    )
    return path, level


def contents_of(path):
    """A map's global ids by layer, row and column, and its objects by id."""
    gids = {}
    if path.suffix == ".tmx":
        root = ElementTree.parse(path).getroot()
        for layer in root.iter("layer"):
            data = layer.find("data")
            for block in data.findall("chunk") or [data]:
                content = block.text if data.get("encoding") else [tile.get("gid", 0) for tile in block]
                gids |= _cells(layer.attrib | data.attrib | block.attrib | {"data": content})
        return gids, {int(thing.get("id")): thing.attrib for thing in root.iter("object")}
    nodes = []
    json.loads(Path(path).read_bytes(), object_hook=lambda node: nodes.append(node) or node)
    for layer in (node for node in nodes if node.get("type") == "tilelayer"):
        for block in layer.get("chunks", [{}]):
            gids |= _cells(layer | block)
    return gids, {thing["id"]: thing for node in nodes for thing in node.get("objects", ())}


def _cells(block):
    data = block["data"] or b""
    if data and block.get("encoding") == "base64":
        data = base64.b64decode(data)
        data = np.frombuffer(
            CODECS[block["compression"]].decompress(data) if block["compression"] else data, "<u4"
        )
    elif isinstance(data, str):
        data = data.split(",")
    top, left, width = (int(block.get(key, 0)) for key in ("y", "x", "width"))
    return {
        (block["name"], top + n // width, left + n % width): int(gid)
        for n, gid in enumerate(data)
        if int(gid)
    }


def _layer(layer_type, name, **keys):
    return {"type": layer_type, "name": name, "opacity": 1, "visible": True} | keys


def _tile_data(cells, encoding, corner):
    def encoded(block):
        if encoding not in CODECS:
            return block.ravel().tolist()
        data = block.astype("<u4").tobytes()
        return base64.b64encode(CODECS[encoding].compress(data) if encoding else data).decode()

    keys = {"encoding": "base64", "compression": encoding} if encoding in CODECS else {"encoding": encoding}
    if corner is None:
        return keys | {"data": encoded(cells)}
    padded = np.pad(cells, [(start % CHUNK, CHUNK) for start in corner])
    chunks = []
    for row, column in np.ndindex(len(padded) // CHUNK, len(padded[0]) // CHUNK):
        block = padded[CHUNK * row :, CHUNK * column :][:CHUNK, :CHUNK]
        place = {"y": CHUNK * (corner[0] // CHUNK + row), "x": CHUNK * (corner[1] // CHUNK + column)}
        if block.any():
            chunks.append({"data": encoded(block), "width": CHUNK, "height": CHUNK, **place})
    return keys | {"chunks": chunks}


def _as_element(tag, node):
    inner = {"tilesets", "layers", "objects", "chunks", "data", "encoding", "compression"}
    values = {key: int(value) if isinstance(value, bool) else value for key, value in node.items()}
    if tag != "object":
        values.pop("type", None)
    element = Element(tag, {key: str(value) for key, value in values.items() if key not in inner})
    element.extend(_as_element("tileset", tileset) for tileset in node.get("tilesets", ()))
    element.extend(_as_element("object", thing) for thing in node.get("objects", ()))
    element.extend(_as_element(layer["type"].replace("tile", ""), layer) for layer in node.get("layers", ()))
    if tag == "layer":
        data = SubElement(
            element,
            "data",
            {key: node[key] for key in ("encoding", "compression") if node.get(key, "xml") != "xml"},
        )
        for block in node.get("chunks", [node]):
            holder = data if block is node else _as_element("chunk", block)
            data.extend([] if block is node else [holder])
            if node["encoding"] == "xml":
                holder.extend(Element("tile", {"gid": str(gid)} if gid else {}) for gid in block["data"])
            else:
                holder.text = (
                    f"\n{block['data'] if node['encoding'] == 'base64' else str(block['data'])[1:-1]}\n"
                )
    return element
