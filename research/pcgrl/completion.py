"""A short search for a playable level around pinned tiles. It works for any problem."""

from dataclasses import dataclass
from math import isfinite
from time import monotonic

import numpy as np

from research.core.rows import Array
from research.pcgrl.rules import FREE, Rules
from research.pcgrl.scoring import Scorer

CLIMBERS = 64
MAX_STEPS = 2000
# For slow solvers and large maps.
MAX_SECONDS = 3


@dataclass(frozen=True)
class Completion:
    playable: bool
    # Without a playable level, the statistics of the best one that lie outside their goals.
    missed_goals: dict[str, int]


def complete(rules: Rules, pins: Array, examples: Array) -> Completion:
    """Climbs toward the goals by single edits, from the `examples` and from maps of one tile throughout."""
    levels = _starts(rules, pins, examples)
    climbers = np.arange(len(levels))
    scorer = Scorer(rules)
    stats, playable = np.zeros((len(levels), len(rules.goals)), np.int32), np.zeros(len(levels), bool)
    scorer.measure(levels, climbers, stats, playable)

    free_cells = np.argwhere(pins == FREE)
    generator = np.random.default_rng(0)
    deadline = monotonic() + MAX_SECONDS
    for _ in range(MAX_STEPS):
        if playable.any() or not len(free_cells) or monotonic() > deadline:
            break
        rows, columns = generator.choice(free_cells, len(levels)).T
        edited, edited_stats = levels.copy(), stats.copy()
        edited[climbers, rows, columns] = generator.integers(len(rules.tiles), size=len(levels))
        scorer.measure(edited, climbers, edited_stats, playable)
        no_worse = scorer.rewards(stats, edited_stats, climbers) >= 0
        levels[no_worse], stats[no_worse] = edited[no_worse], edited_stats[no_worse]
    if playable.any():
        return Completion(playable=True, missed_goals={})
    return Completion(playable=False, missed_goals=_missed_goals(rules, stats))


def _starts(rules: Rules, pins: Array, examples: Array) -> Array:
    plain = np.stack([np.full(pins.shape, tile) for tile in range(len(rules.tiles))])
    starts = np.resize(np.concatenate([plain, examples[: len(plain)]]), (CLIMBERS, *pins.shape))
    return np.where(pins == FREE, starts, pins).astype(np.uint8)


def _missed_goals(rules: Rules, stats: Array) -> dict[str, int]:
    """The best level's statistics that miss their goals, but for goals such as `maximise`, which all miss."""
    distances = np.zeros(stats.shape)
    for column, goal in enumerate(rules.goals.values()):
        if goal.low != goal.high or isfinite(goal.low):
            distances[:, column] = np.abs(stats[:, column] - np.clip(stats[:, column], goal.low, goal.high))
    best = (distances @ [goal.weight for goal in rules.goals.values()]).argmin()
    missed = zip(rules.goals, stats[best].tolist(), distances[best], strict=True)
    return {name: value for name, value, distance in missed if distance}
