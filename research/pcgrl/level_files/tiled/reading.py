"""Reading a level from a Tiled map."""

from collections.abc import Sequence
from itertools import product
from pathlib import Path

import numpy as np

from research.core.errors import UserError
from research.core.rows import Array
from research.pcgrl.level_files.legend import Legend
from research.pcgrl.level_files.tiled.canvas import Canvas, Cell, MapLayer, cell_name, walk_layers
from research.pcgrl.level_files.tiled.documents import parse_document, refusing_damage, type_of_layer
from research.pcgrl.problem import Palette
from research.pcgrl.rules import FREE


def layer_names(path: Path, text: str) -> list[str]:
    """The names of a map's layers and groups, each also in full, such as `decor/trees`."""
    with refusing_damage(path, text, "map"):
        layers = walk_layers(MapLayer(parse_document(text, "map")))
        return [name for layer in layers for name in (layer.name, layer.full_name)]


def read_map(path: Path, text: str, legend: Legend, ignore_layers: Sequence[str]) -> Array:
    with refusing_damage(path, text, "map"):
        document = parse_document(text, "map")
        canvas = Canvas(path, document, legend)
        _require_readable_grid(canvas, legend)
        for layer in walk_layers(MapLayer(document), ignore_layers):
            if not layer.visible:
                continue
            layer_type = type_of_layer(layer.raw)
            if layer_type == "tilelayer":
                canvas.draw_tiles(layer)
            elif layer_type == "objectgroup":
                canvas.draw_objects(layer)
            elif layer_type not in ("group", "imagelayer"):
                raise ValueError(f"layer {layer.full_name!r} is of the unknown type {layer_type!r}")
        return _as_level(canvas, legend)


def _require_readable_grid(canvas: Canvas, legend: Legend) -> None:
    if canvas.orientation not in ("orthogonal", "isometric"):
        raise UserError(
            f"{canvas.path} is {canvas.orientation}, so its cells have other neighbours than a level's. "
            "Draw it on an orthogonal map."
        )
    if canvas.infinite and legend.allow_free:
        raise UserError(
            f"{canvas.path} is infinite, so it does not say how far the free cells around its pins reach. "
            "In Tiled's map properties, untick Infinite, then resize the map."
        )
    if not canvas.infinite:
        legend.require_size(canvas.path, canvas.width, canvas.height)


def _extent(canvas: Canvas, legend: Legend) -> tuple[range, range]:
    """The level's rows and columns. An infinite map ends where its drawing does."""
    if not canvas.marks:
        raise UserError(f"{canvas.path} holds no level: nothing is drawn on the layers that are read.")
    if not canvas.infinite:
        return range(canvas.height), range(canvas.width)
    drawn_rows, drawn_columns = zip(*canvas.marks, strict=True)
    rows = range(min(drawn_rows), max(drawn_rows) + 1)
    columns = range(min(drawn_columns), max(drawn_columns) + 1)
    legend.require_size(canvas.path, len(columns), len(rows))
    return rows, columns


def _as_level(canvas: Canvas, legend: Legend) -> Array:
    rows, columns = _extent(canvas, legend)
    tiles = [_tile_at(canvas, cell, legend) for cell in product(rows, columns)]
    _refuse_mixed_tilesets(canvas)
    return np.array(tiles, np.int8).reshape(len(rows), len(columns))


def _tile_at(canvas: Canvas, cell: Cell, legend: Legend) -> int:
    mark = canvas.marks.get(cell)
    if mark is None and legend.allow_free:
        return FREE
    if mark is None and isinstance(legend.tiles, Palette):
        return legend.tiles.floor
    if mark is None:
        raise UserError(
            f"{canvas.path}, {cell_name(cell)} is blank on the layers that are read. "
            "Paint every cell: only a map of pins may have blank ones."
        )
    is_id = mark.tile is not None and mark.tile.goes_by_place and not mark.class_name
    if mark.word is None:
        fault = f"{mark.tile}, at {cell_name(cell)}, has no class"
    elif (tile := legend.tile_of(mark.word) if is_id else legend.tile_of_class(mark.word)) is not None:
        return tile
    elif is_id:
        fault = f"{mark.tile}, at {cell_name(cell)}, has no class, and ids end at {len(legend.tiles) - 1}"
    else:
        fault = f"the class {mark.word!r:.40}, at {cell_name(cell)}, is not a tile"
    raise canvas.refusal(mark.layer, fault, f"Give it one of the classes {', '.join(legend.tiles)}")


def _refuse_mixed_tilesets(canvas: Canvas) -> None:
    """Refuses a tileset without classes beside one with them, since it may be mere decoration."""
    tiles = [(mark.tile, mark.layer) for mark in canvas.marks.values() if mark.tile and not mark.class_name]
    by_place = [(tile, layer) for tile, layer in tiles if tile.goes_by_place]
    if 0 < len(by_place) < len(tiles):
        tile, layer = by_place[0]
        fault = f"tileset {tile.tileset.name!r} has no classes, though the map's other tiles do"
        raise canvas.refusal(layer, fault, "Give its tiles classes")
