"""A search of hyperparameters, from its command line to the experiment file that it ends with."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import asdict, replace
from functools import partial
from pathlib import Path
from typing import Any

import oslex
import yaml
from omegaconf import OmegaConf

from research.config.compose import Composition, composed
from research.config.config_file import BUDGETS
from research.config.environment import with_live_references
from research.config.folders import LIST_GROUPS, SINGLE_GROUPS, Folders, built_in_names
from research.config.hydra_private import Callbacks, errors_explained
from research.config.overrides import as_override
from research.config.parse import parse_config
from research.config.values import OUTPUT_DIR, as_written, moved_to
from research.core.errors import RunError, UserError, require_extra, warn
from research.core.options import validate
from research.runs.continuation import differences
from research.runs.directory import config_in, config_text
from research.runs.migration import format_of_config, upgraded_config
from research.runs.paths import located, with_absolute_paths, with_moves, with_relative_paths
from research.sweeps.job import sweep_locked
from research.sweeps.space import DEFAULTS, Search, Space, with_settings
from research.sweeps.trials import JobOfTrial, trial_job
from research.system.files import write_text
from research.system.machine import usable_cores
from research.tracking.wandb_agent import refuse_jobs_in_trial
from research.training.preflight import check_config
from research.training.request import Request
from research.training.signals import stop_requests


def run_search(lines: Sequence[str], folders: Folders) -> None:
    require_extra("optuna", "tune", "research.tune")
    refuse_jobs_in_trial()
    with composed(lines, folders) as whole:
        _search(whole, whole.place_sweep("run" if "run" in whole.typed_directories() else "sweep"))


def _search(whole: Composition, directory: Path) -> None:
    folders = whole.folders
    job_of = partial(trial_job, whole)
    first = job_of(0, {})
    if not isinstance(first.search, dict):
        raise UserError(f"Add +search=NAME, from: {', '.join(folders.choices('search'))}.")
    search = validate(Search, DEFAULTS | first.search, "search")
    base = replace(first.request, directory=directory)
    space = _checked_space(search, base.values, _fixed_keys(whole))
    parallel = min(search.parallel or usable_cores(), search.trials)
    whole.make_current()
    with errors_explained():
        callbacks = Callbacks(whole.cfg)

    with sweep_locked(base.directory), stop_requests() as stop:
        _hold_to_record(base, space)
        from research.sweeps.trials import Trials  # Optuna is an extra.

        print(f"Searching in {base.directory}, {parallel} trial(s) at a time", flush=True)
        trials = Trials(search, space, directory, job_of, callbacks, max(1, usable_cores() // parallel))
        callbacks.on_multirun_start(config=whole.cfg, config_name=folders.primary)
        trials.run(parallel, stop)
        experiment = whole.read("hydra", "runtime", "choices").get("experiment") or "custom"
        _conclude(trials.study, directory, job_of, f"{experiment.replace('/', '_')}_tuned")
    whole.make_current()  # It has been a trial's.
    callbacks.on_multirun_end(config=whole.cfg, config_name=folders.primary)
    if stop:
        print(f"To continue, repeat the command with {oslex.quote(f'hydra.sweep.dir={base.directory}')}")
    elif not any(trial.state.name == "COMPLETE" for trial in trials.study.trials):
        raise RunError("No trial finished. Each one's output is in its logs/job.log.")


def _fixed_keys(whole: Composition) -> list[str]:
    """The keys that the command line gives a value. A budget that only makes way for the other has none."""
    cleared = {f"train.{unit}" for unit in BUDGETS if unit not in whole.typed_budgets()}
    return [key for key in whole.typed if key not in cleared and key not in whole.folders.groups()]


def _checked_space(search: Search, values: dict[str, Any], fixed: list[str]) -> Space:
    config = parse_config(values)
    check_config(config)
    if config.eval.final_episodes == 0 or not config.env.can_be_reopened():
        raise UserError(
            "A trial is scored by its final evaluation. Set eval.final_episodes, "
            "on a game that can be launched."
        )
    if search.pruner != "none" and not (config.eval.every and config.env.has_second_instance()):
        warn("There are no periodic evaluations, so no trial will be pruned.")
    space = Space(search.space, config.values, fixed)
    for settings in space.extremes():
        try:
            parse_config(with_settings(values, settings))
        except UserError as error:
            raise UserError(f"search.space: {error}") from None
    return space


def _hold_to_record(base: Request, space: Space) -> None:
    """Records a new search. A continued one has to be the same, or its scores would not compare."""
    values = parse_config(base.values).values
    path = base.directory / "search.yaml"
    sides = {key: side if isinstance(side, list) else asdict(side) for key, side in space.sides.items()}
    # A single run may change these, so they go under other names.
    wanted = values | {
        "budget": [values["train"][unit] for unit in ("steps", "minutes")],
        "evaluation": values["eval"],
    }
    wanted |= {
        "search": {"space": sides},
        "train": values["train"] | {"threads": base.values["train"]["threads"]},
    }
    wanted = yaml.safe_load(config_text(with_absolute_paths(wanted)))
    if not path.exists():
        if (base.directory / "study.log").exists():
            raise UserError(f"{base.directory} holds a study.log but no search.yaml. Name another folder.")
        write_text(path, config_text(with_relative_paths(wanted, base.directory)))
    elif changed := differences(with_moves(located(_recorded(path), base.directory), wanted), wanted):
        raise UserError(
            f"{base.directory} holds a search in which {changed}.\n"
            "The budget, the config and the space may not change."
        )


def _recorded(path: Path) -> dict[str, Any]:
    values = config_in(path.read_bytes())
    if values is None:
        raise UserError(f"{path} is damaged, or is not a search's. Restore it, or name another folder.")
    return upgraded_config(values, format_of_config(values))


def experiment_text(values: dict[str, Any], summary: str) -> str:
    """A config as an experiment file that needs no other file of the user's.

    Built-ins are chosen under `defaults`, so that the command line can still replace them.
    """
    body = with_live_references(as_written(values), moved_to(values, OUTPUT_DIR))
    defaults = []
    for group in filter(body.get, SINGLE_GROUPS):
        built_in = body[group].get("name") in built_in_names(group)
        defaults.append({f"override /{group}": body[group].pop("name") if built_in else None})
    for group in LIST_GROUPS:
        members = body[group]
        names = [node.get("name") for node in members.values()]
        # A defaults list gives each member its file's name as its label.
        built_in = names == list(members) and all(name in built_in_names(group) for name in names)
        if built_in:
            for node in members.values():
                del node["name"]
        defaults.append({f"override /{group}": names if built_in else []})
    return f"# @package _global_\n# {summary}\n" + OmegaConf.to_yaml({"defaults": defaults, **body})


def _conclude(study: Any, directory: Path, job_of: JobOfTrial, name: str) -> None:
    states = Counter(trial.state.name for trial in study.trials)
    print(
        f"{states['COMPLETE']} trials finished, {states['PRUNED']} were pruned and {states['FAIL']} failed."
    )
    if not states["COMPLETE"]:
        return
    best = study.best_trial
    folder = directory / "conf"
    settings = best.user_attrs["settings"]
    tuned = with_absolute_paths(job_of(best.number, settings).request.values)
    metric = parse_config(tuned).best_metric
    (path := folder / "experiment" / f"{name}.yaml").parent.mkdir(parents=True, exist_ok=True)
    write_text(
        path,
        experiment_text(
            tuned, f"The best of {states.total()} trials, with a {metric} of {best.value:.4g} on one seed."
        ),
    )
    print(f"The best is trial {best.number}, with a {metric} of {best.value:.4g}:")
    print(*(f"  {as_override(key, value)}" for key, value in settings.items()), sep="\n")
    print(f"Experiment: {path}\nTo confirm it on other seeds:")
    print(
        f"  python -m research.train -m --config-dir {oslex.quote(str(folder))} "
        f"{oslex.quote(f'+experiment={name}')} seed=1,2,3,4,5"
    )
