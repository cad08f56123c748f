"""Starts some episodes from the levels that earlier ones left. All slots share two pools of them."""

from dataclasses import dataclass
from typing import Annotated

import numpy as np
from gymnasium.vector import VectorEnv
from pydantic import Field

from research.core.contract import ResetResult, State, StepResult, Wrapper, WrapperOptions
from research.core.options import Count, option
from research.core.reset_options import reset_slots, slots_given, with_defaults
from research.core.rows import Array, Info
from research.pcgrl.rules import rules_of

FRESH, ORDINARY, ELITE = range(3)
NOWHERE = -1
PoolSize = Annotated[Count, Field(le=10_000)]


@dataclass(frozen=True)
class Options(WrapperOptions):
    ordinary: PoolSize = option("Maps in the pool of levels that are being improved")
    elite: PoolSize = option("Maps in the pool of those that have yielded the most return")
    patience: Count = option(
        "Fruitless episodes allowed for each fruitful one before an ordinary map is dropped"
    )

    def wrap(self, env: VectorEnv) -> VectorEnv:
        return EliteBootstrap(env, self)


class EliteBootstrap(Wrapper):
    learns = False

    def __init__(self, env: VectorEnv, options: Options) -> None:
        super().__init__(env)
        rules = rules_of(env, "wrappers.elite_bootstrap")
        level = ("map", np.uint8, (rules.height, rules.width))
        # A place's ticket changes with its occupant, so an episode cannot settle up with a later one.
        entry = [level, ("used", bool), ("ticket", int), ("yield", float), ("age", int), ("tries", int)]
        self.pools = {ORDINARY: np.zeros(options.ordinary, entry), ELITE: np.zeros(options.elite, entry)}
        self._episodes = np.zeros(
            self.num_envs,
            [level, ("begun", bool), ("source", int), ("place", int), ("ticket", int), ("return", float)],
        )
        self._patience = options.patience
        self._random = np.random.default_rng()

    def reset(self, *, seed: int | None = None, options: Info | None = None) -> ResetResult:
        slots = reset_slots(options, self.num_envs)
        options = options or {}
        episodes = self._episodes
        if seed is not None:
            self._random = np.random.default_rng([seed, 1])
            episodes["begun"] = False
        # A slot that the caller gives a map plays that one.
        free = ~np.isin(slots, slots_given(options, "map", slots))
        choices = np.full(len(slots), FRESH)
        choices[free] = self._random.integers(3, size=free.sum())
        given = np.zeros(self.num_envs, bool)
        # Until its pool is full, a choice repeats the slot's previous start map.
        given[slots] = (choices != FRESH) & episodes["begun"][slots]
        episodes["source"][slots] = FRESH
        episodes["place"][slots] = NOWHERE
        episodes["return"][slots] = 0
        for source, pool in self.pools.items():
            if pool["used"].all():
                takers = slots[choices == source]
                places = self._random.integers(len(pool), size=len(takers))
                episodes["source"][takers] = source
                episodes["place"][takers] = places
                given[takers] = True
                episodes["map"][takers] = pool["map"][places]
                episodes["ticket"][takers] = pool["ticket"][places]

        starts = {"map": episodes["map"].copy(), "_map": given}
        observations, info = self.env.reset(seed=seed, options=with_defaults(options, starts))
        episodes["map"][slots] = info["map"][slots]
        episodes["begun"][slots] = True
        self._stock_pools(slots[episodes["source"][slots] == FRESH])
        return observations, info

    def step(self, actions: Array) -> StepResult:
        observations, rewards, terminated, truncated, info = self.env.step(actions)
        self._episodes["return"] += info.get("raw_reward", rewards)
        for slot in (terminated | truncated).nonzero()[0]:
            self._settle(self._episodes[slot], info["map"][slot])
        return observations, rewards, terminated, truncated, info

    def for_evaluation(self) -> VectorEnv:
        return self.env

    def get_state(self) -> State:
        tables = [table.copy() for table in (self._episodes, *self.pools.values())]
        return {"tables": tables, "random": self._random.bit_generator.state}

    def set_state(self, state: State) -> None:
        self._episodes[:], self.pools[ORDINARY][:], self.pools[ELITE][:] = state["tables"]
        self._random.bit_generator.state = state["random"]

    def _stock_pools(self, slots: Array) -> None:
        ordinary, elite = self.pools.values()
        for slot, place in zip(slots, np.flatnonzero(~ordinary["used"]), strict=False):
            _occupy(ordinary[place], self._episodes["map"][slot])
            self._episodes["place"][slot], self._episodes["ticket"][slot] = place, ordinary["ticket"][place]
        for slot, place in zip(slots, np.flatnonzero(~elite["used"]), strict=False):
            _occupy(elite[place], self._episodes["map"][slot])

    def _settle(self, episode: np.void, final_map: Array) -> None:
        source, earned = episode["source"], episode["return"]
        entry = self.pools[ELITE if source == ELITE else ORDINARY][episode["place"]]
        if episode["place"] == NOWHERE or entry["ticket"] != episode["ticket"] or not entry["used"]:
            entry = np.zeros(1, entry.dtype)[0]  # The map has no place, so its record is not kept.
        if source == ELITE:
            entry["yield"] += max(earned, 0)
        elif earned <= 0:
            entry["tries"] += 1
            entry["used"] = entry["tries"] <= self._patience * (entry["age"] + 1)
        else:
            entry["age"] += 1
            entry["yield"] += earned
            weakest = self.pools[ELITE][self.pools[ELITE]["yield"].argmin()]
            if entry["yield"] >= weakest["yield"]:
                _occupy(weakest, final_map, entry["yield"])
                entry["used"] = source != ORDINARY
            else:
                entry["map"] = final_map


def _occupy(entry: np.void, level: Array, earned: float = 0.0) -> None:
    entry["map"] = level
    entry["used"] = True
    entry["yield"] = earned
    entry["age"] = 0
    entry["tries"] = 0
    entry["ticket"] += 1
