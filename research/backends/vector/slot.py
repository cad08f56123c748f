"""Makes a single Gymnasium environment fit to be one slot of a batch."""

import multiprocessing
import signal
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, TypeAlias

import gymnasium

from research.backends.vector.results import ObservationReader, checked_reset, checked_step, name_of
from research.backends.vector.scorekeeper import Tally, scorekeeper_of
from research.contract import DescribedEnv, ResetResult, game_seed
from research.conversion import Conversion
from research.masks import find_mask
from research.processes import STOP_SIGNALS
from research.reset_options import WatchedOptions
from research.rows import Info
from research.streams import forgive_output_errors


@dataclass(slots=True)
class Report:
    """What a slot gives as `info["report"]`, so that Gymnasium does not merge its info with the others'."""

    info: Info
    # None where no wrapper lies around the game.
    tally: Tally | None


class Slot(gymnasium.Wrapper):
    """Shows the policy's spaces, finds the action mask, and takes the options and calls for it alone."""

    def __init__(self, env: gymnasium.Env) -> None:
        super().__init__(env)
        self.conversion = Conversion(env.observation_space, env.action_space)
        self._actions = self.conversion.actions
        self.observation_space, self.action_space = self.conversion.observations.space, self._actions.space
        self._name = name_of(env)
        self._shown = ObservationReader(self.conversion.observations, self._name).shown
        self._scorekeeper = scorekeeper_of(env)
        self._goes_on = False
        self._options: Info = {}
        self._given = WatchedOptions({})
        self._ask_mask = (
            env.get_wrapper_attr("action_masks") if env.has_wrapper_attr("action_masks") else None
        )

    def expect_options(self, options: Info) -> None:
        """They go to the next reset."""
        self._options = options

    def reset(self, *, seed: int | None = None, options: Info | None = None) -> ResetResult:
        goes_on, self._goes_on = self._goes_on and seed is None, False
        if not goes_on:
            if seed is None:  # Otherwise the episode before may not have been played.
                self._given.require_read(self._name)
            self._given = WatchedOptions(self._options)
        self._options = {}
        # Our own games take the whole seed, as their batches do.
        if seed is not None and not isinstance(self.unwrapped, DescribedEnv):
            seed = game_seed(seed)
        observation, info = checked_reset(self.env.reset(seed=seed, options=self._given or None), self._name)
        tally = None if self._scorekeeper is None else Tally(0.0, 0, goes_on)
        return self._shown(observation), {"report": Report(self._with_mask(observation, info), tally)}

    def step(self, action: Any) -> tuple[Any, Any, bool, bool, Info]:
        if not self._actions.is_plain:
            action = self._actions.of_one(action)
        observation, reward, terminated, truncated, info = checked_step(self.env.step(action), self._name)
        if self._ask_mask or "action_mask" in info or isinstance(observation, dict):
            info = self._with_mask(observation, info)
        tally = None
        if self._scorekeeper is not None:
            tally = self._scorekeeper.take()
            self._goes_on = tally.goes_on
        report = {"report": Report(info, tally)} if info or tally else info
        return self._shown(observation), reward, terminated, truncated, report

    def visit(self, visit: "Visit") -> "Outcome":
        """An error is returned, since raising it would end a worker."""
        try:
            return visit(self), None
        except Exception as error:
            return None, error

    def _with_mask(self, observation: Any, info: Info) -> Info:
        given = self._ask_mask() if self._ask_mask else find_mask(observation, info)
        if given is not None:
            return {**info, "action_mask": self._actions.mask(given)}
        return {name: value for name, value in info.items() if name != "action_mask"}


Visit: TypeAlias = Callable[[Slot], Any]
Outcome: TypeAlias = tuple[Any, Exception | None]


def make_slot(make_single: Callable[[], gymnasium.Env], trainer_pid: int) -> Slot:
    if (parent := multiprocessing.parent_process()) and parent.pid == trainer_pid:
        # These reach the whole process group, and the trainer needs its workers in order to save.
        for number in STOP_SIGNALS:
            signal.signal(number, signal.SIG_IGN)
        forgive_output_errors()
    return Slot(make_single())
