"""The places in a game that others than the learner play."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from gymnasium import spaces
from gymnasium.vector import VectorEnv

from research.backends.engines.layout import Layout
from research.backends.scripted import RandomPlayer, Script, script_of
from research.contract import Actor, Array, Observations, State, take_rows


@dataclass
class Seat:
    """The slots that one player has. Its actor numbers them from 0."""

    player: str
    n_slots: int
    observation_space: spaces.Space
    action_space: spaces.Space
    layout: Layout | None
    # Backends know no networks, so a seat for one is empty until `learning` fills it.
    actor: Actor | None


class Rivals:
    """Shares slots out between players, by game, and lets each choose for all of its slots at once."""

    def __init__(
        self,
        players: Sequence[str],
        games: Array,
        observation_space: spaces.Space,
        action_space: spaces.Space,
        scripts: Mapping[str, Script],
        layout: Layout | None = None,
    ) -> None:
        names = list(dict.fromkeys(players))
        self._space: Any = action_space
        self._seat_of = np.array([names.index(player) for player in players])[games % len(players)]
        self._place = np.zeros(len(games), np.int64)
        self.seats = []
        for index, name in enumerate(names):
            own = np.flatnonzero(self._seat_of == index)
            self._place[own] = np.arange(len(own))
            actor = script_of(name, action_space, scripts)
            self.seats.append(Seat(name, len(own), observation_space, action_space, layout, actor))

    def seed(self, seed: int) -> None:
        for index, player in enumerate(self._random_players()):
            player.generator = np.random.default_rng([index, seed])

    def __call__(
        self, observations: Observations, masks: Array | None, slots: Array, beginning: Array
    ) -> Array:
        actions = np.empty((len(slots), *self._space.shape), self._space.dtype)
        for index, seat in enumerate(self.seats):
            rows: Any = slice(None) if len(self.seats) == 1 else np.flatnonzero(self._seat_of[slots] == index)
            if len(places := self._place[slots[rows]]):
                assert seat.actor is not None, f"nobody took the seat of {seat.player}"
                own_masks = None if masks is None else masks[rows]
                actions[rows] = seat.actor(take_rows(observations, rows), own_masks, places, beginning[rows])
        return actions

    def get_state(self) -> list[State]:
        return [dict(player.generator.bit_generator.state) for player in self._random_players()]

    def set_state(self, states: list[State]) -> None:
        for player, state in zip(self._random_players(), states, strict=True):
            player.generator.bit_generator.state = state

    def _random_players(self) -> list[RandomPlayer]:
        return [seat.actor for seat in self.seats if isinstance(seat.actor, RandomPlayer)]


def seat_random_players(stack: VectorEnv) -> list[str]:
    """Fills the seats that wait for a network, where there is none to be had. Returns whose they were."""
    empty = [seat for seat in stack.metadata.get("seats", ()) if seat.actor is None]
    for seat in empty:
        seat.actor = RandomPlayer(seat.action_space, 0)
    return [seat.player for seat in empty]


def alternate_sides(games: Array, n_players: int) -> Array:
    """A side for each game, so that every one of the players that `Rivals` seats meets both."""
    return (games // n_players + games % n_players) % 2


def outcome_metrics(lead: Array) -> dict[str, Array]:
    return {"win": lead > 0, "draw": lead == 0, "loss": lead < 0}
