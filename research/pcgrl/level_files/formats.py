"""The formats that levels are written in."""

from collections.abc import Sequence

from research.errors import UserError, choose
from research.pcgrl.level_files.grids import as_csv, as_text
from research.pcgrl.level_files.tiled.writing import as_tiled
from research.pcgrl.level_files.xsb import XSB_SIGNS, as_xsb

# By name: the file's suffix, and its text.
FORMATS = {
    "text": (".txt", as_text),
    "csv": (".csv", as_csv),
    "tiled": (".tmj", as_tiled),
    "xsb": (".xsb", as_xsb),
}


def require_format(name: str, tiles: Sequence[str]) -> None:
    """Refuses a format that cannot hold the levels of a problem with these tiles."""
    if choose("formats", name, FORMATS) == "xsb" and set(tiles) != set(XSB_SIGNS):
        raise UserError(
            f"formats=xsb is for Sokoban's tiles ({', '.join(XSB_SIGNS)}), "
            f"but this problem has {', '.join(tiles)}. Choose another format."
        )
