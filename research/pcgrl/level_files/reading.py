"""Reading a level from a file of any format."""

from collections.abc import Iterator, Sequence
from pathlib import Path

from research.errors import UserError, suggest
from research.pcgrl.level_files.grids import TABLE_SUFFIXES, read_grid
from research.pcgrl.level_files.legend import Legend
from research.pcgrl.level_files.limits import read_text
from research.pcgrl.level_files.xsb import XSB_SUFFIXES, has_sokoban_tiles, is_puzzle, read_board
from research.pcgrl.level_files.xsb_collection import Board, choose_board, find_boards
from research.rows import Array

# Tilesets and templates are among them so that they are refused as what they are.
TILED_SUFFIXES = (".tmx", ".tmj", ".json", ".xml", ".tsx", ".tsj", ".tx", ".tj")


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
    map to leave out. `level` chooses from an XSB collection, by its number from 1 or by its title.
    """
    file = _LevelFile(path, Legend(tiles, allow_free))
    _require_layers([file], ignore_layers)
    return file.read(ignore_layers, level)


def read_all_levels(path: Path, tiles: Sequence[str]) -> Iterator[Array]:
    """Those of a collection, or else the file's one."""
    file = _LevelFile(path, Legend(tiles, allow_free=False))
    for number in range(1, len(file.boards) + 1) or [None]:
        yield file.read((), number)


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
        files["map"] = _LevelFile(start, Legend(tiles, allow_free=False))
    if pins:
        files["pins"] = _LevelFile(pins, Legend(tiles, allow_free=True))
    if not files and (ignore_layers or level is not None):
        raise UserError("ignore_layers and level apply to a level file. Give one as start=FILE or pins=FILE.")
    _require_layers(list(files.values()), ignore_layers)

    most_boards = max((len(file.boards) for file in files.values()), default=0)
    levels = {}
    for option, file in files.items():
        takes_level = len(file.boards) > 1 or len(file.boards) == most_boards
        levels[option] = file.read(ignore_layers, level if takes_level else None)
    return levels


class _LevelFile:
    def __init__(self, path: Path, legend: Legend) -> None:
        self.path = path
        self._legend = legend
        self._text = read_text(path)
        self._suffix = path.suffix.lower()
        self.boards = self._find_boards()

    def layer_names(self) -> list[str]:
        from research.pcgrl.level_files.tiled.reading import layer_names

        return layer_names(self.path, self._text) if self._suffix in TILED_SUFFIXES else []

    def read(self, ignore_layers: Sequence[str], level: int | str | None) -> Array:
        if self.boards or self._suffix in XSB_SUFFIXES:
            return read_board(self.path, choose_board(self.path, self.boards, level), self._legend)
        if level not in (None, 1, "1"):
            raise UserError(f"level={level}, but {self.path} is not an XSB collection. Leave level out.")
        if self._suffix in TILED_SUFFIXES:
            from research.pcgrl.level_files.tiled.reading import read_map  # Its library is slow to load.

            return read_map(self.path, self._text, self._legend, ignore_layers)
        return read_grid(self.path, self._text, self._legend)

    def _find_boards(self) -> list[Board]:
        """Collections often come as .txt, where `.` could be XSB's goal or our own sign for floor."""
        if self._suffix in XSB_SUFFIXES:
            return find_boards(self._text)
        if self._suffix in TILED_SUFFIXES + TABLE_SUFFIXES or not has_sokoban_tiles(self._legend.tiles):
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


def _require_layers(files: list[_LevelFile], wanted: Sequence[str]) -> None:
    if not wanted:
        return
    known = [name for file in files for name in file.layer_names()]
    for name in wanted:
        if name not in known:
            paths = " or ".join(str(file.path) for file in files)
            raise UserError(f"ignore_layers: there is no layer {name!r} in {paths}. {suggest(name, known)}")
