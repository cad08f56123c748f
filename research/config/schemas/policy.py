"""The networks' options."""

from dataclasses import dataclass
from typing import Annotated, Literal, TypeAlias

from pydantic import Field

from research.errors import UserError
from research.options import AnyCase, Count, NonNegative, option

Width = Annotated[Count, Field(le=16384)]
Layers = Annotated[list[Width], Field(max_length=64)]


@dataclass(frozen=True)
class Mlp:
    net_arch: Layers = option("Units in each hidden layer; the actor and the critic each get their own")
    activation: Annotated[Literal["relu", "tanh"], AnyCase] = option("The hidden layers' activation")


@dataclass(frozen=True)
class Cnn:
    filters: Layers = option("Filters in each unpadded 3x3 convolution")
    strides: Layers = option("The stride of each convolution")
    features: Width = option("Units in the dense layer that follows")

    def __post_init__(self) -> None:
        if len(self.filters) != len(self.strides):
            raise UserError("policy.filters and policy.strides differ in length. Give one stride for each.")


@dataclass(frozen=True)
class FullyConv:
    filters: Layers = option("Filters in each padded 3x3 convolution before the one that gives the logits")
    value_strides: Layers = option("The stride of each unpadded 3x3 convolution in the value head")
    value_filters: Width = option("Filters in the value head's convolutions")
    relu_logits: bool = option("Pass the logits through a ReLU, as the published network does")


@dataclass(frozen=True)
class Nca:
    filters: Layers = option("Filters in each padded 3x3 convolution by which a cell sees its surroundings")
    features: Width = option("Units in the layer that each cell then applies alone")
    inertia: NonNegative = option(
        "Added to the logit of a cell's present tile, so that few cells change at first"
    )


@dataclass(frozen=True)
class PerCell:
    net_arch: Layers = option("Units in each hidden layer of the MLP that all cells share")
    value_units: Width = option("Units in the critic's layer, which reads the mean over the cells")


Policy: TypeAlias = Mlp | Cnn | FullyConv | Nca | PerCell
SCHEMAS = {"mlp": Mlp, "cnn": Cnn, "fully_conv": FullyConv, "nca": Nca, "per_cell": PerCell}
