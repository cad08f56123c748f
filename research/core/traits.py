"""The typed description of an environment, which each layer of a stack hands to the next."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field, replace
from math import inf, isfinite
from pathlib import Path
from threading import Lock
from typing import Any, TypeAlias, TypeVar

import numpy as np

from research.core.errors import RunError, UserError, choose, warn
from research.core.rows import Array, Info, Observations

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
    # False where a search follows the targets, so that any will do, whatever the usual ones are.
    needs_training: bool = True


@dataclass(frozen=True)
class TileChannels:
    """Where an image shows each cell's present tile: in a channel for each tile, or as 0 or 1 in one."""

    # The observation that this is true of.
    shape: tuple[int, ...]
    start: int
    count: int


@dataclass(frozen=True)
class Traits:
    """The description of an environment. A wrapper passes it on, or a copy from `dataclasses.replace`."""

    # Whether a slot can sit out a step, and why, for messages.
    may_idle: bool = False
    idle_reason: str = ""
    # False where agents share a game that restarts only as a whole.
    resets_one_slot: bool = True
    takes_options: bool = True
    # Whether the game takes the reset option `resting`, and then spends no work on those slots' episodes.
    can_rest: bool = False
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
    assessor: str = "research.playing.assessor.Assessor"
    # What only some layers understand, such as a game's rules. They find it by its class.
    details: tuple[object, ...] = ()

    def find(self, detail_class: type[Detail]) -> Detail | None:
        return next((detail for detail in self.details if isinstance(detail, detail_class)), None)

    def idling(self, reason: str) -> "Traits":
        """Returns these traits for a stack that has idle slots. An earlier reason stays."""
        return replace(self, may_idle=True, idle_reason=self.idle_reason or reason)


def ends_of(target: Any) -> Range:
    """Returns the two ends of a target, which is a number or a range. An open end is infinite."""
    low, high = target if np.ndim(target) else (target, target)
    return -inf if low is None else low, inf if high is None else high


def checked_target(bounds: Mapping[str, Range], where: str, name: str, target: Any) -> str:
    """Refuses a target outside its statistic's bounds, and returns the name as `bounds` spell it."""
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


@dataclass(frozen=True)
class Narration:
    """A detail of the traits: a game as text, for a person at a terminal. What it lacks is None."""

    # What a slot's player may know now.
    view: Callable[[int], str] | None = None
    # The name of one of the policy's actions.
    action: Callable[[Any], str] | None = None


class ScriptError(RunError):
    """The game has printed an error that the user has not accepted."""


@dataclass
class ScriptErrors:
    """A detail of the traits: the errors that a game has printed and played on from.

    All instances add to one tally, each from the thread that reads its output.
    """

    are_accepted: bool
    count: int = 0
    # The first one with its place, and the log that holds it.
    first: str = ""
    log: Path | None = None
    _lock: Lock = field(default_factory=Lock, repr=False)

    def add(self, error: str, log: Path) -> None:
        with self._lock:
            if not self.count:
                self.first = error
                self.log = log
                if self.are_accepted:
                    warn(f"The game has a script error: {error}\nIts log is {log}")
            self.count += 1

    def require_accepted(self) -> None:
        if self.count and not self.are_accepted:
            raise ScriptError(
                f"The game has a script error: {self.first}\n"
                f"Fix it, or set env.stop_on_errors=false to play on despite it. Its log is {self.log}"
            )

    def account(self) -> str:
        if self.count == 1:
            return f"1 script error, in {self.log}: {self.first}"
        return f"{self.count:,} script errors. The first, in {self.log}: {self.first}"
