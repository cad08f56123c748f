"""What a level design problem consists of."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field, replace
from math import inf
from typing import Annotated, ClassVar, Literal

import numpy as np
from pydantic import Field

from research.core.options import Count
from research.core.rows import Array
from research.pcgrl import layouts
from research.pcgrl.likeness import Signature, route_signature
from research.pcgrl.routes import walking
from research.pcgrl.solvers.search import BUDGET, Trace, read_trace

MAX_SIDE = 256
MAX_TILES = 63  # A set of tiles is one signed 64-bit integer.
SolverPower = Annotated[Count, Field(le=1_000_000)]


class Palette(tuple[str, ...]):
    """The names of a game file's tiles, with what level files and art have to know about them."""

    signs: tuple[str, ...]
    roles: tuple[str, ...]
    # By lock, its key.
    keys: dict[int, int]
    floor: int
    side_view: bool
    pits: bool


@dataclass(frozen=True)
class Verdict:
    """Whether a level can be finished. `playable` is None if the search gave up."""

    playable: bool | None
    # Why not or, of a playable level, which part of it is cut off.
    reason: str = ""
    # The cells (x, y) that the reason is about, and those on the way through a playable level.
    cells: list[tuple[int, int]] = field(default_factory=list)
    route: list[tuple[int, int]] = field(default_factory=list)
    # Whether no shorter route exists, as far as is known.
    is_shortest: bool = False


@dataclass(frozen=True)
class Goal:
    """The range from `low` to `high` that a statistic is rewarded, times `weight`, for coming closer to."""

    low: float
    high: float
    weight: float
    is_range: bool = True


def range_in_words(low: float, high: float) -> str:
    """A goal's range, as a person is told it."""
    if low == inf:
        return "the more the better"
    if high == -inf:
        return "the less the better"
    if high == inf:
        return "any" if low in (-inf, 0) else f"{low:g} or more"
    if low == -inf:
        return f"up to {high:g}"
    return f"{low:g}" if low == high else f"{low:g} to {high:g}"


def between(low: float, high: float, *, weight: float) -> Goal:
    return Goal(low, high, weight)


def exactly(value: float, *, weight: float) -> Goal:
    return Goal(value, value, weight, is_range=False)


def at_least(low: float, *, weight: float) -> Goal:
    return Goal(low, inf, weight)


def at_most(high: float, *, weight: float) -> Goal:
    return Goal(-inf, high, weight)


def maximise(*, weight: float) -> Goal:
    return exactly(inf, weight=weight)


def minimise(*, weight: float) -> Goal:
    return exactly(-inf, weight=weight)


def unrewarded() -> Goal:
    return Goal(-inf, inf, weight=0)


@dataclass(frozen=True)
class Problem(ABC):
    """A game's tiles, statistics and goals. The fields of a subclass are its `env.parameters`."""

    # Tile names in id order, each with its probability in a start map.
    tiles: ClassVar[dict[str, float]]
    # Width and height, unless the config gives others.
    size: ClassVar[tuple[int, int]]
    # A kernel `measure(level, stats, work)`. It writes the statistics into `stats` in the order of `goals`,
    # may use `work` as it likes, and returns whether the level is playable.
    measure: ClassVar[Callable[..., bool]]

    # The tile that surrounds the map in crops and pictures.
    border: ClassVar[str] = "solid"
    # The side of the window that `crop` shows by default.
    crop_size: ClassVar[int] = 28
    min_height: ClassVar[int] = 1
    # For `level_features`: the tiles that cannot be walked through, and those whose position matters.
    obstacles: ClassVar[tuple[str, ...]] = ("solid",)
    landmarks: ClassVar[tuple[str, ...]] = ()
    # The tiles of which a playable level never holds two. Pins that do are refused.
    unique_tiles: ClassVar[tuple[str, ...]] = ()
    # The problem's further entries in `level_features`. The kernel `describe(level, stats, x, y, out, work)`
    # writes one into `out` for each name, as seen from the cell (x, y).
    feature_names: ClassVar[tuple[str, ...]] = ()
    describe: ClassVar[Callable[..., None]]
    # The kernel behind `level_features.routes`, as `research.pcgrl.routes` describes it.
    survey: ClassVar[Callable[..., None]] = staticmethod(walking.survey)
    # What `env.layout` chooses from, as `research.pcgrl.layouts` describes them.
    layouts: ClassVar[dict[str, Callable[..., None]]] = {"rooms": layouts.rooms, "rock": layouts.rock}
    # Two levels are alike if their signatures are nearer than this or, with `compares_tiles`, if they differ
    # in a smaller share of their cells. Levels without a signature are always compared by their cells.
    least_distance: ClassVar[float] = 0.4
    compares_tiles: ClassVar[bool] = False
    # How the designer's page plays a level with the arrow keys: by walking to each landmark in turn or,
    # without landmarks, to the end of the solution; by pushing each `crate` onto a `target`; by the rules of
    # a game file; or not at all.
    moves: ClassVar[Literal["walk", "push", "game"] | None] = None
    # Statistics that count toward the reward but are left out of reports.
    unreported: ClassVar[tuple[str, ...]] = ()
    # Those that hold only a placeholder while a level has no route.
    of_the_route: ClassVar[tuple[str, ...]] = ()
    # What the environment's options default to.
    change_percentage: ClassVar[float] = 0.2
    random_tile: ClassVar[bool] = True
    warp: ClassVar[bool] = False
    # The statistics over which control is evaluated, alone or in pairs, and the lowest targets above 1.
    grids: ClassVar[tuple[tuple[str, ...], ...]] = ()
    grid_starts: ClassVar[dict[str, int]] = {}

    @property
    def title(self) -> str:
        """What the designer's page calls the game."""
        return type(self).__name__

    @property
    def palette(self) -> tuple[str, ...]:
        """The tiles' names, in the order of their ids."""
        return tuple(self.tiles)

    @abstractmethod
    def goals(self) -> dict[str, Goal]:
        """Every statistic by name, with its goal."""

    def resized(self, width: int, height: int) -> "Problem":
        """The problem for maps of this size. Only a game file's goals depend on it."""
        return self

    def as_played(self) -> "Problem":
        """The problem with every tile that people's levels can hold, such as a crate on its target."""
        return self

    def success(self, stats: Mapping[str, Array], start: Mapping[str, Array]) -> Array:
        """Which levels of a batch end their episode, given their present and starting statistics."""
        met = [(goal.low <= stats[name]) & (stats[name] <= goal.high) for name, goal in self.goals().items()]
        return np.logical_and.reduce(met)

    def bounds(self, width: int, height: int) -> dict[str, tuple[float, float]]:
        """The targets that each statistic can be given."""
        return dict.fromkeys(self.goals(), (0, width * height))

    def targets(self, width: int, height: int) -> dict[str, Goal]:
        """The static targets of `conditional_reward`: the goals, with a bound in place of infinity."""
        goals = self.goals()
        for name, (lowest, highest) in self.bounds(width, height).items():
            if goals[name].low in (inf, -inf) and not goals[name].is_range:
                end = highest if goals[name].low == inf else lowest
                goals[name] = replace(goals[name], low=end, high=end)
        return goals

    def extended(self, measure_slots: Callable[..., None]) -> Callable[..., None]:
        """What measures a batch, given the kernel that does. A game file's subclass adds Python to it."""
        return measure_slots

    def solution(self, level: Array) -> list[tuple[int, int]]:
        """The cells (x, y) on the way through a playable level."""
        return []

    def verdict(self, level: Array, playable: bool) -> Verdict:
        """What a person is told about a level, of which `measure` has said whether it is `playable`."""
        return Verdict(playable, route=self.solution(level) if playable else [])

    def meanings(self) -> dict[str, str]:
        """What each statistic is, in a sentence for a person."""
        return {name: f"How many cells hold the tile {name}." for name in self.palette}

    def shown(self, level: Array, stats: Mapping[str, int], verdict: Verdict) -> dict[str, int | None]:
        """A level's statistics as a person is shown them, with None in place of a placeholder."""
        unmeasured = () if verdict.playable else self.of_the_route
        return {name: None if name in unmeasured else value for name, value in stats.items()}

    def signature(self, level: Array) -> Signature:
        """What a player would remember of a playable level, as a sequence of whole numbers."""
        return route_signature(self.solution(level), level.shape[1], level.shape[0])

    def survey_entries(self, width: int, height: int) -> int:
        """How many entries `survey` writes for each cell."""
        return walking.entries_for(len(self.landmarks))

    def draws_density(self) -> bool:
        """Whether each start map mixes the first two tiles in a ratio of its own."""
        return False

    def workspace(self, width: int, height: int) -> Array:
        """The `work` of `measure`, which must be an array. Each thread gets one, once."""
        return np.zeros(2 * width * height, np.int32)


class ForkDefaults:
    """What control-pcgrl changes in each of its problems."""

    change_percentage: ClassVar[float] = 1.0
    random_tile: ClassVar[bool] = False
    warp: ClassVar[bool] = True


def zigzag_length(width: int, height: int) -> int:
    """control-pcgrl's bound on the length of a path."""
    return (width + 1) // 2 * height + height // 2


@dataclass(frozen=True)
class SolverProblem(Problem):
    """A problem whose statistics come from playing the level."""

    def trace(self, level: Array) -> Trace:
        """What the solver does on a level. It has no stages if the level is not fit to be played."""
        return self.attempt(level)[1]

    def attempt(self, level: Array) -> tuple[bool | None, Trace]:
        """Whether the solver wins a level, or None if every stage ran out of its budget, and what it did."""
        work = self.workspace(level.shape[1], level.shape[0])
        has_won = self.measure(level, np.zeros(len(self.goals()), np.int32), work)
        trace = read_trace(level, work)
        gave_up = not has_won and min(trace.pops, default=0) == work[2 * level.size + BUDGET]
        return None if gave_up else has_won, trace

    def shown(self, level: Array, stats: Mapping[str, int], verdict: Verdict) -> dict[str, int | None]:
        """The solver's figures count only if it has won, for which it needs a level of one region."""
        shown = super().shown(level, stats, Verdict(verdict.playable and not verdict.reason))
        if "sol-length" in stats and verdict.playable:
            shown["sol-length"] = len(verdict.route) - 1
        return shown

    def solution(self, level: Array) -> list[tuple[int, int]]:
        return self.trace(level).positions
