"""Describes the present level, as seen from the cursor or from every cell, for a small network.

It never scores candidate actions. docs/wrappers.md lists the entries.
"""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Annotated

import numpy as np
from gymnasium import spaces
from gymnasium.vector import VectorEnv
from pydantic import Field

from research.compute.kernels import kernel, specialise
from research.core.contract import SlotWork, Stage, StepResult, WrapperOptions
from research.core.errors import UserError, warn_once
from research.core.options import Count, option
from research.core.rows import Array, Observations
from research.pcgrl.batch import LevelBatch
from research.pcgrl.rehearsal import SLOTS, faults_explained
from research.pcgrl.rules import Rules
from research.pcgrl.scoring import workspace_of
from research.pcgrl.solvers.search import STEP_X, STEP_Y
from research.system.machine import require_memory
from research.wrappers.pcgrl import path_features
from research.wrappers.pcgrl.encoder import Encoder, every_cell, whole_map_parts

describe: Callable[..., None]  # Bound to each problem's kernel by `specialise`.
survey: Callable[..., None]  # Bound to each problem's kernel by `specialise`.
PER_STAT = 4
PER_LANDMARK = 5
BUDGET_ENTRIES = 2
POSITION_ENTRIES = 2
LIMIT = 8.0
# The budget of changes is told apart up to this share of the cells, which is the published one.
BUDGET_SHARE = 0.2


def _describe_slots(
    levels: Array, stats: Array, places: Array, slots: Array, out: Array, start: int, stop: int, work: Array
) -> None:
    for slot in slots:
        for place in range(places.shape[1]):
            x, y = places[slot, place, 0], places[slot, place, 1]
            describe(levels[slot], stats[slot], x, y, out[slot, place, start:stop], work)  # noqa: F821


class ProblemFeatures:
    """The entries from `start` on that a problem adds by its kernel `describe`, clipped to `limit`."""

    def __init__(self, rules: Rules, start: int, limit: float) -> None:
        self._rules = rules
        self._limit = limit
        self._start = start
        self._stop = start + len(rules.problem.feature_names)
        self._label = f"{type(rules.problem).__name__}.describe"
        self._describe_slots = specialise(_describe_slots, "describe", rules.problem.describe)
        self._rehearse()

    def describe(self, observations: Observations, places: Array, slots: Array, out: Array) -> None:
        """Writes a row of `out` for each of a slot's `places`, which are cells (x, y)."""
        levels, stats, work = observations["map"], observations["stats"], workspace_of(self._rules)
        self._describe_slots(levels, stats, places, slots, out, self._start, self._stop, work)
        entries = out[slots, :, self._start : self._stop]
        if not (np.abs(entries) <= self._limit).all():
            out[slots, :, self._start : self._stop] = self._clipped(entries)

    def _clipped(self, entries: Array) -> Array:
        for name, values in zip(self._rules.problem.feature_names, entries.T, strict=True):
            if np.isnan(values).any():
                raise UserError(f"{self._label} gave NaN for {name}. Does it divide 0 by 0?")
            if np.abs(values).max() > self._limit:
                warn_once(
                    f"{self._label} gives values of {name} beyond -{self._limit:g} to {self._limit:g}, "
                    "which are clipped to that. Scale it down."
                )
        return entries.clip(-self._limit, self._limit)

    def _rehearse(self) -> None:
        """Tries the kernel at the corners, where a look at a neighbour leaves the map."""
        right, bottom = self._rules.width - 1, self._rules.height - 1
        corners = np.array([(0, 0), (right, 0), (0, bottom), (right, bottom)], np.int32)
        observations, _ = LevelBatch(self._rules, SLOTS).reset(seed=0)
        out = np.zeros((SLOTS, len(corners), self._stop), np.float32)
        with faults_explained(self._label):
            self.describe(observations, np.tile(corners, (SLOTS, 1, 1)), np.arange(SLOTS), out)


def _survey_slots(
    observed: tuple[Array, Array],
    tiles: tuple[Array, int],
    memory: tuple[Array, Array, Array],
    places: Array,
    slots: Array,
    out: Array,
    at: int,
    limit: float,
) -> None:
    (levels, stats), (landmarks, passable), (surveyed, surveys, work) = observed, tiles, memory
    cells = levels.reshape(surveyed.shape)
    for slot in slots:
        differences = np.uint8(0)
        for cell in range(len(cells[slot])):
            differences = np.uint8(differences | (cells[slot, cell] ^ surveyed[slot, cell]))
        if differences:
            surveyed[slot] = cells[slot]
            surveys[slot] = 0
            survey(levels[slot], stats[slot], landmarks, passable, surveys[slot], work)  # noqa: F821
        for place in range(places.shape[1]):
            cell = places[slot, place, 1] * levels.shape[2] + places[slot, place, 0]
            for entry in range(surveys.shape[2]):
                out[slot, place, at + entry] = min(max(surveys[slot, cell, entry], -limit), limit)


class RouteFeatures:
    """The entries from `start` on that come from a problem's `survey`, clipped to `limit`.

    A slot is surveyed again only when its map has changed.
    """

    def __init__(self, rules: Rules, n_slots: int, start: int, limit: float) -> None:
        n_cells = rules.width * rules.height
        self.size = rules.problem.survey_entries(rules.width, rules.height)
        needed = n_slots * n_cells * (1 + 4 * self.size)
        require_memory(needed, "wrappers.level_features.routes", "Lower vec.n_envs.")
        self._rules = rules
        self.start = start
        self._limit = limit
        self._tiles = (rules.landmarks, rules.passable)
        self._surveyed = np.full((n_slots, n_cells), 255, np.uint8)
        self._surveys = np.zeros((n_slots, n_cells, self.size), np.float32)
        self._survey_slots = specialise(_survey_slots, "survey", rules.problem.survey)

    def describe(self, observations: Observations, places: Array, slots: Array, out: Array) -> None:
        """Writes a row of `out` for each of a slot's `places`, which are cells (x, y)."""
        observed = (observations["map"], observations["stats"])
        memory = (self._surveyed, self._surveys, workspace_of(self._rules))
        self._survey_slots(observed, self._tiles, memory, places, slots, out, self.start, self._limit)


@dataclass(frozen=True)
class Options(WrapperOptions):
    window: Annotated[Count, Field(le=63)] = option("Side of the passability window around the cell")
    paths: bool = option("Add how the cell lies to the regions, the walls and the longest path")
    gaps: bool = option("With paths, add which regions lie two moves from the cell without touching it")
    budget: bool = option("Add how many changes are left")
    routes: bool = option("Add how far the cell is from each landmark, by the game's own moves")
    neighbours: bool = option("Add how many of the four neighbours hold each tile")
    positions: bool = option(
        "Show where the cell and the landmarks are. Without that and a window, no side can be favoured"
    )

    def __post_init__(self) -> None:
        if self.gaps and not self.paths:
            raise UserError("wrappers.level_features.gaps needs wrappers.level_features.paths=true.")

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
    """Writes whether the cell is pinned, and then whether the first of each landmark is."""
    for slot in slots:
        for place in range(places.shape[1]):
            out[slot, place, at] = pinned[slot, places[slot, place, 1], places[slot, place, 0]]
        for landmark in range(len(landmarks)):
            cell = _find(levels[slot], landmarks[landmark])
            if cell >= 0:
                out[slot, :, at + 1 + landmark] = pinned[slot].flat[cell]


class LevelFeatures(Encoder, Stage):
    def __init__(self, env: VectorEnv, options: Options) -> None:
        rules, parts = whole_map_parts(env, "level_features")
        n_tiles, n_stats = len(rules.tiles), len(rules.goals)
        passable = rules.passable
        self._border = rules.border
        self._landmarks = rules.landmarks
        self._layout = (options.window, n_tiles, passable, rules.border, options.budget, options.positions)
        self._ranges = np.array([(goal.low, goal.high) for goal in rules.goals.values()], np.float64)
        self._located = self._landmarks if options.positions else self._landmarks[:0]
        size = PER_STAT * n_stats + (BUDGET_ENTRIES if options.budget else 0)
        size += POSITION_ENTRIES if options.positions else 0
        size += options.window**2 + PER_LANDMARK * len(self._located)
        self._paths_at = size
        self.paths = None
        if options.paths:
            self.paths = path_features.PathFeatures(env.num_envs, rules.width, rules.height, passable)
            size += len(path_features.NAMES)
        self._gaps_at = None
        if options.gaps:
            self._gaps_at = size
            size += len(path_features.GAP_NAMES)
        self.routes = None
        if options.routes:
            self.routes = RouteFeatures(rules, env.num_envs, size, LIMIT)
            size += self.routes.size
        self._neighbours_at = None
        if options.neighbours:
            self._neighbours_at = size
            size += n_tiles
        self._pins_at = None
        if rules.show_pins:
            self._pins_at = size
            size += 1 + len(self._landmarks)
        self._problem_features = ProblemFeatures(rules, size, LIMIT) if rules.problem.feature_names else None
        size += len(rules.problem.feature_names)
        cells = () if "cursor" in parts else (rules.height, rules.width)
        super().__init__(env, spaces.Box(-LIMIT, LIMIT, (*cells, size + n_tiles), np.float32))
        self._declare_last_channels_as_tile(n_tiles)
        self.every_cell = every_cell(self.num_envs, rules)
        self._encoded_ahead: Array | None = None

    def begin_step(self, inputs: Observations) -> tuple[Observations, SlotWork]:
        self._encoded_ahead = out = self._fresh_rows()
        return out, lambda some: self.encode(inputs, self._all_slots[some], out)

    def step(self, actions: Array) -> StepResult:
        encoded, self._encoded_ahead = self._encoded_ahead, None
        if encoded is None:
            return super().step(actions)
        _, rewards, terminated, truncated, info = self.env.step(actions)
        return encoded, rewards, terminated, truncated, info

    def encode(self, observations: Observations, slots: Array, out: Array) -> Observations:
        places = observations["cursor"][:, None] if "cursor" in observations else self.every_cell
        rows = out.reshape(self.num_envs, -1, out.shape[-1])
        levels = observations["map"]
        observed = (levels, observations["stats"], observations["changes_left"])

        def describe(some: Array) -> None:
            _describe(observed, places, self._layout, self._ranges, self._located, some, rows)
            if self.paths is not None:
                self.paths.describe(levels, places, some, rows, self._paths_at)
                if self._gaps_at is not None:
                    self.paths.describe_gaps(places, some, rows, self._gaps_at)
            if self.routes is not None:
                self.routes.describe(observations, places, some, rows)
            if self._neighbours_at is not None:
                _describe_neighbours(levels, places, self._border, some, rows, self._neighbours_at)
            if self._pins_at is not None:
                pinned = observations["pinned"]
                _describe_pins(levels, pinned, places, self._landmarks, some, rows, self._pins_at)
            if self._problem_features is not None:
                self._problem_features.describe(observations, places, some, rows)

        self.share(describe, slots)
        return out
