"""What a file may call a tile: its sign, its name or its id."""

from collections.abc import Sequence
from string import ascii_lowercase, punctuation
from unicodedata import normalize

from research.pcgrl.rules import FREE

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
