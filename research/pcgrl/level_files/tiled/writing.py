"""Writing a level as a Tiled JSON map."""

import json
from collections.abc import Sequence

from research.pcgrl.drawing import TILE_PIXELS
from research.rows import Array

TILESET_IMAGE = "tiles.png"


def as_tiled(level: Array, tiles: Sequence[str]) -> str:
    """A map whose tileset is the picture `TILESET_IMAGE` beside it."""
    height, width = level.shape
    size = {"width": width, "height": height}
    tile_size = {"tilewidth": TILE_PIXELS, "tileheight": TILE_PIXELS}
    layer = {"type": "tilelayer", "id": 1, "name": "level", "x": 0, "y": 0, "opacity": 1, "visible": True}
    tileset = {
        "firstgid": 1,
        "name": "tiles",
        "tilecount": len(tiles),
        "columns": len(tiles),
        "margin": 0,
        "spacing": 0,
    }
    image = {"image": TILESET_IMAGE, "imagewidth": TILE_PIXELS * len(tiles), "imageheight": TILE_PIXELS}
    names = [{"id": tile, "type": name} for tile, name in enumerate(tiles)]
    header = {"type": "map", "version": "1.10", "orientation": "orthogonal", "renderorder": "right-down"}
    return json.dumps(
        {
            **header,
            **size,
            **tile_size,
            "infinite": False,
            "nextlayerid": 2,
            "nextobjectid": 1,
            "layers": [{**layer, **size, "data": (level.ravel() + 1).tolist()}],
            "tilesets": [{**tileset, **tile_size, **image, "tiles": names}],
        }
    )
