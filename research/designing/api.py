"""The routes that the page calls, and the files that it uploads and downloads."""

import io
import re
import zipfile
from collections.abc import Iterator, Sequence
from http import HTTPStatus
from typing import Any, NamedTuple
from urllib.parse import quote

import numpy as np
from flask import Blueprint, Response, request
from PIL import Image

from research.core.errors import UserError, collected_warnings
from research.core.rows import Array
from research.designing.collection import Collection
from research.designing.messages import (
    MAX_NAME_LETTERS,
    ExportRequest,
    PlayRequest,
    Sketch,
    SuggestionRequest,
)
from research.designing.studio import Studio
from research.media.pictures import png_bytes
from research.pcgrl.art import Art
from research.pcgrl.level_files import require_format
from research.pcgrl.level_files.formats import Named, files_of
from research.pcgrl.level_files.uploads import open_files as open_uploads

MAX_STEM_LETTERS = 60
_RESERVED_ON_WINDOWS = re.compile(r"con|prn|aux|nul|com\d|lpt\d", re.IGNORECASE)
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
    files = list(files_of(map(Named, stems, (level.map for level in levels)), format_name, art))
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
            levels = [(level.name, level.map) for level in open_uploads(uploads, studio.art)]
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
