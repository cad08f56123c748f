"""How large a level and its files may be."""

from pathlib import Path

from research.errors import UserError
from research.pcgrl.rules import MAX_SIDE

MAX_MEGABYTES = 16
MAX_BYTES = MAX_MEGABYTES * 10**6


def read_bytes(path: Path) -> bytes:
    try:
        with path.open("rb") as file:
            data = file.read(MAX_BYTES + 1)
    except OSError as error:
        raise UserError(f"{path} cannot be read: {error.strerror}.") from None
    if len(data) > MAX_BYTES:
        raise UserError(f"{path} is over {MAX_MEGABYTES} MB, which is too large for a level or its art.")
    return data


def read_text(path: Path) -> str:
    try:
        return read_bytes(path).decode("utf-8-sig")
    except UnicodeDecodeError:
        raise UserError(f"{path} is not UTF-8 text. Save it with that encoding.") from None


def require_size(path: Path, width: int, height: int) -> None:
    if min(width, height) < 1:
        raise UserError(f"{path} holds no level.")
    if max(width, height) > MAX_SIDE:
        raise UserError(f"{path} is {width}x{height}. Maps go up to {MAX_SIDE}x{MAX_SIDE}.")
