"""Win rates and ratings from the results of a round robin."""

from dataclasses import dataclass
from functools import cached_property
from math import log
from pathlib import Path
from typing import Any

import numpy as np
from matplotlib.figure import Figure
from rich.table import Table
from rich.text import Text

from research.backends.shared.opponents import outcome_metrics
from research.core.rows import Array
from research.media.plots import save_figure
from research.playing.scores import Score, estimate

ELO_POINTS = 400 / log(10)
RESAMPLES = 200
# Each pair is given this many drawn games, so that a player who never loses has a finite rating.
PRIOR_GAMES = 1.0
NEWTON_STEPS = 30
LONGEST_NAME = 36


@dataclass(frozen=True)
class Standings:
    names: list[str]
    # By pair, with a row for each seed and a column for each side: the first player's outcomes.
    results: dict[tuple[int, int], Array]
    # How many of all those games `eval.max_steps` ended.
    cut_off: int = 0
    deterministic: bool = False

    def rates(self, one: int, other: int) -> dict[str, Score]:
        games = (self.results[one, other] if one < other else -self.results[other, one]).ravel()
        return {name: estimate(flags) for name, flags in outcome_metrics(games).items()}

    @cached_property
    def ratings(self) -> list[Score]:
        """Bradley-Terry on the Elo scale with a mean of 0. The intervals come from resampling the seeds."""
        n_seeds, generator = len(next(iter(self.results.values()))), np.random.default_rng(0)
        samples = [self._fit(generator.integers(n_seeds, size=n_seeds)) for _ in range(RESAMPLES)]
        lows, highs = np.quantile(samples, [0.025, 0.975], axis=0).tolist()
        return [
            Score(*ends, is_rate=False)
            for ends in zip(self._fit(np.arange(n_seeds)).tolist(), lows, highs, strict=True)
        ]

    @property
    def ranking(self) -> list[int]:
        return sorted(range(len(self.names)), key=lambda player: -self.ratings[player].mean)

    def tables(self) -> list[Table]:
        n_games = next(iter(self.results.values())).size
        matches = _table(f"{n_games} games for each pair, half from each side", "player", "against")
        for heading in ("wins", "95% interval", "draws", "losses"):
            matches.add_column(heading, justify="right", no_wrap=True)
        for one, other in self.results:
            rates = self.rates(one, other)
            others = (rates[name].cells()[0] for name in ("draw", "loss"))
            matches.add_row(Text(self.names[one]), Text(self.names[other]), *rates["win"].cells(), *others)
        matches.caption = (
            "Policies took their best actions." if self.deterministic else "Actions were sampled."
        )
        if self.cut_off:
            matches.caption += (
                f" {self.cut_off:,} game(s) were cut off at eval.max_steps, and won by the lead."
            )
        ratings = _table("Ratings (Elo, mean 0)", "player")
        for heading in ("rating", "95% interval"):
            ratings.add_column(heading, justify="right", no_wrap=True)
        for player in self.ranking:
            rating = self.ratings[player]
            ratings.add_row(
                Text(self.names[player]), f"{rating.mean:z.0f}", f"{rating.low:z.0f} to {rating.high:z.0f}"
            )
        return [matches, ratings]

    def as_json(self) -> dict[str, Any]:
        matches = [
            {"player": self.names[one], "against": self.names[other], "games": games.size}
            | self.rates(one, other)
            for (one, other), games in self.results.items()
        ]
        ratings = dict(zip(self.names, self.ratings, strict=True))
        return {"matches": matches, "ratings": ratings, "cut_off": self.cut_off}

    def _fit(self, seeds: Array) -> Array:
        points = np.zeros((len(self.names),) * 2)
        for (one, other), results in self.results.items():
            games = results[seeds]
            points[one, other] = (games.size + games.sum() + PRIOR_GAMES) / 2
            points[other, one] = (games.size - games.sum() + PRIOR_GAMES) / 2
        played, strengths = points + points.T, np.zeros(len(points))
        for _ in range(NEWTON_STEPS):
            expected = 1 / (1 + np.exp(strengths - strengths[:, None]))
            curvature = played * expected * (1 - expected)
            slope = (points - played * expected).sum(axis=1)
            strengths += np.linalg.lstsq(np.diag(curvature.sum(axis=1)) - curvature, slope, rcond=1e-12)[0]
        return ELO_POINTS * (strengths - strengths.mean())


def _table(title: str, *name_columns: str) -> Table:
    table = Table(title=title)
    for heading in name_columns:
        table.add_column(heading, overflow="fold")
    return table


# MERGED A picture of a tournament's standings.


def save_standings(standings: Standings, path: Path) -> None:
    order = standings.ranking
    names = [_shortened(standings.names[player]) for player in order]
    figure = Figure(figsize=(6 + 1.1 * len(order), 2.2 + 0.5 * len(order)), layout="constrained")
    left, right = figure.subplots(1, 2, sharey=True)

    ratings = [standings.ratings[player] for player in order]
    left.hlines(
        range(len(order)), [score.low for score in ratings], [score.high for score in ratings], linewidth=2
    )
    left.plot([score.mean for score in ratings], range(len(order)), "o")
    left.set_yticks(range(len(order)), names, parse_math=False)
    left.set(title="Rating, with its 95% interval", xlabel="Elo, mean 0")
    left.grid(alpha=0.3)

    wins = np.array([[np.nan if a == b else standings.rates(a, b)["win"].mean for b in order] for a in order])
    right.imshow(wins, cmap="RdBu", vmin=0, vmax=1, aspect="auto")
    for row, column in np.argwhere(~np.isnan(wins)).tolist():
        colour = "white" if abs(wins[row, column] - 0.5) > 0.3 else "black"
        right.text(column, row, f"{wins[row, column]:.0%}", ha="center", va="center", color=colour)
    right.set_xticks(range(len(order)), names, parse_math=False, rotation=25, ha="right")
    right.set(title="Games won against")
    save_figure(figure, path)


def _shortened(name: str) -> str:
    return name if len(name) <= LONGEST_NAME else f"…{name[1 - LONGEST_NAME :]}"
