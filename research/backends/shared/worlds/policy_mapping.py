"""Decides which of a game's agents are the learners' slots, and who plays the rest."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from math import gcd

import numpy as np

from research.backends.shared.backend import EnvironmentSpec
from research.backends.shared.opponents import CURRENT, DEFAULT, POOL, OpponentMapping, alternate_sides
from research.backends.shared.worlds.game import Game
from research.backends.shared.worlds.group_state import GroupState
from research.backends.shared.worlds.options import KindOptions, kind_named, trained_kinds
from research.core.errors import UserError
from research.core.rows import Array, take_rows


@dataclass
class AgentRows:
    """Some rows of one kind of agent."""

    kind: str
    state: GroupState
    rows: Array


@dataclass
class OpponentRows(AgentRows):
    """The rows of one kind that opponents play."""

    opponents: OpponentMapping

    def act(self) -> None:
        state = self.state
        deciding = state.deciding[self.rows]
        if self.opponents.in_turns:
            deciding &= self.have_their_turn()
        slots = deciding.nonzero()[0]
        if len(rows := self.rows[slots]):
            observations = take_rows(state.observations, rows)
            state.actions[rows] = self.opponents(
                observations, state.masks_of(rows), slots, state.beginning[rows]
            )

    def have_their_turn(self) -> Array:
        """Whether one of the opponents plays each row's latest episode."""
        return self.opponents.take_turns(self.state.episode_numbers[self.rows])


@dataclass
class LearnerRows(AgentRows):
    """The rows of one kind that are a learner's slots."""

    # The agents that each has to beat. Their `rows` have a line of them for each of these rows.
    rivals: list[AgentRows] = field(default_factory=list)
    # Who plays these same rows in some episodes, where there are too few matches to give them their own.
    stand_ins: OpponentRows | None = None


class PolicyMapping:
    """The seating of a game's agents: which are each learner's slots, and who plays the rest."""

    def __init__(self, game: Game, spec: EnvironmentSpec, options: KindOptions | None) -> None:
        self.states = {
            kind: GroupState(agent_group, game.n_worlds) for kind, agent_group in game.agent_groups.items()
        }
        self.learners: list[LearnerRows] = []
        self.parts: list[OpponentRows] = []
        # How many sides each match has.
        self.n_sides = 2
        # An opponent's turn is long enough to meet the learner from each side.
        self._episodes_in_a_turn = 2
        self._game = game
        trained = trained_kinds(options.train if options else None, self.states)
        rest = [kind for kind in self.states if kind not in trained]
        others = options.others if options else {}
        players = {kind_named("env.others", name, rest): player for name, player in others.items()}
        if len(trained) > 1:
            _refuse_unnamed_learner(players)
            self._seat_several(trained, spec)
        else:
            opposed = [kind for kind in rest if kind not in players] if spec.opponents else []
            self._seat_one(trained[0], opposed, spec)
            rest = [kind for kind in rest if kind not in opposed]
        for kind in rest:
            self._hand_over(kind, [players.get(kind, CURRENT if kind in spec.other_learners else DEFAULT)])

    def _seat_one(self, kind: str, opposed: list[str], spec: EnvironmentSpec) -> None:
        if spec.side == 1 and len(opposed) == 1:
            kind, opposed = opposed[0], [kind]
        if spec.opponents and not opposed:
            self._split_into_sides(kind, spec)
            return
        self.n_sides = 1 + len(opposed)
        for other in opposed:
            self._hand_over(other, spec.opponents)
        self._add_learner(kind, np.arange(self.states[kind].size), opposed)

    def _seat_several(self, kinds: list[str], spec: EnvironmentSpec) -> None:
        """Seats several learners.

        All kinds learn in the matches of `current`. In the others they take turns to meet its player.
        """
        self.n_sides = len(kinds)
        n_matches = self._game.n_worlds * self._matches_in_a_world(kinds, spec)
        players = spec.opponents or (CURRENT,)
        # Who plays each kind in one match after another. None is its learner.
        cycles = {
            kind: [
                None if player == CURRENT or learning == kind else player
                for learning in kinds
                for player in players
            ]
            for kind in kinds
        }
        too_few_matches = any(set(cycle[:n_matches]) < set(cycle) for cycle in cycles.values())
        for kind, cycle in cycles.items():
            rows = np.arange(self.states[kind].size)
            matches = rows * n_matches // len(rows)
            others = [other for other in kinds if other != kind]
            if too_few_matches:
                self._add_learner(kind, rows, others, self._add(kind, rows, cycle, matches, in_turns=True))
                continue
            is_handed_over = np.array([player is not None for player in cycle])[matches % len(cycle)]
            if is_handed_over.any():
                self._add(kind, rows[is_handed_over], cycle, matches[is_handed_over], in_turns=False)
            self._add_learner(kind, rows[~is_handed_over], others)

    def _add_learner(
        self, kind: str, rows: Array, opposed: list[str], stand_ins: OpponentRows | None = None
    ) -> None:
        """Gives rows to a learner. Its rivals are the agents of the `opposed` kinds in the same match."""
        state = self.states[kind]
        rivals = []
        for other in opposed:
            other_state = self.states[other]
            n_matches = gcd(state.size, other_state.size)
            by_match = np.arange(other_state.size).reshape(n_matches, -1)
            rivals.append(AgentRows(other, other_state, by_match[rows * n_matches // state.size]))
        self.learners.append(LearnerRows(kind, state, rows, rivals, stand_ins))

    def _matches_in_a_world(self, kinds: list[str], spec: EnvironmentSpec) -> int:
        """Counts a world's matches: as many as have the same share of each kind."""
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
        in_turns = self._game.n_worlds % len(players) > 0
        self._add(kind, rows, players, rows // state.agent_group.n_agents, in_turns=in_turns)

    def _split_into_sides(self, kind: str, spec: EnvironmentSpec) -> None:
        """Seats a learner against opponents of its own kind.

        An even number of teams meet in pairs. Of an odd number, one meets all the others.
        """
        state = self.states[kind]
        n_agents = state.agent_group.n_agents
        team_size = spec.team_size
        n_teams, left_over = divmod(n_agents, team_size)
        if left_over or n_teams < 2:
            key, remedy = ("eval.opponent", "null") if spec.for_evaluation else ("versus.opponents", "[]")
            raise UserError(
                f"{key} needs two sides, but the game's {n_agents} agent(s) do not form two or more "
                f"teams of {team_size}. Change versus.team_size, or set {key}={remedy}."
            )
        self.n_sides = self._episodes_in_a_turn = n_sides = n_teams if n_teams % 2 else 2
        rows = np.arange(state.size)
        matches, sides = np.divmod(rows // team_size, n_sides)
        learner_sides: Array | int | None = spec.side
        if learner_sides is None:
            learner_sides = alternate_sides(matches, len(spec.opponents), n_sides)
            self._game.rotate_sides(kind, n_sides, team_size)
        is_learner = sides == learner_sides
        in_turns = (matches[-1] + 1) % len(spec.opponents) > 0
        self._add(kind, rows[~is_learner], spec.opponents, matches[~is_learner], in_turns=in_turns)
        # Each agent is compared with those who have its place in the other teams.
        steps = (sides[is_learner, None] + np.arange(1, n_sides)) % n_sides - sides[is_learner, None]
        rivals = AgentRows(kind, state, rows[is_learner, None] + steps * team_size)
        self.learners.append(LearnerRows(kind, state, rows[is_learner], [rivals]))

    def _add(
        self, kind: str, rows: Array, players: Sequence[str | None], matches: Array, *, in_turns: bool
    ) -> OpponentRows:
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
            episodes_in_a_turn=self._episodes_in_a_turn if in_turns else None,
        )
        self.parts.append(OpponentRows(kind, state, rows, opponents))
        return self.parts[-1]


def _refuse_unnamed_learner(players: dict[str, str]) -> None:
    for kind, player in players.items():
        if player in (CURRENT, POOL):
            raise UserError(
                f"env.others.{kind}={player} could be any of the learners. Add {kind} to env.train instead."
            )
