"""Keeps the game's own rewards apart from those of a user's wrapper, which need not do so itself."""

import numpy as np
from gymnasium.vector import VectorEnv

from research.contract import ResetResult, StepResult, Wrapper, game_steps, new_games
from research.reset_options import reset_slots
from research.rows import Array, Info


def keep_score_below(wrapper: VectorEnv, inner: VectorEnv) -> None:
    """Makes `wrapper` report what `inner` paid as `info["raw_reward"]`, however often it steps that.

    It replaces methods and adds no layer, since the wrapper may use the attributes of its `env`.
    """
    if wrapper is inner:
        return
    tally = _Tally(wrapper, inner)
    vars(inner).update(reset=tally.reset_inner, step=tally.step_inner)
    vars(wrapper).update(step=tally.step_wrapper)


class _Tally:
    def __init__(self, wrapper: VectorEnv, inner: VectorEnv) -> None:
        self._reset_inner = inner.reset
        self._step_inner = inner.step
        self._step_wrapper = wrapper.step
        self._defines_score = isinstance(wrapper, Wrapper) and wrapper.defines_score
        # Since the wrapper's last step.
        self._paid = np.zeros(inner.num_envs)
        self._steps = np.zeros(inner.num_envs, np.int64)

    def reset_inner(self, *, seed: int | None = None, options: Info | None = None) -> ResetResult:
        slots = reset_slots(options, len(self._paid))
        observations, info = self._reset_inner(seed=seed, options=options)
        begun = new_games(info, slots)
        self._paid[begun] = self._steps[begun] = 0
        return observations, info

    def step_inner(self, actions: Array) -> StepResult:
        result = _, rewards, _, _, info = self._step_inner(actions)
        self._paid += info.get("raw_reward", rewards)
        self._steps += game_steps(info)
        return result

    def step_wrapper(self, actions: Array) -> StepResult:
        observations, rewards, terminated, truncated, info = self._step_wrapper(actions)
        paid = rewards if self._defines_score else self._paid
        info = {**info, "raw_reward": paid, "raw_steps": self._steps}
        self._paid = np.zeros_like(self._paid)
        self._steps = np.zeros_like(self._steps)
        return observations, rewards, terminated, truncated, info
