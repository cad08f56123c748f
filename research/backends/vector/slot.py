"""Makes a single Gymnasium environment fit to be one slot of a batch."""

import multiprocessing
import signal
from collections.abc import Callable
from typing import Any, TypeAlias

import gymnasium

from research.backends.vector.results import ObservationReader, checked_reset, checked_step, name_of
from research.contract import ResetResult
from research.conversion import Conversion
from research.masks import find_mask
from research.processes import STOP_SIGNALS
from research.reset_options import WatchedOptions
from research.rows import Info
from research.streams import forgive_output_errors


class Slot(gymnasium.Wrapper):
    """Shows the policy's spaces, finds the action mask, and takes the options and calls for it alone."""

    def __init__(self, env: gymnasium.Env) -> None:
        super().__init__(env)
        self.conversion = Conversion(env.observation_space, env.action_space)
        self._actions = self.conversion.actions
        self.observation_space, self.action_space = self.conversion.observations.space, self._actions.space
        self._name = name_of(env)
        self._shown = ObservationReader(self.conversion.observations, self._name).shown
        self._options: Info = {}
        self._given = WatchedOptions({})
        self._ask_mask = (
            env.get_wrapper_attr("action_masks") if env.has_wrapper_attr("action_masks") else None
        )

    def expect_options(self, options: Info) -> None:
        """They go to the next reset."""
        self._options = options

    def reset(self, *, seed: int | None = None, options: Info | None = None) -> ResetResult:
        if seed is None:  # Otherwise the episode before may not have been played.
            self._given.warn_of_unread(self._name)
        self._given, self._options = WatchedOptions(self._options), {}
        observation, info = checked_reset(self.env.reset(seed=seed, options=self._given or None), self._name)
        return self._shown(observation), self._with_mask(observation, info)

    def step(self, action: Any) -> tuple[Any, Any, bool, bool, Info]:
        if not self._actions.is_plain:
            action = self._actions.of_one(action)
        observation, reward, terminated, truncated, info = checked_step(self.env.step(action), self._name)
        if self._ask_mask or "action_mask" in info or isinstance(observation, dict):
            info = self._with_mask(observation, info)
        return self._shown(observation), reward, terminated, truncated, info

    def visit(self, visit: "Visit") -> "Outcome":
        """An error is returned, since raising it would end a worker."""
        try:
            return visit(self), None
        except Exception as error:
            return None, error

    def _with_mask(self, observation: Any, info: Info) -> Info:
        given = self._ask_mask() if self._ask_mask else find_mask(observation, info)
        return info if given is None else {**info, "action_mask": self._actions.mask(given)}


Visit: TypeAlias = Callable[[Slot], Any]
Outcome: TypeAlias = tuple[Any, Exception | None]


def make_slot(make_single: Callable[[], gymnasium.Env], trainer_pid: int) -> Slot:
    if (parent := multiprocessing.parent_process()) and parent.pid == trainer_pid:
        # These reach the whole process group, and the trainer needs its workers in order to save.
        for number in STOP_SIGNALS:
            signal.signal(number, signal.SIG_IGN)
        forgive_output_errors()
    return Slot(make_single())
