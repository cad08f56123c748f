"""Writes a report's files. The page holds its own pictures, and loads nothing."""

import os
from base64 import b64encode
from collections.abc import Iterator, Mapping
from itertools import islice
from pathlib import Path

from jinja2 import Environment, PackageLoader, StrictUndefined

from research.core.errors import UserError
from research.reporting import statistics, tables
from research.reporting.comparison import Comparison
from research.reporting.figures import FIGURES, SUFFIXES, figure_files
from research.reporting.frames import TABLES, Report, key_text
from research.reporting.grouping import differing_keys
from research.reporting.task import THRESHOLD_SHARE, Cell, Task
from research.runs.settings import Keys
from research.system.files import write_bytes

PAGE = "index.html"
MAX_SAMPLE_BYTES = 2_000_000
MOST_SAMPLED_CELLS = 12

# A report replaces these files of an earlier report, and nobody else's.
# The page comes first: it is what marks the others as a report's, also if the command is killed among them.
_FILES = (
    PAGE,
    *(f"{name}.csv" for name in TABLES),
    "results.tex",
    "aggregates.tex",
    *(f"figures/{name}.{suffix}" for name in FIGURES for suffix in SUFFIXES),
)
_GENERATOR_TAG = b'<meta name="generator" content="Game RL Lab">'


def require_no_foreign_files(out: Path) -> None:
    page = out / PAGE
    if page.is_file() and _GENERATOR_TAG in page.read_bytes():
        return
    for name in _FILES:
        if (out / name).exists():
            raise UserError(f"out={out} holds a {name} that is no earlier report's. Name another folder.")


def replace_files(out: Path, contents: Mapping[str, bytes]) -> None:
    """Writes a report over an earlier one.

    An earlier report's file that this one lacks is removed, since it would pass for this one's.
    """
    (out / "figures").mkdir(exist_ok=True)
    for name in _FILES:
        if name in contents:
            write_bytes(out / name, contents[name])
        else:
            (out / name).unlink(missing_ok=True)


def write_report(comparison: Comparison, report: Report, out: Path, title: str) -> None:
    figures = figure_files(comparison, report)
    frames = {name: getattr(report, name) for name in TABLES}
    documents = {f"{name}.csv": tables.as_csv(frame) for name, frame in frames.items() if not frame.empty}
    results = tables.results_grid(comparison)
    documents["results.tex"] = tables.as_latex(results)
    aggregates = tables.aggregates_grid(comparison, report) if len(comparison.normalised_tasks) > 1 else None
    if aggregates:
        documents["aggregates.tex"] = tables.as_latex(aggregates)
    environment = Environment(
        loader=PackageLoader(__package__, "."), autoescape=True, undefined=StrictUndefined
    )
    cells = [(task, task.cell(method)) for task in comparison.tasks for method in comparison.shown]
    documents[PAGE] = environment.get_template("report.html").render(
        title=title,
        comparison=comparison,
        resamples=statistics.RESAMPLES,
        threshold_share=THRESHOLD_SHARE,
        score_text=tables.score_text,
        results=results,
        aggregates=aggregates,
        improvements=[
            tables.improvements_grid(rows, str(task))
            for task, rows in report.improvements.groupby("task", sort=False)
        ],
        costs=tables.costs_grid(comparison, report),
        sets=list(tables.sets_grids(comparison, report)),
        figures={
            name: _embedded(".png", figures[f"{name}.png"]) for name in FIGURES if f"{name}.png" in figures
        },
        samples=list(islice(_samples(cells), MOST_SAMPLED_CELLS)),
        differences=[(name, table) for name, table in _differences(comparison) if table],
        places={
            run: (task, cell)
            for task in comparison.tasks
            for cell in task.cells.values()
            for run in cell.runs
        },
    )
    files = {name: text.encode(errors="backslashreplace") for name, text in documents.items()}
    replace_files(out, files | {f"figures/{name}": content for name, content in figures.items()})


def _differences(comparison: Comparison) -> Iterator[tuple[str, dict[str, dict[str, str]]]]:
    """Tables of the keys in which some things differ, each with its title, by key and by thing."""

    def table(things: Mapping[str, Keys]) -> dict[str, dict[str, str]]:
        return {
            key: {name: key_text(keys.get(key, "")) for name, keys in things.items()}
            for key in differing_keys(things.values())
        }

    tasks = comparison.tasks
    yield "Between the tasks", table({task.name: task.keys for task in tasks})
    for task in tasks:
        cells = [task.cells[method] for method in comparison.shown if method in task.cells]
        yield f"Between the methods on {task.name}", table({cell.method: cell.keys for cell in cells})
    for method in comparison.shown:
        by_task = {task.name: task.cells[method].keys for task in tasks if method in task.cells}
        yield f"In {method}, from task to task", table(by_task)


def _samples(cells: list[tuple[Task, Cell]]) -> Iterator[tuple[str, list[tuple[str, str]]]]:
    for task, cell in cells:
        if cell.runs and (pictures := _pictures(cell)):
            yield f"{cell.method} on {task.name}", pictures


def _pictures(cell: Cell) -> list[tuple[str, str]]:
    """The latest picture of each name, with its caption. They come from the median seed, and not the best."""
    run = cell.runs[0]
    if cell.counted:
        by_score = cell.scores.argsort()
        run = cell.counted[by_score[(len(by_score) - 1) // 2]]
    pictures = [path for path in run.directory.media_files() if path.is_file() and os.access(path, os.R_OK)]
    latest = {
        path.stem.rpartition("-")[0]: path for path in pictures if path.stat().st_size <= MAX_SAMPLE_BYTES
    }
    return [
        (f"{name.replace('-', ' ')}, from run {run.name}", _embedded(path.suffix, path.read_bytes()))
        for name, path in latest.items()
    ]


def _embedded(suffix: str, picture: bytes) -> str:
    return f"data:image/{suffix.lstrip('.')};base64,{b64encode(picture).decode()}"
