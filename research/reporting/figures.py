"""Learning curves, and the final scores with their intervals."""

from collections.abc import Iterator
from textwrap import fill, shorten

import numpy as np
from matplotlib import colormaps
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.lines import Line2D
from matplotlib.ticker import EngFormatter

from research.reporting.comparison import Comparison, Setting
from research.reporting.discovery import SECONDS, STEPS, VALUE
from research.reporting.statistics import interquartile_mean, with_interval

GRID_POINTS = 100
MOST_UNFINISHED = 10


def figures_of(comparison: Comparison) -> Iterator[tuple[str, Figure]]:
    if any(len(setting.scores) for setting in comparison.shown):
        yield "scores", _scores(comparison)
    if any(comparison.curve in run.curves for run in comparison.runs):
        yield "curves-by-steps", _curves(comparison, STEPS, "environment steps")
        yield "curves-by-time", _curves(comparison, SECONDS, "seconds of training")


def _colour(setting: Setting) -> tuple:
    return colormaps["tab10"](setting.rank - 1)


def _name(setting: Setting, width: int) -> str:
    name = shorten(f"{setting.rank}. {setting.label}", 3 * width, placeholder=" …")
    # Matplotlib would read text between dollar signs as a formula.
    return fill(name, width).replace("$", r"\$")


def _scores(comparison: Comparison) -> Figure:
    settings = [setting for setting in comparison.shown if len(setting.scores)]
    figure = Figure((8, 1.1 + 0.6 * len(settings)), layout="constrained")
    panel = figure.subplots()
    for row, setting in enumerate(settings):
        value, low, high = setting.estimate
        panel.barh(row, high - low, 0.5, low, color=_colour(setting), alpha=0.3)
        panel.vlines(value, row - 0.25, row + 0.25, color=_colour(setting), linewidth=2.5)
        panel.plot(setting.scores, np.full(len(setting.scores), row), ".", color="#30343f", markersize=5)
    panel.set_yticks(range(len(settings)), [_name(setting, 44) for setting in settings], fontsize=9)
    panel.set_ylim(len(settings) - 0.5, -0.5)
    panel.use_sticky_edges = False
    panel.set_xlabel(f"{comparison.metric}: interquartile mean, 95% interval and seeds", parse_math=False)
    panel.grid(axis="x", alpha=0.3)
    return figure


def _curves(comparison: Comparison, axis: int, title: str) -> Figure:
    handles = [
        Line2D([], [], color=_colour(setting), label=_name(setting, 100)) for setting in comparison.shown
    ]
    figure = Figure(
        (8, 4 + 0.2 * sum(str(line.get_label()).count("\n") + 1 for line in handles)), layout="constrained"
    )
    panel = figure.subplots()
    if sum(_draw_setting(panel, setting, comparison.curve, axis) for setting in comparison.shown):
        handles.append(
            Line2D([], [], color="grey", linestyle="--", linewidth=0.8, label="a run that is not counted")
        )
    panel.set_xlabel(title)
    panel.set_ylabel(comparison.curve, parse_math=False)
    panel.xaxis.set_major_formatter(EngFormatter(sep="") if axis == STEPS else "{x:g}")
    panel.grid(alpha=0.3)
    figure.legend(handles=handles, loc="outside lower center", fontsize=9, frameon=False)
    return figure


def _draw_setting(panel: Axes, setting: Setting, metric: str, axis: int) -> int:
    """Draws a setting's curve and band. Returns how many runs it drew that are not counted."""
    curves = {
        run: run.curve_to_draw(metric)[:, [axis, VALUE]].T for run in setting.runs if metric in run.curves
    }
    curves = {run: curve for run, curve in curves.items() if np.isfinite(curve[0]).all()}
    others = [curve for run, curve in curves.items() if run not in setting.counted][:MOST_UNFINISHED]
    for curve in others:
        panel.plot(*curve, "--", color=_colour(setting), linewidth=0.8, marker="x", markevery=[-1])
    if counted := [curves[run] for run in setting.counted if run in curves]:
        # Only where every seed has data, so that no part of a band rests on fewer than the rest.
        end = min(places[-1] for places, _ in counted)
        grid = np.linspace(min(end, max(places[0] for places, _ in counted)), end, GRID_POINTS)
        value, low, high = with_interval(
            interquartile_mean, np.column_stack([np.interp(grid, *curve) for curve in counted])
        )
        panel.plot(grid, value, color=_colour(setting), marker="o" if grid[0] == end else None)
        panel.fill_between(grid, low, high, color=_colour(setting), alpha=0.2, linewidth=0)
    return len(others)
