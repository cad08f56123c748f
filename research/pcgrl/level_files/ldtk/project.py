"""Reading the levels of an LDtk project from their IntGrid and entity layers."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager

import numpy as np

from research.core.errors import UserError, warn
from research.core.rows import Array
from research.pcgrl.level_files.legend import BLANK_TILE, Legend
from research.pcgrl.level_files.links import Files, layer_error, linked
from research.pcgrl.level_files.splicing import Json, JsonText
from research.pcgrl.rules import FREE

_GRID_KEYS = ("__cWid", "__cHei", "__gridSize", "__pxTotalOffsetX", "__pxTotalOffsetY")


class Project:
    """An LDtk project. Its levels are numbered through all of its worlds."""

    def __init__(self, files: Files) -> None:
        self.files = files
        self._sources: dict[str, JsonText] = {}
        with self.refusing_damage():
            project = self.source(files.name).root
            worlds = project.get("worlds") or [project]
            self.levels = [level for world in worlds for level in world["levels"]]
            self.titles = [[str(level["identifier"])] for level in self.levels]
            self.definitions = project.get("defs", {})
            self.value_names = {
                layer["identifier"]: {entry["value"]: entry["identifier"] for entry in layer["intGridValues"]}
                for layer in self.definitions.get("layers", ())
            }
            self.entities = {entity["identifier"]: entity for entity in self.definitions.get("entities", ())}

    def source(self, name: str) -> JsonText:
        if name not in self._sources:
            self._sources[name] = JsonText(self.files.text(name, "level"))
        return self._sources[name]

    def level(self, index: int) -> tuple[str, Json]:
        """The name of the file that holds a level's layers, and the level there."""
        level = self.levels[index]
        if level["layerInstances"] is not None:
            return self.files.name, level
        name = linked("", level["externalRelPath"])
        return name, self.source(name).root

    def layer_names(self) -> list[str]:
        with self.refusing_damage():
            levels = (self.level(index)[1] for index in range(len(self.levels)))
            return [layer["__identifier"] for level in levels for layer in level["layerInstances"]]

    def read(self, index: int, legend: Legend, ignore_layers: Sequence[str]) -> Array:
        with self.refusing_damage():
            stack = Stack(self, index, legend, ignore_layers)
        if stack.unread:
            names = ", ".join(sorted(stack.unread))
            warn(
                f"{stack.place}: the entities {names:.200} are not read. They stay in the level as they are."
            )
        return stack.level

    @contextmanager
    def refusing_damage(self) -> Iterator[None]:
        try:
            yield
        except UserError:
            raise
        except (AttributeError, LookupError, RecursionError, TypeError, ValueError) as error:
            cause = f"{error} is missing" if isinstance(error, KeyError) else str(error)
            raise UserError(
                f"{self.files.path} cannot be read as an LDtk project: {cause:.200}. Save it again in LDtk."
            ) from None


class Stack:
    """One level's layers, and what is on top in each cell. Tile layers and auto-layers are art."""

    def __init__(self, project: Project, index: int, legend: Legend, ignore_layers: Sequence[str]) -> None:
        self._project = project
        self._legend = legend
        self.place = f"{project.files.path}, LDtk level {project.titles[index][0]!r}"
        # The names of entities that are no tiles.
        self.unread: set[str] = set()
        layers = [
            layer
            for layer in project.level(index)[1]["layerInstances"]
            if layer["__identifier"] not in ignore_layers
        ]
        grids = [layer for layer in layers if layer["__type"] == "IntGrid"]
        if not grids:
            raise UserError(f"{self.place} has no IntGrid layer to read. Draw its walls on one.")
        painted = [layer for layer in grids if any(layer["intGridCsv"])]
        self.base = base = (painted or grids)[-1]
        # Then the values of the only painted IntGrid layer, none of which has a name, are tile ids.
        self._goes_by_id = len(painted) <= 1 and not any(self._names_of(base).values())
        legend.require_size(project.files.path, base["__cWid"], base["__cHei"])
        self.level = np.full((base["__cHei"], base["__cWid"]), FREE, np.int8)
        for layer in reversed(layers):
            if layer["__type"] == "IntGrid":
                self._draw_values(layer)
            elif layer["__type"] == "Entities":
                self._draw_entities(layer)
        # Those that can hold tiles, from the top down.
        self.layers = [
            layer
            for layer in layers
            if layer["__type"] in ("IntGrid", "Entities") and not self._fault_of(layer)
        ]
        if FREE in self.level and not legend.allow_free:
            if legend.blank is None:
                raise UserError(
                    f"{self.place} has blank cells, and no tile is named {BLANK_TILE}. Paint every cell."
                )
            self.level[self.level == FREE] = legend.blank

    def meaning_of(self, layer: Json, value: int) -> int | None:
        """The tile that a value of an IntGrid layer stands for."""
        if self._goes_by_id and layer is self.base:
            return self._legend.tile_of(str(value))
        name = self._names_of(layer).get(value)
        return self.tile_named(name) if name else None

    def tile_named(self, name: str) -> int | None:
        """The tile that a value or an entity is named after. LDtk's names have `_` in place of a space."""
        tile = self._legend.tile_of_class(name)
        return self._legend.tile_of_class(name.replace("_", " ")) if tile is None else tile

    def _names_of(self, layer: Json) -> dict[int, str | None]:
        return self._project.value_names.get(layer["__identifier"], {})

    def _fault_of(self, layer: Json) -> tuple[str, str] | None:
        # People hide both what they have discarded and the collisions below their art.
        if not layer.get("visible", True):
            return "it is hidden", "Show it"
        if any(layer.get(key) != self.base.get(key) for key in _GRID_KEYS):
            return (
                f"its cells are not those of {self.base['__identifier']!r}",
                "Give both the same grid size and offset",
            )
        return None

    def _refusal(self, layer: Json, fault: str, remedy: str) -> UserError:
        return layer_error(self.place, layer["__identifier"], fault, remedy)

    def _draw_values(self, layer: Json) -> None:
        if not any(layer["intGridCsv"]):
            return
        if fault := self._fault_of(layer):
            raise self._refusal(layer, *fault)
        values = np.reshape(layer["intGridCsv"], self.level.shape)
        for value in np.unique(values[values != 0]).tolist():
            tile = self.meaning_of(layer, value)
            if tile is None:
                name = self._names_of(layer).get(value)
                called = f"is named {name!r:.40}" if name else "has no name"
                raise self._refusal(
                    layer, f"its value {value} {called}", f"Name it one of {', '.join(self._legend.tiles)}"
                )
            self.level[values == value] = tile

    def _draw_entities(self, layer: Json) -> None:
        drawn: dict[tuple[int, int], int] = {}
        height, width = self.level.shape
        for entity in layer["entityInstances"]:
            name = entity["__identifier"]
            tile = self.tile_named(name)
            if tile is None:
                self.unread.add(name)
                continue
            if fault := self._fault_of(layer):
                raise self._refusal(layer, *fault)
            column, row = entity["__grid"]
            subject = f"the entity {name!r:.40}, at row {row + 1}, column {column + 1},"
            if not (0 <= row < height and 0 <= column < width):
                raise self._refusal(layer, f"{subject} lies outside the level", "Move it inside")
            usual = self._project.entities.get(name, {})
            stretched = [entity[side] for side in ("width", "height") if entity.get(side) != usual.get(side)]
            if max(stretched, default=0) >= 2 * layer.get("__gridSize", 1):
                raise self._refusal(layer, f"{subject} covers several cells", "Make it the size of one")
            if drawn.setdefault((row, column), tile) != tile:
                raise self._refusal(
                    layer, f"{subject} shares its cell with a different one", "Move one of them"
                )
            self.level[row, column] = tile
