"""What a designer asks of a generator: targets, a start level, pinned tiles, and which results to keep."""

import os
from collections.abc import Mapping
from dataclasses import replace
from typing import Any

import numpy as np

from research.config.schemas.commands import GenerationRequest
from research.errors import UserError, choose
from research.evaluation.episodes import repeated
from research.evaluation.levels.level import Level, Levels, levels_of
from research.evaluation.saved_policy import SavedPolicy
from research.machine import require_memory
from research.paths import user_path
from research.pcgrl.level_files import read_level
from research.pcgrl.rules import FREE, Rules
from research.rows import Array

ATTEMPTS_PER_LEVEL = 20
SMALLEST_RETRY = 256
BYTES_PER_RECORD = 2000
# Each further round of a request plays with a seed that no user can type.
ROUND_SEEDS = 2**33


def generate_levels(policy: SavedPolicy, request: GenerationRequest) -> Levels:
    """Plays until `count` levels are kept or the attempts are spent."""
    given = _level_options(request, _rules(policy))
    policy = policy.changed(_size_changes(given, policy))
    rules = _rules(policy)
    options = given | policy.assessor.target_options(request.targets)
    per_level = 4 * rules.width * rules.height + BYTES_PER_RECORD
    require_memory(request.count * per_level, f"count={request.count}", "Ask for fewer levels.")

    limit = request.attempts or ATTEMPTS_PER_LEVEL * request.count
    kept, seen, rounds = Levels(), set[bytes](), 0
    while len(kept) < request.count and kept.attempts < limit:
        missing = request.count - len(kept)
        size = min(max(missing, SMALLEST_RETRY) if rounds else missing, limit - kept.attempts)
        seed = request.seed + rounds * ROUND_SEEDS
        episodes = policy.play(size, seed, request.deterministic, options=repeated(options, size))
        for level in levels_of(rules, episodes):
            kept.attempts += 1
            is_repeat = request.distinct and level.map.tobytes() in seen
            if _is_wanted(level, request.keep) and not is_repeat:
                kept.append(level)
                seen.add(level.map.tobytes())
            if len(kept) == request.count:
                break
        rounds += 1
    return kept


def _rules(policy: SavedPolicy) -> Rules:
    rules = policy.traits.find(Rules)
    if rules is None:
        raise UserError(
            f"{policy.source.label} plays a game and makes no levels. Score it with research.evaluate."
        )
    return rules


def _is_wanted(level: Level, keep: str) -> bool:
    return {"all": True, "playable": level.playable, "successful": level.playable and level.success}[keep]


def _level_options(request: GenerationRequest, rules: Rules) -> dict[str, Array]:
    """The reset options `map` and `pins`, as far as the request gives them. They have the same shape."""
    options = {}
    if request.start is not None:
        options["map"] = _as_map("start", request.start, rules)
    if request.pins is not None:
        options["pins"] = _as_map("pins", request.pins, rules)
    if len({level.shape for level in options.values()}) > 1:
        sizes = [f"{level.shape[1]}x{level.shape[0]}" for level in options.values()]
        raise UserError(f"start is {sizes[0]}, but pins is {sizes[1]}. Make them the same size.")
    if request.pin_tiles:
        if "map" not in options:
            raise UserError("pin_tiles pins tiles of your own level. Give that as start=FILE.")
        tiles = [rules.tiles.index(choose("pin_tiles", name, rules.tiles)) for name in request.pin_tiles]
        by_tile = np.where(np.isin(options["map"], tiles), options["map"], FREE)
        pins = options.get("pins", by_tile)
        options["pins"] = np.where(pins == FREE, by_tile, pins)
    return options


def _as_map(key: str, given: Any, rules: Rules) -> Array:
    """`given` is a level file, a `Level`, or rows of tile ids."""
    if isinstance(given, str | os.PathLike):
        return read_level(user_path(given), rules.tiles, allow_free=key == "pins")
    try:
        rows = np.asarray(given.map if isinstance(given, Level) else given)
        height, width = rows.shape
    except ValueError:
        raise UserError(f"{key}: expected a level file, or rows of tile ids that are equally long.") from None
    checked = replace(rules, width=width, height=height).as_levels(rows[None], 1, key)
    return checked[0].astype(np.int8)


def _size_changes(options: Mapping[str, Array], policy: SavedPolicy) -> dict[str, int]:
    """The config keys that fit the map to the designer's level."""
    rules = _rules(policy)
    shape = next((level.shape for level in options.values()), None)
    if shape in (None, (rules.height, rules.width)):
        return {}
    sizes = dict(zip(("env.height", "env.width"), shape, strict=True))
    for key, size in sizes.items():
        if policy.changes.get(key, size) != size:
            raise UserError(f"{key}={policy.changes[key]}, but the level file has {size}. Leave {key} out.")
    return sizes
