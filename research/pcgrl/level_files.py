"""Levels as text grids, CSV and Tiled JSON maps."""

import csv
import json
from collections.abc import Sequence
from functools import reduce
from pathlib import Path
from string import ascii_lowercase, punctuation
from typing import Any

import numpy as np

from research.errors import UserError
from research.pcgrl.drawing import TILE_PIXELS
from research.pcgrl.rules import FREE, MAX_SIDE
from research.rows import Array

FREE_SYMBOL = "?"
SEPARATORS = ",;\t"
MAX_FILE_BYTES = 16_000_000
TILESET_IMAGE = "tiles.png"
_SYMBOLS = {
    "empty": ".",
    "solid": "#",
    "player": "@",
    "crate": "$",
    "spider": "x",
    "spike": "^",
    "diamond": "*",
}
_TILED_FLIP_BITS = 0xF000_0000


def symbols(tiles: Sequence[str]) -> list[str]:
    """One character for each tile: a customary sign, or else the first letter of its name that is free."""
    chosen: list[str] = []
    taken = {FREE_SYMBOL, *SEPARATORS, '"', *(_SYMBOLS[name] for name in tiles if name in _SYMBOLS)}
    spare = ascii_lowercase + punctuation + "àáâãäåæçèéêëìíîï"
    for name in tiles:
        letters = [letter for letter in name.lower() if letter in ascii_lowercase]
        chosen.append(_SYMBOLS.get(name) or next(c for c in [*letters, *spare] if c not in taken))
        taken.add(chosen[-1])
    return chosen


def as_text(level: Array, tiles: Sequence[str]) -> str:
    return "".join("".join(row) + "\n" for row in np.array(symbols(tiles))[level])


def as_csv(level: Array, tiles: Sequence[str]) -> str:
    return "".join(",".join(map(str, row)) + "\n" for row in level.tolist())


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


# By name: the file's suffix, and its text.
FORMATS = {"text": (".txt", as_text), "csv": (".csv", as_csv), "tiled": (".tmj", as_tiled)}


def read_level(path: Path, tiles: Sequence[str], *, allow_free: bool = False) -> Array:
    """Rows of tile ids. With `allow_free`, a `?` or a blank cell of a Tiled map gives `FREE`."""
    try:
        with path.open("rb") as file:
            data = file.read(MAX_FILE_BYTES + 1)
        if len(data) > MAX_FILE_BYTES:
            raise UserError(f"{path} is over {MAX_FILE_BYTES // 10**6} MB, which is too large for a level.")
        text = data.decode("utf-8-sig")
    except OSError as error:
        raise UserError(f"{path} cannot be read: {error.strerror}.") from None
    except UnicodeDecodeError:
        raise UserError(f"{path} is not UTF-8 text. Save it with that encoding.") from None
    is_tiled = path.suffix.lower() in (".tmj", ".json")
    rows = _tiled_rows(path, text) if is_tiled else _grid_rows(path, text)
    return _as_level(path, rows, tiles, allow_free)


def _grid_rows(path: Path, text: str) -> dict[str, list[str]]:
    """The cells of each line that is not blank, by where the line is."""
    lines = {
        f"line {number}": line.strip()
        for number, line in enumerate(text.splitlines(), start=1)
        if line.strip(SEPARATORS + ' "').strip() and not line.lower().startswith("sep=")
    }
    # No sign is a separator, so the first of them that occurs anywhere is the one in use.
    body = "\n".join(lines.values())
    separator = next((mark for mark in SEPARATORS + " " if mark in body), None)
    if separator is None and path.suffix.lower() != ".csv":
        return {where: list(line) for where, line in lines.items()}
    try:
        trimmed = (line.rstrip(SEPARATORS + " ") for line in lines.values())
        rows = csv.reader(trimmed, delimiter=separator or ",", skipinitialspace=True, strict=True)
        return {where: [cell.strip() for cell in row] for where, row in zip(lines, rows, strict=False)}
    except csv.Error as error:
        raise UserError(f"{path} is not a table: {error}.") from None


def _tiled_rows(path: Path, text: str) -> dict[str, list[str]]:
    """Tile layers are laid over each other. A tile goes by its class, or else by its number."""
    try:
        tiled: Any = json.loads(text)
        layers = [
            layer for layer in tiled["layers"] if layer["type"] == "tilelayer" and layer.get("visible", True)
        ]
        if tiled.get("infinite") or not all(isinstance(layer["data"], list) for layer in layers):
            raise UserError(
                f"{path}: in Tiled's map properties, untick Infinite and set the layer format to CSV."
            )
        tilesets = sorted(tiled["tilesets"], key=lambda tileset: tileset["firstgid"])
        names = {
            tileset["firstgid"] + tile["id"]: tile.get("type") or tile.get("class")
            for tileset in tilesets
            for tile in tileset.get("tiles", ())
        }
        stacked = np.array([layer["data"] for layer in layers], np.int64) & ~_TILED_FLIP_BITS
        top = reduce(lambda below, above: np.where(above, above, below), stacked)
        first = tilesets[0]["firstgid"]
        return {
            f"row {number}": [str(names.get(gid) or (gid - first if gid else FREE_SYMBOL)) for gid in row]
            for number, row in enumerate(top.reshape(tiled["height"], tiled["width"]).tolist(), start=1)
        }
    except UserError:
        raise
    except (ValueError, LookupError, TypeError, AttributeError, OverflowError, RecursionError) as error:
        raise UserError(
            f"{path} is not a Tiled JSON map with a tile layer ({type(error).__name__}: {error})."
        ) from None


def _spelling(cell: str) -> str:
    """Spreadsheets and NumPy write the id 2 as 2.0 or 2.000e+00."""
    try:
        return repr(float(cell)).removesuffix(".0")
    except ValueError:
        return cell.lower()


def _as_level(path: Path, rows: dict[str, list[str]], tiles: Sequence[str], allow_free: bool) -> Array:
    if not rows:
        raise UserError(f"{path} holds no level.")
    (first_place, first_row), signs = next(iter(rows.items())), symbols(tiles)
    if max(len(rows), len(first_row)) > MAX_SIDE:
        raise UserError(f"{path} is {len(first_row)}x{len(rows)}. Maps go up to {MAX_SIDE}x{MAX_SIDE}.")
    meanings = {FREE_SYMBOL: FREE} if allow_free else {}
    for tile, (name, sign) in enumerate(zip(tiles, signs, strict=True)):
        meanings |= dict.fromkeys((sign, name.lower(), str(tile)), tile)
    level = []
    for place, row in rows.items():
        if len(row) != len(first_row):
            raise UserError(
                f"{path}, {place} has {len(row)} cells, but {first_place} has {len(first_row)}. "
                "Make all rows the same length."
            )
        for column, cell in enumerate(row, start=1):
            if _spelling(cell) not in meanings:
                legend = ", ".join(f"{sign} {name}" for sign, name in zip(signs, tiles, strict=True))
                raise UserError(
                    f"{path}, {place}, column {column}: {cell!r:.40} is not a tile.\n"
                    f"Use a sign, name or id: {legend}{f', {FREE_SYMBOL} not pinned' * allow_free}."
                )
        level.append([meanings[_spelling(cell)] for cell in row])
    return np.array(level, np.int8)
