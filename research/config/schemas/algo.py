"""The algorithms' options. They keep SB3's names."""

from collections.abc import Mapping
from dataclasses import dataclass
from math import cos, pi
from typing import Annotated, Any, ClassVar, Literal

from pydantic import Discriminator, Field, Tag, with_config

from research.core.errors import UserError
from research.core.options import (
    AnyCase,
    Count,
    CountOrMinusOne,
    Fraction,
    NonNegative,
    Positive,
    Whole,
    option,
)

Quantiles = Annotated[Count, Field(le=10_000)]


@with_config(extra="forbid")
@dataclass(frozen=True)
class Schedule:
    start: NonNegative
    end: NonNegative
    shape: Annotated[Literal["linear", "cosine", "exponential"], AnyCase] = "linear"

    def __post_init__(self) -> None:
        if self.shape == "exponential" and not (self.start and self.end):
            raise ValueError("An exponential schedule needs a start and an end above 0")

    def __call__(self, remaining: float) -> float:
        """The value when `remaining` of the budget is left, from 1 down to 0."""
        if self.shape == "exponential":
            return self.end * (self.start / self.end) ** remaining
        share = remaining if self.shape == "linear" else (1 - cos(pi * remaining)) / 2
        return self.end + (self.start - self.end) * share


def _form(value: Any) -> str:
    return "<schedule>" if isinstance(value, dict | Schedule) else "<number>"


Scheduled = Annotated[
    Annotated[NonNegative, Tag("<number>")] | Annotated[Schedule, Tag("<schedule>")], Discriminator(_form)
]


@dataclass(frozen=True)
class Algo:
    learning_rate: Scheduled = option("The optimiser's step size: a number or a schedule")
    gamma: Fraction = option("The discount")

    # The SB3 class that these are the options of.
    sb3_class: ClassVar[str] = "stable_baselines3.common.base_class.BaseAlgorithm"
    # The names of the action spaces that the algorithm takes.
    actions: ClassVar[tuple[str, ...]] = ("Discrete", "MultiDiscrete", "MultiBinary", "Box")
    # The options that SB3 takes as arguments of the policy, with their names there.
    for_policy: ClassVar[Mapping[str, str]] = {}
    # The options that SB3 has another name for.
    renamed: ClassVar[Mapping[str, str]] = {}


@dataclass(frozen=True)
class OnPolicy(Algo):
    n_steps: Count = option("Steps of each environment in a rollout")
    gae_lambda: Fraction = option("The advantage estimate's trade of bias (0) against variance (1)")
    ent_coef: Scheduled = option("The weight of the entropy bonus: a number or a schedule")
    vf_coef: NonNegative = option("The weight of the value loss")
    max_grad_norm: Positive = option("Gradients are scaled down to this norm")
    normalize_advantage: bool = option("Standardise the advantages in each minibatch")

    sb3_class = "stable_baselines3.common.on_policy_algorithm.OnPolicyAlgorithm"


@dataclass(frozen=True)
class Sde:
    use_sde: bool = option("Explore by state-dependent noise (gSDE); it needs Box actions")
    sde_sample_freq: CountOrMinusOne = option(
        "With use_sde, the steps between two draws of the noise; -1 draws once for each rollout"
    )


@dataclass(frozen=True)
class A2c(Sde, OnPolicy):
    sb3_class = "stable_baselines3.A2C"


@dataclass(frozen=True)
class Clipped(OnPolicy):
    """What the variants of PPO share."""

    batch_size: Annotated[Count, Field(ge=2)] = option("Transitions in a minibatch")
    n_epochs: Count = option("Passes over each rollout")
    clip_range: Scheduled = option("How far an action's probability ratio may move: a number or a schedule")
    clip_range_vf: Positive | None = option("How far a value may move; null sets no bound")
    target_kl: Positive | None = option("An update stops early beyond this divergence; null never does")


@dataclass(frozen=True)
class MlAgentsUpdate(Clipped):
    """The variants of PPO that can also update as ML-Agents does."""

    mlagents_loss: bool = option(
        "Clip the ratio of each dimension of an action by itself, and values by clip_range, as ML-Agents does"
    )
    time_horizon: Count | None = option(
        "The most steps that an advantage reaches over; null reaches to the rollout's end"
    )

    def __post_init__(self) -> None:
        if self.mlagents_loss and self.clip_range_vf is not None:
            raise UserError(
                "algo.mlagents_loss clips values by algo.clip_range. Leave out algo.clip_range_vf."
            )


@dataclass(frozen=True)
class Ppo(Sde, MlAgentsUpdate):
    sb3_class = "stable_baselines3.PPO"


@dataclass(frozen=True)
class MaskablePpo(MlAgentsUpdate):
    sb3_class = "sb3_contrib.MaskablePPO"
    actions = ("Discrete", "MultiDiscrete", "MultiBinary")


@dataclass(frozen=True)
class RecurrentPpo(Sde, Clipped):
    lstm_size: Annotated[Count, Field(le=8192)] = option("Units in each LSTM layer")
    lstm_layers: Annotated[Count, Field(le=16)] = option("LSTM layers")
    critic_lstm: bool = option("Give the critic an LSTM too")

    sb3_class = "sb3_contrib.RecurrentPPO"
    for_policy: ClassVar = {
        "lstm_size": "lstm_hidden_size",
        "lstm_layers": "n_lstm_layers",
        "critic_lstm": "enable_critic_lstm",
    }


@dataclass(frozen=True)
class OffPolicy(Algo):
    buffer_size: Count = option("Transitions that the replay buffer holds")
    learning_starts: Whole = option("Steps of random actions before the first update")
    batch_size: Count = option("Transitions in a minibatch")
    tau: Fraction = option("How far the target network moves to the trained one at each of its updates")
    train_freq: Count = option("Steps of each environment between updates")
    gradient_steps: CountOrMinusOne = option("Minibatches in an update; -1 takes one for each new transition")

    sb3_class = "stable_baselines3.common.off_policy_algorithm.OffPolicyAlgorithm"


@dataclass(frozen=True)
class EpsilonGreedy(OffPolicy):
    """What DQN and QR-DQN share."""

    target_update_interval: Count = option("Environment steps between updates of the target network")
    exploration_fraction: Annotated[Fraction, Field(gt=0)] = option(
        "The share of the budget over which exploration falls"
    )
    exploration_initial_eps: Fraction = option("The chance of a random action at the start")
    exploration_final_eps: Fraction = option("The chance of a random action after it has fallen")

    actions = ("Discrete",)


@dataclass(frozen=True)
class Dqn(EpsilonGreedy):
    max_grad_norm: Positive = option("Gradients are scaled down to this norm")

    sb3_class = "stable_baselines3.DQN"


@dataclass(frozen=True)
class QrDqn(EpsilonGreedy):
    max_grad_norm: Positive | None = option("Gradients are scaled down to this norm; null sets no bound")
    n_quantiles: Quantiles = option("Quantiles of each action's return")

    sb3_class = "sb3_contrib.QRDQN"
    for_policy: ClassVar = {"n_quantiles": "n_quantiles"}


@dataclass(frozen=True)
class Sac(Sde, OffPolicy):
    temperature: Positive | None = option("The weight of the entropy (SB3's ent_coef); null learns it")
    initial_temperature: Positive = option("Where a learned temperature starts")

    sb3_class = "stable_baselines3.SAC"
    actions = ("Box",)
    renamed: ClassVar = {"temperature": "ent_coef"}


@dataclass(frozen=True)
class Tqc(Sac):
    n_quantiles: Quantiles = option("Quantiles that each critic predicts")
    n_critics: Annotated[Count, Field(le=100)] = option("Critics")
    top_quantiles_to_drop_per_net: Whole = option(
        "The highest quantiles of each critic that targets leave out"
    )

    sb3_class = "sb3_contrib.TQC"
    for_policy: ClassVar = {"n_quantiles": "n_quantiles", "n_critics": "n_critics"}

    def __post_init__(self) -> None:
        if self.top_quantiles_to_drop_per_net >= self.n_quantiles:
            raise UserError("algo.top_quantiles_to_drop_per_net leaves none. Set it below algo.n_quantiles.")


@dataclass(frozen=True)
class Td3(OffPolicy):
    action_noise: NonNegative = option("The deviation of the noise on actions, which count from -1 to 1")
    policy_delay: Count = option("Updates of the critics for each of the actor")
    target_policy_noise: NonNegative = option("The deviation of the noise on the target's actions")
    target_noise_clip: NonNegative = option("The bound on that noise")

    sb3_class = "stable_baselines3.TD3"
    actions = ("Box",)


SCHEMAS: dict[str, type[Algo]] = {
    "ppo": Ppo,
    "maskable_ppo": MaskablePpo,
    "recurrent_ppo": RecurrentPpo,
    "a2c": A2c,
    "dqn": Dqn,
    "qrdqn": QrDqn,
    "sac": Sac,
    "tqc": Tqc,
    "td3": Td3,
}
