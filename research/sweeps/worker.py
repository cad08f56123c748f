"""The process of one job: python -m research.sweeps.worker DIRECTORY"""

import os
import signal
import sys
import time
from pathlib import Path
from threading import Thread

from research.core.errors import INTERRUPTED, reported_briefly
from research.sweeps.job import STOP_SECONDS, Job


def _take_input() -> int:
    """Moves the standard input to another descriptor.

    On Windows, a library that looks at the standard input while it loads would wait for a pending read.
    """
    descriptor = os.dup(0)
    with Path(os.devnull).open("rb") as null:
        os.dup2(null.fileno(), 0)
    return descriptor


def _stop_when_input_ends(descriptor: int) -> None:
    os.read(descriptor, 1)
    signal.raise_signal(signal.SIGTERM)  # On Windows, `os.kill` would call no handler.
    time.sleep(STOP_SECONDS)
    os._exit(1)


def main() -> None:
    if hasattr(signal, "SIGUSR2"):
        # Slurm warns every process of its time limit. The launcher's answers, and games inherit this.
        signal.signal(signal.SIGUSR2, signal.SIG_IGN)
    # Until training takes the signal over, there is nothing to save.
    signal.signal(signal.SIGTERM, lambda *_: os._exit(INTERRUPTED))
    Thread(target=_stop_when_input_ends, args=(_take_input(),), daemon=True).start()
    Job(Path(sys.argv[1])).read_request().train()


if __name__ == "__main__":
    with reported_briefly():
        main()
