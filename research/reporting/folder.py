"""The files of a report. A report replaces an earlier report's, and nobody else's."""

from collections.abc import Mapping
from pathlib import Path

from research.errors import UserError
from research.runs.files import replacing

PAGE = "index.html"
FIGURE_SUFFIXES = ("png", "pdf")
_FIGURES = ("scores", "curves-by-steps", "curves-by-time")
# The page comes first: it is what marks the others as a report's, also if the command is killed among them.
_FILES = (
    PAGE,
    "results.csv",
    "runs.csv",
    "results.tex",
    *(f"figures/{name}.{suffix}" for name in _FIGURES for suffix in FIGURE_SUFFIXES),
)
_OWN_PAGE = b'<meta name="generator" content="Game RL Lab">'


def require_no_foreign_files(out: Path) -> None:
    page = out / PAGE
    if page.is_file() and _OWN_PAGE in page.read_bytes():
        return
    for name in _FILES:
        if (out / name).exists():
            raise UserError(f"out={out} holds a {name} that is no earlier report's. Name another folder.")


def replace_files(out: Path, contents: Mapping[str, bytes]) -> None:
    """An earlier report's figure that this one lacks is removed, since it would pass for this one's."""
    (out / "figures").mkdir(exist_ok=True)
    for name in _FILES:
        if name in contents:
            with replacing(out / name) as file:
                file.write(contents[name])
        else:
            (out / name).unlink(missing_ok=True)
