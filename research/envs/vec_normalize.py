"""Shows a stack's `normalize` to SB3 as a `VecNormalize`, for callbacks, replay buffers and saved zips."""

from copy import deepcopy
from dataclasses import replace
from itertools import takewhile
from typing import Any

import numpy as np
from gymnasium import spaces
from stable_baselines3.common.preprocessing import is_image_space, is_image_space_channels_first
from stable_baselines3.common.running_mean_std import RunningMeanStd
from stable_baselines3.common.vec_env import (
    VecEnv,
    VecEnvWrapper,
    VecFrameStack,
    VecNormalize,
    VecTransposeImage,
    is_vecenv_wrapped,
    unwrap_vec_normalize,
)
from stable_baselines3.common.vec_env.base_vec_env import VecEnvStepReturn

from research.core.contract import State, wrappers_of
from research.core.errors import UserError
from research.core.rows import WHOLE, Array, Info, Observations, copy_rows, parts_of, put_rows, take_rows
from research.envs.adapter import Sb3Adapter, without_float64
from research.wrappers.frame_stack import FrameStack
from research.wrappers.normalize import EPSILON, Normalize

# Frames from before an episode are zeros after scaling. Among raw frames, their sign sets them apart.
PADDING = np.float32(-0.0)
# SB3 gives each wrapper a list of its own, which stays empty.
_INNER_RESET_INFOS: Any = property(lambda envs: envs.venv.reset_infos, lambda envs, blank: None)


class NormalizeView(VecNormalize):
    """A `VecNormalize` that scales nothing on the way: the stack does, and this shares its statistics.

    Its original observations are what the policy would see without `normalize`, with any stacked frames.
    """

    epsilon = EPSILON

    def __init__(self, adapter: Sb3Adapter, normalize: Normalize) -> None:
        self._adapter = adapter
        self.wrapper = normalize
        VecEnvWrapper.__init__(self, adapter)
        layers = list(wrappers_of(adapter.stack))
        above = takewhile(lambda layer: layer is not normalize, layers)
        stackers = [layer.options for layer in above if isinstance(layer, FrameStack)]
        # The options of a `frame_stack` that joins standardised frames.
        self.stacking = stackers[0] if stackers and WHOLE in normalize.moments else None
        # False where a replay buffer is to keep the values that the policy saw.
        self.gives_raw = normalize.options.raw_replay
        n_normalisers = sum(isinstance(layer, Normalize) for layer in layers)
        self._keeps_shapes = not self.norm_obs or self._shapes_when_stacked() == _shapes(
            self.observation_space
        )
        # Until a step shows otherwise: whether the policy gets the values that `normalize` gives.
        self._is_last = n_normalisers == 1 and self._keeps_shapes
        self.old_obs: Observations = None
        self._seen: Observations = None
        self._seen_rewards = np.zeros(self.num_envs, np.float32)
        self._raw_by_terminal: dict[bytes, dict[str, Array]] = {}
        self.old_reward = self._seen_rewards

    # SB3's attributes, which read and write the wrapper's.

    norm_obs: Any = property(lambda self: bool(self.wrapper.moments))
    norm_obs_keys: Any = property(lambda self: [key for key in self.wrapper.moments if key] or None)
    clip_obs: Any = property(lambda self: self.wrapper.options.clip)
    clip_reward: Any = clip_obs
    returns: Any = property(lambda self: self.wrapper.discounted_returns)
    norm_reward: Any = property(
        lambda self: self.wrapper.divides_rewards,
        lambda self, value: setattr(self.wrapper, "divides_rewards", bool(value)),
    )
    training: Any = property(
        lambda self: not self.wrapper.statistics_frozen,
        lambda self, value: setattr(self.wrapper, "statistics_frozen", not value),
    )
    gamma: Any = property(
        lambda self: self.wrapper.options.gamma,
        lambda self, value: setattr(self.wrapper, "options", replace(self.wrapper.options, gamma=value)),
    )
    reset_infos = _INNER_RESET_INFOS

    @property
    def obs_rms(self) -> Any:
        return _observation_moments(self.wrapper)

    @obs_rms.setter
    def obs_rms(self, given: Any) -> None:
        for key, moments in self.wrapper.moments.items():
            vars(moments).update(deepcopy(vars(parts_of(given)[key])))

    @property
    def ret_rms(self) -> RunningMeanStd:
        return _shared_with_sb3(self.wrapper.return_moments)

    @ret_rms.setter
    def ret_rms(self, given: RunningMeanStd) -> None:
        vars(self.wrapper.return_moments).update(deepcopy(vars(given)))

    def reset(self) -> Observations:
        self._seen = self.venv.reset()
        if self.norm_obs:
            self.old_obs = self._first_raw(slice(None))
            self._compare_observations(self.wrapper.raw_reset, slice(None))
        return self._seen

    def step_wait(self) -> VecEnvStepReturn:
        self._seen, rewards, dones, infos = self.venv.step_wait()
        active = self._adapter.stepper.active
        active = np.ones_like(dones) if active is None else active
        self._note_rewards(rewards, active)
        if self.norm_obs:
            self._note_observations(active, dones, infos)
        return self._seen, rewards, dones, infos

    def get_original_obs(self) -> Observations:
        if self.gives_raw and self.old_obs is not None:
            return self._as_sb3_shows(copy_rows(self.old_obs))
        return self._as_sb3_shows(copy_rows(self._seen))

    def get_original_reward(self) -> Array:
        if self.gives_raw and self.norm_reward:
            return self.old_reward.copy()
        return self._seen_rewards / (self.wrapper.options.reward_scale if self.gives_raw else 1)

    def normalize_obs(self, obs: Observations) -> Observations:
        return self.standardised(obs) if self.gives_raw and self.norm_obs else obs

    def standardised(self, raw: Observations) -> Observations:
        """Standardises single frames or stacked ones, with any number of axes in front."""
        if not self._is_stacked(raw):
            return self.wrapper.standardised(raw)
        frames = [
            np.where(self._is_blank(frame, np.signbit(frame)), 0, self.wrapper.standardised(frame))
            for frame in self._frames(raw)
        ]
        return np.concatenate(frames, self._frame_axis)

    def unnormalize_obs(self, obs: Observations) -> Observations:
        """Undoes the standardising.

        The latest step's terminal observations come back exactly, also where they were clipped.
        """
        if not (self.gives_raw and self.norm_obs):
            return obs
        if self._raw_by_terminal and (raw := self._raw_by_terminal.get(self._bytes_of(obs))):
            parts = parts_of(obs) | raw
            return parts.get(WHOLE, parts)
        unscaled: Any = super().unnormalize_obs
        if not self._is_stacked(obs):
            return unscaled(obs)
        frames = [np.where(self._is_blank(frame), PADDING, unscaled(frame)) for frame in self._frames(obs)]
        return np.concatenate(frames, self._frame_axis)

    def normalize_reward(self, reward: Array) -> Array:
        if not self.gives_raw:
            return reward
        self.require_last()
        return self.wrapper.scaled_rewards(reward).astype(np.float32)

    def unnormalize_reward(self, reward: Array) -> Array:
        if not self.gives_raw:
            return reward
        return super().unnormalize_reward(reward / self.wrapper.options.reward_scale)

    def compare_rewards(self) -> None:
        """Notes whether the latest rewards have been changed since they were scaled."""
        if self.norm_reward:
            expected = self.wrapper.scaled_rewards(self.old_reward).astype(np.float32)
            self._is_last &= np.array_equal(expected, self._seen_rewards)

    def require_last(self) -> None:
        """Refuses to scale a replay buffer's samples, if the policy meets other values in play."""
        if self.gives_raw and not self._is_last:
            raise UserError(
                "A wrapper after normalize, or a callback, changes values that the replay buffer keeps raw.\n"
                "Make that change before normalize, or set wrappers.normalize.raw_replay=false to keep "
                "values as they were scaled at the time."
            )

    def set_observations(self, seen: Observations, raw: Observations) -> None:
        """Restores what a resumed run's policy acts on next. Formats 1 and 2 stored no `raw` observations."""
        self._seen = seen
        self.old_obs = raw
        if raw is None and self.norm_obs and self._keeps_shapes:
            self.old_obs = self.unnormalize_obs(seen)

    def around(self, envs: VecEnv, name: str) -> VecEnv:
        """Wraps other environments of the game, so that `sync_envs_normalization` can keep them in step."""
        wanted = _shapes(self.wrapper.env.single_observation_space)
        if self.norm_obs and _shapes(envs.observation_space) != wanted:
            raise UserError(
                f"{name} shows {envs.observation_space}, but normalize takes "
                f"{self.wrapper.env.single_observation_space}. Wrap it as the run does before normalize."
            )
        # SB3's changes the space that it is given.
        envs = _PassingOn(envs, deepcopy(envs.observation_space))
        envs = VecNormalize(
            envs,
            training=False,
            norm_obs=self.norm_obs,
            norm_reward=False,
            clip_obs=self.clip_obs,
            norm_obs_keys=self.norm_obs_keys,
        )
        return VecFrameStack(envs, self.stacking.frames, self.stacking.axis) if self.stacking else envs

    def __reduce__(self) -> tuple[Any, ...]:
        """Pickles it as SB3's class, for single frames, so that the file loads without this package."""
        names = ["num_envs", "action_space", "render_mode", "metadata", "old_reward", "epsilon", "training"]
        names += ["norm_obs", "norm_obs_keys", "norm_reward", "clip_obs", "clip_reward", "gamma", "ret_rms"]
        state = {name: getattr(self, name) for name in (*names, *(["obs_rms"] if self.norm_obs else []))}
        state["observation_space"] = self.wrapper.single_observation_space
        state["reset_infos"] = [{} for _ in range(self.num_envs)]
        return object.__new__, (VecNormalize,), state

    def _note_rewards(self, rewards: Array, active: Array) -> None:
        self._seen_rewards = rewards
        self.old_reward = np.where(active, self.wrapper.raw_step[1], 0)
        self.compare_rewards()

    def _note_observations(self, active: Array, dones: Array, infos: list[Info]) -> None:
        newest = self.wrapper.raw_step[0]
        before = self.old_obs
        raw = self._pushed(before, newest)
        if before is not None and not active.all():
            put_rows(raw, ~active, take_rows(before, ~active))
        self._raw_by_terminal = {
            self._bytes_of(infos[slot]["terminal_observation"]): {
                key: parts_of(raw)[key][slot].copy() for key in self.wrapper.moments
            }
            for slot in (dones.nonzero()[0].tolist() if self._keeps_shapes else ())
        }
        if dones.any():
            put_rows(raw, dones, self._first_raw(dones))
            # The statistics have moved on since the step, so only the restarted rows can be compared.
            self._compare_observations(self.wrapper.raw_reset, dones)
        else:
            self._compare_observations(newest, active)
        self.old_obs = raw

    def _first_raw(self, slots: Any) -> Observations:
        return self._pushed(None, take_rows(self.wrapper.raw_reset, slots))

    def _pushed(self, before: Array | None, newest: Observations) -> Observations:
        """Appends raw observations to the frames `before`, in a copy with the standardised dtypes."""
        parts = {
            key: rows.astype(np.float32 if key in self.wrapper.moments else rows.dtype)
            for key, rows in parts_of(newest).items()
        }
        if self.stacking is None:
            return parts.get(WHOLE, parts)
        frame = parts[WHOLE] + np.float32(0)  # This turns -0.0 into 0.0.
        blank = [np.full_like(frame, PADDING)] * self.stacking.frames
        return np.concatenate(
            [*(blank if before is None else self._frames(before))[1:], frame], self._frame_axis
        )

    def _compare_observations(self, raw: Observations, slots: Any) -> None:
        if self._is_last:
            seen = without_float64(take_rows(self._seen, slots))
            newest = parts_of(self._frames(seen)[-1] if self.stacking else seen)
            expected = parts_of(without_float64(self.wrapper.standardised(take_rows(raw, slots))))
            self._is_last = all(np.array_equal(rows, newest[key]) for key, rows in expected.items())

    def _bytes_of(self, observation: Observations) -> bytes:
        return b"".join(parts_of(observation)[key].tobytes() for key in self.wrapper.moments)

    def _shapes_when_stacked(self) -> dict[str, Any]:
        shapes = _shapes(self.wrapper.single_observation_space)
        if self.stacking:
            shape = list(shapes[WHOLE])
            shape[self._frame_axis] *= self.stacking.frames
            shapes[WHOLE] = tuple(shape)
        return shapes

    @property
    def _frame_shape(self) -> tuple[int, ...]:
        return self.wrapper.moments[WHOLE].mean.shape

    @property
    def _frame_axis(self) -> int:
        """The axis along which frames are stacked.

        It counts from the end, and so holds for one observation and for a batch.
        """
        assert self.stacking is not None
        return -len(self._frame_shape) if self.stacking.axis == "first" else -1

    def _is_stacked(self, observations: Observations) -> bool:
        if self.stacking is None:
            return False
        return observations.shape[self._frame_axis] != self._frame_shape[self._frame_axis]

    def _frames(self, observations: Array) -> list[Array]:
        assert self.stacking is not None
        return np.split(observations, self.stacking.frames, self._frame_axis)

    def _is_blank(self, frames: Array, is_marked: Array | bool = True) -> Array:
        """Flags the frames whose values are all zeros that are marked."""
        axes = tuple(range(-len(self._frame_shape), 0))
        return ((frames == 0) & is_marked).all(axes, keepdims=True)

    def _as_sb3_shows(self, observations: Observations) -> Observations:
        """Moves the channels of pictures to the front, where an algorithm's buffer expects them."""
        parts = parts_of(observations)
        for key, space in parts_of(self.observation_space).items():
            if key in parts and is_image_space(space) and not is_image_space_channels_first(space):
                parts[key] = VecTransposeImage.transpose_image(parts[key])
        return parts.get(WHOLE, parts)


class _PassingOn(VecEnvWrapper):
    def reset(self) -> Observations:
        return self.venv.reset()

    def step_wait(self) -> VecEnvStepReturn:
        return self.venv.step_wait()


class _StackedFrames(_PassingOn, VecFrameStack):  # type: ignore[misc]
    """Stands for `frame_stack`, since SB3 pairs the wrappers of two environments layer by layer."""

    reset_infos = _INNER_RESET_INFOS

    def __init__(self, envs: VecEnv) -> None:
        VecEnvWrapper.__init__(self, envs)


def with_vec_normalize(envs: VecEnv) -> VecEnv:
    """Puts an adapter into the wrappers by which SB3 finds its `normalize`, if it has one and lacks those."""
    if not isinstance(envs, Sb3Adapter):
        return envs
    found = [layer for layer in wrappers_of(envs.stack) if isinstance(layer, Normalize)]
    if not found:
        return envs
    view = NormalizeView(envs, max(found, key=lambda normalize: bool(normalize.moments)))
    return _StackedFrames(view) if view.stacking else view


def view_of(envs: VecEnv | None) -> NormalizeView | None:
    found = unwrap_vec_normalize(envs) if envs is not None else None
    return found if isinstance(found, NormalizeView) else None


def normalized_like(training: VecEnv, envs: VecEnv, name: str) -> VecEnv:
    """Puts a callback's evaluation environments into a `VecNormalize`, if only training has one."""
    view = view_of(training)
    if view is None:
        return envs
    if unwrap_vec_normalize(envs) is None:
        envs = view.around(envs, name)
    if isinstance(training, VecTransposeImage) and not isinstance(envs, VecTransposeImage):
        envs = VecTransposeImage(envs, skip=is_vecenv_wrapped(envs, VecTransposeImage))
    return envs


def statistics_for_zip(normalize: Normalize, *, in_policy: bool = False) -> State:
    """Returns what a zip holds of `normalize`, under SB3's names.

    The result follows the statistics as they move. `in_policy` says that the zip's policy standardises its
    observations by itself.
    """
    return {
        "norm_obs": bool(normalize.moments),
        "obs_rms": _observation_moments(normalize),
        "clip_obs": normalize.options.clip,
        "epsilon": EPSILON,
        "in_policy": in_policy,
    }


def _observation_moments(normalize: Normalize) -> Any:
    moments = {key: _shared_with_sb3(part) for key, part in normalize.moments.items()}
    return moments.get(WHOLE, moments)


def _shared_with_sb3(moments: Any) -> RunningMeanStd:
    """Shows running moments as SB3's class. They share their attributes, and so any change."""
    shared = RunningMeanStd()
    shared.__dict__ = vars(moments)
    return shared


def _shapes(space: spaces.Space) -> dict[str, Any]:
    return {key: part.shape for key, part in parts_of(space).items()}
