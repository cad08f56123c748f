"""How an engine's named observations and actions become the one space of each that SB3 takes."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from math import prod
from typing import Any

import numpy as np
from gymnasium import spaces

from research.core.errors import UserError
from research.core.masks import branch_sizes
from research.core.rows import Array, Observations
from research.core.spaces.leaves import best_indices
from research.core.spaces.special import mixed_box

MAX_VALUES = 2**24
# Between the keys of nested dictionaries, in a part's name.
SEPARATOR = "/"


@dataclass(frozen=True)
class Layout:
    """An engine's named observations and actions, and the policy's spaces for them.

    Choices alone become a `Discrete` or a `MultiDiscrete`, and numbers alone a `Box`. A mix becomes a `Box`
    too, in which a choice has a score for each of its options. The highest is taken.
    """

    engine: str
    # Both are in the game's own order.
    observations: Mapping[str, Any]
    actions: Mapping[str, Any]
    # The names of the actions, in the order in which they are flattened.
    order: tuple[str, ...]
    # The physics ticks in a step, where they are known.
    action_repeat: int | None = None

    def __post_init__(self) -> None:
        if not (self.observations and self.actions):
            raise UserError(
                f"The {self.engine} game declares an agent without observations or without actions."
            )

    @cached_property
    def observation_space(self) -> spaces.Space:
        """The policy's observation space. A lone observation needs no dict around it."""
        first, *rest = self.observations.values()
        return spaces.Dict(dict(self.observations)) if rest else first

    def joined(self, observations: dict[str, Array]) -> Observations:
        return observations if len(self.observations) > 1 else next(iter(observations.values()))

    @cached_property
    def is_continuous(self) -> bool:
        return any(isinstance(part, spaces.Box) for part in self.actions.values())

    @cached_property
    def action_space(self) -> spaces.Space:
        parts = [self.actions[name] for name in self.order]
        if not self.is_continuous:
            sizes = [size for part in parts for size in branch_sizes(part)]
            return spaces.Discrete(sizes[0]) if len(sizes) == 1 else spaces.MultiDiscrete(sizes)
        boxes = [
            part if isinstance(part, spaces.Box) else spaces.Box(-1, 1, (n_scores(part),)) for part in parts
        ]
        low, high = (np.concatenate([getattr(box, end).ravel() for box in boxes]) for end in ("low", "high"))
        widths = [prod(part.shape) if isinstance(part, spaces.Box) else branch_sizes(part) for part in parts]
        return mixed_box(low, high, widths)

    def columns(self, *, scores: bool) -> dict[str, slice]:
        """Where each part lies in a flat action or, with `scores`, in a row with a value for each option."""
        places = {}
        start = 0
        for name in self.order:
            part = self.actions[name]
            width = n_scores(part) if scores else prod(part.shape)
            places[name] = slice(start, start + width)
            start = start + width
        return places

    def split(self, actions: Array, masks: Array | None = None) -> dict[str, Array]:
        """Splits flat actions into their named parts.

        A mix takes only options that `masks`, which cover its choices alone, allow.
        """
        flat = actions.reshape(len(actions), -1)
        parts = {}
        masked = 0
        for name, place in self._places.items():
            part = self.actions[name]
            values = flat[:, place]
            if isinstance(part, spaces.Box):
                values = values.clip(part.low.ravel(), part.high.ravel())
            elif self.is_continuous:
                if masks is not None:
                    values = np.where(masks[:, masked : masked + n_scores(part)], values, -np.inf)
                    masked += n_scores(part)
                values = best_indices(values, part)
            parts[name] = values.reshape(len(actions), *part.shape)
        return parts

    @cached_property
    def _places(self) -> dict[str, slice]:
        return self.columns(scores=self.is_continuous)


def n_scores(part: spaces.Space) -> int:
    return prod(part.shape) if isinstance(part, spaces.Box) else sum(branch_sizes(part))


def checked_shape(sizes: Sequence[Any]) -> tuple[int, ...]:
    """Raises `ValueError` for sizes that no real game declares, before anything is allocated for them."""
    shape = tuple(int(size) for size in sizes)
    if shape != tuple(sizes) or min(shape, default=1) < 0 or prod(shape) > MAX_VALUES:
        raise ValueError(f"the size {list(sizes)} is not a whole number of at most {MAX_VALUES:,} values")
    return shape
