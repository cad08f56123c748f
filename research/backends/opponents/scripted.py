"""The names of players, and the players that need no network."""

from collections.abc import Callable, Mapping, Sequence
from functools import partial
from typing import Any, TypeAlias

import numpy as np
from gymnasium import spaces

from research.backends.opponents.legality import legal_moves
from research.contract import Actor
from research.conversion import Conversion
from research.errors import UserError, import_named, suggest
from research.masks import branch_sizes, legal_choices
from research.paths import user_path
from research.rows import Array, Observations
from research.special_spaces import MixedBox

# From some slots' observations and masks, or None for those, to their actions.
Script: TypeAlias = Callable[[Observations, Array | None], Array]

CURRENT, POOL, RANDOM, DEFAULT = "current", "pool", "random", "default"


class RandomPlayer:
    """Draws uniformly from the legal actions."""

    def __init__(self, space: spaces.Space, seed: int | Sequence[int] | None = None) -> None:
        self.generator = np.random.default_rng(seed)
        self._space: Any = space
        self._is_bounded = not isinstance(space, spaces.Box) or space.is_bounded()

    def __call__(
        self, observations: Observations, masks: Array | None, slots: Array, beginning: Array
    ) -> Array:
        space, shape = self._space, (len(slots), *self._space.shape)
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
    """Zeros, or the nearest that is allowed."""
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
    """The player that needs no network, or None for one that does. `scripts` are the game's own."""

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
