"""Statistics of one level, outside any episode."""

from typing import Any

import numpy as np

from research.errors import UserError
from research.pcgrl.rules import make_rules
from research.pcgrl.scoring import Scorer


def level_stats(problem: str, tiles: Any) -> dict[str, int]:
    """The statistics of `tiles`, which are rows of tile ids."""
    rows = [np.asarray(row) for row in tiles]
    if not rows or any(row.ndim != 1 or len(row) != len(rows[0]) for row in rows):
        raise UserError("map: expected rows of tile ids, all of the same length.")
    rules = make_rules(problem, "wide", width=len(rows[0]), height=len(rows))
    stats = np.zeros((1, len(rules.goals)), np.int32)
    Scorer(rules).measure(rules.as_levels([rows], 1), np.arange(1), stats, np.zeros(1, bool))
    values = dict(zip(rules.goals, stats[0].tolist(), strict=True))
    return {name: values[name] for name in rules.reported}
