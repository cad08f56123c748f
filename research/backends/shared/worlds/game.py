"""What a backend with shared worlds has to provide. `SharedWorlds` runs it."""

from abc import ABC, abstractmethod
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, TypeAlias

import numpy as np
from gymnasium import spaces
from gymnasium.vector.utils import create_empty_array

from research.backends.shared.worlds.layout import Layout
from research.core.errors import UserError
from research.core.rows import Array, Info, Observations
from research.core.spaces.conversion import Conversion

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

    `ended` is set once for each episode, also for one in which the agent never decided. An agent that has
    `ended` and is `deciding` has begun its next episode, and its reward belongs to the one before.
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
    # By row, the game's own infos, for callbacks.
    infos: dict[int, Mapping[str, Any]] = field(default_factory=dict)
    # What the agents that now make an episode's first decision were paid before it.
    early_rewards: Array | None = None
    # After a restart: the agents whose episode has begun, whether or not it is their turn.
    seated: Array | None = None

    @classmethod
    def blank(cls, observation_space: spaces.Space, size: int) -> "GroupResult":
        """Makes a result in which nothing has happened, to be filled in."""
        deciding, ended, timed_out = np.zeros((3, size), bool)
        return cls(create_empty_array(observation_space, size), deciding, np.zeros(size), ended, timed_out)


GroupResults: TypeAlias = dict[str, GroupResult]
Actions: TypeAlias = dict[str, Array]  # By kind. The rows of agents that are not deciding mean nothing.


class UnreachableError(UserError, AttributeError):
    """A callback has asked for an attribute of a game that is no Python object."""

    def __init__(self, name: str) -> None:
        super().__init__(
            f"The game runs in a program of its own, so {name!r} is out of reach of get_attr, set_attr "
            "and env_method. Read its infos instead, and send it values as reset options."
        )


class Game(ABC):
    """Some worlds, each with several agents, which restart only as a whole."""

    n_worlds: int
    agent_groups: dict[str, AgentGroup]
    # Whether new episodes begin without `restart`.
    restarts_itself = True
    takes_options = True
    may_idle = False
    # Whether slots are sure to be idle at times.
    always_idles = False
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

    def render(self, world: int, agent: int) -> Array | None:
        """A picture of the game that an agent of a world plays."""
        return None

    def take_statistics(self) -> dict[str, float]:
        return {}

    def rotate_sides(self, kind: str, n_sides: int, team_size: int) -> None:
        """Asks the game to move each match's teams on by one side with every restart, if it can."""
        return

    def get_attr(self, name: str, worlds: Sequence[int]) -> list[Any]:
        """Reads an attribute of the user's game in each of `worlds`, which are all different."""
        raise UnreachableError(name)

    def set_attr(self, name: str, value: Any, worlds: Sequence[int]) -> None:
        raise UnreachableError(name)

    def env_method(self, name: str, worlds: Sequence[int], *args: Any, **kwargs: Any) -> list[Any]:
        raise UnreachableError(name)
