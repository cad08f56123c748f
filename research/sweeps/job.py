"""One run of a sweep or a search. It trains in a process of its own, so that no crash reaches the others."""

import json
import os
import signal
import subprocess
import sys
import time
from collections.abc import Iterator
from contextlib import closing, contextmanager, suppress
from dataclasses import dataclass
from functools import cache
from pathlib import Path
from threading import Thread
from typing import Any

import psutil
import yaml
from hydra.core.hydra_config import HydraConfig

from research.config.compose import JobEndedError
from research.config.parse import MAX_DEFAULT_THREADS
from research.core.errors import INTERRUPTED, UserError
from research.runs.directory import RunDirectory
from research.system.files import write_text
from research.system.locks import locked
from research.system.processes import DETACHED, is_alive
from research.training.request import Request

# For a job that was asked to stop: an update to finish, and a checkpoint to write.
STOP_SECONDS = 300
_ERROR = "Error: "
# It begins each attempt's part of the log, since Slurm may run a job several times.
_ATTEMPT = "--- The job starts.\n"
_THREAD_VARIABLES = ("OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS", "MKL_NUM_THREADS", "NUMBA_NUM_THREADS")
POLL_SECONDS = 0.2


def with_cores(values: dict[str, Any], cores: int, run: RunDirectory) -> dict[str, Any]:
    """The config of a job that has this many cores. Threads that it sets, or has begun with, stay."""
    train = values["train"]
    vec = values["vec"]
    begun_with = run.read_config()["train"]["threads"] if run.exists() else None
    train = {**train, "threads": train.get("threads") or begun_with or min(cores, MAX_DEFAULT_THREADS)}
    return {
        **values,
        "train": train,
        "vec": {**vec, "threads": vec["threads"] or cores} if "threads" in vec else vec,
    }


@dataclass(frozen=True)
class Job:
    """The files through which a job gets its config and tells how it ended."""

    directory: Path

    @property
    def plan(self) -> Path:
        return RunDirectory(self.directory).logs / "job.json"

    @property
    def log(self) -> Path:
        return RunDirectory(self.directory).logs / "job.log"

    @property
    def stop_file(self) -> Path:
        return RunDirectory(self.directory).logs / "job.stop"

    def prepare(self, request: Request, cores: int, label: str) -> None:
        """Leaves the checked config where the job will find it, however long it waits in a queue."""
        self.plan.parent.mkdir(parents=True, exist_ok=True)
        # JSON would turn a key such as 2024 into text.
        values = yaml.safe_dump(request.values, sort_keys=False)
        plan = {"values": values, "typed": request.typed, "arguments": request.arguments}
        write_text(self.plan, json.dumps({"request": plan, "cores": cores, "label": label}))
        self.log.write_bytes(b"")

    def read_plan(self) -> dict[str, Any]:
        return json.loads(self.plan.read_bytes())

    def read_request(self) -> Request:
        plan = self.read_plan()["request"]
        return Request(yaml.safe_load(plan["values"]), plan["typed"], plan["arguments"], self.directory)

    def latest_output(self) -> list[str]:
        return self.log.read_text("utf-8", "replace").rpartition(_ATTEMPT)[2].strip().splitlines()

    def outcome(self) -> tuple[str, str]:
        """How its latest attempt ended, and the reason if it failed."""
        status = RunDirectory(self.directory).read_summary().get("status")
        lines = self.latest_output()
        if errors := [line.removeprefix(_ERROR) for line in lines if line.startswith(_ERROR)]:
            return "failed", errors[-1]
        if not lines:
            return "not started", ""
        return ("failed", "It was killed.") if status == "running" else (status or "interrupted", "")


class JobProcess:
    """The process that trains a job. It saves and ends when it is asked to, or when this process dies.

    One that is `interactive` reads this process's input and has its prompts shown, so a debugger works in it.
    """

    def __init__(self, job: Job, *, quiet: bool = False, interactive: bool = False) -> None:
        plan = job.read_plan()
        self._job = job
        self._label = plan["label"]
        self._unshown = b""
        self._quiet = quiet
        self._interactive = interactive
        self._is_mid_line = False
        job.stop_file.unlink(missing_ok=True)
        threads = dict.fromkeys(_THREAD_VARIABLES, str(plan["cores"]))
        with job.log.open("ab") as log:
            log.write(_ATTEMPT.encode())
            log.flush()
            self._output = job.log.open("rb")
            self._output.seek(0, os.SEEK_END)
            self._process = subprocess.Popen(
                [sys.executable, "-u", "-m", "research.sweeps.worker", str(job.directory), str(os.getpid())],
                stdin=None if interactive else subprocess.DEVNULL,
                stdout=log,
                stderr=subprocess.STDOUT,
                env=os.environ | threads | {"PYTHONIOENCODING": "utf-8"},
                **DETACHED,
            )

    def has_ended(self, seconds: float = 0) -> bool:
        with suppress(subprocess.TimeoutExpired):
            self._process.wait(seconds)
        if not self._quiet:
            self._show_output()
        return self._process.returncode is not None

    def ask_to_stop(self) -> None:
        if self._process.poll() is None:
            self._job.stop_file.touch()

    def close(self) -> None:
        """Stops the job if need be, and records a death that it could not record itself."""
        self.ask_to_stop()
        try:
            self.has_ended(STOP_SECONDS)
        finally:
            self._process.kill()
            code = self._process.wait(STOP_SECONDS)
            self._output.close()
            self._job.stop_file.unlink(missing_ok=True)
        # A job that Slurm stops while Python is still starting ends by the signal itself.
        if code in (0, INTERRUPTED, -signal.SIGTERM):
            return
        lines = self._job.latest_output() or [f"It ended with exit code {code}."]
        if code < 0:
            self._record_death(f"It was killed by signal {-code}.")
        elif not any(line.startswith(_ERROR) for line in lines):
            self._record_death(lines[-1])

    def _show_output(self) -> None:
        *lines, self._unshown = (self._unshown + self._output.read()).split(b"\n")
        for line in lines:
            self._show(line.rstrip(), end="\n")
        if self._interactive and self._unshown:
            self._show(self._unshown, end="")
            self._unshown = b""

    def _show(self, text: bytes, end: str) -> None:
        label = "" if self._is_mid_line else f"[{self._label}] "
        print(label + text.decode(errors="replace"), end=end, flush=True)
        self._is_mid_line = not end

    def _record_death(self, error: str) -> None:
        with self._job.log.open("a", encoding="utf-8") as log:
            print(f"\n{_ERROR}{error}", file=log)
        if (run := RunDirectory(self._job.directory)).read_summary().get("status") == "running":
            run.end("failed", error=error)


@dataclass(frozen=True)
class Task:
    """What Hydra's launcher calls for each job: in this process, in a worker or on a Slurm node."""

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
        with closing(JobProcess(job, interactive=self.owner == os.getpid())) as process:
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


@contextmanager
def sweep_locked(directory: Path) -> Iterator[None]:
    """Locks the folder of a sweep or a search. Each job also locks its run."""
    run = RunDirectory(directory)
    if directory.is_file() or run.exists() or run.is_live():
        raise UserError(f"hydra.sweep.dir={directory} is a file or a single run. Name another folder.")
    refusal = (
        f"{directory} is in use by a live sweep or search. Stop that, or choose another hydra.sweep.dir."
    )
    with locked(directory / ".sweep.lock", refusal):
        yield
