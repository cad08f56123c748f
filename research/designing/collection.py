"""The designer's folder: a file for each kept level and each tab's draft, which is always written whole."""

import json
import re
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from datetime import datetime
from enum import StrEnum
from hashlib import sha256
from pathlib import Path
from secrets import token_hex
from threading import Lock
from typing import Any

import numpy as np

from research.core.errors import UserError
from research.core.rows import Array
from research.designing.messages import BLANK, Cells, Draft, Sketch
from research.pcgrl.level_files.legend import read_text
from research.system.files import remove_partial_files, write_text
from research.system.locks import locked

FORMAT = 2
MAX_LEVELS = 2000
REMOVED_SUFFIX = ".removed"
# The folder of the maps that levels were opened from, each with its tilesets and pictures.
DOCUMENTS = "maps"
# No folder, and nothing hidden. A copy that a file manager has named is fine.
_KEY = re.compile(r"[^./\\:\x00][^/\\:\x00]{0,199}")
# What tells one version of a file from another.
Stamp = tuple[int, int, int]


class Shelf(StrEnum):
    """The sorts of stored level. Each is the suffix of its files."""

    KEPT = "level"
    # The levels of files that were opened together.
    OPENED = "opened"
    DRAFTS = "draft"


SUFFIXES = (*(f".{shelf}" for shelf in Shelf), REMOVED_SUFFIX)


class StaleDraftError(UserError):
    """A draft has changed since the tab that wants to write it saw it."""


class Collection:
    """The stored levels. Each goes by its key, which is its file's stem; its name is only text."""

    def __init__(self, folder: Path, tiles: Sequence[str]) -> None:
        self.folder = folder
        self._tiles = list(tiles)
        self._writing = Lock()
        self._known: dict[Path, tuple[Stamp, Sketch]] = {}

    @classmethod
    @contextmanager
    def opened(cls, folder: Path, tiles: Sequence[str]) -> Iterator["Collection"]:
        if folder.is_file():
            raise UserError(f"collection={folder} is a file. Name a folder.")
        refusal = f"{folder} is open in another research.design. End that, or name another collection=."
        with locked(folder / ".design.lock", refusal):
            remove_partial_files(folder)
            yield cls(folder, tiles)

    def levels(self, shelf: Shelf = Shelf.KEPT) -> tuple[dict[str, Sketch], list[str]]:
        """A shelf's levels by key, the oldest first, and what is wrong with the files that were left out."""
        levels = {}
        faults = []
        for path, stamp in self._stamps(shelf).items():
            try:
                if path not in self._known or self._known[path][0] != stamp:
                    self._known[path] = stamp, self._read(path).level
                levels[path.stem] = self._known[path][1]
            except UserError as error:
                faults.append(str(error))
        return levels, faults

    def version(self, shelf: Shelf, ignored_key: str = "") -> str:
        """A text that changes whenever one of a shelf's files does."""
        return str(
            hash(tuple(entry for entry in self._stamps(shelf).items() if entry[0].stem != ignored_key))
        )

    def add(self, sketches: Sequence[Sketch], shelf: Shelf = Shelf.KEPT) -> int:
        """Stores those levels that the shelf does not hold yet, and returns their number."""
        with self._writing:
            held = self.levels(shelf)[0].values()
            known = {sketch.model_dump_json() for sketch in held}
            by_text = {sketch.model_dump_json(): sketch for sketch in sketches}
            new = [sketch for text, sketch in by_text.items() if text not in known]
            if len(held) + len(new) > MAX_LEVELS:
                raise UserError(f"There is room for {MAX_LEVELS:,} levels. Remove some first.")
            now = datetime.now()
            for number, sketch in enumerate(new):
                key = f"{now:%Y%m%d-%H%M%S-%f}-{number:04}{token_hex(2)}"
                self._write(self._path(key, shelf), Draft(level=sketch))
        return len(new)

    def remove(self, key: str, shelf: Shelf = Shelf.KEPT) -> None:
        """Takes a level out. Its file stays, under another suffix."""
        path = self._path(key, shelf)
        self._rename(path, path.with_suffix(REMOVED_SUFFIX))

    def restore(self, key: str, shelf: Shelf = Shelf.KEPT) -> None:
        path = self._path(key, shelf)
        self._rename(path.with_suffix(REMOVED_SUFFIX), path)

    def close_opened(self) -> None:
        """Empties the shelf of opened levels, which are copies of the user's files."""
        with self._writing:
            for path in self._stamps(Shelf.OPENED):
                path.unlink()

    def latest_draft(self) -> Draft | None:
        """Of the drafts that can be read, the one that was written last."""
        stamps = self._stamps(Shelf.DRAFTS)
        for path in sorted(stamps, key=stamps.__getitem__, reverse=True):
            with suppress(UserError):
                return self._read(path)
        return None

    def save_draft(self, key: str, draft: Draft) -> int:
        """Replaces the revision that `draft` names, and no other. Returns the new revision."""
        path = self._path(key, Shelf.DRAFTS)
        with self._writing:
            if path.exists():
                try:
                    stored = self._read(path)
                except UserError as error:
                    raise StaleDraftError(str(error)) from None
                # A tab that was reloaded before the answer came sends the same again.
                if stored == draft.model_copy(update={"revision": stored.revision}):
                    return stored.revision
                if stored.revision != draft.revision:
                    raise StaleDraftError("Another tab has changed this draft.")
            self._write(path, draft.model_copy(update={"revision": draft.revision + 1}))
        return draft.revision + 1

    def save_document(self, key: str, data: dict[str, Any]) -> None:
        """Stores each file once, under its hash, since the levels of a project or a zip share theirs."""
        folder = self.folder / DOCUMENTS
        folder.mkdir(exist_ok=True)
        hashes = {}
        for name, content in data["files"].items():
            hashes[name] = sha256(content.encode()).hexdigest()[:32]
            path = folder / f"{hashes[name]}.base64"
            if not path.exists() or path.read_bytes() != content.encode():
                write_text(path, content)
        write_text(folder / f"{key}.json", json.dumps(data | {"files": hashes}))

    def document(self, key: str) -> dict[str, Any]:
        try:
            folder = self.folder / DOCUMENTS
            data = json.loads((folder / f"{key}.json").read_bytes())
            paths = {
                name: folder / f"{int(digits, 16):032x}.base64" for name, digits in data["files"].items()
            }
            return data | {"files": {name: path.read_text("ascii") for name, path in paths.items()}}
        except (AttributeError, LookupError, OSError, TypeError, ValueError):
            raise UserError(
                f"The map that this level was opened from, {DOCUMENTS}/{key}.json in the collection, "
                "is missing or damaged. Open the map again."
            ) from None

    def parse(self, name: str, text: str | bytes) -> Draft:
        """The content of the file `name`, in this game's tiles. A kept level is a draft without a history."""
        try:
            stored = dict(json.loads(text))
            if stored.pop("format") > FORMAT:
                raise UserError(f"{name} was written by a later version.")
            names = list(stored.pop("tiles"))
            draft = Draft.model_validate(stored)
            if names == self._tiles[: len(names)]:
                return self._checked(draft)
            return Draft(revision=draft.revision, level=self._renumbered(name, draft.level, names))
        except UserError:
            raise
        except (ValueError, LookupError, TypeError, RecursionError):
            raise UserError(f"{name} is damaged.") from None

    def _checked(self, draft: Draft) -> Draft:
        for cells in filter(None, (draft.level, draft.level.whole)):
            if max(map(max, cells.map)) >= len(self._tiles):
                raise IndexError
        return draft

    def _renumbered(self, name: str, sketch: Sketch, names: Sequence[str]) -> Sketch:
        """A level that was stored before the game file's tiles changed."""

        def moved(cells: Cells) -> dict[str, Any]:
            return {"map": renumbered(name, np.array(cells.map), names, self._tiles).tolist()}

        whole = sketch.whole and sketch.whole.model_copy(update=moved(sketch.whole))
        return sketch.model_copy(update={**moved(sketch), "whole": whole})

    def _stamps(self, shelf: Shelf) -> dict[Path, Stamp]:
        stamps = {}
        for path in sorted(self.folder.glob(f"*.{shelf}")):
            with suppress(FileNotFoundError):  # Another request has just removed it.
                if _KEY.fullmatch(path.stem):
                    status = path.stat()
                    stamps[path] = status.st_mtime_ns, status.st_size, status.st_ino
        return stamps

    def _path(self, key: str, shelf: Shelf) -> Path:
        if not _KEY.fullmatch(key):
            raise UserError("That is no level of the collection.")
        return self.folder / f"{key}.{shelf}"

    def _rename(self, path: Path, new_path: Path) -> None:
        with self._writing:
            if not path.is_file():
                raise UserError("That level is no longer in the collection.")
            if new_path.exists():
                new_path = new_path.with_stem(f"{new_path.stem}-{token_hex(2)}")
            path.replace(new_path)

    def _read(self, path: Path) -> Draft:
        return self.parse(path.name, read_text(path))

    def _write(self, path: Path, draft: Draft) -> None:
        for cells in filter(None, (draft.level, draft.level.whole)):
            cells.tiles(len(self._tiles))
        write_text(path, json.dumps({"format": FORMAT, "tiles": self._tiles, **as_data(draft)}))


def as_data(draft: Draft) -> dict[str, Any]:
    """A draft as JSON holds it. A step names only the parts that it replaces."""
    return draft.model_dump(exclude_unset=True) | {"level": draft.level.model_dump()}


def renumbered(name: str, level: Array, old_tiles: Sequence[str], tiles: Sequence[str]) -> Array:
    """The level `name`, with the ids that its tiles' names have among `tiles`."""
    lacking = [old_tiles[tile] for tile in np.unique(level[level != BLANK]) if old_tiles[tile] not in tiles]
    if lacking:
        raise UserError(f"{name} holds the tile {lacking[0]}, which this game does not have.")
    ids = [tiles.index(tile) if tile in tiles else BLANK for tile in old_tiles]
    return np.where(level == BLANK, BLANK, np.array(ids)[level])
