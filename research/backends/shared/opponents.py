"""The players that a learner meets: which slots each has, the ones without a network, and who has won."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from functools import partial
from typing import Any, TypeAlias

import numpy as np
from gymnasium import spaces
from gymnasium.vector import VectorEnv

from research.backends.shared.worlds.layout import Layout
from research.core.contract import Actor, State, traits_of
from research.core.errors import UserError, import_named, suggest
from research.core.masks import branch_sizes, legal_choices, no_legal_action
from research.core.rows import Array, Observations, take_rows
from research.core.spaces.conversion import Conversion
from research.core.spaces.special import MixedBox
from research.system.files import user_path

# From some slots' observations and masks, or None for those, to their actions.
Script: TypeAlias = Callable[[Observations, Array | None], Array]
CURRENT = "current"
POOL = "pool"
RANDOM = "random"
DEFAULT = "default"
_NOBODY = -1


def legal_moves(player: str, given: Any, space: Any, masks: Array | None, count: int) -> Array:
    """Returns the `count` actions that a player has `given`, in the space's dtype, if they are legal.

    A compiled game checks no index, so that could corrupt its memory.
    """
    actions = _as_rows(player, given, (count, *space.shape))
    rows = actions.reshape(count, -1)
    if isinstance(space, spaces.Box):
        if space.dtype.kind == "f":
            rows = rows.astype(space.dtype)  # The bounds are rounded in the same way.
        inside = (rows >= space.low.ravel()) & (rows <= space.high.ravel())
    else:
        inside = (rows >= 0) & (rows < branch_sizes(space))
    if rows.dtype.kind == "f" and space.dtype.kind != "f":
        inside &= rows == np.rint(rows)
    if not inside.all():
        move = actions[inside.all(axis=1).argmin()].tolist()
        raise UserError(f"The player {player} made the illegal move {move}, which is not in {space}.")
    actions = actions.astype(space.dtype, copy=False)
    if masks is not None:
        require_unmasked(player, actions, space, masks, "Let it choose from the mask that it is given.")
    return actions


def require_unmasked(player: str, actions: Array, space: Any, masks: Array, remedy: str) -> None:
    """Refuses an action that its mask forbids. The `actions` have to lie in the space."""
    actions = space.chosen(actions) if isinstance(space, MixedBox) else actions
    branch_starts = np.cumsum([0, *branch_sizes(space)[:-1]])
    columns = actions.reshape(len(masks), -1) + branch_starts
    allowed = masks[np.arange(len(masks))[:, None], columns]
    if allowed.all():
        return
    row = allowed.all(axis=1).argmin()
    if not masks[row].any():
        raise no_legal_action()
    raise UserError(
        f"The player {player} made the illegal move {actions[row].tolist()}, which the game's action mask "
        f"forbids. {remedy}"
    )


def _as_rows(player: str, given: Any, shape: tuple[int, ...]) -> Array:
    wanted = f"The player {player} must return actions of the shape {shape}"
    try:
        actions = np.asarray(given)
    except ValueError:
        raise UserError(f"{wanted}, not rows of different lengths.") from None
    if actions.shape != shape:
        raise UserError(f"{wanted}, not {actions.shape}.")
    if actions.dtype.kind not in "biuf":
        raise UserError(f"{wanted} as numbers, not as {actions.dtype}.")
    return actions


class RandomPlayer:
    """Draws uniformly from the legal actions."""

    def __init__(self, space: spaces.Space, seed: int | Sequence[int] | None = None) -> None:
        self.generator = np.random.default_rng(seed)
        self._space: Any = space
        self._is_bounded = not isinstance(space, spaces.Box) or space.is_bounded()

    def __call__(
        self, observations: Observations, masks: Array | None, slots: Array, beginning: Array
    ) -> Array:
        space = self._space
        shape = (len(slots), *self._space.shape)
        if isinstance(space, spaces.Box):
            if not self._is_bounded:
                raise UserError("The game has unbounded actions. Give its action space finite bounds.")
            actions = self.generator.uniform(space.low, space.high, shape).astype(space.dtype)
            return (
                space.within_masks(actions, masks)
                if isinstance(space, MixedBox) and masks is not None
                else actions
            )
        sizes = branch_sizes(space)
        draws = self.generator.random((len(slots), len(sizes)))
        if masks is None:
            return (draws * sizes).astype(space.dtype).reshape(shape)
        return legal_choices(masks, space, draws)


def default_actions(space: Any, masks: Array | None, count: int) -> Array:
    """Returns actions of zeros, or the nearest that are allowed."""
    if masks is not None and isinstance(space, MixedBox):
        return space.within_masks(default_actions(space, None, count), masks)
    if masks is not None:
        return legal_choices(masks, space, np.zeros((count, len(branch_sizes(space)))))
    zeros = np.zeros((count, *space.shape), space.dtype)
    return zeros.clip(space.low, space.high) if isinstance(space, spaces.Box) else zeros


def is_saved_policy(player: str) -> bool:
    return player.lower() not in (CURRENT, POOL, RANDOM, DEFAULT) and user_path(player).exists()


def script_of(
    player: str, space: spaces.Space, scripts: Mapping[str, Script], conversion: Conversion | None = None
) -> Actor | None:
    """Makes the actor of a player that needs no network, or returns None. `scripts` are the game's."""

    def following(script: Script) -> Actor:
        return partial(
            _follow, player, conversion.around_script(player, script) if conversion else script, space
        )

    named = {name.lower(): script for name, script in scripts.items()}
    if player.lower() in named:
        return following(named[player.lower()])
    if player.lower() == RANDOM:
        return RandomPlayer(space)
    if player.lower() == DEFAULT:
        return lambda observations, masks, slots, beginning: default_actions(space, masks, len(slots))
    if player.lower() in (CURRENT, POOL) or is_saved_policy(player):
        return None
    *module, function = player.split(".")
    if module and function not in ("zip", "npz") and all(map(str.isidentifier, (*module, function))):
        return following(import_named("player", player))
    raise UserError(
        f"There is no player {player!r}, and no run, checkpoint or zip at that path. "
        + suggest(player, [RANDOM, *scripts, CURRENT, POOL, DEFAULT])
    )


def _follow(
    name: str,
    script: Script,
    space: Any,
    observations: Observations,
    masks: Array | None,
    slots: Array,
    _: Array,
) -> Array:
    # The script may write to the masks that it gets.
    actions = script(observations, None if masks is None else masks.copy())
    return legal_moves(name, actions, space, masks, len(slots))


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
                row_masks = None if masks is None else masks[rows]
                actions[rows] = opponent.actor(
                    take_rows(observations, rows), row_masks, places, beginning[rows]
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
    """Makes a random actor for an opponent whose network cannot be had."""
    return RandomPlayer(opponent.action_space, 0)


def alternate_sides(games: Array, n_players: int, n_sides: int = 2) -> Array:
    """Picks a side for each game, so that every player of an `OpponentMapping` meets each side."""
    return (games // n_players + games % n_players) % n_sides


def decide_outcomes(leads: Array, declared: Array | None = None) -> Array:
    """Returns 1 for each win, 0 for a draw and -1 for a loss.

    The side that leads wins, unless the game has `declared` a result, which is NaN where it has not.
    """
    if declared is not None:
        leads = np.where(np.isnan(declared), leads, declared)
    return np.sign(leads)


def outcome_metrics(outcomes: Array) -> dict[str, Array]:
    return {"win": outcomes > 0, "draw": outcomes == 0, "loss": outcomes < 0}


def outcomes_in(metrics: Mapping[str, Array]) -> Array:
    """Reads the outcomes back from `outcome_metrics`."""
    return metrics["win"].astype(int) - metrics["loss"]
