"""Serves the page to whoever started it, and to no other user or site on the machine."""

import logging
import mimetypes
import secrets
import socket
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass

from flask import Blueprint, Flask, Response, abort, request
from pydantic import ValidationError
from waitress.server import create_server
from werkzeug.exceptions import HTTPException, RequestEntityTooLarge

from research.core.errors import RunError, UserError
from research.designing.api import Reply
from research.designing.collection import StaleDraftError
from research.pcgrl.level_files.legend import MAX_BYTES, MAX_MEGABYTES
from research.pcgrl.level_files.links import LayerError, MissingFileError

LOOPBACK = "127.0.0.1"
THREADS = 12
IDLE_SECONDS = 120
TOKEN_BYTES = 24
_HEADERS = {
    "Content-Security-Policy": "default-src 'self'; frame-ancestors 'none'; base-uri 'none'",
    "Cross-Origin-Resource-Policy": "same-origin",
    "Referrer-Policy": "same-origin",
    "X-Content-Type-Options": "nosniff",
    "Cache-Control": "no-store",
}


@dataclass(frozen=True)
class Server:
    """The page's server, once it listens."""

    # It holds the token, and so is a secret.
    address: str
    # Returns after Ctrl-C.
    run: Callable[[], None]


@contextmanager
def serving(api: Sequence[Blueprint], port: int) -> Iterator[Server]:
    try:
        listener = socket.create_server((LOOPBACK, port))
    except OSError as error:
        raise UserError(f"port={port} cannot be used: {error.strerror}. Leave port out.") from None
    with listener:
        port = listener.getsockname()[1]
        token = secrets.token_hex(TOKEN_BYTES)
        logging.getLogger("waitress.queue").setLevel(logging.ERROR)
        server = create_server(
            _application(api, port, token),
            sockets=[listener],
            threads=THREADS,
            channel_timeout=IDLE_SECONDS,
            # Up to here the refusal is ours, and below this nothing goes into a temporary file.
            max_request_body_size=2 * MAX_BYTES,
            inbuf_overflow=2 * MAX_BYTES,
        )
        try:
            yield Server(f"http://{LOOPBACK}:{port}/?token={token}", server.run)
        finally:
            server.close()


def _application(api: Sequence[Blueprint], port: int, token: str) -> Flask:
    # Windows' registry may call scripts plain text, which browsers then refuse to run.
    mimetypes.add_type("text/javascript", ".js")
    mimetypes.add_type("text/css", ".css")
    application = Flask(__name__, static_folder="page", static_url_path="")
    application.config["MAX_CONTENT_LENGTH"] = MAX_BYTES
    application.json.sort_keys = False  # type: ignore[attr-defined]
    application.add_url_rule("/", "page", lambda: application.send_static_file("index.html"))
    for routes in api:
        application.register_blueprint(routes, url_prefix="/api")
    application.before_request(lambda: _refuse_strangers(port))
    application.before_request(lambda: _require_token(token))
    application.after_request(_with_headers)
    for error_class in (UserError, RunError, OSError, ValidationError, HTTPException):
        application.register_error_handler(error_class, _explained)
    return application


def _refuse_strangers(port: int) -> None:
    """Refuses other sites, which can point a name at this machine, or send requests from their pages."""
    host = request.headers.get("Host", "").lower()
    if host not in (f"{LOOPBACK}:{port}", f"localhost:{port}"):
        abort(403, f"This page answers only at http://{LOOPBACK}:{port}/.")
    is_same_origin = request.headers.get("Origin", f"http://{host}") == f"http://{host}"
    is_embedded = request.path != "/" and request.headers.get("Sec-Fetch-Site") in ("cross-site", "same-site")
    if not is_same_origin or is_embedded:
        abort(403, "Requests from other sites are refused.")


def _require_token(token: str) -> None:
    """Refuses a request without the token. A cookie would also go to other users' ports on this machine."""
    if request.endpoint == "static":  # The page's own scripts and styles are no secret.
        return
    if not secrets.compare_digest(request.args.get("token", "").encode(), token.encode()):
        abort(403, "Open the address that research.design printed, with its token. Each start has a new one.")


def _with_headers(response: Response) -> Response:
    response.headers.update(_HEADERS)
    return response


def _explained(error: Exception) -> tuple[Reply, int]:
    if isinstance(error, RequestEntityTooLarge):
        return {"error": f"That is too large. The page takes up to {MAX_MEGABYTES} MB at once."}, 413
    if isinstance(error, HTTPException):
        return {"error": error.description}, error.code or 500
    if isinstance(error, ValidationError):
        fault = error.errors()[0]
        return {"error": f"{'.'.join(map(str, fault['loc'])) or 'The request'}: {fault['msg']}."}, 400
    if isinstance(error, StaleDraftError):
        return {"error": str(error)}, 409
    # For these two the page offers a button.
    if isinstance(error, MissingFileError):
        return {"error": str(error), "missing": error.name}, 400
    if isinstance(error, LayerError):
        return {"error": error.fault, "layer": error.layer}, 400
    if isinstance(error, OSError):
        return {"error": f"{error.filename} cannot be written: {error.strerror}."}, 500
    return {"error": str(error)}, 400 if isinstance(error, UserError) else 500
