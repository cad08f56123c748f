"""Draws each episode's task uniformly. It depends only on the slot's seed and the episode's number."""

from dataclasses import dataclass

import numpy as np
from gymnasium.vector import VectorEnv

from research.core.contract import ResetResult, State, StepResult, Wrapper
from research.core.errors import UserError
from research.core.options import Fraction, option
from research.core.reset_options import reset_slots
from research.core.rows import Array, Info
from research.wrappers.curriculum.task_box import EpisodeDraws, TaskBox, TaskOptions, reset_with_tasks


@dataclass(frozen=True)
class Options(TaskOptions):
    redraw_chance: Fraction = option("The chance of new targets before each step; control-pcgrl's is 0.005")

    def wrap(self, env: VectorEnv) -> VectorEnv:
        return UniformTargets(env, self)


class UniformTargets(Wrapper):
    learns = False

    def __init__(self, env: VectorEnv, options: Options) -> None:
        super().__init__(env)
        self._box = TaskBox(env, options, "uniform_targets")
        self.traits = self._box.traits
        self._retarget = self.traits.tasks.retarget if self.traits.tasks else None
        self._redraw_chance = options.redraw_chance
        if options.redraw_chance and self._retarget is None:
            raise UserError("wrappers.uniform_targets.redraw_chance needs conditional_reward. Set it to 0.")
        self._draws = EpisodeDraws(self.num_envs)

    def reset(self, *, seed: int | None = None, options: Info | None = None) -> ResetResult:
        slots = reset_slots(options, self.num_envs)
        self._draws.begin_episodes(slots, seed)
        tasks = np.zeros((self.num_envs, len(self._box.names)))
        tasks[slots] = self._tasks(slots)
        return reset_with_tasks(self, self._box.as_options(tasks), seed, options)

    def step(self, actions: Array) -> StepResult:
        if self.training and self._redraw_chance and self._retarget is not None:
            slots = np.flatnonzero(self._draws.uniform(np.arange(self.num_envs), 1) < self._redraw_chance)
            self._retarget(slots, self._box.as_options(self._tasks(slots)))
        return self.env.step(actions)

    def get_state(self) -> State:
        return self._draws.get_state()

    def set_state(self, state: State) -> None:
        self._draws.set_state(state)

    def _tasks(self, slots: Array) -> Array:
        box = self._box
        return box.settled(box.low + (box.high - box.low) * self._draws.uniform(slots, len(box.names)))
