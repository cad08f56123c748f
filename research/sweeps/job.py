"""One run of a sweep or a search. It trains in a process of its own, so that no crash reaches the others."""

import json
import os
import signal
import subprocess
import sys
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import yaml

from research.config.parse import MAX_DEFAULT_THREADS
from research.errors import INTERRUPTED
from research.processes import DETACHED
from research.runs.directory import RunDirectory
from research.runs.files import write_text
from research.training.request import Request

# For a job that was asked to stop: an update to finish, and a checkpoint to write.
STOP_SECONDS = 300
_ERROR = "Error: "
# It begins each attempt's part of the log, since Slurm may run a job several times.
_ATTEMPT = "--- The job starts.\n"
_THREAD_VARIABLES = ("OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS", "MKL_NUM_THREADS", "NUMBA_NUM_THREADS")


def with_cores(values: dict[str, Any], cores: int, run: RunDirectory) -> dict[str, Any]:
    """The config of a job that has this many cores. Threads that it sets, or has begun with, stay."""
    train, vec = values["train"], values["vec"]
    begun_with = run.read_config()["train"]["threads"] if run.exists() else None
    train = {**train, "threads": train.get("threads") or begun_with or min(cores, MAX_DEFAULT_THREADS)}
    return {
        **values,
        "train": train,
        "vec": {**vec, "threads": vec["threads"] or cores} if "threads" in vec else vec,
    }


@dataclass(frozen=True)
class Job:
    directory: Path

    @property
    def plan(self) -> Path:
        return RunDirectory(self.directory).logs / "job.json"

    @property
    def log(self) -> Path:
        return RunDirectory(self.directory).logs / "job.log"

    def prepare(self, request: Request, cores: int, label: str) -> None:
        """Leaves the checked config where the job will find it, however long it waits in a queue."""
        self.plan.parent.mkdir(parents=True, exist_ok=True)
        # JSON would turn a key such as 2024 into text.
        values = yaml.safe_dump(request.values, sort_keys=False)
        plan = {"values": values, "typed": request.typed, "words": request.words}
        write_text(self.plan, json.dumps({"request": plan, "cores": cores, "label": label}))
        self.log.write_bytes(b"")

    def read_plan(self) -> dict[str, Any]:
        return json.loads(self.plan.read_bytes())

    def read_request(self) -> Request:
        plan = self.read_plan()["request"]
        return Request(yaml.safe_load(plan["values"]), plan["typed"], plan["words"], self.directory)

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
    """The job saves and ends when its input is closed, which also happens if this process dies."""

    def __init__(self, job: Job, *, quiet: bool = False) -> None:
        plan = job.read_plan()
        self._job, self._label, self._unshown = job, plan["label"], b""
        self._quiet = quiet
        threads = dict.fromkeys(_THREAD_VARIABLES, str(plan["cores"]))
        with job.log.open("ab") as log:
            log.write(_ATTEMPT.encode())
            log.flush()
            self._output = job.log.open("rb")
            self._output.seek(0, os.SEEK_END)
            self._process = subprocess.Popen(
                [sys.executable, "-u", "-m", "research.sweeps.worker", str(job.directory)],
                stdin=subprocess.PIPE,
                stdout=log,
                stderr=subprocess.STDOUT,
                env=os.environ | threads | {"PYTHONIOENCODING": "utf-8"},
                **DETACHED,
            )

    def has_ended(self, seconds: float = 0) -> bool:
        with suppress(subprocess.TimeoutExpired):
            self._process.wait(seconds)
        *lines, self._unshown = (self._unshown + self._output.read()).split(b"\n")
        for line in () if self._quiet else lines:
            print(f"[{self._label}] {line.decode(errors='replace').rstrip()}", flush=True)
        return self._process.returncode is not None

    def ask_to_stop(self) -> None:
        assert self._process.stdin is not None
        self._process.stdin.close()

    def close(self) -> None:
        """Stops the job if need be, and records a death that it could not record itself."""
        self.ask_to_stop()
        try:
            self.has_ended(STOP_SECONDS)
        finally:
            self._process.kill()
            code = self._process.wait(STOP_SECONDS)
            self._output.close()
        # A job that Slurm stops while Python is still starting ends by the signal itself.
        if code in (0, INTERRUPTED, -signal.SIGTERM):
            return
        lines = self._job.latest_output() or [f"It ended with exit code {code}."]
        if code < 0:
            self._record_death(f"It was killed by signal {-code}.")
        elif not any(line.startswith(_ERROR) for line in lines):
            self._record_death(lines[-1])

    def _record_death(self, error: str) -> None:
        with self._job.log.open("a", encoding="utf-8") as log:
            print(f"\n{_ERROR}{error}", file=log)
        if (run := RunDirectory(self._job.directory)).read_summary().get("status") == "running":
            run.end("failed", error=error)
