"""Levels as one file to download."""

import io
import re
import zipfile
from collections.abc import Iterator, Sequence

from research.pcgrl.art import Art
from research.pcgrl.level_files.formats import files_of
from research.rows import Array

MAX_STEM_LETTERS = 60
_RESERVED_ON_WINDOWS = re.compile(r"con|prn|aux|nul|com\d|lpt\d", re.IGNORECASE)


def download_of(levels: Sequence[tuple[str, Array]], format_name: str, art: Art) -> tuple[str, bytes]:
    """Its name and its content. The levels come with their names, and several files go into a zip."""
    stems = list(_distinct_stems([name for name, _ in levels]))
    files = list(files_of(zip(stems, (level for _, level in levels), strict=True), format_name, art))
    if len(files) == 1:
        return files[0]
    archive = io.BytesIO()
    with zipfile.ZipFile(archive, "w", zipfile.ZIP_DEFLATED) as packed:
        for path, content in files:
            packed.writestr(path, content)
    return f"{stems[0] if len(stems) == 1 else 'levels'}-{format_name}.zip", archive.getvalue()


def _distinct_stems(names: Sequence[str]) -> Iterator[str]:
    """File names that every system takes, and that differ even where letter case does not count."""
    taken = set()
    for name in names:
        plain = re.sub(r"\W+", "-", name)[:MAX_STEM_LETTERS].strip("-") or "level"
        stem, number = plain, 1
        while stem.casefold() in taken or _RESERVED_ON_WINDOWS.fullmatch(stem):
            number += 1
            stem = f"{plain}-{number}"
        taken.add(stem.casefold())
        yield stem
