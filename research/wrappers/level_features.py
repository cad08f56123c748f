"""Describes the present level in a short vector, from which a small network learns quickly.

It never scores candidate actions. docs/wrappers.md lists the entries.
"""

from dataclasses import dataclass
from typing import Annotated

import numpy as np
from gymnasium import spaces
from gymnasium.vector import VectorEnv
from pydantic import Field

from research.contract import Array, Observations
from research.kernels import kernel
from research.options import Count, option
from research.wrappers import path_features
from research.wrappers.encoder import Encoder, level_parts_with_cursor

PER_STAT = 4
PER_LANDMARK = 5
LIMIT = 8.0


@dataclass(frozen=True)
class Options:
    window: Annotated[Count, Field(le=63)] = option("Side of the passability window around the cursor")
    paths: bool = option("Add how the cursor's neighbours lie to the regions, the walls and the longest path")

    def wrap(self, env: VectorEnv) -> VectorEnv:
        return LevelFeatures(env, self)


@kernel
def _centred(position: int, side: int) -> float:
    return (2 * position + 1) / side - 1


@kernel
def _describe_window(level: Array, x: int, y: int, side: int, passable: int, border: int, out: Array) -> None:
    height, width = level.shape
    for row in range(side):
        for column in range(side):
            at_x, at_y = x - side // 2 + column, y - side // 2 + row
            tile = level[at_y, at_x] if 0 <= at_x < width and 0 <= at_y < height else border
            out[row * side + column] = (passable >> tile) & 1


@kernel
def _describe_stats(stats: Array, ranges: Array, scale: int, out: Array) -> None:
    for stat, value in enumerate(stats):
        low, high = ranges[stat, 0], ranges[stat, 1]
        out[PER_STAT * stat] = value < low
        out[PER_STAT * stat + 1] = low <= value <= high
        out[PER_STAT * stat + 2] = value > high
        out[PER_STAT * stat + 3] = min(max(value / scale, -LIMIT), LIMIT)


@kernel
def _describe_landmark(level: Array, x: int, y: int, tile: int, out: Array) -> None:
    height, width = level.shape
    cells = level.flat
    for cell in range(level.size):
        if cells[cell] == tile:
            at_y, at_x = divmod(cell, width)
            out[0], out[1] = _centred(at_x, width), _centred(at_y, height)
            out[2], out[3] = (at_x - x) / width, (at_y - y) / height
            out[4] = 2 * (abs(at_x - x) + abs(at_y - y)) / (width + height)
            return


@kernel
def _describe(
    levels: Array,
    cursors: Array,
    stats: Array,
    layout: tuple[int, int, int, int],
    ranges: Array,
    landmarks: Array,
    slots: Array,
    out: Array,
) -> None:
    side, n_tiles, passable, border = layout
    _, height, width = levels.shape
    for slot in slots:
        level, x, y, row = levels[slot], cursors[slot, 0], cursors[slot, 1], out[slot]
        row[:] = 0
        _describe_window(level, x, y, side, passable, border, row)
        at = side * side
        row[at + level[y, x]] = 1
        at += n_tiles
        row[at], row[at + 1] = _centred(x, width), _centred(y, height)
        at += 2
        _describe_stats(stats[slot], ranges, width + height, row[at:])
        at += PER_STAT * len(ranges)
        for tile in landmarks:
            _describe_landmark(level, x, y, tile, row[at:])
            at += PER_LANDMARK


class LevelFeatures(Encoder):
    def __init__(self, env: VectorEnv, options: Options) -> None:
        rules, _ = level_parts_with_cursor(env, "level_features")
        n_tiles, passable = len(rules.tiles), ~rules.tile_set(rules.problem.obstacles)
        self._layout = (options.window, n_tiles, int(passable), rules.border)
        self._ranges = np.array([(goal.low, goal.high) for goal in rules.goals.values()], np.float64)
        self._landmarks = np.array([rules.tiles.index(name) for name in rules.problem.landmarks], np.int64)
        size = options.window**2 + n_tiles + 2
        size += PER_STAT * len(self._ranges) + PER_LANDMARK * len(self._landmarks)
        self._paths = None
        if options.paths:
            self._paths = path_features.PathFeatures(env.num_envs, rules.width * rules.height, passable)
            size += path_features.SIZE
        super().__init__(env, spaces.Box(-LIMIT, LIMIT, (size,), np.float32))

    def encode(self, observations: Observations, slots: Array, out: Array) -> Observations:
        levels, cursors, stats = observations["map"], observations["cursor"], observations["stats"]
        _describe(levels, cursors, stats, self._layout, self._ranges, self._landmarks, slots, out)
        if self._paths is not None:
            self._paths.describe(levels, cursors, slots, out)
        return out
