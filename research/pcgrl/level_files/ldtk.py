"""Reading the levels of an LDtk project from their IntGrid and entity layers."""

import json
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import numpy as np

from research.core.errors import UserError
from research.core.rows import Array
from research.pcgrl.level_files.legend import BLANK_TILE, Legend, read_text
from research.pcgrl.rules import FREE

Json = dict[str, Any]


class Project:
    """An LDtk project. Its levels are numbered through all of its worlds."""

    def __init__(self, path: Path, text: str) -> None:
        self._path = path
        with self._refusing_damage():
            project = json.loads(text)
            worlds = project.get("worlds") or [project]
            self._levels = [level for world in worlds for level in world["levels"]]
            self.titles = [[str(level["identifier"])] for level in self._levels]
            self._value_names = {
                layer["identifier"]: {entry["value"]: entry["identifier"] for entry in layer["intGridValues"]}
                for layer in project.get("defs", {}).get("layers", ())
            }

    def layer_names(self) -> list[str]:
        with self._refusing_damage():
            return [layer["__identifier"] for level in self._levels for layer in self._layers_of(level)]

    def read(self, index: int, legend: Legend, ignore_layers: Sequence[str]) -> Array:
        place = f"{self._path}, LDtk level {self.titles[index][0]!r}"
        with self._refusing_damage():
            layers = self._layers_of(self._levels[index])
            layers = [layer for layer in layers if layer["__identifier"] not in ignore_layers]
            level = self._stacked(place, layers, legend)
        if legend.allow_free or FREE not in level:
            return level
        if legend.blank is None:
            raise UserError(f"{place} has blank cells, and no tile is named {BLANK_TILE}. Paint every cell.")
        level[level == FREE] = legend.blank
        return level

    def _layers_of(self, level: Json) -> list[Json]:
        """A level's layers from the top down, also where it is saved in a file of its own."""
        if level["layerInstances"] is None:
            path = self._path.parent / level["externalRelPath"]
            if not path.is_file():
                raise UserError(f"{self._path} needs the level {path}, which is missing. Put that file back.")
            level = json.loads(read_text(path))
        return list(level["layerInstances"])

    def _stacked(self, place: str, layers: list[Json], legend: Legend) -> Array:
        """What is on top in each cell, or `FREE`. Tile layers and auto-layers are art, and say nothing."""
        grids = [layer for layer in layers if layer["__type"] == "IntGrid"]
        if not grids:
            raise UserError(f"{place} has no IntGrid layer to read. Draw its walls on one.")
        drawn = [layer for layer in layers if _is_drawn_on(layer)]
        painted = [layer for layer in drawn if layer["__type"] == "IntGrid"]
        base = (painted or grids)[-1]
        legend.require_size(self._path, base["__cWid"], base["__cHei"])
        level = np.full((base["__cHei"], base["__cWid"]), FREE, np.int8)
        for layer in reversed(drawn):
            try:
                _require_same_grid(layer, base)
                if layer["__type"] == "IntGrid":
                    names = self._value_names.get(layer["__identifier"], {})
                    by_id = len(painted) == 1 and not any(names.values())
                    _draw_values(level, layer, None if by_id else names, legend)
                else:
                    _draw_entities(level, layer, legend)
            except UserError as fault:
                name = layer["__identifier"]
                raise UserError(
                    f"{place}, layer {name!r}: {fault}, or leave the layer out with ignore_layers=[{name}]."
                ) from None
        return level

    @contextmanager
    def _refusing_damage(self) -> Iterator[None]:
        try:
            yield
        except UserError:
            raise
        except (AttributeError, LookupError, RecursionError, TypeError, ValueError) as error:
            cause = f"{error} is missing" if isinstance(error, KeyError) else str(error)
            raise UserError(
                f"{self._path} cannot be read as an LDtk project: {cause:.200}. Save it again in LDtk."
            ) from None


def _is_drawn_on(layer: Json) -> bool:
    if layer["__type"] == "IntGrid":
        return any(layer["intGridCsv"])
    return layer["__type"] == "Entities" and bool(layer["entityInstances"])


def _require_same_grid(layer: Json, base: Json) -> None:
    # People hide both what they have discarded and the collisions below their art.
    if not layer.get("visible", True):
        raise UserError("it is hidden.\nShow it")
    keys = ("__cWid", "__cHei", "__gridSize", "__pxTotalOffsetX", "__pxTotalOffsetY")
    if any(layer.get(key) != base.get(key) for key in keys):
        raise UserError(
            f"its cells are not those of {base['__identifier']!r}.\nGive both the same grid size and offset"
        )


def _draw_values(level: Array, layer: Json, names: dict[int, str | None] | None, legend: Legend) -> None:
    """Draws an IntGrid layer. Without `names`, its values are tile ids."""
    values = np.reshape(layer["intGridCsv"], level.shape)
    for value in np.unique(values[values != 0]).tolist():
        name = None if names is None else names.get(value)
        tile = legend.tile_of(str(value)) if names is None else legend.tile_of_class(name or "?")
        if tile is None or (tile == FREE and not name):
            called = f"is named {name!r:.40}" if name else "has no name"
            raise UserError(f"its value {value} {called}.\nName it one of {', '.join(legend.tiles)}")
        level[values == value] = tile


def _draw_entities(level: Array, layer: Json, legend: Legend) -> None:
    drawn: dict[tuple[int, int], int] = {}
    height, width = level.shape
    for entity in layer["entityInstances"]:
        name = entity["__identifier"]
        column, row = entity["__grid"]
        subject = f"the entity {name!r:.40}, at row {row + 1}, column {column + 1},"
        tile = legend.tile_of_class(name)
        if tile is None:
            raise UserError(f"{subject} is not a tile.\nName it one of {', '.join(legend.tiles)}")
        if not (0 <= row < height and 0 <= column < width):
            raise UserError(f"{subject} lies outside the level.\nMove it inside")
        if max(entity.get("width", 0), entity.get("height", 0)) >= 2 * layer.get("__gridSize", 1):
            raise UserError(f"{subject} covers several cells.\nMake it the size of one")
        if drawn.setdefault((row, column), tile) != tile:
            raise UserError(f"{subject} shares its cell with a different one.\nMove one of them")
        level[row, column] = tile
