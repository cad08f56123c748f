"""Statistics and rewards for a batch of levels."""

import threading
from collections.abc import Callable, Mapping
from functools import lru_cache

import numpy as np

from research.kernels import kernel, specialise
from research.pcgrl.problem import Goal, Problem
from research.pcgrl.rules import Rules
from research.rows import Array
from research.thread_pool import ThreadPool

# Stands in for an open end of a goal. It is beyond every statistic, and differences to it are exact.
FAR = 2.0**40

measure: Callable[..., bool]  # Bound to each problem's kernel by `specialise`.


def _measure_slots(levels: Array, slots: Array, stats: Array, playable: Array, work: Array) -> None:
    for slot in slots:
        playable[slot] = measure(levels[slot], stats[slot], work)  # noqa: F821


@kernel
def _progress(before: int, after: int, low: float, high: float) -> float:
    missed_before = max(low - before, 0.0, before - high)
    missed_after = max(low - after, 0.0, after - high)
    jumped_across = min(before, after) < low and max(before, after) > high
    return -(missed_before + missed_after) if jumped_across else missed_before - missed_after


@kernel
def _add_rewards(before: Array, after: Array, slots: Array, goals: Array, rewards: Array) -> None:
    for slot in slots:
        for stat in range(len(goals)):
            low, high, weight = goals[stat, 0], goals[stat, 1], goals[stat, 2]
            rewards[slot] += weight * _progress(before[slot, stat], after[slot, stat], low, high)


def goal_table(goals: Mapping[str, Goal]) -> Array:
    """A row of low, high and weight for each statistic."""
    return np.clip([(goal.low, goal.high, goal.weight) for goal in goals.values()], -FAR, FAR)


def workspace_of(rules: Rules) -> Array:
    """A thread shares one workspace among all batches with the same problem and size."""
    return _workspace(threading.get_ident(), rules.problem, rules.width, rules.height)


@lru_cache(maxsize=128)
def _workspace(thread: int, problem: Problem, width: int, height: int) -> Array:
    return problem.workspace(width, height)


class Scorer:
    def __init__(self, rules: Rules, threads: int = 1) -> None:
        self._measure_slots = specialise(_measure_slots, "measure", rules.problem.measure)
        self._goals = goal_table(rules.goals)
        self._rules = rules
        self._share = ThreadPool(threads)

    def measure(self, levels: Array, slots: Array, stats: Array, playable: Array) -> None:
        """Rewrites the rows `slots` of `stats` and `playable`."""

        def measure_some(some: Array) -> None:
            self._measure_slots(levels, some, stats, playable, workspace_of(self._rules))

        self._share(measure_some, slots)

    def rewards(self, before: Array, after: Array, slots: Array) -> Array:
        rewards = np.zeros(len(after))
        _add_rewards(before, after, slots, self._goals, rewards)
        return rewards
