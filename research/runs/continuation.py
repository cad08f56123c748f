"""Decides which config a training command runs with, and whether its directory may take it."""

from typing import Any

from research.config.output_dirs import moved_to
from research.config.overrides import with_value
from research.config.parse import Config, parse_config
from research.errors import UserError
from research.runs.directory import RunDirectory
from research.runs.paths import located_config, require_path_keys, with_moves
from research.runs.settings import changeable_keys, flat_keys
from research.runs.sources import find_policy

MOST_SHOWN = 6


def config_for(values: dict[str, Any], typed: list[str], run: RunDirectory) -> Config:
    """`values` were composed from a command line that set the keys `typed`."""
    if resume := values.get("resume"):
        values = resumed_values(values, typed)
        if RunDirectory(resume).path.resolve() != run.path.resolve():
            raise UserError("resume continues one run in its own directory, so it cannot be part of a sweep.")
    config = parse_config({**moved_to(values, run.path.resolve()), "resume": None})
    require_path_keys(config.values)
    run.require_available()
    if run.exists():
        stored = with_moves(parse_config(located_config(run)).values, config.values, resuming=bool(resume))
        if changed := differences(stored, config.values):
            raise UserError(
                f"{run.path} holds a run in which {changed}.\n"
                "Only budgets and logging may change. Start a new run; init_from= keeps the weights."
            )
    elif config.run.init_from:
        find_policy(config.run.init_from, "init_from", trust_zip=config.run.trust_zip)
    return config


def resumed_values(values: dict[str, Any], typed: list[str]) -> dict[str, Any]:
    """The stored config of the run that `resume` names, with what was typed laid over it."""
    stored = located_config(RunDirectory.open(values["resume"], "resume"))
    return values if "experiment" in typed else _laid_over(stored, values, typed)


def is_finished(run: RunDirectory, config: Config) -> bool:
    """Whether the run has already been trained to this config's budget."""
    if not run.exists() or run.read_summary().get("status") != "finished":
        return False
    stored = run.read_config()["train"]
    same_budget = (stored["steps"], stored["minutes"]) == (config.train.steps, config.train.minutes)
    same_goal = stored.get("until", {}) == config.train.until
    return same_budget and same_goal and run.checkpoints.latest_is_whole()


def _laid_over(stored: dict[str, Any], composed: dict[str, Any], typed: list[str]) -> dict[str, Any]:
    for key in typed:
        value: Any = composed
        for part in key.split("."):
            if isinstance(value, list):
                raise UserError(f"{key} changes one item of a list. With resume, give the whole list.")
            value = value.get(part) if isinstance(value, dict) else None
        stored = with_value(stored, key, value)
    folders = [*composed["import_paths"], *stored.get("import_paths", [])]
    output_dirs = {**stored.get("output_dirs", {}), **composed.get("output_dirs", {})}
    return {**stored, "import_paths": list(dict.fromkeys(folders)), "output_dirs": output_dirs}


def differences(stored: dict[str, Any], wanted: dict[str, Any]) -> str:
    """Those that may not change, in words."""
    may_change = {*changeable_keys(stored), *changeable_keys(wanted)}
    before, after = flat_keys(stored, may_change), flat_keys(wanted, may_change)
    found = [
        f"{key} is {before.get(key)}, not {after.get(key)}"
        for key in before | after
        # NaN does not equal itself.
        if before.get(key) != after.get(key) and repr(before.get(key)) != repr(after.get(key))
    ]
    if len(found) > MOST_SHOWN:
        found[MOST_SHOWN:] = [f"and {len(found) - MOST_SHOWN} more"]
    return "; ".join(found)
