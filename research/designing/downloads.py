"""Packs levels into the one file that the page downloads."""

import io
import re
import zipfile
from collections.abc import Iterator, Mapping, Sequence
from typing import NamedTuple
from unicodedata import category, normalize

from research.core.rows import Array
from research.pcgrl.art import Art
from research.pcgrl.level_files.document import Document
from research.pcgrl.level_files.formats import Named, files_of

MAX_STEM_BYTES = 180
_RESERVED_ON_WINDOWS = re.compile(r"con|prn|aux|nul|com\d|lpt\d", re.IGNORECASE)


class Export(NamedTuple):
    """A level that is to be downloaded."""

    name: str
    map: Array
    # None if the search gave up.
    playable: bool | None
    document: Document | None


def download_of(
    levels: Sequence[Export], format_name: str, art: Art, scenes: Mapping[str, str]
) -> tuple[str, bytes]:
    """The name and the content of the download. Several files go into a zip."""
    stems = list(_distinct_stems(levels))
    named = [
        Named(stem, level.map, level.document, level.name) for stem, level in zip(stems, levels, strict=True)
    ]
    files = list(files_of(named, format_name, art, scenes))
    if len(files) == 1:
        return files[0]
    archive = io.BytesIO()
    with zipfile.ZipFile(archive, "w", zipfile.ZIP_DEFLATED) as packed:
        for path, content in files:
            packed.writestr(path, content)
    return f"{stems[0] if len(stems) == 1 else 'levels'}-{format_name}.zip", archive.getvalue()


def _distinct_stems(levels: Sequence[Export]) -> Iterator[str]:
    """File names that every system takes, and that differ even where letter case does not count."""
    taken = set()
    for level in levels:
        plain = _plain(level.name) or "level"
        if not level.playable:
            plain += "-unknown" if level.playable is None else "-unplayable"
        stem = plain
        number = 1
        while stem.casefold() in taken or _RESERVED_ON_WINDOWS.fullmatch(stem):
            number += 1
            stem = f"{plain}-{number}"
        taken.add(stem.casefold())
        yield stem


def _plain(name: str) -> str:
    """A name's letters with their marks, and its digits, with a hyphen for whatever lies between them."""
    kept = (sign if category(sign)[0] in "LMN" or sign == "_" else " " for sign in normalize("NFC", name))
    return "-".join("".join(kept).split()).encode()[:MAX_STEM_BYTES].decode(errors="ignore").rstrip("-")
