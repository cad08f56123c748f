"""The formats that levels are written in."""

from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from typing import NamedTuple

from research.core.errors import UserError, choose
from research.core.rows import Array
from research.pcgrl.art import Art
from research.pcgrl.level_files.document import Document
from research.pcgrl.level_files.godot.art import GodotArt
from research.pcgrl.level_files.godot.scenes import NO_SCENES, as_scene
from research.pcgrl.level_files.godot.tile_sets import tile_set_files
from research.pcgrl.level_files.grids import as_csv, as_text
from research.pcgrl.level_files.tiled.art import blank_map
from research.pcgrl.level_files.xsb import XSB_SIGNS, as_xsb, xsb_ids


class Named(NamedTuple):
    """A level that is to be written, with the stem of its file's name, and the map that it came from."""

    stem: str
    map: Array
    document: Document | None = None
    title: str = ""


def as_tiled(level: Array, tiles: Sequence[str]) -> str:
    """Writes a Tiled map in the built-in art, which needs that picture beside it."""
    (text,) = blank_map(Art(tiles)).written(level).values()
    return text


# By name: the file's suffix, and its text for a level and the names of the tiles.
FORMATS: dict[str, tuple[str, Callable[..., str]]] = {
    "text": (".txt", as_text),
    "csv": (".csv", as_csv),
    "tiled": (".tmj", as_tiled),
    "godot": (".tscn", as_scene),
    "xsb": (".xsb", as_xsb),
}
# Only a level that came from LDtk can go back there.
LDTK = "ldtk"


def formats_for(tiles: Sequence[str]) -> list[str]:
    """The formats that can hold any level of a problem with these tiles."""
    return [name for name in FORMATS if name != "xsb" or len(xsb_ids(tiles)) == len(tiles)]


def require_format(name: str, tiles: Sequence[str]) -> None:
    if choose("formats", name, [*FORMATS, LDTK]) not in [*formats_for(tiles), LDTK]:
        raise UserError(
            f"formats=xsb is for Sokoban's tiles ({', '.join(XSB_SIGNS)}), "
            f"but this problem has {', '.join(tiles)}. Choose another format."
        )


def files_of(
    levels: Iterable[Named], name: str, art: Art, scenes: Mapping[str, str] = NO_SCENES
) -> Iterator[tuple[str, bytes]]:
    """The path and the content of each file that holds these levels in the format `name`.

    Levels share the files that they refer to. One that needs others under the same names gets a folder.
    A level that the format cannot hold is refused after all the others are complete.
    """
    shared: dict[str, bytes] = {}
    taken = set()
    faults = []
    for level in levels:
        try:
            own, *needed = _files_of_one(level, name, art, scenes).items()
        except UserError as error:
            faults.append(f"{level.title or level.stem} cannot be written. {error}")
            continue
        clashes = own[0] in shared or any(
            path in taken or shared.get(path, data) != data for path, data in needed
        )
        folder = f"{level.stem}/" if clashes else ""
        taken.add(folder + own[0])
        yield folder + own[0], own[1]
        shared |= {folder + path: data for path, data in needed}
    yield from shared.items()
    if faults:
        more = f" The same holds for {len(faults) - 1} more." if len(faults) > 1 else ""
        raise UserError(faults[0] + more)


def _files_of_one(level: Named, name: str, art: Art, scenes: Mapping[str, str]) -> Mapping[str, bytes]:
    """A level's own file, and then those that it needs."""
    document = level.document
    if document is not None and document.format == name:
        return document.files_of(level.stem, level.map)
    if name == LDTK:
        raise UserError("It came from no LDtk project. Choose another format.")
    if name == "tiled":
        return blank_map(art).files_of(level.stem, level.map)
    suffix, text_of = FORMATS[name]
    if name == "godot":
        if document is not None and document.has_art and not isinstance(art, GodotArt):
            art = document
        return {
            level.stem + suffix: as_scene(level.map, art.tiles, art, scenes).encode(),
            **tile_set_files(art),
        }
    title = f"Title: {' '.join(level.title.split())}\n" if name == "xsb" and level.title.strip() else ""
    return {level.stem + suffix: (text_of(level.map, art.tiles) + title).encode()}
