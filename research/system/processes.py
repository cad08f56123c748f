"""What differs between systems in starting and watching a process."""

import atexit
import gc
import io
import os
import signal
import subprocess
import sys
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from functools import cache
from typing import Any

import psutil

_WAIT_POLICY = "OMP_WAIT_POLICY"
# New objects between two collections. Python's default is 700.
_COLLECTION_THRESHOLD = 20_000


# `DETACHED` are the arguments of `Popen` for a process that Ctrl-C in the terminal does not reach.
if sys.platform == "win32":
    DETACHED: dict[str, Any] = {"creationflags": subprocess.CREATE_NEW_PROCESS_GROUP}
    STOP_SIGNALS = (signal.SIGINT, signal.SIGTERM, signal.SIGBREAK)
else:
    DETACHED: dict[str, Any] = {"start_new_session": True}
    STOP_SIGNALS = (signal.SIGINT, signal.SIGTERM)


def is_alive(process: psutil.Process) -> bool:
    with suppress(psutil.NoSuchProcess):
        return process.is_running() and process.status() != psutil.STATUS_ZOMBIE
    return False


@contextmanager
def idle_threads_sleep() -> Iterator[None]:
    """Keeps torch's threads from spinning while they wait, which beside other work can cost 98% of the speed.

    OpenMP reads its settings once, so this counts only if torch is first imported inside.
    """
    if _WAIT_POLICY in os.environ:
        yield
        return
    os.environ[_WAIT_POLICY] = "PASSIVE"
    try:
        yield
    finally:
        os.environ.pop(_WAIT_POLICY, None)


@cache
def collect_garbage_seldom() -> None:
    """Spares this process most of the garbage collector's passes over what torch and Numba have loaded.

    They take a second as those are imported, three as kernels are compiled, and another at exit.
    """
    gc.set_threshold(_COLLECTION_THRESHOLD)
    atexit.register(_skip_last_collections)


def _skip_last_collections() -> None:
    # Those would have closed the files that a user's code has left open.
    for thing in gc.get_objects():
        if type(thing) in (io.TextIOWrapper, io.BufferedWriter, io.BufferedRandom):
            with suppress(OSError, ValueError):
                thing.flush()
    gc.freeze()
