"""The config with which a stored run is played."""

from pathlib import Path
from typing import Any

from research.config.compose import composed, job_values
from research.config.folders import Folders
from research.config.overrides import quoted, with_value
from research.config.parse import Config, parse_config
from research.config.schemas.commands import Play
from research.errors import UserError
from research.runs.sources import Source, find_policy


def source_of(command: Play) -> Source:
    return find_policy(command.run, "run", trust_zip=command.trust_zip, best=command.checkpoint == "best")


def config_to_play(command: Play, changes: dict[str, Any]) -> Config:
    """`changes` are values by dotted key, as typed on the command line."""
    run, changes = source_of(command).run, dict(changes)
    choices: dict[str, Any] = {
        group: changes.pop(group) for group in ("experiment", "env") if group in changes
    }
    if run is None:
        values = _config_for_zip(choices, changes)
    elif choices:
        raise UserError(
            f"{next(iter(choices))}= chooses the game for an SB3 zip. A run has its own; change env.KEY."
        )
    else:
        values = run.read_config()
    if "vec" in changes:
        values["vec"] = {"name": changes["vec"]}
    for key, value in {**changes, "device": command.device, "trust_zip": command.trust_zip}.items():
        if key != "vec":
            values = with_value(values, key, value)
    if {"env.width", "env.height"} & changes.keys():
        _fit_task_boxes(values, changes)
    return parse_config(values)


def _config_for_zip(choices: dict[str, Any], changes: dict[str, Any]) -> dict[str, Any]:
    if not choices:
        raise UserError("An SB3 zip does not say what it plays. Add +experiment=NAME or env=NAME.")
    lines = [f"{group}={quoted(name)}" for group, name in choices.items()]
    lines += (
        [f"wrappers=[{','.join(changes.pop('wrappers'))}]"]
        if isinstance(changes.get("wrappers"), list)
        else []
    )
    lines += [f"env._target_={quoted(changes['env._target_'])}"] if "env._target_" in changes else []
    folders = Folders(Path(changes["import_paths"][0]) if "import_paths" in changes else None)
    with composed(lines, folders) as cfg:
        values = job_values(cfg, folders)
    # The zip brings no statistics to standardise with.
    for node in values["wrappers"].values():
        if node.get("name") == "normalize":
            node["observations"] = False
    return values


def _fit_task_boxes(values: dict[str, Any], changes: dict[str, Any]) -> None:
    """On a smaller map, the targets that the run drew shrink to what its statistics can be."""
    config = parse_config(values)
    bounds = config.env.rules().bounds if hasattr(config.env, "rules") else {}
    for label, options in config.wrappers.items():
        for name, side in getattr(options, "box", {}).items():
            if name in bounds and f"wrappers.{label}.box.{name}" not in changes:
                lowest, highest = bounds[name]
                values["wrappers"][label]["box"][name] = [min(max(end, lowest), highest) for end in side]
