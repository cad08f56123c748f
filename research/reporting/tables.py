"""The results as CSV, as LaTeX and for the terminal. In each, names stay text."""

import csv
import io
from collections.abc import Iterable
from math import floor, isfinite, log10
from typing import Any

from rich.table import Table
from rich.text import Text

from research.reporting.comparison import Comparison

_LATEX = str.maketrans(
    {sign: f"\\{sign}" for sign in "&%$#_{}"}
    | {sign: f"{{{sign}}}" for sign in "[]*"}
    | {"\\": r"\textbackslash{}", "~": r"\textasciitilde{}", "^": r"\textasciicircum{}", "|": r"\textbar{}"}
    | {"<": r"\textless{}", ">": r"\textgreater{}", "…": r"\ldots{}", "\n": " ", "\r": " "}
)


def number(value: float | None, comparison: Comparison) -> str:
    """Formats a score with the comparison's decimals, which show four digits of the largest one."""
    if value is None or not isfinite(value):
        return ""
    largest = (
        max((abs(setting.estimate[0]) for setting in comparison.settings if len(setting.scores)), default=0)
        or 1
    )
    most_decimals = 3 if largest > 0.1 else 12
    decimals = max(0, min(3 - floor(log10(largest)), most_decimals))
    return f"{value:z.{decimals}f}"


def results_csv(comparison: Comparison) -> str:
    head = ["setting", "metric", "seeds", "iqm", "low", "high", "mean", "runs", "remarks", *comparison.keys]
    rows = [
        [
            setting.label,
            comparison.metric,
            len(setting.scores),
            *setting.estimate,
            setting.scores.mean() if len(setting.scores) else None,
            len(setting.runs),
            "; ".join(setting.remarks),
            *setting.keys.values(),
        ]
        for setting in comparison.settings
    ]
    return _csv([head, *rows])


def runs_csv(comparison: Comparison) -> str:
    labels = {run: setting.label for setting in comparison.settings for run in setting.runs}
    head = [
        "run",
        "setting",
        "seed",
        "status",
        "steps",
        "seconds",
        "metric",
        "score",
        "remarks",
        "command",
        "git_commit",
    ]
    rows = [
        [
            run.name,
            labels.get(run),
            run.values.get("seed"),
            run.status,
            run.summary.get("steps"),
            run.summary.get("seconds"),
            comparison.metric,
            comparison.score_of(run),
            " ".join(run.remarks),
            run.command,
            run.summary.get("git_commit"),
        ]
        for run in comparison.runs
    ]
    return _csv([head, *rows])


def results_latex(comparison: Comparison) -> str:
    lines = [
        r"% Needs \usepackage{booktabs}.",
        r"\begin{tabular}{lrrrl}",
        r"\toprule",
        rf"Setting & Seeds & {comparison.metric.translate(_LATEX)} (IQM) & 95\% interval & Remarks \\",
        r"\midrule",
    ]
    for setting in comparison.settings:
        value, low, high = (number(end, comparison) for end in setting.estimate)
        cells = (
            setting.label.translate(_LATEX),
            str(len(setting.scores)),
            value and f"${value}$",
            low and f"$[{low}, {high}]$",
        )
        lines.append(" & ".join([*cells, "; ".join(setting.remarks).translate(_LATEX)]) + r" \\")
    return "\n".join([*lines, r"\bottomrule", r"\end{tabular}", ""])


def _csv(rows: Iterable[list[Any]]) -> str:
    csv.writer(text := io.StringIO()).writerows([_cell(value) for value in row] for row in rows)
    return text.getvalue()


def _cell(value: Any) -> Any:
    if isinstance(value, float):
        return float(value) if isfinite(value) else None
    if isinstance(value, str) and _reads_as_formula(value):
        return f"'{value}"
    return value


def _reads_as_formula(text: str) -> bool:
    """Tells whether a spreadsheet would read a text as a formula.

    A negative number and a lone dash are harmless.
    """
    if text == "-" or text.lstrip("-").replace(".", "", 1).isdigit():
        return False
    return text.lstrip().startswith(("=", "+", "-", "@"))


def results_table(comparison: Comparison) -> Table:
    """Makes the terminal's table of the best settings."""
    table = Table(title=Text(f"{comparison.metric}, over {len(comparison.runs)} runs"))
    for heading in ("setting", "seeds", "IQM", "95% interval", "remarks"):
        table.add_column(
            heading, overflow="fold", justify="left" if heading in ("setting", "remarks") else "right"
        )
    for setting in comparison.shown:
        value, low, high = (number(end, comparison) for end in setting.estimate)
        cells = (
            setting.label,
            str(len(setting.scores)),
            value,
            low and f"{low} to {high}",
            "; ".join(setting.remarks),
        )
        table.add_row(*map(Text, cells))
    return table
