"""The process of one job: python -m research.sweeps.worker DIRECTORY"""

import os
import signal
import sys
import time
from pathlib import Path
from threading import Thread

from research.errors import reported_briefly
from research.sweeps.job import STOP_SECONDS, Job


def _stop_when_input_ends() -> None:
    os.read(0, 1)
    os.kill(os.getpid(), signal.SIGTERM)
    time.sleep(STOP_SECONDS)
    os._exit(1)


def main() -> None:
    if hasattr(signal, "SIGUSR2"):
        # Slurm warns every process of its time limit. The launcher's answers, and games inherit this.
        signal.signal(signal.SIGUSR2, signal.SIG_IGN)
    Thread(target=_stop_when_input_ends, daemon=True).start()
    Job(Path(sys.argv[1])).read_request().train()


if __name__ == "__main__":
    with reported_briefly():
        main()
