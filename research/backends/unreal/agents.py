"""Agents with the same spaces, from all environments of one process."""

from collections import defaultdict
from collections.abc import Callable, Sequence
from contextlib import suppress
from typing import Any

import numpy as np
from gymnasium import spaces

from research.backends.shared.worlds.game import AGENTS, AgentGroup, GroupResult
from research.backends.shared.worlds.group_state import numbers_in
from research.backends.shared.worlds.layout import Layout
from research.backends.unreal.generations import Definition, Generation, Reader, States
from research.core.errors import UserError
from research.core.rows import Array, Observations, put_rows, take_rows


class Group:
    """One kind of agent in an Unreal game. It writes their actions, and reads their states."""

    def __init__(
        self, generation: Generation, members: list[tuple[int, Any]], definition: Definition
    ) -> None:
        """`members` are pairs of an environment and an agent's id."""
        self._generation = generation
        self.members = members
        self._definition = definition
        actions = {part.name: part.space for part in definition.actions}
        observations = {part.name: part.observed_space() for part in definition.observations}
        self._layout = layout = Layout("Unreal", observations, actions, tuple(actions))
        self._readers = [Reader(part) for part in definition.observations]
        groups = tuple(environment for environment, _ in members)
        self.agent_group = AgentGroup(
            len(members), layout.observation_space, layout.action_space, groups, layout
        )
        # A finished agent stays in later replies with stale values, so only its first end counts.
        self.finished = [False] * len(members)
        self._playing = [False] * len(members)

    def answer(self, actions: Array, place_of: Callable[[int, Any], Any]) -> None:
        generation = self._generation
        split = self._layout.split(actions)
        rows = [
            row for row, playing in enumerate(self._playing) if playing or generation.steps_finished_agents
        ]
        points = [place_of(*self.members[row]) for row in rows]
        for part in self._definition.actions:
            values = split[part.name].reshape(len(actions), -1)[rows]
            values = values.astype(bool) if isinstance(part.space, spaces.MultiBinary) else values
            for point, value in zip(points, values.tolist(), strict=True):
                generation.write(point, part, value)

    def take(self, states: Sequence[Any] | None, initial: States) -> GroupResult:
        """Reads these agents' results from a reply. `states` is None after a reset."""
        size = len(self.members)
        result = GroupResult.blank(self.agent_group.observation_space, size)
        deciding: dict[int, Any] = {}
        ending: dict[int, Any] = {}
        infos = []
        result.early_rewards = early_rewards = np.zeros(size)
        by_environment = [environment.agent_states for environment in states or ()]
        for row, (environment, agent) in enumerate(self.members):
            state = None if states is None or self.finished[row] else by_environment[environment].get(agent)
            done, timed_out = (self._playing[row], False) if state is None else self._generation.ending(state)
            if state is not None:
                result.rewards[row] = state.reward
                (ending if done else deciding)[row] = state.observations
                if state.info:
                    result.infos[row] = dict(state.info)
                    if done:
                        infos.append((row, _numbers(state.info)))
                if environment not in initial:
                    early_rewards[row] = state.reward
            if done:
                result.ended[row] = True
                result.timed_out[row] = timed_out
                self.finished[row] = True
            if environment in initial:
                result.ended[row] |= self._playing[row]
                self.finished[row] = False
                deciding.pop(row, None)
                if (fresh := initial[environment].agent_states.get(agent)) is not None:
                    deciding[row] = fresh.observations
            self._playing[row] = row in deciding

        if deciding:
            result.deciding[rows := np.fromiter(deciding, int)] = True
            put_rows(result.observations, rows, self._observations(list(deciding.values())))
        # A game may leave out the observation of an agent that it has destroyed.
        if ending := {row: point for row, point in ending.items() if point.ByteSize()}:
            last = self._observations(list(ending.values()))
            result.last = {row: take_rows(last, index) for index, row in enumerate(ending)}
        result.metrics = numbers_in(infos, size)
        return result

    def _observations(self, points: list[Any]) -> Observations:
        leaf = self._generation.leaf
        parts = self._definition.observations
        return self._layout.joined(
            {
                part.name: read([leaf(point, part) for point in points])
                for part, read in zip(parts, self._readers, strict=True)
            }
        )


def groups_of(generation: Generation, by_label: bool) -> dict[str, Group]:
    """Sorts a game's agents into kinds.

    All agents form one group if their spaces allow, unless `by_label` asks for the game's own groups.
    """
    agents = {
        (index, agent): definition
        for index, environment in enumerate(generation.environments)
        for agent, definition in environment.items()
    }
    first, *others = agents.values()
    by_label |= not all(_alike(first, other) for other in others)
    members = defaultdict(list)
    for member, definition in agents.items():
        name = definition.group if by_label and definition.group else AGENTS
        members[name].append(member)
    for leader, *rest in members.values():
        if odd := [member for member in rest if not _alike(agents[member], agents[leader])]:
            raise UserError(
                f"Agent {leader[1]} of environment {leader[0]} and agent {odd[0][1]} of environment "
                f"{odd[0][0]} have different spaces, so they cannot share a policy. Give them different "
                "agent types, and set env.train."
            )
    return {name: Group(generation, listed, agents[listed[0]]) for name, listed in members.items()}


def _alike(one: Definition, other: Definition) -> bool:
    return (one.observations, one.actions) == (other.observations, other.actions)


def _numbers(info: Any) -> dict[str, float]:
    numbers = {}
    for name, text in info.items():
        with suppress(ValueError):
            numbers[name] = float({"true": 1, "false": 0}.get(text.lower(), text))
    return numbers
