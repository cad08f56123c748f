"""What such a backend has to provide. `Worlds` makes a batch of it."""

from abc import ABC, abstractmethod
from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any, TypeAlias

from gymnasium import spaces

from research.contract import Array, Info, Observations


@dataclass(frozen=True)
class Kind:
    """The agents of one world that share their spaces. Each has a row in every array."""

    n_agents: int
    observation_space: spaces.Space
    action_space: spaces.Space
    # A number below `n_agents` for each row. Equal ones share their reset options; with None, all rows do.
    option_groups: Array | None = None
    # The game's own names for the parts of an action, in the order in which they are flattened.
    action_parts: Mapping[str, spaces.Space] | None = None


@dataclass
class Report:
    """What happened to one kind of agent since it last reported.

    An agent that has `ended` and is `deciding` has begun its next episode.
    """

    observations: Observations  # They count where `deciding` is set.
    deciding: Array
    rewards: Array
    ended: Array
    timed_out: Array
    # By row, the true last observations of the episodes that ended.
    last: dict[int, Observations] = field(default_factory=dict)
    masks: Array | None = None
    # NaN stands for no value.
    metrics: dict[str, Array] = field(default_factory=dict)


Reports: TypeAlias = dict[str, Report]
Actions: TypeAlias = dict[str, Array]  # By kind. The rows of agents that are not deciding mean nothing.


class Game(ABC):
    n_worlds: int
    kinds: dict[str, Kind]
    # Whether new episodes begin without `restart`.
    restarts_itself = True
    takes_options = True
    # Why a slot may be idle, or None if none ever is.
    idle: str | None = None

    @abstractmethod
    def restart(self, seeds: Mapping[int, int | None], options: Mapping[int, Info]) -> list[Reports]:
        """Begins anew in some worlds. Both arguments go by world, and options have a row for each agent."""

    @abstractmethod
    def advance(self, actions: Mapping[int, Actions]) -> list[Reports | None]:
        """Steps some worlds. None stands for one that was lost, and needs a `restart`."""

    @abstractmethod
    def close(self) -> None: ...

    def render(self) -> Array | None:
        """A picture of the first world."""
        return None

    def take_statistics(self) -> dict[str, float]:
        return {}

    def inner(self) -> Any:
        """The user's own vector environment, if there is one."""
        return None
