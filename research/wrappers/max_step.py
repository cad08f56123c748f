"""Truncates episodes after a number of steps."""

from dataclasses import dataclass

import numpy as np
from gymnasium.vector import VectorEnv

from research.core.contract import WrapperOptions
from research.core.options import Count, Defines, option
from research.wrappers import Array, Info, ResetResult, State, StepResult, Wrapper, new_games, reset_slots


@dataclass(frozen=True)
class Options(WrapperOptions):
    steps: Count = option("The step on which an episode is cut off", defines=Defines.TASK)

    def wrap(self, env: VectorEnv) -> VectorEnv:
        return MaxStep(env, self)


class MaxStep(Wrapper):
    """Cuts an episode off after a number of steps."""

    learns = False

    def __init__(self, env: VectorEnv, options: Options) -> None:
        super().__init__(env)
        self.max_step = options.steps
        self._terminates = self.traits.timeouts_terminate
        if not self.traits.resets_one_slot:
            reason = "a slot that wrappers.max_step cuts off waits for the others in its game"
            self.traits = self.traits.idling(reason)
        self._elapsed = np.zeros(self.num_envs, np.int64)

    def reset(self, *, seed: int | None = None, options: Info | None = None) -> ResetResult:
        slots = reset_slots(options, self.num_envs)
        observations, info = self.env.reset(seed=seed, options=options)
        self._elapsed[new_games(info, slots)] = 0
        return observations, info

    def step(self, actions: Array) -> StepResult:
        observations, rewards, terminated, truncated, info = self.env.step(actions)
        self._elapsed += info.get("active", 1)
        timed_out = self._elapsed >= self.max_step
        cut_off = timed_out & ~(terminated | truncated)
        if self._terminates:
            terminated = terminated | timed_out
        truncated = (truncated | timed_out) & ~terminated
        # It replaces that of a limit further in, so in evaluation it tells what `eval.max_steps` did.
        return observations, rewards, terminated, truncated, {**info, "cut_off": cut_off}

    def get_state(self) -> State:
        return {"elapsed": self._elapsed.copy()}

    def set_state(self, state: State) -> None:
        self._elapsed[:] = state["elapsed"]
