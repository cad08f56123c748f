"""Runs a search's trials. This process alone talks to Optuna, and follows each trial by its metrics file."""

import json
from collections.abc import Callable, Mapping
from copy import deepcopy
from dataclasses import dataclass, replace
from math import isfinite
from pathlib import Path
from time import sleep
from typing import Any

import optuna
from hydra.core.utils import JobReturn, JobStatus
from omegaconf import OmegaConf
from optuna.storages.journal import JournalFileBackend, JournalFileOpenLock, JournalStorage
from optuna.trial import TrialState

from research.config.compose import Composition, JobEndedError
from research.config.config_file import BUDGETS, replaced_budgets
from research.config.environment import with_live_references
from research.config.hydra_private import Callbacks, errors_explained
from research.config.overrides import as_override
from research.config.parse import Config, parse_config
from research.config.values import as_written
from research.core.errors import UserError, warn
from research.runs.continuation import differences
from research.runs.directory import RunDirectory
from research.runs.game_copy import with_same_game
from research.runs.metrics import metric_name, read_rows
from research.runs.paths import with_absolute_paths
from research.runs.trust import trusted_config
from research.sweeps.job import Job, JobProcess, with_cores
from research.sweeps.space import Search, Space
from research.training.request import Request
from research.training.signals import StopRequest

_CREATE_STUDY = 0  # Optuna's `op_code`
POLL_SECONDS = 0.25
STUDY = "search"


def open_journal(path: Path) -> JournalStorage:
    """Opens Optuna's journal, which has one JSON record on each line, and clears away what a crash has left.

    The caller holds the search's lock, so nobody else is writing.
    """
    if path.exists():
        _drop_cut_off_end(path)
    path.with_name(f"{path.name}.lock").unlink(missing_ok=True)
    # Optuna's usual lock is a symbolic link, which Windows allows only to some users.
    return JournalStorage(JournalFileBackend(str(path), JournalFileOpenLock(str(path))))


def _drop_cut_off_end(path: Path) -> None:
    """Removes a cut-off last record. Optuna would write its next one onto it, and then fail to read that."""
    lines = path.read_bytes().splitlines(keepends=True)
    records = [_record(line) for line in lines]
    if None not in records:
        return
    whole = records.index(None)
    # Each attempt to continue has added a record that creates the study, which holds no result.
    if any(record and record["op_code"] != _CREATE_STUDY for record in records[whole:]):
        raise UserError(
            f"Line {whole + 1} of {path} is damaged, and trials follow it. Restore it from a copy."
        )
    warn(f"Line {whole + 1} of {path} was cut off. The search goes on from the line before it.")
    with path.open("r+b") as file:
        file.truncate(sum(map(len, lines[:whole])))


def _record(line: bytes) -> dict[str, Any] | None:
    try:
        record = json.loads(line)
    except ValueError:
        return None
    return record if line.endswith(b"\n") and isinstance(record, dict) and "op_code" in record else None


@dataclass(frozen=True)
class TrialJob:
    """A trial as a Hydra job, which has resolved the config with its settings and its directory."""

    composition: Composition
    request: Request
    # The section `search`, in which a value is as a file would hold it.
    search: Any

    def returned(self, score: float | None, error: Exception | None) -> JobReturn:
        """What `on_job_end` gets."""
        cfg = self.composition.cfg
        result = JobReturn(
            overrides=self.composition.overrides,
            cfg=OmegaConf.masked_copy(cfg, [str(key) for key in cfg if key != "hydra"]),
            hydra_cfg=OmegaConf.masked_copy(cfg, "hydra"),
            working_dir=str(Path.cwd()),
            task_name=cfg.hydra.job.name,
            status=JobStatus.FAILED if error else JobStatus.COMPLETED,
        )
        result.return_value = error or score
        return result


# From a trial's number and settings.
JobOfTrial = Callable[[int, Mapping[str, Any]], TrialJob]


def trial_job(search: Composition, number: int, settings: Mapping[str, Any]) -> TrialJob:
    """Makes a trial from a copy of the placed `search`, so that files which change meanwhile change none."""
    job = replace(search, cfg=deepcopy(search.cfg))
    searched = {unit: settings[f"train.{unit}"] for unit in BUDGETS if f"train.{unit}" in settings}
    replaced = replaced_budgets(search.typed_budgets() | searched) if searched else []
    settings = {**{f"train.{unit}": None for unit in replaced}, **settings}
    with errors_explained():
        for key, value in settings.items():
            OmegaConf.update(job.cfg, key, value, merge=False, force_add=True)
    drawn = [as_override(key, value) for key, value in settings.items()]
    typed = [line for line in search.overrides if not _is_for_search(line)]
    job.set_hydra({"overrides.task": [*typed, *drawn], "sweep.subdir": f"trial-{number}"})
    directory = job.place_in_sweep(search, number)
    values = job.values()
    section = with_live_references(as_written(values), values).get("search")
    values.pop("search", None)
    for table in ("output_dirs", "from_env"):
        if isinstance(by_key := values.get(table), dict):
            values[table] = {key: entry for key, entry in by_key.items() if not _is_for_search(key)}
    return TrialJob(job, Request(values, [], job.arguments(), directory), section)


def _is_for_search(line: str) -> bool:
    return line.lstrip("+").startswith(("search=", "search."))


@dataclass
class _Running:
    trial: optuna.Trial
    job: Job
    process: JobProcess
    config: Config
    hydra_job: TrialJob
    read_bytes: int = 0
    pruned: bool = False


class Trials:
    """Starts a search's trials, prunes them, and tells Optuna how each ended."""

    def __init__(
        self,
        search: Search,
        space: Space,
        directory: Path,
        job_of: JobOfTrial,
        callbacks: Callbacks,
        cores: int,
    ) -> None:
        self._search = search
        self._space = space
        self._cores = cores
        self._job_of = job_of
        self._callbacks = callbacks
        optuna.logging.set_verbosity(optuna.logging.WARNING)
        self._storage = open_journal(directory / "study.log")
        pruners = {
            "median": optuna.pruners.MedianPruner(search.random_trials),
            "none": optuna.pruners.NopPruner(),
        }
        self.study = optuna.create_study(
            storage=self._storage,
            pruner=pruners[search.pruner],
            study_name=STUDY,
            direction="maximize",
            load_if_exists=True,
        )
        # With its first seed, a continued search would draw its first trials again.
        seed = (search.seed + len(self.study.trials)) % 2**32
        self.study.sampler = optuna.samplers.TPESampler(
            n_startup_trials=search.random_trials, seed=seed, constant_liar=True
        )

    def run(self, parallel: int, stop: StopRequest) -> None:
        """Runs trials until there are enough. Interrupted ones go on from their checkpoints first."""
        study_id = self._storage.get_study_id_from_name(STUDY)
        waiting = [
            optuna.Trial(
                self.study, self._storage.get_trial_id_from_study_id_trial_number(study_id, trial.number)
            )
            for trial in self.study.get_trials(states=[TrialState.RUNNING])
        ]
        running: list[_Running] = []
        to_ask = self._search.trials - sum(trial.state != TrialState.WAITING for trial in self.study.trials)
        try:
            while not stop and (running or waiting or to_ask > 0):
                if len(running) < parallel and (waiting or to_ask > 0):
                    if waiting:
                        running += self._start(waiting.pop(0))
                    else:
                        running += self._start(self.study.ask())
                        to_ask -= 1
                else:
                    sleep(POLL_SECONDS)
                    running = [active for active in running if self._goes_on(active)]
        finally:
            for active in running:
                active.process.ask_to_stop()
            for active in running:
                active.process.close()
                self._report_end(active, None, JobEndedError("interrupted"))

    def _start(self, trial: optuna.Trial) -> list[_Running]:
        settings = self._space.draw(trial)
        trial.set_user_attr("settings", settings)
        try:
            hydra_job = self._job_of(trial.number, settings)
            request = self._to_run(hydra_job.request)
            config = request.check()
        except UserError as error:  # Values that are fine alone may not fit together.
            self._tell(trial, TrialState.FAIL, reason=str(error).splitlines()[0])
            return []
        (job := Job(request.directory)).prepare(request, self._cores, str(trial.number))
        with hydra_job.composition.environment():
            self._callbacks.on_job_start(
                config=hydra_job.composition.cfg, task_function=lambda _: request.train()
            )
            return [_Running(trial, job, JobProcess(job, quiet=True), config, hydra_job)]

    def _to_run(self, request: Request) -> Request:
        run = RunDirectory(request.directory)
        values = with_cores(request.values, self._cores, run)
        if run.exists():
            # A trial goes on as it began, even if its settings would now resolve to another config.
            stored = trusted_config(run, values["trust_run"])
            wanted = parse_config(with_absolute_paths(values))
            if differences(parse_config(with_same_game(run, stored, wanted)).values, wanted.values):
                values = stored
        return replace(request, values=values)

    def _goes_on(self, active: _Running) -> bool:
        run = RunDirectory(active.job.directory)
        metric = active.config.best_metric
        if not active.process.has_ended():
            self._follow(active, run, metric_name("eval", metric))
            return True
        active.process.close()
        status, reason = active.job.outcome()
        score = ((run.read_summary().get("scores") or {}).get(metric) or {}).get("mean")
        if status == "finished" and score is not None and isfinite(score):
            self._tell(active.trial, TrialState.COMPLETE, score)
            self._report_end(active, score, None)
        elif active.pruned and status == "interrupted":
            run.update_summary(pruned=True)
            self._tell(active.trial, TrialState.PRUNED)
            self._report_end(active, None, None)
        else:
            reason = reason or f"It ended as {status}, without a {metric}."
            self._tell(active.trial, TrialState.FAIL, reason=reason)
            self._report_end(active, None, JobEndedError(reason))
        return False

    def _report_end(self, active: _Running, score: float | None, error: Exception | None) -> None:
        composition = active.hydra_job.composition
        composition.make_current()
        self._callbacks.on_job_end(config=composition.cfg, job_return=active.hydra_job.returned(score, error))

    def _follow(self, active: _Running, run: RunDirectory, name: str) -> None:
        size = run.metrics.stat().st_size if run.metrics.exists() else 0
        if size == active.read_bytes or not active.config.eval.every:
            return
        active.read_bytes = size
        known = self.study.get_trials(deepcopy=False)[active.trial.number].intermediate_values
        # By their number, since trials with other rollouts are evaluated at other steps.
        scores = {
            row["step"] // active.config.eval.every: row[name]
            for row in read_rows(run.metrics)[0]
            if row.get(name) is not None
        }
        for number in sorted(scores.keys() - known.keys()):
            active.trial.report(scores[number], number)
            active.pruned |= active.trial.should_prune()
        if active.pruned:
            active.process.ask_to_stop()

    def _tell(self, trial: optuna.Trial, state: TrialState, score: Any = None, reason: str = "") -> None:
        if reason:
            trial.set_user_attr("reason", reason)
        self.study.tell(trial, score, state)
        results = {TrialState.COMPLETE: f"scored {score or 0:.4g}", TrialState.PRUNED: "was pruned"}
        result = results.get(state, "failed")
        settings = " ".join(as_override(*pair) for pair in trial.user_attrs["settings"].items())
        line = f"Trial {trial.number} {result} with {settings}"
        print(f"{line}: {reason}" if reason else line, flush=True)
