"""Push every crate onto a target."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import ClassVar

from research.kernels import kernel
from research.options import Count, Whole
from research.pcgrl.measures import count, count_regions, store, tile_set
from research.pcgrl.problem import Goal, between, exactly, maximise, minimise
from research.pcgrl.solver_problem import SolverPower, SolverProblem
from research.pcgrl.solvers import sokoban
from research.pcgrl.solvers.search import distance_to_win, make_workspace, solution_length
from research.rows import Array

SOLID, PLAYER, CRATE, TARGET = (tile_set(tile) for tile in range(1, 5))


@kernel
def measure(level: Array, stats: Array, work: Array) -> bool:
    players, crates, targets = count(level, PLAYER), count(level, CRATE), count(level, TARGET)
    regions = count_regions(level, ~SOLID, work)
    to_win, length = level.size * (level.shape[0] + level.shape[1]), 0
    if players == 1 and crates == targets > 0 and regions == 1:
        result = sokoban.solve(level, crates, work)
        to_win, length = distance_to_win(result), solution_length(result)
    store(stats, (players, crates, targets, regions, abs(crates - targets), to_win, length))
    return length > 0


@dataclass(frozen=True)
class Warehouse(SolverProblem):
    """What sokoban and sokoban_ctrl share."""

    solver_power: SolverPower = 5000

    tiles: ClassVar = {"empty": 0.45, "solid": 0.4, "player": 0.05, "crate": 0.05, "target": 0.05}
    size = (5, 5)
    crop_size = 10
    landmarks = ("player", "crate", "target")
    unique_tiles = ("player",)
    measure = staticmethod(measure)

    def bounds(self, width: int, height: int) -> dict[str, tuple[float, float]]:
        cells = width * height
        return super().bounds(width, height) | {
            "player": (1, cells),
            "crate": (1, max(2, cells / 2 - max(width, height))),
            "regions": (0, cells / 2),
            "dist-win": (0, cells * (width + height)),
            "sol-length": (0, 8 * cells / 5),  # 40 at 5x5.
        }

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
