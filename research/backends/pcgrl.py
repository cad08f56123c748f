"""Level design on the built-in Numba engine."""

from dataclasses import asdict, dataclass
from typing import Annotated, Any

import gymnasium

from research.contract import Batch
from research.options import AnyCase, Count, Fraction, NonNegative, Real, option
from research.pcgrl.engine import Engine
from research.pcgrl.rules import make_rules
from research.pcgrl.single import PcgrlEnv


@dataclass(frozen=True)
class Options:
    problem: Annotated[str, AnyCase] = option("The game whose levels are designed")
    representation: Annotated[str, AnyCase] = option("How the agent edits a level")
    width: Count | None = option("Columns of the map, up to 256; null takes the problem's own")
    height: Count | None = option("Rows of the map, up to 256; null takes the problem's own")
    change_percentage: Fraction = option("The budget of changes, as a fraction of the cells")
    random_tile: bool = option("Narrow: the cursor jumps to a random cell instead of scanning")
    warp: bool = option("Turtle: the cursor wraps around at the edges instead of stopping")
    random_start: bool = option("Draw a new start map for each episode instead of reusing the slot's first")
    timeouts_terminate: bool = option("The iteration limit and max_step terminate, as in the reference")
    parameters: dict[str, Any] = option("The problem's thresholds, such as target_path")
    weights: dict[str, Real] = option("Reward weights, by statistic")
    probabilities: dict[str, NonNegative] = option("Start probabilities, by tile")

    def __post_init__(self) -> None:
        make_rules(**asdict(self))

    def make_single(self) -> gymnasium.Env:
        return PcgrlEnv(render_mode="rgb_array", **asdict(self))

    def make_batch(self, n_envs: int, threads: int) -> Batch:
        return Engine(make_rules(**asdict(self)), n_envs, threads)
