"""One PettingZoo game: what its two interfaces share."""

from abc import ABC, abstractmethod
from typing import Any, ClassVar

import numpy as np
from gymnasium import spaces

from research.backends.vector.inspection import Inspector
from research.backends.vector.results import ObservationReader
from research.backends.worlds.game import AgentGroup, GroupResult, GroupResults
from research.conversion import BESIDE_MASK, Conversion
from research.errors import UserError
from research.masks import branch_sizes, find_mask
from research.rows import Array, Info, copy_rows, put_rows, take_rows


class World(ABC):
    takes_turns: ClassVar[bool]

    def __init__(self, env: Any, inspector: Inspector | None) -> None:
        self._env, self._inspector = env, inspector
        self._rows = {agent: row for row, agent in enumerate(env.possible_agents)}
        first, *rest = self._rows
        self._given_space, action_space = env.observation_space(first), env.action_space(first)
        for agent in rest:
            own = env.observation_space(agent), env.action_space(agent)
            if own != (self._given_space, action_space):
                raise UserError(
                    f"The agents {first} and {agent} have different spaces, so they cannot share a policy. "
                    "Pad them to the same, as SuperSuit's pad_observations_v0 and pad_action_space_v0 do."
                )
        # The mask reaches the algorithm, and is no input for the network.
        space = self._given_space
        self._unpacks = isinstance(space, spaces.Dict) and space.keys() == BESIDE_MASK
        self._conversion = Conversion(space["observation"] if self._unpacks else space, action_space)
        self._observations, self._actions = self._conversion.observations, self._conversion.actions
        self._name = type(getattr(env, "unwrapped", env)).__name__
        self._reader = ObservationReader(self._observations, self._name)

    @abstractmethod
    def reset(self, seed: int | None, options: Info) -> GroupResults: ...

    @abstractmethod
    def step(self, actions: Array) -> GroupResults:
        """`actions` has a row for each possible agent."""

    def describe(self) -> tuple[AgentGroup, bool]:
        """Its agents, and whether they take turns."""
        shown = self._observations.space, self._actions.space
        return AgentGroup(len(self._rows), *shown, conversion=self._conversion), self.takes_turns

    def render(self) -> Array | None:
        return self._env.render() if getattr(self._env, "render_mode", None) == "rgb_array" else None

    def close(self) -> None:
        self._env.close()

    def _for_game(self, actions: Array) -> Any:
        return actions.copy() if self._actions.is_plain else self._actions.of_each(actions)

    def _observe(self, result: GroupResult, row: int, observation: Any, info: Info) -> None:
        if self._inspector is not None:
            self._inspector.see((self, row), observation, self._given_space, batched=False)
        if (mask := find_mask(observation, info)) is not None:
            if result.masks is None:
                result.masks = np.ones((len(self._rows), sum(branch_sizes(self._actions.space))), bool)
            result.masks[row] = self._actions.mask(mask)
        seen = observation["observation"] if self._unpacks else observation
        put_rows(result.observations, row, self._reader.shown(seen))
        if result.ended[row]:
            result.last[row] = copy_rows(take_rows(result.observations, row))
