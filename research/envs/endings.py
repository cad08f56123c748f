"""Watches how a backend's episodes end, for signs of a reset that came too early or of a hidden clock."""

from collections import Counter
from typing import Any

import numpy as np
from gymnasium.vector import VectorEnv

from research.contract import ResetResult, StepResult, Wrapper, WrapperOptions, active_slots
from research.reset_options import reset_slots
from research.rows import Array, Info, Observations, copy_rows, parts_of, put_rows, take_rows

FEWEST_ENDS = 8
MOST_SAMPLES = 200
# How much more often than the length below it the longest length must occur to look like a clock.
SPIKE = 4


class WatchEndings(WrapperOptions):
    def wrap(self, env: VectorEnv) -> VectorEnv:
        return Endings(env)


class Endings(Wrapper):
    def __init__(self, env: VectorEnv) -> None:
        super().__init__(env)
        self.terminated_at: Counter[int] = Counter()
        self.truncations = 0
        # For some episodes: the observation before the last, the last, and the first of the next episode.
        self._samples: list[tuple[Array, Array, Array]] = []
        self._ended: dict[int, tuple[Array, Array]] = {}
        self._lengths = np.zeros(self.num_envs, np.int64)
        self._latest: Any = None

    def reset(self, *, seed: int | None = None, options: Info | None = None) -> ResetResult:
        observations, info = self.env.reset(seed=seed, options=options)
        slots = active_slots(info, reset_slots(options, self.num_envs))
        self._latest = copy_rows(observations) if self._latest is None else self._latest
        put_rows(self._latest, slots, take_rows(observations, slots))
        self._lengths[slots] = 0
        for slot in self._ended.keys() & set(slots.tolist()):
            self._samples.append((*self._ended.pop(slot), _flat(observations, slot)))
        return observations, info

    def step(self, actions: Array) -> StepResult:
        result = observations, _, terminated, truncated, info = self.env.step(actions)
        slots = active_slots(info, np.arange(self.num_envs))
        self._lengths[slots] += 1
        self.terminated_at.update(self._lengths[slots[terminated[slots]]].tolist())
        self.truncations += int(truncated[slots].sum())
        room = max(0, MOST_SAMPLES - len(self._samples) - len(self._ended))
        for slot in slots[(terminated | truncated)[slots]][:room].tolist():
            self._ended[slot] = _flat(self._latest, slot), _flat(observations, slot)
        put_rows(self._latest, slots, take_rows(observations, slots))
        return result

    @property
    def enough(self) -> bool:
        return len(self._samples) >= FEWEST_ENDS

    def early_reset(self) -> str | None:
        before, last, first = map(np.array, zip(*self._samples, strict=True))
        fix = "Return the observation from before the reset, or values are learned from the wrong state."
        if (last == first).all() and (before != last).any(axis=1).mean() > 0.5:
            return (
                f"In all {len(last)} episodes looked at, the last observation was the next one's first. {fix}"
            )
        fixed = (first == first[0]).all(axis=0)
        was_fresh, is_fresh = ((rows == first[0])[:, fixed].all(axis=1) for rows in (before, last))
        if is_fresh.all() and was_fresh.mean() < 0.5:
            return f"In all {len(last)} episodes looked at, the last observation was like a first one. {fix}"
        return None

    def hidden_clock(self) -> str | None:
        longest, total = max(self.terminated_at, default=0), self.terminated_at.total()
        count = self.terminated_at[longest]
        spike = count >= max(FEWEST_ENDS, total / 10, SPIKE * self.terminated_at[longest - 1])
        if self.truncations or longest < 2 or not spike or self.traits.timeouts_terminate:
            return None
        return (
            f"{count} of {total} episodes terminated on step {longest}, and none was longer or truncated. "
            "Unless the rules fix that length, report the time limit as a truncation."
        )


def _flat(observations: Observations, slot: int) -> Array:
    return np.concatenate([np.ravel(rows[slot]) for rows in parts_of(observations).values()])
