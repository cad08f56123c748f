"""Runs a search's trials. This process alone talks to Optuna, and follows each trial by its metrics file."""

from dataclasses import dataclass, replace
from math import isfinite
from time import sleep
from typing import Any

import optuna
from optuna.trial import TrialState

from research.config.overrides import as_override
from research.config.parse import Config
from research.errors import UserError
from research.runs.directory import RunDirectory
from research.runs.metrics import metric_name, read_rows
from research.sweeps.job import Job, JobProcess, with_cores
from research.sweeps.journal import open_journal
from research.sweeps.space import Search, Space, with_settings
from research.training.request import Request
from research.training.signals import StopRequest

POLL_SECONDS = 0.25
STUDY = "search"


@dataclass
class _Running:
    trial: optuna.Trial
    job: Job
    process: JobProcess
    config: Config
    read_bytes: int = 0
    pruned: bool = False


class Trials:
    def __init__(self, search: Search, space: Space, base: Request, cores: int) -> None:
        """`base` is what each trial changes, and its directory is the search's."""
        self._search, self._space, self._base, self._cores = search, space, base, cores
        optuna.logging.set_verbosity(optuna.logging.WARNING)
        self._storage = open_journal(base.directory / "study.log")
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
        """Trials that were interrupted go on from their checkpoints, before any new one begins."""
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
                    running = [own for own in running if self._goes_on(own)]
        finally:
            for own in running:
                own.process.ask_to_stop()
            for own in running:
                own.process.close()

    def _start(self, trial: optuna.Trial) -> list[_Running]:
        settings, base = self._space.draw(trial), self._base
        trial.set_user_attr("settings", settings)
        directory = base.directory / f"trial-{trial.number}"
        request = replace(
            base,
            values=with_cores(with_settings(base.values, settings), self._cores, RunDirectory(directory)),
            words=[*(base.words or ()), *(as_override(key, value) for key, value in settings.items())],
            directory=directory,
        )
        try:
            config = request.check()
        except UserError as error:  # Values that are fine alone may not fit together.
            self._tell(trial, TrialState.FAIL, reason=str(error).splitlines()[0])
            return []
        (job := Job(request.directory)).prepare(request, self._cores, str(trial.number))
        return [_Running(trial, job, JobProcess(job, quiet=True), config)]

    def _goes_on(self, own: _Running) -> bool:
        run, metric = RunDirectory(own.job.directory), own.config.best_metric
        if not own.process.has_ended():
            self._follow(own, run, metric_name("eval", metric))
            return True
        own.process.close()
        status, reason = own.job.outcome()
        score = ((run.read_summary().get("scores") or {}).get(metric) or {}).get("mean")
        if status == "finished" and score is not None and isfinite(score):
            self._tell(own.trial, TrialState.COMPLETE, score)
        elif own.pruned and status == "interrupted":
            run.update_summary(pruned=True)
            self._tell(own.trial, TrialState.PRUNED)
        else:
            self._tell(
                own.trial, TrialState.FAIL, reason=reason or f"It ended as {status}, without a {metric}."
            )
        return False

    def _follow(self, own: _Running, run: RunDirectory, name: str) -> None:
        size = run.metrics.stat().st_size if run.metrics.exists() else 0
        if size == own.read_bytes or not own.config.eval.every:
            return
        own.read_bytes = size
        known = self.study.get_trials(deepcopy=False)[own.trial.number].intermediate_values
        # By their number, since trials with other rollouts are evaluated at other steps.
        scores = {
            row["step"] // own.config.eval.every: row[name]
            for row in read_rows(run.metrics)[0]
            if row.get(name) is not None
        }
        for number in sorted(scores.keys() - known.keys()):
            own.trial.report(scores[number], number)
            own.pruned |= own.trial.should_prune()
        if own.pruned:
            own.process.ask_to_stop()

    def _tell(self, trial: optuna.Trial, state: TrialState, score: Any = None, reason: str = "") -> None:
        if reason:
            trial.set_user_attr("reason", reason)
        self.study.tell(trial, score, state)
        results = {TrialState.COMPLETE: f"scored {score or 0:.4g}", TrialState.PRUNED: "was pruned"}
        result = results.get(state, "failed")
        settings = " ".join(as_override(*pair) for pair in trial.user_attrs["settings"].items())
        line = f"Trial {trial.number} {result} with {settings}"
        print(f"{line}: {reason}" if reason else line, flush=True)
