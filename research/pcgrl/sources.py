"""Reads a set of levels from a file, a folder, generated records or the designer's collection."""

import re
from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass
from functools import partial
from itertools import islice
from pathlib import Path
from typing import Annotated, Any, TypeVar

import numpy as np
from pydantic import BaseModel, ConfigDict, Field, ValidationError

from research.core.errors import UserError, suggest
from research.core.rows import Array
from research.pcgrl.level_files.grids import read_grid
from research.pcgrl.level_files.legend import Legend, read_text
from research.pcgrl.level_files.links import Files
from research.pcgrl.level_files.reading import MAX_LEVELS, LevelFile, level_files
from research.pcgrl.level_files.xsb import Board, read_board, xsb_ids
from research.pcgrl.problem import MAX_SIDE, Palette
from research.pcgrl.rules import FREE

RECORDS = "levels.jsonl"
KEPT_SUFFIX = ".level"
Model = TypeVar("Model", bound=BaseModel)


@dataclass(frozen=True, eq=False)
class Entry:
    """One level of a source: its rows of tile ids, or else why it does not fit the game."""

    name: str
    map: Array | None
    fault: str = ""


class _Record(BaseModel):
    """A line of a .jsonl file. It has a `map` of ids, which may be those of `tiles`, or `rows` of signs."""

    model_config = ConfigDict(coerce_numbers_to_str=True)

    name: str | None = None
    tiles: list[str] | None = None
    map: list[list[int]] | None = None
    rows: Annotated[list[str], Field(min_length=1)] | None = None


class _KeptLevel(BaseModel):
    """A file of the designer's collection."""

    format: Annotated[int, Field(le=2)]
    tiles: list[str]
    level: _Record


def read_source(place: Path, tiles: Sequence[str], ignore_layers: Sequence[str] = ()) -> list[Entry]:
    """The levels of a file or a folder, in its order. One that does not fit `tiles` stops no other."""
    if not place.exists():
        raise UserError(f"There is no file or folder {place}.")
    paths = _files_in(place) if place.is_dir() else [place]
    if ignore_layers:
        _require_layers(paths, tiles, ignore_layers)
    entries = (
        Entry(
            _name_of(path, entry.name, is_only_file=len(paths) == 1), entry.map, _briefly(entry.fault, path)
        )
        for path in paths
        for entry in _entries_of(path, tiles, ignore_layers)
    )
    found = list(islice(entries, MAX_LEVELS + 1))
    if not found:
        raise UserError(f"{place} holds no level.")
    if len(found) > MAX_LEVELS:
        raise UserError(f"{place} holds over {MAX_LEVELS:,} levels. Choose fewer.")
    return found


def numbered_name(number: int, count: int) -> str:
    """What a generated level is called, as its files are."""
    return f"level-{number:0{len(str(count))}}"


def entry_of_map(name: str, rows: Any, tiles: Sequence[str], stored: Sequence[str] | None = None) -> Entry:
    """The entry of rows of tile ids. `stored` has the names that those stand for, if they are not `tiles`."""
    return _entry(name, partial(_with_tiles, rows, stored or tiles, tiles))


def _with_tiles(rows: Any, stored: Sequence[str], tiles: Sequence[str]) -> Array:
    """A checked map in the ids of `tiles`. Blank cells are floor."""
    try:
        level = np.asarray(rows)
        height, width = level.shape
    except ValueError:
        raise UserError("Its map is not rows of tile ids that are equally long.") from None
    if not level.size or max(width, height) > MAX_SIDE:
        raise UserError(f"It is {width}x{height}. Maps go from 1x1 to {MAX_SIDE}x{MAX_SIDE}.")
    if level.dtype.kind not in "iu" or level.min() < FREE or level.max() >= len(stored):
        raise UserError(f"Each cell of its map must hold a tile id from 0 to {len(stored) - 1}.")
    if unknown := [stored[tile] for tile in np.unique(level[level != FREE]) if stored[tile] not in tiles]:
        raise UserError(f"It is a level of another game: this one has no tile {unknown[0]!r}.")
    ids = [tiles.index(name) if name in tiles else 0 for name in stored]
    return np.array([*ids, Legend(tiles, allow_free=False).blank or 0], np.uint8)[level]


def _files_in(folder: Path) -> list[Path]:
    if kept := sorted(folder.glob(f"[!.]*{KEPT_SUFFIX}")):
        return kept
    # The other files of a generated folder repeat its records.
    if (folder / RECORDS).is_file() and (folder / "levels.png").is_file():
        return [folder / RECORDS]
    # Beside a page lie a playtest's rows, which are no levels.
    has_playtest = (folder / "index.html").is_file()
    paths = [path for path in level_files(folder) if not (has_playtest and path.name == RECORDS)]
    return sorted(paths, key=_as_people_sort)


def _as_people_sort(path: Path) -> list[int | str]:
    """A key that orders files as a file manager does: `room2` before `Room10`, on every system."""
    parts = re.split(r"([0-9]+)", path.stem.casefold())
    return [int(part) if at % 2 else part for at, part in enumerate(parts)]


def _require_layers(paths: list[Path], tiles: Sequence[str], wanted: Sequence[str]) -> None:
    """Refuses a layer that none of the files has."""
    known = set[str]()
    for path in paths:
        with suppress(UserError):
            known.update(LevelFile(Files.on_disk(path), Legend(tiles, allow_free=False)).layer_names())
    for name in wanted:
        if name not in known:
            raise UserError(f"ignore_layers: no level has a layer {name!r}. {suggest(name, sorted(known))}")


def _name_of(path: Path, title: str, *, is_only_file: bool) -> str:
    if not title:
        return path.name
    return title if is_only_file or path.suffix == KEPT_SUFFIX else f"{path.name}: {title}"


def _briefly(fault: str, path: Path) -> str:
    """A fault without its file's path, since it is shown beside the level's name, and to other people."""
    if fault.startswith(f"{path}, "):
        fault = fault.removeprefix(f"{path}, ")
        return fault[0].upper() + fault[1:]
    return f"The file{fault.removeprefix(str(path))}" if fault.startswith(str(path)) else fault


def _entries_of(path: Path, tiles: Sequence[str], ignore_layers: Sequence[str]) -> Iterator[Entry]:
    """A file's levels, each named by its title if it has one."""
    try:
        if path.suffix == KEPT_SUFFIX:
            kept = _parsed(_KeptLevel, read_text(path), str(path))
            record = kept.level.model_copy(update={"tiles": kept.tiles})
            yield _entry(record.name or "", partial(_level_of, record, path, tiles))
        elif path.suffix.lower() == ".jsonl":
            yield from _records_of(path, tiles)
        else:
            file = LevelFile(Files.on_disk(path), Legend(tiles, allow_free=False))
            if len(file.titles) < 2:
                yield _entry("", partial(file.read, ignore_layers, None))
                return
            for number in range(1, len(file.titles) + 1):
                yield _entry(file.title(number) or str(number), partial(file.read, ignore_layers, number))
    except UserError as error:
        yield Entry("", None, str(error))


def _entry(name: str, read: Callable[[], Array]) -> Entry:
    try:
        return Entry(name, np.ascontiguousarray(read(), np.uint8))
    except UserError as error:
        return Entry(name, None, str(error))


def _records_of(path: Path, tiles: Sequence[str]) -> Iterator[Entry]:
    try:
        # Unlike a level file, it may be of any size.
        text = path.read_text("utf-8-sig")
    except (OSError, UnicodeDecodeError) as error:
        raise UserError(f"{path} cannot be read as UTF-8 text: {error}.") from None
    lines = {number: line for number, line in enumerate(text.split("\n"), start=1) if line.strip()}
    for position, (number, line) in enumerate(lines.items(), start=1):
        name = numbered_name(position, len(lines))
        try:
            record = _parsed(_Record, line, f"{path}, line {number}")
        except UserError as error:
            yield Entry(name, None, str(error))
        else:
            yield _entry(record.name or name, partial(_level_of, record, path, tiles))


def _parsed(model: type[Model], text: str, place: str) -> Model:
    try:
        return model.model_validate_json(text)
    except ValidationError as error:
        fault = error.errors()[0]
        key = ".".join(map(str, fault["loc"]))
        raise UserError(f"{place} is not a level. {key + ': ' if key else ''}{fault['msg']}.") from None


def _level_of(record: _Record, path: Path, tiles: Sequence[str]) -> Array:
    if record.map is not None:
        return _with_tiles(record.map, record.tiles or tiles, tiles)
    if record.rows is None:
        raise UserError("It has neither a map of tile ids nor rows of signs.")
    legend = Legend(tiles, allow_free=False)
    if xsb_ids(tiles) and not isinstance(tiles, Palette):
        return read_board(path, Board(dict(enumerate(record.rows, start=1)), counted_in="row"), legend)
    return read_grid(path, "\n".join(record.rows), legend)
