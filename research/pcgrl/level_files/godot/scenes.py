"""Writing a level as a Godot scene that is ready to be played in."""

import json
import re
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from types import MappingProxyType

import numpy as np

from research.core.errors import UserError
from research.core.rows import Array
from research.pcgrl.art import Art
from research.pcgrl.level_files.document import Cell
from research.pcgrl.level_files.godot.art import Place
from research.pcgrl.level_files.godot.tile_sets import tile_set_of
from research.pcgrl.level_files.godot.values import literal, numbers
from research.pcgrl.level_files.legend import Legend
from research.pcgrl.level_files.tiled.art import blank_map
from research.pcgrl.level_files.tiled.canvas import Layer
from research.pcgrl.level_files.tiled.document import TiledMap
from research.pcgrl.level_files.tiled.drawing import Sprite, object_sprite, painted_sprite, shown_objects
from research.pcgrl.level_files.tiled.nodes import properties_of
from research.pcgrl.level_files.tiled.reading import Mark
from research.pcgrl.level_files.tiled.tilesets import FLIP_DIAGONAL, FLIP_X, FLIP_Y, Tile, turned

NO_SCENES: Mapping[str, str] = MappingProxyType({})
THINGS = "Things"
# A comment that holds the level. Godot drops it on saving, so it cannot outlive an edit there.
LEVEL_NOTE = "; level: "
_NEAREST_FILTER = 1
_DATA_VERSION = 0
# Godot keeps a cell's flips in the number of its alternative.
_FLIPS = {FLIP_X: 1 << 12, FLIP_Y: 1 << 13, FLIP_DIAGONAL: 1 << 14}


def as_scene(
    level: Array, tiles: Sequence[str], art: Art | None = None, scenes: Mapping[str, str] = NO_SCENES
) -> str:
    """Writes a scene, which needs `tile_set_files` beside it. `scenes` has paths by tiles' names."""
    document = blank_map(art or Art(tiles))
    with document.canvas.file.refusing_damage():
        return _Scene(level, document, scenes).text()


def read_scene(path: Path, text: str, legend: Legend) -> Array:
    """The level of a scene as we wrote it."""
    note = next((line for line in text.splitlines() if line.startswith(LEVEL_NOTE)), "")
    try:
        stored = json.loads(note.removeprefix(LEVEL_NOTE))
        names = np.array(stored["tiles"])[np.array(stored["map"])]
        height, width = names.shape
    except (LookupError, TypeError, ValueError):
        raise UserError(
            f"{path} is a Godot scene that Godot has saved, which is not read. "
            "Use a text grid, a CSV table, a Tiled map or an LDtk project."
        ) from None
    legend.require_size(path, width, height)
    if foreign := sorted(set(map(str, names.flat)) - set(legend.tiles)):
        raise UserError(
            f"{path} is a level of another game, with {', '.join(foreign):.100}. Choose another file."
        )
    return np.array([[legend.tiles.index(name) for name in row] for row in names.tolist()], np.int8)


class _Scene:
    def __init__(self, level: Array, art: TiledMap, scenes: Mapping[str, str]) -> None:
        self._level = level
        self._art = art
        self._scenes = scenes
        self._canvas = art.canvas
        self._tile_set = tile_set_of(art)
        edge = np.concatenate([level[0], level[-1], level[:, 0], level[:, -1]])
        margin = int(art.border in art.walls and not art.walls.issuperset(edge.tolist()))
        whole = art.framed(level) if margin else level
        self._placed = art.things | {art.tiles.index(name) for name in scenes}
        self._whole = art.painted(whole, margin)
        self._ground = art.painted(np.where(np.isin(whole, list(self._placed)), art.floor, whole), margin)
        # The level's top left corner on the map, in pixels.
        self._origin = np.multiply(self._whole.corner[::-1], self._canvas.cell)
        # By type and path, an id.
        self._resources = {("TileSet", self._tile_set.path): 1}
        self._taken = {(".", THINGS)}
        self._last_numbers: dict[tuple[str, str], int] = {}
        self._lines: list[str] = []
        self._has_bodies = False

    def text(self) -> str:
        self._add_layers()
        self._lines += ["", f'[node name="{THINGS}" type="Node2D" parent="."]']
        for cell, meaning in self._whole.level.items():
            marks = self._whole.marks.get(cell)
            mark = marks[-1] if marks else None
            is_painted = mark is not None and mark.thing is None
            if meaning in self._placed or not (meaning == self._art.floor or is_painted):
                self._add_thing(cell, meaning, mark)
        note = {"tiles": self._art.tiles, "map": self._level.tolist()}
        head = ["[gd_scene format=3]", LEVEL_NOTE + json.dumps(note, separators=(",", ":")), ""]
        for (resource_type, path), number in self._resources.items():
            head.append(f'[ext_resource type="{resource_type}" path={literal(path)} id="{number}"]')
        if self._has_bodies:
            head += [
                "",
                '[sub_resource type="RectangleShape2D" id="cell"]',
                f"size = Vector2{self._canvas.cell}",
            ]
        return "\n".join([*head, *self._lines]) + "\n"

    def _add_layers(self) -> None:
        """The root is the layer with most of the terrain. The others lie behind it or before it."""
        layers = [layer for layer in self._ground.layers if layer.visible]
        marks = [marks[-1] for marks in self._ground.marks.values() if marks and marks[-1].thing is None]
        homes = [mark.layer for mark in marks if mark.meaning != self._art.floor]
        tile_layers = [layer for layer in layers if layer.type == "tilelayer"]
        root = max(tile_layers, key=homes.count, default=None)
        self._lines += ["", '[node name="Level" type="TileMapLayer"]', f"texture_filter = {_NEAREST_FILTER}"]
        self._lines += ['tile_set = ExtResource("1")', *self._cells_of(root)]
        self._add_properties(properties_of(self._canvas.file.root))
        for number, layer in enumerate(layers):
            behind = ["show_behind_parent = true"] * (root is not None and number < layers.index(root))
            if layer.type == "objectgroup":
                self._add_decoration(layer, behind)
            elif layer.type == "tilelayer" and layer is not root and (cells := self._cells_of(layer)):
                self._add_node(layer.names[-1], ".", 'type="TileMapLayer"')
                rest = (layer.offset_x, layer.offset_y) - np.multiply(
                    self._canvas.shift(layer)[::-1], self._canvas.cell
                )
                self._lines += [*behind, *[f"position = {numbers('Vector2', rest)}"] * bool(rest.any())]
                self._lines += ['tile_set = ExtResource("1")', *cells]

    def _cells_of(self, layer: Layer | None) -> list[str]:
        """A layer's properties. Its data is a version, then x, y, source, atlas x and y, and alternative."""
        if layer is None:
            return []
        top, left = self._ground.corner
        cells = []
        for (row, column), tile in self._shown_tiles(layer):
            if place := self._place_of(tile):
                flips = sum(bit for flip, bit in _FLIPS.items() if tile.flips & flip)
                cells += [column - left, row - top, place.source, place.x, place.y, place.alternative | flips]
        if not cells:
            return []
        data = np.array([_DATA_VERSION, *cells]).astype("<u2").tobytes()
        return [
            f"tile_map_data = PackedByteArray({', '.join(map(str, data))})",
            *_fading("self_modulate", layer),
            # Walls on an ignored layer are a backdrop.
            *["collision_enabled = false"] * (layer not in self._art.reading.layers),
        ]

    def _shown_tiles(self, layer: Layer) -> Iterator[tuple[Cell, Tile]]:
        """A layer's tiles, but for terrain that other terrain covers, which would still collide."""
        for cell, gid in self._ground.tiles(layer):
            covered = self._ground.marks.get(cell, [])[:-1]
            if not any(mark.layer is layer and mark.meaning != self._art.floor for mark in covered):
                yield cell, self._canvas.tilesets.tile(gid)

    def _add_decoration(self, layer: Layer, behind: list[str]) -> None:
        marks = {mark.thing for marks in self._ground.marks.values() for mark in marks}
        sprites = [
            object_sprite(layer, thing, tile)
            for thing, tile in shown_objects(self._ground, layer)
            if thing not in marks
        ]
        if sprites:
            parent = self._add_node(layer.names[-1], ".", 'type="Node2D"')
            self._lines += [*behind, *_fading("modulate", layer)]
            for sprite in sprites:
                self._add_sprite(sprite, parent, self._origin)

    def _add_thing(self, cell: Cell, meaning: int, mark: Mark | None) -> None:
        name = self._art.tiles[meaning]
        middle = (np.array(cell[::-1]) + 0.5) * self._canvas.cell
        thing = mark and mark.thing
        groups = f"groups=[{literal(name)}]"
        title = (thing and thing.name) or name
        if name in self._scenes:
            path = self._add_node(
                title, THINGS, f"{groups} instance={self._resource('PackedScene', self._scenes[name])}"
            )
        else:
            path = self._add_node(title, THINGS, f'type="Marker2D" {groups}')
        self._lines += [
            f"position = {numbers('Vector2', middle - self._origin)}",
            f"metadata/tile = {literal(name)}",
        ]
        if thing:
            self._add_properties(
                properties_of(thing.template) | properties_of({} if thing.raw is None else thing.raw)
            )
        if name in self._scenes:
            return
        if mark and mark.tile and thing:
            self._add_sprite(object_sprite(mark.layer, thing, mark.tile), path, middle)
        elif mark and mark.tile:
            self._add_sprite(painted_sprite(self._canvas, mark.layer, cell, mark.tile), path, middle)
        is_platform = self._art.roles[meaning] == "platform"
        if is_platform or meaning in self._art.walls:
            self._has_bodies = True
            self._add_node(
                "Shape", self._add_node("Body", path, 'type="StaticBody2D"'), 'type="CollisionShape2D"'
            )
            self._lines += ['shape = SubResource("cell")', *["one_way_collision = true"] * is_platform]

    def _add_sprite(self, sprite: Sprite, parent: str, origin: Array) -> None:
        place = self._place_of(sprite.tile)
        if place is None or place.texture is None:
            return
        flips = sprite.tile.flips
        # Where the picture's steps across and down lead: it is flipped, stretched and turned.
        axes = np.eye(2)[::-1] if flips & FLIP_DIAGONAL else np.eye(2)
        signs = -1 if flips & FLIP_X else 1, -1 if flips & FLIP_Y else 1
        axes = axes * signs * sprite.size / np.array(place.region[2:])[:, None]
        transform = [
            *turned(axes[0], sprite.rotation),
            *turned(axes[1], sprite.rotation),
            *(sprite.middle - origin),
        ]
        self._add_node("Sprite", parent, 'type="Sprite2D"')
        self._lines += [
            f"transform = {numbers('Transform2D', transform)}",
            f"texture = {self._resource('Texture2D', place.texture)}",
            "region_enabled = true",
            f"region_rect = Rect2{place.region}",
        ]

    def _add_node(self, title: str, parent: str, fields: str) -> str:
        """Begins a node under a name that its siblings do not have, and returns its path."""
        name = plain = re.sub(r'[.:@/"%\\\x00-\x1f]', "_", title) or "Layer"
        while (parent, name) in self._taken:
            self._last_numbers[parent, plain] = number = self._last_numbers.get((parent, plain), 1) + 1
            name = f"{plain}{number}"
        self._taken.add((parent, name))
        self._lines += ["", f"[node name={literal(name)} parent={literal(parent)} {fields}]"]
        return name if parent == "." else f"{parent}/{name}"

    def _add_properties(self, properties: dict[str, object]) -> None:
        if properties:
            self._lines.append(f"metadata/properties = {literal(properties)}")

    def _resource(self, resource_type: str, path: str) -> str:
        return f'ExtResource("{self._resources.setdefault((resource_type, path), len(self._resources) + 1)}")'

    def _place_of(self, tile: Tile) -> Place | None:
        return self._tile_set.places.get(Tile(tile.tileset, tile.id))


def _fading(key: str, layer: Layer) -> list[str]:
    return [f"{key} = {numbers('Color', (1, 1, 1, layer.opacity))}"] if layer.opacity < 1 else []
