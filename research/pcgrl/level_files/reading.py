"""Reading levels from files of any format, and from folders."""

from base64 import b64decode
from collections.abc import Iterator, Mapping, Sequence
from itertools import islice
from pathlib import Path
from typing import Any

from research.core.errors import UserError, collected_warnings, suggest, warn
from research.core.rows import Array
from research.pcgrl.art import Art
from research.pcgrl.level_files.document import Document
from research.pcgrl.level_files.godot.scenes import read_scene
from research.pcgrl.level_files.grids import TABLE_SUFFIXES, read_grid
from research.pcgrl.level_files.ldtk.document import LdtkLevel
from research.pcgrl.level_files.ldtk.project import Project
from research.pcgrl.level_files.legend import BYTE_ORDER_MARK, Legend
from research.pcgrl.level_files.links import Files, linked
from research.pcgrl.level_files.tiled.canvas import Canvas
from research.pcgrl.level_files.tiled.document import TiledMap
from research.pcgrl.level_files.tiled.reading import Reading
from research.pcgrl.level_files.xsb import (
    XSB_SUFFIXES,
    Board,
    OnAGoalError,
    find_boards,
    find_slc_boards,
    is_puzzle,
    read_board,
    xsb_ids,
)
from research.pcgrl.problem import Palette

# Tilesets and templates are among them so that they are refused as what they are.
TILED_SUFFIXES = (".tmx", ".tmj", ".json", ".xml", ".tsx", ".tsj", ".tx", ".tj")
LDTK_SUFFIX = ".ldtk"
SLC_SUFFIX = ".slc"
SCENE_SUFFIX = ".tscn"
PICTURE_SUFFIXES = (
    ".png",
    ".jpg",
    ".jpeg",
    ".gif",
    ".bmp",
    ".webp",
    ".tga",
    ".tif",
    ".tiff",
    ".svg",
    ".psd",
    ".ase",
    ".aseprite",
)
# These come with a map, a project or a scene, and are read through it if at all.
COMPANION_SUFFIXES = (
    ".tsx",
    ".tsj",
    ".tx",
    ".tj",
    ".tiled-project",
    ".tiled-session",
    ".ldtkl",
    ".tres",
    ".import",
    *PICTURE_SUFFIXES,
)
_USE_ANOTHER = "Use a text grid, a CSV table, a Tiled map or an LDtk project"
# Formats in which people keep levels, and which are not read: what such a file is, and the way out.
UNREAD_FORMATS = {
    **dict.fromkeys((".xlsx", ".xlsm", ".xls", ".ods", ".numbers"), ("a spreadsheet", "Save it as CSV")),
    ".scn": ("a binary Godot scene", _USE_ANOTHER),
    **dict.fromkeys((".unity", ".prefab"), ("a Unity scene", _USE_ANOTHER)),
    **dict.fromkeys((".ogmo", ".oel"), ("an Ogmo Editor file", _USE_ANOTHER)),
    ".umap": ("an Unreal map", _USE_ANOTHER),
    ".yy": ("a GameMaker room", _USE_ANOTHER),
    ".ldtkl": ("one level of an LDtk project", "Use the project's .ldtk file, which names its values"),
    ".level": ("a level of the designer's page", "Export it from there"),
    ".jsonl": ("a list of records, as research.generate writes", "Generate with formats=text"),
}
MOST_LISTED = 12
LEVEL_SUFFIXES = (
    ".txt",
    *TABLE_SUFFIXES,
    ".tmx",
    ".tmj",
    ".json",
    LDTK_SUFFIX,
    *XSB_SUFFIXES,
    SLC_SUFFIX,
    SCENE_SUFFIX,
)
MAX_LEVELS = 20_000


def read_level(
    path: Path,
    tiles: Sequence[str],
    *,
    allow_free: bool = False,
    ignore_layers: Sequence[str] = (),
    level: int | str | None = None,
) -> Array:
    """Returns the file's level as rows of tile ids.

    With `allow_free`, a `?` or a blank cell gives `FREE`. `ignore_layers` names layers or groups of a Tiled
    map or an LDtk level to leave out. `level` chooses from several, by its number from 1 or by its title.
    """
    file = LevelFile(Files.on_disk(path), Legend(tiles, allow_free))
    _require_layers([file], ignore_layers)
    return file.read(ignore_layers, level)


def read_all_levels(
    path: Path, tiles: Sequence[str], any_shape: bool = False
) -> Iterator[tuple[int | None, Array]]:
    """Each level of a file, with its number if the file holds several.

    Sokoban levels that start with something on a goal are left out with a warning, unless all do.
    """
    file = LevelFile(Files.on_disk(path), Legend(tiles, allow_free=False, any_shape=any_shape))
    if len(file.titles) < 2:
        yield None, file.read((), None)
        return
    left_out = []
    for number in range(1, len(file.titles) + 1):
        try:
            yield number, file.read((), number)
        except OnAGoalError:
            left_out.append(number)
    reason = "a crate or the player starts on a goal, and a cell here holds one tile"
    if len(left_out) == len(file.titles):
        raise OnAGoalError(f"No level of {path} can be used: in each, {reason}.")
    if left_out:
        warn(
            f"{len(left_out)} of the {len(file.titles)} levels of {path} are left out "
            f"({_listed(left_out)}), since {reason}."
        )


def read_start_and_pins(
    start: Path | None,
    pins: Path | None,
    tiles: Sequence[str],
    *,
    ignore_layers: Sequence[str] = (),
    level: int | str | None = None,
) -> dict[str, Array]:
    """Returns the reset options `map` and `pins`, for the files that are given.

    The two share `ignore_layers` and `level`. Each applies where it can, and is refused if it fits neither.
    """
    files = {}
    if start:
        files["map"] = LevelFile(Files.on_disk(start), Legend(tiles, allow_free=False))
    if pins:
        files["pins"] = LevelFile(Files.on_disk(pins), Legend(tiles, allow_free=True))
    if not files and (ignore_layers or level is not None):
        raise UserError("ignore_layers and level apply to a level file. Give one as start=FILE or pins=FILE.")
    _require_layers(list(files.values()), ignore_layers)

    most_levels = max((len(file.titles) for file in files.values()), default=0)
    levels = {}
    for option, file in files.items():
        takes_level = len(file.titles) > 1 or len(file.titles) == most_levels
        levels[option] = file.read(ignore_layers, level if takes_level else None)
    return levels


def read_document(
    path: Path, art: Art, *, ignore_layers: Sequence[str] = (), level: int | str | None = None
) -> Document | None:
    """The Tiled map or the LDtk project that a level can be written back into, if the file is one."""
    file = LevelFile(Files.on_disk(path), Legend(art.tiles, allow_free=False))
    return file.document(art, ignore_layers, level if len(file.titles) > 1 else None)


def document_from(data: Mapping[str, Any], art: Art) -> Document:
    """The document that gave this `as_data`. `art` says what the game's tiles are."""
    try:
        path = Path(data["path"])
        stored = {linked("", name): b64decode(content) for name, content in data["files"].items()}
        file = LevelFile(Files(path, stored[path.name], stored.get), Legend(art.tiles, allow_free=False))
        choice = list(data["ignore_layers"]), int(data["level"])
    except (AttributeError, LookupError, TypeError, ValueError):
        raise UserError("The stored copy of the map is damaged. Open the map again.") from None
    with collected_warnings():  # They were shown when it was opened.
        document = file.document(art, *choice)
    if document is None:
        raise UserError(f"{path} is no Tiled map or LDtk project. Open the map again.")
    return document


class LevelFile:
    """A file of any format, with one level or several."""

    def __init__(self, files: Files, legend: Legend) -> None:
        self.path = path = files.path
        self._files = files
        self._legend = legend
        self._suffix = path.suffix.lower()
        _refuse_unread_format(path)
        self._text = self._decoded().removeprefix(BYTE_ORDER_MARK)
        # LDtk and Ogmo Editor also save under Tiled's suffix.
        is_json = self._suffix == ".json"
        if is_json and '"ogmoVersion"' in self._text:
            raise UserError(f"{path} is an Ogmo Editor level, which is not read. {_USE_ANOTHER}.")
        is_ldtk = self._suffix == LDTK_SUFFIX or (is_json and '"layerInstances"' in self._text)
        self._project = Project(files) if is_ldtk else None
        self._is_tiled = not is_ldtk and self._suffix in TILED_SUFFIXES
        self._boards = [] if is_ldtk else self._find_boards()
        # For each level of a collection or a project, what it may be asked for by.
        self.titles = self._project.titles if self._project else [board.titles for board in self._boards]
        self.is_grid = not (is_ldtk or self._is_tiled or self._boards or self._suffix == SCENE_SUFFIX)

    def title(self, number: int) -> str:
        """What a level of a collection or a project is called, if anything."""
        if self._project:
            return self.titles[number - 1][0]
        return self._boards[number - 1].title if self._boards else ""

    def layer_names(self) -> list[str]:
        if self._project:
            return self._project.layer_names()
        layers = Canvas(self._files).layers if self._is_tiled else []
        return [name for layer in layers for name in sorted(layer.known_as())]

    def read(self, ignore_layers: Sequence[str], level: int | str | None) -> Array:
        if self._project:
            return self._project.read(self._index_of(level), self._legend, ignore_layers)
        if self._boards or self._suffix in (*XSB_SUFFIXES, SLC_SUFFIX):
            return read_board(self.path, self._boards[self._index_of(level)], self._legend)
        if level not in (None, 1, "1"):
            raise UserError(
                f"level={level}, but {self.path} is not an XSB collection or LDtk project. Leave level out."
            )
        if self._is_tiled:
            reading = Reading(Canvas(self._files), self._legend, ignore_layers)
            cells = reading.level()
            for note in reading.notes:
                warn(note)
            return cells
        if self._suffix == SCENE_SUFFIX:
            return read_scene(self.path, self._text, self._legend)
        return read_grid(self.path, self._text, self._legend)

    def document(self, art: Art, ignore_layers: Sequence[str], level: int | str | None) -> Document | None:
        if self._project:
            return LdtkLevel(self._project, self._index_of(level), art, ignore_layers)
        return TiledMap(self._files, art, ignore_layers) if self._is_tiled else None

    def _decoded(self) -> str:
        if self._suffix == SLC_SUFFIX:
            return ""  # It names its own encoding.
        content = self._files.found[self._files.name]
        try:
            return self._files.text(self._files.name, "level")
        except UserError:
            if self._suffix not in XSB_SUFFIXES or not content or b"\0" in content:
                raise
        # Many collections are older than UTF-8. Only their titles and authors go beyond ASCII.
        return content.decode("cp1252", errors="replace")

    def _index_of(self, level: int | str | None) -> int:
        path = self.path
        count = len(self.titles)
        if not count:
            raise UserError(f"{path} holds no level{'' if self._project else ' in XSB notation'}.")
        if level is None and count > 1:
            raise UserError(f"{path} holds {count} levels. Choose one with level=NUMBER or level=TITLE.")
        if isinstance(level, str) and not level.isdecimal():
            return self._number_of(level) - 1
        number = 1 if level is None else int(level)
        if not 1 <= number <= count:
            raise UserError(f"level={level}, but the levels of {path} go from 1 to {count}.")
        return number - 1

    def _number_of(self, title: str) -> int:
        numbered = enumerate(self.titles, start=1)
        numbers = [number for number, titles in numbered if title.casefold() in map(str.casefold, titles)]
        if len(numbers) > 1:
            raise UserError(
                f"level={title} fits several levels of {self.path}: {_listed(numbers)}. Give the number."
            )
        if not numbers:
            raise UserError(
                f"level={title}: no level of {self.path} has that title. "
                f"Its numbers go from 1 to {len(self.titles)}."
            )
        return numbers[0]

    def _find_boards(self) -> list[Board]:
        """The file's Sokoban boards. They often come as .txt, where `.` could be a goal or floor."""
        if self._suffix == SLC_SUFFIX:
            return find_slc_boards(self.path, self._files.found[self._files.name])
        if self._suffix in XSB_SUFFIXES:
            return find_boards(self._text)
        tiles = self._legend.tiles
        if (
            self._suffix in (*TILED_SUFFIXES, *TABLE_SUFFIXES, SCENE_SUFFIX)
            or isinstance(tiles, Palette)
            or not xsb_ids(tiles)
        ):
            return []
        boards = find_boards(self._text)
        if not any(map(is_puzzle, boards)):
            return []
        try:
            read_grid(self.path, self._text, self._legend)
        except UserError:
            return boards
        raise UserError(
            f"{self.path} can be read in two ways: '.' is a goal in XSB notation, and floor in a text grid. "
            "For goals, rename it to end in .xsb. For floor, write 0 in place of '.'."
        )


def _refuse_unread_format(path: Path) -> None:
    suffix = path.suffix.lower()
    if suffix in PICTURE_SUFFIXES:
        raise UserError(f"{path} is a picture, which is not read as a level. {_USE_ANOTHER}.")
    if suffix == ".zip":
        raise UserError(f"{path} is an archive. Unpack it, and name a level file in it.")
    if suffix in UNREAD_FORMATS:
        what, way_out = UNREAD_FORMATS[suffix]
        raise UserError(f"{path} is {what}, which is not read. {way_out}.")


def _listed(numbers: list[int]) -> str:
    return ", ".join(map(str, numbers[:MOST_LISTED])) + (" and more" if len(numbers) > MOST_LISTED else "")


def _require_layers(files: list[LevelFile], wanted: Sequence[str]) -> None:
    if not wanted:
        return
    known = [name for file in files for name in file.layer_names()]
    for name in wanted:
        if name not in known:
            paths = " or ".join(str(file.path) for file in files)
            raise UserError(f"ignore_layers: there is no layer {name!r} in {paths}. {suggest(name, known)}")


def read_examples(place: Path, tiles: Sequence[str]) -> dict[str, Array]:
    """All levels of a file or a folder, of any shape, by what a message calls them."""
    if place.is_dir():
        return read_folder(place, tiles, any_shape=True)
    return {
        _called(place, number): level
        for number, level in islice(read_all_levels(place, tiles, any_shape=True), MAX_LEVELS + 1)
    }


def _called(path: Path, number: int | None) -> str:
    return str(path) if number is None else f"Level {number} of {path}"


def read_folder(folder: Path, tiles: Sequence[str], any_shape: bool = False) -> dict[str, Array]:
    """A folder's levels by what a message calls them, in the order of their files' names."""
    levels = {}
    for path in level_files(folder):
        try:
            for number, level in read_all_levels(path, tiles, any_shape):
                levels[_called(path, number)] = level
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


def level_files(folder: Path) -> list[Path]:
    """A folder's level files, with those in unread formats, so that they are refused as what they are."""
    try:
        # macOS and Excel leave files whose names begin with these.
        entries = sorted(path for path in folder.iterdir() if not path.name.startswith((".", "~$")))
    except OSError as error:
        raise UserError(f"The folder {folder} cannot be read: {error.strerror}.") from None
    files = []
    others = []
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
