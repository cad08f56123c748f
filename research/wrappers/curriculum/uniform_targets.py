"""Draws each episode's task uniformly. It depends only on the slot's seed and the episode's number."""

from dataclasses import dataclass

import numpy as np
from gymnasium.vector import VectorEnv

from research.contract import ResetResult, State, StepResult, Wrapper, slot_seeds
from research.errors import UserError
from research.kernels import kernel
from research.options import Fraction, option
from research.random_generators import restart, uniform
from research.reset_options import reset_slots, with_defaults
from research.rows import Array, Info
from research.wrappers.curriculum.task_box import TaskBox, TaskOptions


@dataclass(frozen=True)
class Options(TaskOptions):
    redraw_chance: Fraction = option("The chance of new targets before each step; control-pcgrl's is 0.005")

    def wrap(self, env: VectorEnv) -> VectorEnv:
        return UniformTargets(env, self)


@kernel
def _restart(generators: Array, slots: Array, seeds: Array, episodes: Array) -> None:
    for slot in slots:
        # A backend counts its own streams of the same seed up from 0.
        restart(generators, slot, seeds[slot], -1 - episodes[slot])


@kernel
def _draw(generators: Array, slots: Array, n_values: int) -> Array:
    values = np.empty((len(slots), n_values))
    for row, slot in enumerate(slots):
        for column in range(n_values):
            values[row, column] = uniform(generators, slot)
    return values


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
        self._seeds = np.random.SeedSequence().generate_state(self.num_envs, np.uint64)
        self._episodes = np.zeros(self.num_envs, np.int64)
        self._generators = np.zeros(self.num_envs, np.uint64)

    def reset(self, *, seed: int | None = None, options: Info | None = None) -> ResetResult:
        slots = reset_slots(options, self.num_envs)
        if seed is not None:
            self._seeds[slots], self._episodes[slots] = np.array(slot_seeds(seed, self.num_envs))[slots], 0
        _restart(self._generators, slots, self._seeds, self._episodes)
        self._episodes[slots] += 1
        tasks = np.zeros((self.num_envs, len(self._box.names)))
        tasks[slots] = self._tasks(slots)
        return self.env.reset(seed=seed, options=with_defaults(options, self._box.as_options(tasks)))

    def step(self, actions: Array) -> StepResult:
        if self.training and self._redraw_chance and self._retarget is not None:
            slots = np.flatnonzero(_draw(self._generators, np.arange(self.num_envs), 1) < self._redraw_chance)
            self._retarget(slots, self._box.as_options(self._tasks(slots)))
        return self.env.step(actions)

    def get_state(self) -> State:
        return {
            "seeds": self._seeds.copy(),
            "episodes": self._episodes.copy(),
            "streams": self._generators.copy(),
        }

    def set_state(self, state: State) -> None:
        self._seeds[:] = state["seeds"]
        self._episodes[:] = state["episodes"]
        self._generators[:] = state["streams"]

    def _tasks(self, slots: Array) -> Array:
        box = self._box
        return box.settled(box.low + (box.high - box.low) * _draw(self._generators, slots, len(box.names)))
