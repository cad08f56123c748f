"""Runs a sweep's jobs through one of Hydra's launchers, and says how each ended."""

import os
from collections.abc import Sequence
from functools import partial
from math import prod
from pathlib import Path
from time import monotonic, sleep
from typing import Any

import oslex
from hydra.core.global_hydra import GlobalHydra
from hydra.core.plugins import Plugins
from hydra.types import HydraContext
from omegaconf import DictConfig
from rich.console import Console
from rich.table import Table
from rich.text import Text

from research.config.compose import composed
from research.config.dict_config import resolved
from research.config.folders import Folders
from research.config.hydra_callbacks import JobEndedError, hydra_callbacks
from research.config.hydra_private import Callbacks, error_of
from research.config.overrides import parse_override, quoted
from research.config.placement import place_sweep, set_hydra_values
from research.config.texts import escaped, escaped_for_instantiate
from research.errors import RunError, warn
from research.machine import usable_cores
from research.runs.directory import RunDirectory
from research.runs.wandb_agent import refuse_jobs_in_trial
from research.sweeps.job import STOP_SECONDS, Job
from research.sweeps.lock import sweep_locked
from research.sweeps.planning import Planned, expand, plan_jobs
from research.sweeps.slurm import Queue
from research.sweeps.task import POLL_SECONDS, Task
from research.training.signals import stop_requests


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
