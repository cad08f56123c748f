"""The course of an episode of repairs: its draft, its aims, what the policy sees, and when it ends.

A repair is kept only if the level is then no further from its goals, so no policy can spoil a level.
"""

from fractions import Fraction
from functools import lru_cache
from math import ceil, floor

import numpy as np

from research.compute.random_generators import uniform
from research.core.rows import Array
from research.pcgrl.game.file import Game
from research.pcgrl.game.judge import STATISTICS, UNREACHABLE
from research.pcgrl.game.moves import Role
from research.pcgrl.game.problem import scaled, shares_in_playable_examples
from research.pcgrl.representations import REPAIRS
from research.pcgrl.rules import FREE
from research.pcgrl.style.drafts import PUZZLE_ROLES, Drafter, Style
from research.pcgrl.style.repairs import Judged, Repairer

# An episode gives up after so many repairs in a row that gained nothing, or after so many in all.
MOST_STALLED = 60
FEWEST_REPAIRS, MOST_REPAIRS = 300, 1500
CELLS_PER_REPAIR = 4
# A level that meets its goals gets so many more tries at its aims.
EXTRA_TRIES = 12
# Repairs aim at no more faults than this share of the examples have.
TIDY_SHARE = Fraction(1, 4)
# A smaller fall of the loss is no gain.
LEAST_GAIN = 0.1
# The policy sees the logarithms of counts, in this unit.
LOG_UNIT = 3
# It sees how far each of the STATISTICS and each of these groups is above its aims, and how far below.
ADDED, TERRAIN, LOOSE, LOCKS, CRATES, N_GROUPS = range(len(STATISTICS), len(STATISTICS) + 6)
LOSS, STALLED, WASTE, FAILURES = range(2 * N_GROUPS, 2 * N_GROUPS + 4)
N_AMOUNTS = FAILURES + len(REPAIRS)
N_FEATURES = N_AMOUNTS + 1 + len(REPAIRS)


class RepairEpisodes:
    """An episode in each slot. Whoever uses it supplies the `style` and the `judge`, and sets the goals."""

    def __init__(self, n_slots: int, width: int, height: int, n_statistics: int) -> None:
        self.levels = np.zeros((n_slots, height, width), np.uint8)
        self.pins = np.full((n_slots, height, width), FREE, np.int8)
        self.marks = np.zeros((n_slots, height, width), np.uint8)
        self.stats = np.zeros((n_slots, n_statistics), np.int32)
        self.playable = np.zeros(n_slots, bool)
        # A row of low and high for each statistic.
        self.goals = np.zeros((n_slots, n_statistics, 2))
        # What the repairs work toward, which is somewhat more than the goals ask.
        self.aims = np.zeros((n_slots, n_statistics, 2))
        self.losses = np.zeros(n_slots)
        self.features = np.zeros((n_slots, N_FEATURES), np.float32)
        self.masks = np.ones((n_slots, len(REPAIRS)), bool)
        # How often in a row each repair, and any repair, has gained nothing.
        self.failures = np.zeros((n_slots, len(REPAIRS)), np.int64)
        self.stalled = np.zeros(n_slots, np.int64)
        self.iterations = np.zeros(n_slots, np.int64)
        self.changes = np.zeros(n_slots, np.int64)
        self.generators = np.zeros(n_slots, np.uint64)

    @property
    def style(self) -> Style:
        raise NotImplementedError

    def judge(self, level: Array) -> Judged:
        raise NotImplementedError

    def draft(self, slot: int, sketch: Array) -> None:
        """Begins an episode from a sketch, whose free cells it fills."""
        self._draw_aims(slot)
        drafter = Drafter(self.style, self.pins[slot], self.aims[slot], self.generators, slot)
        judged = self.judge(drafter.draft(sketch))
        self._adopt(slot, judged, self._repairer(slot).loss(judged))
        self._observe(slot)

    def try_repair(self, slot: int, repair: int) -> None:
        """Makes a repair and keeps it or not, unless the level is all that it should be."""
        repairer = self._repairer(slot)
        if repairer.now.meets(self.aims[slot]):
            return
        before = self.losses[slot]
        goals = self.goals[slot]
        tried = repairer.propose(repair) if self.masks[slot, repair] else None
        # A level that has met its goals keeps them, whatever else a repair would gain.
        if tried is not None and (tried.meets(goals) or not repairer.now.meets(goals)):
            loss = repairer.loss(tried)
            if loss <= before:
                self._adopt(slot, tried, loss)
                self.changes[slot] += 1
        has_gained = self.losses[slot] <= before - LEAST_GAIN
        self.failures[slot, repair] = 0 if has_gained else self.failures[slot, repair] + 1
        self.stalled[slot] = 0 if has_gained else self.stalled[slot] + 1
        self._observe(slot)

    def is_success(self, slot: int) -> bool:
        return self._now(slot).meets(self.goals[slot])

    def is_over(self, slot: int) -> bool:
        patience = EXTRA_TRIES if self.is_success(slot) else MOST_STALLED
        most_repairs = min(FEWEST_REPAIRS + self.levels[slot].size // CELLS_PER_REPAIR, MOST_REPAIRS)
        gives_up = self.stalled[slot] >= patience or self.iterations[slot] >= most_repairs
        return bool(gives_up) or self._now(slot).meets(self.aims[slot])

    def _draw_aims(self, slot: int) -> None:
        """Draws what an episode aims at, since its goals alone give the fewest locks and most faults."""
        game = self.style.game
        n_cells = self.levels[slot].size
        self.aims[slot] = self.goals[slot]
        for statistic, faults in _tidy_shares(game).items():
            most = ceil(scaled(faults, n_cells))
            self.aims[slot, statistic, 1] = np.clip(most, *self.goals[slot, statistic])
        share = uniform(self.generators, slot)
        for tile in game.ids(*PUZZLE_ROLES):
            low, high = self.goals[slot, tile]
            if high - low < n_cells:
                self.aims[slot, tile, 0] = low + int(share * (high - low + 1))

    def _now(self, slot: int) -> Judged:
        return Judged(self.levels[slot], self.stats[slot], bool(self.playable[slot]), self.marks[slot])

    def _repairer(self, slot: int) -> Repairer:
        now = self._now(slot)
        return Repairer(self.style, self.pins[slot], self.aims[slot], self.generators, slot, self.judge, now)

    def _adopt(self, slot: int, judged: Judged, loss: float) -> None:
        self.levels[slot] = judged.level
        self.stats[slot] = judged.stats
        self.playable[slot] = judged.playable
        self.marks[slot] = judged.marks
        self.losses[slot] = loss

    def _observe(self, slot: int) -> None:
        repairer = self._repairer(slot)
        self.masks[slot] = repairer.worth_trying(self.stalled[slot])
        misses = repairer.misses(repairer.now)
        groups = _groups(self.style, len(misses))
        amounts = np.empty(N_AMOUNTS)
        by_group = amounts[:LOSS].reshape(N_GROUPS, 2)
        by_group[:, 0] = np.bincount(groups, np.maximum(misses, 0), N_GROUPS)[:N_GROUPS]
        by_group[:, 1] = np.bincount(groups, np.maximum(-misses, 0), N_GROUPS)[:N_GROUPS]
        amounts[LOSS] = self.losses[slot]
        amounts[STALLED] = self.stalled[slot]
        amounts[WASTE] = np.count_nonzero(repairer.now.marked(UNREACHABLE))
        amounts[FAILURES:] = self.failures[slot]
        features = self.features[slot]
        features[:N_AMOUNTS] = np.log1p(amounts) / LOG_UNIT
        features[N_AMOUNTS] = self.playable[slot]
        features[N_AMOUNTS + 1 :] = self.masks[slot]


@lru_cache(maxsize=16)
def _tidy_shares(game: Game) -> dict[int, Fraction]:
    """By statistic, the dead ends and the unreachable floor of a tidy example, as shares of its cells."""
    tidy = {}
    for name in ("dead-ends", "unreachable"):
        if shares := shares_in_playable_examples(game, name):
            rank = TIDY_SHARE * (len(shares) - 1)
            lower, upper = shares[floor(rank)], shares[ceil(rank)]
            tidy[len(game.tiles) + STATISTICS.index(name)] = lower + (upper - lower) * (rank % 1)
    return tidy


@lru_cache(maxsize=16)
def _groups(style: Style, n_statistics: int) -> Array:
    """Each statistic's group. That of the start and the exit is N_GROUPS, which the policy does not see."""
    n_tiles = len(style.roles)
    groups = np.full(n_statistics, ADDED)
    is_lock = np.isin(style.roles, (Role.KEY, Role.LOCK))
    is_crate = np.isin(style.roles, (Role.CRATE, Role.TARGET))
    memberships = [~style.is_thing, style.is_loose, is_lock, is_crate]
    groups[:n_tiles] = np.select(memberships, [TERRAIN, LOOSE, LOCKS, CRATES], N_GROUPS)
    groups[n_tiles : n_tiles + len(STATISTICS)] = range(len(STATISTICS))
    return groups
