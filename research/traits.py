"""The typed description of an environment, which each layer of a stack hands to the next."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field, replace
from math import inf, isfinite
from typing import Any, TypeAlias, TypeVar

import numpy as np

from research.errors import UserError, choose
from research.rows import Array, Info, Observations

Detail = TypeVar("Detail")
Range: TypeAlias = tuple[float, float]
ANY_NUMBER: Range = (-inf, inf)


@dataclass(frozen=True)
class TaskSpace:
    """The reset options that a teacher may draw, where the environment knows them."""

    # Those that are drawn unless the teacher's box says otherwise.
    controls: Mapping[str, Range]
    # All that may be drawn, with the values that they can take.
    limits: Mapping[str, Range]
    # What to tell someone who adds a teacher while there is nothing to draw.
    advice: str
    # Gives some slots new tasks in mid-episode, where that is possible.
    retarget: Callable[[Array, Mapping[str, Array]], None] | None = None
    # The targets that the controls get when nobody asks for others.
    usual: Mapping[str, Range] = field(default_factory=dict)
    # The metric by which a teacher judges an episode, unless it is given another.
    score: str | None = None


@dataclass(frozen=True)
class TileChannels:
    """Where an image shows each cell's present tile: in a channel for each tile, or as 0 or 1 in one."""

    # The observation that this is true of.
    shape: tuple[int, ...]
    start: int
    count: int


@dataclass(frozen=True)
class Traits:
    """A wrapper passes on the traits of its inner environment, or a copy made by `dataclasses.replace`."""

    # Whether a slot can sit out a step, and why, for messages.
    may_idle: bool = False
    idle_reason: str = ""
    # False where agents share a game that restarts only as a whole.
    resets_one_slot: bool = True
    takes_options: bool = True
    may_have_masks: bool = True
    # Whether a time limit counts as a termination, and not as a truncation.
    timeouts_terminate: bool = False
    # How many threads a wrapper may use.
    threads: int = 1
    tasks: TaskSpace | None = None
    tile_channels: TileChannels | None = None
    # The entries of `info` that show what an episode has made. Its first and last ones are kept.
    kept_info: tuple[str, ...] = ()
    # Rebuilds the `info` that wrappers need from the game's observations, when the game is not at hand.
    info_of: Callable[[Observations], Info] | None = None
    # The class with the game's own scores, baselines and pictures. It is named, so that it loads late.
    assessor: str = "research.evaluation.assessor.Assessor"
    # What only some layers understand, such as a game's rules. They find it by its class.
    details: tuple[object, ...] = ()

    def find(self, kind: type[Detail]) -> Detail | None:
        return next((detail for detail in self.details if isinstance(detail, kind)), None)

    def idling(self, reason: str) -> "Traits":
        """These traits, for a stack that has idle slots. An earlier reason stays."""
        return replace(self, may_idle=True, idle_reason=self.idle_reason or reason)


def ends_of(target: Any) -> Range:
    """Those of a number or a range. An open end is infinite."""
    low, high = target if np.ndim(target) else (target, target)
    return -inf if low is None else low, inf if high is None else high


def checked_target(bounds: Mapping[str, Range], where: str, name: str, target: Any) -> str:
    """The one of `bounds` that `name` means, once `target`, a number or a range, is known to lie in it."""
    name = choose(where, name, bounds)
    lowest, highest = bounds[name]
    low, high = ends_of(target)
    shown = list(target) if np.ndim(target) else f"{target:g}"
    if low > high:
        raise UserError(f"{where}.{name}={shown} falls. Put the lower end first.")
    if any(isfinite(end) and not lowest <= end <= highest for end in (low, high)):
        raise UserError(
            f"{where}.{name}={shown} is out of bounds. Targets go from {lowest:g} up to {highest:g}."
        )
    return name
