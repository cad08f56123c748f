"""A sweep: expands it into jobs, checks them all, runs them through a launcher, and says how each ended."""

import os
import sys
from collections import Counter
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
from hydra.experimental.callback import Callback
from hydra.types import HydraContext
from omegaconf import DictConfig, read_write
from rich.console import Console
from rich.table import Table
from rich.text import Text

from research.config.compose import Composition, JobEndedError, composed
from research.config.config_file import replaced_budgets
from research.config.folders import Folders
from research.config.hydra_private import Callbacks, error_of, errors_explained, isolated_hydra, unresolved
from research.config.imports import make_importable
from research.config.overrides import parse_override, quoted, search_path_overrides
from research.config.parse import parse_config
from research.config.values import escaped
from research.core.errors import RunError, UserError, warn
from research.runs.continuation import is_finished
from research.runs.directory import RunDirectory
from research.sweeps.job import POLL_SECONDS, STOP_SECONDS, Job, Task, sweep_locked, with_cores
from research.sweeps.slurm import Queue
from research.system.machine import usable_cores
from research.system.progress import Progress
from research.tracking.wandb_agent import refuse_jobs_in_trial
from research.training.request import Request
from research.training.signals import stop_requests

MAX_JOBS = 10_000


@dataclass(frozen=True)
class Planned:
    """A job of a sweep that has passed its check."""

    number: int
    # The overrides that tell it from the other jobs.
    varied: list[str]
    # All of them, as Hydra takes them.
    overrides: list[str]
    request: Request
    finished: bool


class _AsPlanned(Callback):
    """Prepares a launcher's worker for the user's Hydra callbacks, which come after this one."""

    def __init__(self, jobs: list[Planned], import_paths: list[str]) -> None:
        self._numbers = {job.request.directory: job.number for job in jobs}
        self._import_paths = import_paths

    def __setstate__(self, state: dict[str, Any]) -> None:
        # The worker unpickles the user's callbacks next, and has to find their modules.
        vars(self).update(state)
        make_importable(self._import_paths)

    def on_job_start(self, config: DictConfig, **kwargs: Any) -> None:
        # A launcher counts only the jobs that are left to run.
        with read_write(config.hydra):
            config.hydra.job.num = self._numbers[Path(config.hydra.runtime.output_dir)]


def expand(lines: Sequence[str], folders: Folders) -> list[list[str]]:
    """For each override, the values that it takes. An experiment's `hydra.sweeper.params` come first."""
    with isolated_hydra(folders, search_path_overrides(lines)):
        choices = [_values_of(line) for line in lines]
    with composed([values[0] for values in choices], folders) as first:
        sweeper = first.read("hydra", "sweeper", "_target_")
        if not str(sweeper).endswith(".BasicSweeper"):
            raise UserError("Sweeps use Hydra's basic sweeper. To search hyperparameters, use research.tune.")
        typed = {parse_override(line).key_or_group for line in lines}
        # A typed budget replaces one that the experiment sweeps, too.
        typed.update(f"train.{unit}" for unit in replaced_budgets(first.typed_budgets()))
        params = (f"{key}={value}" for key, value in _parameters(first).items())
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


def plan_jobs(choices: list[list[str]], sweep: Composition, cores: int) -> list[Planned]:
    """Composes and checks each job of the placed `sweep`."""
    jobs = []
    numbers: dict[Path, int] = {}
    with Progress("Checking", prod(map(len, choices)), "jobs") as progress:
        for number, lines in enumerate(product(*choices)):
            varied = [line for line, values in zip(lines, choices, strict=True) if len(values) > 1]
            try:
                job = _planned(number, lines, varied, sweep, cores)
                if (twin := numbers.setdefault(job.request.directory, number)) != number:
                    raise UserError(f"job {twin} has the same hydra.sweep.subdir. Make it differ.")
            except UserError as error:
                which = f"Job {number} ({' '.join(varied)}): " if varied else ""
                raise UserError(f"{which}{error}") from None
            jobs.append(job)
            progress.show(len(jobs))
    return jobs


def _planned(number: int, lines: Sequence[str], varied: list[str], sweep: Composition, cores: int) -> Planned:
    with composed(lines, sweep.folders) as job:
        run = RunDirectory(job.place_in_sweep(sweep, number))
        parse_config(values := job.values())
        request = Request(with_cores(values, cores, run), list(job.typed), job.arguments(), run.path)
    return Planned(number, varied, job.overrides, request, is_finished(run, request.check()))


def _parameters(first: Composition) -> dict[str, Any]:
    """`hydra.sweeper.params`, resolved as by Hydra's sweeper, but for what has to be left to each job."""
    written = unresolved(first.cfg.hydra.sweeper).get("params")
    if not isinstance(written, dict):
        return first.read("hydra", "sweeper", "params") if written else {}
    parameters = {}
    for key, text in written.items():
        refers_to_job = "${hydra" in str(text)
        value = text if refers_to_job else escaped(first.read("hydra", "sweeper", "params", key))
        # A job's overrides are stored, so they keep a variable's reference unless it gives the list itself.
        keeps_reference = "oc.env" in str(text) and (_is_sweep(key, text) or not _is_sweep(key, value))
        parameters[key] = text if keeps_reference else value
    return parameters


def _is_sweep(key: str, text: Any) -> bool:
    return parse_override(f"{key}={text}").is_sweep_override()


def _values_of(line: str) -> list[str]:
    override = parse_override(line)
    if not override.is_sweep_override():
        return [line]
    if override.is_hydra_override() or not override.is_discrete_sweep():
        raise UserError(
            f"{line} cannot be swept. List values of a run's own key, or search with research.tune."
        )
    # A glob needs to see the config folders.
    override.config_loader = GlobalHydra.instance().config_loader()
    with errors_explained():
        _require_countable(override)
        texts = list(islice(override.sweep_string_iterator(), MAX_JOBS + 1))
    if not texts:
        raise UserError(f"{line} has no values.")
    return [f"{override.get_key_element()}={text}" for text in texts]


def _require_countable(override: Override) -> None:
    """Refuses a range that is too long, which Hydra would write out before it shuffles it."""
    sweep: Any = override.value()
    if not override.is_range_sweep():
        return
    if sweep.step == 0 or abs(sweep.stop - sweep.start) > MAX_JOBS * abs(sweep.step):
        raise UserError(f"{override.input_line} has more than {MAX_JOBS:,} values.")


def run_sweep(lines: Sequence[str], folders: Folders) -> None:
    refuse_jobs_in_trial()
    choices = expand(lines, folders)
    with composed([values[0] for values in choices], folders) as sweep:
        directory = sweep.place_sweep()
        typed = [line for line in lines if not parse_override(line).is_hydra_override()]
        sweep.set_hydra({"overrides.task": typed})
        launcher = str(sweep.read("hydra", "launcher", "_target_")).rpartition(".")[2]
        # Slurm's jobs outlast this command and its lock, so the queue is asked too.
        queue = Queue(directory) if launcher == "SlurmLauncher" else None
        with sweep_locked(directory):
            _run_jobs(sweep, choices, directory, launcher, queue)


def _run_jobs(
    sweep: Composition, choices: list[list[str]], directory: Path, launcher: str, queue: Queue | None
) -> None:
    at_once, cores = _share_of_cores(launcher, sweep.read("hydra", "launcher"), prod(map(len, choices)))
    jobs = plan_jobs(choices, sweep, cores)
    with errors_explained():
        callbacks = Callbacks(sweep.cfg)
    if callbacks.callbacks:
        callbacks.callbacks.insert(0, _AsPlanned(jobs, sys.path))

    pending = [job for job in jobs if not job.finished]
    for job in pending:
        Job(job.request.directory).prepare(job.request, cores, str(job.number))
    print(f"{len(pending)} of {len(jobs)} jobs to run in {directory}, with {cores} core(s) each", flush=True)
    if launcher == "JoblibLauncher":
        sweep.set_hydra({"launcher.n_jobs": min(at_once, len(pending))})
    if queue:
        sweep.set_hydra({"launcher.name": queue.name})
    stop_file = directory / ".stop"
    stop_file.unlink(missing_ok=True)
    callbacks.on_multirun_start(config=sweep.cfg, config_name=sweep.folders.primary)
    with stop_requests(stop_file.touch) as stop:
        task = Task(stop_file, owner=None if queue else os.getpid())
        launch = partial(_launch, sweep.cfg, callbacks, task, pending)
        try:
            if queue and pending:
                queue.follow(launch, stop)
            elif pending:
                launch()
        except Exception as error:  # Each launcher has its own.
            warn(f"The launcher failed: {' '.join(str(error).split())[:500]}")
            _await_stragglers(pending)
    stop_file.unlink(missing_ok=True)
    callbacks.on_multirun_end(config=sweep.cfg, config_name=sweep.folders.primary)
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
    """Hands `jobs` to the launcher. Hydra's sweeper would launch the finished ones too."""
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
    lines = [f"hydra.sweep.{key}={quoted(folder)}" for key, folder in folders.items()]
    return [*lines, "hydra.mode=MULTIRUN"]


def _await_stragglers(jobs: list[Planned]) -> None:
    """Waits for the jobs whose worker has died, which are still saving."""
    deadline = monotonic() + STOP_SECONDS
    while any(RunDirectory(job.request.directory).is_live() for job in jobs) and monotonic() < deadline:
        sleep(POLL_SECONDS)


def _close(jobs: list[Planned], directory: Path, *, stopped: bool) -> None:
    """Prints how each job ended, and what to do next."""
    table = Table("job")
    unfinished: Counter[str] = Counter()
    for heading in ("overrides", "status", "steps", "reason"):
        table.add_column(heading, overflow="fold", justify="right" if heading == "steps" else "left")
    for job in jobs:
        status, reason = ("finished earlier", "") if job.finished else Job(job.request.directory).outcome()
        summary = RunDirectory(job.request.directory).read_summary()
        steps = summary.get("steps", 0)
        errors = summary.get("script_errors")
        reason = reason or (f"The game had {errors:,} script errors." if errors else "")
        table.add_row(str(job.number), Text(" ".join(job.varied)), status, f"{steps:,}", Text(reason))
        if not status.startswith("finished"):
            unfinished[status] += 1
    Console().print(table)
    counts = [f"{len(jobs) - unfinished.total()} of {len(jobs)} jobs finished"]
    counts += [f"{count} {status}" for status, count in unfinished.items()]
    closing_line = f"{', '.join(counts)}."
    if not unfinished:
        print(f"{closing_line} To compare them: python -m research.report {oslex.quote(f'runs={directory}')}")
        return
    advice = f"To continue, repeat the command with {oslex.quote(f'hydra.sweep.dir={directory}')}"
    if "failed" in unfinished or not stopped:
        raise RunError(f"{closing_line} Each one's output is in its logs/job.log.\n{advice}")
    print(closing_line, advice)
