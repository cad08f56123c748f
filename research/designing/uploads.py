"""Level files that the page sends. What they link to is looked for among them, and never on the disk."""

import io
from collections.abc import Mapping
from dataclasses import dataclass, field
from itertools import islice
from pathlib import Path, PureWindowsPath
from typing import BinaryIO, cast

from research.designing.collection import SUFFIX
from research.errors import UserError
from research.pcgrl.art import Art, OwnArt
from research.pcgrl.level_files.reading import COMPANION_SUFFIXES, read_all_levels
from research.rows import Array

MAX_LEVELS = 200


@dataclass(frozen=True)
class _Upload:
    """It has as much of a `Path` as the readers of level files use. All uploads lie in one folder."""

    name: str
    files: Mapping[str, bytes] = field(compare=False)

    def __str__(self) -> str:
        return self.name

    def __truediv__(self, source: str) -> "_Upload":
        return _Upload(_base_name(source), self.files)

    @property
    def parent(self) -> "_Upload":
        return _Upload("", self.files)

    @property
    def suffix(self) -> str:
        return PureWindowsPath(self.name).suffix

    def is_file(self) -> bool:
        if self.name not in self.files:
            raise UserError(f"The map needs {self.name}. Choose that file together with it.")
        return True

    def open(self, mode: str) -> BinaryIO:
        return io.BytesIO(self.files[self.name])


def read_uploads(uploads: Mapping[str, bytes], art: Art) -> list[tuple[str, Array]]:
    """Each level with a name. A Tiled map also finds the tileset that the page is drawn with."""
    known = dict(art.tileset.files) if isinstance(art, OwnArt) else {}
    files = {_base_name(name): data for name, data in (known | dict(uploads)).items()}
    names = [name for name in map(_base_name, uploads) if not name.lower().endswith(COMPANION_SUFFIXES)]
    if any(name.endswith(SUFFIX) for name in names):
        raise UserError(f"Copy {SUFFIX} files into the collection's folder, and reload the page.")
    if not names:
        raise UserError("None of these files is a level. Choose a text, CSV, Tiled, LDtk or XSB file.")
    found: list[tuple[str, Array]] = []
    for name in names:
        path = cast(Path, _Upload(name, files))
        levels = islice(read_all_levels(path, art.tiles), MAX_LEVELS + 1)
        stem = PureWindowsPath(name).stem
        found += [(stem if number is None else f"{stem} {number}", level) for number, level in levels]
        if len(found) > MAX_LEVELS:
            raise UserError(f"The page opens up to {MAX_LEVELS} levels at once. Choose fewer.")
    return found


def _base_name(path: str) -> str:
    """Windows' rules take both kinds of slash."""
    return PureWindowsPath(path).name
