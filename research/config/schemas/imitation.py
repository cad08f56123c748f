"""The options of learning from recordings."""

from dataclasses import dataclass
from typing import Annotated

from pydantic import Field

from research.config.schemas.policy import Layers
from research.core.options import Count, Fraction, NonNegative, PathKind, Positive, Text, Whole, option


@dataclass(frozen=True)
class Bc:
    demos: Text | None = option(
        "A .episodes, Godot .json or Unity .demo file, or a folder of them", path=PathKind.OTHER
    )
    action_repeat: Count | None = option(
        "The action_repeat of a recording that does not tell it, as a Godot .json; the addon's default is 1"
    )
    held_out: Annotated[Fraction, Field(lt=1)] = option(
        "The share of the episodes that is kept back to measure the cloning on"
    )
    batch_size: Count = option("Recorded steps in a minibatch")
    learning_rate: Positive = option("The step size of cloning, and of GAIL's discriminator")
    epochs: Whole | None = option(
        "Passes of cloning over the recordings before training; null takes 5 to 300, for 3,000 minibatches"
    )
    cloning_weight: NonNegative = option(
        "The share of that step size with which cloning goes on after each update, at first"
    )
    fade: Positive | None = option(
        "The share of the budget over which that falls to 0; null keeps it constant"
    )


@dataclass(frozen=True)
class Gail(Bc):
    reward_weight: NonNegative = option("A factor on the discriminator's reward")
    game_reward_weight: NonNegative = option("A factor on the game's own reward; 0 switches it off")
    net_arch: Layers = option("Units in each hidden layer of the discriminator")
    use_actions: bool = option("Show the discriminator the actions, and not only the observations")


SCHEMAS = {"bc": Bc, "gail": Gail}
