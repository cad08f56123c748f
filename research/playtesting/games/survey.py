"""All the paths through one level, laid over a grid of places."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from math import ceil

import numpy as np
from scipy.ndimage import maximum_filter1d, minimum_filter1d
from scipy.spatial import KDTree

from research.core.rows import Array
from research.playtesting.games.trails import Ending, Path, Role, Trail

# Where steps are short, the policy's range is still cut into no more cells than these along an axis.
MOST_CELLS = 64
# A move of more cells than these is a teleport or a restart.
LEAP_CELLS = 4
# An episode is taken to have fewer leaps than these, and to crawl below this share of its speed.
FEW_LEAPS = 5
CRAWL_SHARE = 1 / 8
# An agent is stuck if it has stayed within a box of so many cells, for as long as it takes to walk so many.
STUCK_BOX = 2
STUCK_WALK = 16
# A fall goes on for at least so many cells and steps, and so many times as far as all other paths reach.
FALL_CELLS = 10
FALL_FACTOR = 2
MOST_CLUSTERS = 40


@dataclass(frozen=True)
class Scale:
    """A game's sizes, in its own units."""

    # The side of a place.
    cell: float
    # How far an agent goes in a step at full speed.
    stride: float
    # Whether all positions are whole numbers, as on tiles.
    is_tiled: bool

    def steps_for(self, n_cells: int) -> int:
        """How long it takes to walk so many cells, and at least a step for each."""
        return ceil(n_cells * max(1, self.cell / self.stride))


def lengths_of(moves: Array) -> Array:
    """The length of each move along its longest axis, so that a diagonal step on tiles counts as one."""
    return np.abs(moves).max(axis=-1)


def scale_of(paths: Sequence[Path], cell: float | None) -> Scale:
    """Measures a game by its paths. A `cell` that is given stays."""
    moves = (lengths_of(np.diff(path.positions, axis=0)) for path in paths)
    strides = [_stride_of(lengths) for lengths in moves if lengths.any()]
    stride = float(np.median(strides)) if strides else 1.0
    positions = np.concatenate([path.positions for path in paths])
    is_tiled = not (positions % 1).any()
    if cell is None:
        # A median, since an agent that falls out of the level goes any distance.
        reach = np.median([np.ptp(path.positions, axis=0).max() for path in paths if len(path)])
        cell = float(f"{max(stride, reach / MOST_CELLS):.2g}")
        cell = max(1.0, cell // 1) if is_tiled else cell
    return Scale(cell, stride, is_tiled)


def _stride_of(lengths: Array) -> float:
    """One episode's full speed. A few leaps do not raise it, and a long crawl does not lower it."""
    lengths = np.sort(lengths[lengths > 0])
    fast = lengths[-FEW_LEAPS:][0]
    return float(np.quantile(lengths[lengths >= CRAWL_SHARE * fast], 0.9, method="lower"))


def _are_leaps(moves: Array, scale: Scale) -> Array:
    return lengths_of(moves) > LEAP_CELLS * max(scale.cell, scale.stride)


def without_restarts(path: Path, scale: Scale) -> Path:
    """Drops a first or last position that is of another episode, as in a game that restarts by itself."""
    leaps = _are_leaps(np.diff(path.positions, axis=0), scale)
    return path[int(leaps[0]) : len(path) - int(leaps[-1])] if len(leaps) > 1 else path


class Survey:
    """The paths through one level, end to end. A point is an index into its arrays."""

    def __init__(self, trails: Sequence[Trail], scale: Scale) -> None:
        self.trails = trails
        self.scale = scale
        self.level = trails[0].level
        paths = [trail.path for trail in trails]
        sizes = np.array([len(path) for path in paths])
        # By trail.
        self.lasts = sizes.cumsum() - 1
        self.firsts = self.lasts - sizes + 1
        # By point.
        self.trail_of = np.repeat(np.arange(len(trails)), sizes)
        self.positions = np.concatenate([path.positions for path in paths])
        self.steps = np.concatenate([path.steps for path in paths])
        self.slips = np.concatenate([path.slips for path in paths])
        self.rewards = np.concatenate([np.diff(path.totals, prepend=0) for path in paths])
        self.roles = np.array([trail.role for trail in trails])[self.trail_of]
        # Whether the agent walked there from the point before.
        self.is_walked = ~_are_leaps(np.diff(self.positions, axis=0, prepend=self.positions[:1]), scale)
        self.is_walked[self.firsts] = False
        cells = np.floor(self.positions / scale.cell + 0.5)
        self.places, self.place_of = np.unique(cells, axis=0, return_inverse=True)

    @cached_property
    def plane(self) -> list[int]:
        """The axes of the map: the one that there is, or the two along which the places spread most."""
        places = self.places[np.unique(self.place_of[~self.is_falling])]
        return sorted(np.argsort(-places.std(axis=0), kind="stable")[:2].tolist())

    @cached_property
    def is_stuck(self) -> Array:
        """Flags the points at which an agent that had been moving has hardly moved for a long time."""
        cell = self.scale.cell
        window = self.scale.steps_for(STUCK_WALK)
        trailing = {"size": window, "axis": 0, "origin": (window - 1) // 2}
        spread = maximum_filter1d(self.positions, **trailing) - minimum_filter1d(self.positions, **trailing)
        points = np.arange(len(self.positions))
        firsts = self.firsts[self.trail_of]
        is_away = lengths_of(self.positions - self.positions[firsts]) > STUCK_BOX * cell
        has_moved = np.maximum.accumulate(np.where(is_away, points, -1)) >= firsts
        return has_moved & (points - firsts >= window - 1) & (lengths_of(spread) <= STUCK_BOX * cell)

    @cached_property
    def is_falling(self) -> Array:
        """Flags the points of agents that go one way, unpaid, far beyond all others until time is up."""
        is_falling = np.zeros(len(self.positions), bool)
        for values in self.positions.T:
            runs = list(self._last_runs(values))
            is_running = np.zeros(len(values), bool)
            for run in runs:
                is_running[run] = True
            # Falls that began just before the end are too short to count as such.
            low, high = np.quantile(values[~is_running], [0.01, 0.99])
            far = max(FALL_FACTOR * (high - low), FALL_CELLS * self.scale.cell)
            for run in runs:
                if not low - far <= values[run[-1]] <= high + far:
                    is_falling[run] |= (values[run] < low) | (values[run] > high)
        return is_falling

    def trails_at(self, points: Array) -> Array:
        return np.unique(self.trail_of[points])

    def trails_by_place(self, points: Array) -> Array:
        """Counts for each place how many trails have one of the `points` in it."""
        visits = np.unique(self.place_of[points] * len(self.trails) + self.trail_of[points])
        return np.bincount(visits // len(self.trails), minlength=len(self.places))

    def clusters(self, points: Array, radius: int) -> Iterator[Array]:
        """Splits points into groups of a radius in cells, from the one with the most trails down."""
        left = points
        for _ in range(MOST_CLUSTERS):
            if not len(left):
                return
            counts = self.trails_by_place(left)
            used = np.flatnonzero(counts)
            around = KDTree(self.places[used]).query_ball_point(self.places[used], radius)
            members = used[max(around, key=lambda indices: counts[used[indices]].sum())]
            is_member = np.isin(self.place_of[left], members)
            yield left[is_member]
            left = left[~is_member]

    def places_of(self, role: Role) -> Array:
        return np.unique(self.place_of[(self.roles == role) & ~self.is_falling])

    def _last_runs(self, values: Array) -> Iterator[Array]:
        """Yields the points along which timed-out agents went only one way at the end, for no reward."""
        for trail, first, last in zip(self.trails, self.firsts.tolist(), self.lasts.tolist(), strict=True):
            ways = np.sign(np.diff(values[first : last + 1]))
            if trail.ending != Ending.TIMED_OUT or not ways[-1:].any():
                continue
            turns = np.flatnonzero(ways != ways[-1])
            run = np.arange(first + (turns[-1] + 2 if len(turns) else 1), last + 1)
            if len(run) >= FALL_CELLS and self.rewards[run].sum() <= 0:
                yield run
