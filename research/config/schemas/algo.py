"""The algorithms' options. They keep SB3's names."""

import re
from collections.abc import Mapping
from dataclasses import dataclass
from math import cos, pi
from typing import Annotated, Any, ClassVar, Literal

from pydantic import AfterValidator, BeforeValidator, Discriminator, Field, Tag, with_config

from research.core.errors import UserError
from research.core.options import (
    AnyCase,
    ClassOrName,
    Count,
    CountOrMinusOne,
    Fraction,
    NonNegative,
    Positive,
    Real,
    Whole,
    as_in_format_1,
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


def _auto_or_number(value: Any) -> str:
    return "<auto>" if isinstance(value, str) and value.lower().startswith("auto") else "<number>"


def _learned_from(text: str) -> str:
    start = re.fullmatch(r"auto(?:_(\d*\.?\d+(?:e[-+]?\d+)?))?", text)
    if not start or float(start[1] or 1) == 0:
        raise ValueError("It should be a number, auto, or auto_X to be learned from an X above 0")
    return text


def _without_step(value: Any) -> Any:
    """Drops the unit from SB3's `[4, step]`, so that a setting has one spelling."""
    is_pair = isinstance(value, list | tuple) and len(value) == 2
    return value[0] if is_pair and str(value[1]).lower() == "step" else value


def _steps_or_episodes(value: Any) -> str:
    return "<episodes>" if isinstance(value, list | tuple) else "<steps>"


Temperature = Annotated[
    Annotated[NonNegative, Tag("<number>")]
    | Annotated[str, AfterValidator(_learned_from), AnyCase, Tag("<auto>")],
    Discriminator(_auto_or_number),
]
Entropy = Annotated[
    Annotated[Real, Tag("<number>")] | Annotated[Literal["auto"], AnyCase, Tag("<auto>")],
    Discriminator(_auto_or_number),
]
Episodes = tuple[Count, Annotated[Literal["episode"], AnyCase]]
TrainFreq = Annotated[
    Annotated[
        Annotated[Count, Tag("<steps>")] | Annotated[Episodes, Tag("<episodes>")],
        Discriminator(_steps_or_episodes),
    ],
    BeforeValidator(_without_step),
]
Arguments = dict[str, Any]


@dataclass(frozen=True)
class Algo:
    learning_rate: Scheduled = option("The optimiser's step size: a number or a schedule")
    gamma: Fraction = option("The discount")
    stats_window_size: Count | None = option(
        "The latest episodes that training's scores are means of; null takes 100, or one for each slot"
    )
    policy_kwargs: Arguments = option("Further arguments of SB3's policy, as in {use_expln: true}")

    # The SB3 class that these are the options of.
    sb3_class: ClassVar[str] = "stable_baselines3.common.base_class.BaseAlgorithm"
    # The names of the action spaces that the algorithm takes.
    actions: ClassVar[tuple[str, ...]] = ("Discrete", "MultiDiscrete", "MultiBinary", "Box")
    # The options that SB3 takes as arguments of the policy, with their names there.
    for_policy: ClassVar[Mapping[str, str]] = {}
    # The options that are no arguments of the class, but go into one.
    translated: ClassVar[tuple[str, ...]] = ()
    # SB3's network for it, as options of `policy=mlp`.
    network: ClassVar[Mapping[str, Any]] = {"net_arch": [64, 64], "activation": "tanh"}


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
class RolloutBuffer:
    rollout_buffer_class: str | None = option(
        "Your rollout buffer, as MODULE.CLASS; null takes the usual one"
    )
    rollout_buffer_kwargs: Arguments = option("Its further arguments")


@dataclass(frozen=True)
class A2c(RolloutBuffer, Sde, OnPolicy):
    use_rms_prop: bool = option("Optimise by RMSprop and not by Adam, unless policy.optimizer is set")
    rms_prop_eps: Positive = option("RMSprop's epsilon")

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
class Ppo(RolloutBuffer, Sde, MlAgentsUpdate):
    sb3_class = "stable_baselines3.PPO"


@dataclass(frozen=True)
class MaskablePpo(RolloutBuffer, MlAgentsUpdate):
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
    train_freq: TrainFreq = option(
        "Steps between updates, counted over all environments, or [N, episode] with one environment"
    )
    gradient_steps: CountOrMinusOne = option("Minibatches in an update; -1 takes one for each new transition")
    n_steps: Annotated[Count, Field(le=1000)] = option("Rewards in a target before it bootstraps")
    replay_buffer_class: ClassOrName | None = option(
        "her for hindsight replay, or your MODULE.CLASS; null takes the plain buffer"
    )
    replay_buffer_kwargs: Arguments = option("The buffer's further arguments, as in {n_sampled_goal: 8}")
    optimize_memory_usage: bool = option(
        "Keep each observation once; it needs {handle_timeout_termination: false} among those"
    )
    # It counted `train_freq` in steps of the whole batch, and gave `cnn` no layers after its features.
    format_1: bool = as_in_format_1()

    sb3_class = "stable_baselines3.common.off_policy_algorithm.OffPolicyAlgorithm"
    network: ClassVar = {"net_arch": [256, 256], "activation": "relu"}

    def __post_init__(self) -> None:
        if self.n_steps > 1 and (self.replay_buffer_class or self.optimize_memory_usage):
            other = "replay_buffer_class" if self.replay_buffer_class else "optimize_memory_usage"
            raise UserError(f"algo.n_steps needs a buffer of its own. Leave out that or algo.{other}.")
        if self.optimize_memory_usage and self.replay_buffer_kwargs.get("handle_timeout_termination", True):
            raise UserError(
                "With algo.optimize_memory_usage, SB3 takes a time limit for the game's end. "
                "To accept that, set algo.replay_buffer_kwargs.handle_timeout_termination=false."
            )


@dataclass(frozen=True)
class TargetNetwork(OffPolicy):
    """The algorithms that bootstrap from a slower copy of their network."""

    tau: Fraction = option("How far the target network moves to the trained one at each of its updates")


@dataclass(frozen=True)
class EpsilonGreedy(TargetNetwork):
    """What DQN and QR-DQN share."""

    target_update_interval: Count = option("Environment steps between updates of the target network")
    exploration_fraction: Annotated[Fraction, Field(gt=0)] = option(
        "The share of the budget over which exploration falls"
    )
    exploration_initial_eps: Fraction = option("The chance of a random action at the start")
    exploration_final_eps: Fraction = option("The chance of a random action after it has fallen")

    actions = ("Discrete",)
    network: ClassVar = {"net_arch": [64, 64], "activation": "relu"}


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
class Continuous(OffPolicy):
    """The algorithms with an actor for Box actions, and critics that judge its actions."""

    n_critics: Annotated[Count, Field(le=100)] = option("Critics")
    action_noise: NonNegative | None = option(
        "The deviation of the noise on actions, which count from -1 to 1; null adds none"
    )
    action_noise_type: Annotated[Literal["normal", "ornstein-uhlenbeck"], AnyCase] = option(
        "Whether that noise is normal, or ornstein-uhlenbeck and so drifts from step to step"
    )

    actions = ("Box",)
    for_policy: ClassVar = {"n_critics": "n_critics"}
    translated: ClassVar[tuple[str, ...]] = ("action_noise_type",)


@dataclass(frozen=True)
class Soft(Sde, Continuous):
    """The algorithms that are paid for their entropy too."""

    ent_coef: Temperature = option("The weight of the entropy; auto learns it, and auto_0.1 starts from 0.1")
    temperature: Positive | None = option("A fixed ent_coef, by its other name")
    target_entropy: Entropy = option(
        "The entropy that a learned weight aims at; auto is -1 for each dimension"
    )
    use_sde_at_warmup: bool = option("With use_sde, explore by it before the first update too")

    translated: ClassVar = (*Continuous.translated, "temperature")

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.temperature is not None and self.ent_coef != "auto":
            raise UserError("algo.temperature is another name for algo.ent_coef. Set one of them.")


@dataclass(frozen=True)
class Sac(Soft, TargetNetwork):
    target_update_interval: Count = option("The target moves after every so many minibatches of an update")

    sb3_class = "stable_baselines3.SAC"


@dataclass(frozen=True)
class Tqc(Sac):
    n_quantiles: Quantiles = option("Quantiles that each critic predicts")
    top_quantiles_to_drop_per_net: Whole = option(
        "The highest quantiles of each critic that targets leave out"
    )

    sb3_class = "sb3_contrib.TQC"
    for_policy: ClassVar = {"n_quantiles": "n_quantiles", "n_critics": "n_critics"}

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.top_quantiles_to_drop_per_net >= self.n_quantiles:
            raise UserError("algo.top_quantiles_to_drop_per_net leaves none. Set it below algo.n_quantiles.")


@dataclass(frozen=True)
class CrossQ(Soft):
    batch_size: Annotated[Count, Field(ge=2)] = option("Transitions in a minibatch")
    policy_delay: Count = option("Updates of the critics for each of the actor")

    sb3_class = "sb3_contrib.CrossQ"
    network: ClassVar = {"net_arch": {"pi": [256, 256], "vf": [1024, 1024]}, "activation": "relu"}


@dataclass(frozen=True)
class Td3(Continuous, TargetNetwork):
    policy_delay: Count = option("Updates of the critics for each of the actor")
    target_policy_noise: NonNegative = option("The deviation of the noise on the target's actions")
    target_noise_clip: NonNegative = option("The bound on that noise")

    sb3_class = "stable_baselines3.TD3"
    network: ClassVar = {"net_arch": [400, 300], "activation": "relu"}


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
    "crossq": CrossQ,
}
