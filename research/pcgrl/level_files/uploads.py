"""Opening level files that come as their contents, such as from a browser. Nothing is read from the disk."""

import io
import re
import zipfile
import zlib
from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path, PurePosixPath
from unicodedata import normalize

from research.core.errors import UserError, warn
from research.core.rows import Array
from research.pcgrl.art import Art
from research.pcgrl.level_files.document import Document
from research.pcgrl.level_files.legend import FREE_SYMBOL, MAX_BYTES, MAX_MEGABYTES, Legend
from research.pcgrl.level_files.links import MAX_LINKED_MEGABYTES, Files, LayerError, base_name, linked
from research.pcgrl.level_files.reading import COMPANION_SUFFIXES, LEVEL_SUFFIXES, PICTURE_SUFFIXES, LevelFile

MAX_LEVELS = 200
_ZIP_SAYS_UTF8 = 0x800
_TILESET_OR_TEMPLATE = re.compile(rb'"type"\s*:\s*"(tileset|template)"|<(tileset|template)\b')
_MAP = re.compile(rb'"layers"\s*:|<map\b')


@dataclass(frozen=True)
class Opened:
    """A level from a file. A file of pins has `FREE` in the other cells."""

    name: str
    map: Array
    document: Document | None = None
    is_pins: bool = False


def open_files(uploads: Mapping[str, bytes], art: Art, ignore_layers: Sequence[str] = ()) -> list[Opened]:
    """The levels among some files, which may be zips. A map also finds the tileset of `art`."""
    loose = {linked("", name): data for name, data in uploads.items() if _suffix(name) != ".zip"}
    packed = {
        path: data
        for name in uploads
        if _suffix(name) == ".zip"
        for path, data in _unpacked(name, uploads[name])
    }
    pool = packed | loose
    names = [name for name in pool if not _is_companion(name, pool[name])]
    names = [name for name in names if name in loose or _suffix(name) in LEVEL_SUFFIXES] or names
    if not names:
        raise _no_level(list(pool or uploads))
    levels: list[Opened] = []
    faults: list[UserError] = []
    for name in names:
        found = list(_open(name, pool, art, ignore_layers))
        errors = [entry for entry in found if isinstance(entry, UserError)]
        if name in loose and len(errors) == len(found):
            raise errors[0]
        faults += errors
        levels += [entry for entry in found if isinstance(entry, Opened)]
        if len(levels) > MAX_LEVELS:
            raise UserError(f"The page opens up to {MAX_LEVELS} levels at once. Choose fewer.")
    if not levels:
        raise faults[0]
    if faults:
        cause = faults[0].fault if isinstance(faults[0], LayerError) else faults[0]
        warn(f"{len(faults)} of the {len(faults) + len(levels)} levels are left out. {cause}")
    return levels


def _open(
    name: str, pool: Mapping[str, bytes], art: Art, ignore_layers: Sequence[str]
) -> Iterator[Opened | UserError]:
    """Each level of one file, or why it cannot be read."""
    finder = _Finder(name, pool, art)
    files = Files(Path(name), pool[name], finder.find, "Choose that file together with it")
    try:
        file = LevelFile(files, Legend(art.tiles, allow_free=False))
    except UserError as error:
        yield error
        return
    if len(file.titles) > MAX_LEVELS:
        raise UserError(
            f"{name} holds {len(file.titles):,} levels, and the page opens up to {MAX_LEVELS}. Split it."
        )
    stem = PurePosixPath(name).stem
    for number in range(1, max(len(file.titles), 1) + 1):
        title = file.title(number) or (f"{stem} {number}" if len(file.titles) > 1 else stem)
        try:
            opened = Opened(
                title, file.read(ignore_layers, number), file.document(art, ignore_layers, number)
            )
            finder.require_one_file_for_each_name()
        except UserError as error:
            yield _as_pins(title, files, art, error) if file.is_grid else error
        else:
            yield opened


def _as_pins(title: str, files: Files, art: Art, error: UserError) -> Opened | UserError:
    """A grid that is no whole level, as pins. If it is not that either, the fault that fits it."""
    try:
        return Opened(
            title, LevelFile(files, Legend(art.tiles, allow_free=True)).read((), None), is_pins=True
        )
    except UserError as fault:
        return fault if FREE_SYMBOL.encode() in files.found[files.name] else error


class _Finder:
    """Finds what a file refers to: where it says, or else by its last name, as browsers tell no folders."""

    def __init__(self, name: str, pool: Mapping[str, bytes], art: Art) -> None:
        self._name = name
        self._pool = pool
        known = art.files.found if isinstance(art, Document) else {}
        flat = {path: data for path, data in pool.items() if "/" not in path}
        self._by_last_name = {base_name(path): data for path, data in (known | flat).items()}
        self._asked_for: dict[str, set[str]] = defaultdict(set)

    def find(self, name: str) -> bytes | None:
        path = linked(self._name, name)
        if "/" in path and (content := _look_up(self._pool, path)) is not None:
            return content
        content = _look_up(self._by_last_name, base_name(name))
        if content is not None:
            self._asked_for[base_name(name)].add(name)
        return content

    def require_one_file_for_each_name(self) -> None:
        for last_name, names in self._asked_for.items():
            if len(names) > 1:
                raise UserError(
                    f"{self._name} refers to several files named {last_name}: {' and '.join(sorted(names))}. "
                    "Open a zip of the folder that holds them all."
                )


def _look_up(files: Mapping[str, bytes], name: str) -> bytes | None:
    """A file by its name as Windows and macOS take it: in any letter case, and however accents are stored."""
    if name in files:
        return files[name]
    wanted = normalize("NFC", name).casefold()
    return next((data for other, data in files.items() if normalize("NFC", other).casefold() == wanted), None)


def _name_in_zip(entry: zipfile.ZipInfo) -> str:
    if not entry.flag_bits & _ZIP_SAYS_UTF8:
        # macOS writes UTF-8 without saying so.
        with suppress(UnicodeError):
            return entry.filename.encode("cp437").decode()
    return entry.filename


def _unpacked(name: str, data: bytes) -> Iterator[tuple[str, bytes]]:
    try:
        with zipfile.ZipFile(io.BytesIO(data)) as archive:
            # macOS adds hidden files of its own.
            entries = [
                entry
                for entry in archive.infolist()
                if not entry.is_dir() and not base_name(entry.filename).startswith(".")
            ]
            sizes = [entry.file_size for entry in entries]
            if max(sizes, default=0) > MAX_BYTES or sum(sizes) > MAX_LINKED_MEGABYTES * 10**6:
                raise UserError(
                    f"{name} unpacks to over {MAX_LINKED_MEGABYTES} MB, or holds a file of over "
                    f"{MAX_MEGABYTES} MB. Unpack it, and choose the level's files."
                )
            for entry in entries:
                yield linked("", _name_in_zip(entry)), archive.read(entry)
    except (zipfile.BadZipFile, zlib.error, EOFError, OSError, RuntimeError, ValueError) as error:
        raise UserError(
            f"{name} cannot be unpacked: {error}. Unpack it yourself, and choose its files."
        ) from None


def _is_companion(name: str, data: bytes) -> bool:
    if _suffix(name) in (".json", ".xml"):
        return bool(_TILESET_OR_TEMPLATE.search(data)) and not _MAP.search(data)
    return _suffix(name) in COMPANION_SUFFIXES


def _no_level(names: list[str]) -> UserError:
    """The refusal of files among which there is no level."""
    suffix = _suffix(names[0]) if names else ""
    if suffix in PICTURE_SUFFIXES:
        return UserError(
            f"{names[0]} is a picture. Choose it together with the map and the tileset that use it."
        )
    if suffix == ".ldtkl":
        return UserError(
            f"{names[0]} is one level of an LDtk project. Choose it together with the .ldtk file."
        )
    if suffix in (".tsx", ".tsj", ".tx", ".tj", ".json", ".xml"):
        return UserError(
            f"{names[0]} is a tileset or a template. Choose it together with a map that uses it."
        )
    said = f"{names[0]} holds no level" if names else "No file was chosen"
    return UserError(f"{said}. Choose a text, CSV, Tiled, LDtk or XSB file.")


def _suffix(name: str) -> str:
    return PurePosixPath(name).suffix.lower()
