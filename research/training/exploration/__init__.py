"""A bonus for novelty. It is paid by a wrapper that only training's stacks have."""

from dataclasses import replace
from itertools import takewhile

from gymnasium.vector import VectorEnv

from research.config.parse import Config
from research.config.schemas.imitation import Gail
from research.core.contract import Wrapper, WrapperOptions, wrappers_of
from research.core.errors import UserError
from research.envs.state import label_of
from research.wrappers import frame_stack, normalize, render_monitor

# The wrapper's label, under which it logs and is saved.
EXPLORATION = "exploration"


def with_exploration(config: Config) -> Config:
    """Adds the wrapper that pays the bonus, for building training's stacks."""
    if config.exploration is None:
        return config
    if EXPLORATION in config.wrappers:
        raise UserError(
            f"{config.choice('exploration')} needs the label of wrappers.{EXPLORATION}. Rename it."
        )
    if isinstance(config.imitation, Gail) and config.imitation.game_reward_weight != 1:
        raise UserError(
            "imitation.game_reward_weight would scale the bonus for novelty too. "
            "Leave it at 1, and set exploration.game_reward_weight."
        )
    from research.training.exploration.bonus import BonusOptions  # It loads Numba.

    listed = list(config.wrappers.items())
    bonus = BonusOptions(config.exploration, config.run.seed)
    listed.insert(_place_among(list(config.wrappers.values())), (EXPLORATION, bonus))
    return replace(config, wrappers=dict(listed))


def _place_among(wrappers: list[WrapperOptions]) -> int:
    """Finds where a place always looks the same: before `normalize`, and before frames are stacked."""
    before = list(takewhile(lambda options: not isinstance(options, normalize.Options), wrappers))
    while before and isinstance(before[-1], frame_stack.Options | render_monitor.Options):
        before.pop()
    return len(before)


def require_score_without_bonus(stack: VectorEnv) -> None:
    """Refuses a wrapper above the bonus's that would drop the bonus, or count it as the game's score."""
    for layer in takewhile(lambda layer: label_of(layer) != EXPLORATION, wrappers_of(stack)):
        if isinstance(layer, Wrapper) and layer.defines_score:
            raise UserError(
                f"wrappers.{label_of(layer)} defines the score, so it has to come before the bonus for "
                "novelty. List it before normalize."
            )
