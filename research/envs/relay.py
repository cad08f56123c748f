"""A policy's own wrappers around observations that come from elsewhere, such as an opponent's seat."""

from typing import Any

import numpy as np
from gymnasium import spaces
from gymnasium.vector import AutoresetMode
from gymnasium.vector.utils import create_empty_array

from research.config.parse import Config
from research.contract import (
    Array,
    Batch,
    Info,
    Observations,
    ResetResult,
    StepResult,
    copy_rows,
    put_rows,
    take_rows,
)
from research.envs.stack import playing_wrappers, wrapped


class Relay:
    def __init__(
        self, config: Config, observation_space: spaces.Space, action_space: spaces.Space, n_slots: int
    ) -> None:
        self._feed = _Feed(observation_space, action_space, n_slots)
        self.stack = wrapped(self._feed, playing_wrappers(config))
        self._actions: Any = create_empty_array(self.stack.single_action_space, n_slots)

    def __call__(self, observations: Observations, slots: Array, beginning: Array) -> Observations:
        """What the policy sees of the observations of some slots."""
        if self.stack is self._feed:
            return observations
        put_rows(self._feed.observations, slots, observations)
        seen = create_empty_array(self.stack.single_observation_space, len(slots))
        for restarting in (False, True):
            if len(rows := np.flatnonzero(beginning == restarting)):
                self._feed.active = mask = np.isin(np.arange(self.stack.num_envs), slots[rows])
                result = (
                    self.stack.reset(options={"reset_mask": mask})
                    if restarting
                    else self.stack.step(self._actions)
                )
                put_rows(seen, rows, take_rows(result[0], slots[rows]))
        return seen


class _Feed(Batch):
    def __init__(self, observation_space: spaces.Space, action_space: spaces.Space, n_slots: int) -> None:
        self.num_envs = n_slots
        self.single_observation_space, self.single_action_space = observation_space, action_space
        self.metadata = {"autoreset_mode": AutoresetMode.DISABLED}
        self.observations = create_empty_array(observation_space, n_slots)
        self.active = np.zeros(n_slots, bool)

    def reset(self, *, seed: int | None = None, options: Info | None = None) -> ResetResult:
        return copy_rows(self.observations), {"active": self.active}

    def step(self, actions: Array) -> StepResult:
        never = np.zeros(self.num_envs, bool)
        return copy_rows(self.observations), np.zeros(self.num_envs), never, never, {"active": self.active}
