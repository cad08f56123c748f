"""A maze: one connected region with a long path through it."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import ClassVar

from research.compute.kernels import kernel
from research.core.options import Whole
from research.core.rows import Array
from research.pcgrl.measures import (
    estimated_longest_path,
    longest_path,
    regions_and_longest_path,
    store,
    tile_set,
)
from research.pcgrl.problem import ForkDefaults, Goal, Problem, Verdict, exactly, maximise, zigzag_length
from research.pcgrl.verdicts import finishable, pockets_of

EMPTY = tile_set(0)


@kernel
def measure(level: Array, stats: Array, work: Array) -> bool:
    regions, path_length = regions_and_longest_path(level, EMPTY, work)
    store(stats, (regions, path_length))
    return regions == 1 and path_length > 0


@dataclass(frozen=True)
class Maze(Problem):
    """What binary and binary_ctrl share."""

    random_probs: bool = True

    tiles: ClassVar = {"empty": 0.5, "solid": 0.5}
    compares_tiles = True
    moves = "walk"
    measure = staticmethod(measure)

    def bounds(self, width: int, height: int) -> dict[str, tuple[float, float]]:
        return {"regions": (0, width * ((height + 1) // 2)), "path-length": (0, zigzag_length(width, height))}

    def solution(self, level: Array) -> list[tuple[int, int]]:
        return estimated_longest_path(level, EMPTY)

    def verdict(self, level: Array, playable: bool) -> Verdict:
        route = [] if level.all() else longest_path(level, EMPTY)
        if len(route) < 2:
            return Verdict(False, "No two empty cells lie side by side.")
        return finishable(route, pockets_of(level, EMPTY, route[0]), is_shortest=True)

    def meanings(self) -> dict[str, str]:
        return {
            "regions": "How many separate areas the walls leave.",
            "path-length": "The fewest moves between the two cells that are farthest apart.",
        }

    def shown(self, level: Array, stats: Mapping[str, int], verdict: Verdict) -> dict[str, int | None]:
        """The reward's path-length is an estimate, which is often too low in a maze with loops."""
        return {**stats, "path-length": len(verdict.route) - 1 if verdict.playable else None}

    def draws_density(self) -> bool:
        return self.random_probs


@dataclass(frozen=True)
class Binary(Maze):
    target_path: Whole = 20

    size = (14, 14)

    def goals(self) -> dict[str, Goal]:
        return {"regions": exactly(1, weight=5), "path-length": maximise(weight=1)}

    def success(self, stats: Mapping[str, Array], start: Mapping[str, Array]) -> Array:
        return (stats["regions"] == 1) & (stats["path-length"] - start["path-length"] >= self.target_path)


@dataclass(frozen=True)
class BinaryCtrl(ForkDefaults, Maze):
    """control-pcgrl's maze."""

    size = (16, 16)
    crop_size = 32
    grids = (("regions",), ("path-length",), ("regions", "path-length"))

    def goals(self) -> dict[str, Goal]:
        return {"regions": exactly(1, weight=1), "path-length": maximise(weight=1)}
