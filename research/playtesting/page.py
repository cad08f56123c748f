"""Writes a playtest's folder. Its page holds its own pictures, and loads nothing."""

import re
from base64 import b64encode
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from jinja2 import Environment, PackageLoader, StrictUndefined
from PIL import Image

from research.core.errors import UserError
from research.media.pictures import png_bytes
from research.system.files import write_bytes
from research.system.locks import output_folder_locked

PAGE = "index.html"
LEVEL_ROWS = "levels.jsonl"
EPISODE_ROWS = "episodes.csv"
FINDINGS = "findings.json"
REPLAYS = "replays.npz"
# A playtest replaces these files of an earlier playtest, and nobody else's.
_FILES = (PAGE, LEVEL_ROWS, EPISODE_ROWS, FINDINGS, REPLAYS)
_OWN_FILES_TAG = re.compile(r'<meta name="playtest-files" content="([^"]*)">')


@contextmanager
def playtest_folder(out: Path) -> Iterator[None]:
    """Locks the folder that `out=` names, and refuses it if a playtest would replace somebody else's file."""
    with output_folder_locked(out):
        page = (out / PAGE).read_text("utf-8", "replace") if (out / PAGE).is_file() else ""
        earlier = tag[1].split() if (tag := _OWN_FILES_TAG.search(page)) else []
        for name in _FILES:
            if (out / name).exists() and name not in earlier:
                raise UserError(f"out={out} holds a {name} that is no playtest's. Name another folder.")
        yield


def write_page(out: Path, template: str, files: Mapping[str, bytes], **values: Any) -> Path:
    """Writes the page from a template of this package, and `files` beside it. It returns the page's path.

    An earlier playtest's file that this one lacks is removed, since it would pass for this one's.
    """
    environment = Environment(
        loader=PackageLoader(__package__, "."),
        autoescape=True,
        undefined=StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    page = environment.get_template(template).render(own_files=[PAGE, *files], **values)
    for name in set(_FILES) - {PAGE, *files}:
        (out / name).unlink(missing_ok=True)
    # The page comes first, since it marks the others as a playtest's.
    for name, content in {PAGE: page.encode(errors="backslashreplace"), **files}.items():
        write_bytes(out / name, content)
    return out / PAGE


def embedded(picture: Image.Image) -> str:
    """A picture as the `src` of an image."""
    return f"data:image/png;base64,{b64encode(png_bytes(picture)).decode()}"
