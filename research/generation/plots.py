"""Plots a generator's variety, and how well it follows targets."""

from collections.abc import Sequence
from math import ceil
from pathlib import Path

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator, PercentFormatter

from research.core.rows import Array
from research.generation.control import Grid, is_share
from research.generation.level import Level

BINS = 20
PANELS_IN_A_ROW = 3
PANEL_WIDTH = 3.8


def save_variety(levels: Sequence[Level], path: Path) -> None:
    """Draws the expressive range, and how often each cell holds a landmark, an obstacle or the route."""
    rules = levels[0].rules
    maps = np.array([level.map for level in levels])
    routes = [level.solution() for level in levels]
    blocked = np.isin(maps, rules.tile_ids(rules.problem.obstacles))
    places = {name: maps == rules.tiles.index(name) for name in rules.problem.landmarks}
    places["obstacles"] = blocked
    if any(routes):
        places["route"] = np.array([_cells_of(route, maps.shape[1:]) for route in routes])

    columns = 1 if rules.width > 3 * rules.height else min(PANELS_IN_A_ROW, len(places))
    rows = ceil(len(places) / columns)
    width = PANELS_IN_A_ROW * PANEL_WIDTH
    row_height = min(width / columns * 0.8 * rules.height / rules.width, PANEL_WIDTH) + 0.5
    figure = Figure((width, PANEL_WIDTH + rows * row_height), layout="constrained")
    (upper,), (lower,) = figure.subfigures(
        2, 1, squeeze=False, height_ratios=(PANEL_WIDTH, rows * row_height)
    )
    upper.suptitle(f"The expressive range of {len(levels):,} playable levels")
    lower.suptitle("How often each cell holds")

    pairs = _range_axes(levels, routes, blocked.mean(axis=(1, 2)))
    for panel, pair in zip(upper.subplots(1, len(pairs), squeeze=False)[0], pairs, strict=True):
        _draw_range(panel, pair)
    for number, (name, held) in enumerate(places.items(), start=1):
        _draw_places(lower.add_subplot(rows, columns, number), name, held.mean(axis=0))
    figure.savefig(path, dpi=110)


def _cells_of(route: Sequence[tuple[int, int]], shape: tuple[int, ...]) -> Array:
    """A mask of a route's cells. A side-scroller's route begins and ends off the map."""
    cells = np.zeros(shape, bool)
    for x, y in route:
        if 0 <= y < shape[0] and 0 <= x < shape[1]:
            cells[y, x] = True
    return cells


def _range_axes(levels: Sequence[Level], routes: list[list], blocked: Array) -> list[dict[str, Array]]:
    """Chooses the axes of each expressive-range plot, and gives their values by name."""
    obstacles = {"share of obstacles": blocked}
    if not any(routes):
        stats = {name: np.array([level.stats[name] for level in levels]) for name in levels[0].stats}
        most_varied = max(stats, key=lambda name: len(set(stats[name])))
        return [{most_varied: stats[most_varied]} | obstacles]
    moves = {"moves on the route": np.array([max(len(route) - 1, 0) for route in routes])}
    turns = np.array([np.diff(np.reshape(route, (-1, 2)), 2, axis=0).any(axis=1).sum() for route in routes])
    return [moves | obstacles, moves | {"turns on the route": turns}]


def _draw_range(panel: Axes, pair: dict[str, Array]) -> None:
    x, y = pair.values()
    counts = panel.hist2d(x, y, bins=[_bin_edges(x), _bin_edges(y)], cmap="viridis", cmin=1)[3]
    for axis, (name, values) in zip((panel.xaxis, panel.yaxis), pair.items(), strict=True):
        axis.set_label_text(name, parse_math=False)
        axis.set_major_locator(MaxNLocator(integer=values.dtype.kind == "i"))
    panel.figure.colorbar(counts, label="levels", ticks=MaxNLocator(integer=True))


def _bin_edges(values: Array) -> Array:
    """The edges of bins that each hold equally many possible values, so that no stripes appear."""
    distinct = np.unique(values)
    step = np.diff(distinct).min() if len(distinct) > 1 else 1
    width = step * ceil(((distinct[-1] - distinct[0]) / step + 1) / BINS)
    return np.arange(distinct[0] - step / 2, distinct[-1] + width, width)


def _draw_places(panel: Axes, name: str, shares: Array) -> None:
    image = panel.imshow(shares, cmap="magma", vmin=0, vmax=shares.max() or 1)
    panel.set_title(name, fontsize=10, parse_math=False)
    panel.set(xticks=[], yticks=[])
    panel.figure.colorbar(image, format=PercentFormatter(1), shrink=0.8)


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
    panel.set_title(f"{measure} (%)" if is_share(measure) else measure, fontsize=10, parse_math=False)
    panel.set_yticks([])
    for axis, (name, targets) in zip((panel.xaxis, panel.yaxis), grid.axes.items(), strict=False):
        axis.set_ticks(range(len(targets)), [f"{target:.0f}" for target in targets], fontsize=8)
        axis.set_label_text(f"{name} target", fontsize=9, parse_math=False)
