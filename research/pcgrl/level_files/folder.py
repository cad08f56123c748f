"""Reading all levels in a folder."""

from collections.abc import Sequence
from itertools import islice
from pathlib import Path

from research.errors import UserError
from research.pcgrl.level_files.grids import TABLE_SUFFIXES
from research.pcgrl.level_files.reading import read_all_levels
from research.pcgrl.level_files.xsb import XSB_SUFFIXES
from research.rows import Array

# Tilesets, pictures and projects often lie beside the levels.
LEVEL_SUFFIXES = (".txt", *TABLE_SUFFIXES, ".tmx", ".tmj", ".json", *XSB_SUFFIXES)
MAX_LEVELS = 20_000


def read_folder(folder: Path, tiles: Sequence[str]) -> list[tuple[Path, Array]]:
    """Each level with its file, in the order of their names. A collection gives all of its levels."""
    try:
        files = sorted(path for path in folder.iterdir() if _is_level_file(path))
    except OSError as error:
        raise UserError(f"The folder {folder} cannot be read: {error.strerror}.") from None
    if not files:
        raise UserError(f"{folder} holds no level file. Those end in {', '.join(LEVEL_SUFFIXES)}.")
    levels = ((path, level) for path in files for level in read_all_levels(path, tiles))
    if len(files) > MAX_LEVELS or len(found := list(islice(levels, MAX_LEVELS + 1))) > MAX_LEVELS:
        raise UserError(f"{folder} holds over {MAX_LEVELS:,} levels. Choose fewer.")
    return found


def _is_level_file(path: Path) -> bool:
    """macOS and Excel leave files whose names begin with `.` and `~$`."""
    return path.suffix.lower() in LEVEL_SUFFIXES and not path.name.startswith((".", "~$")) and path.is_file()
