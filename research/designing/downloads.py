"""Levels as one file to download."""

import io
import re
import zipfile
from collections.abc import Iterator, Sequence
from typing import NamedTuple

from research.pcgrl.art import Art
from research.pcgrl.level_files.formats import files_of
from research.rows import Array

MAX_STEM_LETTERS = 60
_RESERVED_ON_WINDOWS = re.compile(r"con|prn|aux|nul|com\d|lpt\d", re.IGNORECASE)


class Export(NamedTuple):
    """A level that is to be downloaded."""

    name: str
    map: Array
    playable: bool


def download_of(levels: Sequence[Export], format_name: str, art: Art) -> tuple[str, bytes]:
    """The name and the content of the download. Several files go into a zip."""
    stems = list(_distinct_stems(levels))
    files = list(files_of(zip(stems, (level.map for level in levels), strict=True), format_name, art))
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
        plain = re.sub(r"\W+", "-", level.name)[:MAX_STEM_LETTERS].strip("-") or "level"
        if not level.playable:
            plain += "-unplayable"
        stem, number = plain, 1
        while stem.casefold() in taken or _RESERVED_ON_WINDOWS.fullmatch(stem):
            number += 1
            stem = f"{plain}-{number}"
        taken.add(stem.casefold())
        yield stem
