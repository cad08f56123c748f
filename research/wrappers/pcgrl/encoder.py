"""The base of wrappers that only re-encode observations, and their shared checks."""

from abc import ABC, abstractmethod
from dataclasses import replace
from functools import cached_property

import numpy as np
from gymnasium import spaces
from gymnasium.vector import VectorEnv

from research.compute.thread_pool import ThreadPool
from research.core.contract import ResetResult, StepResult, Wrapper
from research.core.errors import UserError
from research.core.reset_options import reset_slots
from research.core.rows import Array, Info, Observations
from research.core.traits import TileChannels
from research.pcgrl.representations import Repairs
from research.pcgrl.rules import Rules, rules_of


class Encoder(Wrapper, ABC):
    """Re-encodes observations. After a masked reset it encodes only the restarted rows, into one array."""

    def __init__(self, env: VectorEnv, encoded: spaces.Box) -> None:
        super().__init__(env)
        self.single_observation_space = self._encoded = encoded
        self._all_slots = np.arange(self.num_envs)
        self.share = ThreadPool(self.traits.threads)

    @abstractmethod
    def encode(self, observations: Observations, slots: Array, out: Array) -> Observations:
        """Fills the rows `slots` of `out`, and returns the observations that hold it."""

    def reset(self, *, seed: int | None = None, options: Info | None = None) -> ResetResult:
        slots = reset_slots(options, self.num_envs)
        observations, info = self.env.reset(seed=seed, options=options)
        out = self._fresh_rows() if len(slots) == self.num_envs else self._reset_rows
        return self.encode(observations, slots, out), info

    def step(self, actions: Array) -> StepResult:
        observations, rewards, terminated, truncated, info = self.env.step(actions)
        observations = self.encode(observations, self._all_slots, self._fresh_rows())
        return observations, rewards, terminated, truncated, info

    def _declare_last_channels_as_tile(self, count: int) -> None:
        shape = self._encoded.shape
        self.traits = replace(self.traits, tile_channels=TileChannels(shape, shape[-1] - count, count))

    def _fresh_rows(self) -> Array:
        return np.empty((self.num_envs, *self._encoded.shape), self._encoded.dtype)

    @cached_property
    def _reset_rows(self) -> Array:
        return np.zeros_like(self._fresh_rows())


def every_cell(n_slots: int, rules: Rules) -> Array:
    """For each slot, the (x, y) of all cells in scan order."""
    cells = np.argwhere(np.ones((rules.height, rules.width)))[:, ::-1].astype(np.int32)
    return np.broadcast_to(cells, (n_slots, *cells.shape))


def cell_rules_of(env: VectorEnv, key: str) -> Rules:
    """The rules, for a wrapper that works only where the agent edits cells."""
    rules = rules_of(env, key)
    if isinstance(rules.representation, Repairs):
        raise UserError(
            f"{key} does not suit env.representation=repair, which has its own features and rewards, and "
            "follows any target. Remove it, or start from +experiment=my_game."
        )
    return rules


def level_parts(env: VectorEnv, wrapper: str) -> tuple[Rules, dict[str, spaces.Space]]:
    """The rules and the parts of the observation, for a wrapper that reads PCGRL's dict."""
    rules = cell_rules_of(env, f"wrappers.{wrapper}")
    space = env.single_observation_space
    if not isinstance(space, spaces.Dict):
        raise UserError(
            f"wrappers.{wrapper} needs the tile map, but a wrapper before it has already encoded that. "
            f"Move {wrapper} earlier in wrappers=[...], or remove it."
        )
    if "controls" in space.spaces and wrapper != "crop":
        raise UserError(f"wrappers.{wrapper} would hide the targets. Move conditional_reward after it.")
    return rules, dict(space.spaces)


def whole_map_parts(env: VectorEnv, wrapper: str) -> tuple[Rules, dict[str, spaces.Space]]:
    rules, parts = level_parts(env, wrapper)
    if "map" not in parts:
        raise UserError(f"wrappers.{wrapper} needs the whole map, but crop comes before it. Remove crop.")
    return rules, parts
