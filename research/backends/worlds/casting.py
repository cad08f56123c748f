"""Decides which of a game's agents are the learner's slots, and who plays the rest."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import numpy as np

from research.backends.backend import Order
from research.backends.scripted import DEFAULT
from research.backends.seats import Rivals, alternate_sides
from research.backends.worlds.game import Game, kind_named
from research.backends.worlds.roster import Roster
from research.contract import Array, take_rows
from research.errors import UserError


@dataclass
class Part:
    """Rows of a roster that others than the learner play."""

    roster: Roster
    rows: Array
    rivals: Rivals

    def act(self) -> None:
        roster, slots = self.roster, self.roster.deciding[self.rows].nonzero()[0]
        if len(rows := self.rows[slots]):
            observations = take_rows(roster.observations, rows)
            roster.actions[rows] = self.rivals(
                observations, roster.masks_of(rows), slots, roster.beginning[rows]
            )


class Cast:
    def __init__(self, game: Game, order: Order, trained: str | None, others: Mapping[str, str]) -> None:
        """`trained` names the learner's kind, and `others` names a player for any of the rest."""
        self.rosters = {name: Roster(kind, game.n_worlds) for name, kind in game.kinds.items()}
        name = kind_named("env.train", trained, game.kinds)
        rest = [other for other in game.kinds if other != name]
        players = {kind_named("env.others", other, rest): player for other, player in others.items()}
        opposed = [other for other in rest if other not in players] if order.opponents else []
        if order.side == 1 and len(opposed) == 1:
            name, opposed[0] = opposed[0], name
        self.own = self.rosters[name]
        self.rows = np.arange(self.own.size)
        self.parts: list[Part] = []
        if order.opponents and not opposed:
            self._split_into_sides(order)
        for other in opposed:
            self._seat(self.rosters[other], order.opponents)
        # The opposing agent of each slot, where there is one for each.
        self.opposite = self.parts[0] if self.parts and len(self.parts[0].rows) == len(self.rows) else None
        for other in [other for other in game.kinds if other not in (name, *opposed)]:
            self._seat(self.rosters[other], [players.get(other, DEFAULT)])

    def _seat(self, roster: Roster, players: Sequence[str]) -> None:
        rows = np.arange(roster.size)
        self._add(roster, rows, players, rows // roster.kind.n_agents)

    def _split_into_sides(self, order: Order) -> None:
        n_agents, team = self.own.kind.n_agents, order.team_size
        if n_agents % (2 * team):
            raise UserError(
                f"versus.opponents needs two sides, but the game's {n_agents} agents do not form pairs of "
                f"teams of {team}. Change versus.team_size, or set versus.opponents=[]."
            )
        matches, sides = np.divmod(self.rows // team, 2)
        own = sides == (alternate_sides(matches, len(order.opponents)) if order.side is None else order.side)
        self._add(self.own, self.rows[~own], order.opponents, matches[~own])
        self.rows = self.rows[own]

    def _add(self, roster: Roster, rows: Array, players: Sequence[str], matches: Array) -> None:
        rivals = Rivals(
            players, matches, roster.kind.observation_space, roster.kind.action_space, {}, roster.kind.layout
        )
        self.parts.append(Part(roster, rows, rivals))
