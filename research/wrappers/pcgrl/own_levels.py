"""Starts training episodes from the levels in a folder, each with a random patch in their style."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
from gymnasium.vector import VectorEnv

from research.core.contract import ResetResult, State, Wrapper, WrapperOptions
from research.core.errors import UserError, collected_warnings, warn_once
from research.core.options import Fraction, PathKind, Text, option
from research.core.reset_options import reset_slots, with_defaults
from research.core.rows import Array, Info
from research.pcgrl.level_files.reading import read_folder
from research.pcgrl.representations import Repairs
from research.pcgrl.rules import FREE, rules_of
from research.pcgrl.starts import numbers_needed, with_patches
from research.system.files import user_path
from research.wrappers.curriculum.task_box import EpisodeDraws

KEY = "wrappers.own_levels"


@dataclass(frozen=True)
class Options(WrapperOptions):
    folder: Text | None = option("The folder of level files", path=PathKind.OTHER)
    share: Fraction = option("The share of episodes that start from one of them")
    strength: Fraction = option("The share of such a level's cells that are replaced")

    def __post_init__(self) -> None:
        if not self.folder:
            raise UserError(f"{KEY} needs your levels. Add {KEY}.folder=FOLDER.")

    def wrap(self, env: VectorEnv) -> VectorEnv:
        return FolderLevels(env, self)


class FolderLevels(Wrapper):
    """A patch comes from any of the levels, moved sideways. Under `repair`, the episode drafts it."""

    learns = False

    def __init__(self, env: VectorEnv, options: Options) -> None:
        super().__init__(env)
        self._rules = rules_of(env, KEY)
        self._options = options
        self._draws = EpisodeDraws(self.num_envs, stream=2)
        self._maps = np.zeros((self.num_envs, self._rules.height, self._rules.width), np.int8)
        self._pins = np.full(self._maps.shape, FREE, np.int8)

    def reset(self, *, seed: int | None = None, options: Info | None = None) -> ResetResult:
        levels, outlines = self._library
        slots = reset_slots(options, self.num_envs)
        self._draws.begin_episodes(slots, seed)
        slots = slots[self._draws.uniform(slots, 1)[:, 0] < self._options.share]
        chosen = (self._draws.uniform(slots, 1)[:, 0] * len(levels)).astype(int)
        patches = self._patch_sources(slots)
        numbers = self._draws.uniform(slots, numbers_needed(levels[0].size))
        self._maps[slots] = with_patches(levels[chosen], patches, self._options.strength, numbers)
        self._pins[slots] = outlines[chosen]

        has_map, has_pins = np.zeros((2, self.num_envs), bool)
        has_map[slots] = True
        has_pins[slots] = (self._pins[slots] != FREE).any(axis=(1, 2))
        starts = {"map": self._maps, "_map": has_map, "pins": self._pins, "_pins": has_pins}
        return self.env.reset(seed=seed, options=with_defaults(options, starts))

    def for_evaluation(self) -> VectorEnv:
        return self.env

    def check_for_training(self) -> None:
        _ = self._library

    def get_state(self) -> State:
        return self._draws.get_state()

    def set_state(self, state: State) -> None:
        self._draws.set_state(state)

    def _patch_sources(self, slots: Array) -> Array:
        """For each slot, the map that its patch is taken from."""
        levels, width = self._library[0], self._rules.width
        if isinstance(self._rules.representation, Repairs):
            return np.full(self._maps[slots].shape, FREE, np.int8)
        sources, shifts = (self._draws.uniform(slots, 2) * (len(levels), width)).astype(int).T
        columns = (np.arange(width) + shifts[:, None]) % width
        return np.take_along_axis(levels[sources], columns[:, None], axis=2)

    @cached_property
    def _library(self) -> tuple[Array, Array]:
        """The levels, and the pins around those that are smaller than the map.

        They are read only for training, so that a trained run plays without the folder.
        """
        rules = self._rules
        with collected_warnings() as warnings:
            found = read_folder(user_path(str(self._options.folder)), rules.tiles)
        # The folder is read for the check, and again for the run.
        for warning in warnings:
            warn_once(warning)
        levels = np.full((len(found), rules.height, rules.width), rules.wall, np.uint8)
        outlines = levels.astype(np.int8)
        for number, (name, level) in enumerate(found.items()):
            height, width = level.shape
            if height > rules.height or width > rules.width:
                rows, columns = np.max([other.shape for other in found.values()], axis=0)
                raise UserError(
                    f"{name} is {width}x{height}, and the map is {rules.width}x{rules.height}. "
                    f"All levels fit with env.width={columns} env.height={rows}."
                )
            levels[number, :height, :width] = level
            outlines[number, :height, :width] = FREE
        return levels, outlines
