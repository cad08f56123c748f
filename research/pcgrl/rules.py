"""The fixed rules of a level design environment: a problem, a representation, a size and budgets."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass, replace
from math import isfinite
from typing import Any

import numpy as np

from research.contract import Array
from research.errors import UserError, choose
from research.options import validate
from research.pcgrl.measures import tile_set
from research.pcgrl.problem import Goal, Problem
from research.pcgrl.problems import find_problem
from research.pcgrl.representation import Representation
from research.pcgrl.representations import find_representation

MAX_SIDE = 256


@dataclass(frozen=True)
class Rules:
    """Wrappers find these in `env.metadata["pcgrl"]`."""

    problem: Problem
    representation: Representation
    width: int
    height: int
    goals: dict[str, Goal]
    probabilities: tuple[float, ...]
    max_changes: int
    random_start: bool
    timeouts_terminate: bool

    @property
    def max_iterations(self) -> int:
        return self.max_changes * self.width * self.height

    @property
    def tiles(self) -> tuple[str, ...]:
        return tuple(self.problem.tiles)

    @property
    def border(self) -> int:
        return self.tiles.index(self.problem.border)

    def tile_set(self, names: Iterable[str]) -> int:
        return tile_set(*map(self.tiles.index, names))

    def as_levels(self, tiles: Any, n_levels: int) -> Array:
        """Checks maps that come from outside, since kernels trust what they are given."""
        levels = np.asarray(tiles)
        if levels.shape != (n_levels, self.height, self.width):
            raise UserError(
                f"map: expected {n_levels} of {self.height} rows by {self.width} columns, "
                f"but the shape is {levels.shape}."
            )
        if not np.isin(levels, range(len(self.tiles))).all():
            legend = ", ".join(f"{tile} {name}" for tile, name in enumerate(self.tiles))
            raise UserError(f"map: every cell must hold a tile id ({legend}).")
        return np.ascontiguousarray(levels, dtype=np.uint8)


def make_rules(
    problem: str,
    representation: str,
    *,
    width: int | None = None,
    height: int | None = None,
    change_percentage: float = 0.2,
    random_tile: bool = True,
    warp: bool = False,
    random_start: bool = True,
    timeouts_terminate: bool = False,
    parameters: Mapping[str, Any] | None = None,
    weights: Mapping[str, float] | None = None,
    probabilities: Mapping[str, float] | None = None,
) -> Rules:
    """The arguments are the options of `env=pcgrl`."""
    game = validate(find_problem(problem), parameters or {}, "env.parameters")
    width = game.size[0] if width is None else width
    height = game.size[1] if height is None else height
    for key, side in (("width", width), ("height", height)):
        if not 1 <= side <= MAX_SIDE:
            raise UserError(f"env.{key}={side} is out of range. Maps go from 1x1 to {MAX_SIDE}x{MAX_SIDE}.")
    return Rules(
        problem=game,
        representation=find_representation(representation)(len(game.tiles), width, height, random_tile, warp),
        width=width,
        height=height,
        goals=_weighted_goals(game, weights or {}),
        probabilities=_start_probabilities(game, probabilities or {}),
        max_changes=max(1, int(min(max(change_percentage, 0.0), 1.0) * width * height)),
        random_start=random_start,
        timeouts_terminate=timeouts_terminate,
    )


def _weighted_goals(problem: Problem, weights: Mapping[str, float]) -> dict[str, Goal]:
    goals = problem.goals()
    for name, weight in weights.items():
        name = choose("env.weights", name, goals)
        goals[name] = replace(goals[name], weight=weight)
    return goals


def _start_probabilities(problem: Problem, overrides: Mapping[str, float]) -> tuple[float, ...]:
    if overrides and problem.draws_density():
        raise UserError(
            "env.probabilities would be ignored, since this problem draws a density for each map. "
            "Add +env.parameters.random_probs=false."
        )
    chances = dict(problem.tiles)
    chances.update({choose("env.probabilities", name, chances): value for name, value in overrides.items()})
    total = sum(chances.values())
    if min(chances.values()) < 0 or total == 0 or not isfinite(total):
        raise UserError("env.probabilities must be 0 or more, and at least one must be above 0.")
    return tuple(chance / total for chance in chances.values())
