"""The methods' scores and curves on one task. Runs are compared only here."""

from collections import Counter
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any

import numpy as np

from research.core.errors import UserError
from research.core.rows import Array
from research.reporting.discovery import SECONDS, STEPS, VALUE, ReportedRun
from research.reporting.statistics import ENOUGH_SEEDS, UNKNOWN, Estimate, interquartile_mean, with_interval
from research.reporting.style import Reference
from research.runs.metrics import metric_name
from research.runs.settings import Keys

# What a curve shows. The last is for a metric that is no score, such as a loss.
AUTO, CHECKPOINTS, EVALUATION, TRAINING, LOGGED = "auto", "checkpoints", "evaluation", "training", "logged"
# With fewer, the curves show training's episodes.
FEWEST_EVALUATIONS = 3
# The normalised score to which steps and time are counted, unless the user names a score.
THRESHOLD_SHARE = 0.8
GRID_POINTS = 50


@dataclass(eq=False)
class Cell:
    """The runs of one method on one task. There are none if the method was not tried there."""

    method: str
    keys: Keys = field(default_factory=dict)
    runs: list[ReportedRun] = field(default_factory=list)
    # The finished runs that have a score, one for each seed.
    counted: list[ReportedRun] = field(default_factory=list)
    scores: Array = field(default_factory=lambda: np.zeros(0))

    @cached_property
    def estimate(self) -> Estimate:
        return with_interval(interquartile_mean, [self.scores]) if self.counted else UNKNOWN

    @property
    def remarks(self) -> list[str]:
        others = Counter(run.status for run in self.runs if run not in self.counted)
        names = {"finished": "finished but not counted"}
        remarks = [f"{count} {names.get(status, status)}" for status, count in others.items()]
        if broken := sum(run.script_errors > 0 for run in self.counted):
            remarks.insert(0, f"{broken} with script errors")
        if len(self.counted) < ENOUGH_SEEDS:
            remarks.insert(0, "too few seeds" if self.counted else "missing")
        return remarks


class Task:
    """A game, and each method's cell of it. `sign` is -1 where a lower score is better, and else 1.

    All of its runs are read in the same way, so that no evaluation is compared with a training episode.
    """

    def __init__(
        self, name: str, keys: Keys, cells: list[Cell], metric: str | None, curves: str, sign: int
    ) -> None:
        self.name = name
        self.keys = keys
        self.cells = {cell.method: cell for cell in cells}
        self.sign = sign
        self.runs = [run for cell in cells for run in cell.runs]
        self.metric = metric or self._default_metric()
        finished = [run for run in self.runs if run.status == "finished" and self.metric in run.metric_names]
        self.has_final_scores = all(self.metric in run.scores for run in finished)
        self.source = self._source(finished or self.runs, curves)
        # Where a score comes from if there is no final evaluation.
        self.score_source = self._source(finished or self.runs, AUTO)
        for cell in cells:
            self._score(cell)
        self.scored = [cell for cell in cells if cell.counted]
        # The scores that count as 0 and as 1, and the one to which steps are counted. NaN is unknown.
        self.low = self._random_score()
        self.high = self.best_score
        self.threshold = np.nan

    def cell(self, method: str) -> Cell:
        return self.cells.get(method) or Cell(method)

    @property
    def best_score(self) -> float:
        return self.sign * max((self.sign * cell.estimate.value for cell in self.scored), default=np.nan)

    @cached_property
    def best_run(self) -> ReportedRun | None:
        scores = {
            run: score for cell in self.scored for run, score in zip(cell.counted, cell.scores, strict=True)
        }
        return max(scores, key=lambda run: self.sign * scores[run], default=None)

    @property
    def can_be_normalised(self) -> bool:
        return bool(self.scored) and self.sign * (self.high - self.low) > 0

    def set_scale(self, reference: Reference | None, threshold: float | None) -> None:
        """Takes the user's reference scores, and the threshold for tasks that have none of their own."""
        if reference is not None:
            self.low = self.low if reference.low is None else reference.low
            self.high = reference.high
            threshold = threshold if reference.threshold is None else reference.threshold
            if self.sign * (self.high - self.low) <= 0:
                raise UserError(
                    f"reference: the high score of {self.name}, {self.high:g}, "
                    f"is no better than its low one, {self.low:g}."
                )
        if threshold is not None:
            self.threshold = threshold
        elif self.can_be_normalised:
            self.threshold = self.low + THRESHOLD_SHARE * (self.high - self.low)

    def normalised(self, method: str) -> Array:
        return (self.cells[method].scores - self.low) / (self.high - self.low)

    def score_of(self, run: ReportedRun) -> float | None:
        if self.has_final_scores:
            return run.scores.get(self.metric)
        curve = _logged(run, self.metric, self.score_source)
        return None if curve is None else float(curve[-1, VALUE])

    def curve_of(self, run: ReportedRun) -> Array | None:
        return _ended(run, _logged(run, self.metric, self.source), self.score_of(run))

    def curves_of(self, cell: Cell) -> list[Array]:
        """The curve of each counted run."""
        return [curve for curve in map(self.curve_of, cell.counted) if curve is not None]

    def costs(self, method: str, axis: int) -> Array:
        """The steps or seconds after which each seed first had the threshold, or infinity."""
        costs = []
        for curve in self.curves_of(self.cells[method]):
            reached = curve[self.sign * curve[:, VALUE] >= self.sign * self.threshold]
            costs.append(reached[0, axis] if len(reached) else np.inf)
        return np.array(costs)

    @cached_property
    def sets(self) -> list[str]:
        return list(dict.fromkeys(str(name) for run in self.runs for name in run.sets))

    @property
    def plain_metric(self) -> str:
        """The metric, without the name of a set."""
        first, _, rest = self.metric.partition("/")
        return rest if first in self.sets else self.metric

    def set_curves(self, cell: Cell, name: str | None) -> list[Array]:
        """The evaluations of each counted run in a held-out set, or with None in its training game."""
        score = f"{name}/{self.plain_metric}" if name else self.plain_metric
        source = CHECKPOINTS if self.source == CHECKPOINTS else EVALUATION
        curves = (_ended(run, _logged(run, score, source), run.scores.get(score)) for run in cell.counted)
        return [curve for curve in curves if curve is not None]

    def _default_metric(self) -> str:
        # A run that failed early does not show yet that it would have been ranked by its wins.
        finished = [run for run in self.runs if run.status == "finished"] or self.runs
        shared, *others = {run.default_metric for run in finished}
        return shared if not others and any(shared in run.metric_names for run in finished) else "return"

    def _source(self, runs: list[ReportedRun], wanted: str) -> str:
        if any(self.metric in run.logged for run in runs):
            return LOGGED
        if wanted != AUTO:
            return wanted

        def lengths(source: str) -> list[int]:
            curves = (_logged(run, self.metric, source) for run in runs)
            return [0 if curve is None else len(curve) for curve in curves]

        if min(lengths(CHECKPOINTS)) >= FEWEST_EVALUATIONS:
            return CHECKPOINTS
        is_periodic = min(lengths(EVALUATION)) >= FEWEST_EVALUATIONS
        return EVALUATION if is_periodic or not any(lengths(TRAINING)) else TRAINING

    def _score(self, cell: Cell) -> None:
        by_seed: dict[Any, ReportedRun] = {}
        for run in [run for run in cell.runs if run.status == "finished"]:
            if self.score_of(run) is None:
                run.remarks.append(f"It has no {self.metric}.")
            elif (first := by_seed.setdefault(run.values.get("seed"), run)) is not run:
                run.remarks.append(f"It repeats the seed of {first.name}, so it is not counted.")
        cell.counted = list(by_seed.values())
        cell.scores = np.array([self.score_of(run) for run in cell.counted], float)

    def _random_score(self) -> float:
        scores = [run.random_scores.get(self.metric) for cell in self.scored for run in cell.counted]
        known = [score for score in scores if score is not None]
        return float(np.mean(known)) if known else np.nan


def over_seeds(curves: list[Array]) -> dict[str, Array]:
    """Joins the seeds' curves into columns. A run that has ended keeps its last score."""
    start = max(curve[0, STEPS] for curve in curves)
    steps = np.unique(np.concatenate([curve[:, STEPS] for curve in curves]))
    steps = steps[steps >= start]
    if len(steps) > GRID_POINTS:
        steps = np.unique(np.linspace(start, steps[-1], GRID_POINTS).round())
    seconds, values = (
        np.column_stack([np.interp(steps, curve[:, STEPS], curve[:, column]) for curve in curves])
        for column in (SECONDS, VALUE)
    )
    iqm, low, high = with_interval(interquartile_mean, [values])
    return {"steps": steps.astype(int), "seconds": seconds.mean(axis=1), "iqm": iqm, "low": low, "high": high}


def _logged(run: ReportedRun, metric: str, source: str) -> Array | None:
    if source == LOGGED:
        return run.curves.get(metric)
    curves = run.checkpoint_curves if source == CHECKPOINTS else run.curves
    return curves.get(metric_name("rollout" if source == TRAINING else "eval", metric))


def _ended(run: ReportedRun, curve: Array | None, final_score: float | None) -> Array | None:
    """A finished run's curve, with its final score as the last point."""
    if final_score is None or run.status != "finished":
        return curve
    curve = np.zeros((0, 3)) if curve is None else curve
    steps = max([run.summary.get("steps", 0), *curve[-1:, STEPS]])
    seconds = max([*curve[-1:, SECONDS], run.summary.get("seconds", np.nan)])
    return np.vstack([curve[curve[:, STEPS] < steps], [steps, seconds, final_score]])
