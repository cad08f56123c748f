"""Finds the runs under a folder, and reads what a report needs of each."""

import os
import sys
from collections.abc import Iterator
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import numpy as np
import oslex

from research.core.errors import UserError
from research.core.rows import Array
from research.runs.directory import RunDirectory
from research.runs.metrics import read_rows, score_name
from research.runs.paths import as_recorded
from research.system.progress import Progress

MAX_RUNS = 20_000
# Longer curves are thinned, so that memory follows the number of runs alone.
MAX_POINTS = 1000
STEPS, SECONDS, VALUE = range(3)  # The columns of a curve.
CLOCK = "time/time_elapsed"
_SIGNS_OF_A_RUN = (
    {"config.yaml", "summary.json"},
    {"config.yaml", "metrics.jsonl"},
    {"spaces.json", "summary.json"},
)


@dataclass(eq=False)
class ReportedRun:
    """What a report knows of one run."""

    name: str
    directory: RunDirectory
    values: dict[str, Any] = field(default_factory=dict)
    summary: dict[str, Any] = field(default_factory=dict)
    status: str = "unreadable"
    remarks: list[str] = field(default_factory=list)
    # The names of all that it logged.
    logged: set[str] = field(default_factory=set)
    # By logged name, rows of step, seconds and value. Only those that the report may draw are kept.
    curves: dict[str, Array] = field(default_factory=dict)
    # The same, of its kept checkpoints' scores.
    checkpoint_curves: dict[str, Array] = field(default_factory=dict)

    @property
    def scores(self) -> dict[str, float]:
        """The means of its final evaluation."""
        return self._means("scores")

    @property
    def random_scores(self) -> dict[str, float]:
        """The means of random play in the same episodes."""
        return self._means("random_scores")

    @property
    def sets(self) -> dict[str, Any]:
        """The run's held-out sets, by name."""
        sets = self.values.get("eval", {}).get("sets")
        return sets if isinstance(sets, dict) else {}

    @property
    def default_metric(self) -> str:
        return self.values["eval"].get("metric") or ("win" if "win" in self.metric_names else "return")

    @property
    def script_errors(self) -> int:
        """How many errors the run's game printed, in training and in the final evaluation."""
        return sum(self.summary.get(key, 0) for key in ("script_errors", "evaluation_script_errors"))

    @property
    def metric_names(self) -> set[str]:
        return {*self.scores, *self.logged, *filter(None, map(score_name, self.logged))}

    @property
    def command(self) -> str:
        if (arguments := self.summary.get("arguments")) is None:
            return ""
        threads = f"train.threads={self.values['train']['threads']}"
        if threads not in arguments:
            arguments = [*arguments, threads]
        return oslex.join(["python", "-m", "research.train", *arguments])

    def _means(self, entry: str) -> dict[str, float]:
        scores = self.summary.get(entry) or {}
        return {name: score["mean"] for name, score in scores.items() if score.get("mean") is not None}


def find_runs(folders: list[Path], metric: str | None = None) -> list[ReportedRun]:
    """Reads the runs at any depth of `folders`, with their curves of `metric` or of their default."""
    paths: dict[Path, None] = {}
    for folder in folders:
        if not folder.is_dir():
            raise UserError(f"runs={folder} is not a folder.")
        for path in _run_folders(folder.resolve()):
            paths[path] = None
            if len(paths) > MAX_RUNS:
                raise UserError(f"runs={folder} holds more than {MAX_RUNS:,} runs. Name a folder inside it.")
    if not paths:
        raise UserError(
            f"runs={', '.join(map(str, folders))} holds no runs. Give a sweep's folder, "
            "or one above some runs."
        )
    root = Path(os.path.commonpath([path.parent for path in paths]))
    runs = []
    with Progress("Reading", len(paths), "runs") as progress:
        for path in paths:
            runs.append(_read(RunDirectory(path), path.relative_to(root).as_posix(), metric))
            progress.show(len(runs))
    return runs


def _run_folders(folder: Path) -> Iterator[Path]:
    for place, inner, files in os.walk(folder):
        # Other programs have a config.yaml too. A job that failed at its start has only a log.
        is_job = os.access(Path(place, "logs", "job.json"), os.F_OK)
        if is_job or any(names <= set(files) for names in _SIGNS_OF_A_RUN):
            inner.clear()
            yield Path(place)
        inner[:] = sorted(
            (name for name in inner if not name.startswith(".")), key=lambda name: (len(name), name)
        )


def _read(directory: RunDirectory, name: str, metric: str | None) -> ReportedRun:
    """Reads one run. A file that cannot be read costs only its own run."""
    run = ReportedRun(name, directory)
    try:
        _fill(run, metric)
    except (UserError, OSError) as error:
        return ReportedRun(name, directory, remarks=[str(error)])
    return run


def _fill(run: ReportedRun, metric: str | None) -> None:
    directory = run.directory
    summary = directory.read_summary()
    if not directory.exists() and not summary:
        run.status = "not started"
        run.remarks.append("It is queued, or failed before it began. See its logs/job.log.")
        return
    run.values = as_recorded(directory.read_config(), summary)
    run.summary = summary
    run.status = summary.get("status", "unknown")
    if "status" not in summary:
        run.remarks.append("Its summary.json is missing or damaged. Resuming the run writes it anew.")
    elif run.status == "interrupted" and summary.get("pruned"):
        run.status = "pruned"
    elif run.status == "running" and not directory.is_live():
        run.status = "killed"
    if error_text := summary.get("error"):
        run.remarks.append(error_text.splitlines()[0])
    if run.script_errors:
        run.remarks.append(f"Its game had {run.script_errors:,} script error(s).")
    rows, damaged = read_rows(directory.metrics)
    last_step = rows[-1]["step"] if rows else 0
    if damaged:
        run.remarks.append(f"{damaged} cut-off line(s) of metrics.jsonl left out.")
    elif run.status == "finished" and last_step < summary.get("steps", 0):
        run.remarks.append(f"Its metrics.jsonl ends early, at step {last_step:,}.")
    run.logged = set(map(sys.intern, set().union(*rows))) - {"step"}
    # A score has a name for each source, set and learner, and all of them end in the same word.
    words = {_last_part(metric)} if metric else {_last_part(run.default_metric), "return"}
    clock = _points(rows, CLOCK)
    run.curves = _curves(rows, words, clock)
    run.checkpoint_curves = _curves(read_rows(directory.checkpoint_scores)[0], words, clock)


def _last_part(name: str) -> str:
    return name.rpartition("/")[2].lower()


def _curves(rows: list[dict[str, Any]], words: set[str], clock: Array) -> dict[str, Array]:
    curves = {}
    for name in set().union(*rows):
        is_wanted = words & {_last_part(name), _last_part(score_name(name) or name)}
        if is_wanted and len(points := _thinned(_points(rows, name))):
            steps, values = points.T
            seconds = np.interp(steps, *clock.T) if len(clock) else steps * np.nan
            curves[name] = np.column_stack([steps, seconds, values])
    return curves


def _points(rows: list[dict[str, Any]], name: str) -> Array:
    """Rows of step and value. Of a step that was logged twice, the later value counts."""
    by_step = {row["step"]: row[name] for row in rows if row.get(name) is not None}
    return np.array(sorted(by_step.items()), float).reshape(-1, 2)


def _thinned(curve: Array) -> Array:
    return curve[np.linspace(0, len(curve) - 1, min(len(curve), MAX_POINTS)).round().astype(int)]
