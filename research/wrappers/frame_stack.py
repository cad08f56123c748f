"""Joins an episode's latest observations, oldest first. Those from before its start are zeros."""

from dataclasses import dataclass, replace
from typing import Annotated, Literal

import numpy as np
from gymnasium import spaces
from gymnasium.vector import VectorEnv
from pydantic import Field

from research.core.contract import WrapperOptions
from research.core.options import AnyCase, Count, option
from research.wrappers import (
    Array,
    Info,
    ResetResult,
    State,
    StepResult,
    TileChannels,
    UserError,
    Wrapper,
    reset_slots,
)


@dataclass(frozen=True)
class Options(WrapperOptions):
    frames: Annotated[Count, Field(le=256)] = option("How many observations are joined")
    axis: Annotated[Literal["first", "last"], AnyCase] | None = option(
        "Which axis grows: that of the channels; null chooses as SB3's VecFrameStack does"
    )

    def wrap(self, env: VectorEnv) -> VectorEnv:
        return FrameStack(env, self)


class FrameStack(Wrapper):
    """Shows an episode's latest observations side by side."""

    learns = False

    def __init__(self, env: VectorEnv, options: Options) -> None:
        super().__init__(env)
        self.options = options
        space = env.single_observation_space
        if not isinstance(space, spaces.Box) or not space.shape:
            raise UserError(
                f"wrappers.frame_stack needs array observations, but gets a {type(space).__name__}. "
                "Remove it or, for PCGRL, put it after one_hot or level_features."
            )
        is_first = options.axis == "first" if options.axis else _is_channels_first(space)
        axis = 0 if is_first else len(space.shape) - 1
        low = np.concatenate([np.minimum(space.low, 0)] * options.frames, axis)
        high = np.concatenate([np.maximum(space.high, 0)] * options.frames, axis)
        self.single_observation_space = spaces.Box(low, high, dtype=low.dtype.type)
        self.axis = axis + 1
        tiles = self.traits.tile_channels
        if tiles is not None and tiles.shape == space.shape and not is_first:
            newest_frame = low.shape[-1] - space.shape[-1]
            tiles = TileChannels(low.shape, newest_frame + tiles.start, tiles.count)
            self.traits = replace(self.traits, tile_channels=tiles)
        self._stack = np.zeros((self.num_envs, *low.shape), low.dtype)
        self._all_but_oldest = (*[slice(None)] * self.axis, slice(space.shape[axis], None))

    def reset(self, *, seed: int | None = None, options: Info | None = None) -> ResetResult:
        slots = reset_slots(options, self.num_envs)
        observations, info = self.env.reset(seed=seed, options=options)
        self._stack[slots] = self._pushed(np.zeros_like(self._stack[slots]), observations[slots])
        return self._stack.copy() if len(slots) == self.num_envs else self._stack, info

    def step(self, actions: Array) -> StepResult:
        observations, rewards, terminated, truncated, info = self.env.step(actions)
        before = self._stack
        self._stack = self._pushed(self._stack, observations)
        if "active" in info:
            self._stack[~info["active"]] = before[~info["active"]]
        return self._stack.copy(), rewards, terminated, truncated, info

    def get_state(self) -> State:
        return {"stack": self._stack.copy()}

    def set_state(self, state: State) -> None:
        self._stack[:] = state["stack"]

    def _pushed(self, stack: Array, newest: Array) -> Array:
        return np.concatenate([stack[self._all_but_oldest], newest], self.axis)


def _is_channels_first(space: spaces.Box) -> bool:
    """Tells whether SB3 reads the channels first, as it does for bytes whose first axis is the shortest."""
    has_bytes = space.dtype == np.uint8 and bool((space.low == 0).all() and (space.high == 255).all())
    return has_bytes and len(space.shape) == 3 and space.shape[0] == min(space.shape)
