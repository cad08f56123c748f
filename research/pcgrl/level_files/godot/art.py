"""Reading the user's art from a Godot `TileSet`."""

import json
import re
from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

from PIL import Image

from research.core.errors import UserError, warn
from research.pcgrl.art import Art
from research.pcgrl.level_files.godot.values import (
    NAME_LAYER,
    PEERING_BITS,
    RESOURCE_PREFIX,
    TERRAIN_MODES,
    project_of,
    resource_path,
)
from research.pcgrl.level_files.legend import Legend
from research.pcgrl.level_files.links import Files, linked
from research.pcgrl.level_files.tiled.art import MadeTile, made_files
from research.pcgrl.level_files.tiled.document import TiledMap
from research.pcgrl.level_files.tiled.drawing import resized
from research.pcgrl.level_files.tiled.tilesets import MAX_CELL_PIXELS, TerrainSet

Properties = dict[str, str]

SHEET_COLUMNS = 16
# What Godot leaves out of a file.
_USUAL_SIZE = "Vector2i(16, 16)"
_ZERO = "Vector2i(0, 0)"
_FLIPS = {
    "transpose": Image.Transpose.TRANSPOSE,
    "flip_h": Image.Transpose.FLIP_LEFT_RIGHT,
    "flip_v": Image.Transpose.FLIP_TOP_BOTTOM,
}


@dataclass(frozen=True)
class Place:
    """Where a `TileSet` has a tile, and its picture."""

    source: int
    x: int
    y: int
    alternative: int
    # A path, if the picture is a file, and the left, top, width and height of the tile in it.
    texture: str | None
    region: tuple[int, int, int, int]


class GodotArt(TiledMap):
    """A blank map whose tiles stand for those of the user's `TileSet` that have names."""

    def __init__(self, path: Path, art: Art) -> None:
        self.resource = resource_path(path)
        try:
            found = _TileSetFile(path, art)
        except UserError:
            raise
        except (LookupError, TypeError, ValueError) as error:
            raise UserError(
                f"{path} cannot be read as a TileSet ({error!r:.100}). Save it again in Godot."
            ) from None
        self.places = found.places
        super().__init__(
            made_files(found.tiles, found.terrains, found.cell, SHEET_COLUMNS, art), art, is_blank=True
        )


class _TileSetFile:
    def __init__(self, path: Path, art: Art) -> None:
        self._path = path
        self._art = art
        self._legend = Legend(art.tiles, allow_free=False)
        self._files = Files.on_disk(path)
        self._sections = _sections(path, self._files.text(self._files.name, "TileSet"))
        self._values = values = self._sections["resource", ""]
        self.cell = _pair(values.get("tile_size", _USUAL_SIZE))
        if values.get("tile_shape", "0") != "0":
            raise UserError(f"{path} does not have square tiles. Use a TileSet whose Tile Shape is Square.")
        if not 1 <= min(self.cell) <= max(self.cell) <= MAX_CELL_PIXELS:
            raise UserError(
                f"{path} has tiles of {self.cell[0]}x{self.cell[1]}. They go up to {MAX_CELL_PIXELS} pixels."
            )
        self.terrains = [
            TerrainSet(
                TERRAIN_MODES[int(mode)],
                list(map(_text, _numbered(values, f"terrain_set_{n}/terrain_", "/name").values())),
                {},
            )
            for n, mode in _numbered(values, "terrain_set_", "/mode").items()
        ]
        self.places: list[Place] = []
        self.tiles: list[MadeTile] = []
        self._faults: set[str] = set()
        self._take_named_tiles()
        for fault in sorted(self._faults):
            warn(fault)

    def _take_named_tiles(self) -> None:
        every = list(self._every_tile())
        # A name on one tile of a terrain counts for the others too.
        by_terrain = {
            _terrain_of(data): meaning for _, data in every if (meaning := self._meaning_of(data)) is not None
        }
        by_terrain.pop(None, None)
        solid = set()
        for place, data in every:
            meaning = self._meaning_of(data)
            if meaning is None and (meaning := by_terrain.get(_terrain_of(data))) is None:
                continue
            if terrain := _terrain_of(data):
                bits = (data.get(f"terrains_peering_bit/{bit}", -1) for bit in PEERING_BITS)
                self.terrains[terrain[0]].tiles[len(self.tiles)] = tuple(int(bit) + 1 for bit in bits)
            if any(key.startswith("physics_layer_") and key.endswith("/points") for key in data):
                solid.add(meaning)
            self.places.append(place)
            self.tiles.append(
                MadeTile(meaning, self._picture(place, data, meaning), float(data.get("probability", 1)))
            )
        art = self._art
        lacking = set(range(len(art.tiles))) - {
            art.floor,
            *art.things,
            *(tile.meaning for tile in self.tiles),
        }
        if lacking or not self.tiles:
            names = ", ".join(art.tiles[tile] for tile in sorted(lacking) or [art.floor])
            raise UserError(
                f"{self._path} has no tile named {names}. "
                f"In Godot, give a terrain that name, or add a custom data layer '{NAME_LAYER}' of the type "
                "String, and type the name there for a tile."
            )
        platforms = {tile for tile, role in enumerate(art.roles) if role == "platform"}
        if passable := [art.tiles[tile] for tile in sorted((art.walls | platforms) - solid)]:
            self._faults.add(
                f"{self._path} gives {', '.join(passable)} no collision shape, so it stops nobody."
            )

    def _every_tile(self) -> Iterator[tuple[Place, Properties]]:
        for source, reference in _numbered(self._values, "sources/", "").items():
            atlas = self._sections.get(("sub_resource", _id_in(reference)), {})
            texture = self._sections.get(("ext_resource", _id_in(atlas.get("texture", ""))), {}).get("path")
            if texture is not None:
                texture = _as_resource(texture, self._path)
            margins, gaps = _pair(atlas.get("margins", _ZERO)), _pair(atlas.get("separation", _ZERO))
            size = _pair(atlas.get("texture_region_size", _USUAL_SIZE))
            tiles: dict[tuple[int, int, int], Properties] = defaultdict(dict)
            for key, value in atlas.items():
                if match := re.fullmatch(r"(\d+):(\d+)/(\d+)/(.+)", key):
                    tiles[int(match[1]), int(match[2]), int(match[3])][match[4]] = value
            for (x, y, alternative), data in tiles.items():
                spans = _pair(atlas.get(f"{x}:{y}/size_in_atlas", "Vector2i(1, 1)"))
                left, top = (margins[n] + at * (size[n] + gaps[n]) for n, at in enumerate((x, y)))
                width, height = (span * (size[n] + gaps[n]) - gaps[n] for n, span in enumerate(spans))
                yield Place(source, x, y, alternative, texture, (left, top, width, height)), data

    def _meaning_of(self, data: Properties) -> int | None:
        layers = _numbered(self._values, "custom_data_layer_", "/name")
        names = [
            _text(data.get(f"custom_data_{n}", '""'))
            for n, name in layers.items()
            if _text(name).lower() == NAME_LAYER
        ]
        if terrain := _terrain_of(data):
            names.append(self.terrains[terrain[0]].names[terrain[1]])
        meanings = (self._legend.tile_of_class(name) for name in names if name)
        return next((meaning for meaning in meanings if meaning is not None), None)

    def _picture(self, place: Place, data: Properties, meaning: int) -> Image.Image:
        try:
            if place.texture is None:
                raise UserError(f"{self._path} has a texture that is no file of its own.")
            file = project_of(self._path) / place.texture.removeprefix(RESOURCE_PREFIX)
            sheet = self._files.picture(file.as_posix())
        except UserError as error:
            self._faults.add(f"{error} Scenes use it all the same, but pictures show the built-in art.")
            return resized(self._art.cutout(meaning), self.cell)
        left, top, width, height = place.region
        picture = sheet.crop((left, top, left + width, top + height))
        for key, transposition in _FLIPS.items():
            if data.get(key) == "true":
                picture = picture.transpose(transposition)
        return resized(picture, self.cell)


def _sections(path: Path, text: str) -> dict[tuple[str, str], Properties]:
    """The properties under each heading, by its sort and its id. An external resource has its `path`."""
    if not re.match(r'\W*gd_resource type="TileSet"[^\n]* format=[34]', text):
        raise UserError(
            f"{path} is not a TileSet of Godot 4. In the inspector, save your TileSet as a .tres file."
        )
    sections: dict[tuple[str, str], Properties] = {}
    properties: Properties = {}
    for line in text.splitlines():
        if heading := re.fullmatch(r"\[(\w+)(.*)]\s*", line):
            fields = {
                key: _text(value) for key, value in re.findall(r'(\w+)=("(?:[^"\\]|\\.)*")', heading[2])
            }
            properties = sections[heading[1], fields.get("id", "")] = fields
        else:
            key, _, value = line.partition(" = ")
            properties[key] = value.strip()
    return sections


def _numbered(values: Properties, prefix: str, suffix: str) -> dict[int, str]:
    """The properties that differ by a number in their names, in its order."""
    matches = ((re.fullmatch(rf"{prefix}(\d+){suffix}", key), value) for key, value in values.items())
    return dict(sorted((int(match[1]), value) for match, value in matches if match))


def _terrain_of(data: Properties) -> tuple[int, int] | None:
    """A tile's terrain set and terrain."""
    place = int(data.get("terrain_set", -1)), int(data.get("terrain", -1))
    return place if min(place) >= 0 else None


def _as_resource(path: str, referrer: Path) -> str:
    if path.startswith(RESOURCE_PREFIX):
        return path
    return RESOURCE_PREFIX + linked(resource_path(referrer).removeprefix(RESOURCE_PREFIX), path)


def _id_in(reference: str) -> str:
    """The id in `SubResource("id")`."""
    return reference.partition('"')[2].removesuffix('")')


def _text(value: str) -> str:
    return str(json.loads(value.removeprefix("&").replace("\\'", "'")))


def _pair(value: str) -> tuple[int, int]:
    x, y = value.removeprefix("Vector2i(").removesuffix(")").split(",")
    return int(x), int(y)
