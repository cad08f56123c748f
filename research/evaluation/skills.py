"""Finds an easy, a medium and a hard player among a run's checkpoints and their handicaps, and scores them.

Hard is the checkpoint that was asked for. Each lower level is the earliest checkpoint that is strong enough,
under the handicap that brings it down to its aim.
"""

import json
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from itertools import islice
from math import ceil, hypot, sqrt

import numpy as np
from scipy.optimize import isotonic_regression

from research.core.errors import UserError
from research.core.rows import Array
from research.evaluation.handicap import Handicap
from research.evaluation.proving import POINTS, Contender, ProvingGround, proving_ground
from research.playing.saved_policy import SavedPolicy, at_each_checkpoint, first_of
from research.playing.scores import estimate
from research.system.progress import Progress

LEVELS = ("easy", "medium", "hard")
MOST_CHECKPOINTS = 10
# The search for a handicap first halves its range, and then interpolates.
HALVINGS = 2
INTERPOLATIONS = 3
# By so many standard errors, hard has to be better than random play.
CLEAR_LEAD = 3
# A level that is further from its aim is pointed out. It is a share of all points, or of the lead on random.
TOLERANCE = 0.1
# So is an easy level that takes more of the points than this from random play.
STILL_STRONG = 0.8
AT_RANDOM = Handicap(randomness=1.0, hesitation=0.0)


@dataclass(frozen=True)
class Skills:
    """Easy, medium and hard, with the lines that tell how they scored."""

    levels: list[Contender]
    report: list[str]


def find_skills(
    policy: SavedPolicy, gap: float, n_episodes: int, *, deterministic: bool, takes_masks: bool
) -> Skills:
    """Tunes the levels on `n_episodes` for each attempt, and then scores each on twice as many new ones.

    `gap` is how far a level lies below the next: in its share of their points, or of hard's lead on random.
    """
    with proving_ground(policy, n_episodes, deterministic=deterministic, takes_masks=takes_masks) as ground:
        with Progress("Tuning", len(LEVELS), "levels") as progress:
            # Under masks, the last action may no longer be legal.
            ladder = _Ladder(ground, policy, n_episodes, may_hesitate=not takes_masks)
            gap, remarks = ladder.fitted(gap)
            levels = [ladder.hard]
            while len(levels) < len(LEVELS):
                progress.show(len(levels))
                levels.insert(0, ladder.below(levels[0], ladder.aim(gap, len(levels))))
        report = _duel_report if ground.has_duels else _score_report
        return Skills(levels, [*report(ground, levels, gap, 2 * n_episodes), *remarks])


class _Ladder:
    """The search for the levels below a policy."""

    def __init__(
        self, ground: ProvingGround, policy: SavedPolicy, n_episodes: int, *, may_hesitate: bool
    ) -> None:
        self.hard = Contender(policy)
        self._ground = ground
        self._n_episodes = n_episodes
        self._may_hesitate = may_hesitate
        self._checkpoints = _checkpoints_up_to(policy)
        self._of_random = self._results(Contender(policy, AT_RANDOM), self.hard)
        # In a duel, equals share the points.
        self._of_hard = np.full(2, 0.5) if ground.has_duels else self._results(self.hard, self.hard)

    def fitted(self, gap: float) -> tuple[float, list[str]]:
        """Returns a gap of which two fit between random play and hard, and a remark if it is narrower."""
        lead = self._of_hard.mean() - self._of_random.mean()
        if not lead > CLEAR_LEAD * hypot(_error(self._of_hard), _error(self._of_random)):
            raise UserError(
                f"{self.hard.policy.source.label} is not clearly better than random play over "
                f"{self._n_episodes} episodes, so there is no room for easier levels. "
                "Train it further, or try checkpoint=best or more episodes=."
            )
        if not self._ground.has_duels:
            return gap, []
        # The odds of two steps multiply, as they do for Elo's ratings.
        share = self._of_random.mean()
        widest = 0.5 - sqrt(share) / (sqrt(share) + sqrt(1 - share))
        if gap <= widest:
            return gap, []
        return widest, [f"Even random play takes {share:.0%} from hard, so the gap is only {widest:.2f}."]

    def aim(self, gap: float, steps_down: int) -> float:
        """The mean result that a level is to have. In duels, that is against the one above it."""
        if self._ground.has_duels:
            return 0.5 - gap
        top = self._of_hard.mean()
        return top - steps_down * gap * (top - self._of_random.mean())

    def below(self, above: Contender, aim: float) -> Contender:
        for policy in self._checkpoints:
            results = self._results(Contender(policy), above)
            # With a margin, since a handicap can mend too much strength, and nothing can mend too little.
            if policy is above.policy or results.mean() - _error(results) > aim:
                break

        def contender_of(weakness: float) -> Contender:
            return Contender(policy, Handicap.of(weakness, may_hesitate=self._may_hesitate))

        is_known = above is self.hard or not self._ground.has_duels
        at_random = self._of_random if is_known else self._results(contender_of(1), above)
        tried = [(0.0, results.mean()), (1.0, at_random.mean())]
        return contender_of(
            weakness_for(aim, tried, lambda weakness: self._results(contender_of(weakness), above).mean())
        )

    def _results(self, contender: Contender, rival: Contender) -> Array:
        return self._ground.results(contender, rival, self._n_episodes)


def weakness_for(aim: float, tried: list[tuple[float, float]], measure: Callable[[float], float]) -> float:
    """Finds where a noisy, falling function meets the `aim`. `tried` holds its first points, at both ends.

    Each guess comes from the falling curve that fits all points so far, so one unlucky point misleads little.
    """
    for attempt in range(HALVINGS + INTERPOLATIONS):
        weakness = _crossing(tried, aim, halves=attempt < HALVINGS)
        tried = [*tried, (weakness, measure(weakness))]
    return _crossing(tried, aim, halves=False)


def _crossing(tried: list[tuple[float, float]], aim: float, *, halves: bool) -> float:
    places, values = np.array(sorted(tried)).T
    fit = isotonic_regression(-values)
    starts = fit.blocks[:-1]
    # Points that are out of order count as one, at their mean.
    centres = np.add.reduceat(places, starts) / np.diff(fit.blocks)
    rising = fit.x[starts]
    after = int(np.searchsorted(rising, -aim))
    if after in (0, len(centres)):
        return float(places[0] if after == 0 else places[-1])
    return float(centres[after - 1 : after + 1].mean() if halves else np.interp(-aim, rising, centres))


def _checkpoints_up_to(policy: SavedPolicy) -> list[SavedPolicy]:
    """An even spread of the policies that were kept before this one, from the earliest, and then itself."""
    source = policy.source
    n_earlier = sum(steps < source.checkpoint["steps"] for steps in source.kept())
    stride = ceil(n_earlier / MOST_CHECKPOINTS) or 1
    chosen = map(first_of, islice(at_each_checkpoint({source.kind: policy}), 0, None, stride))
    return [*(each for each in chosen if each is not policy), policy]


def _error(results: Array) -> float:
    """The standard error of their mean."""
    return float(results.std(ddof=1)) / sqrt(len(results))


def _played(ground: ProvingGround, matches: list[tuple[Contender, Contender, int]]) -> list[Array]:
    """Returns the results of each contender against its rival, over that many episodes."""
    results = []
    with Progress("Scoring", len(matches), "matches") as progress:
        for match in matches:
            results.append(ground.results(*match))
            progress.show(len(results))
    return results


def _duel_report(ground: ProvingGround, levels: list[Contender], gap: float, n_games: int) -> list[str]:
    rows = [["points", "95% interval", "won", "drew", "lost", "against random"]]
    means = []
    rivals = ((levels[1], n_games), (Contender(levels[-1].policy, AT_RANDOM), n_games // 2))
    results = _played(ground, [(level, *rival) for level in levels for rival in rivals])
    for points, against_random in zip(results[::2], results[1::2], strict=True):
        score = estimate(points)
        shares = [f"{np.mean(points == worth):.0%}" for worth in (1, 0.5, 0)]
        interval = f"{max(score.low, 0):.0%} to {min(score.high, 1):.0%}"
        rows.append([f"{score.mean:.0%}", interval, *shares, f"{against_random.mean():.0%}"])
        means.append(score.mean)
    of_easy = results[1].mean()
    advice = f"Easy still takes {of_easy:.0%} from random play. A wider gap= makes it weaker."
    return [
        f"Each level played {n_games:,} new games against medium, and {n_games // 2:,} against random play.",
        "A win is a point, and a draw is half of one.",
        *_table(levels, rows),
        *_misses(means, [0.5 - gap, 0.5, 0.5 + gap], "of the points against medium"),
        *([advice] if of_easy > STILL_STRONG else []),
    ]


def _score_report(ground: ProvingGround, levels: list[Contender], gap: float, n_episodes: int) -> list[str]:
    contenders = [*levels, Contender(levels[-1].policy, AT_RANDOM)]
    *scores, of_random = map(estimate, _played(ground, [(each, each, n_episodes) for each in contenders]))
    lead = scores[-1].mean - of_random.mean
    shares = [(score.mean - of_random.mean) / lead for score in scores]
    metric = POINTS if ground.metric == POINTS else json.dumps(ground.metric)
    return [
        f"Each level played {n_episodes:,} new episodes. The score is {metric}.",
        f"Random play scored {of_random.cells()[0]}.",
        *_table(levels, [["score", "95% interval"], *(list(score.cells()) for score in scores)]),
        *_misses(shares, [1 - 2 * gap, 1 - gap, 1], "of hard's lead on random play"),
    ]


def _table(levels: list[Contender], results: Sequence[list[str]]) -> list[str]:
    """Lays the levels out in columns, beside `results`, whose first row holds the headings."""
    rows = [["level", "skill", "step", "hesitation", "randomness"]]
    for name, skill, (policy, handicap) in zip(LEVELS, ("0", "0.5", "1"), levels, strict=True):
        steps = policy.source.checkpoint["steps"]
        rows.append([name, skill, f"{steps:,}", f"{handicap.hesitation:.0%}", f"{handicap.randomness:.0%}"])
    rows = [row + cells for row, cells in zip(rows, results, strict=True)]
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    return ["  ".join(cell.rjust(width) for cell, width in zip(row, widths, strict=True)) for row in rows]


def _misses(shares: Sequence[float], aims: Sequence[float], unit: str) -> list[str]:
    return [
        f"{name.title()} was to have {aim:.0%} {unit}, and has {share:.0%}. More episodes= may get closer."
        for name, share, aim in zip(LEVELS, shares, aims, strict=True)
        if not abs(share - aim) <= TOLERANCE
    ]
