"""The levels that a designer keeps: a folder with one file for each, which is always written whole."""

import json
import re
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from datetime import datetime
from pathlib import Path
from secrets import token_hex

from research.core.errors import UserError
from research.designing.messages import Sketch
from research.pcgrl.level_files.legend import read_text
from research.system.files import remove_partial_files, write_text
from research.system.locks import locked

FORMAT = 1
MAX_LEVELS = 2000
SUFFIX = ".level"
REMOVED_SUFFIX = ".removed"
# What stands on the page's board.
DRAFT = "board.draft"
# No folder, and nothing hidden. A copy that a file manager has named is fine.
_KEY = re.compile(r"[^./\\:\x00][^/\\:\x00]{0,199}")


class Collection:
    """The kept levels. Each goes by its key, which is its file's stem; its name is only text."""

    def __init__(self, folder: Path, tiles: Sequence[str]) -> None:
        self.folder = folder
        self._tiles = list(tiles)

    @classmethod
    @contextmanager
    def opened(cls, folder: Path, tiles: Sequence[str]) -> Iterator["Collection"]:
        if folder.is_file():
            raise UserError(f"collection={folder} is a file. Name a folder.")
        refusal = f"{folder} is open in another research.design. End that, or name another collection=."
        with locked(folder / ".design.lock", refusal):
            remove_partial_files(folder)
            collection = cls(folder, tiles)
            collection.set_aside_unreadable_draft()
            yield collection

    def levels(self) -> tuple[dict[str, Sketch], list[str]]:
        """The levels by key, the oldest first, and what is wrong with the files that were left out."""
        levels = {}
        faults = []
        for path in self._files():
            try:
                levels[path.stem] = self._read(path)
            except UserError as error:
                faults.append(str(error))
        return levels, faults

    def add(self, sketch: Sketch) -> str:
        if len(self._files()) >= MAX_LEVELS:
            raise UserError(
                f"The collection is full, with {MAX_LEVELS:,} levels. Remove some, or start another."
            )
        key = f"{datetime.now():%Y%m%d-%H%M%S-%f}-{token_hex(2)}"
        self._write(self.folder / f"{key}{SUFFIX}", sketch)
        return key

    def remove(self, key: str) -> None:
        """Takes a level out. Its file stays, under another suffix."""
        path = self._existing(key, SUFFIX)
        path.replace(path.with_suffix(REMOVED_SUFFIX))

    def restore(self, key: str) -> None:
        path = self._existing(key, REMOVED_SUFFIX)
        path.replace(path.with_suffix(SUFFIX))

    def draft(self) -> Sketch | None:
        return self._read(self.folder / DRAFT) if (self.folder / DRAFT).exists() else None

    def save_draft(self, sketch: Sketch) -> None:
        self._write(self.folder / DRAFT, sketch)

    def set_aside_unreadable_draft(self) -> None:
        """Renames a draft that cannot be read. It may be another game's, and a stroke would replace it."""
        try:
            self.draft()
        except UserError:
            (self.folder / DRAFT).replace(self.folder / f"board-{token_hex(4)}{SUFFIX}")

    def _files(self) -> list[Path]:
        return sorted(path for path in self.folder.glob(f"*{SUFFIX}") if _KEY.fullmatch(path.stem))

    def _existing(self, key: str, suffix: str) -> Path:
        path = self.folder / f"{key}{suffix}"
        if not _KEY.fullmatch(key) or not path.is_file():
            raise UserError("That level is no longer in the collection. Reload the page.")
        return path

    def _read(self, path: Path) -> Sketch:
        text = read_text(path)
        try:
            stored = json.loads(text)
            stored_format = stored["format"]
            tiles = stored["tiles"]
            sketch = Sketch.model_validate(stored["level"])
            sketch.tiles(len(tiles))
        except (ValueError, LookupError, TypeError, RecursionError):
            raise UserError(f"{path.name} is damaged.") from None
        if stored_format != FORMAT:
            raise UserError(f"{path.name} was written by a later version.")
        if tiles != self._tiles:
            raise UserError(f"{path.name} is a level of another game.")
        return sketch

    def _write(self, path: Path, sketch: Sketch) -> None:
        sketch.tiles(len(self._tiles))
        write_text(path, json.dumps({"format": FORMAT, "tiles": self._tiles, "level": sketch.model_dump()}))
