"""Groups runs into settings, and scores each setting on one metric."""

import json
from collections import Counter, defaultdict
from dataclasses import dataclass, field
from functools import cached_property
from itertools import permutations
from math import inf, nan
from typing import Any

import numpy as np

from research.core.errors import UserError
from research.core.rows import Array
from research.reporting.discovery import VALUE, ReportedRun
from research.reporting.statistics import ENOUGH_SEEDS, improvement, interquartile_mean, with_interval
from research.runs.metrics import metric_name, score_name
from research.runs.settings import setting_id, setting_of

MOST_KEYS_IN_A_LABEL = 4
_ABSENT = "-"
_CHOICES = ("env.name", "algo.name", "policy.name", "algo._target_", "policy._target_", "wrappers")
# The best settings, which the figures and the table of improvement show.
MOST_SHOWN = 10
# With fewer, the curves show training's episodes.
FEWEST_EVALUATIONS = 3
_SHAPE_SCORES = ("env.", "eval.opponent", "eval.deterministic", "eval.max_steps", "wrappers.max_step")


def labels_of(configs: list[dict[str, Any]]) -> list[tuple[str, dict[str, str]]]:
    """Labels each config by the keys in which they differ. Also returns its values of all those keys."""
    tables = [
        {
            key: value if isinstance(value, str) else json.dumps(value, separators=(",", ":"), default=str)
            for key, value in setting_of(config).items()
        }
        for config in configs
    ]
    if len({table["wrappers"] for table in tables}) > 1:
        _leave_out_shared_wrappers(tables)
    every = dict.fromkeys(key for table in tables for key in table)
    differing = [key for key in every if len({table.get(key, _ABSENT) for table in tables}) > 1]
    # A key that only some have follows from another choice, so it is named only if nothing else will do.
    differing.sort(key=lambda key: (key not in _CHOICES, not all(key in table for table in tables)))
    named: list[str] = []
    for key in differing:
        common = key in _CHOICES or all(key in table for table in tables)
        tells_more_apart = _count(tables, [*named, key]) > _count(tables, named)
        if (common and len(named) < MOST_KEYS_IN_A_LABEL) or tells_more_apart:
            named.append(key)
    labels = []
    for table in tables:
        assignments = [f"{_spoken(key)}={table[key]}" for key in named if key in table]
        label = " ".join(assignments) or ("the others" if differing else "all runs")
        labels.append((label, {key: table.get(key, _ABSENT) for key in differing}))
    return labels


def _spoken(key: str) -> str:
    return key.removesuffix(".name").removesuffix("._target_")


def _leave_out_shared_wrappers(tables: list[dict[str, str]]) -> None:
    lists = [json.loads(table["wrappers"]) for table in tables]
    shared = set.intersection(*map(set, lists))
    unshared = [[name for name in names if name not in shared] for names in lists]
    # Where only the order differs, the whole list is needed.
    short = len(set(map(tuple, unshared))) == len(set(map(tuple, lists))) and shared
    for table, names, few in zip(tables, lists, unshared, strict=True):
        table["wrappers"] = f"[{','.join(['…', *few] if short else names)}]"


def _count(tables: list[dict[str, str]], keys: list[str]) -> int:
    return len({tuple(table.get(key, _ABSENT) for key in keys) for table in tables})


@dataclass
class Setting:
    """The runs that differ only in their seeds."""

    runs: list[ReportedRun]
    label: str
    # The values of the keys in which the settings differ.
    keys: dict[str, str]
    # The finished runs that have a score, one for each seed.
    counted: list[ReportedRun] = field(default_factory=list)
    scores: Array = field(default_factory=lambda: np.zeros(0))
    rank: int = 0

    @cached_property
    def estimate(self) -> tuple[float, float, float]:
        return with_interval(interquartile_mean, self.scores) if len(self.scores) else (nan, nan, nan)

    @property
    def remarks(self) -> list[str]:
        others = Counter(run.status for run in self.runs if run not in self.counted)
        names = {"finished": "finished but not counted"}
        remarks = [f"{count} {names.get(status, status)}" for status, count in others.items()]
        if broken := sum(run.script_errors > 0 for run in self.counted):
            remarks.insert(0, f"{broken} with script errors")
        if len(self.scores) < ENOUGH_SEEDS:
            remarks.insert(0, "too few seeds")
        return remarks


class Comparison:
    """Some runs, grouped into settings that are ranked by one metric."""

    def __init__(self, runs: list[ReportedRun], metric: str | None, *, lower_is_better: bool) -> None:
        self.runs = runs
        self._sign = -1 if lower_is_better else 1
        by_id = defaultdict(list)
        for run in runs:
            if run.values:
                by_id[setting_id(run.values)].append(run)
        labels = labels_of([group[0].values for group in by_id.values()])
        self.settings = [Setting(group, *named) for group, named in zip(by_id.values(), labels, strict=True)]
        self.keys = list(self.settings[0].keys) if self.settings else []
        self.metric = _chosen(metric, runs)
        self._choose_sources()
        for setting in self.settings:
            self._score(setting)
        self.settings.sort(
            key=lambda setting: -self._sign * setting.estimate[0] if len(setting.scores) else inf
        )
        for rank, setting in enumerate(self.settings, start=1):
            setting.rank = rank
        self.shown = self.settings[:MOST_SHOWN]

    @property
    def task_keys(self) -> list[str]:
        """The differences that change what is scored, and not only how it was learned."""
        return [key for key in self.keys if key.startswith(_SHAPE_SCORES)]

    @cached_property
    def improvements(self) -> dict[tuple[int, int], tuple[float, float, float]]:
        """The probability that one setting beats another, with its interval, by pair of ranks."""
        scored = [setting for setting in self.shown if len(setting.scores)]
        return {
            (one.rank, other.rank): with_interval(
                improvement, self._sign * one.scores, self._sign * other.scores
            )
            for one, other in permutations(scored, 2)
        }

    def score_of(self, run: ReportedRun) -> float | None:
        if self.final_evaluation:
            return run.scores.get(self.metric)
        return float(run.curves[self.curve][-1, VALUE]) if self.curve in run.curves else None

    def _choose_sources(self) -> None:
        """Reads all runs in the same way, so that no evaluation is compared with a training episode."""
        finished = [
            run for run in self.runs if run.status == "finished" and self.metric in run.metric_names
        ] or self.runs
        self.final_evaluation = all(self.metric in run.scores for run in finished)
        self.curve = self.metric
        if not any(self.metric in run.curves for run in self.runs):
            evaluated = metric_name("eval", self.metric)
            trained = metric_name("rollout", self.metric)
            periodic = all(len(run.curves.get(evaluated, ())) >= FEWEST_EVALUATIONS for run in finished)
            self.curve = (
                evaluated if periodic or not any(trained in run.curves for run in self.runs) else trained
            )

    def _score(self, setting: Setting) -> None:
        by_seed: dict[Any, ReportedRun] = {}
        for run in [run for run in setting.runs if run.status == "finished"]:
            if self.score_of(run) is None:
                run.remarks.append(f"It has no {self.metric}.")
            elif (first := by_seed.setdefault(run.values.get("seed"), run)) is not run:
                run.remarks.append(f"It repeats the seed of {first.name}, so it is not counted.")
        setting.counted = list(by_seed.values())
        setting.scores = np.array([self.score_of(run) for run in setting.counted], float)


def _chosen(metric: str | None, runs: list[ReportedRun]) -> str:
    known = {name.lower(): name for name in sorted({name for run in runs for name in run.metric_names})}
    if metric is None:
        wanted = {_ranking_metric(run) for run in runs if run.values}
        shared = wanted.pop() if len(wanted) == 1 else "return"
        return shared if shared.lower() in known else "return"
    if metric.lower() not in known:
        scores = [name for name in known.values() if "/" not in name]
        others = [name for name in known.values() if "/" in name and score_name(name) is None]
        raise UserError(
            f"metric: the runs have no {metric!r}. They have: {', '.join(scores + others) or 'none yet'}."
        )
    return known[metric.lower()]


def _ranking_metric(run: ReportedRun) -> str:
    return (run.values.get("eval") or {}).get("metric") or ("win" if "win" in run.metric_names else "return")
