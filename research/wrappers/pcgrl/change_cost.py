"""Charges the learner for each cell that it changes, so that it waits for the edits that gain most."""

from dataclasses import dataclass

import numpy as np
from gymnasium.vector import VectorEnv

from research.contract import ResetResult, State, StepResult, Wrapper, WrapperOptions, keep_raw_rewards
from research.options import NonNegative, option
from research.pcgrl.rules import rules_of
from research.reset_options import reset_slots
from research.rows import Array, Info


@dataclass(frozen=True)
class Options(WrapperOptions):
    cost: NonNegative = option("What each changed cell takes off the reward. Reported returns stay raw")

    def wrap(self, env: VectorEnv) -> VectorEnv:
        return ChangeCost(env, self)


class ChangeCost(Wrapper):
    def __init__(self, env: VectorEnv, options: Options) -> None:
        super().__init__(env)
        rules_of(env, "wrappers.change_cost")
        self._cost = options.cost
        self._paid_for = np.zeros(self.num_envs, np.int64)

    def reset(self, *, seed: int | None = None, options: Info | None = None) -> ResetResult:
        self._paid_for[reset_slots(options, self.num_envs)] = 0
        return self.env.reset(seed=seed, options=options)

    def step(self, actions: Array) -> StepResult:
        observations, rewards, terminated, truncated, info = self.env.step(actions)
        changes = info["metrics"]["changes"]
        charged = rewards - self._cost * (changes - self._paid_for)
        self._paid_for[:] = changes
        return observations, charged, terminated, truncated, keep_raw_rewards(info, rewards)

    def get_state(self) -> State:
        return {"paid_for": self._paid_for.copy()}

    def set_state(self, state: State) -> None:
        self._paid_for[:] = state["paid_for"]

    def for_evaluation(self) -> VectorEnv:
        return self.env
