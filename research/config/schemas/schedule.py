"""Values that change over the budget."""

from dataclasses import dataclass
from math import cos, pi
from typing import Annotated, Any, Literal

from pydantic import Discriminator, Tag, with_config

from research.options import AnyCase, NonNegative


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
