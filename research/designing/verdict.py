"""A level's statistics beside their goals, in words."""

from collections.abc import Mapping
from math import inf
from typing import Any

import numpy as np

from research.pcgrl.inspection import measure_level
from research.pcgrl.rules import Rules
from research.pcgrl.scoring import Scorer
from research.pcgrl.targets import StaticTargets
from research.rows import Array
from research.traits import Range, ends_of


class Judge:
    def __init__(self, rules: Rules, static: StaticTargets | None) -> None:
        """`static` are the targets that the generator was trained for, in place of the problem's goals."""
        self._rules, self._scorer = rules, Scorer(rules)
        self._goals = {name: (goal.low, goal.high) for name, goal in rules.goals.items()}
        self._tolerances: Mapping[str, float] = {}
        if static is not None:
            self._goals |= {name: ends_of(target) for name, target in static.by_statistic.items()}
            self._tolerances = static.tolerances

    def __call__(self, level: Array, targets: Mapping[str, float | Range]) -> dict[str, Any]:
        stats, playable = measure_level(self._rules, self._scorer, level)
        return {
            "stats": [_row(name, value, self._goal_of(name, targets)) for name, value in stats.items()],
            "playable": playable,
            "solution": np.array(self._rules.problem.solution(level) if playable else []).tolist(),
        }

    def _goal_of(self, name: str, targets: Mapping[str, float | Range]) -> Range:
        if name not in targets:
            return self._goals[name]
        low, high = ends_of(targets[name])
        slack = self._tolerances.get(name, 0) if low == high else 0
        return low - slack, high + slack


def _row(name: str, value: int, goal: Range) -> dict[str, Any]:
    """`met` is None for a goal that no level meets, or that all do."""
    low, high = goal
    if low == inf:
        words, met = "the more the better", None
    elif high == -inf:
        words, met = "the less the better", None
    elif low in (-inf, 0) and high == inf:
        words, met = "any", None
    else:
        words, met = _range_in_words(low, high), low <= value <= high
    return {"name": name, "value": value, "goal": words, "met": met}


def _range_in_words(low: float, high: float) -> str:
    if low == -inf:
        return f"up to {high:g}"
    if high == inf:
        return f"{low:g} or more"
    return f"{low:g}" if low == high else f"{low:g} to {high:g}"
