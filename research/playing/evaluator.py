"""Plays scored episodes in environments of their own."""

from collections.abc import Callable, Iterator, Mapping
from contextlib import ExitStack, contextmanager
from dataclasses import replace
from functools import cache, partial
from pathlib import Path
from typing import Any, TypeVar

from gymnasium.vector import VectorEnv

from research.algorithms.global_state import isolated_randomness, torch_threads
from research.algorithms.hardware import useful_threads
from research.backends.shared.opponents import (
    CURRENT,
    POOL,
    RANDOM,
    Opponent,
    RandomPlayer,
    fill_opponents,
    lineup_of,
    script_of,
)
from research.backends.shared.worlds.options import KindOptions
from research.config.parse import Config
from research.config.schemas.algo import MaskablePpo
from research.config.schemas.vec import Batched
from research.core.contract import LONE, Actor, traits_of
from research.core.errors import UserError
from research.core.spaces.conversion import Conversion
from research.envs.stack import evaluation_stacks
from research.playing.assessor import Baseline
from research.playing.episodes import Episodes, Playing, play_episodes
from research.playing.lockstep import Lockstep
from research.playing.players import Player, WrappedActor, load_opponent
from research.playing.time_limit import TimeLimit, Timer
from research.runs.spaces import GameSpaces
from research.system.machine import usable_cores
from research.system.progress import Progress
from research.wrappers import max_step

Played = TypeVar("Played")

# Training seeds are below this, so an evaluation never shares its seed with a training run.
EVALUATION_SEEDS = 2**32


class Evaluator:
    """Opens evaluation environments and plays policies in them.

    The `options` of its methods are those of `play_episodes`. Under a `limit`, they may play fewer episodes.
    """

    def __init__(
        self,
        config: Config,
        deterministic: bool,
        logs: Path | None = None,
        load: Callable[[str], Player] | None = None,
    ) -> None:
        """`load` gives the saved policy that a path names."""
        self.config = config
        self.deterministic = deterministic
        self._logs = logs
        self.load = load or cache(partial(load_opponent, host=config))

    def play(
        self,
        player: Player,
        count: int,
        seed: int,
        *,
        config: Config | None = None,
        **options: Any,
    ) -> Episodes:
        """Plays `count` episodes, in `config` if that is given."""
        return self._play(
            config or self.config, player, partial(self.actor_of, player), count, seed, **options
        )

    def actor_of(self, player: Player, stack: VectorEnv) -> Actor:
        player.require_fit(GameSpaces.of(stack), stack)
        return player.actor(stack.num_envs, self.deterministic)

    def play_baseline(
        self, baseline: Baseline, player: Player, count: int, seed: int, **options: Any
    ) -> Episodes:
        """Puts a baseline in the place of `player`. It meets the same start states."""
        config = self.config
        if baseline.sees_the_game:
            limits = {
                label: wrapper
                for label, wrapper in config.wrappers.items()
                if isinstance(wrapper, max_step.Options)
            }
            config = replace(config, wrappers=dict(limits))
        return self._play(
            config, player, lambda stack: baseline.make_actor(stack, seed), count, seed, **options
        )

    def _play(
        self,
        config: Config,
        player: Player,
        make_actor: Callable[[VectorEnv], Actor],
        count: int,
        seed: int,
        limit: TimeLimit | None = None,
        **options: Any,
    ) -> Episodes:
        def play(at_once: int | None, timer: Timer | None) -> Episodes:
            with self.opened(config, player, at_once or count, seed) as (stack, reset_seed):
                return play_episodes(stack, make_actor(stack), count, reset_seed, timer=timer, **options)

        return _within(limit, play, config, count)

    def play_together(
        self,
        players: Mapping[str, Player],
        count: int,
        seed: int,
        baseline: Baseline | None = None,
        *,
        film: bool = False,
        limit: TimeLimit | None = None,
        before_step: Callable[[], None] = lambda: None,
    ) -> Mapping[str, Episodes]:
        """Scores a run's several kinds in the same games. A `baseline` takes the place of them all."""
        kinds = sorted(players)  # They draw from one generator, whichever of them is asked about.
        assert isinstance(self.config.env, KindOptions)
        config = replace(self.config, env=replace(self.config.env, train=kinds))
        takes_masks = any(isinstance(player.config.algo, MaskablePpo) for player in players.values())
        seated = {kind: players[kind] for kind in kinds}
        spec = {"takes_masks": takes_masks}
        filmed = next(iter(players)) if film else None

        def play(at_once: int | None, timer: Timer | None) -> dict[str, Episodes]:
            with self._opened(config, seated, at_once or count, seed, spec) as (stacks, reset_seed):
                playings = {}
                for index, kind in enumerate(kinds):
                    stack = stacks[kind]
                    if baseline:
                        actor = baseline.make_actor(stack, seed + index)
                    else:
                        actor = self.actor_of(players[kind], stack)
                    playings[kind] = Playing(stack, actor, count)
                lockstep = Lockstep(stacks.values())
                return _play_in_lockstep(playings, lockstep, reset_seed, filmed, before_step, timer)

        played = _within(limit, play, config, count)
        return {kind: played[kind] for kind in players}

    def meet(self, host: Player, one: str, other: str, side: int, count: int, seed: int) -> Episodes:
        """Lets two players meet, by name, `host` being `current`. Each sees the game through its wrappers."""

        def make_actor(stack: VectorEnv) -> Actor:
            if one == RANDOM:
                return RandomPlayer(stack.single_action_space, seed)
            conversion = traits_of(stack).find(Conversion)
            if script := script_of(one, stack.single_action_space, lineup_of(stack).scripts, conversion):
                return script
            player = self._named(one, host).for_kind(lineup_of(stack).kind)
            return WrappedActor(player, GameSpaces.of(stack), stack.num_envs, self.deterministic)

        bare = replace(self.config, wrappers={})
        with self.opened(bare, host, count, seed, opponents=(other,), side=side) as (stack, reset_seed):
            if (n_sides := lineup_of(stack).n_sides) > 2:
                raise UserError(
                    f"opponents: a tournament is for two sides, and this game has {n_sides}. "
                    "To play all the others' seats with one player, set eval.opponent instead."
                )
            return play_episodes(stack, make_actor(stack), count, reset_seed)

    def _named(self, name: str, host: Player) -> Player:
        return host if name in (CURRENT, POOL) else self.load(name)

    @contextmanager
    def opened(
        self, config: Config, player: Player, count: int, seed: int, **spec: Any
    ) -> Iterator[tuple[VectorEnv, int]]:
        """Opens a stack for `count` episodes at once, with its opponents.

        Also yields the seed to reset it with.
        """
        spec["other_learners"] = tuple(player.other_learners)
        with self._opened(config, {LONE: player}, count, seed, spec) as (stacks, reset_seed):
            yield stacks[LONE], reset_seed

    @contextmanager
    def _opened(
        self, config: Config, players: Mapping[str, Player], count: int, seed: int, spec: dict[str, Any]
    ) -> Iterator[tuple[Mapping[str, VectorEnv], int]]:
        player = next(iter(players.values()))

        def actor_for(opponent: Opponent) -> Actor:
            return WrappedActor.for_opponent(
                self._named(opponent.player, player), opponent, self.deterministic
            )

        reset_seed = EVALUATION_SEEDS + seed
        threads = min(useful_threads(config, player.policy, count), usable_cores())
        with ExitStack() as cleanup:
            cleanup.enter_context(isolated_randomness(player.policy.device, seed))
            cleanup.enter_context(torch_threads(threads))
            learned = {kind: each.learned for kind, each in players.items()}
            stacks = evaluation_stacks(config, count, learned, **spec, seed=reset_seed, logs=self._logs)
            for stack in stacks.values():
                cleanup.callback(stack.close)
            for stack in stacks.values():
                fill_opponents(stack, actor_for)
            yield stacks, reset_seed


def _within(
    limit: TimeLimit | None, play: Callable[[int | None, Timer | None], Played], config: Config, count: int
) -> Played:
    """Calls `play` with how many games to open, where that is fewer than usual, and with its timer."""
    if limit is None:
        return play(None, None)
    if not config.env.can_be_probed:  # Its slots are what the game has.
        return limit.run(play, 1)
    return limit.run(play, count if isinstance(config.vec, Batched) else min(count, config.vec.n_envs))


def _play_in_lockstep(
    playings: Mapping[str, Playing],
    lockstep: Lockstep,
    seed: int,
    filmed: str | None,
    before_step: Callable[[], None],
    timer: Timer | None,
) -> dict[str, Episodes]:
    """Plays several kinds in the same games.

    A kind that has its episodes plays on until the others have theirs.
    """
    unfinished = set(playings)
    total = sum(playing.outstanding for playing in playings.values())
    played = {kind: playing.episodes for kind, playing in playings.items()}
    ended = [episodes.ended for episodes in played.values()]
    n_slots = max(len(playing.numbers) for playing in playings.values())

    def play(kind: str) -> None:
        playing = playings[kind]
        playing.start(seed, film=kind == filmed)
        while unfinished:
            playing.restart(*playing.step())
            if not playing.outstanding:
                unfinished.discard(kind)

    with Progress("Playing", total, "episodes") as progress:

        def between_steps() -> None:
            before_step()
            progress.show(total - sum(playing.outstanding for playing in playings.values()))
            if timer is not None and (enough := timer.enough(ended, n_slots)):
                played.update({kind: episodes.first(enough) for kind, episodes in played.items()})
                unfinished.clear()

        lockstep.run({kind: partial(play, kind) for kind in playings}, between_steps)
    return played
