"""What all level files share: the words for a tile, and the limits on their size."""

from codecs import BOM_UTF16_BE, BOM_UTF16_LE
from collections.abc import Sequence
from pathlib import Path
from string import ascii_lowercase, punctuation
from unicodedata import normalize

from research.core.errors import UserError
from research.pcgrl.problem import MAX_SIDE, Palette
from research.pcgrl.rules import FREE

FREE_SYMBOL = "?"
BLANK_TILE = "empty"
BYTE_ORDER_MARK = "\ufeff"
SEPARATORS = ",;\t"
_SYMBOLS = {
    "empty": ".",
    "solid": "#",
    "player": "@",
    "crate": "$",
    "crate-on-target": "*",
    "player-on-target": "+",
    "spider": "x",
    "spike": "^",
    "diamond": "*",
}
MAX_MEGABYTES = 16
MAX_BYTES = MAX_MEGABYTES * 10**6


def symbols(tiles: Sequence[str]) -> list[str]:
    """One character for each tile: its game file's, a customary sign, or a free letter of its name."""
    if isinstance(tiles, Palette):
        return list(tiles.signs)
    chosen: list[str] = []
    taken = {FREE_SYMBOL, *SEPARATORS, '"', *(_SYMBOLS[name] for name in tiles if name in _SYMBOLS)}
    spare = ascii_lowercase + punctuation + "àáâãäåæçèéêëìíîï"
    for name in tiles:
        letters = [letter for letter in name.lower() if letter in ascii_lowercase]
        chosen.append(_SYMBOLS.get(name) or next(c for c in [*letters, *spare] if c not in taken))
        taken.add(chosen[-1])
    return chosen


def has_digit_signs(tiles: Sequence[str]) -> bool:
    """Whether a game file uses digits as signs. A number in its level files is then never an id."""
    return isinstance(tiles, Palette) and any(map(str.isdecimal, tiles.signs))


class Legend:
    """The words for a problem's tiles. With `allow_free`, a `?`, a -1 or a blank stands for `FREE`.

    With `any_shape`, a level may be wider or higher than a map, as a game's examples may.
    """

    def __init__(self, tiles: Sequence[str], allow_free: bool, any_shape: bool = False) -> None:
        self.tiles = tiles
        self.allow_free = allow_free
        self._any_shape = any_shape
        self._meanings: dict[str, int] = {}
        if allow_free:
            self._meanings = {FREE_SYMBOL: FREE, "": FREE, str(FREE): FREE}
        # Ids and signs are what we write, so they win over a tile that is named like one.
        ids = [] if has_digit_signs(tiles) else [str(tile) for tile in range(len(tiles))]
        for words in (map(_spelling, tiles), ids, () if isinstance(tiles, Palette) else symbols(tiles)):
            self._meanings |= {word: tile for tile, word in enumerate(words)}
        # A game file's signs count in their letter case.
        self.signs = {sign: tile for tile, sign in enumerate(symbols(tiles))}
        if allow_free:
            self.signs[FREE_SYMBOL] = FREE
        # What an editor's empty cell stands for, if anything.
        self.blank = tiles.floor if isinstance(tiles, Palette) else self.tile_of_class(BLANK_TILE)

    def tile_of(self, word: str) -> int | None:
        return self.signs[word] if word in self.signs else self._meanings.get(_spelling(word))

    def tile_of_class(self, word: str) -> int | None:
        """The tile that an editor's class means. We write names there, so they win over ids and signs."""
        return self.tiles.index(word) if word in self.tiles else self.tile_of(word)

    def require_size(self, path: Path, width: int, height: int) -> None:
        if min(width, height) < 1:
            raise UserError(f"{path} holds no level.")
        if self._any_shape and width * height > MAX_SIDE**2:
            raise UserError(f"{path} is {width}x{height}. An example has up to {MAX_SIDE**2:,} cells.")
        if not self._any_shape and max(width, height) > MAX_SIDE:
            raise UserError(f"{path} is {width}x{height}. Maps go up to {MAX_SIDE}x{MAX_SIDE}.")

    def __str__(self) -> str:
        entries = [f"{sign} {name}" for sign, name in zip(symbols(self.tiles), self.tiles, strict=True)]
        if self.allow_free:
            entries.append(f"{FREE_SYMBOL} not pinned")
        return ", ".join(entries)


def _spelling(word: str) -> str:
    """A word's plain form. Spreadsheets and NumPy write the id 2 as 2.0 or 2.000e+00."""
    try:
        return repr(float(word)).removesuffix(".0")
    except ValueError:
        return normalize("NFC", word).strip().lower()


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
    return decoded(path, read_bytes(path)).removeprefix(BYTE_ORDER_MARK)


def decoded(path: Path, data: bytes) -> str:
    """A file's text, with its line endings and any byte-order mark."""
    try:
        return data.decode()
    except UnicodeDecodeError:
        if b"\0" in data and not data.startswith((BOM_UTF16_LE, BOM_UTF16_BE)):
            raise UserError(f"{path} is a binary file, and holds no text. Choose another file.") from None
        raise UserError(f"{path} is not UTF-8 text. Save it with that encoding.") from None
