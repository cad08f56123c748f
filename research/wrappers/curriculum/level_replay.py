"""Chooses the levels of `env=levels` that the player sometimes wins and sometimes loses.

A level's score is p(1 - p), where p is its recent share of wins, as in Sampling For Learnability.
"""

from dataclasses import dataclass

import numpy as np
from gymnasium.vector import VectorEnv

from research.backends.levels.pool import LevelPool
from research.backends.levels.variations import add_variation
from research.core.contract import ResetResult, State, StepResult, Wrapper, WrapperOptions
from research.core.errors import UserError
from research.core.options import Count, Fraction, option
from research.core.reset_options import reset_slots, with_defaults
from research.core.rows import Array, Info

# Each level counts as having been played this often, with half of it won. So new ones are tried first.
PRIOR_PLAYS = 0.2
# For the log, a level is sometimes won and sometimes lost if its share of wins is this far from 0 and 1.
LEARNABLE_MARGIN = 0.1


@dataclass(frozen=True)
class Options(WrapperOptions):
    uniform_share: Fraction = option("The share of episodes whose level is drawn evenly from all")
    memory: Count = option("About how many of a level's latest episodes its share of wins rests on")
    steps_per_variation: Count | None = option(
        "Adds a random variation of a chosen level for each so many steps; null adds none"
    )

    def wrap(self, env: VectorEnv) -> VectorEnv:
        return LevelReplay(env, self)


class LevelReplay(Wrapper):
    """Draws each episode's level by its learnability. Evaluation leaves it out."""

    learns = False

    def __init__(self, env: VectorEnv, options: Options) -> None:
        super().__init__(env)
        pool = self.traits.find(LevelPool)
        if pool is None:
            raise UserError("wrappers.level_replay chooses among the levels of env=levels. Remove it.")
        self._pool = pool
        self._options = options
        self._random = np.random.default_rng()
        self._steps = 0
        # By the pool's numbers: the level that is meant, and its fading counts of episodes and of wins.
        self._serials = pool.serials.copy()
        self._plays, self._wins = np.zeros((2, len(pool)))
        # By slot: whether its episode has made a step, and whether that won it.
        self._has_moved, self._has_won = np.zeros((2, self.num_envs), bool)

    def for_evaluation(self) -> VectorEnv:
        return self.env

    def reset(self, *, seed: int | None = None, options: Info | None = None) -> ResetResult:
        slots = reset_slots(options, self.num_envs)
        if seed is not None:
            self._random = np.random.default_rng(seed)
        self._follow_pool()
        if "reset_mask" in (options or {}):
            # Episodes count here, since a wrapper further out may have cut them off.
            self._count_episodes(slots[self._has_moved[slots]])
        self._has_moved[slots] = False
        numbers = np.zeros(self.num_envs, np.int64)
        numbers[slots] = self._draw(len(slots), self._options.uniform_share)
        return self.env.reset(seed=seed, options=with_defaults(options, {"level": numbers}))

    def step(self, actions: Array) -> StepResult:
        result = self.env.step(actions)
        self._has_won = result[-1]["metrics"]["success"]
        self._has_moved[:] = True
        before = self._steps
        self._steps += self.num_envs
        if (every := self._options.steps_per_variation) and (due := self._steps // every - before // every):
            self._follow_pool()
            for number in self._draw(due, uniform_share=0).tolist():
                add_variation(self._pool, number, self._random)
        return result

    def logged(self) -> dict[str, float]:
        shares = self._shares_won()[self._plays > 0]
        if not len(shares):
            return {}
        always_won = float(np.mean(shares > 1 - LEARNABLE_MARGIN))
        never_won = float(np.mean(shares < LEARNABLE_MARGIN))
        return {"always_won": always_won, "never_won": never_won, "learnable": 1 - always_won - never_won}

    def get_state(self) -> State:
        return {
            "levels": (self._serials.copy(), self._plays.copy(), self._wins.copy()),
            "slots": (self._has_moved.copy(), self._has_won.copy()),
            "steps": self._steps,
            "random": self._random.bit_generator.state,
        }

    def set_state(self, state: State) -> None:
        self._serials, self._plays, self._wins = map(np.array, state["levels"])
        self._has_moved, self._has_won = map(np.array, state["slots"])
        self._steps = state["steps"]
        self._random.bit_generator.state = state["random"]

    def _follow_pool(self) -> None:
        """Starts afresh with the levels that have been added, some of them in the place of others."""
        serials = self._pool.serials
        if np.array_equal(serials, self._serials):
            return
        shared = min(len(serials), len(self._serials))
        same = np.flatnonzero(serials[:shared] == self._serials[:shared])
        counts = np.zeros((2, len(serials)))
        counts[:, same] = self._plays[same], self._wins[same]
        self._plays, self._wins = counts
        self._serials = serials.copy()

    def _count_episodes(self, slots: Array) -> None:
        fading = 1 - 1 / self._options.memory
        for number, has_won in zip(
            self._pool.playing[slots].tolist(), self._has_won[slots].tolist(), strict=True
        ):
            self._plays[number] = fading * self._plays[number] + 1
            self._wins[number] = fading * self._wins[number] + has_won

    def _shares_won(self) -> Array:
        return (self._wins + PRIOR_PLAYS / 2) / (self._plays + PRIOR_PLAYS)

    def _draw(self, count: int, uniform_share: float) -> Array:
        shares = self._shares_won()
        scores = shares * (1 - shares)
        ends = np.cumsum((1 - uniform_share) * scores / scores.sum() + uniform_share / len(scores))
        return np.searchsorted(ends, self._random.random(count) * ends[-1])
