"""What a level design problem consists of."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from math import inf
from typing import ClassVar

from research.contract import Array


@dataclass(frozen=True)
class Goal:
    """A statistic is rewarded, times `weight`, for coming closer to the range from `low` to `high`."""

    low: float
    high: float
    weight: float


def between(low: float, high: float, *, weight: float) -> Goal:
    return Goal(low, high, weight)


def exactly(value: float, *, weight: float) -> Goal:
    return Goal(value, value, weight)


def at_least(low: float, *, weight: float) -> Goal:
    return Goal(low, inf, weight)


def maximise(*, weight: float) -> Goal:
    return Goal(inf, inf, weight)


@dataclass(frozen=True)
class Problem(ABC):
    """A game's tiles, statistics and goals. The fields of a subclass are its `env.parameters`."""

    # Tile names in id order, each with its probability in a start map.
    tiles: ClassVar[dict[str, float]]
    # Width and height, unless the config gives others.
    size: ClassVar[tuple[int, int]]
    # The tile that surrounds the map in crops and pictures.
    border: ClassVar[str] = "solid"
    # The side of the window that `crop` shows by default.
    crop_size: ClassVar[int] = 28
    # For `level_features`: the tiles that cannot be walked through, and those whose position matters.
    obstacles: ClassVar[tuple[str, ...]] = ("solid",)
    landmarks: ClassVar[tuple[str, ...]] = ()
    # A kernel `measure(level, stats, work)`. It writes the statistics into `stats` in the order of `goals`,
    # may use `work` as it likes, and returns whether the level is playable.
    measure: ClassVar[Callable[..., bool]]

    @abstractmethod
    def goals(self) -> dict[str, Goal]:
        """Every statistic by name, with its goal."""

    @abstractmethod
    def success(self, stats: Mapping[str, Array], start: Mapping[str, Array]) -> Array:
        """Which levels of a batch end their episode, given their present and starting statistics."""

    def draws_density(self) -> bool:
        """Whether each start map mixes the first two tiles in a ratio of its own."""
        return False

    def workspace_size(self, width: int, height: int) -> int:
        """How many 32-bit integers `measure` needs in `work`. Each thread gets them once."""
        return 2 * width * height
