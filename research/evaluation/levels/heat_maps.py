"""Heat maps of control."""

from math import ceil
from pathlib import Path

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from research.evaluation.levels.control import Grid, is_share
from research.plots import save_figure
from research.rows import Array

PANELS_IN_A_ROW = 3


def save_heat_maps(grid: Grid, path: Path) -> None:
    flat = len(grid.axes) == 1
    columns = 1 if flat else PANELS_IN_A_ROW
    rows = ceil(len(grid.measures) / columns)
    figure = Figure((8, 1.15 * rows + 0.6) if flat else (4.6 * columns, 4.3 * rows), layout="constrained")
    for number, (measure, values) in enumerate(grid.measures.items(), start=1):
        _heat_map(figure.add_subplot(rows, columns, number), grid, measure, values.mean(axis=-1))
    save_figure(figure, path)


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
    panel.set_title(f"{measure} (%)" if is_share(measure) else measure, fontsize=10, parse_math=False)
    panel.set_yticks([])
    for axis, (name, targets) in zip((panel.xaxis, panel.yaxis), grid.axes.items(), strict=False):
        axis.set_ticks(range(len(targets)), [f"{target:.0f}" for target in targets], fontsize=8)
        axis.set_label_text(f"{name} target", fontsize=9, parse_math=False)
