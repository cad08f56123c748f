"""A report's figures. By default each is as wide as one column of a paper."""

from collections.abc import Iterator, Sequence
from io import BytesIO
from itertools import cycle
from math import ceil, isfinite, isqrt
from textwrap import fill
from typing import Any

import numpy as np
from matplotlib import color_sequences, rc_context
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.lines import Line2D
from matplotlib.ticker import EngFormatter, MaxNLocator, PercentFormatter
from pandas import DataFrame

from research.core.rows import Array
from research.reporting.comparison import Comparison
from research.reporting.discovery import SECONDS, STEPS, VALUE
from research.reporting.frames import ALL_TASKS, TRAINING_GAME, Report
from research.reporting.statistics import Estimate
from research.reporting.tables import STATISTIC_NAMES
from research.reporting.task import TRAINING, Task
from research.system.progress import Progress

FIGURES = (
    "scores",
    "curves-by-steps",
    "curves-by-time",
    "sets",
    "aggregates",
    "profiles",
    "improvements",
    "threshold",
)
SUFFIXES = ("png", "pdf")
DOTS_PER_INCH = 220
# In inches: one column of a paper, both of them, and the least width of a panel.
COLUMN = 3.25
TWO_COLUMNS = 6.75
NARROWEST_PANEL = 1.1
MOST_PANELS_IN_A_COLUMN = 6
MOST_UNCOUNTED = 10
MOST_METHODS_IN_PAIRS = 4
# Petroff (2021), "Accessible color sequences for data visualization", chose these for colour-blind readers.
COLOURS = color_sequences["petroff10"]
MARKERS = "osD^vP<X>p"
DASHES: tuple[Any, ...] = ("--", ":", "-.", (0, (6, 1, 1, 1, 1, 1)), (0, (8, 4)))
INK = "#30343f"
# A letter's mean width, as a share of the font's size.
_LETTER = 0.56
_POINTS_PER_INCH = 72
_X_AXES = {STEPS: ("steps", "Steps"), SECONDS: ("seconds", "Seconds")}
_SCORE_LABELS = {"success": "Success rate", "win": "Win rate", "length": "Episode length"}


def figure_files(comparison: Comparison, report: Report) -> dict[str, bytes]:
    """Draws the figures that the runs allow, and returns each file's content by its name."""
    size = comparison.style.layout.font_size
    settings: Any = {
        # Publishers refuse the default, Type 3.
        "pdf.fonttype": 42,
        "text.usetex": False,
        "text.parse_math": False,
        "font.size": size,
        **dict.fromkeys(("axes.titlesize", "figure.labelsize"), size),
        **dict.fromkeys(("xtick.labelsize", "ytick.labelsize", "legend.fontsize"), size - 1),
        **dict.fromkeys(("axes.spines.top", "axes.spines.right", "legend.frameon"), False),
        **dict.fromkeys(("axes.linewidth", "xtick.major.width", "ytick.major.width", "grid.linewidth"), 0.5),
        **dict.fromkeys(("xtick.major.size", "ytick.major.size", "xtick.major.pad", "ytick.major.pad"), 2),
        "axes.formatter.useoffset": False,
        "axes.titlepad": 3,
        "axes.axisbelow": True,
        "grid.color": "#e3e5ea",
        "lines.linewidth": 1.1,
        "lines.markersize": 3.5,
        "legend.columnspacing": 1.2,
        "legend.borderaxespad": 0.1,
    }
    files = {}
    with rc_context(settings), Progress("Drawing", len(FIGURES), "figures") as progress:
        for name, figure in _Painter(comparison, report).figures():
            for suffix in SUFFIXES:
                figure.savefig(picture := BytesIO(), dpi=DOTS_PER_INCH, format=suffix)
                figure.set_layout_engine(None)  # The first file has laid it out, which takes longest.
                files[f"{name}.{suffix}"] = picture.getvalue()
            progress.show(FIGURES.index(name) + 1)
    return files


class _Painter:
    """Draws a comparison, with one colour and one marker for each method."""

    def __init__(self, comparison: Comparison, report: Report) -> None:
        self._comparison = comparison
        self._report = report
        self._layout = comparison.style.layout
        self._tasks = comparison.scored_tasks
        self._methods = comparison.shown
        self._looks: dict[str, dict[str, Any]] = {
            method: {"color": comparison.colours.get(method, colour), "marker": marker}
            for method, colour, marker in zip(self._methods, COLOURS, MARKERS, strict=False)
        }

    def figures(self) -> Iterator[tuple[str, Figure]]:
        comparison = self._comparison
        report = self._report
        if scored := [task for task in self._tasks if any(task.cell(name).counted for name in self._methods)]:
            yield "scores", self._scores(scored)
        if with_curves := list(filter(self._has_curves, comparison.tasks)):
            yield "curves-by-steps", self._curves(with_curves, STEPS)
            yield "curves-by-time", self._curves(with_curves, SECONDS)
        if not report.sets.empty:
            yield "sets", self._sets()
        if len(comparison.normalised_tasks) > 1 and not report.profiles.empty:
            yield "aggregates", self._aggregates()
            yield "profiles", self._profiles()
        pairs = report.improvements
        pairs = pairs[pairs["task"] == ALL_TASKS] if len(self._tasks) > 1 else pairs
        if not pairs.empty:
            yield "improvements", self._improvements(pairs)
        timed = [task for task in self._tasks if isfinite(task.threshold)]
        complete = [method for method in self._methods if not comparison.missing(method)]
        if timed and complete and with_curves:
            yield "threshold", self._threshold(timed, complete)

    def _has_curves(self, task: Task) -> bool:
        """Whether a shown method has more of a curve there than a single point."""
        curves = (task.curve_of(run) for method in self._methods for run in task.cell(method).runs)
        return any(curve is not None and len(curve) > 1 for curve in curves)

    def _scores(self, tasks: list[Task]) -> Figure:
        figure, panels = self._task_panels(tasks, self._legend(self._methods))
        for task, panel in zip(tasks, panels, strict=True):
            cells = [task.cell(method) for method in self._methods]
            self._draw_estimates(panel, [cell.estimate for cell in cells])
            places = np.repeat(np.arange(len(cells)), [len(cell.scores) for cell in cells])
            seeds = np.concatenate([cell.scores for cell in cells])
            panel.plot(places + 0.28, seeds, ".", color=INK, markersize=2, alpha=0.7)
        return figure

    def _curves(self, tasks: list[Task], axis: int) -> Figure:
        uncounted = {task: self._uncounted(task) for task in tasks}
        legend = self._legend(self._methods)
        if any(uncounted.values()):
            legend.append(Line2D([], [], color="grey", linestyle="--", linewidth=0.6, label="not counted"))
        figure, panels = self._task_panels(tasks, legend)
        curves = dict(iter(self._report.curves.groupby(["task", "method"])))
        for task, panel in zip(tasks, panels, strict=True):
            for method, curve in uncounted[task]:
                panel.plot(
                    curve[:, axis], curve[:, VALUE], "--", color=self._looks[method]["color"], linewidth=0.6
                )
            for method in self._methods:
                if (task.name, method) in curves:
                    ends_apart = task.source == TRAINING and task.has_final_scores
                    self._draw_curve(panel, curves[task.name, method], method, axis, ends_apart=ends_apart)
        self._label_x(panels, axis)
        return figure

    def _sets(self) -> Figure:
        frame = self._report.sets
        tasks = [task for task in self._tasks if task.name in set(frame["task"])]
        held_out = dict.fromkeys(name for name in frame["set"] if name != TRAINING_GAME)
        dashes: dict[str, Any] = {TRAINING_GAME: "-"} | dict(zip(held_out, cycle(DASHES), strict=False))
        legend = self._legend([method for method in self._methods if method in set(frame["method"])])
        legend += [
            Line2D([], [], color=INK, linestyle=dash, label=self._label(name))
            for name, dash in dashes.items()
        ]
        figure, panels = self._task_panels(tasks, legend, plain=True)
        for task, panel in zip(tasks, panels, strict=True):
            rows = frame[(frame["task"] == task.name) & frame["method"].isin(self._methods)]
            for (method, name), curve in rows.groupby(["method", "set"], sort=False):
                self._draw_curve(panel, curve, str(method), STEPS, dash=dashes[str(name)])
        self._label_x(panels, STEPS)
        return figure

    def _aggregates(self) -> Figure:
        figure, panels = self._panels(
            list(map(self._label, STATISTIC_NAMES.values())), self._legend(self._methods)
        )
        frame = self._report.aggregates.set_index(["statistic", "method"])[["value", "low", "high"]]
        estimates = {place: Estimate(*row) for place, *row in frame.itertuples()}
        for name, panel in zip(STATISTIC_NAMES, panels, strict=True):
            self._draw_estimates(panel, [estimates[name, method] for method in self._methods])
        figure.supylabel(self._label("Normalised score"))
        return figure

    def _profiles(self) -> Figure:
        frame = self._report.profiles
        figure, (panel,) = self._panels([""], self._legend(list(dict.fromkeys(frame["method"]))))
        for place, (method, rows) in enumerate(frame.groupby("method", sort=False)):
            look = self._looks[str(method)]
            panel.plot(rows["score"], rows["share"], markevery=(2 * place, 20), **look)
            panel.fill_between(
                rows["score"], rows["low"], rows["high"], color=look["color"], alpha=0.18, lw=0
            )
        panel.set(xlabel=self._label("Normalised score"), ylabel=self._label("Runs above the score"))
        panel.xaxis.set_major_locator(MaxNLocator(6, steps=[1, 2, 5, 10]))
        panel.yaxis.set_major_formatter(PercentFormatter(1))
        return figure

    def _improvements(self, frame: DataFrame) -> Figure:
        """Draws each pair once. Of many methods, it draws the first against the others."""
        pairs = frame.iloc[::2].to_dict("records")
        if frame["method"].nunique() > MOST_METHODS_IN_PAIRS:
            pairs = [pair for pair in pairs if pair["method"] == pairs[0]["method"]]
        width = self._layout.width or COLUMN
        labels = [self._wrapped(f"{pair['method']} > {pair['other']}", width * 0.55) for pair in pairs]
        line = 1.25 * self._layout.font_size / _POINTS_PER_INCH
        row = line * (0.6 + max(label.count("\n") + 1 for label in labels))
        figure = Figure((width, 3.5 * line + row * len(pairs)), layout="constrained")
        panel = figure.subplots()
        for place, pair in enumerate(pairs):
            look = self._looks[pair["method"]]
            panel.plot(
                [pair["low"], pair["high"]],
                [place, place],
                color=look["color"],
                alpha=0.45,
                lw=4,
                solid_capstyle="butt",
            )
            panel.plot(pair["probability"], place, markersize=4.5, **look)
        panel.axvline(0.5, color=INK, linewidth=0.5, linestyle=":")
        panel.set_yticks(range(len(pairs)), labels)
        panel.set(xlim=(-0.04, 1.04), ylim=(len(pairs) - 0.5, -0.5), xticks=[0, 0.5, 1])
        panel.xaxis.set_major_formatter(PercentFormatter(1))
        figure.supxlabel(self._label("Probability of improvement"))
        return figure

    def _threshold(self, tasks: list[Task], methods: list[str]) -> Figure:
        figure, panels = self._panels(["", ""], self._legend(methods))
        for axis, panel in zip(_X_AXES, panels, strict=True):
            for method in methods:
                costs = [task.costs(method, axis) for task in tasks]
                end = max(curve[-1, axis] for task in tasks for curve in task.curves_of(task.cells[method]))
                every = np.concatenate([[0, end], *costs])
                places = np.unique(every[np.isfinite(every)])
                shares = np.mean([(seeds <= places[:, None]).mean(axis=1) for seeds in costs], axis=0)
                panel.plot(places, shares, drawstyle="steps-post", markevery=[-1], **self._looks[method])
            panel.set_ylim(-0.04, 1.04)
            panel.set_yticks([0, 0.5, 1])
            panel.yaxis.set_major_formatter(PercentFormatter(1))
            self._label_x([panel], axis)
        panels[0].set_ylabel(self._label("Runs at threshold"))
        return figure

    def _draw_estimates(self, panel: Axes, estimates: list[Estimate]) -> None:
        """Draws a marker and a bar for each method, side by side."""
        values, lows, highs = np.array(estimates, float).T
        colours = [self._looks[method]["color"] for method in self._methods]
        panel.vlines(range(len(values)), lows, highs, colors=colours, alpha=0.45, linewidth=4)
        for place, (method, value) in enumerate(zip(self._methods, values, strict=True)):
            if isfinite(value):
                panel.plot(place, value, markersize=4.5, **self._looks[method])
            else:
                where = panel.get_xaxis_transform()
                panel.text(
                    place,
                    0.5,
                    "missing",
                    transform=where,
                    rotation=90,
                    ha="center",
                    va="center",
                    size="small",
                    color=colours[place],
                )
        panel.set(xlim=(-0.6, len(values) - 0.4), xticks=[])
        panel.margins(y=0.08)

    def _draw_curve(
        self,
        panel: Axes,
        rows: DataFrame,
        method: str,
        axis: int,
        *,
        ends_apart: bool = False,
        dash: Any = "-",
    ) -> None:
        """Draws a curve and its band. With `ends_apart`, a dotted line leads to its last point."""
        look = self._looks[method]
        places, values, lows, highs = (
            rows[name].to_numpy() for name in (_X_AXES[axis][0], "iqm", "low", "high")
        )
        panel.fill_between(places, lows, highs, color=look["color"], alpha=0.18, linewidth=0)
        if ends_apart:
            panel.plot(places[:-1], values[:-1], color=look["color"])
            panel.plot(places[-2:], values[-2:], linestyle=":", markevery=[-1], **look)
        else:
            panel.plot(places, values, linestyle=dash, markevery=[-1], **look)

    def _uncounted(self, task: Task) -> list[tuple[str, Array]]:
        """The curves of the runs that have no part in a method's score."""
        cells = map(task.cell, self._methods)
        curves = [
            (cell.method, task.curve_of(run))
            for cell in cells
            for run in cell.runs
            if run not in cell.counted
        ]
        return [(method, curve) for method, curve in curves if curve is not None][:MOST_UNCOUNTED]

    def _task_panels(
        self, tasks: list[Task], legend: list[Line2D], *, plain: bool = False
    ) -> tuple[Figure, list[Axes]]:
        """Makes a panel for each task, and labels their scores. `plain` leaves a set's name out of those."""
        figure, panels = self._panels([task.name for task in tasks], legend)
        metrics = [task.plain_metric if plain else task.metric for task in tasks]
        labels = [self._label(_SCORE_LABELS.get(name, name[:1].upper() + name[1:])) for name in metrics]
        for place, (panel, label) in enumerate(zip(panels, labels, strict=True)):
            if len(set(labels)) > 1 or place % _n_columns(panel) == 0:
                panel.set_ylabel(label)
        figure.align_ylabels()
        return figure, panels

    def _panels(self, titles: Sequence[str], legend: list[Line2D]) -> tuple[Figure, list[Axes]]:
        """Makes a figure with a panel for each title. Its legend takes a spare place, or goes below."""
        layout = self._layout
        n_panels = len(titles)
        width = layout.width or (COLUMN if n_panels <= MOST_PANELS_IN_A_COLUMN else TWO_COLUMNS)
        usual = min(max(int(2 * width / COLUMN), isqrt(n_panels)), int(width / NARROWEST_PANEL))
        n_columns = min(n_panels, layout.columns or usual)
        n_rows = ceil(n_panels / n_columns)
        panel_width = width / n_columns
        panel_height = layout.panel_height or min(0.6 + 0.5 * panel_width, 2.1)
        line = 1.5 * (layout.font_size - 1) / _POINTS_PER_INCH
        handle_width = 4 * layout.font_size / _POINTS_PER_INCH
        names = [str(handle.get_label()) for handle in legend]
        widest = handle_width + max(map(len, names)) * self._letter_width
        fits_inside = n_panels % n_columns and widest <= panel_width and line * len(legend) <= panel_height
        labels = [self._wrapped(name, width - handle_width) for name in names]
        n_across = max(1, int(width / widest))
        n_lines = ceil(sum(label.count("\n") + 1 for label in labels) / n_across)
        titles = [self._wrapped(title, panel_width - 0.35) for title in titles]
        row_height = panel_height + line * max(title.count("\n") for title in titles)
        height = n_rows * row_height + (0 if fits_inside else line * (n_lines + 0.5))
        figure = Figure((width, height), layout="constrained")
        places = figure.add_gridspec(n_rows, n_columns)
        panels = [figure.add_subplot(places[place]) for place in range(n_panels)]
        for panel, title in zip(panels, titles, strict=True):
            panel.set_title(title)
            panel.yaxis.set_major_locator(MaxNLocator(5, steps=[1, 2, 2.5, 5, 10]))
            panel.grid(axis="y")
        if fits_inside:
            spare = figure.add_subplot(places[n_panels])
            spare.set_axis_off()
            spare.legend(legend, labels, loc="center right").set_in_layout(False)
        else:
            figure.legend(
                legend,
                labels,
                loc="outside lower center",
                ncols=ceil(len(legend) / ceil(len(legend) / n_across)),
            )
        return figure, panels

    def _label_x(self, panels: list[Axes], axis: int) -> None:
        for panel in panels:
            panel.xaxis.set_major_locator(
                MaxNLocator(3 if _n_columns(panel) > 1 else 6, steps=[1, 2, 2.5, 5, 10])
            )
            panel.xaxis.set_major_formatter(EngFormatter(sep="") if axis == STEPS else "{x:g}")
            panel.set_xlim(0, 1.05 * max(panel.dataLim.x1, 0) or None)
        n_columns = _n_columns(panels[0])
        for panel in panels[(len(panels) - 1) // n_columns * n_columns :]:
            panel.set_xlabel(self._label(_X_AXES[axis][1]))

    def _legend(self, methods: list[str]) -> list[Line2D]:
        return [Line2D([], [], label=method, **self._looks[method]) for method in methods]

    def _label(self, default: str) -> str:
        renamed = {name.casefold(): label for name, label in self._comparison.style.axes.items()}
        return renamed.get(default.casefold(), default)

    @property
    def _letter_width(self) -> float:
        return _LETTER * self._layout.font_size / _POINTS_PER_INCH

    def _wrapped(self, text: str, inches: float) -> str:
        return fill(text, max(8, int(inches / self._letter_width)), max_lines=3, placeholder=" …")


def _n_columns(panel: Axes) -> int:
    grid = panel.get_gridspec()
    assert grid is not None
    return grid.ncols
