"""The designer's part of a level: the map to start from, and the pinned tiles."""

import os
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np

from research.config.schemas.commands import StartRequest
from research.core.errors import UserError, choose, warn
from research.core.rows import Array
from research.generation.level import Level
from research.pcgrl.completion import complete
from research.pcgrl.level_files import read_start_and_pins
from research.pcgrl.representations import Repairs
from research.pcgrl.rules import FREE, Rules
from research.pcgrl.starts import StartMaps, numbers_needed, with_patches
from research.playing.assessor import Starts
from research.playing.episodes import repeated
from research.system.files import user_path
from research.system.machine import require_memory

MOST_LISTED = 3
BYTES_PER_VARIED_CELL = 40


class Sketch(Starts):
    """The start level and the pins of a request, which every episode begins with."""

    def __init__(self, request: StartRequest, rules: Rules) -> None:
        self._given = _start_and_pins(request, rules)
        self.pins = self._given.get("pins")
        self._strength = request.strength
        self._rules = rules
        if request.strength and "map" not in self._given:
            raise UserError("strength varies a level of your own. Give that as start=FILE.")

    def config_changes(self) -> dict[str, Any]:
        """The keys that fit the map to the designer's level."""
        usual = (self._rules.height, self._rules.width)
        shape = next((level.shape for level in self._given.values()), usual)
        return {} if shape == usual else dict(zip(("env.height", "env.width"), shape, strict=True))

    def reset_options(self, count: int, seed: int) -> dict[str, Array]:
        options = repeated(self._given, count)
        if "map" in options and (self._strength or FREE in self._given["map"]):
            options["map"] = self._variations(options["map"], seed)
        return options

    def is_start(self, level: Array) -> bool:
        return "map" in self._given and np.array_equal(level, self._given["map"])

    def _variations(self, levels: Array, seed: int) -> Array:
        """The levels with their free cells, and a patch of the size that the strength says, drawn anew."""
        count, height, width = levels.shape
        require_memory(BYTES_PER_VARIED_CELL * levels.size, f"{count:,} variations", "Ask for fewer.")
        if isinstance(self._rules.representation, Repairs):
            # The episode drafts free cells itself, so that they suit those around them.
            fresh = np.full(levels.shape, FREE, np.int8)
        else:
            fresh = np.zeros(levels.shape, np.uint8)
            generators = np.random.SeedSequence([seed, 1]).generate_state(count, np.uint64)
            StartMaps(self._rules).draw(fresh, np.arange(count), generators)
        numbers = np.random.default_rng(seed).random((count, numbers_needed(width * height)))
        return with_patches(np.where(levels == FREE, fresh, levels), fresh, self._strength, numbers)


def _start_and_pins(request: StartRequest, rules: Rules) -> dict[str, Array]:
    """The reset options `map` and `pins`, as far as the request gives them. They have the same shape."""
    options = read_start_and_pins(
        _as_path(request.start),
        _as_path(request.pins),
        rules.tiles,
        ignore_layers=request.ignore_layers,
        level=request.level,
    )
    if request.start is not None and "map" not in options:
        options["map"] = _as_map("start", request.start, rules)
    if request.pins is not None and "pins" not in options:
        options["pins"] = _as_map("pins", request.pins, rules)
    if len({level.shape for level in options.values()}) > 1:
        start_size, pins_size = (_size(options[name]) for name in ("map", "pins"))
        raise UserError(f"start is {start_size}, but pins is {pins_size}. Make them the same size.")
    if request.pin_tiles:
        by_tile = _pins_by_tile(request.pin_tiles, options.get("map"), rules)
        pins = options.get("pins", by_tile)
        options["pins"] = np.where(pins == FREE, by_tile, pins)
    if "pins" in options:
        _check_pins(options["pins"], rules)
    return options


def warn_of_hopeless_pins(rules: Rules, pins: Array, unplayable: Array) -> None:
    """Tells whether the pins are to blame for the `unplayable` maps, and not the generator.

    A problem's test of playability is any code at all, so only a search can tell, and it proves nothing.
    """
    pinned = complete(rules, pins, unplayable)
    if pinned.playable or not complete(rules, np.full_like(pins, FREE), unplayable).playable:
        return
    missed = [f"{name}={value}" for name, value in pinned.missed_goals.items()][:MOST_LISTED]
    nearest = f" The nearest misses its goals with {', '.join(missed)}." if missed else ""
    warn(
        "The pins seem to allow no playable level: a search finds one without them, and none with them."
        f"{nearest} Pin fewer tiles."
    )


def _as_path(given: Any) -> Path | None:
    return user_path(given) if isinstance(given, str | os.PathLike) else None


def _as_map(key: str, given: Any, rules: Rules) -> Array:
    """Checks a `Level`, or rows of tile ids in which a free cell is -1, and returns its map."""
    try:
        rows = np.asarray(given.map if isinstance(given, Level) else given)
        height, width = rows.shape
    except ValueError:
        raise UserError(f"{key}: expected a level file, or rows of tile ids that are equally long.") from None
    checked = replace(rules, width=width, height=height).as_levels(rows[None], 1, key, allow_free=True)
    return checked[0].astype(np.int8)


def _size(level: Array) -> str:
    return f"{level.shape[1]}x{level.shape[0]}"


def _pins_by_tile(names: list[str], start: Array | None, rules: Rules) -> Array:
    if start is None:
        raise UserError("pin_tiles pins tiles of your own level. Give that as start=FILE.")
    tiles = [rules.tiles.index(choose("pin_tiles", name, rules.tiles)) for name in names]
    for tile in tiles:
        if tile not in start:
            present = ", ".join(rules.tiles[other] for other in np.unique(start[start != FREE]))
            raise UserError(
                f"pin_tiles: the start level has no {rules.tiles[tile]} to pin. Its tiles are: {present}."
            )
    return np.where(np.isin(start, tiles), start, FREE)


def _check_pins(pins: Array, rules: Rules) -> None:
    for name in rules.problem.unique_tiles:
        cells = np.argwhere(pins == rules.tiles.index(name)) + 1
        if len(cells) > 1:
            places = " and ".join(f"row {row}, column {column}" for row, column in cells[:2])
            raise UserError(
                f"The pins can never be playable: they hold {len(cells)} {name} tiles, as at {places}. "
                "Pin one at most."
            )
    if FREE not in pins:
        warn("Every cell is pinned, so the generator can change nothing. Mark the free cells with ?.")
