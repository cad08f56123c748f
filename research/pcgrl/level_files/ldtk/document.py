"""A level of an LDtk project as the document. Its IntGrid values and its entities can change."""

import json
import uuid
from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from functools import cache
from typing import Any

import numpy as np

from research.core.errors import UserError, warn
from research.core.rows import Array
from research.pcgrl.art import Art
from research.pcgrl.level_files.document import Cell, Document, take_nearest
from research.pcgrl.level_files.ldtk.project import Project, Stack
from research.pcgrl.level_files.legend import Legend
from research.pcgrl.level_files.links import linked
from research.pcgrl.level_files.splicing import Json, Splice, spliced, with_words


class LdtkLevel(Document):
    format = "ldtk"

    def __init__(self, project: Project, index: int, art: Art, ignore_layers: Sequence[str]) -> None:
        super().__init__(project.files, art, ignore_layers, index + 1)
        self._project = project
        self._index = index
        with project.refusing_damage():
            self._stack = Stack(project, index, Legend(self.tiles, allow_free=False), ignore_layers)
            definitions = project.definitions
            paths = [
                *(level.get(key) for level in project.levels for key in ("externalRelPath", "bgRelPath")),
                *(tileset.get("relPath") for tileset in definitions.get("tilesets", ())),
                *(enum.get("externalRelPath") for enum in definitions.get("externalEnums", ())),
            ]
            self.gather(
                (linked("", path) for path in paths if path), lambda name: self.files.content(name, "file")
            )
        self.level = self._stack.level

    def written(self, level: Array) -> dict[str, str]:
        if level.shape != self.level.shape:
            height, width = self.level.shape
            raise UserError(
                f"{self._stack.place} is {width}x{height}, and is written at no other size. "
                "Resize it in LDtk, or choose another format."
            )
        with self._project.refusing_damage():
            name, raw = self._project.level(self._index)
            edit = _Edit(self._project, self._stack, name, raw)
            edit.paint(level, self)
            return {name: spliced(self._project.source(name).text, edit.splices())}


class _Edit:
    def __init__(self, project: Project, stack: Stack, name: str, raw: Json) -> None:
        self._project = project
        self._stack = stack
        self._source = project.source(name)
        self._raw = raw
        self._width = stack.level.shape[1]
        # These go by the number of the layer among the stack's.
        self._values: dict[int, dict[int, int]] = defaultdict(dict)
        self._added: dict[int, list[str]] = defaultdict(list)
        # By tile, the entities that were taken away, each with its cell and the number of its layer.
        self._spares: dict[int, list[tuple[Cell, tuple[int, Json]]]] = defaultdict(list)
        # By layer and cell, the entities that stand for tiles.
        self._entities: dict[tuple[int, Cell], list[tuple[int, Json]]] = defaultdict(list)
        self._counts: Counter[tuple[int, str]] = Counter()
        for number, layer in enumerate(stack.layers):
            for entity in layer["entityInstances"]:
                if (tile := stack.tile_named(entity["__identifier"])) is not None:
                    column, row = entity["__grid"]
                    self._entities[number, (row, column)].append((tile, entity))
                    self._counts[number, entity["__identifier"]] += 1
        self._value_for = cache(self._find_value)
        self._moves: list[Splice] = []
        # New entities get the same ids each time, but none that an earlier version of the level has given.
        self._namespace = uuid.uuid5(uuid.NAMESPACE_OID, self._source.text)

    def paint(self, level: Array, art: Art) -> None:
        changed = {
            (row, column): int(level[row, column])
            for row, column in np.argwhere(level != self._stack.level).tolist()
        }
        # All is taken away first, so that an entity that has moved is the same entity.
        bare = [cell for cell, tile in changed.items() if not self._uncover(cell, tile)]
        floor = self._value_for(art.floor, must_be_used=True)
        blank = Legend(art.tiles, allow_free=False).blank
        for cell in bare:
            tile = changed[cell]
            number = None if tile == blank else self._place(cell, tile, art.tiles[tile])
            if floor is not None and (number is None or number < floor[0]):
                self._values[floor[0]][self._index_of(cell)] = floor[1]

    def splices(self) -> Iterator[Splice]:
        yield from self._moves
        for number, layer in enumerate(self._stack.layers):
            if values := self._values.get(number):
                start, end = self._source.value_span(layer, "intGridCsv")
                words = {index: str(value) for index, value in values.items()}
                yield Splice(start, end, with_words(self._source.text[start:end], r"\d+", words))
            removed = [
                entity for spares in self._spares.values() for _, (home, entity) in spares if home == number
            ]
            if removed or self._added[number]:
                yield from self._source.relisting(layer, "entityInstances", removed, self._added[number])
        yield from self._outdated_art()

    def _index_of(self, cell: Cell) -> int:
        return cell[0] * self._width + cell[1]

    def _uncover(self, cell: Cell, tile: int) -> bool:
        """Empties a cell from the top down, until that tile shows. Says whether it does."""
        for number, layer in enumerate(self._stack.layers):
            for meaning, entity in self._entities.get((number, cell), ()):
                if meaning == tile:
                    return True
                self._spares[meaning].append((cell, (number, entity)))
            if layer["__type"] == "IntGrid" and (value := layer["intGridCsv"][self._index_of(cell)]):
                if self._stack.meaning_of(layer, value) == tile:
                    return True
                self._values[number][self._index_of(cell)] = 0
        return False

    def _find_value(self, tile: int, must_be_used: bool) -> tuple[int, int] | None:
        """The number of an IntGrid layer, and a value of it that means the tile."""
        for number, layer in enumerate(self._stack.layers):
            values = (
                layer["intGridCsv"]
                if must_be_used
                else self._project.value_names.get(layer["__identifier"], ())
            )
            for value in sorted(set(values) - {0}):
                if self._stack.meaning_of(layer, value) == tile:
                    return number, value
        return None

    def _place(self, cell: Cell, tile: int, name: str) -> int:
        """Puts a tile into an empty cell, and returns the number of its layer."""
        if spares := self._spares[tile]:
            _, (number, entity) = take_nearest(spares, cell)
            self._move(entity, cell)
            return number
        value = self._value_for(tile, must_be_used=True)
        if value is None and (home := self._add_entity(cell, tile)) is not None:
            return home
        value = value or self._value_for(tile, must_be_used=False)
        if value is None:
            raise UserError(
                f"{self._stack.place} has no IntGrid value or entity named {name}, which the level holds. "
                "Add one in LDtk, or choose another format."
            )
        self._values[value[0]][self._index_of(cell)] = value[1]
        return value[0]

    def _add_entity(self, cell: Cell, tile: int) -> int | None:
        """Adds the project's entity for a tile, if any. Returns its layer: the one with most of them."""
        homes = [number for number, layer in enumerate(self._stack.layers) if layer["__type"] == "Entities"]
        name = next((name for name in self._project.entities if self._stack.tile_named(name) == tile), None)
        if name is None or not homes:
            return None
        number = max(homes, key=lambda home: self._counts[home, name])
        entity = self._new_entity(self._project.entities[name], cell)
        self._added[number].append(json.dumps(entity, ensure_ascii=False))
        return number

    def _move(self, entity: Json, cell: Cell) -> None:
        across, down = (np.subtract(cell[::-1], entity["__grid"]) * self._stack.base["__gridSize"]).tolist()
        values: Json = {"__grid": cell[::-1], "px": [entity["px"][0] + across, entity["px"][1] + down]}
        for key, step in (("__worldX", across), ("__worldY", down)):
            if entity.get(key) is not None:
                values[key] = entity[key] + step
        self._moves += [self._source.setting(entity, key, value) for key, value in values.items()]

    def _new_entity(self, definition: Json, cell: Cell) -> Json:
        pivot = definition["pivotX"], definition["pivotY"]
        x, y = (
            int((at + share) * self._stack.base["__gridSize"])
            for at, share in zip(cell[::-1], pivot, strict=True)
        )
        return {
            "__identifier": definition["identifier"],
            "__grid": cell[::-1],
            "__pivot": pivot,
            "__tags": definition["tags"],
            "__tile": definition.get("tileRect"),
            "__smartColor": definition["color"],
            "iid": str(uuid.uuid5(self._namespace, f"{cell} {definition['uid']}")),
            "width": definition["width"],
            "height": definition["height"],
            "defUid": definition["uid"],
            "px": [x, y],
            "fieldInstances": list(map(_unset_field, definition["fieldDefs"])),
            "__worldX": self._raw.get("worldX", 0) + x,
            "__worldY": self._raw.get("worldY", 0) + y,
        }

    def _outdated_art(self) -> Iterator[Splice]:
        """Unsets the tiles that rules had drawn from changed values. LDtk then draws them anew."""
        changed = {self._stack.layers[number].get("layerDefUid") for number in self._values}
        definitions = self._project.definitions.get("layers", ())
        changed |= {
            layer.get("uid") for layer in definitions if layer.get("autoSourceLayerDefUid") in changed
        }
        layers = [
            layer
            for layer in self._raw["layerInstances"]
            if layer.get("layerDefUid") in changed and layer.get("autoLayerTiles")
        ]
        if layers:
            warn(
                f"Open the written copy of {self._project.files.name} in LDtk and save it, "
                "so that it draws its auto-layers anew."
            )
        return (self._source.setting(layer, "autoLayerTiles", None) for layer in layers)


def _unset_field(definition: Json) -> Json:
    value: Any = [] if definition["isArray"] else None
    if definition["defaultOverride"] and not definition["isArray"]:
        value = definition["defaultOverride"]["params"][0]
        value = f"#{value:06X}" if definition["__type"] == "Color" else value
    elif not definition["isArray"] and not definition["canBeNull"]:
        value = {"Int": 0, "Float": 0, "Bool": False, "String": "", "Color": "#000000"}.get(
            definition["__type"]
        )
    named = {"__identifier": definition["identifier"], "__type": definition["__type"]}
    return named | {"__value": value, "__tile": None, "defUid": definition["uid"], "realEditorValues": []}
