"""Tiled's tilesets: their tiles' classes, pictures, collision shapes and terrains."""

import math
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np
from PIL import Image, ImageColor, ImageOps

from research.core.errors import UserError
from research.pcgrl.level_files.links import linked
from research.pcgrl.level_files.tiled.nodes import (
    Node,
    TiledFile,
    attributes,
    child,
    children,
    class_of,
    image_of,
    is_on,
)

Point = tuple[float, float]
Size = tuple[int, int]

# The top four bits of a global id say how the tile is flipped. The diagonal flip is made first.
GID_BITS = 0x0FFF_FFFF
FLIP_X = 1 << 31
FLIP_Y = 1 << 30
FLIP_DIAGONAL = 1 << 29
MAX_CELL_PIXELS = 1024
ELLIPSE_CORNERS = 16
_TURNS = (0, FLIP_DIAGONAL | FLIP_X, FLIP_X | FLIP_Y, FLIP_DIAGONAL | FLIP_Y)


@dataclass(frozen=True, eq=False)
class TerrainSet:
    """What Tiled's files call a Wang set. Its colours count from 1, and 0 is none."""

    # One of corner, edge and mixed.
    type: str
    names: list[str]
    # By tile, the colour of each side and corner, clockwise from the top.
    tiles: dict[int, tuple[int, ...]]


class Tileset:
    def __init__(self, file: TiledFile, node: Node, cell: Size | None) -> None:
        """Reads the tileset `node` of a file. `cell` is the size of its map's cells, if it has a map."""
        self._file = file
        self._node = node
        self._values = values = attributes(node)
        # The size to which its pictures are stretched, if they are.
        self._fitted = cell if values.get("tilerendersize") == "grid" else None
        self.name = str(values.get("name", ""))
        self.size = int(values.get("tilewidth", 0)), int(values.get("tileheight", 0))
        self.alignment = values.get("objectalignment", "unspecified")
        offset = {} if child(node, "tileoffset") is None else attributes(child(node, "tileoffset"))
        self.offset = float(offset.get("x", 0)), float(offset.get("y", 0))
        entries = {int(attributes(entry)["id"]): entry for entry in children(node, "tile", "tiles")}
        self._entries = dict(sorted(entries.items()))
        classes = {tile: class_of(attributes(entry)) for tile, entry in self._entries.items()}
        self.classes = {tile: name for tile, name in classes.items() if name}
        self._pictures: dict[int, Image.Image | None] = {}

    def picture_names(self) -> Iterator[str]:
        for node in (self._node, *self._entries.values()):
            if image := image_of(node):
                yield linked(self._file.name, image[0])

    def has(self, tile: int) -> bool:
        return tile in self._entries or tile < int(self._values.get("tilecount", GID_BITS))

    def probability(self, tile: int) -> float:
        return float(attributes(self._entries.get(tile, {})).get("probability", 1))

    def grid(self) -> tuple[list[int], int]:
        """The tiles' ids, and the columns of their sheet. A collection of pictures has no columns."""
        image = image_of(self._node)
        if image is None:
            return list(self._entries), 0
        sheet = self._file.files.picture(linked(self._file.name, image[0]))
        margin, spacing = self._gaps
        columns, rows = (
            (side - margin + spacing) // (own + spacing)
            for side, own in zip(sheet.size, self.size, strict=True)
        )
        return list(range(columns * rows)), columns

    def picture(self, tile: int) -> Image.Image | None:
        """A tile's picture as large as it is painted, if it can be had."""
        if tile not in self._pictures:
            picture = None
            with suppress(UserError):
                picture = self.require_picture(tile)
            self._pictures[tile] = picture
        return self._pictures[tile]

    def require_picture(self, tile: int) -> Image.Image:
        with self._file.refusing_damage():
            picture = self._cut_out(tile)
        if self._fitted is None:
            return picture
        fit = ImageOps.pad if self._values.get("fillmode") == "preserve-aspect-fit" else Image.Image.resize
        return fit(picture, self._fitted, Image.Resampling.NEAREST)

    def size_of(self, tile: int) -> Size:
        """A tile's own size. Its picture is opened only if the tileset does not say."""
        entry = self._entries.get(tile, {})
        if image_of(entry) is None:
            return self.size
        values = attributes(entry)
        whole = attributes(child(entry, "image")) if self._file.is_xml else {}
        width, height = (
            values.get(side) or whole.get(side) or values.get(f"image{side}") for side in ("width", "height")
        )
        return (int(width), int(height)) if width and height else self._cut_out(tile).size

    def shapes(self, tile: int) -> list[list[Point]]:
        """A tile's collision shapes as polygons, from the top left corner of its painted picture."""
        group = child(self._entries.get(tile, {}), "objectgroup")
        if group is None:
            return []
        with self._file.refusing_damage():
            scale = np.divide(self._fitted, self.size_of(tile)) if self._fitted else np.ones(2)
            outlines = map(_outline, children(group, "object", "objects"))
            return [[(x * scale[0], y * scale[1]) for x, y in outline] for outline in outlines if outline]

    @cached_property
    def terrain_sets(self) -> list[TerrainSet]:
        """The terrains, in the form that Tiled has saved since 1.5."""
        sets = []
        with self._file.refusing_damage():
            for node in children(self._node, "wangsets/wangset", "wangsets"):
                if "type" not in attributes(node):
                    continue
                names = [
                    str(attributes(entry).get("name", "")) for entry in children(node, "wangcolor", "colors")
                ]
                tiles = {}
                for values in map(attributes, children(node, "wangtile", "wangtiles")):
                    colours = values["wangid"].split(",") if self._file.is_xml else values["wangid"]
                    tiles[int(values["tileid"])] = tuple(map(int, colours))
                if any(len(colours) != 8 or max(colours) > len(names) for colours in tiles.values()):
                    raise ValueError("a tile of a terrain does not have eight of its colours")
                sets.append(TerrainSet(attributes(node)["type"], names, tiles))
        return sets

    @cached_property
    def allowed_flips(self) -> list[int]:
        """The ways in which a terrain may flip and turn these tiles."""
        node = child(self._node, "transformations")
        allowed = {key for key, value in ({} if node is None else attributes(node)).items() if is_on(value)}
        mirrors = {
            x | y for x in (0, FLIP_X * ("hflip" in allowed)) for y in (0, FLIP_Y * ("vflip" in allowed))
        }
        return sorted(
            {turn ^ mirror for turn in (_TURNS if "rotate" in allowed else [0]) for mirror in mirrors}
        )

    @property
    def _gaps(self) -> tuple[int, int]:
        return int(self._values.get("margin", 0)), int(self._values.get("spacing", 0))

    def _cut_out(self, tile: int) -> Image.Image:
        path = self._file.path
        entry = self._entries.get(tile, {})
        image = image_of(entry) or image_of(self._node)
        if image is None:
            raise UserError(f"{path} has no picture for its tile {tile}.")
        source, colour_key = image
        sheet = self._file.files.picture(linked(self._file.name, source))
        if image_of(entry):
            values = attributes(entry)
            left, top = int(values.get("x", 0)), int(values.get("y", 0))
            width, height = int(values.get("width", sheet.width)), int(values.get("height", sheet.height))
        else:
            width, height = int(self._values["tilewidth"]), int(self._values["tileheight"])
            if not 1 <= min(width, height) <= max(width, height) <= MAX_CELL_PIXELS:
                raise UserError(
                    f"{path} has tiles of {width}x{height}. They go up to {MAX_CELL_PIXELS} pixels."
                )
            margin, spacing = self._gaps
            row, column = divmod(tile, (sheet.width - margin + spacing) // (width + spacing))
            left, top = margin + column * (width + spacing), margin + row * (height + spacing)
        if min(width, height) < 1 or left + width > sheet.width or top + height > sheet.height:
            raise UserError(f"{path}: tile {tile} lies outside {source}. Save the tileset again in Tiled.")
        return without_colour(sheet.crop((left, top, left + width, top + height)), colour_key)


class Tile(NamedTuple):
    tileset: Tileset
    id: int
    # As in a global id.
    flips: int = 0

    @property
    def class_name(self) -> str:
        return self.tileset.classes.get(self.id, "")

    @property
    def picture(self) -> Image.Image | None:
        """Its picture, not yet flipped."""
        return self.tileset.picture(self.id)


class Tilesets:
    """The tilesets of a map or a template. Each is opened on first use, so an unused one may be missing."""

    def __init__(self, file: TiledFile, cell: Size, external: dict[str, Tileset]) -> None:
        """`external` holds those with files of their own, which a map and its templates share."""
        self._file = file
        self._cell = cell
        self._external = external
        entries = children(file.root, "tileset", "tilesets")
        if not file.is_xml and "tileset" in file.root:
            entries = [child(file.root, "tileset")]
        self._entries = {int(attributes(entry)["firstgid"]): entry for entry in entries}
        self.first_gids = sorted(self._entries)
        self._opened: dict[int, Tileset] = {}
        self._tiles: dict[int, Tile] = {}

    def tile(self, gid: int) -> Tile:
        if gid not in self._tiles:
            number = gid & GID_BITS
            earlier = [first_gid for first_gid in self.first_gids if first_gid <= number]
            if not earlier:
                raise UserError(
                    f"{self._file.path} uses tile number {number}, which is in none of its tilesets."
                )
            self._tiles[gid] = Tile(self.open(earlier[-1]), number - earlier[-1], gid - number)
        return self._tiles[gid]

    def gid_of(self, tile: Tile) -> int:
        first_gid = next(first_gid for first_gid, tileset in self.present.items() if tileset is tile.tileset)
        return (first_gid + tile.id) | tile.flips

    @cached_property
    def present(self) -> dict[int, Tileset]:
        """Those that can be opened, by their first global ids."""
        present = {}
        for first_gid in self.first_gids:
            with suppress(UserError):
                present[first_gid] = self.open(first_gid)
        return present

    def sources(self) -> list[str]:
        """The names of the tilesets' own files."""
        values = map(attributes, self._entries.values())
        return [linked(self._file.name, entry["source"]) for entry in values if "source" in entry]

    def open(self, first_gid: int) -> Tileset:
        if first_gid not in self._opened:
            entry = self._entries[first_gid]
            source = attributes(entry).get("source")
            self._opened[first_gid] = (
                Tileset(self._file, entry, self._cell)
                if source is None
                else self.open_file(linked(self._file.name, source))
            )
        return self._opened[first_gid]

    def open_file(self, name: str) -> Tileset:
        if name not in self._external:
            file = TiledFile(self._file.files, name, "tileset")
            with file.refusing_damage():
                self._external[name] = Tileset(file, file.root, self._cell)
        return self._external[name]


def without_colour(picture: Image.Image, colour: str | None) -> Image.Image:
    """An RGBA picture in which one colour has become transparent."""
    if not colour:
        return picture
    pixels = np.array(picture)
    pixels[(pixels[..., :3] == ImageColor.getrgb(f"#{colour[-6:]}")).all(axis=2)] = 0
    return Image.fromarray(pixels)


def turned(point: Point, degrees: float) -> Point:
    """A point turned clockwise around the origin."""
    sine, cosine = math.sin(math.radians(degrees)), math.cos(math.radians(degrees))
    return point[0] * cosine - point[1] * sine, point[0] * sine + point[1] * cosine


def _outline(shape: Node) -> list[Point]:
    """A shape as a polygon, or nothing if it has no area."""
    values = attributes(shape)
    x, y, width, height, degrees = (
        float(values.get(key, 0)) for key in ("x", "y", "width", "height", "rotation")
    )
    polygon = child(shape, "polygon")
    points: list[Point]
    if isinstance(polygon, list):
        points = [(float(point["x"]), float(point["y"])) for point in polygon]
    elif polygon is not None:
        pairs = (pair.split(",") for pair in polygon.attrib["points"].split())
        points = [(float(across), float(down)) for across, down in pairs]
    elif not width or not height:
        return []
    elif child(shape, "ellipse") in (None, False):
        points = [(0, 0), (width, 0), (width, height), (0, height)]
    else:
        rim = (turned((0.5, 0), 360 * corner / ELLIPSE_CORNERS) for corner in range(ELLIPSE_CORNERS))
        points = [((0.5 + across) * width, (0.5 + down) * height) for across, down in rim]
    return [(x + across, y + down) for across, down in (turned(point, degrees) for point in points)]
