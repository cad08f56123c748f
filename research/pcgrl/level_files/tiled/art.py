"""Reading the user's art from a Tiled tileset."""

import io
import os
from dataclasses import dataclass
from pathlib import Path
from typing import Any
from xml.etree.ElementTree import Element

import numpy as np
from PIL import Image, ImageColor, ImageOps

from research.core.errors import UserError
from research.pcgrl.art import CustomArt, CustomTileset
from research.pcgrl.level_files.legend import Legend, read_bytes, read_text
from research.pcgrl.level_files.tiled.documents import (
    Node,
    attributes,
    children,
    parse_document,
    refusing_damage,
)
from research.pcgrl.rules import Rules

MAX_CELL_PIXELS = 1024
MAX_IMAGE_PIXELS = 8192**2
MAX_TILESET_BYTES = 256 * 10**6


@dataclass(frozen=True)
class _Picture:
    source: str
    # The colour that stands for transparency, if there is one.
    colour_key: str | None


def read_art(path: Path, rules: Rules) -> CustomArt:
    """Reads a tileset. Each of the problem's tiles looks like the first tile whose class names it."""
    text = read_text(path)
    with refusing_damage(path, text, "tileset"):
        tileset = parse_document(text, "tileset")
        size = int(attributes(tileset)["tilewidth"]), int(attributes(tileset)["tileheight"])
        _require_size(path, size)
        entries = children(tileset, "tile", "tiles")
        chosen = _chosen_entries(path, entries, rules.tiles)
        data = _read_pictures(path, [tileset, *entries])
        sprites = [_sprite(path, tileset, entry, size, data) for entry in chosen]
        ids = [int(attributes(entry)["id"]) for entry in chosen]
    # A collection's own tile size is that of its largest picture, and says nothing of the grid.
    cell = sprites[rules.floor].size
    if attributes(tileset).get("tilerendersize") == "grid":
        keeps_shape = attributes(tileset).get("fillmode") == "preserve-aspect-fit"
        fit = ImageOps.pad if keeps_shape else Image.Image.resize
        sprites = [fit(sprite, cell, Image.Resampling.NEAREST) for sprite in sprites]
    return CustomArt(rules.tiles, cell, sprites=sprites, floor=rules.floor, tileset=_to_copy(path, data, ids))


def _require_size(path: Path, size: tuple[int, int]) -> None:
    if not 1 <= min(size) <= max(size) <= MAX_CELL_PIXELS:
        raise UserError(f"{path} has tiles of {size[0]}x{size[1]}. They go up to {MAX_CELL_PIXELS} pixels.")


def _chosen_entries(path: Path, entries: list[Node], tiles: tuple[str, ...]) -> list[Node]:
    legend = Legend(tiles, allow_free=False)
    by_tile: dict[int | None, Node] = {}
    for entry in sorted(entries, key=lambda entry: int(attributes(entry)["id"])):
        name = attributes(entry).get("class") or attributes(entry).get("type") or ""
        by_tile.setdefault(legend.tile_of_class(name), entry)
    if missing := [name for tile, name in enumerate(tiles) if tile not in by_tile]:
        raise UserError(
            f"{path} has no tile of the class {', '.join(missing)}. "
            "In Tiled, select a tile of the tileset and type the name as its Class."
        )
    return [by_tile[tile] for tile in range(len(tiles))]


def _picture_of(node: Node) -> _Picture | None:
    if not isinstance(node, Element):
        return _Picture(node["image"], node.get("transparentcolor")) if node.get("image") else None
    image = node.find("image")
    return None if image is None else _Picture(image.attrib["source"], image.get("trans"))


def _read_pictures(path: Path, nodes: list[Node]) -> dict[str, bytes]:
    """Reads every picture that the tileset names, since a copy of it needs them all."""
    data = {}
    total = 0
    for source in {picture.source for picture in map(_picture_of, nodes) if picture}:
        data[source] = read_bytes(path.parent / source)
        total += len(data[source])
        if total > MAX_TILESET_BYTES:
            raise UserError(f"The pictures of {path} take over {MAX_TILESET_BYTES // 10**6} MB. Use fewer.")
    return data


def _sprite(
    path: Path, tileset: Node, entry: Node, cell: tuple[int, int], data: dict[str, bytes]
) -> Image.Image:
    picture = _picture_of(entry) or _picture_of(tileset)
    values = attributes(entry)
    if picture is None:
        raise UserError(f"{path} has no picture for its tile {values['id']}.")
    image = _opened(path.parent / picture.source, data[picture.source])
    if _picture_of(entry):
        left, top = int(values.get("x", 0)), int(values.get("y", 0))
        box = (
            left,
            top,
            left + int(values.get("width", image.width)),
            top + int(values.get("height", image.height)),
        )
    else:
        box = _box_in_sheet(attributes(tileset), int(values["id"]), cell, image.width)
    if box[2] > image.width or box[3] > image.height:
        raise UserError(
            f"{path}: tile {values['id']} lies outside {picture.source}. Save the tileset again in Tiled."
        )
    _require_size(path, (box[2] - box[0], box[3] - box[1]))
    pixels = np.array(image.crop(box).convert("RGBA"))
    if picture.colour_key:
        pixels[(pixels[..., :3] == ImageColor.getrgb(f"#{picture.colour_key[-6:]}")).all(axis=2)] = 0
    return Image.fromarray(pixels)


def _box_in_sheet(
    sheet: dict[str, Any], tile: int, cell: tuple[int, int], width: int
) -> tuple[int, int, int, int]:
    margin = int(sheet.get("margin", 0))
    spacing = int(sheet.get("spacing", 0))
    columns = int(sheet.get("columns", 0)) or (width - margin + spacing) // (cell[0] + spacing)
    row, column = divmod(tile, columns)
    left, top = margin + column * (cell[0] + spacing), margin + row * (cell[1] + spacing)
    return left, top, left + cell[0], top + cell[1]


def _opened(path: Path, data: bytes) -> Image.Image:
    try:
        image = Image.open(io.BytesIO(data))
        if image.width * image.height > MAX_IMAGE_PIXELS:
            raise UserError(f"{path} has over {MAX_IMAGE_PIXELS:,} pixels. Use a smaller picture.")
        image.load()
    except (OSError, Image.DecompressionBombError):
        raise UserError(f"{path} is not a picture that can be read. Save it as a PNG.") from None
    return image


def _to_copy(path: Path, data: dict[str, bytes], ids: list[int]) -> CustomTileset:
    """A tileset's files, in their places beside each other, so that a copy needs no change."""
    whole = os.path.abspath(path)  # noqa: PTH100 (Tiled does not follow links either.)
    files = {whole: read_bytes(path)}
    for source, content in data.items():
        if not Path(source).is_absolute():
            files[os.path.normpath(Path(whole).parent / source)] = content
    common = os.path.commonpath([Path(file).parent for file in files])
    names = {file: Path(file).relative_to(common).as_posix() for file in files}
    return CustomTileset(names[whole], {names[file]: content for file, content in files.items()}, ids)
