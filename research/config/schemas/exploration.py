"""The options of a bonus for novelty."""

from dataclasses import dataclass
from typing import Annotated, Literal

from research.config.schemas.policy import Layers
from research.core.options import AnyCase, Count, NonNegative, OneOrMore, Positive, Text, option

Names = Annotated[list[Text], OneOrMore]


@dataclass(frozen=True)
class Exploration:
    weight: NonNegative = option("What a step to a wholly new place pays, in the units of the game's reward")
    game_reward_weight: NonNegative = option("A factor on the game's own reward; 0 switches it off")
    scope: Annotated[Literal["run", "episode"], AnyCase] = option(
        "Whether a visit is remembered for the whole run, or only in its own episode"
    )
    parts: Names = option(
        "The keys of a dict observation that make a place; with neither these nor info, all of it does"
    )
    info: Names = option("The entries of the game's info that make a place, such as position or metrics.room")
    cell_size: Positive | None = option(
        "The side of a place, in the game's units; null counts whole numbers exactly, and scales to the rest"
    )
    max_places: Count = option("How many places are remembered; those not visited for longest are forgotten")


@dataclass(frozen=True)
class Counts(Exploration):
    first_only: bool = option("Pay only for the first visit to a place; otherwise the nth pays 1/sqrt(n)")


@dataclass(frozen=True)
class Rnd(Exploration):
    net_arch: Layers = option("Units in each hidden layer of the random network and of its predictor")
    learning_rate: Positive = option("The predictor's step size")
    batch_size: Count = option("The predictor takes one step for each so many steps of the game")


SCHEMAS = {"counts": Counts, "rnd": Rnd}
