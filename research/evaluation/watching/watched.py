"""The wrapper through which a person follows a game."""

from collections.abc import Callable
from typing import Protocol

import numpy as np
from gymnasium.vector import VectorEnv

from research.contract import ResetResult, StepResult, Wrapper
from research.rows import Array, Info, Observations, copy_rows


class Show(Protocol):
    def __call__(self, observations: Observations, *, is_last: bool) -> None: ...


class Watched(Wrapper):
    """It goes around the monitor."""

    def __init__(self, env: VectorEnv, show: Show, tell_result: Callable[[Info], None]) -> None:
        super().__init__(env)
        self._show, self._tell_result = show, tell_result
        # The reset that follows the last episode is never played, so a start is shown with its first step.
        self._start: Observations = None

    def reset(self, *, seed: int | None = None, options: Info | None = None) -> ResetResult:
        observations, info = self.env.reset(seed=seed, options=options)
        self._start = copy_rows(observations)
        return observations, info

    def step(self, actions: Array) -> StepResult:
        if self._start is not None:
            self._show(self._start, is_last=False)
            self._start = None
        result = observations, _, terminated, truncated, info = self.env.step(actions)
        self._show(observations, is_last=bool(terminated[0] or truncated[0]))
        for slot in np.flatnonzero(info.get("_episode", [])):
            self._tell_result({name: values[slot] for name, values in info["episode"].items()})
        return result
