"""Reads another trainer's file, and writes the experiment."""

import re
from pathlib import Path
from typing import Any

import yaml

from research.config.config_file import read_config_file
from research.config.folders import SINGLE_GROUPS
from research.config.parse import parse_config
from research.config.schemas.commands import ConvertOptions
from research.config.values import escaped
from research.core.errors import UserError
from research.migrating.mlagents import convert_mlagents
from research.migrating.settings import Experiment
from research.migrating.zoo import ALGORITHMS, convert_zoo
from research.system.files import user_path


class _Dumper(yaml.SafeDumper):
    def represent_sequence(
        self, tag: str, sequence: Any, flow_style: bool | None = None
    ) -> yaml.SequenceNode:
        """Writes a list of plain values on one line."""
        return super().represent_sequence(tag, sequence, not any(isinstance(item, dict) for item in sequence))


def converted(options: ConvertOptions) -> Experiment:
    path = user_path(options.file)
    if not path.is_file():
        raise UserError(f"file={options.file} is no file.")
    values = read_config_file(path).values
    try:
        experiment = _converted(values, path, options)
        _check(experiment.values)
    except UserError as error:
        raise UserError(f"{path}: {error}") from None
    experiment.name = re.sub(r"\W", "_", experiment.name, flags=re.ASCII)
    return experiment


def _converted(values: dict[Any, Any], path: Path, options: ConvertOptions) -> Experiment:
    if values.keys() & {"behaviors", "default_settings"}:
        return convert_mlagents(values, options.name, options.agents)
    entries = {
        str(name): entry
        for name, entry in values.items()
        if isinstance(entry, dict) and "n_timesteps" in entry
    }
    if not entries:
        raise UserError(
            "It has neither ML-Agents' behaviors nor an RL Zoo entry with n_timesteps. "
            "Upgrade a config from before ML-Agents 1.0 with its own upgrade_config first."
        )
    if options.name is None and len(entries) > 1:
        raise UserError(f"It has several entries. Set name= to one of: {', '.join(entries)}.")
    algorithm = options.algo or path.stem.lower()
    if algorithm not in ALGORITHMS:
        raise UserError(f"Set algo= to the algorithm that it is for, of {', '.join(ALGORITHMS)}.")
    return convert_zoo(entries, options.name or next(iter(entries)), algorithm)


def _check(values: dict[str, Any]) -> None:
    """Checks a converted config without the classes that it names, since importing one would run its code."""
    env = {key: value for key, value in values["env"].items() if key != "wrappers"}
    policy = {key: value for key, value in values["policy"].items() if key != "_target_"}
    parse_config({**values, "env": env, "policy": {"name": "mlp", **policy}})


def experiment_text(experiment: Experiment, source: str) -> str:
    body = {key: dict(value) if key in SINGLE_GROUPS else value for key, value in experiment.values.items()}
    choices = {group: body[group].pop("name", "mlp") for group in SINGLE_GROUPS if group in body}
    del choices["vec"]  # The backend has chosen it.
    defaults = [{f"override /{group}": name} for group, name in choices.items()]
    lines = ["@package _global_", f"Converted from {source}.", *account_of(experiment)]
    comments = "".join(f"# {_as_one_line(line)}\n" for line in lines)
    sections = {"defaults": defaults} | {key: escaped(value) for key, value in body.items() if value != {}}
    blocks = (
        yaml.dump({key: value}, Dumper=_Dumper, sort_keys=False, allow_unicode=True)
        for key, value in sections.items()
    )
    return comments + "\n".join(blocks)


def account_of(experiment: Experiment) -> list[str]:
    if not experiment.dropped:
        return [*experiment.remarks, "Every setting was carried over."]
    return [*experiment.remarks, "Not carried over:", *(f"- {line}" for line in experiment.dropped)]


def _as_one_line(text: str) -> str:
    return "".join(sign if sign.isprintable() else " " for sign in text)
