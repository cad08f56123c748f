"""Runs a sweep's jobs through one of Hydra's launchers, and says how each ended."""

import os
from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial
from itertools import islice, product
from math import prod
from pathlib import Path
from time import monotonic, sleep
from typing import Any

import oslex
from hydra.core.global_hydra import GlobalHydra
from hydra.core.override_parser.types import Override
from hydra.core.plugins import Plugins
from hydra.types import HydraContext
from omegaconf import DictConfig
from rich.console import Console
from rich.table import Table
from rich.text import Text

from research.config.compose import (
    composed,
    hydra_for,
    job_keys,
    job_overrides,
    job_values,
    job_words,
    typed_budgets,
    unresolved,
)
from research.config.dict_config import resolved
from research.config.folders import Folders
from research.config.hydra_callbacks import JobEndedError, hydra_callbacks
from research.config.hydra_errors import config_errors_explained
from research.config.hydra_private import Callbacks, error_of
from research.config.overrides import parse_override, quoted
from research.config.parse import parse_config
from research.config.placement import place_in_sweep, place_sweep, set_hydra_values
from research.config.references import references
from research.config.source import replaced_budgets
from research.config.texts import escaped, escaped_for_instantiate
from research.core.errors import RunError, UserError, warn
from research.runs.continuation import is_finished
from research.runs.directory import RunDirectory
from research.sweeps.job import POLL_SECONDS, STOP_SECONDS, Job, Task, sweep_locked, with_cores
from research.sweeps.slurm import Queue
from research.system.machine import usable_cores
from research.tracking.wandb_agent import refuse_jobs_in_trial
from research.training.request import Request
from research.training.signals import stop_requests

MAX_JOBS = 10_000


# MERGED Expands a sweep into its jobs, and checks every one.


@dataclass(frozen=True)
class Planned:
    number: int
    # The overrides that tell it from the other jobs.
    varied: list[str]
    # All of them, as Hydra takes them.
    overrides: list[str]
    request: Request
    finished: bool


def expand(lines: Sequence[str], folders: Folders) -> list[list[str]]:
    """For each override, the values that it takes. An experiment's `hydra.sweeper.params` come first."""
    with hydra_for(folders):
        choices = [_values_of(line) for line in lines]
    with composed([values[0] for values in choices], folders) as cfg:
        sweeper = resolved(cfg, "hydra", "sweeper", "_target_")
        if not str(sweeper).endswith(".BasicSweeper"):
            raise UserError("Sweeps use Hydra's basic sweeper. To search hyperparameters, use research.tune.")
        typed = {parse_override(line).key_or_group for line in lines}
        # A typed budget replaces one that the experiment sweeps, too.
        typed.update(f"train.{unit}" for unit in replaced_budgets(typed_budgets()))
        params = (f"{key}={value}" for key, value in _parameters(cfg).items())
        choices[:0] = [_values_of(line) for line in params if parse_override(line).key_or_group not in typed]
    keys = [parse_override(values[0]).key_or_group for values in choices]
    for index, key in enumerate(keys):
        if len(choices[index]) > 1 and key in keys[index + 1 :]:
            raise UserError(f"{key} is swept, and then set again. Give it once.")
    if prod(map(len, choices)) > MAX_JOBS:
        raise UserError(
            f"This sweep has more than {MAX_JOBS:,} jobs. Split it, or search with research.tune."
        )
    return choices


def plan_jobs(choices: list[list[str]], folders: Folders, sweep: DictConfig, cores: int) -> list[Planned]:
    """`sweep` is the placed config of the whole sweep."""
    jobs, numbers = [], dict[Path, int]()
    for number, lines in enumerate(product(*choices)):
        varied = [line for line, values in zip(lines, choices, strict=True) if len(values) > 1]
        try:
            with composed(lines, folders) as cfg:
                directory = place_in_sweep(cfg, sweep, number)
                parse_config(values := job_values(cfg, folders))
                values = with_cores(values, cores, RunDirectory(directory))
                request = Request(values, job_keys(folders), job_words(cfg, folders), directory)
                overrides = job_overrides()
            if numbers.setdefault(directory, number) != number:
                raise UserError(f"job {numbers[directory]} has the same hydra.sweep.subdir. Make it differ.")
            finished = is_finished(RunDirectory(directory), request.check())
        except UserError as error:
            raise UserError(f"Job {number} ({' '.join(varied)}): {error}" if varied else str(error)) from None
        jobs.append(Planned(number, varied, overrides, request, finished))
    return jobs


def _parameters(cfg: DictConfig) -> dict[str, Any]:
    """They are resolved now, as by Hydra's sweeper, but for what has to be left to each job."""
    written = unresolved(cfg.hydra.sweeper).get("params")
    if not isinstance(written, dict):
        return resolved(cfg, "hydra", "sweeper", "params") if written else {}
    parameters = {}
    for key, text in written.items():
        refers_to_job = any(wanted[0] == "hydra" for wanted in references(str(text), ()))
        value = text if refers_to_job else escaped(resolved(cfg, "hydra", "sweeper", "params", key))
        # A job's overrides are stored, so they keep a variable's reference unless it gives the list itself.
        keeps_reference = "oc.env" in str(text) and (_is_sweep(key, text) or not _is_sweep(key, value))
        parameters[key] = text if keeps_reference else value
    return parameters


def _is_sweep(key: str, text: Any) -> bool:
    return parse_override(f"{key}={text}", in_sweep=True).is_sweep_override()


def _values_of(line: str) -> list[str]:
    override = parse_override(line, in_sweep=True)
    if not override.is_sweep_override():
        return [line]
    if override.is_hydra_override() or not override.is_discrete_sweep():
        raise UserError(
            f"{line} cannot be swept. List values of a run's own key, or search with research.tune."
        )
    # A glob needs to see the config folders.
    override.config_loader = GlobalHydra.instance().config_loader()
    with config_errors_explained():
        _require_countable(override)
        texts = list(islice(override.sweep_string_iterator(), MAX_JOBS + 1))
    if not texts:
        raise UserError(f"{line} has no values.")
    return [f"{override.get_key_element()}={text}" for text in texts]


def _require_countable(override: Override) -> None:
    """Hydra writes out a range before it shuffles it."""
    sweep: Any = override.value()
    if not override.is_range_sweep():
        return
    if sweep.step == 0 or abs(sweep.stop - sweep.start) > MAX_JOBS * abs(sweep.step):
        raise UserError(f"{override.input_line} has more than {MAX_JOBS:,} values.")


def run_sweep(lines: Sequence[str], folders: Folders) -> None:
    refuse_jobs_in_trial()
    choices = expand(lines, folders)
    with composed([values[0] for values in choices], folders) as cfg:
        directory = place_sweep(cfg)
        typed = [line for line in lines if not parse_override(line).is_hydra_override()]
        set_hydra_values(cfg, {"overrides.task": typed})
        launcher = str(resolved(cfg, "hydra", "launcher", "_target_")).rpartition(".")[2]
        # Slurm's jobs outlast this command and its lock, so the queue is asked too.
        queue = Queue(directory) if launcher == "SlurmLauncher" else None
        with sweep_locked(directory):
            _run_jobs(cfg, choices, folders, directory, launcher, queue)


def _run_jobs(
    cfg: DictConfig,
    choices: list[list[str]],
    folders: Folders,
    directory: Path,
    launcher: str,
    queue: Queue | None,
) -> None:
    options = resolved(cfg, "hydra", "launcher")
    at_once, cores = _share_of_cores(launcher, options, prod(map(len, choices)))
    jobs = plan_jobs(choices, folders, cfg, cores)
    callbacks = hydra_callbacks(cfg, {job.request.directory: job.number for job in jobs})

    pending, stop_file = [job for job in jobs if not job.finished], directory / ".stop"
    for job in pending:
        Job(job.request.directory).prepare(job.request, cores, str(job.number))
    print(f"{len(pending)} of {len(jobs)} jobs to run in {directory}, with {cores} core(s) each", flush=True)
    if launcher == "JoblibLauncher":
        options["n_jobs"] = min(at_once, len(pending))
    if queue:
        options["name"] = queue.name
    set_hydra_values(
        cfg, {f"launcher.{name}": escaped_for_instantiate(value) for name, value in options.items()}
    )
    stop_file.unlink(missing_ok=True)
    callbacks.on_multirun_start(config=cfg, config_name=folders.primary)
    with stop_requests(stop_file.touch) as stop:
        launch = partial(_launch, cfg, callbacks, Task(stop_file, None if queue else os.getpid()), pending)
        try:
            if queue and pending:
                queue.follow(launch, stop)
            elif pending:
                launch()
        except Exception as error:  # Each launcher has its own.
            warn(f"The launcher failed: {' '.join(str(error).split())[:500]}")
            _await_stragglers(pending)
    stop_file.unlink(missing_ok=True)
    callbacks.on_multirun_end(config=cfg, config_name=folders.primary)
    _close(jobs, directory, stopped=bool(stop))


def _share_of_cores(launcher: str, options: dict[str, Any], n_jobs: int) -> tuple[int, int]:
    """How many jobs run at once on this machine, and the cores of each."""
    if launcher == "SlurmLauncher":
        return 1, options["cpus_per_task"] or 1
    at_once = 1
    if launcher == "JoblibLauncher":
        wanted = options["n_jobs"]
        at_once = min(n_jobs, max(1, wanted if wanted > 0 else usable_cores() + 1 + wanted))
    elif launcher == "LocalLauncher":
        at_once = n_jobs
    return at_once, max(1, usable_cores() // at_once)


def _launch(cfg: DictConfig, callbacks: Callbacks, task: Task, jobs: list[Planned]) -> None:
    """Hydra's own sweeper would launch the finished jobs too."""
    context = HydraContext(GlobalHydra.instance().config_loader(), callbacks)
    launcher = Plugins.instance().instantiate_launcher(hydra_context=context, task_function=task, config=cfg)
    directory = Path(cfg.hydra.sweep.dir)
    overrides = [[*job.overrides, *_placing(directory, job.request.directory)] for job in jobs]
    for error in map(error_of, launcher.launch(overrides, initial_job_idx=0)):
        if error is not None and not isinstance(error, JobEndedError):
            raise error


def _placing(sweep: Path, job: Path) -> list[str]:
    """The overrides that put a job where it was planned."""
    folders = {"dir": sweep, "subdir": job.relative_to(sweep) if job.is_relative_to(sweep) else job}
    lines = [f"hydra.sweep.{key}={quoted(escaped(str(folder)))}" for key, folder in folders.items()]
    return [*lines, "hydra.mode=MULTIRUN"]


def _await_stragglers(jobs: list[Planned]) -> None:
    """A job whose worker has died is still saving."""
    deadline = monotonic() + STOP_SECONDS
    while any(RunDirectory(job.request.directory).is_live() for job in jobs) and monotonic() < deadline:
        sleep(POLL_SECONDS)


def _close(jobs: list[Planned], directory: Path, *, stopped: bool) -> None:
    table, unfinished = Table("job"), dict[str, list[str]]()
    for heading in ("overrides", "status", "steps", "reason"):
        table.add_column(heading, overflow="fold", justify="right" if heading == "steps" else "left")
    for job in jobs:
        status, reason = ("finished earlier", "") if job.finished else Job(job.request.directory).outcome()
        summary = RunDirectory(job.request.directory).read_summary()
        steps, errors = summary.get("steps", 0), summary.get("script_errors")
        reason = reason or (f"The game had {errors:,} script errors." if errors else "")
        table.add_row(str(job.number), Text(" ".join(job.varied)), status, f"{steps:,}", Text(reason))
        if not status.startswith("finished"):
            unfinished.setdefault(status, []).append(str(job.number))
    Console().print(table)
    if not unfinished:
        print(f"To compare them: python -m research.report {oslex.quote(f'runs={directory}')}")
        return
    counts = "; ".join(f"{status}: {', '.join(numbers)}" for status, numbers in unfinished.items())
    advice = f"To continue, repeat the command with {oslex.quote(f'hydra.sweep.dir={directory}')}"
    if "failed" in unfinished or not stopped:
        raise RunError(
            f"Not all jobs finished ({counts}). Each one's output is in its logs/job.log.\n{advice}"
        )
    print(advice)
