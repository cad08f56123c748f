"""One PettingZoo game: what its two interfaces share."""

from abc import ABC, abstractmethod
from typing import Any, ClassVar

from research.backends.pettingzoo.kinds import Kind, agents_by_kind
from research.backends.vector.inspection import Inspector
from research.backends.worlds.game import Actions, AgentGroup, GroupResults
from research.reset_options import WatchedOptions
from research.rows import Array, Info


class World(ABC):
    takes_turns: ClassVar[bool]

    def __init__(self, env: Any, inspector: Inspector | None, *, by_name: bool) -> None:
        self._env, self._given = env, WatchedOptions({})
        self._name = type(getattr(env, "unwrapped", env)).__name__
        self._kinds = {
            name: Kind(env, agents, self._name, inspector)
            for name, agents in agents_by_kind(env, by_name=by_name).items()
        }
        # Each agent's kind, and its row there.
        self._places = {
            agent: (name, row) for name, kind in self._kinds.items() for agent, row in kind.rows.items()
        }

    def reset(self, seed: int | None, options: Info) -> GroupResults:
        if seed is None:  # Otherwise the episode before may not have been played.
            self._given.warn_of_unread(self._name)
        self._given = WatchedOptions(options)
        return self._begin(seed, self._given or None)

    @abstractmethod
    def _begin(self, seed: int | None, options: Info | None) -> GroupResults: ...

    @abstractmethod
    def step(self, actions: Actions) -> GroupResults:
        """`actions` have a row for each possible agent."""

    def describe(self) -> tuple[dict[str, AgentGroup], bool]:
        """Its agents, and whether they take turns."""
        return {name: kind.agent_group for name, kind in self._kinds.items()}, self.takes_turns

    def render(self) -> Array | None:
        return self._env.render() if getattr(self._env, "render_mode", None) == "rgb_array" else None

    def close(self) -> None:
        self._env.close()
