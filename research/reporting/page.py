"""Writes a report's files. The page holds its own pictures, and loads nothing."""

import os
from base64 import b64encode
from collections.abc import Mapping
from functools import partial
from io import BytesIO
from math import isfinite
from pathlib import Path

from jinja2 import Environment, PackageLoader, StrictUndefined

from research.core.errors import UserError
from research.reporting import statistics, tables
from research.reporting.comparison import Comparison, Setting
from research.reporting.figures import figures_of
from research.system.files import replacing

PAGE = "index.html"
FIGURE_SUFFIXES = ("png", "pdf")
_FIGURES = ("scores", "curves-by-steps", "curves-by-time")
MAX_SAMPLE_BYTES = 2_000_000


# A report replaces these files of an earlier report, and nobody else's.
# The page comes first: it is what marks the others as a report's, also if the command is killed among them.
_FILES = (
    PAGE,
    "results.csv",
    "runs.csv",
    "results.tex",
    *(f"figures/{name}.{suffix}" for name in _FIGURES for suffix in FIGURE_SUFFIXES),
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

    An earlier report's figure that this one lacks is removed, since it would pass for this one's.
    """
    (out / "figures").mkdir(exist_ok=True)
    for name in _FILES:
        if name in contents:
            with replacing(out / name) as file:
                file.write(contents[name])
        else:
            (out / name).unlink(missing_ok=True)


def write_report(comparison: Comparison, out: Path, title: str) -> None:
    files = {}
    figures = {}
    for name, figure in figures_of(comparison):
        for suffix in FIGURE_SUFFIXES:
            picture = BytesIO()
            figure.savefig(picture, dpi=150, format=suffix)
            files[f"figures/{name}.{suffix}"] = picture.getvalue()
        figures[name] = _embedded(".png", files[f"figures/{name}.png"])
    documents = {
        PAGE: _page(comparison, title, figures),
        "results.csv": tables.results_csv(comparison),
        "runs.csv": tables.runs_csv(comparison),
        "results.tex": tables.results_latex(comparison),
    }
    files |= {name: text.encode(errors="backslashreplace") for name, text in documents.items()}
    replace_files(out, files)


def _page(comparison: Comparison, title: str, figures: dict[str, str]) -> str:
    environment = Environment(
        loader=PackageLoader(__package__, "."), autoescape=True, undefined=StrictUndefined
    )
    environment.filters["number"] = partial(tables.number, comparison=comparison)
    environment.tests["finite"] = isfinite
    return environment.get_template("report.html").render(
        title=title,
        comparison=comparison,
        statistics=statistics,
        figures=figures,
        samples={setting.rank: _samples(setting) for setting in comparison.shown},
        ranks={run: setting.rank for setting in comparison.settings for run in setting.runs},
    )


def _samples(setting: Setting) -> list[tuple[str, str]]:
    """The latest picture of each name, with its caption. They come from the median seed, and not the best."""
    run = setting.runs[0]
    if setting.counted:
        by_score = setting.scores.argsort()
        run = setting.counted[by_score[(len(by_score) - 1) // 2]]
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
