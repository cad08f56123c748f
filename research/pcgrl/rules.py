"""The fixed rules of a level design environment: a problem, a representation, a size and budgets."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass, replace
from math import isfinite
from typing import Any

import numpy as np
from gymnasium.vector import VectorEnv

from research.compute.kernels import is_ours
from research.core.contract import traits_of
from research.core.errors import UserError, choose
from research.core.options import option_names, validate
from research.core.rows import Array
from research.pcgrl.measures import tile_set
from research.pcgrl.problem import MAX_SIDE, Goal, Palette, Problem
from research.pcgrl.problems import find_problem, is_game_file
from research.pcgrl.representations import Repairs, Representation, make_representation

FREE = -1  # In a map of pins, a cell that the agent may change.
NO_BUDGET = -1
ENDLESS = 2**40
# For a user's problem. The reference's limit grows with the square of the map's cells.
STEPS_PER_CELL = 20


@dataclass(frozen=True)
class Rules:
    """All that stays the same in a level design environment. Wrappers get it from `rules_of`."""

    problem: Problem
    representation: Representation | Repairs
    width: int
    height: int
    goals: dict[str, Goal]
    targets: dict[str, Goal]
    probabilities: tuple[float, ...]
    max_changes: int
    random_start: bool
    timeouts_terminate: bool
    layout: str | None = None
    show_pins: bool = False
    steps_per_cell: int = ENDLESS

    @property
    def max_iterations(self) -> int:
        return min(self.max_changes, self.steps_per_cell) * self.width * self.height

    @property
    def tiles(self) -> tuple[str, ...]:
        return self.problem.palette

    @property
    def reported(self) -> list[str]:
        return [name for name in self.goals if name not in self.problem.unreported]

    @property
    def bounds(self) -> dict[str, tuple[float, float]]:
        return self.problem.bounds(self.width, self.height)

    @property
    def border(self) -> int:
        return self.tiles.index(self.problem.border)

    @property
    def wall(self) -> int:
        """The first obstacle, or else the border's tile."""
        return self.tiles.index((*self.problem.obstacles, self.problem.border)[0])

    @property
    def floor(self) -> int:
        """A game file's background, or else the first tile that is no obstacle."""
        if isinstance(self.tiles, Palette):
            return self.tiles.floor
        return next((tile for tile, name in enumerate(self.tiles) if name not in self.problem.obstacles), 0)

    @property
    def passable(self) -> int:
        return int(~self.tile_set(self.problem.obstacles))

    @property
    def landmarks(self) -> Array:
        return self.tile_ids(self.problem.landmarks)

    def resized(self, width: int, height: int) -> "Rules":
        """These rules for judging a map of another size. A game file's default goals follow the size."""
        problem = self.problem.resized(width, height)
        goals = _weighted(problem.goals(), {name: goal.weight for name, goal in self.goals.items()})
        return replace(self, problem=problem, width=width, height=height, goals=goals)

    def as_played(self) -> "Rules":
        """These rules for judging and drawing people's levels, which may hold tiles that no generator has."""
        problem = self.problem.as_played()
        further = len(problem.palette) - len(self.tiles)
        return replace(self, problem=problem, probabilities=self.probabilities + (0.0,) * further)

    def tile_ids(self, names: Iterable[str]) -> Array:
        return np.array([self.tiles.index(name) for name in names], np.int64)

    def tile_set(self, names: Iterable[str]) -> int:
        return tile_set(*map(self.tiles.index, names))

    def as_levels(self, tiles: Any, n_levels: int, option: str = "map", *, allow_free: bool = False) -> Array:
        """Checks maps that come from outside, since kernels trust what they are given."""
        levels = np.asarray(tiles)
        if levels.shape != (n_levels, self.height, self.width):
            raise UserError(
                f"{option}: expected {n_levels} of {self.height} rows by {self.width} columns, "
                f"but the shape is {levels.shape}."
            )
        lowest = FREE if allow_free else 0
        if levels.dtype.kind not in "biuf" or not _all_in_range(levels, lowest, len(self.tiles)):
            legend = ", ".join(f"{tile} {name}" for tile, name in enumerate(self.tiles))
            raise UserError(f"{option}: every cell must hold a tile id ({legend}).")
        return np.ascontiguousarray(levels, dtype=np.int8 if allow_free else np.uint8)


def make_rules(
    problem: str | Problem,
    representation: str,
    *,
    width: int | None = None,
    height: int | None = None,
    change_percentage: float | None = None,
    steps_per_cell: int | None = None,
    random_tile: bool | None = None,
    warp: bool | None = None,
    inverted_settling: bool = False,
    random_start: bool = True,
    layout: str | None = None,
    show_pins: bool = False,
    timeouts_terminate: bool = False,
    parameters: Mapping[str, Any] | None = None,
    weights: Mapping[str, float] | None = None,
    probabilities: Mapping[str, float] | None = None,
) -> Rules:
    """Checks the options of `env=pcgrl`, and makes their rules."""
    game = make_problem(problem, parameters or {}) if isinstance(problem, str) else problem
    width = game.size[0] if width is None else width
    height = game.size[1] if height is None else height
    for key, side in (("width", width), ("height", height)):
        if not 1 <= side <= MAX_SIDE:
            raise UserError(f"env.{key}={side} is out of range. Maps go from 1x1 to {MAX_SIDE}x{MAX_SIDE}.")
    game = game.resized(width, height)
    if height < game.min_height:
        raise UserError(
            f"env.height={height} is too low for {problem}. It needs {game.min_height} rows or more."
        )
    share = game.change_percentage if change_percentage is None else change_percentage
    if steps_per_cell is None:
        is_reference = is_ours(type(game)) and game.moves != "game"
        steps_per_cell = ENDLESS if is_reference or share == NO_BUDGET else STEPS_PER_CELL
    try:
        hash(game)
    except TypeError:
        raise UserError(f"env.problem={problem} must be a frozen dataclass, with tuples for lists.") from None
    return Rules(
        problem=game,
        representation=make_representation(
            representation,
            len(game.tiles),
            width,
            height,
            game.random_tile if random_tile is None else random_tile,
            game.warp if warp is None else warp,
            inverted_settling,
        ),
        width=width,
        height=height,
        goals=_weighted(game.goals(), weights or {}),
        targets=_weighted(game.targets(width, height), weights or {}),
        probabilities=_start_probabilities(game, probabilities or {}),
        max_changes=changes_allowed(share, width, height),
        random_start=random_start,
        timeouts_terminate=timeouts_terminate,
        layout=None if layout is None else choose("env.layout", layout, game.layouts),
        show_pins=show_pins,
        steps_per_cell=min(steps_per_cell, ENDLESS),
    )


def make_problem(name: str, parameters: Mapping[str, Any]) -> Problem:
    """The problem that `env.problem` and `env.parameters` describe, at its usual size."""
    # A game file's examples are read by `level_files`, which draws on this module.
    from research.pcgrl.game.file import read_game
    from research.pcgrl.game.problem import GameProblem

    definition = GameProblem if is_game_file(name) else find_problem(name)
    if not issubclass(definition, GameProblem):
        return validate(definition, parameters, "env.parameters")
    for key in parameters:
        if definition is GameProblem or key in option_names(GameProblem):
            raise UserError(
                f"env.parameters.{key} is not an option. A game's counts and goals are in its file."
            )
    game = read_game(name if definition is GameProblem else definition.game_file)
    return replace(validate(definition, parameters, "env.parameters"), game=game, map_size=game.size)


def rules_of(env: VectorEnv, needed_by: str = "This wrapper") -> Rules:
    """The rules of the PCGRL game that lies under a wrapper."""
    rules = traits_of(env).find(Rules)
    if rules is None:
        raise UserError(f"{needed_by} needs a tile map, which only env=pcgrl has. Remove it.")
    return rules


def changes_allowed(share: float, width: int, height: int) -> int:
    return ENDLESS if share == NO_BUDGET else max(1, int(min(share, 1.0) * width * height))


def _all_in_range(values: Array, start: int, stop: int) -> bool:
    return bool(((values >= start) & (values < stop) & (values == values.astype(np.int8))).all())


def _weighted(goals: dict[str, Goal], weights: Mapping[str, float]) -> dict[str, Goal]:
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
