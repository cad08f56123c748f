"""The tables that people read, for the page, LaTeX and the terminal. In each, names stay text."""

from collections.abc import Iterable
from dataclasses import dataclass, field
from math import floor, isfinite, isnan, log10

from matplotlib.ticker import EngFormatter
from pandas import DataFrame
from rich.table import Table
from rich.text import Text

from research.reporting.comparison import MOST_SHOWN, Comparison
from research.reporting.frames import STATISTICS, Report
from research.reporting.statistics import ENOUGH_SEEDS
from research.reporting.task import Task
from research.system.spreadsheets import csv_text

STATISTIC_NAMES = {"iqm": "IQM", "mean": "Mean", "median": "Median", "optimality_gap": "Opt. gap"}
MOST_COLUMNS = 4
_LATEX = str.maketrans(
    dict.fromkeys(map(chr, range(32)), " ")
    | {sign: f"\\{sign}" for sign in "&%$#_{}"}
    | {sign: f"{{{sign}}}" for sign in "[]*"}
    | {"\\": r"\textbackslash{}", "~": r"\textasciitilde{}", "^": r"\textasciicircum{}", "|": r"\textbar{}"}
    | {"<": r"\textless{}", ">": r"\textgreater{}"}
)


@dataclass(frozen=True)
class Entry:
    """A table's cell: a formatted number, the ends of its interval, and any remark on it."""

    number: str = ""
    low: str = ""
    high: str = ""
    is_best: bool = False
    remark: str = ""


@dataclass(frozen=True)
class Grid:
    """A table, by the names of its rows and of its columns."""

    caption: str
    columns: list[str]
    rows: dict[str, list[Entry]] = field(default_factory=dict)

    def upright(self) -> "Grid":
        """The table turned on its side, if it has too many columns and that gives fewer."""
        if len(self.columns) <= max(MOST_COLUMNS, len(self.rows)):
            return self
        turned = {name: [row[place] for row in self.rows.values()] for place, name in enumerate(self.columns)}
        return Grid(self.caption, list(self.rows), turned)


def score_text(score: float | None, task: Task) -> str:
    """Formats a score with its task's decimals, which show four digits of the largest one."""
    if score is None or not isfinite(score):
        return ""
    largest = max((abs(cell.estimate.value) for cell in task.scored), default=0) or 1
    most_decimals = 3 if largest > 0.1 else 12
    return f"{score:z.{max(0, min(3 - floor(log10(largest)), most_decimals))}f}"


def results_grid(comparison: Comparison) -> Grid:
    metrics = list(dict.fromkeys(task.metric for task in comparison.tasks))
    grid = Grid(
        f"{metrics[0] if len(metrics) == 1 else 'Scores'}: interquartile mean over seeds, and 95% interval",
        [task.name if len(metrics) == 1 else f"{task.name} ({task.metric})" for task in comparison.tasks],
    )
    for method in comparison.methods:
        grid.rows[method] = [_result_entry(task, method) for task in comparison.tasks]
    return grid


def aggregates_grid(comparison: Comparison, report: Report) -> Grid:
    n_tasks = len(comparison.normalised_tasks)
    of_all = "" if n_tasks == len(comparison.tasks) else f" of the {len(comparison.tasks)}"
    caption = f"Normalised scores over {n_tasks}{of_all} tasks, and 95% intervals"
    grid = Grid(caption, list(STATISTIC_NAMES.values()), {method: [] for method in comparison.methods})
    for name in STATISTICS:
        rows = report.aggregates[report.aggregates["statistic"] == name]
        best = rows["value"].min() if name == "optimality_gap" else rows["value"].max()
        for row in rows.to_dict("records"):
            numbers = ("" if isnan(row[end]) else f"{row[end]:z.2f}" for end in ("value", "low", "high"))
            value, low, high = numbers
            remark = "missing" if row["remarks"] else ""
            grid.rows[row["method"]].append(Entry(value, low, high, value == f"{best:z.2f}", remark))
    return grid


def improvements_grid(rows: DataFrame, task: str) -> Grid:
    """Makes the table of some rows of `Report.improvements`, which are those of one `task`."""
    methods = list(dict.fromkeys(rows["method"]))
    grid = Grid(task, [f"over {method}" for method in methods])
    grid.rows.update({method: [Entry()] * len(methods) for method in methods})
    for row in rows.to_dict("records"):
        chance, low, high = (
            "" if isnan(row[end]) else f"{row[end]:.0%}" for end in ("probability", "low", "high")
        )
        is_clear = row["seeds"] >= ENOUGH_SEEDS and (row["low"] > 0.5 or row["high"] < 0.5)
        grid.rows[row["method"]][methods.index(row["other"])] = Entry(chance, low, high, is_clear)
    return grid


def costs_grid(comparison: Comparison, report: Report) -> Grid:
    tasks = [task for task in comparison.scored_tasks if isfinite(task.threshold)]
    columns = [f"{task.name}: {score_text(task.threshold, task)}" for task in tasks]
    grid = Grid("Steps and time until half the seeds have had the score", columns)
    by_place = {(row["task"], row["method"]): row for row in report.results.to_dict("records")}
    for method in comparison.shown if tasks else ():
        grid.rows[method] = [_cost_entry(by_place[task.name, method]) for task in tasks]
    return grid


def sets_grids(comparison: Comparison, report: Report) -> Iterable[Grid]:
    """Makes a table for each task with held-out sets, of their final scores."""
    finals = report.sets.drop_duplicates(["task", "method", "set"], keep="last").to_dict("records")
    for task in comparison.tasks:
        rows = [row for row in finals if row["task"] == task.name and row["method"] in comparison.shown]
        grid = Grid(f"{task.name}: {task.plain_metric}", list(dict.fromkeys(row["set"] for row in rows)))
        for row in rows:
            entries = grid.rows.setdefault(row["method"], [Entry(remark="missing")] * len(grid.columns))
            value, low, high = (score_text(row[end], task) for end in ("iqm", "low", "high"))
            entries[grid.columns.index(row["set"])] = Entry(value, low, high)
        if rows:
            yield grid


def as_csv(frame: DataFrame) -> str:
    values = frame.astype(object).where(frame.notna(), None)
    return csv_text([frame.columns, *values.itertuples(index=False, name=None)])


def as_latex(grid: Grid) -> str:
    """Writes a booktabs table. Each interval stands below its number, so that it fits a column."""
    grid = grid.upright()
    entries = [entry for row in grid.rows.values() for entry in row]
    remarks = dict.fromkeys(entry.remark for entry in entries if entry.remark and entry.number)
    lines = [
        f"% {grid.caption.translate(_LATEX)}. Needs \\usepackage{{booktabs}}.",
        *(f"% A dagger marks: {remark}." for remark in remarks),
        r"\begin{tabular}{@{}l" + r"@{\hspace{0.9em}}c" * len(grid.columns) + "@{}}",
        r"\toprule",
        _latex_row("", (name.translate(_LATEX) for name in grid.columns)),
        r"\midrule",
    ]
    for name, row in grid.rows.items():
        lines.append(_latex_row(name.translate(_LATEX), map(_latex_number, row)))
        if any(entry.low for entry in row):
            intervals = (entry.low and rf"{{\scriptsize $[{entry.low}, {entry.high}]$}}" for entry in row)
            lines[-1] += "[-0.4ex]"
            lines.append(_latex_row("", intervals))
    return "\n".join([*lines, r"\bottomrule", r"\end{tabular}", ""])


def terminal_table(grid: Grid) -> Table:
    """Makes the terminal's table of the first methods."""
    grid = Grid(grid.caption, grid.columns, dict(list(grid.rows.items())[:MOST_SHOWN]))
    grid = grid.upright()
    table = Table(title=Text(grid.caption), show_lines=True)
    table.add_column(overflow="fold")
    for name in grid.columns:
        table.add_column(Text(name), overflow="fold", justify="right")
    for name, row in grid.rows.items():
        table.add_row(Text(name), *map(_terminal_entry, row))
    return table


def _result_entry(task: Task, method: str) -> Entry:
    cell = task.cell(method)
    value, low, high = (score_text(end, task) for end in cell.estimate)
    is_best = len(task.scored) > 1 and cell.estimate.value == task.best_score
    return Entry(value, low, high, is_best, "; ".join(cell.remarks))


def _cost_entry(row: dict) -> Entry:
    if not row["seeds"]:
        return Entry(remark="missing")
    n_reached = round(row["reached"] * row["seeds"])
    remark = f"{n_reached} of {row['seeds']} seeds had it" if n_reached < row["seeds"] else ""
    steps = row["steps_to_threshold"]
    seconds = row["seconds_to_threshold"]
    if not isfinite(steps):
        return Entry(remark=remark)
    time = f", {seconds:,.{1 if seconds < 100 else 0}f} s" if isfinite(seconds) else ""
    return Entry(f"{EngFormatter(sep='')(float(f'{steps:.3g}'))} steps{time}", remark=remark)


def _latex_row(name: str, cells: Iterable[str]) -> str:
    return " & ".join([name, *cells]) + r" \\"


def _latex_number(entry: Entry) -> str:
    if not entry.number:
        return "---"
    number = rf"\mathbf{{{entry.number}}}" if entry.is_best else entry.number
    return rf"${number}^\dagger$" if entry.remark else f"${number}$"


def _terminal_entry(entry: Entry) -> Text:
    lines = (
        Text(entry.number, "bold" if entry.is_best else ""),
        Text(entry.low and f"{entry.low} to {entry.high}", "dim"),
        Text(entry.remark, "yellow"),
    )
    return Text("\n").join(line for line in lines if line)
