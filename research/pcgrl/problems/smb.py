"""A side-scrolling platformer. As in the reference, pits and enemies are harmless."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import ClassVar

import numpy as np

from research.compute.kernels import kernel
from research.core.errors import UserError
from research.core.options import Whole
from research.core.rows import Array
from research.pcgrl.layouts import terrain
from research.pcgrl.measures import count, drop, store, tile_set
from research.pcgrl.problem import Goal, SolverProblem, Verdict, at_least, between, exactly
from research.pcgrl.solvers import smb
from research.pcgrl.solvers.search import distance_to_win, make_workspace

EMPTY = tile_set(0)
ENEMY = tile_set(2)
FLOOR = tile_set(1, 3, 4)
TUBE = 6
_TOO_LOW = (
    "The player gets to the right edge only in the two lowest rows, "
    "and cannot climb from there to the flag's platform."
)


@kernel
def _disjoint_tubes(level: Array) -> int:
    height, width = level.shape
    total = 0
    for y in range(height):
        for x in range(width):
            if level[y, x] == TUBE:
                total += (x > 0 and level[y, x - 1] == TUBE) != (x < width - 1 and level[y, x + 1] == TUBE)
    return total


@kernel
def _noise(level: Array) -> int:
    height, width = level.shape
    total = 0
    for y in range(height):
        for x in range(width - 1):
            total += level[y, x] != level[y, x + 1]
        for x in range(width if y + 1 < height else 0):
            total += level[y, x] != level[y + 1, x]
    return total


@kernel
def measure(level: Array, stats: Array, work: Array) -> bool:
    result = smb.solve(level, work)
    longest_gap = max(result[smb.LONGEST_GAP], level.shape[1] - result[smb.LAST_TAKE_OFF])
    to_win = distance_to_win(result)
    layout = (drop(level, ENEMY, FLOOR), _disjoint_tubes(level), count(level, ENEMY), count(level, EMPTY))
    store(stats, (*layout, _noise(level), result[smb.JUMPS], longest_gap, to_win))
    return to_win <= 0


@dataclass(frozen=True)
class Smb(SolverProblem):
    min_enemies: Whole = 10
    max_enemies: Whole = 30
    min_empty: Whole = 900
    min_jumps: Whole = 20

    tiles: ClassVar = {
        "empty": 0.75,
        "solid": 0.1,
        "enemy": 0.01,
        "brick": 0.04,
        "question": 0.01,
        "coin": 0.02,
        "tube": 0.02,
    }
    size = (114, 14)
    border = "empty"
    min_height = 4
    obstacles = ("solid", "brick", "question", "tube")
    layouts: ClassVar = SolverProblem.layouts | {"terrain": terrain}
    of_the_route = ("jumps", "jumps-dist", "dist-win")
    measure = staticmethod(measure)

    def __post_init__(self) -> None:
        if self.min_enemies > self.max_enemies:
            raise UserError("env.parameters.min_enemies is above max_enemies. Change one of them.")

    def goals(self) -> dict[str, Goal]:
        return {
            "dist-floor": exactly(0, weight=2),
            "disjoint-tubes": exactly(0, weight=1),
            "enemies": between(self.min_enemies, self.max_enemies, weight=1),
            "empty": at_least(self.min_empty, weight=1),
            "noise": exactly(0, weight=4),
            "jumps": at_least(self.min_jumps, weight=2),
            "jumps-dist": exactly(0, weight=2),
            "dist-win": exactly(0, weight=5),
        }

    def verdict(self, level: Array, playable: bool) -> Verdict:
        has_won, trace = self.attempt(level)
        if has_won:
            return Verdict(True, route=trace.positions)
        x, y = np.clip(trace.positions[-1], 0, (level.shape[1] - 1, level.shape[0] - 1)).tolist()
        if has_won is None:
            return Verdict(None, f"The search gave up in column {x + 1}.", [(x, y)])
        if x == level.shape[1] - 1:
            return Verdict(False, _TOO_LOW, [(x, y)])
        return Verdict(False, f"The player cannot get past column {x + 1}.", [(x, y)])

    def meanings(self) -> dict[str, str]:
        return super().meanings() | {
            "dist-floor": "How many cells lie between the enemies and the ground, in all.",
            "disjoint-tubes": "How many cells of tubes have another tube on one side only.",
            "enemies": "How many enemies there are.",
            "noise": "How many pairs of neighbouring cells differ.",
            "jumps": "How often the solver jumps.",
            "jumps-dist": "The most columns that the solver runs without a jump.",
            "dist-win": "How far the solver ends from the right edge.",
        }

    def success(self, stats: Mapping[str, Array], start: Mapping[str, Array]) -> Array:
        return stats["dist-win"] <= 0

    def bounds(self, width: int, height: int) -> dict[str, tuple[float, float]]:
        return super().bounds(width, height) | {"noise": (0, 2 * width * height), "jumps": (0, width)}

    def workspace(self, width: int, height: int) -> Array:
        return make_workspace(width * height, smb.BUDGET, smb.NODE_WIDTH)
