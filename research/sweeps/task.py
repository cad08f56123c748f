"""What Hydra's launcher calls for each job, in this process, in a worker or on a Slurm node."""

import os
import signal
import sys
import time
from contextlib import closing, suppress
from dataclasses import dataclass
from functools import cache
from pathlib import Path
from threading import Thread
from typing import Any

import psutil
from hydra.core.hydra_config import HydraConfig

from research.config.hydra_callbacks import JobEndedError
from research.processes import is_alive
from research.sweeps.job import Job, JobProcess

POLL_SECONDS = 0.2


@dataclass(frozen=True)
class Task:
    # Its presence asks all jobs to stop, wherever they run.
    stop_file: Path
    # The process that started the sweep, or None if jobs are meant to outlast it.
    owner: int | None

    def __call__(self, cfg: Any) -> None:
        if self.stop_file.exists():
            raise JobEndedError("not started")
        if self.owner is not None and self.owner != os.getpid():
            _serve(self.owner)
        job = Job(Path(HydraConfig.get().runtime.output_dir))
        warnings: list[tuple] = []
        requeue: Any = None
        if self.owner is None:
            # This is how Slurm warns of the time limit. Submitit's handler requeues the job, so it must wait.
            requeue = signal.signal(signal.SIGUSR2, lambda *given: warnings.append(given))
        with closing(JobProcess(job)) as process:
            while not (process.has_ended(POLL_SECONDS) or warnings or self.stop_file.exists()):
                pass
        status, reason = job.outcome()
        if requeue and status not in ("finished", "failed"):
            if warnings:
                requeue(*warnings[0])
            # It was pre-empted, and Slurm will run it again. A result would end the wait for it.
            sys.exit(128 + signal.SIGTERM)
        if status != "finished":
            raise JobEndedError(reason or status)


@cache
def _serve(owner: int) -> None:
    """Makes a launcher's worker leave Ctrl-C to the sweep, and end with it."""
    signal.signal(signal.SIGINT, signal.SIG_IGN)

    def end_with_sweep() -> None:
        with suppress(psutil.NoSuchProcess):
            sweep = [psutil.Process(owner), psutil.Process(os.getppid())]
            while all(map(is_alive, sweep)):
                time.sleep(POLL_SECONDS)
        os._exit(1)

    Thread(target=end_with_sweep, daemon=True).start()
