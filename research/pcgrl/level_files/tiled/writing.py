"""Writing a level as a Tiled JSON map."""

import json
from collections.abc import Sequence
from typing import Any

import numpy as np

from research.core.rows import Array
from research.media.pictures import png_bytes
from research.pcgrl.art import Art, CustomArt

TILESET_IMAGE = "tiles.png"
CUSTOM_TILESET_FOLDER = "tileset"


def as_tiled(level: Array, tiles: Sequence[str], art: Art | None = None) -> str:
    """Writes a map, which needs `tiled_companions` beside it: `TILESET_IMAGE` for the built-in art."""
    art = art or Art(tiles if isinstance(tiles, tuple) else tuple(tiles))
    if isinstance(art, CustomArt):
        ids = np.array(art.tileset.ids)
        tileset = {"source": f"{CUSTOM_TILESET_FOLDER}/{art.tileset.name}"}
    else:
        ids = np.arange(len(tiles))
        tileset = _embedded_tileset(art)
    height, width = level.shape
    size = {"width": width, "height": height}
    shown = {"floor": art.ground_under(level), "level": level}
    layers = [
        {"type": "tilelayer", "name": name, "x": 0, "y": 0, "opacity": 1, "visible": True}
        | size
        | {"data": (ids[cells.ravel()] + 1).tolist()}
        for name, cells in shown.items()
        if cells is not None
    ]
    header = {"type": "map", "version": "1.10", "orientation": "orthogonal", "renderorder": "right-down"}
    return json.dumps(
        {
            **header,
            **size,
            **_tile_size(art),
            "infinite": False,
            "nextlayerid": len(layers) + 1,
            "nextobjectid": 1,
            "layers": [{"id": number, **layer} for number, layer in enumerate(layers, start=1)],
            "tilesets": [{"firstgid": 1, **tileset}],
        }
    )


def tiled_companions(art: Art) -> dict[str, bytes]:
    if isinstance(art, CustomArt):
        return {f"{CUSTOM_TILESET_FOLDER}/{name}": data for name, data in art.tileset.files.items()}
    return {TILESET_IMAGE: png_bytes(art.strip())}


def _tile_size(art: Art) -> dict[str, int]:
    return {"tilewidth": art.cell[0], "tileheight": art.cell[1]}


def _embedded_tileset(art: Art) -> dict[str, Any]:
    count = len(art.tiles)
    return {
        "name": "tiles",
        "tilecount": count,
        "columns": count,
        "margin": 0,
        "spacing": 0,
        **_tile_size(art),
        "image": TILESET_IMAGE,
        "imagewidth": art.cell[0] * count,
        "imageheight": art.cell[1],
        "tiles": [{"id": tile, "type": name} for tile, name in enumerate(art.tiles)],
    }
