"""Sorts a PettingZoo game's agents into kinds, and keeps account of each kind's episodes."""

import re
from collections import defaultdict
from collections.abc import Collection
from dataclasses import dataclass
from typing import Any

import numpy as np
from gymnasium import spaces

from research.backends.shared.vector.results import Inspector, ObservationReader
from research.backends.shared.worlds.game import AGENTS, AgentGroup, GroupResult
from research.backends.shared.worlds.group_state import numbers_in
from research.core.errors import UserError
from research.core.masks import branch_sizes, find_mask
from research.core.rows import Array, Info, Observations, copy_rows, put_rows, take_rows
from research.core.spaces.conversion import BESIDE_MASK, Conversion

_NUMBER = re.compile(r"[_\- ]?\d+$")


@dataclass(frozen=True)
class _End:
    """The end of an agent's episode, until it is reported."""

    reward: float
    timed_out: bool
    last: Observations | None
    info: Info


class Kind:
    """The agents that share a policy. Each has a row in the results, filled in as the game speaks."""

    def __init__(self, env: Any, agents: list[Any], game_name: str, inspector: Inspector | None) -> None:
        self.rows = {agent: row for row, agent in enumerate(agents)}
        # The agents that are in an episode, each with what it was paid since its last turn.
        self.unpaid: dict[Any, float] = {}
        # The number of sides and the size of a team, where the agents change rows from game to game.
        self.rotation: tuple[int, int] | None = None
        self._agents = agents
        self._have_moved: set[Any] = set()
        self._ends: dict[int, _End] = {}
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
            self._unpacks = True
            space = space["observation"]
        conversion = Conversion(space, action_space)
        self._actions = conversion.actions
        self._reader = ObservationReader(conversion.observations, game_name)
        shown = conversion.observations.space, conversion.actions.space
        self.agent_group = AgentGroup(len(agents), *shown, conversion=conversion)
        self._result = self._blank_result()

    def deal(self, game_number: int, present: Collection[Any]) -> None:
        """Begins a game with those of its agents that are `present`."""
        if self.rotation is not None:
            n_sides, team_size = self.rotation
            by_match = np.arange(len(self._agents)).reshape(-1, n_sides * team_size)
            rows = np.roll(by_match, game_number * team_size, axis=1).ravel().tolist()
            self.rows = dict(zip(self._agents, rows, strict=True))
        self.unpaid = {agent: 0.0 for agent in self._agents if agent in present}
        self._have_moved.clear()
        self._ends.clear()
        self._result = self._blank_result()
        self._result.seated = np.zeros(len(self.rows), bool)
        self._result.seated[[self.rows[agent] for agent in self.unpaid]] = True

    def pay(self, agent: Any, reward: float) -> None:
        """Adds a reward to an agent's account. An agent that was in no episode begins one."""
        self.unpaid[agent] = self.unpaid.get(agent, 0.0) + reward

    def give_turn(self, agent: Any, observation: Any, info: Info) -> None:
        result = self._result
        row = self.rows[agent]
        result.deciding[row] = True
        result.infos[row] = info
        self._observe(row, observation, info)
        earned = self.unpaid[agent]
        self.unpaid[agent] = 0.0
        if agent in self._have_moved:
            result.rewards[row] = earned
            return
        self._have_moved.add(agent)
        if earned:
            if result.early_rewards is None:
                result.early_rewards = np.zeros(len(self.rows))
            result.early_rewards[row] = earned
        if row in self._ends:  # It has come back within the same game.
            self._report_end(row)

    def end(self, agent: Any, observation: Any, info: Info, *, timed_out: bool) -> None:
        """Ends an agent's episode. `observation` is None if the game gave none."""
        row = self.rows[agent]
        last = None
        if observation is not None:
            self._observe(row, observation, info)
            last = copy_rows(take_rows(self._result.observations, row))
        self._ends[row] = _End(self.unpaid.pop(agent), timed_out, last, dict(info))
        self._have_moved.discard(agent)

    @property
    def holds_ends(self) -> bool:
        return bool(self._ends)

    def take_result(self, *, with_ends: bool) -> GroupResult:
        """Returns what has happened since the last call. Without `with_ends`, ends wait for a later call."""
        for row in list(self._ends) if with_ends else ():
            self._report_end(row)
        result = self._result
        self._result = self._blank_result()
        result.metrics = numbers_in(result.infos.items(), len(self.rows))
        return result

    def for_game(self, actions: Array) -> Any:
        return actions.copy() if self._actions.is_plain else self._actions.of_each(actions)

    def _blank_result(self) -> GroupResult:
        return GroupResult.blank(self.agent_group.observation_space, len(self.rows))

    def _report_end(self, row: int) -> None:
        result = self._result
        end = self._ends.pop(row)
        result.ended[row] = True
        result.rewards[row] = end.reward
        result.timed_out[row] = end.timed_out
        result.infos[row] = end.info
        if end.last is not None:
            result.last[row] = end.last

    def _observe(self, row: int, observation: Any, info: Info) -> None:
        result = self._result
        if self._inspector is not None:
            self._inspector.see((self, row), observation, self._given_space, batched=False)
        if (mask := find_mask(observation, info)) is not None:
            if result.masks is None:
                result.masks = np.ones((len(self.rows), sum(branch_sizes(self._actions.space))), bool)
            result.masks[row] = self._actions.mask(mask)
        seen = observation["observation"] if self._unpacks else observation
        put_rows(result.observations, row, self._reader.shown(seen))


def agents_by_kind(env: Any, *, by_name: bool) -> dict[str, list[Any]]:
    """Sorts a game's agents into kinds.

    All are one kind if their spaces allow, unless they are wanted `by_name`: `red_0` is then a `red`.
    """
    first, *rest = agents = list(env.possible_agents)
    if not by_name and all(_spaces_of(env, agent) == _spaces_of(env, first) for agent in rest):
        return {AGENTS: agents}
    kinds = defaultdict(list)
    for agent in agents:
        kinds[_NUMBER.sub("", str(agent)) or AGENTS].append(agent)
    return dict(kinds)


def _spaces_of(env: Any, agent: Any) -> tuple[spaces.Space, spaces.Space]:
    return env.observation_space(agent), env.action_space(agent)
