"""Policies that are ready to play, each with the wrappers and statistics that it was trained with."""

from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass, field, replace
from typing import Any, Self

import numpy as np
from gymnasium import spaces
from gymnasium.spaces import Box, Space
from gymnasium.vector import VectorEnv
from sb3_contrib.common.maskable.policies import MaskableActorCriticPolicy
from stable_baselines3.common.policies import BasePolicy

from research.algorithms.building import build_policy
from research.algorithms.fast.network import FastNetwork, FastPath
from research.algorithms.global_state import isolated_randomness
from research.algorithms.hardware import fast_path_for, named_device
from research.algorithms.weights import load_zip, set_weights
from research.backends.shared.opponents import CURRENT, POOL, Opponent, require_unmasked
from research.backends.shared.worlds.options import is_kind_named
from research.config.folders import built_in_values
from research.config.imports import importing_from
from research.config.parse import Config, parse_config
from research.config.schemas.run import BEST, LATEST
from research.core.contract import State, batch_of, wrappers_of
from research.core.errors import UserError
from research.core.masks import have_choices, no_legal_action
from research.core.rows import Array, Observations, parts_of
from research.core.spaces.actions import ActionConversion
from research.core.traits import Traits
from research.envs.adapter import without_float64
from research.envs.preprocessor import Preprocessor
from research.envs.stack import probe
from research.envs.state import load_learned, set_wrapper_states, wrapper_states
from research.policies.memory import Remembers
from research.runs.sources import Source, find_policy
from research.runs.spaces import GameSpaces
from research.runs.zip_statistics import with_zip_statistics
from research.wrappers.normalize import FixedNormalize


class PolicyActor:
    """An actor that asks a policy. It keeps each slot's memory if the policy is recurrent."""

    def __init__(
        self,
        policy: BasePolicy,
        n_slots: int,
        deterministic: bool,
        mask_refusal: str | None = None,
        fast_path: FastPath | None = None,
    ) -> None:
        """With a `mask_refusal`, a mask that the policy cannot honour raises that as an error."""
        self._mask_refusal = mask_refusal
        self._fast_path = None if isinstance(policy, Remembers) else fast_path
        self.policy = policy
        self._n_slots = n_slots
        self._deterministic = deterministic
        self._noisy = (
            [] if deterministic else [part for part in policy.modules() if vars(part).get("use_sde")]
        )
        self.memory: tuple[Array, ...] = ()
        self.notice_new_weights()

    def notice_new_weights(self) -> None:
        """Rebuilds the fast path's network. Whoever changes the policy calls it."""
        self._fast_network = self._fast_path.network_of(self.policy) if self._fast_path else None

    def __call__(
        self, observations: Observations, masks: Array | None, slots: Array, beginning: Array
    ) -> Array:
        given = {}
        if masks is not None and isinstance(self.policy, MaskableActorCriticPolicy):
            if not have_choices(masks, self.policy.action_space).all():
                raise no_legal_action()
            given["action_masks"] = masks
        elif masks is not None and self._mask_refusal:
            raise UserError(self._mask_refusal)
        if self._fast_network is not None:
            return self._fast_actions(self._fast_network, observations, given.get("action_masks"))
        before = tuple(part[:, slots] for part in self.memory) or None
        with self._fresh_noise(len(slots)):
            actions, after = self.policy.predict(
                without_float64(observations), before, beginning, self._deterministic, **given
            )
        if after is not None:
            self.memory = self.memory or tuple(
                np.zeros((len(part), self._n_slots, part.shape[2]), part.dtype) for part in after
            )
            for part, rows in zip(self.memory, after, strict=True):
                part[:, slots] = rows
        return actions

    def _fast_actions(self, network: FastNetwork, observations: Observations, masks: Array | None) -> Array:
        actions, _, _ = network.act(observations, masks, deterministic=self._deterministic, with_values=False)
        space = self.policy.action_space
        return actions.clip(space.low, space.high) if isinstance(space, spaces.Box) else actions

    @contextmanager
    def _fresh_noise(self, count: int) -> Iterator[None]:
        """Draws fresh gSDE noise for one decision, and then restores a training policy's noise."""
        if not self._noisy:
            yield
            return
        part: Any = self._noisy[0]
        kept = dict(vars(part.action_dist))
        part.reset_noise(count)
        try:
            yield
        finally:
            vars(part.action_dist).update(kept)


@dataclass(frozen=True)
class Player:
    """A loaded policy, with the config and the wrappers' states that it was trained with."""

    label: str
    config: Config
    policy: BasePolicy
    # The states of its wrappers. A zip has none.
    learned: State | None
    steps: int
    # None where only the policy's own spaces are known.
    spaces: GameSpaces | None
    # For an opponent: whether the run that it meets wants masked moves stopped, whatever its own run allowed.
    held_to_masks: bool = False
    # The policies that it learned beside, by their kinds.
    other_learners: Mapping[str, "Player"] = field(default_factory=dict)

    def for_kind(self, kind: str | None) -> "Player":
        """Returns the player of this run that plays that kind of agent."""
        return self.other_learners.get(kind or "", self)

    def actor(self, n_slots: int, deterministic: bool) -> PolicyActor:
        refusal = f"{self.label} ignores action masks. To let it play, set train.ignore_masks=true."
        mask_refusal = None if self.config.train.ignore_masks else refusal
        fast_path = fast_path_for(self.config, self.policy)
        return PolicyActor(self.policy, n_slots, deterministic, mask_refusal, fast_path)

    def misfit(self, game: GameSpaces, shown: VectorEnv | None = None) -> str | None:
        """Says why the player does not fit a game, as the end of a sentence.

        `shown` is that game in its wrappers.
        """
        if self.spaces is not None:
            return self.spaces.difference(game)
        return _zip_misfit(
            self.policy, shown or Preprocessor(self.config.wrappers, game.observation, game.action, 1).stack
        )

    def require_fit(self, game: GameSpaces, shown: VectorEnv | None = None) -> None:
        if misfit := self.misfit(game, shown):
            raise UserError(f"{self.label} was trained on a game {misfit}")
        if self.spaces is None and shown is not None:
            self.require_statistics(shown)

    def require_statistics(self, shown: VectorEnv) -> None:
        """Refuses a zip that declares the bounds of `normalize`, where `shown` has others."""
        given = parts_of(shown.single_observation_space)
        has_none = not any(isinstance(layer, FixedNormalize) for layer in wrappers_of(shown))
        for key, part in parts_of(self.policy.observation_space).items():
            if has_none and _has_standard_bounds(part) and not _has_standard_bounds(given.get(key)):
                raise UserError(
                    f"{self.label} was trained on standardised observations, and has no statistics. "
                    "Use the run that saved it."
                )


class WrappedActor:
    """A player that is given the game's own observations, and sees them through its wrappers."""

    def __init__(
        self,
        player: Player,
        game: GameSpaces,
        n_slots: int,
        deterministic: bool,
        traits: Traits | None = None,
    ) -> None:
        self._player = player
        # An opponent may have another version of a module than the run that it meets.
        with importing_from(player.config.run.import_paths):
            self.preprocessor = Preprocessor(
                player.config.wrappers, game.observation, game.action, n_slots, traits
            )
            player.require_fit(game, self.preprocessor.stack)
            self.actor = player.actor(n_slots, deterministic)
            if player.learned is not None:
                load_learned(self.preprocessor.stack, player.learned)

    @classmethod
    def for_opponent(cls, player: Player, opponent: Opponent, deterministic: bool) -> Self:
        game = GameSpaces(opponent.observation_space, opponent.action_space, opponent.layout)
        player = player.for_kind(opponent.kind)
        if opponent.player in (CURRENT, POOL) and opponent.kind and player.misfit(game):
            raise UserError(
                f"{opponent.player} cannot play {opponent.kind}, which has other spaces than the learner. "
                "To give it a policy of its own, list both kinds in env.train."
            )
        return cls(player, game, opponent.n_slots, deterministic)

    def __call__(
        self, observations: Observations, masks: Array | None, slots: Array, beginning: Array
    ) -> Array:
        actions = self.actor(self.preprocessor(observations, slots, beginning), masks, slots, beginning)
        if masks is not None and self._player.held_to_masks:
            remedy = "If the game can take such moves, set train.ignore_masks=true."
            require_unmasked(self._player.label, actions, self._player.policy.action_space, masks, remedy)
        return actions

    def get_state(self) -> tuple[State, tuple[Array, ...]]:
        """Returns what the wrappers and the policy remember of the episodes in progress."""
        return wrapper_states(self.preprocessor.stack), self.actor.memory

    def set_state(self, state: tuple[State, tuple[Array, ...]]) -> None:
        wrappers, self.actor.memory = state
        set_wrapper_states(self.preprocessor.stack, wrappers)


def shown_stack(source: Source, config: Config) -> VectorEnv:
    """Builds a stack with the spaces that a run's policy sees, without its game if that can be done."""
    game = source.spaces
    try:
        return Preprocessor(config.wrappers, game.observation, game.action, 1).stack
    except UserError:
        probed = probe(config)  # Its wrappers need to know more of the game than its spaces.
        if probed is None:
            raise
        return Preprocessor(config.wrappers, game.observation, game.action, 1, batch_of(probed).traits).stack


def load_player(source: Source, config: Config, shown: VectorEnv | None = None) -> Player:
    """Loads a run's or a zip's policy.

    `shown` is a stack with the spaces that the policy will meet, in place of the stored ones.
    """
    if source.run is None:
        # Building a network draws from the global generators.
        with isolated_randomness(named_device(config.run.device), 0):
            policy, steps = load_zip(source, config.run.device)
        return Player(source.label, config, policy, None, steps, None)
    checkpoint = source.checkpoint
    spaces = source.spaces if shown is None else GameSpaces.of(shown)
    policy = build_policy(config, shown_stack(source, config) if shown is None else shown)
    set_weights(policy, checkpoint["policy"], source.label, acting_only=True)
    return Player(source.label, config, policy, checkpoint["wrappers"], checkpoint["steps"], spaces)


def load_opponent(path: str, host: Config, *, best: bool = False) -> Player:
    """Loads a saved opponent.

    A run plays through its own wrappers, and a zip through nothing but its statistics.
    """
    source = find_policy(path, "opponent", host.run, BEST if best else LATEST)
    if source.run is None:
        return load_player(source, with_zip_statistics(replace(host, wrappers={}), source))
    sources = source.by_kind()
    players = {kind: load_as_trained(each, host) for kind, each in sources.items()}
    held = {kind: replace(each, held_to_masks=not host.train.ignore_masks) for kind, each in players.items()}
    trained = str(host.values["env"].get("train"))
    leading = next((kind for kind in source.kinds if is_kind_named(kind, trained)), next(iter(sources)))
    return with_other_learners(leading, held)


def load_as_trained(source: Source, host: Config) -> Player:
    """Loads a player in its run's config and code, on the device of the `host` that it plays in."""
    with importing_from(source.values["import_paths"]):
        values = source.with_code(source.values | {"device": host.run.device})
        return load_player(source, parse_config(values))


def with_other_learners(kind: str, players: Mapping[str, Player]) -> Player:
    """Returns the player of this kind, which knows the run's other `players`."""
    other_learners = {other: player for other, player in players.items() if other != kind}
    return replace(players[kind], other_learners=other_learners)


def _zip_misfit(policy: BasePolicy, shown: VectorEnv) -> str | None:
    declared = policy.observation_space
    given = shown.single_observation_space
    wanted: Any = {key: (type(part), part.shape) for key, part in parts_of(declared).items()}
    fits = wanted.keys() == parts_of(given).keys() and all(
        wanted[key] in ((type(part), part.shape), _channels_first(part))
        for key, part in parts_of(given).items()
    )
    # SB3 alone counts choices from 0, and gives floats for whole numbers, just as a run's policy does.
    return GameSpaces(given if fits else declared, ActionConversion(policy.action_space).space).difference(
        GameSpaces(given, shown.single_action_space)
    )


def _has_standard_bounds(part: Space | None) -> bool:
    clip = built_in_values("wrappers", "normalize")["clip"]
    return isinstance(part, Box) and bool((part.low == -clip).all() and (part.high == clip).all())


def _channels_first(part: Any) -> tuple[type, Any] | None:
    """The type and shape of a picture's space once SB3 has put its channels first, or else None."""
    return (type(part), part.shape[-1:] + part.shape[:2]) if len(part.shape) == 3 else None
