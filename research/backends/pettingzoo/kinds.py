"""Sorts a PettingZoo game's agents into kinds."""

import re
from collections import defaultdict
from typing import Any

import numpy as np
from gymnasium import spaces

from research.backends.vector.inspection import Inspector
from research.backends.vector.results import ObservationReader
from research.backends.worlds.game import AGENTS, AgentGroup, GroupResult
from research.conversion import BESIDE_MASK, Conversion
from research.errors import UserError
from research.masks import branch_sizes, find_mask
from research.rows import Array, Info, copy_rows, put_rows, take_rows

_NUMBER = re.compile(r"[_\- ]?\d+$")


class Kind:
    """The agents that share a policy. Each has a row."""

    def __init__(self, env: Any, agents: list[Any], game_name: str, inspector: Inspector | None) -> None:
        self.rows = {agent: row for row, agent in enumerate(agents)}
        self._inspector = inspector
        first, *rest = agents
        self._given_space, action_space = _spaces_of(env, first)
        for agent in rest:
            if _spaces_of(env, agent) != (self._given_space, action_space):
                raise UserError(
                    f"The agents {first} and {agent} have different spaces, so they cannot share a policy. "
                    "Give them names that differ in more than a number, or pad their spaces to the same."
                )
        # The mask reaches the algorithm, and is no input for the network.
        space = self._given_space
        self._unpacks = False
        if isinstance(space, spaces.Dict) and space.keys() == BESIDE_MASK:
            self._unpacks, space = True, space["observation"]
        conversion = Conversion(space, action_space)
        self._actions = conversion.actions
        self._reader = ObservationReader(conversion.observations, game_name)
        shown = conversion.observations.space, conversion.actions.space
        self.agent_group = AgentGroup(len(agents), *shown, conversion=conversion)

    def blank_result(self) -> GroupResult:
        return GroupResult.blank(self.agent_group.observation_space, len(self.rows))

    def for_game(self, actions: Array) -> Any:
        return actions.copy() if self._actions.is_plain else self._actions.of_each(actions)

    def observe(self, result: GroupResult, row: int, observation: Any, info: Info) -> None:
        if self._inspector is not None:
            self._inspector.see((self, row), observation, self._given_space, batched=False)
        if (mask := find_mask(observation, info)) is not None:
            if result.masks is None:
                result.masks = np.ones((len(self.rows), sum(branch_sizes(self._actions.space))), bool)
            result.masks[row] = self._actions.mask(mask)
        seen = observation["observation"] if self._unpacks else observation
        put_rows(result.observations, row, self._reader.shown(seen))
        if result.ended[row]:
            result.last[row] = copy_rows(take_rows(result.observations, row))


def agents_by_kind(env: Any, *, by_name: bool) -> dict[str, list[Any]]:
    """All are one kind if their spaces allow, unless they are wanted `by_name`: `red_0` is then a `red`."""
    first, *rest = agents = list(env.possible_agents)
    if not by_name and all(_spaces_of(env, agent) == _spaces_of(env, first) for agent in rest):
        return {AGENTS: agents}
    kinds = defaultdict(list)
    for agent in agents:
        kinds[_NUMBER.sub("", str(agent)) or AGENTS].append(agent)
    return dict(kinds)


def _spaces_of(env: Any, agent: Any) -> tuple[spaces.Space, spaces.Space]:
    return env.observation_space(agent), env.action_space(agent)
