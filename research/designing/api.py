"""The routes that the page calls."""

import io
from collections.abc import Mapping
from functools import lru_cache
from http import HTTPStatus
from math import isqrt
from typing import Any, TypeVar
from urllib.parse import quote

import numpy as np
from flask import Blueprint, Response, request
from PIL import Image

from research.core.errors import UserError, collected_warnings, warn
from research.core.rows import Array
from research.designing.collection import SUFFIXES, Collection, Shelf, as_data
from research.designing.downloads import Export, download_of
from research.designing.messages import (
    BLANK,
    MAX_NAME_LETTERS,
    Draft,
    ExportRequest,
    Message,
    PictureRequest,
    PlayRequest,
    RulesEdit,
    Sketch,
    SuggestionRequest,
    TilesRequest,
)
from research.designing.studio import Studio
from research.designing.workshop import Workshop
from research.pcgrl.level_files.document import Document
from research.pcgrl.level_files.formats import require_format
from research.pcgrl.level_files.reading import document_from
from research.pcgrl.level_files.uploads import open_files

ATLAS_PIXELS = 96
MAX_PICTURE_PIXELS = 2000**2
GRID_FORMATS = ("text", "csv", "xsb")
SHELF = f"/shelves/<any({', '.join(Shelf)}):shelf>"
Reply = dict[str, Any]
Sent = TypeVar("Sent", bound=Message)


class Session:
    """What the page works on: a collection, and a run's studio or a game file's workshop."""

    def __init__(self, collection: Collection, source: Studio | Workshop) -> None:
        self.collection = collection
        self.workshop = source if isinstance(source, Workshop) else None
        self._source = source
        self._document = lru_cache(16)(lambda key, art: document_from(collection.document(key), art))

    @property
    def studio(self) -> Studio:
        return self._source if isinstance(self._source, Studio) else self._source.studio

    def document(self, key: str | None) -> Document | None:
        """The map that a level was opened from, if any."""
        return None if key is None else self._document(key, self.studio.art)


def routes_of(session: Session, scenes: Mapping[str, str]) -> list[Blueprint]:
    """Makes the page's routes. `scenes` names the Godot scene that an export puts in a tile's place."""
    routes = [_level_routes(session), _file_routes(session, scenes), _collection_routes(session.collection)]
    return routes if session.workshop is None else [*routes, _workshop_routes(session.workshop)]


def _level_routes(session: Session) -> Blueprint:
    routes = Blueprint("levels", __name__)

    @routes.get("/setup")
    def setup() -> Reply:
        folder = str(session.collection.folder.resolve())
        return {**session.studio.setup(), "folder": folder, "hasWorkshop": session.workshop is not None}

    @routes.get("/status/<draft_key>")
    def status(draft_key: str) -> Reply:
        """What may change without this tab's doing. Its own draft does not count."""
        return {
            "workshop": session.workshop and session.workshop.status(),
            "version": session.studio.version,
            "shelves": {shelf: session.collection.version(shelf, draft_key) for shelf in Shelf},
        }

    @routes.post("/tiles")
    def tiles() -> Response:
        """A row of the tiles' pictures. For a map's own, a header names the format that the map came in."""
        document = session.document(_sent(TilesRequest).document)
        response = _png(np.concatenate(list((document or session.studio.art).atlas(ATLAS_PIXELS)), axis=1))
        response.headers["Map-Format"] = document.format if document else ""
        return response

    @routes.post("/picture")
    def picture() -> Response:
        wanted = _sent(PictureRequest)
        level = session.studio.filled(wanted.sketch)
        art = session.document(wanted.sketch.document) or session.studio.art
        return _png(art.picture(level, min(wanted.pixels, isqrt(MAX_PICTURE_PIXELS // level.size))))

    @routes.post("/judge")
    def judge() -> Reply:
        return session.studio.judge(_sent(Sketch))

    @routes.post("/count")
    def count() -> Reply:
        return session.studio.judge(_sent(Sketch), search=False)

    @routes.post("/difficulty")
    def difficulty() -> Reply:
        return session.studio.difficulty(_sent(Sketch))

    @routes.post("/play")
    def play() -> Reply:
        return session.studio.play(_sent(PlayRequest))

    @routes.post("/suggest")
    def suggest() -> Reply:
        return session.studio.suggest(_sent(SuggestionRequest))

    return routes


def _file_routes(session: Session, scenes: Mapping[str, str]) -> Blueprint:
    routes = Blueprint("files", __name__)

    @routes.post("/open")
    def open_uploads() -> Reply:
        uploads = {file.filename or "": file.read() for file in request.files.getlist("files")}
        with collected_warnings() as warnings:
            sketches, documents = _read_uploads(session, uploads, request.form.getlist("ignored"))
            sketches = _of_a_usable_size(session.studio, sketches)
        for key in {sketch.document for sketch in sketches} & documents.keys():
            assert key is not None
            session.collection.save_document(key, documents[key].as_data())
        if len(sketches) > 1:
            session.collection.add(sketches, Shelf.OPENED)
        missing = sorted({name for document in documents.values() for name in document.missing})
        warnings = list(dict.fromkeys(warnings))
        first = sketches[0].model_dump()
        return {"first": first, "count": len(sketches), "warnings": warnings, "missing": missing}

    @routes.post("/export")
    def export() -> Response:
        wanted = _sent(ExportRequest)
        studio = session.studio
        require_format(wanted.format, studio.rules.tiles)
        sketches = [wanted.sketch] if wanted.sketch else session.collection.levels()[0].values()
        if not sketches:
            raise UserError("The collection is empty. Keep a level first.")
        levels = []
        for sketch in sketches:
            # A damaged copy of its map must not keep a level from being saved as a grid.
            document = None if wanted.format in GRID_FORMATS else session.document(sketch.document)
            levels.append(Export(sketch.name, studio.filled(sketch), studio.is_playable(sketch), document))
        headers = {"Unplayable": str(sum(not level.playable for level in levels))}
        levels = [level for level in levels if level.playable or wanted.with_unplayable]
        if not levels:
            return Response(status=HTTPStatus.NO_CONTENT, headers=headers)
        name, content = download_of(levels, wanted.format, studio.art, scenes)
        headers["File-Name"] = quote(name)
        return Response(content, mimetype="application/octet-stream", headers=headers)

    return routes


def _read_uploads(
    session: Session, uploads: Mapping[str, bytes], ignored_layers: list[str]
) -> tuple[list[Sketch], dict[str, Document]]:
    """The levels in the files, and the maps that they come from."""
    ours = {name: data for name, data in uploads.items() if name.lower().endswith(SUFFIXES)}
    others = {name: data for name, data in uploads.items() if name not in ours}
    sketches = []
    for name, data in ours.items():
        sketch = session.collection.parse(name, data).level
        try:
            session.document(sketch.document)
        except UserError:
            warn(f"{name} opens without the art of its map, which this collection does not hold.")
            sketch = sketch.model_copy(update={"document": None})
        sketches.append(sketch)
    opened = open_files(others, session.studio.art, ignored_layers) if others or not ours else []
    sketches += [
        Sketch(
            name=level.name[:MAX_NAME_LETTERS],
            map=level.map.tolist(),
            pinned=((level.map != BLANK) & level.is_pins).astype(int).tolist(),
            document=level.document.key if level.document else None,
        )
        for level in opened
    ]
    return sketches, {level.document.key: level.document for level in opened if level.document}


def _of_a_usable_size(studio: Studio, sketches: list[Sketch]) -> list[Sketch]:
    """Leaves out the levels of a size that the page cannot take, and refuses if that leaves none."""
    usable = []
    faults = []
    for sketch in sketches:
        try:
            studio.require_size(len(sketch.map[0]), len(sketch.map))
            usable.append(sketch)
        except UserError as error:
            faults.append(f"{sketch.name or 'The level'} cannot be opened. {error}")
    if not usable:
        raise UserError(faults[0])
    if faults:
        warn(faults[0] + f" {len(faults) - 1} more are left out for their size." * (len(faults) > 1))
    return usable


def _collection_routes(collection: Collection) -> Blueprint:
    routes = Blueprint("collection", __name__)

    @routes.get(SHELF)
    def levels(shelf: str) -> Reply:
        sketches, faults = collection.levels(Shelf(shelf))
        return {"levels": [(key, sketch.model_dump()) for key, sketch in sketches.items()], "faults": faults}

    @routes.delete(f"{SHELF}/<key>")
    def remove(shelf: str, key: str) -> Reply:
        collection.remove(key, Shelf(shelf))
        return {}

    @routes.post(f"{SHELF}/<key>/restore")
    def restore(shelf: str, key: str) -> Reply:
        collection.restore(key, Shelf(shelf))
        return {}

    @routes.post("/keep")
    def keep() -> Reply:
        return {"added": collection.add([_sent(Sketch)])}

    @routes.post("/opened/keep")
    def keep_opened() -> Reply:
        added = collection.add(list(collection.levels(Shelf.OPENED)[0].values()))
        collection.close_opened()
        return {"added": added}

    @routes.post("/opened/close")
    def close_opened() -> Reply:
        collection.close_opened()
        return {}

    @routes.get("/drafts/latest")
    def latest_draft() -> Reply:
        draft = collection.latest_draft()
        return {"draft": draft and as_data(draft)}

    @routes.put("/drafts/<key>")
    def save_draft(key: str) -> Reply:
        return {"revision": collection.save_draft(key, _sent(Draft))}

    return routes


def _workshop_routes(workshop: Workshop) -> Blueprint:
    routes = Blueprint("workshop", __name__)

    @routes.get("/rules")
    def rules() -> Reply:
        return workshop.rules()

    @routes.post("/rules")
    def edit() -> Reply:
        workshop.edit(_sent(RulesEdit))
        return {}

    @routes.post("/training")
    def train() -> Reply:
        workshop.train()
        return {}

    @routes.delete("/training")
    def stop() -> Reply:
        workshop.stop()
        return {}

    return routes


def _sent(message: type[Sent]) -> Sent:
    return message.model_validate_json(request.get_data())


def _png(pixels: Array) -> Response:
    """A picture for the page. It only crosses loopback, so packing it tightly would be slower."""
    content = io.BytesIO()
    Image.fromarray(pixels).save(content, "png", compress_level=0)
    return Response(content.getvalue(), mimetype="image/png")
