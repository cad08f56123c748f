"""The algorithms' options. They keep SB3's names."""

from dataclasses import dataclass
from typing import Annotated, ClassVar

from pydantic import Field

from research.config.schemas.schedule import Scheduled
from research.options import Count, Fraction, NonNegative, Positive, Whole, option


@dataclass(frozen=True)
class Algo:
    learning_rate: Scheduled = option("The optimiser's step size: a number or a schedule")
    gamma: Fraction = option("The discount")

    # The names of the action spaces that the algorithm takes.
    actions: ClassVar[tuple[str, ...]] = ("Discrete", "MultiDiscrete", "MultiBinary", "Box")


@dataclass(frozen=True)
class OnPolicy(Algo):
    n_steps: Count = option("Steps of each environment in a rollout")
    gae_lambda: Fraction = option("The advantage estimate's trade of bias (0) against variance (1)")
    ent_coef: Scheduled = option("The weight of the entropy bonus: a number or a schedule")
    vf_coef: NonNegative = option("The weight of the value loss")
    max_grad_norm: Positive = option("Gradients are scaled down to this norm")
    normalize_advantage: bool = option("Standardise the advantages in each minibatch")


@dataclass(frozen=True)
class A2c(OnPolicy):
    pass


@dataclass(frozen=True)
class Ppo(OnPolicy):
    batch_size: Annotated[Count, Field(ge=2)] = option("Transitions in a minibatch")
    n_epochs: Count = option("Passes over each rollout")
    clip_range: Scheduled = option("How far an action's probability ratio may move: a number or a schedule")
    clip_range_vf: Positive | None = option("How far a value may move; null sets no bound")
    target_kl: Positive | None = option("An update stops early beyond this divergence; null never does")


@dataclass(frozen=True)
class MaskablePpo(Ppo):
    actions = ("Discrete", "MultiDiscrete", "MultiBinary")


@dataclass(frozen=True)
class RecurrentPpo(Ppo):
    lstm_size: Annotated[Count, Field(le=8192)] = option("Units in each LSTM layer")
    lstm_layers: Annotated[Count, Field(le=16)] = option("LSTM layers")


@dataclass(frozen=True)
class OffPolicy(Algo):
    buffer_size: Count = option("Transitions that the replay buffer holds")
    learning_starts: Whole = option("Steps of random actions before the first update")
    batch_size: Count = option("Transitions in a minibatch")
    tau: Fraction = option("How far the target network moves to the trained one at each of its updates")
    train_freq: Count = option("Steps of each environment between updates")
    gradient_steps: Count = option("Minibatches in an update")


@dataclass(frozen=True)
class Dqn(OffPolicy):
    target_update_interval: Count = option("Environment steps between updates of the target network")
    exploration_fraction: Annotated[Fraction, Field(gt=0)] = option(
        "The share of the budget over which exploration falls"
    )
    exploration_initial_eps: Fraction = option("The chance of a random action at the start")
    exploration_final_eps: Fraction = option("The chance of a random action after it has fallen")
    max_grad_norm: Positive = option("Gradients are scaled down to this norm")

    actions = ("Discrete",)


@dataclass(frozen=True)
class Sac(OffPolicy):
    temperature: Positive | None = option("The weight of the entropy (SB3's ent_coef); null learns it")

    actions = ("Box",)


SCHEMAS: dict[str, type[Algo]] = {
    "ppo": Ppo,
    "maskable_ppo": MaskablePpo,
    "recurrent_ppo": RecurrentPpo,
    "a2c": A2c,
    "dqn": Dqn,
    "sac": Sac,
}
