"""Runs a sweep's jobs through one of Hydra's launchers, and says how each ended."""

import os
import shlex
from collections.abc import Sequence
from functools import partial
from math import prod
from pathlib import Path
from time import monotonic, sleep

from hydra.core.global_hydra import GlobalHydra
from hydra.core.plugins import Plugins
from hydra.types import HydraContext
from omegaconf import DictConfig
from rich.console import Console
from rich.table import Table
from rich.text import Text

from research.config.compose import composed
from research.config.folders import Folders
from research.config.hydra_private import Callbacks
from research.config.overrides import quoted
from research.errors import RunError, warn
from research.machine import usable_cores
from research.runs.directory import RunDirectory
from research.sweeps.job import STOP_SECONDS, Job
from research.sweeps.lock import sweep_locked
from research.sweeps.planning import Planned, expand, plan_jobs
from research.sweeps.slurm import Queue
from research.sweeps.task import POLL_SECONDS, Task
from research.training.signals import stop_requests


def run_sweep(lines: Sequence[str], folders: Folders) -> None:
    choices = expand(lines, folders)
    first = [values[0] for values in choices]
    with composed(first, folders) as cfg:
        directory = Path(str(cfg.hydra.sweep.dir)).expanduser().resolve()
        launcher = cfg.hydra.launcher._target_.rpartition(".")[2]
        at_once, cores = _share_of_cores(launcher, cfg.hydra.launcher, prod(map(len, choices)))
    # Slurm's jobs outlast this command and its lock, so the queue is asked too.
    queue = Queue(directory) if launcher == "SlurmLauncher" else None
    with sweep_locked(directory):
        _run_jobs(choices, folders, directory, launcher, queue, at_once, cores)


def _run_jobs(
    choices: list[list[str]],
    folders: Folders,
    directory: Path,
    launcher: str,
    queue: Queue | None,
    at_once: int,
    cores: int,
) -> None:
    first = [values[0] for values in choices]
    jobs = plan_jobs(choices, folders, directory, cores)

    pending, stop_file = [job for job in jobs if not job.finished], directory / ".stop"
    for job in pending:
        Job(job.request.directory).prepare(job.request, cores, str(job.number))
    print(f"{len(pending)} of {len(jobs)} jobs to run in {directory}, with {cores} core(s) each", flush=True)
    settings = [f"hydra.sweep.dir={quoted(directory)}", "hydra.mode=MULTIRUN"]
    if launcher == "JoblibLauncher":
        settings.append(f"hydra.launcher.n_jobs={min(at_once, len(pending))}")
    if queue:
        settings.append(f"hydra.launcher.name={quoted(queue.name)}")
    stop_file.unlink(missing_ok=True)
    with stop_requests(stop_file.touch) as stop, composed([*first, *settings], folders) as cfg:
        launch = partial(_launch, cfg, Task(stop_file, None if queue else os.getpid()), pending)
        try:
            if queue and pending:
                queue.follow(launch, stop)
            elif pending:
                launch()
        except Exception as error:  # Each launcher has its own.
            warn(f"The launcher failed: {' '.join(str(error).split())[:500]}")
            _await_stragglers(pending)
    stop_file.unlink(missing_ok=True)
    _close(jobs, directory, stopped=bool(stop))


def _share_of_cores(launcher: str, options: DictConfig, n_jobs: int) -> tuple[int, int]:
    """How many jobs run at once on this machine, and the cores of each."""
    if launcher == "SlurmLauncher":
        return 1, options.cpus_per_task or 1
    at_once = 1
    if launcher == "JoblibLauncher":
        at_once = min(
            n_jobs, max(1, options.n_jobs if options.n_jobs > 0 else usable_cores() + 1 + options.n_jobs)
        )
    elif launcher == "LocalLauncher":
        at_once = n_jobs
    return at_once, max(1, usable_cores() // at_once)


def _launch(cfg: DictConfig, task: Task, jobs: list[Planned]) -> None:
    """Hydra's own sweeper would launch the finished jobs too."""
    context = HydraContext(GlobalHydra.instance().config_loader(), Callbacks(cfg))
    launcher = Plugins.instance().instantiate_launcher(hydra_context=context, task_function=task, config=cfg)
    overrides = [[*job.overrides, f"hydra.sweep.subdir={quoted(job.request.directory)}"] for job in jobs]
    for result in launcher.launch(overrides, initial_job_idx=0):
        result.return_value  # noqa: B018 (It raises what the task raised.)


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
        steps = RunDirectory(job.request.directory).read_summary().get("steps", 0)
        table.add_row(str(job.number), Text(" ".join(job.varied)), status, f"{steps:,}", Text(reason))
        if not status.startswith("finished"):
            unfinished.setdefault(status, []).append(str(job.number))
    Console().print(table)
    if not unfinished:
        print(f"To compare them: python -m research.report {shlex.quote(f'runs={directory}')}")
        return
    counts = "; ".join(f"{status}: {', '.join(numbers)}" for status, numbers in unfinished.items())
    advice = f"To continue, repeat the command with {shlex.quote(f'hydra.sweep.dir={directory}')}"
    if "failed" in unfinished or not stopped:
        raise RunError(
            f"Not all jobs finished ({counts}). Each one's output is in its logs/job.log.\n{advice}"
        )
    print(advice)
