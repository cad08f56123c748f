"""Decides which config a training command runs with, and whether its directory may take it."""

from collections.abc import Iterator, Mapping
from typing import Any

from research.config.overrides import with_value
from research.config.parse import Config, parse_config
from research.errors import UserError
from research.runs.directory import RunDirectory
from research.runs.sources import find_policy

# Budgets, logging, and what else leaves the learning itself as it was.
MAY_CHANGE = (
    "train.steps",
    "train.minutes",
    "train.log_every",
    "train.checkpoint_seconds",
    "eval",
    "logger",
    "wrappers.render_monitor",
    "env.port",
    "env.window",
    "env.connect_timeout",
    "env.timeout",
    "env.relaunches",
    "env.godot",
    "env.action_order",  # The run's spaces.json holds the game to the order that was trained.
    "vec.threads",
    "vec.timeout",
    "import_paths",
    "resume",
    "trust_zip",
)
MOST_SHOWN = 6


def config_for(values: dict[str, Any], typed: list[str], run: RunDirectory) -> Config:
    """`values` were composed from a command line that set the keys `typed`."""
    if resume := values.get("resume"):
        stored = RunDirectory.open(resume, "resume").read_config()
        if RunDirectory(resume).path.resolve() != run.path.resolve():
            raise UserError("resume continues one run in its own directory, so it cannot be part of a sweep.")
        if "experiment" not in typed:
            values = _laid_over(stored, values, typed)
    config = parse_config({**values, "resume": None})
    run.require_available()
    if run.exists():
        _require_same(parse_config(run.read_config()).values, config.values, run)
    elif config.run.init_from:
        find_policy(config.run.init_from, "init_from", trust_zip=config.run.trust_zip)
    return config


def is_finished(run: RunDirectory, config: Config) -> bool:
    """Whether the run has already been trained to this config's budget."""
    if not run.exists() or run.read_summary().get("status") != "finished":
        return False
    stored = run.read_config()["train"]
    same_budget = (stored["steps"], stored["minutes"]) == (config.train.steps, config.train.minutes)
    return same_budget and run.checkpoints.latest_is_whole()


def _laid_over(stored: dict[str, Any], composed: dict[str, Any], typed: list[str]) -> dict[str, Any]:
    for key in typed:
        value: Any = composed
        for part in key.split("."):
            value = (value or {}).get(part)
        stored = with_value(stored, key, value)
    folders = [*composed["import_paths"], *stored.get("import_paths", [])]
    return {**stored, "import_paths": list(dict.fromkeys(folders))}


def _require_same(stored: dict[str, Any], wanted: dict[str, Any], run: RunDirectory) -> None:
    before, after = _fixed_keys(stored), _fixed_keys(wanted)
    differences = [
        f"{key} is {before.get(key)}, not {after.get(key)}"
        for key in before | after
        if before.get(key) != after.get(key)
    ]
    if differences:
        more = f"; and {len(differences) - MOST_SHOWN} more" if len(differences) > MOST_SHOWN else ""
        raise UserError(
            f"{run.path} holds a run in which {'; '.join(differences[:MOST_SHOWN])}{more}.\n"
            "Only budgets and logging may change. Start a new run; init_from= keeps the weights."
        )


def _fixed_keys(values: dict[str, Any]) -> dict[str, Any]:
    order = [label for label in values["wrappers"] if f"wrappers.{label}" not in MAY_CHANGE]
    return {"wrappers": order, **dict(_leaves(values))}


def _leaves(node: Mapping[str, Any], prefix: str = "") -> Iterator[tuple[str, Any]]:
    for name, value in node.items():
        if (key := f"{prefix}{name}") not in MAY_CHANGE:
            yield from _leaves(value, f"{key}.") if isinstance(value, Mapping) else [(key, value)]
