"""Writes files so that a crash leaves either the old version or the new one."""

import json
import os
import re
import shutil
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from math import isfinite
from pathlib import Path
from secrets import token_hex
from time import monotonic, sleep
from typing import Any, BinaryIO

# Long enough for a virus scanner, or for a command that reads a checkpoint.
OPEN_ELSEWHERE_SECONDS = 3
POLL_SECONDS = 0.05


@contextmanager
def replacing(path: Path) -> Iterator[BinaryIO]:
    # A name of its own, so that no two writers in one folder meet.
    partial = path.with_name(f".{token_hex(8)}.partial")
    try:
        with partial.open("wb") as file:
            yield file
            file.flush()
            os.fsync(file.fileno())
        _put_in_place(partial, path)
    except OSError as error:
        raise OSError(error.errno, error.strerror, str(path)) from error
    finally:
        remove_unless_open(partial)


def _put_in_place(partial: Path, path: Path) -> None:
    """Windows replaces no file that another program has open, though it may let one be written over."""
    deadline = monotonic() + OPEN_ELSEWHERE_SECONDS
    while monotonic() < deadline:
        with suppress(PermissionError):
            partial.replace(path)
            return
        sleep(POLL_SECONDS)
    shutil.copyfile(partial, path)


def remove_unless_open(path: Path) -> None:
    """Windows removes no file that another program has open. It stays until the next attempt."""
    with suppress(PermissionError):
        path.unlink(missing_ok=True)


def remove_partial_files(folder: Path) -> None:
    """Those that a killed process left. Only for a folder in which nobody else is writing."""
    for path in named_like(folder, r"\.[0-9a-f]{16}\.partial"):
        remove_unless_open(path)


def named_like(folder: Path, pattern: str) -> list[Path]:
    """What lies in `folder` under a name that matches as a whole, in order. The rest is the user's."""
    return sorted(path for path in folder.glob("*") if re.fullmatch(pattern, path.name, re.ASCII))


def write_text(path: Path, text: str) -> None:
    with replacing(path) as file:
        file.write(text.encode())


def write_json(path: Path, values: dict[str, Any]) -> None:
    write_text(path, json.dumps(without_nans(values), indent=2) + "\n")


def without_nans(value: Any) -> Any:
    """JSON has no NaN or infinity, so they become null."""
    if isinstance(value, dict):
        return {key: without_nans(item) for key, item in value.items()}
    return None if isinstance(value, float) and not isfinite(value) else value
