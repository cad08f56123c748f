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
from research.masks import as_mask, find_mask


class Slot(gymnasium.Wrapper):
    """Gymnasium sends every environment the same options and calls. This picks out its own part."""

    def __init__(self, env: gymnasium.Env, index: int) -> None:
        super().__init__(env)
        self._index = index
        self._ask_mask = (
            env.get_wrapper_attr("action_masks") if env.has_wrapper_attr("action_masks") else None
        )

    def reset(self, *, seed: int | None = None, options: Info | None = None) -> ResetResult:
        options = options or {}
        own = {
            name: rows[self._index]
            for name, rows in columns(options).items()
            if f"_{name}" not in options or options[f"_{name}"][self._index]
        }
        observation, info = self.env.reset(seed=seed, options=own or None)
        return observation, self._with_mask(observation, info)

    def step(self, action: Any) -> tuple[Any, Any, bool, bool, Info]:
        observation, reward, terminated, truncated, info = self.env.step(action)
        return observation, reward, terminated, truncated, self._with_mask(observation, info)

    def visit(self, slots: Container[int], action: Any) -> tuple[Any, Any]:
        """Returns the result of `action.fn(env, slot)`, and its error. Raising would end a worker."""
        try:
            return action.fn(self.env, self._index) if self._index in slots else None, None
        except Exception as error:
            return None, error

    def _with_mask(self, observation: Any, info: Info) -> Info:
        given = self._ask_mask() if self._ask_mask else find_mask(observation, info)
        return info if given is None else {**info, "action_mask": as_mask(given, self.action_space)}


def make_slot(make_single: Callable[[], gymnasium.Env], index: int, trainer_pid: int) -> Slot:
    if (parent := multiprocessing.parent_process()) and parent.pid == trainer_pid:
        # These reach the whole process group, and the trainer needs its workers in order to save.
        signal.signal(signal.SIGINT, signal.SIG_IGN)
        signal.signal(signal.SIGTERM, signal.SIG_IGN)
    env = make_single()
    if not isinstance(env, gymnasium.Env):
        raise UserError(
            f"env._target_ must make a gymnasium.Env, but it made a {type(env).__name__}. "
            "For other kinds, use env=simulator, env=vecenv or env=pettingzoo."
        )
    if is_nested(env.observation_space):
        env = FlattenObservation(env)
    if isinstance(env.action_space, spaces.Discrete) and (start := env.action_space.start):
        env = TransformAction(env, lambda action: action + start, spaces.Discrete(env.action_space.n))
    return Slot(env, index)


def is_nested(space: spaces.Space) -> bool:
    """Whether SB3, which takes an array or a flat dict of arrays, needs the space flattened."""
    parts = space.spaces.values() if isinstance(space, spaces.Dict) else [space]
    return any(
        isinstance(part, spaces.Dict | spaces.Tuple)
        or (isinstance(part, spaces.Discrete) and part.start != 0)
        for part in parts
    )
