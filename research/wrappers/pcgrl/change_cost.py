"""Charges the learner for each cell that it changes, so that it waits for the edits that gain most."""

from dataclasses import dataclass
from typing import Annotated

import numpy as np
from gymnasium.vector import VectorEnv

from research.core.contract import ResetResult, State, StepResult, Wrapper, WrapperOptions, keep_raw_rewards
from research.core.errors import choose
from research.core.options import NonNegative, OneOrMore, option
from research.core.reset_options import reset_slots
from research.core.rows import Array, Info
from research.wrappers.pcgrl.encoder import cell_rules_of


@dataclass(frozen=True)
class Options(WrapperOptions):
    cost: NonNegative = option("What each changed cell takes off the reward. Reported returns stay raw")
    tiles: Annotated[list[str], OneOrMore] = option(
        "Charge only for placing or removing these tiles; with none, every change is charged"
    )

    def wrap(self, env: VectorEnv) -> VectorEnv:
        return ChangeCost(env, self)


class ChangeCost(Wrapper):
    learns = False

    def __init__(self, env: VectorEnv, options: Options) -> None:
        super().__init__(env)
        rules = cell_rules_of(env, "wrappers.change_cost")
        self._cost = options.cost
        self._paid_for = np.zeros(self.num_envs, np.int64)
        charged = [choose("wrappers.change_cost.tiles", name, rules.tiles) for name in options.tiles]
        self._is_charged = np.isin(rules.tiles, charged) if charged else None
        self._maps = np.zeros((self.num_envs, rules.height, rules.width), np.uint8)

    def reset(self, *, seed: int | None = None, options: Info | None = None) -> ResetResult:
        slots = reset_slots(options, self.num_envs)
        observations, info = self.env.reset(seed=seed, options=options)
        self._paid_for[slots] = 0
        self._maps[slots] = info["map"][slots]
        return observations, info

    def step(self, actions: Array) -> StepResult:
        observations, rewards, terminated, truncated, info = self.env.step(actions)
        changes = info["metrics"]["changes"]
        charged = rewards - self._cost * self._charged_cells(changes - self._paid_for, info["map"])
        self._paid_for[:] = changes
        return observations, charged, terminated, truncated, keep_raw_rewards(info, rewards)

    def get_state(self) -> State:
        return {"paid_for": self._paid_for.copy(), "maps": self._maps.copy()}

    def set_state(self, state: State) -> None:
        self._paid_for[:] = state["paid_for"]
        self._maps[:] = state["maps"]

    def for_evaluation(self) -> VectorEnv:
        return self.env

    def _charged_cells(self, changed: Array, maps: Array) -> Array:
        """How many of each slot's `changed` cells are charged for."""
        if self._is_charged is None:
            return changed
        edited = changed.nonzero()[0]
        before, after = self._maps[edited], maps[edited]
        rows, ys, xs = (before != after).nonzero()
        is_charged = self._is_charged[before[rows, ys, xs]] | self._is_charged[after[rows, ys, xs]]
        self._maps[edited] = after
        return np.bincount(edited[rows[is_charged]], minlength=self.num_envs)
