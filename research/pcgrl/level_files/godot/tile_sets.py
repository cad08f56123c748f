"""Making a Godot `TileSet` from a map's tilesets, with their collisions and terrains."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from functools import lru_cache

import numpy as np
from PIL import ImageColor

from research.core.errors import UserError
from research.media.pictures import png_bytes
from research.pcgrl.art import Art
from research.pcgrl.level_files.godot.art import GodotArt, Place
from research.pcgrl.level_files.godot.values import NAME_LAYER, PEERING_BITS, TERRAIN_MODES, literal, numbers
from research.pcgrl.level_files.tiled.art import blank_map, sheet_from, terrain_colour
from research.pcgrl.level_files.tiled.document import TiledMap
from research.pcgrl.level_files.tiled.tilesets import Size, TerrainSet, Tile, Tileset

TILE_SET = "tiles.tres"
ROLE_LAYER = "role"
_STRING_TYPE = 4


@dataclass(frozen=True)
class TileSet:
    """A `TileSet` as scenes refer to it."""

    path: str
    # By tile without flips.
    places: Mapping[Tile, Place]
    # What has to lie beside the scenes, by name.
    files: Mapping[str, bytes]


def tile_set_files(art: Art) -> Mapping[str, bytes]:
    """`tiles.tres` and its pictures, or nothing if the art is the user's own `TileSet`."""
    return tile_set_of(blank_map(art)).files


@lru_cache(maxsize=4)
def tile_set_of(art: TiledMap) -> TileSet:
    if isinstance(art, GodotArt):
        (tileset,) = art.tilesets()
        return TileSet(art.resource, {Tile(tileset, n): place for n, place in enumerate(art.places)}, {})
    terrains = [terrain for tileset in art.tilesets() for terrain in tileset.terrain_sets]
    places = {}
    files = {}
    textures = []
    atlases = []
    sheets = [sheet for tileset in art.tilesets() for sheet in _sheets(tileset)]
    for source, (tiles, size, columns) in enumerate(sheets):
        texture = f"tiles-{source + 1}.png" if source else "tiles.png"
        files[texture] = png_bytes(sheet_from([tile.picture for tile in tiles], size, columns))
        textures.append(f'[ext_resource type="Texture2D" path="{texture}" id="{source + 1}"]')
        atlases += [
            "",
            f'[sub_resource type="TileSetAtlasSource" id="atlas_{source}"]',
            f'texture = ExtResource("{source + 1}")',
            f"texture_region_size = Vector2i{size}",
        ]
        for number, tile in enumerate(tiles):
            y, x = divmod(number, columns)
            places[tile] = Place(source, x, y, 0, texture, (x * size[0], y * size[1], *size))
            lines = [*_looks_and_shapes(tile, size, art), *_terrain_bits(tile, art, terrains)]
            atlases += [f"{x}:{y}/0 = 0", *(f"{x}:{y}/0/{line}" for line in lines)]
    lines = [
        '[gd_resource type="TileSet" format=3]',
        "",
        *textures,
        *atlases,
        "",
        "[resource]",
        f"tile_size = Vector2i{art.canvas.cell}",
        "physics_layer_0/collision_layer = 1",
        "physics_layer_1/collision_layer = 2",
        *_terrain_sets(terrains),
    ]
    for number, name in enumerate((NAME_LAYER, ROLE_LAYER)):
        lines += [
            f'custom_data_layer_{number}/name = "{name}"',
            f"custom_data_layer_{number}/type = {_STRING_TYPE}",
        ]
    lines += [f'sources/{source} = SubResource("atlas_{source}")' for source in range(len(sheets))]
    return TileSet(TILE_SET, places, {TILE_SET: ("\n".join(lines) + "\n").encode(), **files})


def _sheets(tileset: Tileset) -> Iterator[tuple[list[Tile], Size, int]]:
    """The tiles of each atlas, with their size and its columns. Each picture of a collection is one."""
    try:
        ids, columns = tileset.grid()
    except UserError:
        return  # The user was told of that picture when the map was opened.
    tiles = [Tile(tileset, number) for number in ids]
    for sheet in [tiles] if columns and tiles else [[tile] for tile in tiles]:
        if (picture := sheet[0].picture) is not None:
            yield sheet, picture.size, columns or 1


def _looks_and_shapes(tile: Tile, size: Size, art: TiledMap) -> Iterator[str]:
    half_cell = np.divide(art.canvas.cell, 2)
    # From the cell's middle. Godot centres a picture there, where Tiled stands it in the bottom left corner.
    top_left = half_cell * (-1, 1) - (0, size[1]) + tile.tileset.offset
    origin = np.round(-top_left - np.divide(size, 2)).astype(int)
    if origin.any():
        yield f"texture_origin = {numbers('Vector2i', origin.tolist())}"
    if (probability := tile.tileset.probability(tile.id)) != 1:
        yield f"probability = {probability}"
    meaning = art.reading.meaning_of(tile)
    is_platform = meaning is not None and art.roles[meaning] == "platform"
    polygons = [top_left + shape for shape in tile.tileset.shapes(tile.id) if len(shape) > 2]
    is_solid = is_platform or meaning in art.walls
    # The shape of a ladder or of spikes is there to be touched, and must not bar a route that was judged.
    layer = "physics_layer_0" if is_solid or meaning in (None, art.floor) else "physics_layer_1"
    if not polygons and is_solid:
        polygons = [half_cell * [(-1, -1), (1, -1), (1, 1), (-1, 1)]]
    for number, polygon in enumerate(polygons):
        yield f"{layer}/polygon_{number}/points = {numbers('PackedVector2Array', polygon.flat)}"
        if is_platform:
            yield f"{layer}/polygon_{number}/one_way = true"
    if meaning is not None:
        yield f"custom_data_0 = {literal(art.tiles[meaning])}"
        if art.roles[meaning] != "none":
            yield f"custom_data_1 = {literal(art.roles[meaning])}"


def _terrain_bits(tile: Tile, art: TiledMap, terrains: list[TerrainSet]) -> Iterator[str]:
    tiler = art.habits.autotiler(tile)
    if tiler is None:
        return
    colours = tiler.colours[tile.id]
    yield f"terrain_set = {terrains.index(tiler.terrain)}"
    if middle := tiler.own_colour(tile) or max(colours):
        yield f"terrain = {middle - 1}"
    for bit, colour in zip(PEERING_BITS, colours, strict=True):
        if colour and tiler.terrain.type != ("edge" if bit.endswith("corner") else "corner"):
            yield f"terrains_peering_bit/{bit} = {colour - 1}"


def _terrain_sets(terrains: list[TerrainSet]) -> Iterator[str]:
    for number, terrain in enumerate(terrains):
        yield f"terrain_set_{number}/mode = {TERRAIN_MODES.index(terrain.type)}"
        for index, name in enumerate(terrain.names):
            colour = np.divide([*ImageColor.getrgb(terrain_colour(index)), 255], 255)
            yield f"terrain_set_{number}/terrain_{index}/name = {literal(name)}"
            yield f"terrain_set_{number}/terrain_{index}/color = {numbers('Color', colour)}"
