"""Statistics of one level, outside any episode."""

from functools import lru_cache
from typing import Any

import numpy as np

from research.errors import UserError
from research.pcgrl.problems import find_problem
from research.pcgrl.rules import Rules, make_rules
from research.pcgrl.scoring import Scorer
from research.rows import Array

_ONLY_SLOT = np.arange(1)


@lru_cache(maxsize=64)
def _judge(problem: str, _definition: type, width: int, height: int) -> tuple[Rules, Scorer]:
    """The class is part of the cache's key, since a notebook may define it anew under the same name."""
    rules = make_rules(problem, "wide", width=width, height=height)
    return rules, Scorer(rules)


def level_stats(problem: str, tiles: Any) -> dict[str, int]:
    """The statistics of `tiles`, which are rows of tile ids."""
    try:
        level = np.asarray(tiles)
        height, width = level.shape
    except ValueError:
        raise UserError("map: expected rows of tile ids, all of the same length.") from None
    rules, scorer = _judge(problem, find_problem(problem), width, height)
    return measure_level(rules, scorer, rules.as_levels(level[None], 1)[0])[0]


def measure_level(rules: Rules, scorer: Scorer, level: Array) -> tuple[dict[str, int], bool]:
    """The reported statistics of a level that has been checked, and whether it is playable."""
    stats, playable = np.zeros((1, len(rules.goals)), np.int32), np.zeros(1, bool)
    scorer.measure(level[None], _ONLY_SLOT, stats, playable)
    values = dict(zip(rules.goals, stats[0].tolist(), strict=True))
    return {name: values[name] for name in rules.reported}, bool(playable[0])
