"""Turns a grid of ids, such as MiniGrid's view, into one row of flags that an MLP learns from."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Annotated, Any

import numpy as np
from gymnasium import spaces
from gymnasium.vector import VectorEnv

from research.core.contract import WrapperOptions
from research.core.options import OneOrMore, Text, Whole, option
from research.wrappers import (
    WHOLE,
    Array,
    Info,
    Observations,
    ResetResult,
    StepResult,
    UserError,
    Wrapper,
    choose,
    parts_of,
    reset_slots,
)

KEY = "wrappers.one_hot_grid"
MOST_FLAGS = 1_000_000


@dataclass(frozen=True)
class Options(WrapperOptions):
    part: Text | None = option("The grid's key in a dict observation. The other parts are left out")
    largest: Annotated[list[Whole], OneOrMore] = option(
        "The largest id, or one for each channel of the last axis, where 0 leaves it out; [] asks the space"
    )

    def wrap(self, env: VectorEnv) -> VectorEnv:
        return OneHotGrid(env, self)


class OneHotGrid(Wrapper):
    """Gives each cell a flag for each id from 1. The id 0 has none, so that most of the row is zeros."""

    def __init__(self, env: VectorEnv, options: Options) -> None:
        super().__init__(env)
        self._key, grid = _find_grid(env.single_observation_space, options.part)
        largest = options.largest or [int(grid.high.max())]
        if len(largest) not in (1, grid.shape[-1]):
            raise UserError(
                f"{KEY}.largest has {len(largest)} values, but the grid has the shape {grid.shape}. "
                f"Give one, or {grid.shape[-1]}."
            )
        if not 0 < max(largest) <= min(grid.high.max(), MOST_FLAGS // grid.low.size):
            raise UserError(f"{KEY} cannot flag the ids up to {max(largest):,} in {grid}. Set {KEY}.largest.")
        n_flags = np.broadcast_to(largest, grid.shape).ravel()
        # For each flag, the value of the flat grid that it looks at, and the id that sets it.
        self._sources = np.repeat(np.arange(len(n_flags)), n_flags)
        self._ids = np.concatenate([np.arange(1, count + 1) for count in n_flags]).astype(grid.dtype)
        self._largest = np.where(n_flags, n_flags, np.iinfo(grid.dtype).max).astype(grid.dtype)
        self._reset_rows = np.zeros((self.num_envs, len(self._ids)), np.uint8)
        self.single_observation_space = spaces.Box(0, 1, self._ids.shape, np.uint8)
        self.traits = replace(self.traits, tile_channels=None)

    def reset(self, *, seed: int | None = None, options: Info | None = None) -> ResetResult:
        slots = reset_slots(options, self.num_envs)
        observations, info = self.env.reset(seed=seed, options=options)
        flags = self._flags(parts_of(observations)[self._key][slots])
        if len(slots) == self.num_envs:
            return flags, info
        self._reset_rows[slots] = flags
        return self._reset_rows, info

    def step(self, actions: Array) -> StepResult:
        observations, rewards, terminated, truncated, info = self.env.step(actions)
        return self._flags(parts_of(observations)[self._key]), rewards, terminated, truncated, info

    def tensor_function(self) -> Callable[[Any], Any]:
        def flags(observations: Observations) -> Any:
            rows = parts_of(observations)[self._key].flatten(1).float()
            return (rows[:, self._sources.tolist()] == rows.new_tensor(self._ids)).float()

        return flags

    def _flags(self, grids: Array) -> Array:
        rows = grids.reshape(len(grids), len(self._largest))
        # Elsewhere such an id sets no flag, as in an export.
        if self.training and (unflagged := (rows > self._largest) | (rows < 0)).any():
            raise UserError(
                f"{KEY} has met the id {rows[unflagged][0]}, but takes only those from 0 to {KEY}.largest."
            )
        return (rows.take(self._sources, axis=1) == self._ids).view(np.uint8)


def _find_grid(space: spaces.Space, part: str | None) -> tuple[str, Any]:
    parts = parts_of(space)
    if WHOLE in parts and part is not None:
        raise UserError(f"{KEY}.part needs a dict observation, but it is {space}. Leave it out.")
    if WHOLE not in parts and part is None:
        raise UserError(f"{KEY} gets a dict. Set {KEY}.part to one of: {', '.join(parts)}.")
    key = WHOLE if part is None else choose(f"{KEY}.part", part, parts)
    grid = parts[key]
    if not isinstance(grid, spaces.Box) or not np.issubdtype(grid.dtype, np.integer):
        raise UserError(f"{KEY} needs a Box of whole numbers, but gets {grid}.")
    return key, grid
