"""The process of one job: python -m research.sweeps.worker DIRECTORY PARENT_ID"""

import os
import signal
import sys
import time
from contextlib import suppress
from pathlib import Path
from threading import Thread

import psutil

from research.core.errors import INTERRUPTED, reported_briefly
from research.sweeps.job import POLL_SECONDS, STOP_SECONDS, Job
from research.system.processes import is_alive


def _stop_when_due(job: Job, parent_id: int) -> None:
    """Stops training once the job is asked to, or has lost the process that started it."""
    with suppress(psutil.NoSuchProcess):
        parent = psutil.Process(parent_id)
        while is_alive(parent) and not job.stop_file.exists():
            time.sleep(POLL_SECONDS)
    signal.raise_signal(signal.SIGTERM)  # On Windows, `os.kill` would call no handler.
    time.sleep(STOP_SECONDS)
    os._exit(1)


def main() -> None:
    directory, parent_id = sys.argv[1:]
    job = Job(Path(directory))
    if hasattr(signal, "SIGUSR2"):
        # Slurm warns every process of its time limit. The launcher's answers, and games inherit this.
        signal.signal(signal.SIGUSR2, signal.SIG_IGN)
    # Until training takes the signal over, there is nothing to save.
    signal.signal(signal.SIGTERM, lambda *_: os._exit(INTERRUPTED))
    Thread(target=_stop_when_due, args=(job, int(parent_id)), daemon=True).start()
    job.read_request().train()


if __name__ == "__main__":
    with reported_briefly():
        main()
