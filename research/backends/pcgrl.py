"""Level design on the built-in Numba engine."""

from collections.abc import Iterator, Mapping
from dataclasses import asdict, dataclass
from typing import Annotated, Any

import gymnasium
from pydantic import AfterValidator

from research.backends.shared.backend import ENV_WRAPPERS, Backend, EnvironmentSpec
from research.core.contract import Batch
from research.core.options import ClassOrName, Count, Defines, NonNegative, OneOrMore, PathKind, Real, option
from research.core.traits import Range
from research.pcgrl.game.file import game_files
from research.pcgrl.game.problem import GameProblem
from research.pcgrl.problems import is_game_file
from research.pcgrl.rehearsal import check_game, game_report, rehearse, require_goals_in_reach
from research.pcgrl.rules import NO_BUDGET, Rules, make_rules
from research.pcgrl.single import PcgrlEnv
from research.pcgrl.style.batch import make_batch


def _share(value: float) -> float:
    if not (0 <= value <= 1 or value == NO_BUDGET):
        raise ValueError("It should be from 0 to 1 (20% is 0.2), or -1 for no budget")
    return value


@dataclass(frozen=True)
class Options(Backend):
    """The options of `env=pcgrl`."""

    problem: ClassOrName = option(
        "The game whose levels are designed: a built-in, FILE.yaml,"
        " example:platformer, example:dungeon or your MODULE.CLASS",
        path=PathKind.PROBLEM,
    )
    representation: ClassOrName = option(
        "How the agent edits a level, or your MODULE.CLASS", defines=Defines.METHOD
    )
    width: Count | None = option("Columns of the map, up to 256; null takes the problem's")
    height: Count | None = option("Rows of the map, up to 256; null takes the problem's")
    change_percentage: Annotated[Real, AfterValidator(_share)] = option(
        "The budget of changes, as a fraction of the cells; -1 lifts it and the iteration limit"
    )
    steps_per_cell: Count | None = option(
        "Bounds an episode by so many steps for each cell; null is 20 for a game file or your problem,"
        " and else no bound but the reference's"
    )
    random_tile: bool | None = option(
        "Narrow: jump to random cells instead of scanning; null as the problem does", defines=Defines.METHOD
    )
    warp: bool | None = option(
        "Turtle: wrap around at the edges instead of stopping; null as the problem does",
        defines=Defines.METHOD,
    )
    inverted_settling: bool = option(
        "Cellular: end only on a map that still changes, as control-pcgrl does", defines=Defines.METHOD
    )
    random_start: bool = option("Draw a new start map for each episode instead of reusing the slot's first")
    layout: str | None = option(
        "Gives start maps a structure: rooms, rock, smb's terrain or Sokoban's pulled; null is noise"
    )
    show_pins: bool = option("Tell the policy which cells are pinned", defines=Defines.METHOD)
    timeouts_terminate: bool = option(
        "The iteration limit and max_step terminate, as in the reference", defines=Defines.METHOD
    )
    parameters: dict[str, Any] = option("The problem's thresholds, such as target_path")
    weights: dict[str, Real] = option("Reward weights, by statistic")
    probabilities: dict[str, NonNegative] = option("Start probabilities, by tile")
    wrappers: Annotated[list[Any], OneOrMore] = option(ENV_WRAPPERS)

    vecs = ("batched", "dummy", "subproc")

    def __post_init__(self) -> None:
        self.rules()

    def rules(self) -> Rules:
        return make_rules(**self._rule_options())

    def make_single(self) -> gymnasium.Env:
        return PcgrlEnv(render_mode="rgb_array", **self._rule_options())

    def make(self, spec: EnvironmentSpec) -> Batch:
        rehearse(self.rules())
        if spec.vec == "batched":
            return make_batch(self.rules(), spec.n_envs, spec.threads)
        return spec.single_envs(self.make_single)

    def check_for_training(self) -> None:
        if isinstance(self.rules().problem, GameProblem):
            check_game(self.rules())

    def game_files(self) -> dict[str, str]:
        return game_files(self.problem) if is_game_file(self.problem) else {}

    def game_report(self) -> Iterator[str]:
        if isinstance(self.rules().problem, GameProblem):
            yield from game_report(self.rules())
            require_goals_in_reach(self.rules())
            yield "A level can meet them all."

    def task_limits(self) -> Mapping[str, Range]:
        return self.rules().bounds

    def _rule_options(self) -> dict[str, Any]:
        return {name: value for name, value in asdict(self).items() if name != "wrappers"}
