"""The user's own map, which takes a changed level and stays as it was in all else."""

import hashlib
import json
import math
from abc import ABC, abstractmethod
from base64 import b64encode
from collections.abc import Callable, Iterable, Sequence
from functools import cached_property
from pathlib import PurePosixPath
from typing import Any, ClassVar, TypeVar

from research.core.errors import UserError, warn
from research.core.rows import Array
from research.pcgrl.art import Art
from research.pcgrl.level_files.links import Files, MissingFileError

Cell = tuple[int, int]  # The row, then the column.
Spare = TypeVar("Spare")

# Comparing all would take a time that grows with the square of a level's objects.
_SPARES_COMPARED = 256


class Document(Art, ABC):
    """An editor's file with all that it refers to. It never changes: each level is written into a copy."""

    # The name of its format in `formats=`.
    format: ClassVar[str]
    # The cells as they were opened.
    level: Array

    def __init__(self, files: Files, art: Art, ignore_layers: Sequence[str], number: int = 1) -> None:
        """Takes the game's tiles from `art`. `number` says which of the file's levels it is."""
        super().__init__(art.tiles, art.rules)
        self.files = files
        # The names of files that it refers to, and can be read without.
        self.missing: list[str] = []
        self._choice = {"ignore_layers": list(ignore_layers), "level": number}

    @property
    def has_art(self) -> bool:
        """Whether its levels are drawn with its own pictures."""
        return False

    @abstractmethod
    def written(self, level: Array) -> dict[str, str]:
        """The new text of each file that holds the level, by its name among `files`."""

    def files_of(self, stem: str, level: Array) -> dict[str, bytes]:
        """The document with this level, and unchanged copies of what it refers to, by their paths."""
        texts = {name: text.encode() for name, text in self.written(level).items()}
        own_path, others = self.files.laid_out(texts)
        path = PurePosixPath(own_path).with_stem(stem)
        while str(path).casefold() in map(str.casefold, others):
            path = path.with_stem(f"{path.stem}-map")
        return {str(path): texts.get(self.files.name, self.files.found[self.files.name]), **others}

    def as_data(self) -> dict[str, Any]:
        """The document as JSON can hold it. `reading.document_from` is the way back."""
        files = {name: b64encode(content).decode() for name, content in sorted(self.files.found.items())}
        return {"path": self.files.laid_out({})[0], "files": files, **self._choice}

    @cached_property
    def key(self) -> str:
        """A name that only the same document has."""
        hashes = {name: hashlib.sha256(content).hexdigest() for name, content in self.files.found.items()}
        whole = json.dumps([self.files.laid_out({})[0], hashes, self._choice], sort_keys=True)
        return hashlib.sha256(whole.encode()).hexdigest()[:32]

    def gather(self, names: Iterable[str], load: Callable[[str], object]) -> None:
        """Loads files that the level can be read without, and warns of those that are lacking."""
        faults = []
        for name in dict.fromkeys(names):
            try:
                load(name)
            except UserError as error:
                faults.append(str(error))
                if isinstance(error, MissingFileError):
                    self.missing.append(error.name)
        if faults:
            more = f" The same holds for {len(faults) - 1} more." if len(faults) > 1 else ""
            warn(f"{faults[0]}{more} The level is read all the same, but not all of its art is shown.")


def take_nearest(spares: list[tuple[Cell, Spare]], cell: Cell) -> tuple[Cell, Spare]:
    """Takes the object that moves to `cell` out of those that have left their cells, row by row."""
    distances = [math.dist(origin, cell) for origin, _ in spares[:_SPARES_COMPARED]]
    return spares.pop(distances.index(min(distances)))
