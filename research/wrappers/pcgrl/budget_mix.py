"""Trains on several budgets of changes at once. Evaluation keeps to `env.change_percentage`."""

from dataclasses import dataclass
from typing import Annotated

import numpy as np
from gymnasium.vector import VectorEnv
from pydantic import Field

from research.core.contract import ResetResult, Wrapper, WrapperOptions
from research.core.options import Fraction, OneOrMore, option
from research.core.reset_options import with_defaults
from research.core.rows import Info
from research.pcgrl.rules import changes_allowed
from research.wrappers.pcgrl.encoder import cell_rules_of


@dataclass(frozen=True)
class Options(WrapperOptions):
    change_percentages: Annotated[list[Fraction | None], Field(min_length=1), OneOrMore] = option(
        "The budgets, as fractions of the cells, dealt to the slots in turn. null is env.change_percentage"
    )

    def wrap(self, env: VectorEnv) -> VectorEnv:
        return BudgetMix(env, self)


class BudgetMix(Wrapper):
    def __init__(self, env: VectorEnv, options: Options) -> None:
        super().__init__(env)
        rules = cell_rules_of(env, "wrappers.budget_mix")
        shares = options.change_percentages
        budgets = [changes_allowed(share or 0, rules.width, rules.height) for share in shares]
        self._budgets = {
            "max_changes": np.resize(budgets, self.num_envs),
            # The other slots follow the game's budget, also when a callback changes that.
            "_max_changes": np.resize([share is not None for share in shares], self.num_envs),
        }

    def reset(self, *, seed: int | None = None, options: Info | None = None) -> ResetResult:
        return self.env.reset(seed=seed, options=with_defaults(options, self._budgets))

    def for_evaluation(self) -> VectorEnv:
        return self.env
