"""An agent that plays the levels of a game file, zelda, a maze or Sokoban."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property
from typing import Annotated, Any, Literal

from pydantic import AfterValidator, BeforeValidator, Field

from research.backends.levels.batch import PlayerBatch
from research.backends.levels.pool import LevelPool, Supply
from research.backends.levels.sight import Sight
from research.backends.levels.sources import Split, generator_at, is_run, largest_size, read_split, records_of
from research.backends.levels.steps import USUAL_LIMIT, Terms
from research.backends.levels.variations import add_variation
from research.backends.shared.backend import Backend, EnvironmentSpec, LevelCopy
from research.core.contract import Batch
from research.core.errors import UserError
from research.core.options import (
    AnyCase,
    ClassOrName,
    Count,
    Defines,
    NonNegative,
    PathKind,
    Text,
    option,
)
from research.pcgrl.game.built_in import game_of
from research.pcgrl.game.file import game_files
from research.pcgrl.level_files.reading import MAX_LEVELS
from research.pcgrl.problem import MAX_SIDE, Problem
from research.pcgrl.problems import is_game_file
from research.pcgrl.rules import make_problem

# What a wrapper needs to choose among the levels, or to add to them.
__all__ = ["LevelPool", "add_variation"]

TRAINING = "training"
HELD_OUT = "held_out"
_HELD_OUT_SET = {"env": {"part": HELD_OUT}}


def _share_or_source(value: Any) -> Any:
    if isinstance(value, str):
        return value
    if value is not None and (
        isinstance(value, bool) or not isinstance(value, int | float) or not 0 <= value < 1
    ):
        raise ValueError("It should be a share from 0 to below 1 (20% is 0.2), or a file or folder of levels")
    return float(value or 0)


def _sides(size: Any) -> Any:
    """Reads a size as its two sides. One number stands for a square, and 11x9 for [11, 9]."""
    sides = size.lower().split("x") if isinstance(size, str) else size
    sides = sides if isinstance(sides, list | tuple) else [sides]
    return [*sides, *sides] if len(sides) == 1 else sides


Size = Annotated[
    list[Annotated[Count, Field(le=MAX_SIDE)]], Field(min_length=2, max_length=2), BeforeValidator(_sides)
]


@dataclass(frozen=True)
class Options(Backend):
    """The options of `env=levels`."""

    problem: ClassOrName = option(
        "The game: FILE.yaml, example:platformer, example:dungeon, zelda, binary, sokoban or MODULE.CLASS",
        path=PathKind.PROBLEM,
    )
    levels: Text | None = option(
        "A file or a folder of levels, or a generator's run; null takes the game file's examples",
        path=PathKind.OTHER,
    )
    held_out: Annotated[Any, AfterValidator(_share_or_source)] = option(
        "Levels that are only evaluated on: a share of env.levels, such as 0.2, or a source of their own",
        path=PathKind.OTHER,
    )
    part: Annotated[Literal["training", "held_out"], AnyCase] = option(
        "Which levels a stored run is evaluated or watched on: training or held_out"
    )
    window: Size | None = option(
        "Columns and rows that the player sees around itself; null shows the whole map",
        defines=Defines.METHOD,
    )
    size: Size | None = option(
        "Columns and rows of the whole map, which no level may exceed; null takes the largest level's",
        defines=Defines.METHOD,
    )
    max_steps: Annotated[Count, Field(le=2**40)] | None = option(
        "An episode's steps; null is twice the level's cells, or four times its route if that is more"
    )
    progress_reward: NonNegative = option("The pay for each item, key and filled target. A win pays 1")
    loss_cost: NonNegative = option("The cost of dying, or of having no move left")
    first_levels: Annotated[Count, Field(le=MAX_LEVELS)] = option(
        "How many levels a generator makes before training, the held-out ones included",
        defines=Defines.METHOD,
    )
    steps_per_level: Count | None = option(
        "A generator adds a level for each so many steps of training; null adds none", defines=Defines.METHOD
    )
    generator: Text | None = option(
        "Filled in for you: the run that adds levels, once env.levels names a copy of its first ones",
        path=PathKind.OTHER,
    )

    for_training_only = ("generator",)

    def __post_init__(self) -> None:
        game_of(self._problem)

    def make(self, spec: EnvironmentSpec) -> Batch:
        split = self._split
        levels = split.held_out if self.part == HELD_OUT else split.training
        if not levels:
            raise UserError("env.part=held_out, but no level is held out. Set env.held_out too.")
        supply = None
        if self._generator and self.steps_per_level and not spec.for_evaluation:
            supply = Supply(self._generator, self._problem, self.steps_per_level)
        return PlayerBatch(
            LevelPool(self._problem, levels, split.held_out, spec.n_envs),
            Sight(game_of(self._problem), self._size, self.window),
            Terms(self.progress_reward, self.loss_cost, self.max_steps or USUAL_LIMIT),
            supply=supply,
            deals_in_turn=spec.for_evaluation,
            gives_masks=spec.takes_masks,
        )

    def check_for_training(self) -> None:
        if self.part == HELD_OUT:
            raise UserError("env.part=held_out would train on the held-out levels. Leave it out.")
        if self.generator and self.steps_per_level:
            generator_at(self.generator, self._problem)

    def check_after_training(self, trained_in: Callable[[], Backend]) -> None:
        if not self.held_out or not isinstance(trained := trained_in(), Options):
            return
        seen = {level.fingerprint for level in trained._split.training}
        if n_seen := sum(level.fingerprint in seen for level in self._split.held_out):
            raise UserError(
                f"env.held_out: the run was trained on {n_seen:,} of these levels. To score them, "
                "name them in env.levels."
            )

    def game_files(self) -> dict[str, str]:
        return game_files(self.problem) if is_game_file(self.problem) else {}

    def level_copy(self) -> LevelCopy:
        parts = {"levels": self._split.training, HELD_OUT: self._split.held_out}
        return LevelCopy(
            files={name: records_of(levels) for name, levels in parts.items() if levels},
            values={"generator": self._generator, "size": self.size if self.window else self._size},
        )

    def eval_sets(self, given: dict[str, Any]) -> dict[str, Any]:
        others = {
            name: changes for name, changes in given.items() if (name, changes) != (HELD_OUT, _HELD_OUT_SET)
        }
        return {HELD_OUT: _HELD_OUT_SET, **others} if self.held_out and self.part == TRAINING else others

    @cached_property
    def _problem(self) -> Problem:
        return make_problem(self.problem, {}).as_played()

    @cached_property
    def _split(self) -> Split:
        return read_split(self._problem, self.levels, self.held_out, self.first_levels, self.size)

    @property
    def _size(self) -> list[int]:
        return self.size or largest_size([*self._split.training, *self._split.held_out])

    @property
    def _generator(self) -> str | None:
        return self.levels if self.levels and is_run(self.levels) else self.generator
