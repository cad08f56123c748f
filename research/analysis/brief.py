"""What a designer asks of a generator: targets, a start level, pinned tiles, and which results to keep."""

from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Any

import numpy as np

from research.analysis.episodes import Episodes
from research.analysis.levels import Level, levels_of
from research.config.schemas.commands import Generate
from research.contract import Array
from research.errors import UserError, choose
from research.machine import require_memory
from research.pcgrl.level_files import read_level
from research.pcgrl.rules import FREE, Rules
from research.pcgrl.targets import checked_target

ATTEMPTS_PER_LEVEL = 20
SMALLEST_RETRY = 256
BYTES_PER_RECORD = 2000


def target_options(metadata: Mapping[str, Any], targets: Mapping[str, float]) -> dict[str, float]:
    """The reset options that ask for `targets`."""
    controls = metadata.get("task_box", {})
    if targets and not controls:
        raise UserError(
            "targets: this run follows none. Train one that does, such as +experiment=binary_control."
        )
    options = {}
    for name, target in targets.items():
        name = checked_target(metadata["pcgrl"].bounds, "targets", name, target)
        if name not in controls:
            raise UserError(
                f"targets.{name}: this run does not follow it. Choose from: {', '.join(controls)}."
            )
        options[name] = target
    return options


def level_options(command: Generate, rules: Rules) -> dict[str, Array]:
    """The reset options `map` and `pins`, as far as the command gives them. They have the same shape."""
    options = {}
    if command.start:
        options["map"] = read_level(Path(command.start).expanduser(), rules.tiles)
    if command.pins:
        options["pins"] = read_level(Path(command.pins).expanduser(), rules.tiles, allow_free=True)
    if len({level.shape for level in options.values()}) > 1:
        sizes = [f"{level.shape[1]}x{level.shape[0]}" for level in options.values()]
        raise UserError(f"start is {sizes[0]}, but pins is {sizes[1]}. Make them the same size.")
    if command.pin_tiles:
        if "map" not in options:
            raise UserError("pin_tiles pins tiles of your own level. Give that as start=FILE.")
        tiles = [rules.tiles.index(choose("pin_tiles", name, rules.tiles)) for name in command.pin_tiles]
        by_tile = np.where(np.isin(options["map"], tiles), options["map"], FREE)
        options["pins"] = (
            np.where(options["pins"] == FREE, by_tile, options["pins"]) if command.pins else by_tile
        )
    return options


def size_changes(options: Mapping[str, Array], changes: Mapping[str, Any]) -> dict[str, int]:
    """The config keys that fit the map to the designer's files."""
    sizes = {}
    for level in options.values():
        sizes = dict(zip(("env.height", "env.width"), level.shape, strict=True))
    for key, size in sizes.items():
        if changes.get(key, size) != size:
            raise UserError(f"{key}={changes[key]}, but the level file has {size}. Leave {key} out.")
    return sizes


def collect_levels(
    command: Generate, rules: Rules, options: Mapping[str, Any], play: Callable[..., Episodes]
) -> tuple[list[Level], int]:
    """Plays until `count` levels are kept or the attempts are spent. Returns them and the attempts made."""
    per_level = 4 * rules.width * rules.height + BYTES_PER_RECORD
    require_memory(command.count * per_level, f"count={command.count}", "Ask for fewer levels.")
    limit = command.attempts or ATTEMPTS_PER_LEVEL * command.count
    kept: list[Level] = []
    seen: set[bytes] = set()
    attempts = rounds = 0
    while len(kept) < command.count and attempts < limit:
        size = min(max(command.count - len(kept), SMALLEST_RETRY if rounds else 0), limit - attempts)
        for level in levels_of(rules, play(size, options=repeated(options, size), round_number=rounds)):
            attempts += 1
            wanted = {"all": True, "playable": level.playable, "successful": level.playable and level.success}
            if wanted[command.keep] and not (command.distinct and level.map.tobytes() in seen):
                kept.append(level)
                seen.add(level.map.tobytes())
            if len(kept) == command.count:
                break
        rounds += 1
    return kept, attempts


def repeated(options: Mapping[str, Any], count: int) -> dict[str, Array]:
    """The same reset options for each of `count` episodes."""
    return {name: np.broadcast_to(value, (count, *np.shape(value))) for name, value in options.items()}
