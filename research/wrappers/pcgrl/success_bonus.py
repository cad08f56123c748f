"""Pays the learner for a success. That ends the rewards, so a generator may otherwise learn to avoid it."""

from dataclasses import dataclass

from gymnasium.vector import VectorEnv

from research.core.contract import StepResult, Wrapper, WrapperOptions, keep_raw_rewards
from research.core.options import NonNegative, option
from research.core.rows import Array
from research.pcgrl.rules import rules_of


@dataclass(frozen=True)
class Options(WrapperOptions):
    bonus: NonNegative = option(
        "What ending on a playable success adds to the reward. Reported returns stay raw"
    )

    def wrap(self, env: VectorEnv) -> VectorEnv:
        return SuccessBonus(env, self)


class SuccessBonus(Wrapper):
    def __init__(self, env: VectorEnv, options: Options) -> None:
        super().__init__(env)
        rules_of(env, "wrappers.success_bonus")
        self._bonus = options.bonus

    def step(self, actions: Array) -> StepResult:
        observations, rewards, terminated, truncated, info = self.env.step(actions)
        earned = terminated & info["metrics"]["success"] & info["metrics"]["playable"]
        paid = rewards + self._bonus * earned
        return observations, paid, terminated, truncated, keep_raw_rewards(info, rewards)

    def for_evaluation(self) -> VectorEnv:
        return self.env
