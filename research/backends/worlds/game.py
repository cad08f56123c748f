"""What such a backend has to provide. `SharedWorlds` runs it."""

from abc import ABC, abstractmethod
from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any, TypeAlias

import numpy as np
from gymnasium import spaces
from gymnasium.vector.utils import create_empty_array

from research.backends.worlds.layout import Layout
from research.conversion import Conversion
from research.rows import Array, Info, Observations

# The name of the only kind, in a game that has none for it.
AGENTS = "agents"


@dataclass(frozen=True)
class AgentGroup:
    """The agents of one world that share their spaces. Each has a row in every array."""

    n_agents: int
    observation_space: spaces.Space
    action_space: spaces.Space
    # A small number for each row. Equal ones share their reset options, in any kind. With None, all do.
    option_groups: tuple[int, ...] | None = None
    layout: Layout | None = None
    # How the two spaces above follow from the game's own, where a user has declared those.
    conversion: Conversion | None = None


@dataclass
class GroupResult:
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

    @classmethod
    def blank(cls, observation_space: spaces.Space, size: int) -> "GroupResult":
        """One in which nothing has happened, to be filled in."""
        deciding, ended, timed_out = np.zeros((3, size), bool)
        return cls(create_empty_array(observation_space, size), deciding, np.zeros(size), ended, timed_out)


GroupResults: TypeAlias = dict[str, GroupResult]
Actions: TypeAlias = dict[str, Array]  # By kind. The rows of agents that are not deciding mean nothing.


class Game(ABC):
    n_worlds: int
    agent_groups: dict[str, AgentGroup]
    # Whether new episodes begin without `restart`.
    restarts_itself = True
    # Whether an agent's first decision may come later than the others'.
    takes_turns = False
    takes_options = True
    may_idle = False
    idle_reason = ""
    # What it adds to the details of the batch's traits.
    details: tuple[object, ...] = ()

    @abstractmethod
    def restart(self, seeds: Mapping[int, int | None], options: Mapping[int, Info]) -> list[GroupResults]:
        """Begins anew in some worlds. Both arguments go by world, and options have a row for each agent."""

    @abstractmethod
    def advance(self, actions: Mapping[int, Actions]) -> list[GroupResults | None]:
        """Steps some worlds. None stands for one that was lost, and needs a `restart`."""

    @abstractmethod
    def close(self) -> None: ...

    def render(self) -> Array | None:
        """A picture of the first world."""
        return None

    def take_statistics(self) -> dict[str, float]:
        return {}

    def vec_env(self) -> Any:
        """The user's own SB3 `VecEnv`, if there is one."""
        return None
