"""The config with which a stored run, or one of its `eval.sets`, is played."""

from collections.abc import Iterator, Mapping
from copy import deepcopy
from pathlib import Path
from typing import Any

from omegaconf import OmegaConf

from research.config.compose import Composition, composed
from research.config.environment import with_live_references
from research.config.eval_sets import UNCHANGED, values_of_set, with_choice
from research.config.folders import PLAIN_SECTIONS, Folders
from research.config.hydra_private import errors_explained
from research.config.overrides import as_override, quoted
from research.config.parse import Config, parse_config
from research.config.values import escaped, leaves, texts_in, with_value
from research.core.errors import UserError
from research.runs.sources import Source
from research.runs.zip_statistics import with_zip_statistics
from research.wrappers.curriculum.task_box import TaskOptions

# The options that only training reads, each with the one that does the same for a command that plays.
_FOR_TRAINING = {
    **dict.fromkeys(["train.steps", "train.minutes", "train.until", "train.log_every"]),
    **dict.fromkeys(
        ["train.checkpoint_seconds", "train.keep_every", "versus.pool_size", "versus.pool_every"]
    ),
    **dict.fromkeys(["eval.every", "eval.metric"]),
    "eval.episodes": "episodes",
    "eval.final_episodes": "episodes",
    "eval.seed": "seed",
}


def config_to_play(source: Source, changes: Mapping[str, Any], set_name: str = UNCHANGED) -> Config:
    """The checked config of `source`, with `changes` and then with those of one of its `eval.sets`.

    `changes` are values by dotted key, as they were typed.
    """
    changes = dict(changes)
    choices: dict[str, Any] = {
        group: changes.pop(group) for group in ("experiment", "env") if group in changes
    }
    if source.run is None:
        values = _config_for_zip(choices, changes)
    elif "experiment" in choices:
        raise UserError("experiment= chooses the game for an SB3 zip. A run has its own; change env.KEY.")
    else:
        values = with_choice(source.values, "env", choices["env"]) if choices else dict(source.values)
        if "import_paths" in changes:
            changes["import_paths"] = [*changes["import_paths"], *values["import_paths"]]
    if "vec" in changes:
        values["vec"] = {"name": changes["vec"]}
    values = _with_changes(
        values, {key: value for key, value in changes.items() if key != "vec"}, source.home
    )
    values = source.with_code(values)
    if any(key.startswith("env.") for key in changes):
        _fit_task_boxes(values, changes)
    config = config_of_set(parse_config(values), set_name)
    return config if source.run is not None else with_zip_statistics(config, source)


def config_of_set(config: Config, set_name: str) -> Config:
    """The config in which one of `eval.sets` is played."""
    if set_name == UNCHANGED:
        return config
    values = deepcopy(values_of_set(config.values, set_name))
    changes = config.eval.sets[set_name]
    if "env" in changes:
        _fit_task_boxes(values, dict(leaves(changes)))
    return parse_config(values)


def _config_for_zip(choices: dict[str, Any], changes: dict[str, Any]) -> dict[str, Any]:
    if not choices:
        raise UserError("An SB3 zip does not say what it plays. Add +experiment=NAME or env=NAME.")
    lines = [f"{group}={quoted(name)}" for group, name in choices.items()]
    if isinstance(changes.get("wrappers"), list):
        lines.append(as_override("wrappers", changes.pop("wrappers")))
    if "env._target_" in changes:
        lines.append(f"env._target_={quoted(changes['env._target_'])}")
    folders = Folders(Path(changes["import_paths"][0]) if "import_paths" in changes else None)
    with composed(lines, folders) as job:
        job.place_alone()
        return job.values()


def _with_changes(values: dict[str, Any], changes: Mapping[str, Any], directory: Path) -> dict[str, Any]:
    """Applies `changes`. Their interpolations see `values`, and the run's `directory`."""
    interpolating = {}
    for key, value in _by_option(changes):
        values = with_value(values, key, value)
        if any("${" in text for _, text in texts_in(value)):
            interpolating[key] = value
    if not interpolating:
        return values
    written = with_live_references(escaped(values), values)
    for key, value in interpolating.items():
        written = with_value(written, key, value)
    with composed([], Folders()) as defaults:
        with errors_explained():
            job = Composition(OmegaConf.create({**written, "hydra": defaults.cfg.hydra}), defaults.folders)
        job.place_at(directory)
        changed = job.resolve()
    # The run's references keep their fingerprints, which say what it was trained with.
    fingerprints = {**changed.get("from_env", {}), **values.get("from_env", {})}
    return with_live_references(changed, values) | {"from_env": fingerprints}


def _by_option(changes: Mapping[str, Any]) -> Iterator[tuple[str, Any]]:
    """Splits a whole section into its options, and refuses those that playing would ignore."""
    for key, value in changes.items():
        if key in PLAIN_SECTIONS and isinstance(value, Mapping):
            yield from _by_option({f"{key}.{name}": item for name, item in value.items()})
        elif (option := ".".join(key.split(".")[:2])) in _FOR_TRAINING:
            advice = f"Use {_FOR_TRAINING[option]}= instead" if _FOR_TRAINING[option] else "Leave it out"
            raise UserError(f"{key} is for training, and has no effect here. {advice}.")
        else:
            yield key, value


def _fit_task_boxes(values: dict[str, Any], changes: dict[str, Any]) -> None:
    """Shrinks the tasks that the run drew to what a changed game allows, such as one with a smaller map."""
    config = parse_config(values)
    bounds = config.env.task_limits()
    for label, options in config.wrappers.items():
        if not isinstance(options, TaskOptions):
            continue
        for name, side in options.box.items():
            if name in bounds and f"wrappers.{label}.box.{name}" not in changes:
                lowest, highest = bounds[name]
                values["wrappers"][label]["box"][name] = [min(max(end, lowest), highest) for end in side]
