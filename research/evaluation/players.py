"""Policies that are ready to play, each with the wrappers and statistics that it was trained with."""

from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from typing import Any, Self

from gymnasium.spaces import Box, Space
from gymnasium.vector import VectorEnv
from stable_baselines3.common.policies import BasePolicy

from research.algorithms.building import build_policy
from research.algorithms.global_state import own_randomness
from research.algorithms.hardware import fast_path_for, named_device
from research.algorithms.weights import set_weights
from research.algorithms.zips import load_zip
from research.backends.opponents.legality import require_unmasked
from research.backends.opponents.mapping import Opponent
from research.backends.opponents.scripted import CURRENT, POOL
from research.backends.worlds.options import is_kind_named
from research.config.folders import built_in_values
from research.config.imports import importing_from
from research.config.parse import Config, parse_config
from research.contract import State, batch_of, wrappers_of
from research.conversion.actions import ActionConversion
from research.envs.preprocessor import Preprocessor
from research.envs.stack import probe
from research.envs.state import load_learned, set_wrapper_states, wrapper_states
from research.errors import UserError
from research.evaluation.actors import PolicyActor
from research.rows import Array, Observations, parts_of
from research.runs.by_kind import ByKind
from research.runs.sources import Source, find_policy
from research.runs.spaces import GameSpaces
from research.runs.zip_statistics import with_zip_statistics
from research.traits import Traits
from research.wrappers.normalize import FixedNormalize


@dataclass(frozen=True)
class Player:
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
    fellows: Mapping[str, "Player"] = field(default_factory=dict)

    def for_kind(self, kind: str | None) -> "Player":
        """Who of its run plays that kind of agent."""
        return self.fellows.get(kind or "", self)

    def actor(self, n_slots: int, deterministic: bool) -> PolicyActor:
        refusal = f"{self.label} ignores action masks. To let it play, set train.ignore_masks=true."
        mask_refusal = None if self.config.train.ignore_masks else refusal
        fast_path = fast_path_for(self.config, self.policy)
        return PolicyActor(self.policy, n_slots, deterministic, mask_refusal, fast_path)

    def misfit(self, game: GameSpaces, shown: VectorEnv | None = None) -> str | None:
        """Why it cannot play in a game, as the end of a sentence. `shown` is that game in its wrappers."""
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
        """What it remembers of the episodes in progress."""
        return wrapper_states(self.preprocessor.stack), self.actor.memory

    def set_state(self, state: tuple[State, tuple[Array, ...]]) -> None:
        wrappers, self.actor.memory = state
        set_wrapper_states(self.preprocessor.stack, wrappers)


def shown_stack(source: Source, config: Config) -> VectorEnv:
    """A stack with the spaces that a run's policy sees, built without its game wherever that can be done."""
    game = source.spaces
    try:
        return Preprocessor(config.wrappers, game.observation, game.action, 1).stack
    except UserError:
        probed = probe(config)  # Its wrappers need to know more of the game than its spaces.
        if probed is None:
            raise
        return Preprocessor(config.wrappers, game.observation, game.action, 1, batch_of(probed).traits).stack


def load_player(source: Source, config: Config, shown: VectorEnv | None = None) -> Player:
    """`shown` is a stack with the spaces that the policy will meet, in place of the stored ones."""
    if source.run is None:
        # Building a network draws from the global generators.
        with own_randomness(named_device(config.run.device), 0):
            policy, steps = load_zip(source, config.run.device)
        return Player(source.label, config, policy, None, steps, None)
    checkpoint = source.checkpoint
    spaces = source.spaces if shown is None else GameSpaces.of(shown)
    policy = build_policy(config, shown_stack(source, config) if shown is None else shown)
    set_weights(policy, checkpoint["policy"], source.label, acting_only=True)
    return Player(source.label, config, policy, checkpoint["wrappers"], checkpoint["steps"], spaces)


def load_opponent(path: str, host: Config, *, best: bool = False) -> Player:
    """A run plays through its own wrappers, and a zip through nothing but its statistics."""
    source = find_policy(path, "opponent", host.run, best=best)
    if source.run is None:
        return load_player(source, with_zip_statistics(replace(host, wrappers={}), source))
    sources = source.by_kind()
    players = {kind: load_as_trained(own, host) for kind, own in sources.items()}
    held = {kind: replace(own, held_to_masks=not host.train.ignore_masks) for kind, own in players.items()}
    trained = str(host.values["env"].get("train"))
    leading = next((kind for kind in source.kinds if is_kind_named(kind, trained)), next(iter(sources)))
    return with_fellows(leading, held)


def load_as_trained(source: Source, host: Config) -> Player:
    """Loads a player in its run's config and code, on the device of the `host` that it plays in."""
    with importing_from(source.values["import_paths"]):
        values = source.with_code(source.values | {"device": host.run.device})
        return load_player(source, parse_config(values))


def with_fellows(kind: str | None, players: ByKind[Player]) -> Player:
    """The one of a run's `players` that has this kind."""
    fellows = {other: player for other, player in players.items() if other is not None and other != kind}
    return replace(players[kind], fellows=fellows)


def _zip_misfit(policy: BasePolicy, shown: VectorEnv) -> str | None:
    own, given = policy.observation_space, shown.single_observation_space
    wanted: Any = {key: (type(part), part.shape) for key, part in parts_of(own).items()}
    fits = wanted.keys() == parts_of(given).keys() and all(
        wanted[key] in ((type(part), part.shape), _channels_first(part))
        for key, part in parts_of(given).items()
    )
    # SB3 alone counts choices from 0, and gives floats for whole numbers, just as a run's policy does.
    return GameSpaces(given if fits else own, ActionConversion(policy.action_space).space).difference(
        GameSpaces(given, shown.single_action_space)
    )


def _has_standard_bounds(part: Space | None) -> bool:
    clip = built_in_values("wrappers", "normalize")["clip"]
    return isinstance(part, Box) and bool((part.low == -clip).all() and (part.high == clip).all())


def _channels_first(part: Any) -> tuple[type, Any] | None:
    """SB3 moves the channels of a picture to the front, in training and when it predicts."""
    return (type(part), part.shape[-1:] + part.shape[:2]) if len(part.shape) == 3 else None
