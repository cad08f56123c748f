"""Finds narrow gaps in walls, from paths alone.

A gap is a small patch without which the ground around it falls into two broad sides. What keeps those apart
has to be a wall, and not just ground that nobody tried: many agents have come up to it, and were stopped.
"""

from collections import Counter, defaultdict
from dataclasses import dataclass
from functools import cache
from itertools import product
from typing import TypeAlias

import numpy as np
from scipy.spatial.distance import cdist

from research.core.rows import Array
from research.playtesting.games.survey import Survey, lengths_of
from research.playtesting.games.trails import Ending, Role

Cell: TypeAlias = tuple[int, int]

# The patch reaches this far from its middle cell, and the sides this much farther.
NARROW, WIDE = 1, 3
SIDE_DEPTH = 4
# The least cells of the larger side and of the smaller. A corridor has fewer.
BROAD, BROAD_ENOUGH = 20, 12
# At a wall, three quarters of the cells were reached by so many episodes.
WALL_VISITS = 3
MOST_MEASURED = 60
# Open ground has at least so many cells, and most of those at its edge were reached by one episode only.
OPEN_CELLS = 60
_BESIDE = ((1, 0), (-1, 0), (0, 1), (0, -1))


@dataclass(frozen=True)
class Gap:
    # For each crossing, its point nearest to the middle.
    points: Array
    # How far apart the paths through it are at most, in cells.
    width: float
    # In cells, or None if it is the only way.
    way_round: int | None
    # If it is the only way: how many cells lie behind it, and whether they have no end.
    n_behind: int
    leads_out: bool


def find_gaps(survey: Survey) -> list[Gap]:
    """Finds the narrow gaps, and any wider ones that lead out into the open."""
    if len(survey.plane) < 2:
        return []
    gaps: list[Gap] = []
    # A thin wall may run through the cells of one grid, and then it runs between those of the other.
    grids = [_Ground(survey, shift) for shift in ((0.5,) if survey.scale.is_tiled else (0.5, 0))]
    for reach, ground in product((NARROW, WIDE), grids):
        for cell in ground.candidates(reach):
            known = (ground.scaled[gap.points[0]] for gap in gaps)
            if any(lengths_of(place - cell) <= reach + SIDE_DEPTH for place in known):
                continue
            if (gap := ground.gap_at(cell, reach)) and (reach == NARROW or gap.leads_out):
                gaps.append(gap)
    return gaps


@cache
def _square(reach: int) -> list[Cell]:
    return list(product(range(-reach, reach + 1), repeat=2))  # type: ignore[arg-type]


def _edge_of(part: set[Cell], beyond: set[Cell] | None = None) -> list[Cell]:
    """The cells at a part's edge: all of them, or those where it meets `beyond`."""
    outside = {(x, y): {(x + dx, y + dy) for dx, dy in _BESIDE} - part for x, y in part}
    return [cell for cell, cells in outside.items() if (cells if beyond is None else cells & beyond)]


class _Ground:
    """The cells of the map that agents reached, and the moves that they made between them."""

    def __init__(self, survey: Survey, shift: float) -> None:
        self._survey = survey
        self.scaled = survey.positions[:, survey.plane] / survey.scale.cell + shift
        cells, self._cell_of = np.unique(np.floor(self.scaled).astype(int), axis=0, return_inverse=True)
        self._cells: list[Cell] = [(x, y) for x, y in cells.tolist()]
        self._index = {cell: index for index, cell in enumerate(self._cells)}

        self._links: dict[Cell, set[Cell]] = defaultdict(set)
        moves = np.flatnonzero(survey.is_walked & ~survey.is_falling)
        pairs = np.unique(self._cell_of[moves - 1] * len(cells) + self._cell_of[moves])
        for one, other in zip(*np.divmod(pairs, len(cells)), strict=True):
            self._links[self._cells[one]].add(self._cells[other])
            self._links[self._cells[other]].add(self._cells[one])

        is_short = (
            lengths_of(self.scaled[moves] - self.scaled[moves - 1]) * survey.scale.cell
            < survey.scale.stride / 2
        )
        self._halts = {self._cells[index] for index in np.unique(self._cell_of[moves[is_short]]).tolist()}

        # The policy keeps to its route in the open too, so its visits are no sign of a wall.
        roaming = np.flatnonzero(survey.roles != Role.POLICY)
        visits = np.unique(self._cell_of[roaming] * len(survey.trails) + survey.trail_of[roaming])
        counts = np.bincount(visits // len(survey.trails), minlength=len(cells))
        self._visits = dict(zip(self._cells, counts.tolist(), strict=True))
        ends = [
            last
            for trail, last in zip(survey.trails, survey.lasts, strict=True)
            if trail.ending != Ending.TIMED_OUT
        ]
        self._ends = Counter(self._cells[index] for index in self._cell_of[ends].tolist())

    def candidates(self, reach: int) -> list[Cell]:
        """Lists cells near what may be a wall. Patches of a longer reach can lie farther apart."""
        links = self._links
        at_walls = [
            (x, y)
            for (x, y), linked in links.items()
            if self._visits[x, y] >= WALL_VISITS
            and any(
                beside not in linked and linked.isdisjoint(links.get(beside, ()))
                for beside in ((x + dx, y + dy) for dx, dy in _BESIDE)
            )
        ]
        near_walls = {(x + dx, y + dy) for x, y in at_walls for dx, dy in _square(1)}
        return sorted((x, y) for x, y in near_walls & links.keys() if x % reach == y % reach == 0)

    def gap_at(self, middle: Cell, reach: int) -> Gap | None:
        x, y = middle
        patch = {(x + dx, y + dy) for dx, dy in _square(reach)}
        around = {(x + dx, y + dy) for dx, dy in _square(reach + SIDE_DEPTH)} - patch
        sides = self._sides(patch, around)
        if len(sides) < 2 or len(sides[0]) < BROAD or len(sides[1]) < BROAD_ENOUGH:
            return None
        if not any(len(side) >= BROAD and self._is_walled(side, around) for side in sides[:2]):
            return None
        # A pit or a goal keeps agents apart too.
        if sum(self._ends[x + dx, y + dy] for dx, dy in _square(reach + 1)) >= WALL_VISITS:
            return None
        crossings = self._crossings(patch, sides[0], sides[1])
        if not crossings:
            return None
        points, width = self._narrowest(crossings, np.add(middle, 0.5), reach)

        everywhere = self._links.keys() - patch
        parts = [self._spread(side, everywhere) for side in sides[:2]]
        if distances := [parts[0][cell] for cell in sides[1] if cell in parts[0]]:
            return Gap(points, width, min(distances) + 2 * SIDE_DEPTH, 0, leads_out=False)
        starts = [self._cells[index] for index in self._cell_of[self._survey.firsts].tolist()]
        behind = min(parts, key=lambda part: sum(start in part for start in starts))
        return Gap(points, width, None, len(behind), self._is_open(set(behind)))

    def _sides(self, patch: set[Cell], around: set[Cell]) -> list[set[Cell]]:
        """The separate parts of the ground `around` a patch that lead into it, from the largest down."""
        entrances = {other for cell in patch for other in self._links.get(cell, ())} & around
        sides = []
        while entrances:
            sides.append(set(self._spread({min(entrances)}, around)))
            entrances -= sides[-1]
        return sorted(sides, key=len, reverse=True)

    def _spread(self, sources: set[Cell], allowed: set[Cell]) -> dict[Cell, int]:
        """The allowed cells that can be reached from `sources`, each with its distance."""
        distances: dict[Cell, int] = {}
        front = sources
        distance = 0
        while front:
            distances |= dict.fromkeys(front, distance)
            reached = set().union(*(self._links[cell] for cell in front)) & allowed
            front = {cell for cell in reached if cell not in distances}
            distance += 1
        return distances

    def _is_walled(self, side: set[Cell], around: set[Cell]) -> bool:
        edge = _edge_of(side, around)
        if not edge or np.quantile([self._visits[cell] for cell in edge], 0.25) < WALL_VISITS:
            return False
        # In the air above a jump's reach, many come close too, but nobody is stopped.
        return 2 * len(self._halts.intersection(edge)) >= len(edge)

    def _is_open(self, part: set[Cell]) -> bool:
        return len(part) >= OPEN_CELLS and np.median([self._visits[cell] for cell in _edge_of(part)]) <= 1

    def _crossings(self, patch: set[Cell], one: set[Cell], other: set[Cell]) -> list[tuple[int, int]]:
        """The points on either side of each walk through the patch."""
        in_patch, elsewhere = 0, 2
        labels = np.full(len(self._cells), elsewhere)
        for label, cells in ((in_patch, patch), (-1, one), (1, other)):
            labels[[self._index[cell] for cell in cells if cell in self._index]] = label
        sides = labels[self._cell_of]
        points = np.flatnonzero(sides != in_patch)
        breaks = np.cumsum(~self._survey.is_walked)[points]
        is_crossing = (sides[points[1:]] * sides[points[:-1]] == -1) & (breaks[1:] == breaks[:-1])
        return list(zip(points[:-1][is_crossing].tolist(), points[1:][is_crossing].tolist(), strict=True))

    def _narrowest(self, crossings: list[tuple[int, int]], middle: Array, reach: int) -> tuple[Array, float]:
        """Finds the smallest circle that all crossings touch. Returns their points there, and its width."""
        offsets = np.linspace(-reach - 0.5, reach + 0.5, 25)
        centres = middle + np.array(list(product(offsets, offsets)))
        radii = np.zeros(len(centres))
        # The latest are the explorer's, which vary most.
        for first, last in crossings[-MOST_MEASURED:]:
            track = self.scaled[first : last + 1]
            between = np.linspace(track[:-1], track[1:], 8).reshape(-1, 2)
            radii = np.maximum(radii, cdist(centres, between).min(axis=1))
        centre = centres[radii.argmin()]
        nearest = [
            first + lengths_of(self.scaled[first : last + 1] - centre).argmin() for first, last in crossings
        ]
        return np.array(nearest), 2 * float(radii.min())
