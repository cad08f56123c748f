"""Writes a report's files. The page holds its own pictures, and loads nothing."""

from base64 import b64encode
from functools import partial
from math import isfinite
from mimetypes import guess_type
from pathlib import Path

from jinja2 import Environment, PackageLoader, StrictUndefined

from research.plots import save_figure
from research.reporting import statistics, tables
from research.reporting.comparison import Comparison, Setting
from research.reporting.figures import figures_of
from research.runs.files import write_text

MAX_SAMPLE_BYTES = 2_000_000


def write_report(comparison: Comparison, out: Path, title: str) -> None:
    (folder := out / "figures").mkdir(parents=True, exist_ok=True)
    figures = {}
    for name, figure in figures_of(comparison):
        for suffix in ("png", "pdf"):
            save_figure(figure, folder / f"{name}.{suffix}", dpi=150)
        figures[name] = _embedded(folder / f"{name}.png")
    write_text(out / "results.csv", tables.results_csv(comparison))
    write_text(out / "runs.csv", tables.runs_csv(comparison))
    write_text(out / "results.tex", tables.results_latex(comparison))

    environment = Environment(
        loader=PackageLoader(__package__, "."), autoescape=True, undefined=StrictUndefined
    )
    environment.filters["number"] = partial(tables.number, comparison=comparison)
    environment.tests["finite"] = isfinite
    page = environment.get_template("report.html").render(
        title=title,
        comparison=comparison,
        statistics=statistics,
        figures=figures,
        samples={setting.rank: _samples(setting) for setting in comparison.shown},
        ranks={run: setting.rank for setting in comparison.settings for run in setting.runs},
    )
    write_text(out / "index.html", page)


def _samples(setting: Setting) -> list[tuple[str, str]]:
    """The latest picture of each kind, with its caption. They come from the median seed, and not the best."""
    run = (
        setting.counted[setting.scores.argsort()[(len(setting.scores) - 1) // 2]]
        if setting.counted
        else setting.runs[0]
    )
    pictures = (path for path in sorted(run.directory.media.glob("*-*")) if path.suffix in (".png", ".gif"))
    latest = {
        path.stem.rpartition("-")[0]: path for path in pictures if path.stat().st_size <= MAX_SAMPLE_BYTES
    }
    return [
        (f"{kind.replace('-', ' ')}, from run {run.name}", _embedded(path)) for kind, path in latest.items()
    ]


def _embedded(path: Path) -> str:
    return f"data:{guess_type(path)[0]};base64,{b64encode(path.read_bytes()).decode()}"
