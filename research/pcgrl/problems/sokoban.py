"""Push every crate onto a target."""

from collections.abc import Mapping
from dataclasses import dataclass
from itertools import pairwise
from typing import ClassVar

import numpy as np

from research.compute.kernels import kernel
from research.core.errors import UserError
from research.core.options import Count, Whole
from research.core.rows import Array
from research.pcgrl.likeness import Signature, moves_signature
from research.pcgrl.measures import count, count_regions, store, tile_set
from research.pcgrl.problem import (
    ForkDefaults,
    Goal,
    SolverPower,
    SolverProblem,
    Verdict,
    between,
    exactly,
    maximise,
    minimise,
    unrewarded,
)
from research.pcgrl.routes import pushing
from research.pcgrl.sokoban.pulling import pulled
from research.pcgrl.sokoban.puzzle import CRATES
from research.pcgrl.sokoban.solver import solve
from research.pcgrl.solvers import sokoban
from research.pcgrl.solvers.search import distance_to_win, make_workspace, solution_length

SOLID = tile_set(1)
PLAYER = tile_set(sokoban.PLAYER, sokoban.PLAYER_ON_TARGET)
CRATE = tile_set(sokoban.CRATE, sokoban.CRATE_ON_TARGET)
TARGET = tile_set(sokoban.TARGET, sokoban.CRATE_ON_TARGET, sokoban.PLAYER_ON_TARGET)


@kernel
def measure(level: Array, stats: Array, work: Array) -> bool:
    players = count(level, PLAYER)
    crates = count(level, CRATE)
    targets = count(level, TARGET)
    regions = count_regions(level, ~SOLID, work)
    to_win = level.size * (level.shape[0] + level.shape[1])
    length = 0
    if players == 1 and crates == targets > 0 and regions == 1:
        result = sokoban.solve(level, crates, work)
        to_win = distance_to_win(result)
        length = solution_length(result)
    store(stats, (players, crates, targets, regions, abs(crates - targets), to_win, length))
    return length > 0


def _signature_of(level: Array, route: list[tuple[int, int]]) -> Signature:
    crates = {(x, y) for y, x in np.argwhere(np.isin(level, CRATES)).tolist()}
    pushes = []
    for (from_x, from_y), (x, y) in pairwise(route):
        pushes.append((x, y) in crates)
        if pushes[-1]:
            crates.remove((x, y))
            crates.add((2 * x - from_x, 2 * y - from_y))
    return moves_signature(route, pushes) if pushes else []


@dataclass(frozen=True)
class Warehouse(SolverProblem):
    """What sokoban and sokoban_ctrl share.

    Statistics and rewards come from the reference's solver, and all that a person is told from `solve`.
    """

    solver_power: SolverPower = 5000

    tiles: ClassVar = {"empty": 0.45, "solid": 0.4, "player": 0.05, "crate": 0.05, "target": 0.05}
    size = (5, 5)
    crop_size = 10
    landmarks = ("player", "crate", "target")
    unique_tiles = ("player",)
    layouts: ClassVar = SolverProblem.layouts | {"pulled": pulled}
    least_distance = 0.5
    moves = "push"
    of_the_route = ("dist-win", "sol-length")
    measure = staticmethod(measure)
    survey = staticmethod(pushing.survey)

    def as_played(self) -> "Warehouse":
        return PlayedSokoban(self.solver_power)

    def bounds(self, width: int, height: int) -> dict[str, tuple[float, float]]:
        cells = width * height
        return super().bounds(width, height) | {
            "player": (1, cells),
            "crate": (1, max(2, cells / 2 - max(width, height))),
            "regions": (0, cells / 2),
            "dist-win": (0, cells * (width + height)),
            "sol-length": (0, 8 * cells / 5),  # 40 at 5x5.
        }

    def verdict(self, level: Array, playable: bool) -> Verdict:
        return solve(level)

    def solution(self, level: Array) -> list[tuple[int, int]]:
        return solve(level).route

    def meanings(self) -> dict[str, str]:
        return super().meanings() | {
            "player": "How many players there are.",
            "crate": "How many crates there are.",
            "target": "How many targets there are.",
            "regions": "How many separate areas the walls leave.",
            "ratio": "By how many the crates and the targets differ.",
            "dist-win": "How far the crates are from the targets when the solver ends.",
            "sol-length": "The moves of the shortest solution that the solver finds.",
        }

    def shown(self, level: Array, stats: Mapping[str, int], verdict: Verdict) -> dict[str, int | None]:
        shown = super().shown(level, stats, verdict)
        return shown | {"dist-win": 0} if verdict.playable and "dist-win" in shown else shown

    def signature(self, level: Array) -> Signature:
        """The walks and pushes of the reference's solution, by which the PCG Benchmark compares levels."""
        return _signature_of(level, self.trace(level).positions)

    def survey_entries(self, width: int, height: int) -> int:
        if width * height > pushing.MAX_CELLS:
            raise UserError(
                f"wrappers.level_features.routes follows crates on up to {pushing.MAX_CELLS:,} cells, "
                f"and this map is {width}x{height}. Make it smaller."
            )
        return pushing.ENTRIES

    def workspace(self, width: int, height: int) -> Array:
        return make_workspace(width * height, self.solver_power, sokoban.widest_node(width * height))


@dataclass(frozen=True)
class Sokoban(Warehouse):
    max_crates: Count = 3
    min_solution: Whole = 18

    unreported = ("ratio",)

    def goals(self) -> dict[str, Goal]:
        return {
            "player": exactly(1, weight=3),
            "crate": between(1, self.max_crates, weight=2),
            "target": between(1, self.max_crates, weight=2),
            "regions": exactly(1, weight=5),
            "ratio": minimise(weight=2),
            "dist-win": minimise(weight=0),
            "sol-length": maximise(weight=1),
        }

    def success(self, stats: Mapping[str, Array], start: Mapping[str, Array]) -> Array:
        return stats["sol-length"] >= self.min_solution


@dataclass(frozen=True)
class PlayedSokoban(Sokoban):
    """Sokoban as people know it, in which crates and the player may begin on targets."""

    tiles: ClassVar = Warehouse.tiles | {"crate-on-target": 0.0, "player-on-target": 0.0}

    @property
    def title(self) -> str:
        return "Sokoban"

    def signature(self, level: Array) -> Signature:
        return _signature_of(level, self.solution(level))


@dataclass(frozen=True)
class SokobanCtrl(ForkDefaults, Warehouse):
    """control-pcgrl's sokoban."""

    solver_power: SolverPower = 10_000

    grids = (("sol-length",), ("crate", "sol-length"))

    def goals(self) -> dict[str, Goal]:
        return {
            "player": exactly(1, weight=3),
            "crate": between(2, 2, weight=1),
            "target": unrewarded(),
            "regions": exactly(1, weight=5),
            "ratio": exactly(0, weight=2),
            "dist-win": exactly(0, weight=0),
            "sol-length": exactly(20, weight=1),
        }
