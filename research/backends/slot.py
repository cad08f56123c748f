"""Makes a single Gymnasium environment fit to be one slot of a batch."""

import multiprocessing
import signal
from collections.abc import Callable, Container
from typing import Any

import gymnasium
from gymnasium import spaces
from gymnasium.wrappers import FlattenObservation, TransformAction

from research.contract import Info, ResetResult, columns
from research.errors import UserError


class Slot(gymnasium.Wrapper):
    """Gymnasium sends every environment the same options and calls. This picks out its own part."""

    def __init__(self, env: gymnasium.Env, index: int) -> None:
        super().__init__(env)
        self._index = index

    def reset(self, *, seed: int | None = None, options: Info | None = None) -> ResetResult:
        options = options or {}
        own = {
            name: rows[self._index]
            for name, rows in columns(options).items()
            if f"_{name}" not in options or options[f"_{name}"][self._index]
        }
        return self.env.reset(seed=seed, options=own or None)

    def visit(self, slots: Container[int], action: Any) -> tuple[Any, Any]:
        """Returns the result of `action.fn(env, slot)`, and its error. Raising would end a worker."""
        try:
            return action.fn(self.env, self._index) if self._index in slots else None, None
        except Exception as error:
            return None, error


def make_slot(make_single: Callable[[], gymnasium.Env], index: int, trainer_pid: int) -> Slot:
    if (parent := multiprocessing.parent_process()) and parent.pid == trainer_pid:
        # These reach the whole process group, and the trainer needs its workers in order to save.
        signal.signal(signal.SIGINT, signal.SIG_IGN)
        signal.signal(signal.SIGTERM, signal.SIG_IGN)
    env = make_single()
    if not isinstance(env, gymnasium.Env):
        raise UserError(f"env._target_ must make a gymnasium.Env, but it made a {type(env).__name__}.")
    if _is_nested(env.observation_space):
        env = FlattenObservation(env)
    if isinstance(env.action_space, spaces.Discrete) and (start := env.action_space.start):
        env = TransformAction(env, lambda action: action + start, spaces.Discrete(env.action_space.n))
    return Slot(env, index)


def _is_nested(space: spaces.Space) -> bool:
    """Whether SB3, which takes an array or a flat dict of arrays, needs the space flattened."""
    parts = space.spaces.values() if isinstance(space, spaces.Dict) else [space]
    return any(
        isinstance(part, spaces.Dict | spaces.Tuple)
        or (isinstance(part, spaces.Discrete) and part.start != 0)
        for part in parts
    )
