"""Statistics and rewards for a batch of levels."""

import threading
from collections.abc import Callable, Mapping
from functools import lru_cache
from typing import Any

import numpy as np
from numba.core.errors import TypingError

from research.compute.kernels import is_ours, kernel, specialise
from research.compute.thread_pool import ThreadPool
from research.core.errors import UserError
from research.core.rows import Array
from research.pcgrl.problem import Goal, Problem
from research.pcgrl.rules import Rules, make_problem, make_rules

# Stands in for an open end of a goal. It is beyond every statistic, and differences to it are exact.
FAR = 2.0**40
STAT_LIMIT = 2**30
measure: Callable[..., bool]  # Bound to each problem's kernel by `specialise`.
_ONLY_SLOT = np.arange(1)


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
    """This thread's `work`, which all batches with the same problem and size share."""
    return _workspace(threading.get_ident(), rules.problem, rules.width, rules.height)


@lru_cache(maxsize=128)
def _workspace(thread: int, problem: Problem, width: int, height: int) -> Array:
    return problem.workspace(width, height)


def batched(measure: Callable[..., bool]) -> Callable[..., None]:
    """A problem's `measure` as a kernel of `levels, slots, stats, playable, work`."""
    return specialise(_measure_slots, "measure", measure)


class Scorer:
    """Measures levels with their problem's kernel, and pays for progress toward its goals."""

    def __init__(self, rules: Rules, threads: int = 1) -> None:
        self._measure_slots = rules.problem.extended(batched(rules.problem.measure))
        self._checks_values = not is_ours(rules.problem.measure) and _takes_fractions(rules)
        self._goals = goal_table(rules.goals)
        self._rules = rules
        self._share = ThreadPool(threads)

    def measure(self, levels: Array, slots: Array, stats: Array, playable: Array) -> None:
        """Rewrites the rows `slots` of `stats` and `playable`."""
        if not self._checks_values:
            self._measure(levels, slots, stats, playable)
            return
        # An array of integers would cut off a user's fraction without a word.
        exact = stats.astype(np.float64)
        self._measure(levels, slots, exact, playable)
        is_sound = (exact == np.rint(exact)) & (np.abs(exact) <= STAT_LIMIT)
        if not is_sound.all():
            slot, stat = np.argwhere(~is_sound)[0]
            raise _unsound_statistic(self._rules, stat, exact[slot, stat])
        stats[:] = exact

    def rewards(self, before: Array, after: Array, slots: Array) -> Array:
        rewards = np.zeros(len(after))
        _add_rewards(before, after, slots, self._goals, rewards)
        return rewards

    def _measure(self, levels: Array, slots: Array, stats: Array, playable: Array) -> None:
        def measure_some(some: Array) -> None:
            self._measure_slots(levels, some, stats, playable, workspace_of(self._rules))

        self._share(measure_some, slots)


def _takes_fractions(rules: Rules) -> bool:
    """Whether a user's `measure` compiles for float `stats`. One that uses them as indices does not."""
    measure_slots = batched(rules.problem.measure)
    no_levels = np.zeros((0, rules.height, rules.width), np.uint8)
    no_slots = np.arange(0)
    no_stats = np.zeros((0, len(rules.goals)), np.float64)
    try:
        measure_slots(no_levels, no_slots, no_stats, np.zeros(0, bool), workspace_of(rules))
    except TypingError:
        return False
    return True


def _unsound_statistic(rules: Rules, stat: int, value: float) -> UserError:
    return UserError(
        f"{type(rules.problem).__name__}.measure gave {list(rules.goals)[stat]}={value:.10g}, but a "
        f"statistic is a whole number of at most {STAT_LIMIT:,}. For a fraction, store round(100 * value), "
        "and scale its goal to match."
    )


@lru_cache(maxsize=64)
def _judge(problem: str, _definition: Problem, width: int, height: int) -> tuple[Rules, Scorer]:
    """The rules and scorer for a size. The definition is in the key, as it may change under its name."""
    rules = make_rules(problem, "wide", width=width, height=height)
    return rules, Scorer(rules)


def level_stats(problem: str, tiles: Any) -> dict[str, int]:
    """The statistics of `tiles`, which are rows of tile ids."""
    try:
        level = np.asarray(tiles)
        height, width = level.shape
    except ValueError:
        raise UserError("map: expected rows of tile ids, all of the same length.") from None
    rules, scorer = _judge(problem, make_problem(problem, {}), width, height)
    return measure_level(rules, scorer, rules.as_levels(level[None], 1)[0])[0]


def measure_level(rules: Rules, scorer: Scorer, level: Array) -> tuple[dict[str, int], bool]:
    """The reported statistics of a level that has been checked, and whether it is playable."""
    stats = np.zeros((1, len(rules.goals)), np.int32)
    playable = np.zeros(1, bool)
    scorer.measure(level[None], _ONLY_SLOT, stats, playable)
    values = dict(zip(rules.goals, stats[0].tolist(), strict=True))
    return {name: values[name] for name in rules.reported}, bool(playable[0])
