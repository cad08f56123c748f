"""Makes a single Gymnasium environment fit to be one slot of a batch."""

import multiprocessing
import signal
from collections.abc import Callable
from typing import Any, TypeAlias

import gymnasium
from gymnasium import spaces
from gymnasium.wrappers import FlattenObservation, TransformAction

from research.contract import ResetResult
from research.masks import as_mask, find_mask
from research.rows import Info
from research.streams import forgive_output_errors


class Slot(gymnasium.Wrapper):
    """Takes the options and calls that are for this environment alone, and finds its action mask."""

    def __init__(self, env: gymnasium.Env) -> None:
        super().__init__(env)
        self._options: Info = {}
        self._ask_mask = (
            env.get_wrapper_attr("action_masks") if env.has_wrapper_attr("action_masks") else None
        )

    def expect_options(self, options: Info) -> None:
        """They go to the next reset."""
        self._options = options

    def reset(self, *, seed: int | None = None, options: Info | None = None) -> ResetResult:
        options, self._options = self._options, {}
        observation, info = self.env.reset(seed=seed, options=options or None)
        return observation, self._with_mask(observation, info)

    def step(self, action: Any) -> tuple[Any, Any, bool, bool, Info]:
        observation, reward, terminated, truncated, info = self.env.step(action)
        return observation, reward, terminated, truncated, self._with_mask(observation, info)

    def visit(self, visit: "Visit") -> "Outcome":
        """An error is returned, since raising it would end a worker."""
        try:
            return visit(self), None
        except Exception as error:
            return None, error

    def _with_mask(self, observation: Any, info: Info) -> Info:
        given = self._ask_mask() if self._ask_mask else find_mask(observation, info)
        return info if given is None else {**info, "action_mask": as_mask(given, self.action_space)}


Visit: TypeAlias = Callable[[Slot], Any]
Outcome: TypeAlias = tuple[Any, Exception | None]


def make_slot(make_single: Callable[[], gymnasium.Env], trainer_pid: int) -> Slot:
    if (parent := multiprocessing.parent_process()) and parent.pid == trainer_pid:
        # These reach the whole process group, and the trainer needs its workers in order to save.
        signal.signal(signal.SIGINT, signal.SIG_IGN)
        signal.signal(signal.SIGTERM, signal.SIG_IGN)
        forgive_output_errors()
    env = make_single()
    if is_nested(env.observation_space):
        env = FlattenObservation(env)
    if isinstance(env.action_space, spaces.Discrete) and (start := env.action_space.start):
        env = TransformAction(env, lambda action: action + start, spaces.Discrete(env.action_space.n))
    return Slot(env)


def is_nested(space: spaces.Space) -> bool:
    """Whether SB3, which takes an array or a flat dict of arrays, needs the space flattened."""
    parts = space.spaces.values() if isinstance(space, spaces.Dict) else [space]
    return any(
        isinstance(part, spaces.Dict | spaces.Tuple)
        or (isinstance(part, spaces.Discrete) and part.start != 0)
        for part in parts
    )
