"""Blank maps on which new levels are painted: with the user's Tiled tileset, or with one that we make."""

import json
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import lru_cache
from itertools import product
from pathlib import Path
from typing import Any

import numpy as np
from PIL import Image, ImageColor

from research.core.errors import UserError
from research.core.rows import Array
from research.media.pictures import png_bytes
from research.pcgrl.art import GRASS, GRASS_DEPTH, TILE_PIXELS, Art
from research.pcgrl.level_files.legend import Legend
from research.pcgrl.level_files.links import Files
from research.pcgrl.level_files.tiled.document import TiledMap
from research.pcgrl.level_files.tiled.nodes import TiledFile
from research.pcgrl.level_files.tiled.painting import NEW_LAYER
from research.pcgrl.level_files.tiled.tilesets import Size, TerrainSet, Tileset
from research.pcgrl.sprites import GOLDEN_ANGLE

TILESET_IMAGE = "tiles.png"
CUSTOM_TILESET_FOLDER = "tileset"
EDGE_PIXELS = 2
# How much of its brightness a wall keeps at an open side.
EDGE_SHADE = 0.55
# A Sokoban level may start with these, which few tilesets draw.
_ON_TARGET = "-on-target"


@dataclass(frozen=True)
class MadeTile:
    """A tile of a tileset that we make, for the level's tile `meaning`."""

    meaning: int
    picture: Image.Image
    probability: float = 1


def read_art(path: Path, art: Art) -> TiledMap:
    """A blank map with the user's tileset, which needs a tile for each of the problem's."""
    files = Files.on_disk(path)
    file = TiledFile(files, files.name, "tileset")
    with file.refusing_damage():
        tileset = Tileset(file, file.root, None)
        legend = Legend(art.tiles, allow_free=False)
        meanings = {tile: legend.tile_of_class(name) for tile, name in tileset.classes.items()}
        lacking = [name for meaning, name in enumerate(art.tiles) if meaning not in meanings.values()]
        if lacking := [name for name in lacking if not name.endswith(_ON_TARGET)]:
            raise UserError(
                f"{path} has no tile of the class {', '.join(lacking)}. "
                "In Tiled, select a tile of the tileset and type the name as its Class."
            )
        tiles = [
            MadeTile(meaning, tileset.require_picture(tile))
            for tile, meaning in meanings.items()
            if meaning is not None
        ]
        for name in tileset.picture_names():
            files.content(name, "picture")
    # A collection's own tile size is that of its largest picture, and says nothing of the grid.
    cell = next(tile.picture.size for tile in tiles if tile.meaning == art.floor)
    own_path, others = files.laid_out({})
    copies = {
        f"{CUSTOM_TILESET_FOLDER}/{name}": data
        for name, data in {own_path: files.found[files.name], **others}.items()
    }
    entry = {"source": f"{CUSTOM_TILESET_FOLDER}/{own_path}"}
    return TiledMap(_blank_files(entry, cell, tiles, art, files.found | copies), art, is_blank=True)


def blank_map(art: Art) -> TiledMap:
    """The map on which levels in this art are painted."""
    return art if isinstance(art, TiledMap) else _built_in_map(art)


@lru_cache(maxsize=4)
def _built_in_map(art: Art) -> TiledMap:
    """The built-in pictures, where a tile's column in the first row is its id. The walls' edges follow."""
    squares = art.atlas(TILE_PIXELS)
    tiles = [
        MadeTile(meaning, art.cutout(meaning) if meaning in art.things else _as_rgba(square))
        for meaning, square in enumerate(squares)
    ]
    walls = [meaning for meaning, role in enumerate(art.roles) if role == "wall"]
    colours = {}
    for colour, wall in enumerate(walls, start=1):
        for joins in product((True, False), repeat=4):
            colours[wall if all(joins) else len(tiles)] = tuple(
                n for side in joins for n in (colour * side, 0)
            )
            if not all(joins):
                tiles.append(MadeTile(wall, _with_edges(squares[wall], joins, wall in art.grassy_tiles())))
    terrain = TerrainSet("edge", [art.tiles[wall] for wall in walls], colours)
    files = made_files(tiles, [terrain] if walls else [], (TILE_PIXELS, TILE_PIXELS), len(art.tiles), art)
    return TiledMap(files, art, is_blank=True)


def made_files(
    tiles: Sequence[MadeTile], terrains: Sequence[TerrainSet], cell: Size, columns: int, art: Art
) -> Files:
    """A blank map with an embedded tileset of these tiles, whose pictures have the cell's size."""
    sheet = sheet_from([tile.picture for tile in tiles], cell, columns)
    tileset = {
        "name": "tiles",
        "tilecount": columns * (sheet.height // cell[1]),
        "columns": columns,
        "margin": 0,
        "spacing": 0,
        "tilewidth": cell[0],
        "tileheight": cell[1],
        "image": TILESET_IMAGE,
        "imagewidth": sheet.width,
        "imageheight": sheet.height,
        "tiles": [_tile_entry(number, tile, cell, art) for number, tile in enumerate(tiles)],
        "wangsets": list(map(_terrain_entry, terrains)),
    }
    return _blank_files(tileset, cell, tiles, art, {TILESET_IMAGE: png_bytes(sheet)})


def sheet_from(pictures: Sequence[Image.Image | None], size: Size, columns: int) -> Image.Image:
    """Pictures of one size in rows of so many columns."""
    sheet = Image.new("RGBA", (columns * size[0], -(-len(pictures) // columns) * size[1]))
    for number, picture in enumerate(pictures):
        if picture is not None:
            sheet.paste(picture, (number % columns * size[0], number // columns * size[1]))
    return sheet


def _blank_files(
    tileset: dict[str, Any], cell: Size, tiles: Sequence[MadeTile], art: Art, linked: Mapping[str, bytes]
) -> Files:
    """A map of one empty cell. The floor gets a layer of its own if it shows through other terrain."""
    terrain = (tile.picture for tile in tiles if tile.meaning not in {art.floor, *art.things})
    corners = (picture.crop((0, picture.height - cell[1], cell[0], picture.height)) for picture in terrain)
    shows_through = any(np.asarray(corner)[..., -1].min() < 255 for corner in corners)
    size = {"width": 1, "height": 1}
    layers: list[dict[str, Any]] = [
        *(
            {"type": "tilelayer", "name": name, **size, "data": [0]}
            for name in ("floor", "level")[not shows_through :]
        ),
        {"type": "objectgroup", "name": NEW_LAYER, "draworder": "topdown", "objects": []},
    ]
    shown = {"x": 0, "y": 0, "opacity": 1, "visible": True}
    blank = {
        "type": "map",
        "version": "1.10",
        "orientation": "orthogonal",
        "renderorder": "right-down",
        **size,
        "tilewidth": cell[0],
        "tileheight": cell[1],
        "infinite": False,
        "nextlayerid": len(layers) + 1,
        "nextobjectid": 1,
        "layers": [{"id": number, **shown, **layer} for number, layer in enumerate(layers, start=1)],
        "tilesets": [{"firstgid": 1, **tileset}],
    }
    return Files(Path("level.tmj"), json.dumps(blank).encode(), linked.get)


def _tile_entry(number: int, tile: MadeTile, cell: Size, art: Art) -> dict[str, Any]:
    entry: dict[str, Any] = {"id": number, "type": art.tiles[tile.meaning]}
    if tile.probability != 1:
        entry["probability"] = tile.probability
    if tile.meaning in art.walls or art.roles[tile.meaning] == "platform":
        shown = {"name": "", "x": 0, "y": 0, "visible": True}
        box = {"id": 1, "type": "", "width": cell[0], "height": cell[1], "rotation": 0, **shown}
        entry["objectgroup"] = {
            "type": "objectgroup",
            "draworder": "index",
            "opacity": 1,
            "objects": [box],
            **shown,
        }
    return entry


def _terrain_entry(terrain: TerrainSet) -> dict[str, Any]:
    return {
        "name": ", ".join(terrain.names),
        "type": terrain.type,
        "tile": -1,
        "colors": [
            {"name": name, "color": terrain_colour(number), "probability": 1, "tile": -1}
            for number, name in enumerate(terrain.names)
        ],
        "wangtiles": [{"tileid": tile, "wangid": colours} for tile, colours in terrain.tiles.items()],
    }


def terrain_colour(number: int) -> str:
    """The colour in which an editor marks a terrain."""
    return "#" + bytes(ImageColor.getrgb(f"hsl({int(number * GOLDEN_ANGLE) % 360}, 80%, 50%)")).hex()


def _as_rgba(square: Array) -> Image.Image:
    return Image.fromarray(square).convert("RGBA")


def _with_edges(square: Array, joins: Sequence[bool], is_grassy: bool) -> Image.Image:
    """A wall's picture, shaded at the sides where no other wall joins it. They go clockwise from the top."""
    pixels = square.copy()
    if is_grassy and not joins[0]:
        pixels[: round(GRASS_DEPTH * len(pixels))] = GRASS
    is_edge = np.zeros(pixels.shape[:2], bool)
    for side, is_joined in enumerate(joins):
        np.rot90(is_edge, side)[:EDGE_PIXELS] |= not is_joined
    pixels[is_edge] = pixels[is_edge] * EDGE_SHADE
    return _as_rgba(pixels)
