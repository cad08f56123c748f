"""Charges the learner for the open cells that are cut off from the region with the longest path.

The count of regions falls only with a pocket's last cell. This pays for each one that is filled or joined.
"""

from dataclasses import dataclass

import numpy as np
from gymnasium.vector import VectorEnv

from research.compute.kernels import kernel
from research.core.contract import ResetResult, State, StepResult, Wrapper, WrapperOptions, keep_raw_rewards
from research.core.options import Count, NonNegative, option
from research.core.reset_options import reset_slots
from research.core.rows import Array, Info
from research.pcgrl.measures import count
from research.pcgrl.queue_search import distances_from, survey
from research.wrappers.pcgrl.encoder import cell_rules_of


@dataclass(frozen=True)
class Options(WrapperOptions):
    cost: NonNegative = option(
        "What cutting a cell off costs, and undoing that pays. Reported returns stay raw"
    )
    most_cells: Count | None = option(
        "Count no more cells than this, so that large pockets are joined and not filled; null counts all"
    )

    def wrap(self, env: VectorEnv) -> VectorEnv:
        return PocketCost(env, self)


@kernel
def _count_cut_off(levels: Array, slots: Array, passable: int, cut_off: Array) -> None:
    work = np.empty(2 * levels[0].size, np.int32)
    for slot in slots:
        start = survey(levels[slot], passable, work)[2]
        reached = 0
        for distance in distances_from(levels[slot], passable, start, work):
            reached += distance >= 0
        cut_off[slot] = count(levels[slot], passable) - reached


class PocketCost(Wrapper):
    learns = False

    def __init__(self, env: VectorEnv, options: Options) -> None:
        super().__init__(env)
        self._passable = cell_rules_of(env, "wrappers.pocket_cost").passable
        self._cost = options.cost
        self._most_cells = options.most_cells
        self._cut_off = np.zeros(self.num_envs, np.int64)
        self._changes = np.zeros(self.num_envs, np.int64)

    def reset(self, *, seed: int | None = None, options: Info | None = None) -> ResetResult:
        slots = reset_slots(options, self.num_envs)
        observations, info = self.env.reset(seed=seed, options=options)
        _count_cut_off(info["map"], slots, self._passable, self._cut_off)
        self._changes[slots] = 0
        return observations, info

    def step(self, actions: Array) -> StepResult:
        observations, rewards, terminated, truncated, info = self.env.step(actions)
        before = self._cut_off.copy()
        changes = info["metrics"]["changes"]
        _count_cut_off(info["map"], np.flatnonzero(changes != self._changes), self._passable, self._cut_off)
        self._changes[:] = changes
        counted_before, counted = np.clip((before, self._cut_off), 0, self._most_cells)
        charged = rewards - self._cost * (counted - counted_before)
        return observations, charged, terminated, truncated, keep_raw_rewards(info, rewards)

    def get_state(self) -> State:
        return {"cut_off": self._cut_off.copy(), "changes": self._changes.copy()}

    def set_state(self, state: State) -> None:
        self._cut_off[:], self._changes[:] = state["cut_off"], state["changes"]

    def for_evaluation(self) -> VectorEnv:
        return self.env
