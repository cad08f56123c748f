"""The built-in card game, on the simulator backend."""

from dataclasses import dataclass

from research.backends.shared.backend import Backend, EnvironmentSpec
from research.backends.simulator import simulated
from research.backends.simulator.checked import RewardOptions, Shaping
from research.core.contract import Batch
from research.games.duel import Duel, Solitaire
from research.games.duel.rules import WINNING_SCORE


@dataclass(frozen=True)
class Options(RewardOptions, Backend):
    vecs = ("batched", "dummy", "subproc")

    def make(self, spec: EnvironmentSpec) -> Batch:
        if spec.opponents:
            return simulated(Duel, Shaping(self, reward_weight=0, winning_score=None), spec)
        # Alone there is no lead to decide who has won.
        return simulated(Solitaire, Shaping(self, reward_weight=0, winning_score=WINNING_SCORE), spec)
