"""Gives one process at a time a run, a sweep or an output. The system frees the lock of one that dies."""

import os
from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager, suppress
from pathlib import Path
from time import monotonic, sleep

from filelock import BaseFileLock, FileLock, Timeout

from research.core.errors import UserError

# Another command may be holding a lock for a moment, to see whether it is free.
WAIT_SECONDS = 0.2
POLL_SECONDS = 0.02


@contextmanager
def locked(file: Path, refusal: str) -> Iterator[None]:
    """Holds a lock. Afterwards `file` is gone, and so are the folders that were made for it, if empty."""
    new_folders = [folder for folder in file.parents if not os.path.lexists(folder)]
    try:
        try:
            file.parent.mkdir(parents=True, exist_ok=True)
            lock = _acquire(file)
        except OSError as error:
            raise UserError(f"Nothing can be written in {file.parent}: {error.strerror}.") from None
        if lock is None:
            raise UserError(refusal)
        try:
            yield
        finally:
            # Once it is released, it may be another's. Windows refuses this, and removes it on release.
            with suppress(OSError):
                file.unlink()
            lock.release()
    finally:
        for folder in new_folders:
            with suppress(OSError):
                folder.rmdir()


def is_locked(file: Path) -> bool:
    try:
        if not file.exists():
            return False
        lock = _acquire(file)
    except OSError:  # Nothing is at work where nothing can be written.
        return False
    if lock is not None:
        lock.release()
    return lock is None


def output_locked(out: Path) -> AbstractContextManager[None]:
    """Locks the file that `out=` names. Whether it exists already is to be asked with this held."""
    file = out.resolve()
    return locked(file.parent / f".{file.name}.lock", _output_refusal(out))


@contextmanager
def new_output_locked(out: Path, key: str = "out") -> Iterator[None]:
    """Locks the file that the option `key` names, and refuses it if it exists."""
    with output_locked(out):
        if out.exists():
            raise UserError(f"{key}={out} exists. Name a new file.")
        yield


def output_folder_locked(out: Path) -> AbstractContextManager[None]:
    """Locks the folder that `out=` names. The lock lies inside, since the folder above may be read-only."""
    if out.is_file():
        raise UserError(f"out={out} is a file. Name a folder.")
    return locked(out / ".out.lock", _output_refusal(out))


def _output_refusal(out: Path) -> str:
    return f"out={out} is being written by another command. Wait for that, or name another."


def _acquire(file: Path) -> BaseFileLock | None:
    lock = FileLock(file)
    deadline = monotonic() + WAIT_SECONDS
    while monotonic() < deadline:
        if _try_once(lock, file):
            return lock
        sleep(POLL_SECONDS)
    return lock if _try_once(lock, file) else None


def _try_once(lock: BaseFileLock, file: Path) -> bool:
    before = _inode(file)
    try:
        lock.acquire(blocking=False)
    except Timeout:
        return False
    after = _inode(file)
    # Its holder may just have removed the file, and a lock on a removed file keeps nobody out.
    if after is None or before not in (None, after):
        lock.release()
    return lock.is_locked


def _inode(file: Path) -> int | None:
    try:
        return file.stat().st_ino
    except FileNotFoundError:
        return None
