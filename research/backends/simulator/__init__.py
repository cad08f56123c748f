"""A user's game over arrays. docs/simulators.md describes the class that `_target_` names."""

from dataclasses import dataclass
from typing import Any

from research.backends.shared.backend import Backend, EnvironmentSpec
from research.backends.simulator.batch import simulated
from research.backends.simulator.checked import RewardOptions, Shaping
from research.core.contract import Batch
from research.core.options import NonNegative, Real, option


@dataclass(frozen=True)
class Options(RewardOptions, Backend):
    _target_: Any = option("Your class. It gets the number of slots, and env's other keys as arguments")
    reward_weight: NonNegative = option("The factor on the rewards that the simulator's step returns")
    winning_score: Real | None = option("A score that ends the game as a win; null sets none")

    target_positionals = 1

    def make(self, spec: EnvironmentSpec) -> Batch:
        return simulated(self._target_, Shaping(self, self.reward_weight, self.winning_score), spec)
