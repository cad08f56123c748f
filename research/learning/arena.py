"""Plays scored episodes in environments of their own."""

from collections.abc import Callable
from contextlib import closing
from dataclasses import replace
from functools import cache, partial
from pathlib import Path
from typing import Any

from gymnasium.vector import VectorEnv

from research.analysis.episodes import Episodes, play_episodes
from research.backends.scripted import CURRENT, RANDOM, RandomPlayer, script_of
from research.backends.seats import Seat
from research.config.parse import Config
from research.contract import Actor
from research.envs.stack import evaluation_stack
from research.learning.players import Player, Seated, fill_seats, load_opponent
from research.learning.playing import EVALUATION_SEEDS, own_randomness
from research.pcgrl.greedy import HillClimber
from research.runs.spaces import GameSpaces
from research.wrappers import max_step


class Arena:
    """The `options` of its methods are those of `play_episodes`."""

    def __init__(
        self, config: Config, deterministic: bool, logs: Path | None = None, *, best: bool = False
    ) -> None:
        self.config, self._deterministic, self._logs = config, deterministic, logs
        self.load = cache(partial(load_opponent, host=config, best=best))

    def play(
        self, player: Player, count: int, seed: int, *, config: Config | None = None, **options: Any
    ) -> Episodes:
        """`config` is another than the arena's own."""

        def actor_for(stack: VectorEnv) -> Actor:
            player.require_fit(GameSpaces.of(stack), stack)
            return player.actor(stack.num_envs, self._deterministic)

        return self._run(config or self.config, player, actor_for, count, seed, {}, options)

    def play_randomly(self, player: Player, count: int, seed: int, **options: Any) -> Episodes:
        """Random actions in the place of `player`, from the start states that it meets."""

        def actor_for(stack: VectorEnv) -> Actor:
            return RandomPlayer(stack.single_action_space, seed)

        return self._run(self.config, player, actor_for, count, seed, {}, options)

    def play_greedily(self, player: Player, count: int, seed: int, **options: Any) -> Episodes:
        """The same for PCGRL's hill-climber. It needs the map as it is, so only the time limit stays."""

        def actor_for(stack: VectorEnv) -> Actor:
            return HillClimber(stack.metadata["pcgrl"], stack.num_envs, seed)

        limits = {
            label: own for label, own in self.config.wrappers.items() if isinstance(own, max_step.Options)
        }
        return self._run(replace(self.config, wrappers=limits), player, actor_for, count, seed, {}, options)

    def meet(self, host: Player, one: str, other: str, side: int, count: int, seed: int) -> Episodes:
        """Two players by name, `host` being `current`. Each sees the game through its own wrappers."""

        def actor_for(stack: VectorEnv) -> Actor:
            if one == RANDOM:
                return RandomPlayer(stack.single_action_space, seed)
            if script := script_of(one, stack.single_action_space, stack.metadata.get("scripts", {})):
                return script
            return Seated(
                host if one == CURRENT else self.load(one), own_seat(stack, one), self._deterministic
            )

        order = {"opponents": (other,), "side": side}
        return self._run(replace(self.config, wrappers={}), host, actor_for, count, seed, order, {})

    def _run(
        self,
        config: Config,
        player: Player,
        actor_for: Callable[[VectorEnv], Actor],
        count: int,
        seed: int,
        order: dict[str, Any],
        options: dict[str, Any],
    ) -> Episodes:
        own_seed = EVALUATION_SEEDS + seed
        with (
            own_randomness(player.policy.device, seed),
            closing(
                evaluation_stack(config, count, player.learned, seed=own_seed, logs=self._logs, **order)
            ) as stack,
        ):
            fill_seats(stack, player, self.load, self._deterministic)
            return play_episodes(stack, actor_for(stack), count, own_seed, **options)


def own_seat(stack: VectorEnv, name: str) -> Seat:
    game = GameSpaces.of(stack)
    return Seat(name, stack.num_envs, game.observation, game.action, game.layout, None)
