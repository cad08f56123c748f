"""Saves Matplotlib figures whose labels are the user's own words, in any script."""

import warnings
from functools import cache
from pathlib import Path
from typing import BinaryIO

from matplotlib import font_manager
from matplotlib.figure import Figure
from matplotlib.ft2font import FT2Font
from matplotlib.text import Text


def save_figure(figure: Figure, file: Path | BinaryIO, dpi: int = 110, suffix: str | None = None) -> None:
    """A character that the usual font lacks comes from any installed one, or else shows as a box."""
    for text in figure.findobj(Text):
        others = [_family_with(character) for character in text.get_text() if not character.isascii()]
        text.set_fontfamily(list(dict.fromkeys([*text.get_fontfamily(), *filter(None, others)])))
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Glyph .* missing from|Matplotlib currently does not support")
        figure.savefig(file, dpi=dpi, format=suffix)


@cache
def _family_with(character: str) -> str | None:
    for font in sorted(font_manager.fontManager.ttflist, key=lambda font: font.name):
        is_plain = font.style == "normal" and font.weight == 400
        # Last Resort has a box for every character.
        if not is_plain or font.name.startswith("Last Resort") or not Path(font.fname).is_file():
            continue
        if FT2Font(font.fname).get_char_index(ord(character)):
            return font.name
    return None
