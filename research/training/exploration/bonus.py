"""The wrapper that pays the learner for novelty. The game's own rewards go on in `info["raw_reward"]`."""

from dataclasses import dataclass
from math import exp

import numpy as np
from gymnasium.vector import VectorEnv

from research.config.schemas.exploration import Counts, Exploration, Rnd
from research.core.contract import (
    ResetResult,
    State,
    StepResult,
    Wrapper,
    WrapperOptions,
    active_slots,
    keep_raw_rewards,
    new_games,
)
from research.core.reset_options import reset_slots
from research.core.rows import Array, Info
from research.training.exploration.counts import Visits
from research.training.exploration.sight import Seen, Sight

# A game has this many steps in which to report an entry of `info` for the first time.
PATIENCE = 100
# What is logged is a mean over about this many of the slots' latest steps.
LOGGED_STEPS = 10_000


@dataclass(frozen=True)
class BonusOptions(WrapperOptions):
    exploration: Exploration
    seed: int

    def wrap(self, env: VectorEnv) -> VectorEnv:
        return NoveltyBonus(env, self.exploration, self.seed)


class NoveltyBonus(Wrapper):
    """Adds `weight` times a step's novelty, from 0 to 1, to its reward."""

    learns = False

    def __init__(self, env: VectorEnv, options: Exploration, seed: int) -> None:
        super().__init__(env)
        self._options = options
        self._sight = Sight(options, env.single_observation_space)
        self._all_slots = np.arange(self.num_envs)
        self._visits = None
        self._distillation = None
        if isinstance(options, Counts) or options.scope == "episode":
            self._visits = Visits(options, self.num_envs)
        if isinstance(options, Rnd):
            from research.training.exploration.rnd import Distillation  # It loads torch.

            self._distillation = Distillation(options, seed)
        self._first_only = options.first_only if isinstance(options, Counts) else True
        self._n_steps = 0
        # Fading sums over the latest steps: of their number, their novelty, and their first visits.
        self._recent = np.zeros(3)

    def reset(self, *, seed: int | None = None, options: Info | None = None) -> ResetResult:
        slots = reset_slots(options, self.num_envs)
        observations, info = self.env.reset(seed=seed, options=options)
        if self._visits is not None:
            # A lost life is no new episode here, or the learner would die to be paid again.
            self._visits.begin_episodes(new_games(info, slots))
            if seen := self._sight.look(observations, info, active_slots(info, slots)):
                self._visits.count(seen, is_step=False)
        return observations, info

    def step(self, actions: Array) -> StepResult:
        observations, rewards, terminated, truncated, info = self.env.step(actions)
        paid = rewards * float(self._options.game_reward_weight)
        active = active_slots(info, self._all_slots)
        if len(active):
            self._fade(len(active))
            if seen := self._sight.look(observations, info, active):
                paid[seen.slots] += self._options.weight * self._novelty(seen)
            self._n_steps += 1
            if self._n_steps >= PATIENCE:
                self._sight.require_entries(info)
        return observations, paid, terminated, truncated, keep_raw_rewards(info, rewards)

    def logged(self) -> dict[str, float]:
        n_steps, novelty, first_visits = self._recent.tolist()
        if not n_steps:
            return {}
        row = {"bonus": self._options.weight * novelty / n_steps}
        if self._visits is not None:
            row["new_share"] = first_visits / n_steps
            if self._options.scope == "run":
                row["places"] = self._visits.n_first_visits
        return row

    def get_state(self) -> State:
        return {
            "visits": self._visits and self._visits.get_state(),
            "distillation": self._distillation and self._distillation.get_state(),
            "entry_sizes": dict(self._sight.entry_sizes),
            "n_steps": self._n_steps,
            "recent": self._recent.copy(),
        }

    def set_state(self, state: State) -> None:
        if self._visits is not None:
            self._visits.set_state(state["visits"])
        if self._distillation is not None:
            self._distillation.set_state(state["distillation"])
        self._sight.entry_sizes = dict(state["entry_sizes"])
        self._n_steps = state["n_steps"]
        self._recent[:] = state["recent"]

    def _fade(self, n_steps: int) -> None:
        self._recent *= exp(-n_steps / LOGGED_STEPS)
        self._recent[0] += n_steps

    def _novelty(self, seen: Seen) -> Array:
        novelty = self._distillation.novelty(seen) if self._distillation else np.ones(len(seen.slots))
        if self._visits is not None:
            counts = self._visits.count(seen, is_step=True)
            if counts is None:
                return np.zeros_like(novelty)
            novelty = novelty * (counts == 1) if self._first_only else novelty / np.sqrt(counts)
            self._recent[2] += np.count_nonzero(counts == 1)
        self._recent[1] += novelty.sum()
        return novelty
