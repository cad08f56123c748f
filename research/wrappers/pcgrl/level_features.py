"""Describes the present level, as seen from the cursor or from every cell, for a small network.

It never scores candidate actions. docs/wrappers.md lists the entries.
"""

from dataclasses import dataclass
from typing import Annotated

import numpy as np
from gymnasium import spaces
from gymnasium.vector import VectorEnv
from pydantic import Field

from research.contract import WrapperOptions
from research.kernels import kernel
from research.options import Count, option
from research.pcgrl.solvers.grid import STEP_X, STEP_Y
from research.rows import Array, Observations
from research.wrappers.pcgrl import path_features
from research.wrappers.pcgrl.encoder import Encoder, every_cell, whole_map_parts
from research.wrappers.pcgrl.own_features import OwnFeatures
from research.wrappers.pcgrl.route_features import RouteFeatures

PER_STAT = 4
PER_LANDMARK = 5
BUDGET_ENTRIES = 2
POSITION_ENTRIES = 2
LIMIT = 8.0
# The budget of changes is told apart up to this share of the cells, which is the published one.
BUDGET_SHARE = 0.2


@dataclass(frozen=True)
class Options(WrapperOptions):
    window: Annotated[Count, Field(le=63)] = option("Side of the passability window around the cell")
    paths: bool = option("Add how the cell lies to the regions, the walls and the longest path")
    budget: bool = option("Add how many changes are left")
    routes: bool = option("Add how far the cell is from each landmark, by the game's own moves")
    neighbours: bool = option("Add how many of the four neighbours hold each tile")
    positions: bool = option(
        "Show where the cell and the landmarks are. Without that and a window, no side can be favoured"
    )

    def wrap(self, env: VectorEnv) -> VectorEnv:
        return LevelFeatures(env, self)


@kernel
def _centred(position: int, side: int) -> float:
    return (2 * position + 1) / side - 1


@kernel
def _describe_stats(stats: Array, ranges: Array, scale: int, out: Array) -> int:
    for stat in range(len(stats)):
        value, low, high, at = stats[stat], ranges[stat, 0], ranges[stat, 1], PER_STAT * stat
        out[at], out[at + 1], out[at + 2] = value < low, (low <= value) & (value <= high), value > high
        out[at + 3] = min(max(value / scale, -LIMIT), LIMIT)
    return PER_STAT * len(stats)


@kernel
def _describe_budget(left: int, n_cells: int, out: Array, at: int) -> int:
    horizon = max(int(BUDGET_SHARE * n_cells), 1)
    out[at], out[at + 1] = min(left, horizon) / horizon, 1 / min(max(left, 1), horizon)
    return at + BUDGET_ENTRIES


@kernel
def _describe_window(
    level: Array, x: int, y: int, side: int, passable: int, border: int, out: Array, at: int
) -> None:
    height, width = level.shape
    for row in range(side):
        for column in range(side):
            at_x, at_y = x - side // 2 + column, y - side // 2 + row
            tile = level[at_y, at_x] if 0 <= at_x < width and 0 <= at_y < height else border
            out[at + row * side + column] = (passable >> tile) & 1


@kernel
def _find(level: Array, tile: int) -> int:
    """The first cell that holds `tile`, or -1."""
    cells, first = level.flat, np.int32(level.size)
    for cell in range(level.size):  # Without a way out, the loop is vectorised.
        first = min(first, np.int32(cell if cells[cell] == tile else level.size))
    return int(first) if first < level.size else -1


@kernel
def _describe_landmark(level: Array, x: int, y: int, cell: int, out: Array, at: int) -> None:
    height, width = level.shape
    at_y, at_x = divmod(cell, width)
    out[at], out[at + 1] = _centred(at_x, width), _centred(at_y, height)
    out[at + 2], out[at + 3] = (at_x - x) / width, (at_y - y) / height
    out[at + 4] = 2 * (abs(at_x - x) + abs(at_y - y)) / (width + height)


@kernel
def _describe(
    observed: tuple[Array, Array, Array],
    places: Array,
    layout: tuple[int, int, int, int, bool, bool],
    ranges: Array,
    landmarks: Array,
    slots: Array,
    out: Array,
) -> None:
    levels, stats, changes_left = observed
    side, n_tiles, passable, border, budget, positions = layout
    _, height, width = levels.shape
    found = np.empty_like(landmarks)
    for slot in slots:
        level, first = levels[slot], out[slot, 0]
        entries = out[slot].reshape(-1)
        for entry in range(len(entries)):
            entries[entry] = 0
        shared = _describe_stats(stats[slot], ranges, width + height, first)
        if budget:
            shared = _describe_budget(changes_left[slot, 0], level.size, first, shared)
        for landmark in range(len(landmarks)):
            found[landmark] = _find(level, landmarks[landmark])
        for place in range(places.shape[1]):
            x, y, row = places[slot, place, 0], places[slot, place, 1], out[slot, place]
            for entry in range(shared if place else 0):
                row[entry] = first[entry]
            window_at = shared
            if positions:
                row[shared], row[shared + 1] = _centred(x, width), _centred(y, height)
                window_at += POSITION_ENTRIES
            _describe_window(level, x, y, side, passable, border, row, window_at)
            for landmark in range(len(landmarks)):
                if found[landmark] >= 0:
                    at = window_at + side * side + PER_LANDMARK * landmark
                    _describe_landmark(level, x, y, found[landmark], row, at)
            row[len(row) - n_tiles + level[y, x]] = 1


@kernel
def _describe_neighbours(
    levels: Array, places: Array, border: int, slots: Array, out: Array, at: int
) -> None:
    _, height, width = levels.shape
    for slot in slots:
        for place in range(places.shape[1]):
            for side in range(len(STEP_X)):
                at_x, at_y = places[slot, place, 0] + STEP_X[side], places[slot, place, 1] + STEP_Y[side]
                tile = levels[slot, at_y, at_x] if 0 <= at_x < width and 0 <= at_y < height else border
                out[slot, place, at + tile] += 0.5


@kernel
def _describe_pins(
    levels: Array, pinned: Array, places: Array, landmarks: Array, slots: Array, out: Array, at: int
) -> None:
    """Whether the cell is pinned, and then whether the first of each landmark is."""
    for slot in slots:
        for place in range(places.shape[1]):
            out[slot, place, at] = pinned[slot, places[slot, place, 1], places[slot, place, 0]]
        for landmark in range(len(landmarks)):
            cell = _find(levels[slot], landmarks[landmark])
            if cell >= 0:
                out[slot, :, at + 1 + landmark] = pinned[slot].flat[cell]


class LevelFeatures(Encoder):
    def __init__(self, env: VectorEnv, options: Options) -> None:
        rules, parts = whole_map_parts(env, "level_features")
        n_tiles, n_stats = len(rules.tiles), len(rules.goals)
        passable, self._border, self._landmarks = rules.passable, rules.border, rules.landmarks
        self._layout = (options.window, n_tiles, passable, rules.border, options.budget, options.positions)
        self._ranges = np.array([(goal.low, goal.high) for goal in rules.goals.values()], np.float64)
        self._located = self._landmarks if options.positions else self._landmarks[:0]
        size = PER_STAT * n_stats + (BUDGET_ENTRIES if options.budget else 0)
        size += POSITION_ENTRIES if options.positions else 0
        size += options.window**2 + PER_LANDMARK * len(self._located)
        self._paths_at, self._paths = size, None
        if options.paths:
            self._paths = path_features.PathFeatures(env.num_envs, rules.width, rules.height, passable)
            size += len(path_features.NAMES)
        self._routes = None
        if options.routes:
            self._routes = RouteFeatures(rules, env.num_envs, size, LIMIT)
            size += self._routes.size
        self._neighbours_at = None
        if options.neighbours:
            self._neighbours_at, size = size, size + n_tiles
        self._pins_at = None
        if rules.show_pins:
            self._pins_at, size = size, size + 1 + len(self._landmarks)
        self._own = OwnFeatures(rules, size, LIMIT) if rules.problem.feature_names else None
        size += len(rules.problem.feature_names)
        cells = () if "cursor" in parts else (rules.height, rules.width)
        super().__init__(env, spaces.Box(-LIMIT, LIMIT, (*cells, size + n_tiles), np.float32))
        self._declare_last_channels_as_tile(n_tiles)
        self._every_cell = every_cell(self.num_envs, rules)

    def encode(self, observations: Observations, slots: Array, out: Array) -> Observations:
        places = observations["cursor"][:, None] if "cursor" in observations else self._every_cell
        rows = out.reshape(self.num_envs, -1, out.shape[-1])
        levels = observations["map"]
        observed = (levels, observations["stats"], observations["changes_left"])

        def describe(some: Array) -> None:
            _describe(observed, places, self._layout, self._ranges, self._located, some, rows)
            if self._paths is not None:
                self._paths.describe(levels, places, some, rows, self._paths_at)
            if self._routes is not None:
                self._routes.describe(observations, places, some, rows)
            if self._neighbours_at is not None:
                _describe_neighbours(levels, places, self._border, some, rows, self._neighbours_at)
            if self._pins_at is not None:
                pinned = observations["pinned"]
                _describe_pins(levels, pinned, places, self._landmarks, some, rows, self._pins_at)
            if self._own is not None:
                self._own.describe(observations, places, some, rows)

        self._share(describe, slots)
        return out
