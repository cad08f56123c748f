"""Rewards made from a game's score."""

from dataclasses import dataclass

from research.options import Real, option
from research.rows import Array


@dataclass(frozen=True)
class RewardOptions:
    score_weight: Real = option("The reward for each point scored, and the penalty for each of an opponent's")
    step_cost: Real = option("Taken from the reward on each step")
    win_bonus: Real = option("The reward for a win, and the penalty for losing to an opponent")


@dataclass(frozen=True)
class Shaping:
    options: RewardOptions
    reward_weight: float
    winning_score: float | None

    def rewards(self, given: Array, gain: Array | float, result: Array | float) -> Array:
        """`gain` is the change in score or lead, and `result` is 1 for a win and -1 for a loss."""
        options = self.options
        return (
            self.reward_weight * given
            + options.score_weight * gain
            + options.win_bonus * result
            - options.step_cost
        )
