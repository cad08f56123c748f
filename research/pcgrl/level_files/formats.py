"""The formats that levels are written in."""

from collections.abc import Callable, Iterable, Iterator, Sequence

from research.errors import UserError, choose
from research.pcgrl.art import Art
from research.pcgrl.level_files.godot import as_scene, godot_companions
from research.pcgrl.level_files.grids import as_csv, as_text
from research.pcgrl.level_files.tiled.writing import as_tiled, tiled_companions
from research.pcgrl.level_files.xsb import XSB_SIGNS, as_xsb
from research.rows import Array

# By name: the file's suffix, and its text for a level and the names of the tiles.
FORMATS: dict[str, tuple[str, Callable[..., str]]] = {
    "text": (".txt", as_text),
    "csv": (".csv", as_csv),
    "tiled": (".tmj", as_tiled),
    "godot": (".tscn", as_scene),
    "xsb": (".xsb", as_xsb),
}
# These formats also take the art, and need further files beside their levels.
_COMPANIONS = {"tiled": tiled_companions, "godot": godot_companions}


def formats_for(tiles: Sequence[str]) -> list[str]:
    """Those that can hold the levels of a problem with these tiles."""
    return [name for name in FORMATS if name != "xsb" or set(tiles) == set(XSB_SIGNS)]


def require_format(name: str, tiles: Sequence[str]) -> None:
    if choose("formats", name, FORMATS) not in formats_for(tiles):
        raise UserError(
            f"formats=xsb is for Sokoban's tiles ({', '.join(XSB_SIGNS)}), "
            f"but this problem has {', '.join(tiles)}. Choose another format."
        )


def files_of(levels: Iterable[tuple[str, Array]], name: str, art: Art) -> Iterator[tuple[str, bytes]]:
    """The path and the content of each file that holds these levels in the format `name`.

    A level comes with the stem of its file's name.
    """
    suffix, text_of = FORMATS[name]
    further = (art,) if name in _COMPANIONS else ()
    for stem, level in levels:
        yield f"{stem}{suffix}", text_of(level, art.tiles, *further).encode()
    if name in _COMPANIONS:
        yield from _COMPANIONS[name](art).items()
