"""A comparison's tables as data frames. The files, the figures and the page are all made from these."""

from collections.abc import Iterable, Iterator
from functools import cached_property
from itertools import combinations
from typing import Any

import numpy as np
from pandas import DataFrame

from research.core.rows import Array
from research.reporting import statistics
from research.reporting.comparison import Comparison
from research.reporting.discovery import SECONDS, STEPS
from research.reporting.grouping import differing_keys
from research.reporting.statistics import UNKNOWN, Estimate, with_interval
from research.reporting.task import Cell, Task, over_seeds

TABLES = ("results", "aggregates", "improvements", "profiles", "curves", "sets", "runs")
# What stands in the column `task` for a result over tasks, and in `set` for the game that was trained on.
ALL_TASKS = "all tasks"
TRAINING_GAME = "training game"
STATISTICS = {
    "iqm": statistics.interquartile_mean,
    "mean": statistics.mean,
    "median": statistics.median,
    "optimality_gap": statistics.optimality_gap,
}
COSTS = {"steps_to_threshold": STEPS, "seconds_to_threshold": SECONDS}
PROFILE_POINTS = 101
# Beyond 0 and 1, a profile spans these quantiles of the scores, so that a few outliers do not squeeze it.
PROFILE_RANGE = (0.05, 0.95)
_CURVE = ("seeds", "steps", "seconds", "iqm", "low", "high")

Row = dict[str, Any]


class Report:
    """The tables of a comparison, as `compare_runs` returns them. docs/reports.md describes their columns."""

    def __init__(self, comparison: Comparison) -> None:
        self._comparison = comparison

    def __repr__(self) -> str:
        return f"Report({len(self._comparison.methods)} methods, {len(self._comparison.tasks)} tasks)"

    @property
    def notes(self) -> list[str]:
        """What may surprise a reader of the results, such as a missing cell."""
        return self._comparison.notes

    @cached_property
    def results(self) -> DataFrame:
        """A row for each task and method, also where the method has no score."""
        keys = differing_keys([task.keys | cell.keys for task, cell in self._cells() if cell.runs])
        columns = ("task", "method", "metric", "seeds", "iqm", "low", "high", "mean", "best", "normalised")
        scale = ("reference_low", "reference_high", "threshold", "reached", *COSTS)
        rows = (_result(task, cell) | _texts(task, cell, keys) for task, cell in self._cells())
        return _frame(rows, *columns, *scale, "runs", "remarks", *keys)

    @cached_property
    def aggregates(self) -> DataFrame:
        """A row for each method and statistic over the tasks. One with a missing cell has no values."""
        rows = (row for method in self._comparison.methods for row in self._aggregates(method))
        return _frame(rows, "method", "statistic", "value", "low", "high", "tasks", "remarks")

    @cached_property
    def improvements(self) -> DataFrame:
        """The probability that a run of one method beats a run of another: over the tasks, and on each."""
        comparison = self._comparison
        groups = [(ALL_TASKS, comparison.scored_tasks)] if len(comparison.scored_tasks) > 1 else []
        groups += [(task.name, [task]) for task in comparison.scored_tasks]
        rows = ({"task": name} | row for name, tasks in groups for row in self._improvements(tasks))
        return _frame(rows, "task", "method", "other", "probability", "low", "high", "seeds")

    @cached_property
    def profiles(self) -> DataFrame:
        """The share of each method's runs that are above a normalised score."""
        comparison = self._comparison
        scores = {
            method: [task.normalised(method) for task in comparison.normalised_tasks]
            for method in comparison.shown
            if comparison.normalised_tasks and not comparison.missing(method)
        }
        every = np.concatenate([[0, 1], *(seeds for strata in scores.values() for seeds in strata)])
        lowest, highest = np.quantile(every, PROFILE_RANGE)
        thresholds = np.linspace(min(lowest, 0), max(highest, 1), PROFILE_POINTS)
        rows = (
            {"method": method, "score": score, "share": share, "low": low, "high": high}
            for method, strata in scores.items()
            for score, share, low, high in zip(
                thresholds, *statistics.profile(strata, thresholds), strict=True
            )
        )
        return _frame(rows, "method", "score", "share", "low", "high")

    @cached_property
    def curves(self) -> DataFrame:
        """The learning curve of each task and method. Its last row is the score in `results`."""
        rows = (
            {"task": task.name, "method": cell.method, "metric": task.metric, "source": task.source} | point
            for task, cell in self._cells()
            for point in _points(task.curves_of(cell))
        )
        return _frame(rows, "task", "method", "metric", "source", *_CURVE)

    @cached_property
    def sets(self) -> DataFrame:
        """The curves of the held-out sets, and of the training game beside them."""
        rows = (
            {"task": task.name, "method": cell.method, "metric": task.plain_metric}
            | {"set": name or TRAINING_GAME, **point}
            for task, cell in self._cells()
            if task.sets
            for name in (None, *task.sets)
            for point in _points(task.set_curves(cell, name))
        )
        return _frame(rows, "task", "method", "metric", "set", *_CURVE)

    @cached_property
    def runs(self) -> DataFrame:
        """A row for each run, with the command that trains it again."""
        places = {
            run: {"task": task.name, "method": cell.method, "metric": task.metric}
            | {"score": task.score_of(run), "counted": run in cell.counted, "best": run is task.best_run}
            for task, cell in self._cells()
            for run in cell.runs
        }
        rows = (
            {"run": run.name, "seed": run.values.get("seed"), "status": run.status}
            | {"counted": False, "best": False, "remarks": " ".join(run.remarks), "command": run.command}
            | {name: run.summary.get(name) for name in ("steps", "seconds", "git_commit")}
            | places.get(run, {})
            for run in self._comparison.runs
        )
        columns = (
            "run",
            "task",
            "method",
            "seed",
            "status",
            "steps",
            "seconds",
            "metric",
            "score",
            "counted",
        )
        frame = _frame(rows, *columns, "best", "remarks", "command", "git_commit")
        return frame.astype({"seed": "Int64", "steps": "Int64", "score": float})

    def _cells(self) -> Iterator[tuple[Task, Cell]]:
        comparison = self._comparison
        return ((task, task.cell(method)) for task in comparison.tasks for method in comparison.methods)

    def _aggregates(self, method: str) -> Iterator[Row]:
        comparison = self._comparison
        missing = comparison.missing(method)
        normalised = comparison.normalised_tasks
        timed = [task for task in comparison.scored_tasks if np.isfinite(task.threshold)]

        def row(name: str, tasks: list[Task], statistic: Any, scores_on: Any) -> Row:
            estimate = UNKNOWN if missing else with_interval(statistic, [scores_on(task) for task in tasks])
            remarks = f"missing on {'; '.join(missing)}" if missing else ""
            return {"method": method, "statistic": name, "tasks": len(tasks), "remarks": remarks} | _numbers(
                estimate
            )

        for name, statistic in STATISTICS.items() if normalised else ():
            yield row(name, normalised, statistic, lambda task: task.normalised(method))
        if timed:
            yield row("reached", timed, statistics.mean, lambda task: np.isfinite(task.costs(method, STEPS)))
            yield row(
                "steps_to_threshold", timed, statistics.middle_run, lambda task: task.costs(method, STEPS)
            )
            yield row(
                "seconds_to_threshold", timed, statistics.middle_run, lambda task: task.costs(method, SECONDS)
            )

    def _improvements(self, tasks: list[Task]) -> Iterator[Row]:
        scores = {
            method: [task.sign * task.cells[method].scores for task in tasks]
            for method in self._comparison.shown
            if all(task.cell(method).counted for task in tasks)
        }
        for one, other in combinations(scores, 2):
            chance, low, high = map(float, with_interval(statistics.improvement, scores[one], scores[other]))
            seeds = min(map(len, (*scores[one], *scores[other])))
            yield {
                "method": one,
                "other": other,
                "probability": chance,
                "low": low,
                "high": high,
                "seeds": seeds,
            }
            yield {
                "method": other,
                "other": one,
                "probability": 1 - chance,
                "low": 1 - high,
                "high": 1 - low,
                "seeds": seeds,
            }


def _result(task: Task, cell: Cell) -> Row:
    iqm, low, high = map(float, cell.estimate)
    row = {
        "task": task.name,
        "method": cell.method,
        "metric": task.metric,
        "seeds": len(cell.counted),
        "iqm": iqm,
        "low": low,
        "high": high,
        "best": iqm == task.best_score,
        "reference_low": task.low,
        "reference_high": task.high,
        "threshold": task.threshold,
        "runs": len(cell.runs),
        "remarks": "; ".join(cell.remarks),
    }
    if cell.counted:
        row["mean"] = cell.scores.mean()
    if task.can_be_normalised:
        row["normalised"] = (iqm - task.low) / (task.high - task.low)
    if cell.counted and np.isfinite(task.threshold):
        row["reached"] = np.isfinite(task.costs(cell.method, STEPS)).mean()
        row |= {
            name: float(statistics.middle_run([task.costs(cell.method, axis)]))
            for name, axis in COSTS.items()
        }
    return row


def _texts(task: Task, cell: Cell, keys: list[str]) -> Row:
    """A cell's values of `keys`."""
    values = task.keys | cell.keys
    return {key: key_text(values[key]) for key in keys if key in values}


def key_text(value: str | tuple[str, ...]) -> str:
    return value if isinstance(value, str) else f"[{','.join(value)}]"


def _numbers(estimate: Estimate) -> Row:
    return {name: float(number) for name, number in estimate._asdict().items()}


def _points(curves: list[Array]) -> Iterator[Row]:
    columns = over_seeds(curves) if curves else {}
    for point in zip(*columns.values(), strict=True):
        yield dict(zip(columns, point, strict=True)) | {"seeds": len(curves)}


def _frame(rows: Iterable[Row], *columns: str) -> DataFrame:
    return DataFrame(list(rows), columns=list(columns))
