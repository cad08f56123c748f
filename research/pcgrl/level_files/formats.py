"""The formats that levels are written in."""

import json
from collections.abc import Callable, Iterable, Iterator, Sequence

import numpy as np

from research.core.errors import UserError, choose
from research.core.rows import Array
from research.media.pictures import png_bytes
from research.pcgrl.art import Art
from research.pcgrl.level_files.grids import as_csv, as_text
from research.pcgrl.level_files.tiled.writing import as_tiled, tiled_companions
from research.pcgrl.level_files.xsb import XSB_SIGNS, as_xsb, xsb_ids

TILE_SET = "tiles.tres"
TEXTURE = "tiles.png"
# A tile's custom data of this name holds the name of the problem's tile.
NAME_LAYER = "name"
_STRING_TYPE = 4
_NEAREST_FILTER = 1
_DATA_VERSION = 0


def as_scene(level: Array, tiles: Sequence[str], art: Art | None = None) -> str:
    """Writes a level as a Godot scene, which finds `godot_companions` beside it by relative paths."""
    lines = [
        "[gd_scene load_steps=2 format=3]",
        "",
        f'[ext_resource type="TileSet" path="{TILE_SET}" id="1"]',
        "",
        '[node name="Level" type="TileMapLayer"]',
        f"texture_filter = {_NEAREST_FILTER}",
        *_layer_lines(level),
    ]
    ground = None if art is None else art.ground_under(level)
    if ground is not None:
        lines += ["", '[node name="Floor" type="TileMapLayer" parent="."]', "show_behind_parent = true"]
        lines += _layer_lines(ground)
    return "\n".join(lines) + "\n"


def godot_companions(art: Art) -> dict[str, bytes]:
    """The tile set and its picture, by file name. In the atlas, a tile's column is its id."""
    strip = art.strip()
    region = (strip.width // len(art.tiles), strip.height)
    # Godot centres a larger picture on its cell, where Tiled stands it in the bottom left corner.
    origin = ((art.cell[0] - region[0]) // 2, (region[1] - art.cell[1]) // 2)
    lines = [
        '[gd_resource type="TileSet" load_steps=3 format=3]',
        "",
        f'[ext_resource type="Texture2D" path="{TEXTURE}" id="1"]',
        "",
        '[sub_resource type="TileSetAtlasSource" id="atlas"]',
        'texture = ExtResource("1")',
        f"texture_region_size = Vector2i{region}",
    ]
    for tile, name in enumerate(art.tiles):
        # Godot takes an escape such as \u00fc for one byte of UTF-8.
        lines += [f"{tile}:0/0 = 0", f"{tile}:0/0/custom_data_0 = {json.dumps(name, ensure_ascii=False)}"]
        if any(origin):
            lines.append(f"{tile}:0/0/texture_origin = Vector2i{origin}")
    lines += [
        "",
        "[resource]",
        f"tile_size = Vector2i{art.cell}",
        f'custom_data_layer_0/name = "{NAME_LAYER}"',
        f"custom_data_layer_0/type = {_STRING_TYPE}",
        'sources/0 = SubResource("atlas")',
    ]
    return {TILE_SET: ("\n".join(lines) + "\n").encode(), TEXTURE: png_bytes(strip)}


def _layer_lines(level: Array) -> list[str]:
    """A layer's properties. Its data is a version, then x, y, source, atlas x and y, and alternative."""
    cells = np.zeros((level.size, 6), int)
    cells[:, 1], cells[:, 0] = np.indices(level.shape).reshape(2, -1)
    cells[:, 3] = level.ravel()
    data = np.append(_DATA_VERSION, cells).astype("<u2").tobytes()
    return [f"tile_map_data = PackedByteArray({', '.join(map(str, data))})", 'tile_set = ExtResource("1")']


# By name: the file's suffix, and its text for a level and the names of the tiles.
FORMATS: dict[str, tuple[str, Callable[..., str]]] = {
    "text": (".txt", as_text),
    "csv": (".csv", as_csv),
    "tiled": (".tmj", as_tiled),
    "godot": (".tscn", as_scene),
    "xsb": (".xsb", as_xsb),
}
# These formats also take the art, and need further files beside their levels.
_COMPANIONS = {"tiled": tiled_companions, "godot": godot_companions}


def formats_for(tiles: Sequence[str]) -> list[str]:
    """The formats that can hold the levels of a problem with these tiles."""
    return [name for name in FORMATS if name != "xsb" or len(xsb_ids(tiles)) == len(tiles)]


def require_format(name: str, tiles: Sequence[str]) -> None:
    if choose("formats", name, FORMATS) not in formats_for(tiles):
        raise UserError(
            f"formats=xsb is for Sokoban's tiles ({', '.join(XSB_SIGNS)}), "
            f"but this problem has {', '.join(tiles)}. Choose another format."
        )


def files_of(levels: Iterable[tuple[str, Array]], name: str, art: Art) -> Iterator[tuple[str, bytes]]:
    """The path and the content of each file that holds these levels in the format `name`.

    A level comes with the stem of its file's name.
    """
    suffix, text_of = FORMATS[name]
    further = (art,) if name in _COMPANIONS else ()
    for stem, level in levels:
        yield f"{stem}{suffix}", text_of(level, art.tiles, *further).encode()
    if name in _COMPANIONS:
        yield from _COMPANIONS[name](art).items()
