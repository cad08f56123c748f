"""Plays scored episodes in environments of their own."""

from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import replace
from functools import cache, partial
from pathlib import Path
from typing import Any

from gymnasium.vector import VectorEnv

from research.algorithms.global_state import own_randomness, torch_threads
from research.algorithms.hardware import useful_threads
from research.backends.opponents.mapping import Opponent, fill_opponents, lineup_of
from research.backends.opponents.scripted import CURRENT, POOL, RANDOM, RandomPlayer, script_of
from research.config.parse import Config
from research.contract import Actor, traits_of
from research.conversion import Conversion
from research.envs.stack import evaluation_stack
from research.evaluation.assessor import Baseline
from research.evaluation.episodes import Episodes, play_episodes
from research.evaluation.players import Player, WrappedActor, load_opponent
from research.machine import usable_cores
from research.runs.spaces import GameSpaces
from research.wrappers import max_step

# Training seeds are below this, so an evaluation never shares its seed with a training run.
EVALUATION_SEEDS = 2**32


class Evaluator:
    """The `options` of its methods are those of `play_episodes`."""

    def __init__(
        self,
        config: Config,
        deterministic: bool,
        logs: Path | None = None,
        load: Callable[[str], Player] | None = None,
    ) -> None:
        """`load` gives the saved policy that a path names."""
        self.config, self._deterministic, self._logs = config, deterministic, logs
        self.load = load or cache(partial(load_opponent, host=config))

    def play(
        self, player: Player, count: int, seed: int, *, config: Config | None = None, **options: Any
    ) -> Episodes:
        """With a `config`, the episodes are played in that one."""
        with self.opened(config or self.config, player, count, seed) as (stack, own_seed):
            return play_episodes(stack, self.actor_of(player, stack), count, own_seed, **options)

    def actor_of(self, player: Player, stack: VectorEnv) -> Actor:
        player.require_fit(GameSpaces.of(stack), stack)
        return player.actor(stack.num_envs, self._deterministic)

    def play_baseline(
        self, baseline: Baseline, player: Player, count: int, seed: int, **options: Any
    ) -> Episodes:
        """Puts a baseline in the place of `player`. It meets the same start states."""
        config = self.config
        if baseline.sees_the_game:
            limits = {
                label: own for label, own in config.wrappers.items() if isinstance(own, max_step.Options)
            }
            config = replace(config, wrappers=dict(limits))
        with self.opened(config, player, count, seed) as (stack, own_seed):
            return play_episodes(stack, baseline.make_actor(stack, seed), count, own_seed, **options)

    def meet(self, host: Player, one: str, other: str, side: int, count: int, seed: int) -> Episodes:
        """Two players by name, `host` being `current`. Each sees the game through its own wrappers."""

        def make_actor(stack: VectorEnv) -> Actor:
            if one == RANDOM:
                return RandomPlayer(stack.single_action_space, seed)
            conversion = traits_of(stack).find(Conversion)
            if script := script_of(one, stack.single_action_space, lineup_of(stack).scripts, conversion):
                return script
            player = self._named(one, host).for_kind(lineup_of(stack).kind)
            return WrappedActor(player, GameSpaces.of(stack), stack.num_envs, self._deterministic)

        bare = replace(self.config, wrappers={})
        with self.opened(bare, host, count, seed, opponents=(other,), side=side) as (stack, own_seed):
            return play_episodes(stack, make_actor(stack), count, own_seed)

    def _named(self, name: str, host: Player) -> Player:
        return host if name in (CURRENT, POOL) else self.load(name)

    @contextmanager
    def opened(
        self, config: Config, player: Player, count: int, seed: int, **spec: Any
    ) -> Iterator[tuple[VectorEnv, int]]:
        """A stack for `count` episodes at once, with its opponents, and the seed to reset it with."""

        def actor_for(opponent: Opponent) -> Actor:
            return WrappedActor.for_opponent(
                self._named(opponent.player, player), opponent, self._deterministic
            )

        own_seed = EVALUATION_SEEDS + seed
        threads = min(useful_threads(config, player.policy, count), usable_cores())
        with ExitStack() as cleanup:
            cleanup.enter_context(own_randomness(player.policy.device, seed))
            cleanup.enter_context(torch_threads(threads))
            spec |= {"seed": own_seed, "logs": self._logs, "fellows": tuple(player.fellows)}
            stack = evaluation_stack(config, count, player.learned, **spec)
            cleanup.callback(stack.close)
            fill_opponents(stack, actor_for)
            yield stack, own_seed
