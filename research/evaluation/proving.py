"""Measures handicapped policies: against each other in a game with two like sides, or else by score."""

from collections.abc import Iterator
from contextlib import contextmanager
from itertools import count
from math import ceil
from typing import NamedTuple

import numpy as np
from gymnasium.vector import VectorEnv

from research.backends.shared.opponents import lineup_of, outcomes_in
from research.core.contract import Actor
from research.core.errors import UserError
from research.core.rows import Array
from research.envs.state import load_learned
from research.evaluation.handicap import NO_HANDICAP, Handicap, Handicapped
from research.playing.episodes import Episodes, play_episodes
from research.playing.evaluator import Evaluator
from research.playing.players import WrappedActor
from research.playing.saved_policy import SavedPolicy

# No game's own score is likely to have this name.
POINTS = "points against eval.opponent, a draw being half of one"


class Contender(NamedTuple):
    """A checkpoint under a handicap."""

    policy: SavedPolicy
    handicap: Handicap = NO_HANDICAP


class ProvingGround:
    """A run's game, open for one measurement after another. Each plays episodes that no other has played."""

    def __init__(self, stack: VectorEnv, seed: int, evaluator: Evaluator, *, takes_masks: bool) -> None:
        self._stack = stack
        # Only the first reset is seeded, since a seed launches an engine anew.
        self._reset_seed: int | None = seed
        self._actor_seeds = count(seed)
        self._evaluator = evaluator
        self._takes_masks = takes_masks
        lineup = lineup_of(stack)
        is_duel = lineup.has_two_sides and lineup.n_sides == 2
        self._rivals = [each for each in lineup.opponents if is_duel and each.kind == lineup.kind]
        # The name of what `results` gives. Without duels, the first measurement decides that.
        self.metric = POINTS if self._rivals else ""

    @property
    def has_duels(self) -> bool:
        """Whether two contenders can meet."""
        return bool(self._rivals)

    def results(self, contender: Contender, rival: Contender, n_episodes: int) -> Array:
        """Returns a number for each episode: its score, or 1 for a win, 0.5 for a draw and 0 for a loss.

        In duels the two swap their seats halfway. Otherwise the `rival` takes no part.
        """
        if not self.has_duels:
            return self._scores(self._play(contender, n_episodes))
        halves = []
        for one, other in ((contender, rival), (rival, contender)):
            for seat in self._rivals:
                actor = WrappedActor.for_opponent(other.policy.player, seat, self._evaluator.deterministic)
                seat.actor = self._handicapped(actor, other.handicap, seat.n_slots)
            halves.append(_points(self._play(one, ceil(n_episodes / 2))))
        return np.concatenate([halves[0], 1 - halves[1]])

    def _play(self, contender: Contender, n_episodes: int) -> Episodes:
        stack = self._stack
        player = contender.policy.player
        assert player.learned is not None
        load_learned(stack, player.learned)
        actor = self._handicapped(self._evaluator.actor_of(player, stack), contender.handicap, stack.num_envs)
        seed = self._reset_seed
        self._reset_seed = None
        return play_episodes(stack, actor, n_episodes, seed)

    def _handicapped(self, actor: Actor, handicap: Handicap, n_slots: int) -> Actor:
        space = self._stack.single_action_space
        seed = next(self._actor_seeds)
        return Handicapped(actor, handicap, space, n_slots, seed, takes_masks=self._takes_masks)

    def _scores(self, episodes: Episodes) -> Array:
        self.metric = self.metric or self._metric_for(episodes)
        if self.metric == POINTS:
            return _points(episodes)
        if not _is_in_all(self.metric, episodes):
            raise UserError(f"Only some episodes report {self.metric}. Add eval.metric=return.")
        return episodes.scores[self.metric]

    def _metric_for(self, episodes: Episodes) -> str:
        """The score that ranks the run's checkpoints, if each episode has it, or else the return."""
        has_opponent = lineup_of(self._stack).has_two_sides
        if "outcome" in episodes.scores and not has_opponent:
            raise UserError(
                "The game reports an outcome, and the run does not say that it has two sides. "
                "Add eval.opponent=random, so that the levels can meet."
            )
        metric = self._evaluator.config.best_metric
        if has_opponent and metric == "win":
            return POINTS
        return metric if _is_in_all(metric, episodes) else "return"


@contextmanager
def proving_ground(
    policy: SavedPolicy, n_episodes: int, *, deterministic: bool, takes_masks: bool
) -> Iterator[ProvingGround]:
    """Opens the policy's game, as for an evaluation of `n_episodes`."""
    config = policy.config
    evaluator = policy.evaluator(deterministic)
    with evaluator.opened(config, policy.player, n_episodes, config.eval.seed) as (stack, seed):
        yield ProvingGround(stack, seed, evaluator, takes_masks=takes_masks)


def _points(episodes: Episodes) -> Array:
    return (1 + outcomes_in(episodes.scores)) / 2


def _is_in_all(metric: str, episodes: Episodes) -> bool:
    return metric in episodes.scores and not np.isnan(episodes.scores[metric]).any()
