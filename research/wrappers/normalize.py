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

from research.core.contract import WrapperOptions
from research.core.options import Fraction, Positive, Role, option
from research.wrappers import (
    WHOLE,
    Array,
    EntityList,
    Info,
    Observations,
    ResetResult,
    State,
    StepResult,
    UserError,
    Wrapper,
    keep_raw_rewards,
    parts_of,
    put_rows,
    reset_slots,
    take_rows,
)

EPSILON = 1e-8
ALL = slice(None)
PICTURE_AXES = 3


@dataclass(frozen=True)
class Options(WrapperOptions):
    observations: bool = option("Standardise observations by their running mean and variance")
    pictures: bool = option("Standardise the parts that have three axes too, such as pictures and grids")
    rewards: bool = option("Divide rewards by the running deviation of the discounted return")
    reward_scale: Positive = option("A constant factor on rewards, applied last")
    gamma: Fraction = option("The discount of that return")
    clip: Positive = option("The bound on standardised observations and rewards")
    raw_replay: bool = option(
        "A replay buffer keeps raw values and scales them when sampled; false keeps them as they were scaled",
        Role.CHANGEABLE,
    )

    def wrap(self, env: VectorEnv) -> VectorEnv:
        return Normalize(env, self)


class Normalize(Wrapper):
    """Standardises observations and scales rewards by running statistics."""

    def __init__(self, env: VectorEnv, options: Options) -> None:
        super().__init__(env)
        self.options = options
        self.discounted_returns = np.zeros(self.num_envs)
        self.return_moments = RunningMeanStd()
        self.moments: dict[str, RunningMeanStd] = {}
        if options.observations:
            self._declare_observations(env.single_observation_space)
        self.learns = bool(self.moments)
        # A callback may hold the statistics still, or switch the scaling of rewards, as in SB3.
        self.statistics_frozen = False
        self.divides_rewards = options.rewards
        # What the latest step and the latest reset gave to this wrapper.
        self.raw_step: tuple[Observations, Array] = (None, np.zeros(self.num_envs))
        self.raw_reset: Observations = None

    def reset(self, *, seed: int | None = None, options: Info | None = None) -> ResetResult:
        slots = reset_slots(options, self.num_envs)
        observations, info = self.env.reset(seed=seed, options=options)
        self.raw_reset = observations
        self.discounted_returns[slots] = 0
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
        self.raw_step = observations, rewards
        active = info.get("active", ALL)
        if self.moments:
            observations = self._standardise(observations, active)
        scaled = self._scale(rewards, active)
        return observations, scaled, terminated, truncated, keep_raw_rewards(info, rewards)

    def get_state(self) -> State | None:
        if not self.training:
            return None  # Nothing changes what it has loaded.
        return {
            "returns": self.discounted_returns.copy(),
            "return_moments": dict(vars(self.return_moments)),
            "moments": {key: dict(vars(moments)) for key, moments in self.moments.items()},
            "statistics_frozen": self.statistics_frozen,
            "divides_rewards": self.divides_rewards,
        }

    def set_state(self, state: State) -> None:
        self.discounted_returns[:] = state["returns"]
        vars(self.return_moments).update(state["return_moments"])
        self.statistics_frozen = state.get("statistics_frozen", False)
        self.divides_rewards = state.get("divides_rewards", self.options.rewards)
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

    def standardised(self, observations: Observations) -> Observations:
        """Scales observations by the present statistics, and learns nothing from them."""
        parts = parts_of(observations)
        for key, moments in self.moments.items():
            parts[key] = self._divide(parts[key] - moments.mean, moments).astype(np.float32)
        return parts.get(WHOLE, parts)

    def scaled_rewards(self, rewards: Array) -> Array:
        """Scales rewards by the present statistics, and learns nothing from them."""
        if self.divides_rewards:
            rewards = self._divide(rewards, self.return_moments)
        return rewards * self.options.reward_scale

    def _declare_observations(self, space: spaces.Space) -> None:
        # Shifting an entity list would turn its padding into entities.
        boxes = {
            key: part
            for key, part in parts_of(space).items()
            if isinstance(part, spaces.Box) and not isinstance(part, EntityList)
        }
        if not boxes:
            raise UserError(
                f"wrappers.normalize cannot standardise observations in {space}. "
                "Set wrappers.normalize.observations=false."
            )
        for key, part in boxes.items():
            if self.options.pictures or len(part.shape) != PICTURE_AXES:
                self._declare_part(key, RunningMeanStd(shape=part.shape))

    def _declare_part(self, key: str, moments: RunningMeanStd) -> None:
        self.moments[key] = moments
        parts = parts_of(self.single_observation_space)
        parts[key] = spaces.Box(-self.options.clip, self.options.clip, moments.mean.shape, np.float32)
        self.single_observation_space = parts[WHOLE] if WHOLE in parts else spaces.Dict(parts)

    @cached_property
    def _reset_rows(self) -> Observations:
        return create_empty_array(self.single_observation_space, self.num_envs)

    def _standardise(self, observations: Observations, active: Array | slice) -> Observations:
        parts = parts_of(observations)
        for key, moments in self.moments.items():
            self._learn(moments, parts[key][active])
        return self.standardised(observations)

    def _scale(self, rewards: Array, active: Array | slice) -> Array:
        if self.divides_rewards:
            self.discounted_returns[active] = (
                self.discounted_returns[active] * self.options.gamma + rewards[active]
            )
            self._learn(self.return_moments, self.discounted_returns[active])
        return self.scaled_rewards(rewards)

    def _learn(self, moments: RunningMeanStd, values: Array) -> None:
        if len(values) and self.training and not self.statistics_frozen:
            # An infinite value turns into a NaN, which the adapter reports.
            with np.errstate(invalid="ignore"):
                # The same bits as `moments.update`, whose `mean` and `var` are slow beside a quick game.
                count = len(values)
                mean = (
                    np.add.reduce(values, dtype=np.float32 if values.dtype == np.float32 else float) / count
                )
                variance = np.add.reduce(np.square(values - mean)) / count
                moments.update_from_moments(mean, variance, count)

    def _divide(self, values: Array, moments: RunningMeanStd) -> Array:
        bound = self.options.clip
        return np.minimum(np.maximum(values / np.sqrt(moments.var + EPSILON), -bound), bound)


class FixedNormalize(Normalize):
    """Standardises some parts of the observations by statistics from elsewhere, and learns nothing."""

    def __init__(self, env: VectorEnv, moments: Mapping[str, RunningMeanStd], clip: float) -> None:
        options = Options(
            observations=False,
            pictures=True,
            rewards=False,
            reward_scale=1.0,
            gamma=1.0,
            clip=clip,
            raw_replay=True,
        )
        super().__init__(env, options)
        self.statistics_frozen = True
        for key, part in moments.items():
            self._declare_part(key, part)


def _standardised_tensors(statistics: Mapping[str, tuple[Any, Any]], clip: float, observations: Any) -> Any:
    """Standardises tensors. `statistics` hold the mean and the deviation of each part."""
    parts = parts_of(observations)
    for key, (mean, deviation) in statistics.items():
        rows = parts[key].float()
        parts[key] = ((rows - rows.new_tensor(mean)) / rows.new_tensor(deviation)).clamp(-clip, clip)
    return parts.get(WHOLE, parts)
