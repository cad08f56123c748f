"""A policy's own wrappers, around observations that come from elsewhere, such as an opponent's."""

from collections.abc import Mapping
from typing import Any

import numpy as np
from gymnasium import spaces
from gymnasium.vector import AutoresetMode
from gymnasium.vector.utils import create_empty_array

from research.core.contract import Batch, ResetResult, StepResult, WrapperOptions
from research.core.rows import Array, Info, Observations, copy_rows, put_rows, take_rows
from research.core.traits import Traits
from research.envs.stack import wrapped


class Preprocessor:
    """Runs a policy's wrappers over observations that it is given, with no game below them."""

    def __init__(
        self,
        wrappers: Mapping[str, WrapperOptions],
        observation_space: spaces.Space,
        action_space: spaces.Space,
        n_slots: int,
        traits: Traits | None = None,
    ) -> None:
        """The spaces and the traits are the game's."""
        self._feed = _Feed(observation_space, action_space, n_slots, traits or Traits())
        self.stack = wrapped(self._feed, wrappers, training=False)
        self._actions: Any = create_empty_array(self.stack.single_action_space, n_slots)

    def __call__(
        self, observations: Observations, slots: Array, beginning: Array, options: Info | None = None
    ) -> Observations:
        """Returns what the policy sees of some slots' observations.

        `options` go to those that begin an episode.
        """
        if self.stack is self._feed:
            return observations
        put_rows(self._feed.observations, slots, observations)
        seen = create_empty_array(self.stack.single_observation_space, len(slots))
        going_on = np.flatnonzero(~beginning)
        starting = np.flatnonzero(beginning)
        if len(going_on):
            self._feed.activate(slots[going_on])
            shown = self.stack.step(self._actions)[0]
            put_rows(seen, going_on, take_rows(shown, slots[going_on]))
        if len(starting):
            self._feed.activate(slots[starting])
            shown = self.stack.reset(options={**(options or {}), "reset_mask": self._feed.active})[0]
            put_rows(seen, starting, take_rows(shown, slots[starting]))
        return seen


class _Feed(Batch):
    """Stands in for the game, and shows whatever it was given."""

    def __init__(
        self, observation_space: spaces.Space, action_space: spaces.Space, n_slots: int, traits: Traits
    ) -> None:
        self.num_envs = n_slots
        self.traits = traits
        self.single_observation_space = observation_space
        self.single_action_space = action_space
        self.metadata = {"autoreset_mode": AutoresetMode.DISABLED}
        self.observations: Observations = create_empty_array(observation_space, n_slots)
        self.active = np.zeros(n_slots, bool)

    def activate(self, slots: Array) -> None:
        self.active = np.zeros(self.num_envs, bool)
        self.active[slots] = True

    def reset(self, *, seed: int | None = None, options: Info | None = None) -> ResetResult:
        return copy_rows(self.observations), self._info()

    def step(self, actions: Array) -> StepResult:
        never = np.zeros(self.num_envs, bool)
        return copy_rows(self.observations), np.zeros(self.num_envs), never, never, self._info()

    def _info(self) -> Info:
        info = self.traits.info_of(self.observations) if self.traits.info_of else {}
        return {**info, "active": self.active}
