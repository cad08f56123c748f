"""Heat maps of control, and pictures of a curriculum."""

from collections.abc import Sequence
from math import ceil
from pathlib import Path

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from research.analysis.control import Grid, is_share
from research.analysis.ratings import Standings
from research.contract import Array
from research.wrappers.teacher import Mixture, Teacher

PANELS_IN_A_ROW = 3
BLUE, ORANGE = "#1f6fd0", "#e0661d"

LONGEST_NAME = 36


def save_heat_maps(grid: Grid, path: Path) -> None:
    flat = len(grid.axes) == 1
    columns = 1 if flat else PANELS_IN_A_ROW
    rows = ceil(len(grid.measures) / columns)
    figure = Figure((8, 1.15 * rows + 0.6) if flat else (4.6 * columns, 4.3 * rows), layout="constrained")
    for number, (measure, values) in enumerate(grid.measures.items(), start=1):
        _heat_map(figure.add_subplot(rows, columns, number), grid, measure, values.mean(axis=-1))
    figure.savefig(path, dpi=110)


def _heat_map(panel: Axes, grid: Grid, measure: str, means: Array) -> None:
    cells = np.atleast_2d(means.T)
    if is_share(measure):
        cells = np.clip(100 * cells, -100, 100)
        colours, low, high = ("Purples", 0, 100) if measure == "diversity" else ("RdBu", -100, 100)
    else:
        colours, low, high = "Oranges", 0, max(cells.max(), 1)
    panel.imshow(cells, cmap=colours, vmin=low, vmax=high, origin="lower", aspect="auto")
    for (y, x), value in np.ndenumerate(cells):
        ink = "white" if abs(value) > 0.6 * high else "black"
        panel.text(x, y, str(round(value)), ha="center", va="center", color=ink, fontsize=8)
    panel.set_title(measure + " (%)" * is_share(measure), fontsize=10, parse_math=False)
    panel.set_yticks([])
    for axis, (name, targets) in zip((panel.xaxis, panel.yaxis), grid.axes.items(), strict=False):
        axis.set_ticks(range(len(targets)), [f"{target:.0f}" for target in targets], fontsize=8)
        axis.set_label_text(f"{name} target", fontsize=9, parse_math=False)


def save_curriculum(teacher: Teacher, names: Sequence[str], path: Path) -> None:
    """For each side of the box: the tasks over time, and the latest mixture."""
    figure = Figure((11, 3.6 * len(names)), layout="constrained")
    for side, (name, (history, latest)) in enumerate(
        zip(names, figure.subplots(len(names), 2, squeeze=False), strict=True)
    ):
        history.scatter(teacher.log[:, 0], teacher.log[:, 1 + side], s=4, alpha=0.4, color=BLUE, linewidths=0)
        history.set(title="Sampled tasks", xlabel="episodes finished")
        history.set_ylabel(name, parse_math=False)
        latest.set(ylabel="absolute learning progress", title="No mixture has been fitted yet")
        latest.set_xlabel(name, parse_math=False)
        if teacher.mixture is not None:
            latest.set_title("The latest mixture, at two deviations")
            _draw_mixture(latest, teacher.mixture, [side, -1])
    figure.savefig(path, dpi=110)


def _draw_mixture(panel: Axes, mixture: Mixture, shown: list[int]) -> None:
    tasks, progress = mixture.points[:, shown].T
    panel.scatter(tasks, progress, s=8, alpha=0.6, color=BLUE, linewidths=0)
    angles = np.linspace(0, 2 * np.pi, 60)
    circle = 2 * np.stack([np.cos(angles), np.sin(angles)])
    for mean, covariance in zip(mixture.means, mixture.covariances, strict=True):
        outline = mean[shown, None] + np.linalg.cholesky(covariance[np.ix_(shown, shown)]) @ circle
        panel.fill(*outline, color=ORANGE, alpha=0.15)
        panel.plot(*mean[shown], "+", color=ORANGE)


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
    figure.savefig(path, dpi=110)


def _shortened(name: str) -> str:
    return name if len(name) <= LONGEST_NAME else f"…{name[1 - LONGEST_NAME :]}"
