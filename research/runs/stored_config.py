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
    return parse_config(values)
