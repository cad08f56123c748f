"""Policies that are ready to play, each with the wrappers and statistics that it was trained with."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Any

from gymnasium.vector import VectorEnv
from stable_baselines3.common.policies import BasePolicy
from stable_baselines3.common.utils import get_device

from research.backends.scripted import CURRENT, POOL
from research.backends.seats import Seat
from research.config.parse import Config, parse_config
from research.contract import Array, Observations, State, parts_of
from research.envs.adapter import Sb3Adapter
from research.envs.relay import Relay
from research.envs.state import adopt_learned
from research.errors import UserError
from research.learning.algorithms import build_player
from research.learning.playing import PolicyActor, own_randomness
from research.learning.snapshot import set_weights
from research.learning.zips import load_zip
from research.runs.sources import Source, find_policy
from research.runs.spaces import GameSpaces


@dataclass(frozen=True)
class Player:
    label: str
    config: Config
    policy: BasePolicy
    # The states of its wrappers.
    learned: State
    steps: int
    # None where only the policy's own spaces are known.
    spaces: GameSpaces | None

    def actor(self, n_slots: int, deterministic: bool) -> PolicyActor:
        refusal = f"{self.label} ignores action masks. To let it play, set train.ignore_masks=true."
        return PolicyActor(
            self.policy, n_slots, deterministic, None if self.config.train.ignore_masks else refusal
        )

    def misfit(self, game: GameSpaces, shown: VectorEnv | None = None) -> str | None:
        """Why it cannot play in a game, as the end of a sentence. `shown` is that game in its wrappers."""
        if self.spaces is not None:
            return self.spaces.difference(game)
        return _zip_misfit(self.policy, shown or Relay(self.config, game.observation, game.action, 1).stack)

    def require_fit(self, game: GameSpaces, shown: VectorEnv | None = None) -> None:
        if misfit := self.misfit(game, shown):
            raise UserError(f"{self.label} was trained on a game {misfit}")


class Seated:
    """A player as the actor of a seat."""

    def __init__(self, player: Player, seat: Seat, deterministic: bool) -> None:
        player.require_fit(GameSpaces(seat.observation_space, seat.action_space, seat.layout))
        self.relay = Relay(player.config, seat.observation_space, seat.action_space, seat.n_slots)
        self.actor = player.actor(seat.n_slots, deterministic)
        adopt_learned(self.relay.stack, player.learned, frozen=True)

    def __call__(
        self, observations: Observations, masks: Array | None, slots: Array, beginning: Array
    ) -> Array:
        return self.actor(self.relay(observations, slots, beginning), masks, slots, beginning)


def load_player(source: Source, config: Config, shown: VectorEnv | None = None) -> Player:
    """`shown` is a stack with the spaces that the policy will meet, in place of the stored ones."""
    # Building a network seeds the global generators, and draws from them.
    with own_randomness(get_device(config.run.device), 0):
        if source.run is None:
            policy, steps = load_zip(source, config.run.device)
            return Player(source.label, config, policy, {}, steps, None)
        checkpoint = source.load()
        spaces = source.run.read_spaces() if shown is None else GameSpaces.of(shown)
        if shown is None:
            shown = Relay(config, spaces.observation, spaces.action, 1).stack
        model = build_player(config, Sb3Adapter(shown))
    set_weights(model, checkpoint["policy"], source.label, acting_only=True)
    return Player(source.label, config, model.policy, checkpoint["wrappers"], checkpoint["steps"], spaces)


def load_opponent(path: str, host: Config, *, best: bool = False) -> Player:
    """A run plays through its own wrappers, and a zip sees the game's observations as they are."""
    source = find_policy(path, "opponent", trust_zip=host.run.trust_zip, best=best)
    if source.run is None:
        return load_player(source, replace(host, wrappers={}))
    return load_player(source, parse_config(source.run.read_config() | {"device": host.run.device}))


def fill_seats(stack: VectorEnv, learner: Player, load: Callable[[str], Player], deterministic: bool) -> None:
    """Gives each seat that needs a network its player. The learner takes those of `current` and `pool`."""
    for seat in stack.metadata.get("seats", ()):
        if seat.actor is None and seat.n_slots:
            player = learner if seat.player in (CURRENT, POOL) else load(seat.player)
            seat.actor = Seated(player, seat, deterministic)


def _zip_misfit(policy: BasePolicy, shown: VectorEnv) -> str | None:
    own, given = policy.observation_space, shown.single_observation_space
    wanted: Any = {key: (type(part), part.shape) for key, part in parts_of(own).items()}
    fits = wanted.keys() == parts_of(given).keys() and all(
        wanted[key] in ((type(part), part.shape), _channels_first(part))
        for key, part in parts_of(given).items()
    )
    return GameSpaces(given if fits else own, policy.action_space).difference(
        GameSpaces(given, shown.single_action_space)
    )


def _channels_first(part: Any) -> tuple[type, Any] | None:
    """SB3 moves the channels of a picture to the front, in training and when it predicts."""
    return (type(part), part.shape[-1:] + part.shape[:2]) if len(part.shape) == 3 else None
