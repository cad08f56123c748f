"""Means with 95% intervals, and their table."""

from collections.abc import Container, Iterable, Mapping
from math import nan, sqrt

import numpy as np
from rich.table import Table
from rich.text import Text

from research.config.parse import Config
from research.core.errors import without_secrets
from research.core.rows import Array
from research.core.traits import ScriptErrors
from research.playing.episodes import Episodes

UPPER_QUANTILE = 0.975


class Score(dict[str, float]):
    """A mean and its 95% interval. As a dict, it is what `summary.json` holds."""

    def __init__(self, mean: float, low: float, high: float, is_rate: bool) -> None:
        super().__init__(mean=mean, low=low, high=high)
        self.mean = mean
        self.low = low
        self.high = high
        self.is_rate = is_rate

    def cells(self) -> tuple[str, str]:
        if self.is_rate:
            style = ".1%"
        elif abs(self.mean) < 100:
            style = "z,.2f"
        else:
            style = "z,.0f"
        interval = f"{self.low:{style}} to {self.high:{style}}" if self.low <= self.high else ""
        return format(self.mean, style), interval


def estimate(values: Array) -> Score:
    """Estimates a mean, with Wilson's interval for a rate and Student's for any other."""
    from scipy.special import ndtri, stdtrit  # A config check should not wait for it.

    n = len(values)
    mean = float(values.mean())
    if values.dtype == bool:
        pull = float(ndtri(UPPER_QUANTILE)) ** 2 / n
        centre = (mean + pull / 2) / (1 + pull)
        half = sqrt(pull * mean * (1 - mean) + pull**2 / 4) / (1 + pull)
        return Score(
            mean, min(mean, max(0.0, centre - half)), max(mean, min(1.0, centre + half)), is_rate=True
        )
    half = float(stdtrit(n - 1, UPPER_QUANTILE) * values.std(ddof=1)) / sqrt(n) if n > 1 else nan
    return Score(mean, mean - half, mean + half, is_rate=False)


def mean_scores(episodes: Episodes) -> dict[str, Score]:
    # A game may report a number in only some of its episodes.
    given = {name: values[~np.isnan(values)] for name, values in episodes.scores.items()}
    return {name: estimate(values) for name, values in given.items() if len(values)}


def title_of(config: Config, count: int, steps: int, kind: str, set_name: str) -> str:
    against = f" against {config.eval_opponent}" if config.eval_opponent else ""
    of_kind = f" of {kind}" if kind else ""
    in_set = f" in the set {set_name}" if set_name else ""
    return without_secrets(f"{count} episodes{of_kind}{in_set}{against} after {steps:,} steps")


def score_table(
    title: str, by_player: Mapping[str, Mapping[str, Score]], brief: Container[str] = ()
) -> Table:
    """Makes the table of each player's scores.

    The players in `brief` get no intervals, which keeps three of them within 80 columns.
    """
    table = Table("", title=Text(title))
    for player in by_player:
        table.add_column(Text(player), justify="right", overflow="fold")
        if player not in brief:
            table.add_column("95% interval", justify="right", style="dim")
    for name in dict.fromkeys(name for scores in by_player.values() for name in scores):
        row: list[str] = []
        for player, scores in by_player.items():
            cells = scores[name].cells() if name in scores else ("", "")
            row += cells[:1] if player in brief else cells
        table.add_row(Text(name), *row)
    return table


def add_how_played(
    table: Table,
    by_player: Mapping[str, Episodes],
    config: Config,
    deterministic: bool | None,
    count_key: str,
) -> None:
    """Adds how many episodes were played and cut off, the game's errors, and how the policy chose.

    `deterministic` is None where no policy played. `count_key` is the option that sets how many are played.
    """
    notes = []
    if deterministic is not None:
        notes.append("The policy took its best actions." if deterministic else "Actions were sampled.")
    if short := [episodes for episodes in by_player.values() if episodes.count < episodes.wanted]:
        _add_counts(table, "episodes", {player: each.count for player, each in by_player.items()}, "yellow")
        notes.append(time_note(short[0].wanted, count_key))
    cut_off = {player: int(episodes.cut_off.sum()) for player, episodes in by_player.items()}
    if any(cut_off.values()):
        _add_counts(table, "cut off", cut_off, "yellow")
        notes.append(f"Episodes were cut off at eval.max_steps={config.eval.max_steps}.")
    errors = {player: script_errors_in([episodes]) for player, episodes in by_player.items()}
    if any(errors.values()):
        _add_counts(table, "script errors", errors, "red")
    table.caption = "\n".join(notes)


def time_note(wanted: int, count_key: str) -> str:
    return f"There was no time for {wanted} episodes. To play them all, set {count_key}={wanted}."


def script_errors_in(played: Iterable[Episodes]) -> int:
    """Counts the errors that the episodes' games printed. Kinds that played together share a tally."""
    tallies = {id(tally): tally for episodes in played if (tally := episodes.traits.find(ScriptErrors))}
    return sum(tally.count for tally in tallies.values())


def _add_counts(table: Table, name: str, by_player: Mapping[str, int], style: str) -> None:
    counts = [by_player.get(str(column.header)) for column in table.columns[1:]]
    table.add_row(name, *("" if count is None else f"{count:,}" for count in counts), style=style)
