"""Reading all levels in a folder."""

from collections.abc import Sequence
from pathlib import Path

from research.errors import UserError, warn
from research.pcgrl.level_files.grids import TABLE_SUFFIXES
from research.pcgrl.level_files.reading import (
    COMPANION_SUFFIXES,
    LDTK_SUFFIX,
    MOST_LISTED,
    SLC_SUFFIX,
    UNREAD_FORMATS,
    read_all_levels,
)
from research.pcgrl.level_files.xsb import XSB_SUFFIXES, OnAGoalError
from research.rows import Array

LEVEL_SUFFIXES = (".txt", *TABLE_SUFFIXES, ".tmx", ".tmj", ".json", LDTK_SUFFIX, *XSB_SUFFIXES, SLC_SUFFIX)
MAX_LEVELS = 20_000


def read_folder(folder: Path, tiles: Sequence[str]) -> dict[str, Array]:
    """The levels by what a message calls them, in the order of their files' names."""
    levels = {}
    for path in _level_files(folder):
        try:
            for number, level in read_all_levels(path, tiles):
                levels[str(path) if number is None else f"Level {number} of {path}"] = level
                if len(levels) > MAX_LEVELS:
                    raise UserError(f"{folder} holds over {MAX_LEVELS:,} levels. Choose fewer.")
        except OnAGoalError:
            warn(f"{path} is left out, since a crate or the player starts on a goal.")
    if not levels:
        raise UserError(
            f"No level in {folder} can be used: in each, a crate or the player starts on a goal, "
            "and a cell here holds one tile."
        )
    return levels


def _level_files(folder: Path) -> list[Path]:
    """Those in a format that is not read are among them, so that they are refused as what they are."""
    try:
        # macOS and Excel leave files whose names begin with these.
        entries = sorted(path for path in folder.iterdir() if not path.name.startswith((".", "~$")))
    except OSError as error:
        raise UserError(f"The folder {folder} cannot be read: {error.strerror}.") from None
    files, others = [], []
    for path in entries:
        suffix = path.suffix.lower()
        if path.is_dir():
            if any(inner.suffix.lower() in LEVEL_SUFFIXES for inner in path.glob("*")):
                others.append(f"{path.name}/")
        elif suffix in COMPANION_SUFFIXES:
            continue
        elif suffix in LEVEL_SUFFIXES or suffix in UNREAD_FORMATS:
            files.append(path)
        else:
            others.append(path.name)
    rule = f"Level files lie directly in the folder, and end in {', '.join(LEVEL_SUFFIXES)}."
    if not files:
        raise UserError(f"{folder} holds no level file. {rule}")
    if others:
        more = " and more" if len(others) > MOST_LISTED else ""
        warn(f"Not read in {folder}: {', '.join(others[:MOST_LISTED])}{more}. {rule}")
    return files
