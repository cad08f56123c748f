"""Decides which of a game's agents are the learner's slots, and who plays the rest."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import numpy as np

from research.backends.backend import EnvironmentSpec
from research.backends.opponents.mapping import OpponentMapping, alternate_sides
from research.backends.opponents.scripted import DEFAULT
from research.backends.worlds.game import Game, group_named
from research.backends.worlds.group_state import GroupState
from research.errors import UserError
from research.rows import Array, take_rows


@dataclass
class OpponentRows:
    """Rows of an agent group that others than the learner play."""

    state: GroupState
    rows: Array
    opponents: OpponentMapping

    def act(self) -> None:
        state, slots = self.state, self.state.deciding[self.rows].nonzero()[0]
        if len(rows := self.rows[slots]):
            observations = take_rows(state.observations, rows)
            state.actions[rows] = self.opponents(
                observations, state.masks_of(rows), slots, state.beginning[rows]
            )


class PolicyMapping:
    def __init__(
        self, game: Game, spec: EnvironmentSpec, trained: str | None, others: Mapping[str, str]
    ) -> None:
        """`trained` names the learner's kind, and `others` names a player for any of the rest."""
        self.states = {
            name: GroupState(agent_group, game.n_worlds) for name, agent_group in game.agent_groups.items()
        }
        name = group_named("env.train", trained, game.agent_groups)
        rest = [other for other in game.agent_groups if other != name]
        players = {group_named("env.others", other, rest): player for other, player in others.items()}
        opposed = [other for other in rest if other not in players] if spec.opponents else []
        if spec.side == 1 and len(opposed) == 1:
            name, opposed[0] = opposed[0], name
        self.own = self.states[name]
        self.rows = np.arange(self.own.size)
        self.parts: list[OpponentRows] = []
        if spec.opponents and not opposed:
            self._split_into_sides(spec)
        for other in opposed:
            self._hand_over(self.states[other], spec.opponents)
        # The opposing agent of each slot, where there is one for each.
        self.opposite = self.parts[0] if self.parts and len(self.parts[0].rows) == len(self.rows) else None
        for other in [other for other in game.agent_groups if other not in (name, *opposed)]:
            self._hand_over(self.states[other], [players.get(other, DEFAULT)])

    def _hand_over(self, state: GroupState, players: Sequence[str]) -> None:
        rows = np.arange(state.size)
        self._add(state, rows, players, rows // state.agent_group.n_agents)

    def _split_into_sides(self, spec: EnvironmentSpec) -> None:
        n_agents, team = self.own.agent_group.n_agents, spec.team_size
        if n_agents % (2 * team):
            raise UserError(
                f"versus.opponents needs two sides, but the game's {n_agents} agents do not form pairs of "
                f"teams of {team}. Change versus.team_size, or set versus.opponents=[]."
            )
        matches, sides = np.divmod(self.rows // team, 2)
        own = sides == (alternate_sides(matches, len(spec.opponents)) if spec.side is None else spec.side)
        self._add(self.own, self.rows[~own], spec.opponents, matches[~own])
        self.rows = self.rows[own]

    def _add(self, state: GroupState, rows: Array, players: Sequence[str], matches: Array) -> None:
        opponents = OpponentMapping(
            players,
            matches,
            state.agent_group.observation_space,
            state.agent_group.action_space,
            {},
            state.agent_group.layout,
            state.agent_group.conversion,
        )
        self.parts.append(OpponentRows(state, rows, opponents))
