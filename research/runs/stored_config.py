"""The config with which a stored run is played."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any

from research.config.changes import with_changes
from research.config.compose import composed, job_values
from research.config.folders import Folders
from research.config.overrides import as_override, quoted
from research.config.parse import Config, parse_config
from research.core.errors import UserError
from research.runs.sources import Source
from research.runs.zip_statistics import with_zip_statistics
from research.wrappers.curriculum.task_box import TaskOptions


def config_to_play(source: Source, changes: Mapping[str, Any]) -> Config:
    """`changes` are values by dotted key, as typed on the command line."""
    changes = dict(changes)
    choices: dict[str, Any] = {
        group: changes.pop(group) for group in ("experiment", "env") if group in changes
    }
    if source.run is None:
        values = _config_for_zip(choices, changes)
    elif choices:
        raise UserError(
            f"{next(iter(choices))}= chooses the game for an SB3 zip. A run has its own; change env.KEY."
        )
    else:
        values = dict(source.values)
        if "import_paths" in changes:
            changes["import_paths"] = [*changes["import_paths"], *values["import_paths"]]
    if "vec" in changes:
        values["vec"] = {"name": changes["vec"]}
    values = with_changes(values, {key: value for key, value in changes.items() if key != "vec"}, source.home)
    values = source.with_code(values)
    if any(key.startswith("env.") for key in changes):
        _fit_task_boxes(values, changes)
    config = parse_config(values)
    return config if source.run is not None else with_zip_statistics(config, source)


def _config_for_zip(choices: dict[str, Any], changes: dict[str, Any]) -> dict[str, Any]:
    if not choices:
        raise UserError("An SB3 zip does not say what it plays. Add +experiment=NAME or env=NAME.")
    lines = [f"{group}={quoted(name)}" for group, name in choices.items()]
    if isinstance(changes.get("wrappers"), list):
        lines.append(as_override("wrappers", changes.pop("wrappers")))
    if "env._target_" in changes:
        lines.append(f"env._target_={quoted(changes['env._target_'])}")
    folders = Folders(Path(changes["import_paths"][0]) if "import_paths" in changes else None)
    with composed(lines, folders) as cfg:
        return job_values(cfg, folders)


def _fit_task_boxes(values: dict[str, Any], changes: dict[str, Any]) -> None:
    """In a changed game, such as a smaller map, the tasks that the run drew shrink to what they can be."""
    config = parse_config(values)
    bounds = config.env.task_limits()
    for label, options in config.wrappers.items():
        if not isinstance(options, TaskOptions):
            continue
        for name, side in options.box.items():
            if name in bounds and f"wrappers.{label}.box.{name}" not in changes:
                lowest, highest = bounds[name]
                values["wrappers"][label]["box"][name] = [min(max(end, lowest), highest) for end in side]
