"""Finds the runs under a folder, and reads what a report needs of each."""

import os
from collections import defaultdict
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

MAX_RUNS = 20_000
# Longer curves are thinned, so that memory follows the number of runs alone.
MAX_POINTS = 1000
STEPS, SECONDS, VALUE = range(3)  # The columns of a curve.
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
    # By metric, its rows of step, seconds and value.
    curves: dict[str, Array] = field(default_factory=dict)

    @property
    def scores(self) -> dict[str, float]:
        """The means of its final evaluation."""
        scores = self.summary.get("scores") or {}
        return {name: score["mean"] for name, score in scores.items() if score.get("mean") is not None}

    @property
    def script_errors(self) -> int:
        """How many errors the run's game printed, in training and in the final evaluation."""
        return sum(self.summary.get(key, 0) for key in ("script_errors", "evaluation_script_errors"))

    @property
    def metric_names(self) -> set[str]:
        return {*self.scores, *self.curves, *filter(None, map(score_name, self.curves))}

    def curve_to_draw(self, metric: str) -> Array:
        """Returns a metric's curve, without a final evaluation of another size, which would bend it."""
        curve = self.curves[metric]
        options = self.values.get("eval") or {}
        ends_apart = (
            metric.startswith("eval/")
            and self.scores
            and options.get("episodes") != options.get("final_episodes")
        )
        return curve[:-1] if ends_apart and len(curve) > 1 else curve

    @property
    def command(self) -> str:
        if (arguments := self.summary.get("arguments")) is None:
            return ""
        threads = f"train.threads={self.values['train']['threads']}"
        if threads not in arguments:
            arguments = [*arguments, threads]
        return oslex.join(["python", "-m", "research.train", *arguments])


def find_runs(folders: list[Path]) -> list[ReportedRun]:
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
    return [_read(RunDirectory(path), path.relative_to(root).as_posix()) for path in paths]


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


def _read(directory: RunDirectory, name: str) -> ReportedRun:
    """Reads one run. A file that cannot be read costs only its own run."""
    run = ReportedRun(name, directory)
    try:
        _fill(run)
    except (UserError, OSError) as error:
        return ReportedRun(name, directory, remarks=[str(error)])
    return run


def _fill(run: ReportedRun) -> None:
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
    run.curves = _curves(rows)


def _curves(rows: list[dict[str, Any]]) -> dict[str, Array]:
    # Rows with the same names become one table at once, which is several times faster than value by value.
    by_names = defaultdict(list)
    for row in rows:
        by_names[tuple(row)].append(list(row.values()))
    pieces = defaultdict(list)
    for names, values in by_names.items():
        table = dict(zip(names, np.array(values, float).T, strict=True))
        steps = table.pop("step")
        for name, column in table.items():
            points = np.column_stack([steps, table.get("time/time_elapsed", steps * np.nan), column])
            pieces[name].append(points[~np.isnan(column)])
    curves = {name: np.concatenate(parts) for name, parts in pieces.items()}
    return {
        name: _thinned(curve[curve[:, STEPS].argsort(kind="stable")])
        for name, curve in curves.items()
        if len(curve)
    }


def _thinned(curve: Array) -> Array:
    return curve[np.linspace(0, len(curve) - 1, min(len(curve), MAX_POINTS)).round().astype(int)]
