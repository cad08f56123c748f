"""Decides which config a training command runs with, and whether its directory may take it."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any

from research.config.environment import with_variables
from research.config.folders import built_in_values
from research.config.parse import Config, parse_config
from research.config.schemas.run import LATEST, RunOptions
from research.config.values import is_among, moved_to, with_value
from research.core.errors import UserError
from research.core.options import option_names, validate
from research.runs.directory import RunDirectory
from research.runs.game_copy import with_same_game
from research.runs.paths import check_paths, located_config, require_found, with_moves
from research.runs.settings import changeable_keys, flat_keys
from research.runs.sources import find_policy
from research.runs.trust import is_signed, named_code, refuse_code, trusted_config
from research.runs.user_code import with_chosen_code

MOST_SHOWN = 6


def config_for(values: dict[str, Any], typed: list[str], run: RunDirectory) -> Config:
    """The config that `run` is trained with. `values` come from a command line that set the keys `typed`."""
    if resume := values.get("resume"):
        values = resumed_values(values, typed)
        if RunDirectory(resume).path.resolve() != run.path.resolve():
            raise UserError("resume continues one run in its own directory, so it cannot be part of a sweep.")
    values = _with_chosen_checkpoint(values, resuming=bool(resume))
    if run.exists():
        values = _with_code(run, values)
    config = parse_config({**moved_to(values, run.path.resolve()), "resume": None})
    check_paths(config.values)
    run.require_available()
    if run.exists():
        _require_same_setting(run, config, resuming=bool(resume))
        if not is_finished(run, config):
            require_found(run, config.values, config.values.keys() - {"init_from", "import_paths"})
    elif config.run.init_from:
        find_policy(config.run.init_from, "init_from", config.run).by_kind()
    return config


def resumed_values(values: dict[str, Any], typed: list[str]) -> dict[str, Any]:
    """The stored config of the run that `resume` names, with what was typed laid over it."""
    run = RunDirectory.open(values["resume"], "resume")
    if "experiment" in typed:
        return values
    return _laid_over(trusted_config(run, _run_options(values).trust_run), values, typed)


def is_finished(run: RunDirectory, config: Config) -> bool:
    """Whether the run has already been trained to this config's budget."""
    return run.exists() and _has_reached(run, config.values["train"])


def _has_reached(run: RunDirectory, train: Mapping[str, Any]) -> bool:
    if run.read_summary().get("status") != "finished":
        return False
    stored = run.read_config()["train"]
    same_budget = all(stored[unit] == train.get(unit) for unit in ("steps", "minutes"))
    same_goal = stored.get("until", {}) == train.get("until", {})
    return same_budget and same_goal and run.checkpoints.latest_is_whole()


def _run_options(values: Mapping[str, Any]) -> RunOptions:
    """Checks the options that decide what may be imported, which have to come before the rest."""
    given = built_in_values("config") | dict(values)
    return validate(RunOptions, {name: given[name] for name in option_names(RunOptions)}, "")


def _with_chosen_checkpoint(values: dict[str, Any], *, resuming: bool) -> dict[str, Any]:
    """Makes `init_from` name the file that `checkpoint` chooses, so that the run records which it was."""
    if values.get("checkpoint", LATEST) == LATEST:
        return values
    options = _run_options(with_variables(values))
    if options.checkpoint == LATEST:
        return values
    if resuming or not options.init_from:
        raise UserError(
            f"checkpoint={options.checkpoint} holds only a policy, from which a new run can start. "
            f"Name its run in init_from={', not in resume=' if resuming else ''}."
        )
    file = find_policy(options.init_from, "init_from", options, options.checkpoint).file
    return with_value(values, "init_from", str(file)) | {"checkpoint": LATEST}


def _with_code(run: RunDirectory, values: dict[str, Any]) -> dict[str, Any]:
    """Chooses the run's copies of the user's modules or the current ones, if it will go on learning."""
    options = _run_options(values)
    if options.code is None and (not run.checkpoints.newest_first() or _has_reached(run, values["train"])):
        return values
    return with_chosen_code(run, values | {"import_paths": options.import_paths}, options)


def _require_same_setting(run: RunDirectory, config: Config, *, resuming: bool) -> None:
    stored = with_moves(located_config(run), config.values, resuming=resuming)
    # To be compared, the stored config is parsed. What the command names itself needs no consent.
    if not config.run.trust_run and not is_signed(run):
        wanted = named_code(config.values)
        refuse_code(run, [named for named in named_code(stored) if named not in wanted])
    stored["import_paths"] = config.run.import_paths
    stored["incidental"] = [*stored.get("incidental", []), *config.run.incidental]
    stored = with_same_game(run, stored, config)
    if changed := differences(parse_config(stored).values, config.values):
        raise UserError(
            f"{run.path} holds a run in which {changed}.\n"
            "Only budgets and logging may change. Start a new run; init_from= keeps the weights."
        )


def _laid_over(stored: dict[str, Any], composed: dict[str, Any], typed: list[str]) -> dict[str, Any]:
    for key in typed:
        value: Any = composed
        for part in key.split("."):
            if isinstance(value, list):
                raise UserError(f"{key} changes one item of a list. With resume, give the whole list.")
            value = value.get(part) if isinstance(value, dict) else None
        stored = with_value(stored, key, value)
    given = composed["import_paths"]
    # --config-dir brings the working directory along, whose modules must not hide the run's.
    first = given[:-1] if len(given) > 1 and given[-1] == str(Path.cwd()) else given
    folders = [*first, *stored.get("import_paths", []), *given]
    variables = {key: mark for key, mark in composed.get("from_env", {}).items() if is_among(key, typed)}
    output_dirs = {**stored.get("output_dirs", {}), **composed.get("output_dirs", {})}
    return stored | {
        "import_paths": list(dict.fromkeys(folders)),
        "output_dirs": output_dirs,
        "from_env": stored.get("from_env", {}) | variables,
    }


def differences(stored: dict[str, Any], wanted: dict[str, Any]) -> str:
    """Says in words how two configs differ in what may not change."""
    may_change = {*changeable_keys(stored), *changeable_keys(wanted)}
    before = flat_keys(stored, may_change)
    after = flat_keys(wanted, may_change)
    found = [
        f"{key} is {before.get(key)}, not {after.get(key)}"
        for key in before | after
        # NaN does not equal itself.
        if before.get(key) != after.get(key) and repr(before.get(key)) != repr(after.get(key))
    ]
    if len(found) > MOST_SHOWN:
        found[MOST_SHOWN:] = [f"and {len(found) - MOST_SHOWN} more"]
    return "; ".join(found)
