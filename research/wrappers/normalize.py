"""Scales observations and rewards. The unscaled rewards stay available as `info["raw_reward"]`."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from functools import cached_property, partial
from typing import Any

import numpy as np
from gymnasium import spaces
from gymnasium.vector import VectorEnv
from gymnasium.vector.utils import create_empty_array
from gymnasium.wrappers.utils import RunningMeanStd

from research.contract import ResetResult, State, StepResult, Wrapper, WrapperOptions, keep_raw_rewards
from research.errors import UserError
from research.options import Fraction, Positive, option
from research.reset_options import reset_slots
from research.rows import WHOLE, Array, Info, Observations, parts_of, put_rows, take_rows
from research.special_spaces import EntityList

EPSILON = 1e-8
ALL = slice(None)


@dataclass(frozen=True)
class Options(WrapperOptions):
    observations: bool = option("Standardise observations by their running mean and variance")
    rewards: bool = option("Divide rewards by the running deviation of the discounted return")
    reward_scale: Positive = option("A constant factor on rewards, applied last")
    gamma: Fraction = option("The discount of that return")
    clip: Positive = option("The bound on standardised observations and rewards")

    def wrap(self, env: VectorEnv) -> VectorEnv:
        return Normalize(env, self)


class Normalize(Wrapper):
    def __init__(self, env: VectorEnv, options: Options) -> None:
        super().__init__(env)
        self.options = options
        self._returns = np.zeros(self.num_envs)
        self._return_moments = RunningMeanStd()
        self.moments: dict[str, RunningMeanStd] = {}
        if options.observations:
            self._declare_observations(env.single_observation_space)
        self.learns = options.observations

    def reset(self, *, seed: int | None = None, options: Info | None = None) -> ResetResult:
        slots = reset_slots(options, self.num_envs)
        observations, info = self.env.reset(seed=seed, options=options)
        self._returns[slots] = 0
        if not self.moments:
            return observations, info
        active = info["active"][slots] if "active" in info else ALL
        restarted = self._standardise(take_rows(observations, slots), active)
        if len(slots) == self.num_envs:
            return restarted, info
        put_rows(self._reset_rows, slots, restarted)
        return self._reset_rows, info

    def step(self, actions: Array) -> StepResult:
        observations, rewards, terminated, truncated, info = self.env.step(actions)
        active = info.get("active", ALL)
        if self.moments:
            observations = self._standardise(observations, active)
        scaled = self._scale(rewards, active)
        return observations, scaled, terminated, truncated, keep_raw_rewards(info, rewards)

    def get_state(self) -> State | None:
        if not self.training:
            return None  # Nothing changes what it has loaded.
        return {
            "returns": self._returns.copy(),
            "return_moments": dict(vars(self._return_moments)),
            "moments": {key: dict(vars(moments)) for key, moments in self.moments.items()},
        }

    def set_state(self, state: State) -> None:
        self._returns[:] = state["returns"]
        vars(self._return_moments).update(state["return_moments"])
        self.load_learned(state)

    def load_learned(self, state: State) -> None:
        for key, moments in self.moments.items():
            vars(moments).update(state["moments"][key])

    def tensor_function(self) -> Callable[[Any], Any] | None:
        if not self.moments:
            return None
        statistics = {
            key: (np.float32(moments.mean), np.float32(np.sqrt(moments.var + EPSILON)))
            for key, moments in self.moments.items()
        }
        return partial(_standardised_tensors, statistics, self.options.clip)

    def _declare_observations(self, space: spaces.Space) -> None:
        parts = parts_of(space)
        for key, part in parts.items():
            # Shifting an entity list would turn its padding into entities.
            if isinstance(part, spaces.Box) and not isinstance(part, EntityList):
                self.moments[key] = RunningMeanStd(shape=part.shape)
                parts[key] = spaces.Box(-self.options.clip, self.options.clip, part.shape, np.float32)
        if not self.moments:
            raise UserError(
                f"wrappers.normalize cannot standardise observations in {space}. "
                "Set wrappers.normalize.observations=false."
            )
        self.single_observation_space = parts[WHOLE] if WHOLE in parts else spaces.Dict(parts)

    @cached_property
    def _reset_rows(self) -> Observations:
        return create_empty_array(self.single_observation_space, self.num_envs)

    def _standardise(
        self, observations: Observations, active: Array | slice, key: str = WHOLE
    ) -> Observations:
        if isinstance(observations, dict):
            return {key: self._standardise(rows, active, key) for key, rows in observations.items()}
        if (moments := self.moments.get(key)) is None:
            return observations
        self._learn(moments, observations[active])
        return self._divide(observations - moments.mean, moments).astype(np.float32)

    def _scale(self, rewards: Array, active: Array | slice) -> Array:
        if self.options.rewards:
            self._returns[active] = self._returns[active] * self.options.gamma + rewards[active]
            self._learn(self._return_moments, self._returns[active])
            rewards = self._divide(rewards, self._return_moments)
        return rewards * self.options.reward_scale

    def _learn(self, moments: RunningMeanStd, values: Array) -> None:
        if len(values) and self.training:
            # An infinite value turns into a NaN, which the adapter reports.
            with np.errstate(invalid="ignore"):
                moments.update(values)

    def _divide(self, values: Array, moments: RunningMeanStd) -> Array:
        return np.clip(values / np.sqrt(moments.var + EPSILON), -self.options.clip, self.options.clip)


def _standardised_tensors(statistics: Mapping[str, tuple[Any, Any]], clip: float, observations: Any) -> Any:
    """`statistics` hold the mean and the deviation of each part."""
    parts = parts_of(observations)
    for key, (mean, deviation) in statistics.items():
        rows = parts[key].float()
        parts[key] = ((rows - rows.new_tensor(mean)) / rows.new_tensor(deviation)).clamp(-clip, clip)
    return parts.get(WHOLE, parts)
