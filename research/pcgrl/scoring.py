"""Statistics and rewards for a batch of levels."""

from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from time import perf_counter

import numpy as np

from research.contract import Array
from research.kernels import kernel, specialise
from research.pcgrl.rules import Rules

# Stands in for an open end of a goal. It is beyond every statistic, and differences to it are exact.
FAR = 2.0**40
# Handing work to other threads costs about a tenth of this.
WORTH_SHARING_SECONDS = 1e-3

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


class Scorer:
    def __init__(self, rules: Rules, threads: int = 1) -> None:
        self._measure_slots = specialise(_measure_slots, "measure", rules.problem.measure)
        self._goals = np.clip([(g.low, g.high, g.weight) for g in rules.goals.values()], -FAR, FAR)
        size = rules.problem.workspace_size(rules.width, rules.height)
        self._workspaces = [np.zeros(size, np.int32) for _ in range(threads)]
        self._pool = ThreadPoolExecutor(threads)
        self._seconds_per_level = 0.0

    def measure(self, levels: Array, slots: Array, stats: Array, playable: Array) -> None:
        """Rewrites the rows `slots` of `stats` and `playable`, on several threads if that pays."""
        sharing = len(slots) * self._seconds_per_level > WORTH_SHARING_SECONDS
        own, *others = self._workspaces[: len(slots) if sharing else 1]
        shares = 1 + len(others)
        jobs = [
            self._pool.submit(self._measure_slots, levels, slots[share::shares].copy(), stats, playable, work)
            for share, work in enumerate(others, start=1)
        ]
        own_slots, started = slots[::shares].copy(), perf_counter()
        self._measure_slots(levels, own_slots, stats, playable, own)
        if len(own_slots):
            self._seconds_per_level = (perf_counter() - started) / len(own_slots)
        for job in jobs:
            job.result()

    def rewards(self, before: Array, after: Array, slots: Array) -> Array:
        rewards = np.zeros(len(after))
        _add_rewards(before, after, slots, self._goals, rewards)
        return rewards

    def close(self) -> None:
        self._pool.shutdown()
