"""Trains a generator for the page, in a process of its own that never outlives the page's."""

import shutil
import sys
from collections.abc import Mapping
from pathlib import Path
from time import monotonic
from typing import Any

from research.backends.shared.engines.process import GameLog, GameProcess
from research.config.overrides import quoted
from research.runs.directory import RunDirectory
from research.runs.metrics import read_rows
from research.system.files import write_text

# A training gets this long for loading and compiling, and for saving once it is asked to stop.
START_SECONDS = 900
STOP_SECONDS = 10
POLL_SECONDS = 0.1
# One thread leaves the other cores to the page.
OVERRIDES = (
    "+experiment=my_game",
    "logger=none",
    "train.threads=1",
    "train.keep_every=0",
    "train.log_every=1000",
    "eval.every=0",
    "eval.final_episodes=0",
)
_REFUSAL = "Error: "


class Training:
    """A running `research.train` process, which trains on a copy of a game."""

    def __init__(
        self, files: Mapping[str, str], scratch: Path, run: Path, minutes: float, earlier: Path | None
    ) -> None:
        """Writes the game's `files` into `scratch`, and starts from the weights of the run `earlier`."""
        shutil.rmtree(scratch, ignore_errors=True)
        for name, text in files.items():
            (scratch / name).parent.mkdir(parents=True, exist_ok=True)
            write_text(scratch / name, text)
        self.run = RunDirectory(run)
        self.is_stopping = False
        self._game_file = scratch / next(iter(files))
        self._seconds = 60 * minutes
        self._deadline = monotonic() + START_SECONDS + self._seconds
        self._refusal: list[str] = []
        self._log = GameLog(scratch / "training.log", self._read_line)
        command = [sys.executable, "-m", "research.train", *OVERRIDES, f"train.minutes={minutes}"]
        paths = {"env.problem": self._game_file, "hydra.run.dir": run, "init_from": earlier}
        command += [f"{key}={quoted(path)}" for key, path in paths.items() if path]
        self._process = GameProcess(command, self._log, {"PYTHONUTF8": "1"})

    def progress(self) -> dict[str, Any]:
        """How far it is. `share` is None until the first repairs have been tried."""
        row = (read_rows(self.run.metrics)[0] or [{}])[-1]
        seconds = row.get("time/time_elapsed")
        return {
            "share": None if seconds is None else min(seconds / self._seconds, 1),
            "secondsLeft": max(self._seconds - (seconds or 0), 0),
            "steps": row.get("step", 0),
            "success": row.get("rollout/success_rate"),
            "isStopping": self.is_stopping,
        }

    def stop(self) -> None:
        """Asks it to save what it has learned, and to end."""
        if not self.is_stopping:
            self.is_stopping = True
            self._deadline = monotonic() + STOP_SECONDS
            self._process.interrupt()

    def wait(self) -> str | None:
        """Waits for its end, and returns why it failed, if it did."""
        while (code := self._process.exit_code(POLL_SECONDS)) is None and monotonic() < self._deadline:
            pass
        self._process.stop()
        if code == 0 or self.is_stopping:
            return None
        refusal = " ".join(self._refusal).removeprefix(_REFUSAL).removeprefix(f"{self._game_file}: ")
        return refusal or f"The training broke off. {self._log.tail()}"

    def _read_line(self, line: str) -> None:
        if line and (self._refusal or line.startswith(_REFUSAL)):
            self._refusal.append(line)
