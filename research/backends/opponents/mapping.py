"""Which player has which of the slots that the learner does not play."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np
from gymnasium import spaces
from gymnasium.vector import VectorEnv

from research.backends.opponents.scripted import RandomPlayer, Script, script_of
from research.backends.worlds.layout import Layout
from research.contract import Actor, State, traits_of
from research.conversion import Conversion
from research.rows import Array, Observations, take_rows

_NOBODY = -1


@dataclass
class Opponent:
    """The slots that one player has. Its actor numbers them from 0."""

    player: str
    n_slots: int
    observation_space: spaces.Space
    action_space: spaces.Space
    layout: Layout | None
    # Backends know no networks, so an opponent that needs one has no actor until `fill_opponents`.
    actor: Actor | None
    # The kind of agent that it plays, where the game has kinds.
    kind: str | None = None


@dataclass(frozen=True)
class Lineup:
    """A detail of the traits of a game that has other players than the learner."""

    opponents: Sequence[Opponent] = ()
    # The game's own scripted players, by name.
    scripts: Mapping[str, Script] = field(default_factory=dict)
    # False where the others are only bystanders or partners.
    has_two_sides: bool = False
    # Where the game has kinds of agent: that of the slots, and all of them.
    kind: str | None = None
    kinds: tuple[str, ...] = ()
    # More than 2 where the learner meets several others at once.
    n_sides: int = 2


class OpponentMapping:
    """Shares slots out between players, by game, and lets each choose for all of its slots at once.

    With `episodes_in_a_turn`, each game goes round the players instead. None leaves a turn to the learner.
    """

    def __init__(
        self,
        players: Sequence[str | None],
        games: Array,
        observation_space: spaces.Space,
        action_space: spaces.Space,
        scripts: Mapping[str, Script],
        layout: Layout | None = None,
        conversion: Conversion | None = None,
        kind: str | None = None,
        episodes_in_a_turn: int | None = None,
    ) -> None:
        names = [player for player in dict.fromkeys(players) if player is not None]
        self.in_turns = episodes_in_a_turn is not None
        self._episodes_in_a_turn = episodes_in_a_turn
        self._space: Any = action_space
        self._games = games
        self._cycle = np.array([_NOBODY if player is None else names.index(player) for player in players])
        self._opponent_of = self._cycle[games % len(players)]
        self._place = np.zeros(len(games), np.int64)
        self.opponents = []
        for index, name in enumerate(names):
            slots = np.flatnonzero((self._opponent_of == index) | self.in_turns)
            self._place[slots] = np.arange(len(slots))
            actor = script_of(name, action_space, scripts, conversion)
            opponent = Opponent(name, len(slots), observation_space, action_space, layout, actor, kind)
            self.opponents.append(opponent)

    def take_turns(self, episode_numbers: Array) -> Array:
        """Gives each slot to the player whose turn that episode is. Returns whether it has one."""
        turns = self._games + episode_numbers // self._episodes_in_a_turn
        self._opponent_of = self._cycle[turns % len(self._cycle)]
        return self._opponent_of != _NOBODY

    def seed(self, seed: int) -> None:
        for index, player in enumerate(self._random_players()):
            player.generator = np.random.default_rng([index, seed])

    def __call__(
        self, observations: Observations, masks: Array | None, slots: Array, beginning: Array
    ) -> Array:
        actions = np.empty((len(slots), *self._space.shape), self._space.dtype)
        for index, opponent in enumerate(self.opponents):
            rows: Any = (
                slice(None) if len(self.opponents) == 1 else np.flatnonzero(self._opponent_of[slots] == index)
            )
            if len(places := self._place[slots[rows]]):
                assert opponent.actor is not None, f"nobody plays for {opponent.player}"
                own_masks = None if masks is None else masks[rows]
                actions[rows] = opponent.actor(
                    take_rows(observations, rows), own_masks, places, beginning[rows]
                )
        return actions

    def get_state(self) -> list[State]:
        return [dict(player.generator.bit_generator.state) for player in self._random_players()]

    def set_state(self, states: list[State]) -> None:
        for player, state in zip(self._random_players(), states, strict=True):
            player.generator.bit_generator.state = state

    def _random_players(self) -> list[RandomPlayer]:
        return [opponent.actor for opponent in self.opponents if isinstance(opponent.actor, RandomPlayer)]


def lineup_of(stack: VectorEnv) -> Lineup:
    return traits_of(stack).find(Lineup) or Lineup()


def fill_opponents(stack: VectorEnv, actor_for: Callable[[Opponent], Actor]) -> list[Opponent]:
    """Gives an actor to each opponent that waits for a network, and returns those."""
    waiting = [opponent for opponent in lineup_of(stack).opponents if opponent.actor is None]
    for opponent in waiting:
        opponent.actor = actor_for(opponent)
    return waiting


def random_stand_in(opponent: Opponent) -> Actor:
    """For where there is no network to be had."""
    return RandomPlayer(opponent.action_space, 0)


def alternate_sides(games: Array, n_players: int, n_sides: int = 2) -> Array:
    """A side for each game, so that every one of the players in an `OpponentMapping` meets each."""
    return (games // n_players + games % n_players) % n_sides
