"""What differs between systems in starting and watching a process."""

import os
import signal
import subprocess
import sys
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from typing import Any

import psutil

_WAIT_POLICY = "OMP_WAIT_POLICY"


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
