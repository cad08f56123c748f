"""The routes that the page calls, and the files that it uploads and downloads."""

import io
import re
import zipfile
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from http import HTTPStatus
from itertools import islice
from pathlib import Path, PureWindowsPath
from typing import Any, BinaryIO, NamedTuple, cast
from urllib.parse import quote

import numpy as np
from flask import Blueprint, Response, request
from PIL import Image

from research.core.errors import UserError, collected_warnings
from research.core.rows import Array
from research.designing.collection import SUFFIX, Collection
from research.designing.messages import (
    MAX_NAME_LETTERS,
    ExportRequest,
    PlayRequest,
    Sketch,
    SuggestionRequest,
)
from research.designing.studio import Studio
from research.media.pictures import png_bytes
from research.pcgrl.art import Art, CustomArt
from research.pcgrl.level_files import require_format
from research.pcgrl.level_files.formats import files_of
from research.pcgrl.level_files.reading import COMPANION_SUFFIXES, read_all_levels

MAX_STEM_LETTERS = 60
_RESERVED_ON_WINDOWS = re.compile(r"con|prn|aux|nul|com\d|lpt\d", re.IGNORECASE)
MAX_LEVELS = 200
ATLAS_PIXELS = 96
Reply = dict[str, Any]


class Export(NamedTuple):
    """A level that is to be downloaded."""

    name: str
    map: Array
    # None if the search gave up.
    playable: bool | None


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
            plain += "-unknown" if level.playable is None else "-unplayable"
        stem = plain
        number = 1
        while stem.casefold() in taken or _RESERVED_ON_WINDOWS.fullmatch(stem):
            number += 1
            stem = f"{plain}-{number}"
        taken.add(stem.casefold())
        yield stem


@dataclass(frozen=True)
class _Upload:
    """A file that the page sent, with as much of a `Path` as the readers of level files use.

    All uploads lie in one folder. What they link to is looked for among them, and never on the disk.
    """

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
    """Reads the uploads' levels, each with a name. A Tiled map also finds the page's tileset."""
    known = dict(art.tileset.files) if isinstance(art, CustomArt) else {}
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
    """A path's last part, by Windows' rules, which take both slashes."""
    return PureWindowsPath(path).name


def generator_routes(studio: Studio) -> Blueprint:
    routes = Blueprint("generator", __name__)

    @routes.get("/setup")
    def setup() -> Reply:
        return studio.setup()

    @routes.get("/tiles.png")
    def tiles() -> Response:
        strip = np.concatenate(list(studio.art.atlas(ATLAS_PIXELS)), axis=1)
        return Response(png_bytes(Image.fromarray(strip)), mimetype="image/png")

    @routes.post("/judge")
    def judge() -> Reply:
        return studio.judge(_sketch())

    @routes.post("/play")
    def play() -> Reply:
        return studio.play(PlayRequest.model_validate_json(request.get_data()))

    @routes.post("/suggest")
    def suggest() -> Reply:
        return studio.suggest(SuggestionRequest.model_validate_json(request.get_data()))

    return routes


def file_routes(studio: Studio, collection: Collection) -> Blueprint:
    routes = Blueprint("files", __name__)

    @routes.post("/open")
    def open_files() -> Reply:
        uploads = {file.filename or "": file.read() for file in request.files.getlist("files")}
        with collected_warnings() as warnings:
            levels = read_uploads(uploads, studio.art)
        for _, level in levels:
            studio.require_size(level.shape[1], level.shape[0])
        named = [{"name": name[:MAX_NAME_LETTERS], "map": level.tolist()} for name, level in levels]
        return {"levels": named, "warnings": warnings}

    @routes.post("/export")
    def export() -> Response:
        wanted = ExportRequest.model_validate_json(request.get_data())
        require_format(wanted.format, studio.rules.tiles)
        sketches = [wanted.sketch] if wanted.sketch else collection.levels()[0].values()
        if not sketches:
            raise UserError("The collection is empty. Keep a level first.")
        levels = [
            Export(sketch.name, studio.filled(sketch), studio.is_playable(sketch)) for sketch in sketches
        ]
        headers = {"Unplayable": str(sum(not level.playable for level in levels))}
        levels = [level for level in levels if level.playable or wanted.with_unplayable]
        if not levels:
            return Response(status=HTTPStatus.NO_CONTENT, headers=headers)
        name, content = download_of(levels, wanted.format.lower(), studio.art)
        headers["File-Name"] = quote(name)
        return Response(content, mimetype="application/octet-stream", headers=headers)

    return routes


def collection_routes(collection: Collection) -> Blueprint:
    routes = Blueprint("collection", __name__)

    @routes.get("/levels")
    def levels() -> Reply:
        kept, faults = collection.levels()
        listed = [{"key": key, "sketch": sketch.model_dump()} for key, sketch in kept.items()]
        return {"folder": str(collection.folder), "levels": listed, "warnings": faults}

    @routes.post("/levels")
    def add() -> Reply:
        return {"key": collection.add(_sketch())}

    @routes.delete("/levels/<key>")
    def remove(key: str) -> Reply:
        collection.remove(key)
        return {}

    @routes.post("/levels/<key>/restore")
    def restore(key: str) -> Reply:
        collection.restore(key)
        return {}

    @routes.get("/draft")
    def draft() -> Reply:
        sketch = collection.draft()
        return {"sketch": sketch and sketch.model_dump()}

    @routes.put("/draft")
    def save_draft() -> Reply:
        collection.save_draft(_sketch())
        return {}

    return routes


def _sketch() -> Sketch:
    return Sketch.model_validate_json(request.get_data())
