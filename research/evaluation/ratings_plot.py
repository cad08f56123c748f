"""A picture of a tournament's standings."""

from pathlib import Path

import numpy as np
from matplotlib.figure import Figure

from research.evaluation.ratings import Standings
from research.plots import save_figure

LONGEST_NAME = 36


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
