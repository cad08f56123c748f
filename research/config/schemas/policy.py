"""The networks' options."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Annotated, Any, Literal

from pydantic import BeforeValidator, Discriminator, Field, Tag, with_config

from research.core.errors import UserError
from research.core.options import (
    AnyCase,
    ClassOrName,
    Count,
    NonNegative,
    Real,
    Whole,
    as_in_format_1,
    option,
)

Width = Annotated[Count, Field(le=16384)]
Layers = Annotated[list[Width], Field(max_length=64)]


@with_config(extra="forbid")
@dataclass(frozen=True)
class Apart:
    """The layers of the actor and of the critic, by SB3's names."""

    pi: Layers
    vf: Layers


def unwrapped_net_arch(value: Any) -> Any:
    """Takes a dict out of the list that it arrives in, since Hydra cannot lay a dict over a list."""
    if isinstance(value, list) and len(value) == 1 and isinstance(value[0], dict):
        return value[0]
    return value


def _with_vf(value: Any) -> Any:
    """Renames `qf`, as SB3 calls the critic in its off-policy algorithms."""
    value = unwrapped_net_arch(value)
    if isinstance(value, dict) and "vf" not in value:
        return {"vf" if name == "qf" else name: layers for name, layers in value.items()}
    return value


def _form(value: Any) -> str:
    return "<apart>" if isinstance(value, dict | Apart) else "<layers>"


NetArch = Annotated[
    Annotated[Annotated[Layers, Tag("<layers>")] | Annotated[Apart, Tag("<apart>")], Discriminator(_form)],
    BeforeValidator(_with_vf),
]
VisualEncoder = Annotated[Literal["simple", "nature_cnn", "resnet", "match3", "fully_connected"], AnyCase]
Channels = Annotated[Literal["first", "last"], AnyCase] | None
CHANNELS = (
    "Where a picture has its channels; null takes last, or for 0-255 bytes first if that axis is shortest"
)


@dataclass(frozen=True)
class Policy:
    optimizer: ClassOrName | None = option(
        "A class in torch.optim, such as adamw, or your MODULE.CLASS; null takes the algorithm's own"
    )
    optimizer_kwargs: dict[str, Any] = option("The optimiser's arguments, as in {weight_decay: 0.01}")
    ortho_init: bool | None = option(
        "On-policy: start from orthogonal weights; null does, except in mlagents"
    )
    log_std_init: Real | None = option("The first log deviation of Box actions; null takes SB3's")


@dataclass(frozen=True)
class Extensible(Policy):
    """A network that ends in SB3's own actor and critic."""

    memory: Annotated[Whole, Field(le=8192)] | None = option(
        "Units in a GRU, under ppo and maskable_ppo; 0 or null has none"
    )
    memory_steps: Count = option("How many steps back the gradients flow through that memory")
    format_1: bool = as_in_format_1()  # It drew noisy scores for the choices among mixed actions.


@dataclass(frozen=True)
class Mlp(Extensible):
    net_arch: NetArch = option(
        "Units in each hidden layer, or {pi: [...], vf: [...]} for actor and critic apart; null takes SB3's"
    )
    activation: ClassOrName = option(
        "A class in torch.nn, such as relu, or your MODULE.CLASS; null takes SB3's"
    )


def with_network(values: Mapping[str, Any], network: Mapping[str, Any]) -> dict[str, Any]:
    """The values of an MLP, with the algorithm's usual `network` for those that are missing or null."""
    return {**values, **{name: usual for name, usual in network.items() if values.get(name) is None}}


@dataclass(frozen=True)
class MlAgents(Mlp):
    """The network of ML-Agents."""

    visual_encoder: VisualEncoder = option("The convolutions that each picture or grid goes through")
    visual_features: Width = option("Units in the dense layer that follows them")
    channels: Channels = option(CHANNELS)


@dataclass(frozen=True)
class Cnn(Extensible):
    filters: Layers = option("Filters in each unpadded 3x3 convolution")
    strides: Layers = option("The stride of each convolution")
    features: Width = option("Units in the dense layer that follows")
    channels: Channels = option(CHANNELS)

    def __post_init__(self) -> None:
        if len(self.filters) != len(self.strides):
            raise UserError("policy.filters and policy.strides differ in length. Give one stride for each.")


@dataclass(frozen=True)
class FullyConv(Policy):
    filters: Layers = option("Filters in each padded 3x3 convolution before the one that gives the logits")
    value_strides: Layers = option("The stride of each unpadded 3x3 convolution in the value head")
    value_filters: Width = option("Filters in the value head's convolutions")
    relu_logits: bool = option("Pass the logits through a ReLU, as the published network does")


@dataclass(frozen=True)
class Nca(Policy):
    filters: Layers = option("Filters in each padded convolution by which a cell sees its surroundings")
    reach: Annotated[Whole, Field(le=3)] = option("How many cells each of those sees in every direction")
    features: Width = option("Units in the layer that each cell then applies alone")
    inertia: NonNegative = option(
        "Added to the logit of a cell's present tile, so that few cells change at first"
    )
    format_1: bool = as_in_format_1()  # It read the tiles from the last channels, whatever the wrappers.


@dataclass(frozen=True)
class PerCell(Policy):
    net_arch: Layers = option("Units in each hidden layer of the MLP that all cells share")
    value_units: Width = option("Units in the critic's layer, which reads the mean over the cells")
    format_1: bool = as_in_format_1()  # It read the tiles from the last channels, whatever the wrappers.


SCHEMAS = {
    "mlp": Mlp,
    "mlagents": MlAgents,
    "cnn": Cnn,
    "fully_conv": FullyConv,
    "nca": Nca,
    "per_cell": PerCell,
}
