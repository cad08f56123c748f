"""The scores of each checkpoint that a run has kept: their table, their picture and their file."""

import json
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from rich.table import Table
from rich.text import Text

from research.config.eval_sets import UNCHANGED, score_of_set
from research.config.parse import Config
from research.config.schemas.commands import EvaluationRequest
from research.evaluation.requests import by_set, n_plays, play_sets, rows_of, scores_of, shortest, time_limit
from research.playing.episode_rows import Row
from research.playing.saved_policy import Policies, at_each_checkpoint, first_of
from research.playing.scores import Score, time_note
from research.playing.time_limit import USUAL_EPISODES
from research.runs.metrics import metric_name
from research.system.files import without_nans, write_text
from research.system.progress import Progress

OWN_CONFIG = "as in training"


@dataclass(frozen=True)
class Point:
    """A point of a learning curve: the scores of one checkpoint."""

    steps: int
    # How long it had trained.
    seconds: float
    # The fewest that it played in any set.
    episodes: int
    scores: dict[str, Score]


def score_checkpoints(
    latest: Policies, request: EvaluationRequest, rows: list[Row] | None
) -> Iterator[Point]:
    """Scores each checkpoint on the same episodes, from the earliest. Those are added to any `rows`."""
    source = first_of(latest).source
    n_checkpoints = 1 + sum(steps < source.checkpoint["steps"] for steps in source.kept())
    plays = n_checkpoints * sum(map(n_plays, by_set(latest, request).values()))
    limit = time_limit(request, first_of(latest), plays)
    with Progress("Scoring", n_checkpoints, "checkpoints") as progress:
        for done, policies in enumerate(at_each_checkpoint(latest), start=1):
            sets = by_set(policies, request)
            played = play_sets(sets, request, limit)
            if rows is not None:
                rows += rows_of(sets, played)
            source = first_of(policies).source
            yield Point(source.checkpoint["steps"], source.seconds, shortest(played).count, scores_of(played))
            progress.show(done)


def shown_scores(config: Config, points: Sequence[Point]) -> dict[str, str]:
    """The names of the score that ranks the run's policies, by the label of each set that has it."""
    prefix, _, rest = config.best_metric.partition("/")
    metric = rest if prefix in config.eval.sets else config.best_metric
    if metric not in points[-1].scores:
        metric = "return"
    names = {name or OWN_CONFIG: score_of_set(metric, name) for name in (UNCHANGED, *config.eval.sets)}
    return {label: name for label, name in names.items() if name in points[-1].scores}


def curve_table(points: Sequence[Point], names: Sequence[str], *, is_timed: bool) -> Table:
    table = Table(title="The checkpoints along the way")
    table.add_column("step", justify="right")
    table.add_column("episodes", justify="right")
    has_intervals = len(names) <= 2  # More would not fit into 80 columns.
    for name in names:
        table.add_column(Text(name), justify="right", overflow="fold")
        if has_intervals:
            table.add_column("95% interval", justify="right", style="dim")
    for point in points:
        cells = [point.scores[name].cells() if name in point.scores else ("", "") for name in names]
        shown = [cell for pair in cells for cell in (pair if has_intervals else pair[:1])]
        table.add_row(str(point.steps), f"{point.episodes:,}", *shown)
    if is_timed and any(point.episodes < USUAL_EPISODES for point in points):
        table.caption = time_note(USUAL_EPISODES, "episodes")
    return table


def save_curve(points: Sequence[Point], names: dict[str, str], path: Path) -> None:
    """Draws a line for each of the scores that `shown_scores` has named."""
    from matplotlib import style
    from matplotlib.figure import Figure
    from matplotlib.ticker import EngFormatter

    figure = Figure(figsize=(6, 3.6), layout="constrained")
    panel = figure.subplots()
    panel.set_prop_cycle(style.library["tableau-colorblind10"]["axes.prop_cycle"])
    lines = []
    for name in names.values():
        scores = {point.steps: point.scores[name] for point in points if name in point.scores}
        means, lows, highs = ([score[end] for score in scores.values()] for end in ("mean", "low", "high"))
        (line,) = panel.plot(list(scores), means, marker="o", markersize=4)
        panel.fill_between(list(scores), lows, highs, color=line.get_color(), alpha=0.2, linewidth=0)
        lines.append(line)
    panel.set(title="Each checkpoint's mean, with its 95% interval", xlabel="steps", xlim=(0, None))
    panel.set_ylabel(names[OWN_CONFIG], parse_math=False)
    panel.xaxis.set_major_formatter(EngFormatter(sep=""))
    panel.grid(alpha=0.3)
    if len(lines) > 1:
        panel.legend(lines, list(names))
    figure.savefig(path, dpi=110)


def write_curve(points: Sequence[Point], path: Path) -> None:
    """Writes a row for each checkpoint, with the names that `metrics.jsonl` has."""
    write_text(path, "".join(json.dumps(without_nans(_row(point))) + "\n" for point in points))


def _row(point: Point) -> dict[str, Any]:
    means = {metric_name("eval", name): score.mean for name, score in point.scores.items()}
    return {"step": point.steps, "time/time_elapsed": point.seconds, "episodes": point.episodes, **means}
