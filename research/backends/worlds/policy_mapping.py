"""Decides which of a game's agents are the learners' slots, and who plays the rest."""

from collections.abc import Sequence
from dataclasses import dataclass
from math import gcd

import numpy as np

from research.backends.backend import EnvironmentSpec
from research.backends.opponents.mapping import OpponentMapping, alternate_sides
from research.backends.opponents.scripted import CURRENT, DEFAULT, POOL
from research.backends.worlds.game import Game
from research.backends.worlds.group_state import GroupState
from research.backends.worlds.options import KindOptions, kind_named, trained_kinds
from research.errors import UserError
from research.rows import Array, take_rows


@dataclass
class AgentRows:
    """Some rows of one kind of agent."""

    kind: str
    state: GroupState
    rows: Array


@dataclass
class LearnerRows(AgentRows):
    # The opposing agent of each row, where there is one for each.
    opposite: AgentRows | None = None


@dataclass
class OpponentRows(AgentRows):
    opponents: OpponentMapping

    def act(self) -> None:
        state, slots = self.state, self.state.deciding[self.rows].nonzero()[0]
        if len(rows := self.rows[slots]):
            observations = take_rows(state.observations, rows)
            state.actions[rows] = self.opponents(
                observations, state.masks_of(rows), slots, state.beginning[rows]
            )


class PolicyMapping:
    def __init__(self, game: Game, spec: EnvironmentSpec, options: KindOptions | None) -> None:
        self.states = {
            kind: GroupState(agent_group, game.n_worlds) for kind, agent_group in game.agent_groups.items()
        }
        self.learners: list[LearnerRows] = []
        self.parts: list[OpponentRows] = []
        trained = trained_kinds(options.train if options else None, self.states)
        rest = [kind for kind in self.states if kind not in trained]
        others = options.others if options else {}
        players = {kind_named("env.others", name, rest): player for name, player in others.items()}
        if len(trained) > 1:
            _refuse_unnamed_learner(players)
            self._seat_several(trained, spec, game.n_worlds)
        else:
            opposed = [kind for kind in rest if kind not in players] if spec.opponents else []
            self._seat_one(trained[0], opposed, spec)
            rest = [kind for kind in rest if kind not in opposed]
        for kind in rest:
            self._hand_over(kind, [players.get(kind, CURRENT if kind in spec.fellows else DEFAULT)])

    def _seat_one(self, kind: str, opposed: list[str], spec: EnvironmentSpec) -> None:
        if spec.side == 1 and len(opposed) == 1:
            kind, opposed = opposed[0], [kind]
        rows = np.arange(self.states[kind].size)
        if spec.opponents and not opposed:
            rows = self._split_into_sides(kind, spec)
        for other in opposed:
            self._hand_over(other, spec.opponents)
        opposite = self.parts[0] if self.parts and len(self.parts[0].rows) == len(rows) else None
        self.learners.append(LearnerRows(kind, self.states[kind], rows, opposite))

    def _seat_several(self, kinds: list[str], spec: EnvironmentSpec, n_worlds: int) -> None:
        """All kinds learn in the matches of `current`. In the others they take turns to meet its player."""
        n_matches = n_worlds * self._matches_in_a_world(kinds, spec)
        players = spec.opponents or (CURRENT,)
        stand_ins = [player for player in players if player != CURRENT]
        has_stand_ins = np.resize([player != CURRENT for player in players], n_matches)
        numbers = np.cumsum(has_stand_ins) - 1
        learning = numbers // max(len(stand_ins), 1) % len(kinds)
        for index, kind in enumerate(kinds):
            state = self.states[kind]
            rows = np.arange(state.size)
            matches = rows * n_matches // state.size
            is_handed_over = (has_stand_ins & (learning != index))[matches]
            if is_handed_over.all():
                raise UserError(f"No game is left in which {kind} learns. Run more games.")
            if stand_ins:
                self._add(kind, rows[is_handed_over], stand_ins, numbers[matches[is_handed_over]])
            self.learners.append(LearnerRows(kind, state, rows[~is_handed_over]))
        if len(kinds) == 2 and self.states[kinds[0]].size == self.states[kinds[1]].size:
            for own, other in (self.learners, self.learners[::-1]):
                own.opposite = AgentRows(other.kind, other.state, own.rows)

    def _matches_in_a_world(self, kinds: list[str], spec: EnvironmentSpec) -> int:
        """As many as have the same share of each kind."""
        most = gcd(*(self.states[kind].agent_group.n_agents for kind in kinds))
        if spec.opponents and most % spec.team_size:
            raise UserError(
                f"The game's agents do not form teams of {spec.team_size} of each kind. "
                "Change versus.team_size."
            )
        return most // spec.team_size if spec.opponents else 1

    def _hand_over(self, kind: str, players: Sequence[str]) -> None:
        state = self.states[kind]
        rows = np.arange(state.size)
        self._add(kind, rows, players, rows // state.agent_group.n_agents)

    def _split_into_sides(self, kind: str, spec: EnvironmentSpec) -> Array:
        """Returns the learner's rows."""
        state = self.states[kind]
        n_agents, team = state.agent_group.n_agents, spec.team_size
        if n_agents % (2 * team):
            raise UserError(
                f"versus.opponents needs two sides, but the game's {n_agents} agents do not form pairs of "
                f"teams of {team}. Change versus.team_size, or set versus.opponents=[]."
            )
        rows = np.arange(state.size)
        matches, sides = np.divmod(rows // team, 2)
        own = sides == (alternate_sides(matches, len(spec.opponents)) if spec.side is None else spec.side)
        self._add(kind, rows[~own], spec.opponents, matches[~own])
        return rows[own]

    def _add(self, kind: str, rows: Array, players: Sequence[str], matches: Array) -> None:
        state = self.states[kind]
        opponents = OpponentMapping(
            players,
            matches,
            state.agent_group.observation_space,
            state.agent_group.action_space,
            {},
            state.agent_group.layout,
            state.agent_group.conversion,
            kind,
        )
        self.parts.append(OpponentRows(kind, state, rows, opponents))


def _refuse_unnamed_learner(players: dict[str, str]) -> None:
    for kind, player in players.items():
        if player in (CURRENT, POOL):
            raise UserError(
                f"env.others.{kind}={player} could be any of the learners. Add {kind} to env.train instead."
            )
