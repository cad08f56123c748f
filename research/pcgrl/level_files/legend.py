"""What a file may call a tile: its sign, its name or its id."""

from collections.abc import Sequence
from pathlib import Path
from string import ascii_lowercase, punctuation
from unicodedata import normalize

from research.core.errors import UserError
from research.pcgrl.rules import FREE, MAX_SIDE

FREE_SYMBOL = "?"
SEPARATORS = ",;\t"
_SYMBOLS = {
    "empty": ".",
    "solid": "#",
    "player": "@",
    "crate": "$",
    "spider": "x",
    "spike": "^",
    "diamond": "*",
}
MAX_MEGABYTES = 16
MAX_BYTES = MAX_MEGABYTES * 10**6


def symbols(tiles: Sequence[str]) -> list[str]:
    """One character for each tile: a customary sign, or else the first letter of its name that is free."""
    chosen: list[str] = []
    taken = {FREE_SYMBOL, *SEPARATORS, '"', *(_SYMBOLS[name] for name in tiles if name in _SYMBOLS)}
    spare = ascii_lowercase + punctuation + "àáâãäåæçèéêëìíîï"
    for name in tiles:
        letters = [letter for letter in name.lower() if letter in ascii_lowercase]
        chosen.append(_SYMBOLS.get(name) or next(c for c in [*letters, *spare] if c not in taken))
        taken.add(chosen[-1])
    return chosen


class Legend:
    """The words for a problem's tiles. With `allow_free`, a `?`, a -1 or a blank stands for `FREE`."""

    def __init__(self, tiles: Sequence[str], allow_free: bool) -> None:
        self.tiles = tiles
        self.allow_free = allow_free
        self._meanings: dict[str, int] = {}
        if allow_free:
            self._meanings = {FREE_SYMBOL: FREE, "": FREE, str(FREE): FREE}
        # Ids and signs are what we write, so they win over a tile that is named like one.
        for words in (map(_spelling, tiles), map(str, range(len(tiles))), symbols(tiles)):
            self._meanings |= {word: tile for tile, word in enumerate(words)}

    def tile_of(self, word: str) -> int | None:
        return self._meanings.get(_spelling(word))

    def tile_of_class(self, word: str) -> int | None:
        """The tile that an editor's class means. We write names there, so they win over ids and signs."""
        return self.tiles.index(word) if word in self.tiles else self.tile_of(word)

    def __str__(self) -> str:
        entries = [f"{sign} {name}" for sign, name in zip(symbols(self.tiles), self.tiles, strict=True)]
        if self.allow_free:
            entries.append(f"{FREE_SYMBOL} not pinned")
        return ", ".join(entries)


def _spelling(word: str) -> str:
    """Spreadsheets and NumPy write the id 2 as 2.0 or 2.000e+00."""
    try:
        return repr(float(word)).removesuffix(".0")
    except ValueError:
        return normalize("NFC", word).strip().lower()


# MERGED How large a level and its files may be.


def read_bytes(path: Path) -> bytes:
    try:
        with path.open("rb") as file:
            data = file.read(MAX_BYTES + 1)
    except OSError as error:
        raise UserError(f"{path} cannot be read: {error.strerror}.") from None
    if len(data) > MAX_BYTES:
        raise UserError(f"{path} is over {MAX_MEGABYTES} MB, which is too large for a level or its art.")
    return data


def read_text(path: Path) -> str:
    try:
        return read_bytes(path).decode("utf-8-sig")
    except UnicodeDecodeError:
        raise UserError(f"{path} is not UTF-8 text. Save it with that encoding.") from None


def require_size(path: Path, width: int, height: int) -> None:
    if min(width, height) < 1:
        raise UserError(f"{path} holds no level.")
    if max(width, height) > MAX_SIDE:
        raise UserError(f"{path} is {width}x{height}. Maps go up to {MAX_SIDE}x{MAX_SIDE}.")
