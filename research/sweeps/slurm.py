"""Follows a sweep's jobs in Slurm's queue. Submitit asks only `sacct`, and without it would wait for ever."""

import os
import shutil
import subprocess
from collections.abc import Callable
from concurrent.futures import Future, wait
from hashlib import sha256
from pathlib import Path
from threading import Thread
from time import monotonic, sleep

from research.core.errors import UserError
from research.training.signals import StopRequest

COMMAND_SECONDS = 120
SUBMIT_SECONDS = 300
LONGEST_POLL_SECONDS = 30


class Queue:
    """The jobs of one sweep in Slurm's queue."""

    def __init__(self, sweep_directory: Path) -> None:
        # Its jobs have this name, by which a repeated command finds them too.
        self.name = f"{sweep_directory.name}-{sha256(os.fsencode(sweep_directory)).hexdigest()[:8]}"
        self.name = "".join(sign if sign.isalnum() else "-" for sign in self.name)
        if missing := [tool for tool in ("sbatch", "squeue", "srun") if not shutil.which(tool)]:
            raise UserError(
                f"There is no Slurm here: {missing[0]} is not in PATH. Run this on a login node, "
                "or use hydra/launcher=joblib."
            )
        if (count := self._count()) is None:
            raise UserError(
                "Slurm's controller does not answer squeue. Try that by hand, or use hydra/launcher=joblib."
            )
        if count:
            raise UserError(
                f"This sweep still has jobs in the queue. Wait for them, or run: scancel --name={self.name}"
            )

    def follow(self, launch: Callable[[], object], stop: StopRequest) -> None:
        """Calls `launch`, and returns once none of its jobs is queued or running."""
        launched: Future = Future()

        def run() -> None:
            try:
                launched.set_result(launch())
            except Exception as error:
                launched.set_exception(error)

        # Not an executor's thread, which would have to end before this process can.
        Thread(target=run, daemon=True).start()
        started = monotonic()
        next_poll = 0.0
        seen = False
        while True:
            sleep(0.5)
            if monotonic() < next_poll and not (stop or (launched.done() and not launched.exception())):
                continue
            ended = launched.done()
            count = self._count()
            next_poll = monotonic() + min(LONGEST_POLL_SECONDS, 1 + (monotonic() - started) / 20)
            seen |= bool(count)
            if count == 0 and (seen or ended or monotonic() - started > SUBMIT_SECONDS):
                break
            if stop and count:
                self._ask("scancel")  # They save on its SIGTERM.
        if not seen and wait([launched], 0).done:
            launched.result()

    def _count(self) -> int | None:
        """How many of the jobs are queued or running, or None if the controller does not answer."""
        listing = self._ask("squeue", "--noheader", "--format=%i")
        return None if listing is None else len(listing.split())

    def _ask(self, *command: str) -> str | None:
        try:
            return subprocess.run(
                [*command, f"--name={self.name}"],
                capture_output=True,
                text=True,
                timeout=COMMAND_SECONDS,
                check=True,
            ).stdout
        except subprocess.SubprocessError:
            return None
