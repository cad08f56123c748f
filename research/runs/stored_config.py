"""The config with which a stored run is played."""

from typing import Any

from research.config.overrides import with_value
from research.config.parse import Config, parse_config
from research.config.schemas.commands import Play
from research.runs.directory import RunDirectory


def config_to_play(command: Play, changes: dict[str, Any]) -> Config:
    """`changes` are values by dotted key, as typed on the command line."""
    values = RunDirectory.open(command.run, "run").read_config()
    if "vec" in changes:
        values["vec"] = {"name": changes["vec"]}
    for key, value in {**changes, "device": command.device}.items():
        if key != "vec":
            values = with_value(values, key, value)
    if {"env.width", "env.height"} & changes.keys():
        _fit_task_boxes(values, changes)
    return parse_config(values)


def _fit_task_boxes(values: dict[str, Any], changes: dict[str, Any]) -> None:
    """On a smaller map, the targets that the run drew shrink to what its statistics can be."""
    config = parse_config(values)
    bounds = config.env.rules().bounds if hasattr(config.env, "rules") else {}
    for label, options in config.wrappers.items():
        for name, side in getattr(options, "box", {}).items():
            if name in bounds and f"wrappers.{label}.box.{name}" not in changes:
                lowest, highest = bounds[name]
                values["wrappers"][label]["box"][name] = [min(max(end, lowest), highest) for end in side]
