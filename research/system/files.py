"""Paths as users write them, and files written so that a crash leaves the old version or the new one."""

import json
import os
import re
from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager, suppress
from math import isfinite
from pathlib import Path
from secrets import token_hex
from time import monotonic, sleep
from typing import Any, BinaryIO

from research.core.errors import UserError

# Long enough for a virus scanner, or for a command that reads a checkpoint.
OPEN_ELSEWHERE_SECONDS = 3
POLL_SECONDS = 0.05


@contextmanager
def replacing(path: Path) -> Iterator[BinaryIO]:
    """Opens a file that takes the place of `path` once it is whole."""
    with _partial_file(path, "") as partial, partial.open("wb") as file:
        yield file


def replacing_path(path: Path) -> AbstractContextManager[Path]:
    """Gives a path that takes the place of `path`, for a writer that chooses the format by its suffix."""
    return _partial_file(path, path.suffix)


@contextmanager
def _partial_file(path: Path, suffix: str) -> Iterator[Path]:
    # A name of its own, so that no two writers in one folder meet.
    partial = path.with_name(f".{token_hex(8)}.partial{suffix}")
    try:
        yield partial
        with partial.open("r+b") as file:
            os.fsync(file.fileno())
        _put_in_place(partial, path)
    except OSError as error:
        if error.errno is None:
            raise
        raise OSError(error.errno, error.strerror, str(path)) from error
    finally:
        remove_unless_open(partial)


def _put_in_place(partial: Path, path: Path) -> None:
    """Moves a finished file into place. On Windows that waits while another program has the old one open."""
    deadline = monotonic() + OPEN_ELSEWHERE_SECONDS
    while True:
        try:
            partial.replace(path)
            return
        except PermissionError as error:
            if monotonic() >= deadline:
                advice = f"{error.strerror}. Close any program that has this file open"
                raise PermissionError(error.errno, advice) from error
        sleep(POLL_SECONDS)


def remove_unless_open(path: Path) -> None:
    """Removes a file. On Windows, one that another program has open stays until the next attempt."""
    with suppress(PermissionError):
        path.unlink(missing_ok=True)


def remove_partial_files(folder: Path) -> None:
    """Removes the partial files that a killed process left, from a folder in which nobody else is writing."""
    for path in named_like(folder, r"\.[0-9a-f]{16}\.partial(\.\w+)?"):
        remove_unless_open(path)


def named_like(folder: Path, pattern: str) -> list[Path]:
    """What lies in `folder` under a name that matches as a whole, in order. The rest is the user's."""
    try:
        paths = list(folder.iterdir())  # A glob would take a folder that it cannot read for an empty one.
    except (FileNotFoundError, NotADirectoryError):
        return []
    return sorted(path for path in paths if re.fullmatch(pattern, path.name, re.ASCII))


def write_bytes(path: Path, content: bytes) -> None:
    with replacing(path) as file:
        file.write(content)


def write_text(path: Path, text: str) -> None:
    write_bytes(path, text.encode())


def write_json(path: Path, values: dict[str, Any]) -> None:
    write_text(path, json.dumps(without_nans(values), indent=2) + "\n")


def without_nans(value: Any) -> Any:
    """Replaces NaN and infinity, which JSON lacks, by None."""
    if isinstance(value, dict):
        return {key: without_nans(item) for key, item in value.items()}
    return None if isinstance(value, float) and not isfinite(value) else value


def user_path(path: str | os.PathLike[str]) -> Path:
    """A path as the user wrote it, with `~` for the home folder."""
    if "\0" in os.fspath(path):
        raise UserError(f"{os.fspath(path)!r} has a character that no path can have.")
    return Path(os.path.expanduser(path))  # noqa: PTH111 (Path.expanduser raises for an unknown user.)
