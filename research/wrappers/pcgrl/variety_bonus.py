"""Pays the learner for a success whose solution is unlike those of the levels that it made lately."""

from dataclasses import dataclass

import numpy as np
from gymnasium.vector import VectorEnv

from research.core.contract import State, StepResult, Wrapper, WrapperOptions, keep_raw_rewards
from research.core.options import Count, NonNegative, option
from research.core.rows import Array
from research.pcgrl.likeness import LONGEST_SIGNATURE, packed, signature_distances
from research.pcgrl.rules import rules_of


@dataclass(frozen=True)
class Options(WrapperOptions):
    bonus: NonNegative = option(
        "It is shared between a success and each recent one that is like it. Reported returns stay raw"
    )
    recent: Count = option("How many of the latest successes a new one is compared with")

    def wrap(self, env: VectorEnv) -> VectorEnv:
        return VarietyBonus(env, self)


class VarietyBonus(Wrapper):
    learns = False

    def __init__(self, env: VectorEnv, options: Options) -> None:
        super().__init__(env)
        self._problem = rules_of(env, "wrappers.variety_bonus").problem
        self._bonus = options.bonus
        # Packed signatures, the latest first.
        self._recent = np.zeros((options.recent, 1 + LONGEST_SIGNATURE), np.int32)

    def step(self, actions: Array) -> StepResult:
        observations, rewards, terminated, truncated, info = self.env.step(actions)
        paid = rewards.copy()
        for slot in np.flatnonzero(terminated & info["metrics"]["success"] & info["metrics"]["playable"]):
            paid[slot] += self._bonus / (1 + self._add(info["map"][slot]))
        return observations, paid, terminated, truncated, keep_raw_rewards(info, rewards)

    def for_evaluation(self) -> VectorEnv:
        return self.env

    def get_state(self) -> State:
        return {"recent": self._recent.copy()}

    def set_state(self, state: State) -> None:
        self._recent[:] = state["recent"]

    def _add(self, level: Array) -> int:
        """Makes a level the latest, and returns how many of those before it are like it."""
        signature = packed([self._problem.signature(level)])[0]
        distances = signature_distances(signature, self._recent)
        self._recent[1:] = self._recent[:-1]
        self._recent[0, : len(signature)] = signature
        return int((distances < self._problem.least_distance).sum())
