"""A target for each statistic in each slot, and how far levels are from them."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from research.compute.kernels import kernel
from research.core.contract import State
from research.core.rows import Array
from research.core.traits import ANY_NUMBER, Range, checked_target, ends_of
from research.pcgrl.rules import Rules
from research.pcgrl.scoring import FAR, goal_table


@kernel
def _loss(stats: Array, low: Array, high: Array, weights: Array) -> Array:
    loss = np.zeros(len(stats))
    for slot in range(len(stats)):
        for stat in range(len(weights)):
            value = stats[slot, stat]
            loss[slot] += weights[stat] * max(low[slot, stat] - value, 0.0, value - high[slot, stat])
    return loss


@kernel
def _reached(
    stats: Array, low: Array, high: Array, is_range: Array, slack: Array, outside_ranges: bool
) -> Array:
    reached = np.ones(len(stats), np.bool_)
    for slot in range(len(stats)):
        for stat in range(len(slack)):
            value = stats[slot, stat]
            if not is_range[slot, stat]:
                reached[slot] &= abs(value - np.trunc(low[slot, stat])) <= slack[stat]
            elif low[slot, stat] > -FAR or high[slot, stat] < FAR:
                reached[slot] &= (low[slot, stat] <= value <= high[slot, stat]) != outside_ranges
    return reached


class Targets:
    """The targets of a batch, in arrays with a row for each slot and a column for each statistic."""

    def __init__(self, rules: Rules, n_slots: int, static: Mapping[str, Any], where: str) -> None:
        self.names = list(rules.goals)
        self.bounds = rules.bounds
        low, high, self.weights = goal_table(rules.targets).T.copy()
        is_range = np.array([goal.is_range for goal in rules.targets.values()])
        for name, target in static.items():
            # One with an open end is a threshold. Like the problem's own, it may be beyond a small map.
            is_open = np.isinf(ends_of(target)).any()
            bounds = dict.fromkeys(rules.bounds, ANY_NUMBER) if is_open else rules.bounds
            stat = self.names.index(checked_target(bounds, where, name, target))
            low[stat], high[stat] = np.clip(ends_of(target), -FAR, FAR)
            is_range[stat] = np.ndim(target) > 0
        # How far from a single value each statistic may be, and still have reached it.
        self.tolerances = np.zeros(len(self.names))
        self.low, self.high, self.is_range = (np.tile(row, (n_slots, 1)) for row in (low, high, is_range))

    def replace(self, name: str, slots: Array, values: Array) -> None:
        """Sets a statistic's targets. `values` has a number for each slot, or a row of low and high."""
        stat = self.names.index(name)
        low, high = values.clip(-FAR, FAR).T if values.ndim == 2 else (values, values)
        self.low[slots, stat], self.high[slots, stat] = low, high
        self.is_range[slots, stat] = low < high

    def stats_of(self, metrics: Mapping[str, Array]) -> Array:
        return np.stack([metrics[name] for name in self.names], axis=1, dtype=float)

    def loss(self, stats: Array, counted: Array | bool = True) -> Array:
        """The weighted distance to the targets, over the statistics that are `counted`."""
        return _loss(stats, self.low, self.high, self.weights * counted)

    def reached(self, stats: Array, outside_ranges: bool = False) -> Array:
        """Which levels reach all targets. A fractional one is reached at its whole part."""
        return _reached(stats, self.low, self.high, self.is_range, self.tolerances, outside_ranges)

    def error(self, stats: Array, name: str) -> Array:
        stat = self.names.index(name)
        return np.abs(stats[:, stat] - np.clip(stats[:, stat], self.low[:, stat], self.high[:, stat]))

    def span(self, name: str) -> Range:
        """The range from the lowest target of any slot to the highest, within the statistic's bounds."""
        stat = self.names.index(name)
        low, high = np.clip([self.low[:, stat].min(), self.high[:, stat].max()], *self.bounds[name])
        return float(low), float(high)

    def centre(self, name: str) -> Array:
        """Each target's centre. control-pcgrl's ranges exclude their upper end, which adds half a step."""
        stat = self.names.index(name)
        lowest, highest = self.bounds[name]
        low, high = np.maximum(self.low[:, stat], lowest), np.minimum(self.high[:, stat], highest)
        return np.where(self.is_range[:, stat], (low + high + 1) / 2, self.low[:, stat])

    def get_state(self) -> State:
        return {"low": self.low.copy(), "high": self.high.copy(), "is_range": self.is_range.copy()}

    def set_state(self, state: State) -> None:
        self.low[:] = state["low"]
        self.high[:] = state["high"]
        self.is_range[:] = state["is_range"]


@dataclass(frozen=True)
class StaticTargets:
    """A detail of the traits of a stack whose reward follows targets: those that its config sets."""

    by_statistic: Mapping[str, Any]
    tolerances: Mapping[str, float] = field(default_factory=dict)
