"""Draws each episode's task uniformly. It depends only on the slot's seed and the episode's number."""

from dataclasses import dataclass, replace

import numpy as np
from gymnasium.vector import VectorEnv

from research.contract import Array, Info, ResetResult, State, StepResult, Wrapper, reset_slots, slot_seeds
from research.errors import UserError
from research.kernels import kernel
from research.options import Fraction, option
from research.streams import restart, uniform
from research.wrappers.task_box import TaskBox, TaskOptions


@dataclass(frozen=True)
class Options(TaskOptions):
    redraw_chance: Fraction = option("The chance of new targets before each step; control-pcgrl's is 0.005")

    def wrap(self, env: VectorEnv) -> VectorEnv:
        return UniformTargets(env, self)

    def for_evaluation(self) -> "Options":
        return replace(self, redraw_chance=0.0)


@kernel
def _restart(streams: Array, slots: Array, seeds: Array, episodes: Array) -> None:
    for slot in slots:
        # The engine counts its own streams of the same seed up from 0.
        restart(streams, slot, seeds[slot], -1 - episodes[slot])


@kernel
def _draw(streams: Array, slots: Array, n_values: int) -> Array:
    values = np.empty((len(slots), n_values))
    for row, slot in enumerate(slots):
        for column in range(n_values):
            values[row, column] = uniform(streams, slot)
    return values


class UniformTargets(Wrapper):
    def __init__(self, env: VectorEnv, options: Options) -> None:
        super().__init__(env)
        self._box = TaskBox(env, options, "uniform_targets")
        self.metadata = self._box.metadata
        self._redraw_chance = options.redraw_chance
        if options.redraw_chance and "retarget" not in env.metadata:
            raise UserError("wrappers.uniform_targets.redraw_chance needs conditional_reward. Set it to 0.")
        self._seeds = np.random.SeedSequence().generate_state(self.num_envs, np.uint64)
        self._episodes = np.zeros(self.num_envs, np.int64)
        self._streams = np.zeros(self.num_envs, np.uint64)

    def reset(self, *, seed: int | None = None, options: Info | None = None) -> ResetResult:
        slots = reset_slots(options, self.num_envs)
        if seed is not None:
            self._seeds[slots], self._episodes[slots] = np.array(slot_seeds(seed, self.num_envs))[slots], 0
        _restart(self._streams, slots, self._seeds, self._episodes)
        self._episodes[slots] += 1
        tasks = np.zeros((self.num_envs, len(self._box.names)))
        tasks[slots] = self._tasks(slots)
        # What the caller asks for comes first.
        return self.env.reset(seed=seed, options={**self._box.as_options(tasks), **(options or {})})

    def step(self, actions: Array) -> StepResult:
        if self._redraw_chance:
            slots = np.flatnonzero(_draw(self._streams, np.arange(self.num_envs), 1) < self._redraw_chance)
            self.metadata["retarget"](slots, self._box.as_options(self._tasks(slots)))
        return self.env.step(actions)

    def get_state(self) -> State:
        return {
            "seeds": self._seeds.copy(),
            "episodes": self._episodes.copy(),
            "streams": self._streams.copy(),
        }

    def set_state(self, state: State) -> None:
        self._seeds[:] = state["seeds"]
        self._episodes[:] = state["episodes"]
        self._streams[:] = state["streams"]

    def _tasks(self, slots: Array) -> Array:
        box = self._box
        return box.settled(box.low + (box.high - box.low) * _draw(self._streams, slots, len(box.names)))
