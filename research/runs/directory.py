"""A run directory. docs/runs.md describes its files."""

import json
import platform
import re
import subprocess
from collections.abc import Iterator
from contextlib import contextmanager, nullcontext
from importlib.metadata import version
from pathlib import Path
from typing import Any

import yaml
from filelock import FileLock, Timeout

from research.config.output_dirs import moved_to
from research.errors import UserError
from research.paths import user_path
from research.runs.checkpoints import Checkpoints
from research.runs.files import write_json, write_text
from research.runs.migration import FORMAT, upgraded_config
from research.runs.spaces import GameSpaces

PACKAGES = (
    "game-rl-lab",
    "gymnasium",
    "hydra-core",
    "numba",
    "numpy",
    "sb3-contrib",
    "stable-baselines3",
    "torch",
)
# Another command may be holding the lock for a moment, to see whether the run is live.
LOCK_SECONDS = 0.2
RESERVE_BYTES = 64 * 1024


class RunDirectory:
    def __init__(self, path: Path | str) -> None:
        self.path = user_path(path)
        self.checkpoints = Checkpoints(self.path / "checkpoints", self.read_config)
        self.metrics = self.path / "metrics.jsonl"
        self.media = self.path / "media"
        self.logs = self.path / "logs"
        self.code = self.path / "code"
        self._spaces = self.path / "spaces.json"
        self._config = self.path / "config.yaml"
        self._summary = self.path / "summary.json"
        self._lock = self.path / ".lock"
        self._reserve = self.path / ".reserve"

    @classmethod
    def open(cls, path: Path | str, key: str) -> "RunDirectory":
        """The existing run that the option `key` names."""
        run = cls(path)
        if not run.exists():
            inside = max(run.path.glob("*/summary.json"), default=None)
            hint = (
                f"Did you mean {inside.parent}?" if inside else "Give the folder that holds its config.yaml."
            )
            raise UserError(f"{key}={path} is not a run directory. {hint}")
        return run

    def exists(self) -> bool:
        return self._config.is_file()

    def media_path(self, name: str, steps: int, suffix: str) -> Path:
        self.media.mkdir(exist_ok=True)
        return self.media / f"{'-'.join(re.findall(r'[A-Za-z0-9]+', name))}-{steps:013d}{suffix}"

    def read_config(self) -> dict[str, Any]:
        stored = self.read_summary().get("format", FORMAT)
        if stored not in range(1, FORMAT + 1):
            raise UserError(f"{self.path} has format {stored}, from a newer Game RL Lab. Upgrade to open it.")
        try:
            values = yaml.safe_load(self._config.read_bytes())
        except yaml.YAMLError:
            values = None
        if not isinstance(values, dict) or not {"env", "algo"} <= values.keys():
            raise UserError(
                f"{self._config} is damaged, or is not a run's. Restore it, or use another directory."
            )
        return moved_to(upgraded_config(values, stored), self.path.resolve())

    def read_summary(self) -> dict[str, Any]:
        """Empty if the file is missing or damaged, since training writes it anew."""
        try:
            summary = json.loads(self._summary.read_bytes())
        except (FileNotFoundError, ValueError):
            return {}
        return summary if isinstance(summary, dict) else {}

    def read_spaces(self) -> GameSpaces:
        try:
            return GameSpaces.from_json(json.loads(self._spaces.read_bytes()))
        except (FileNotFoundError, ValueError, KeyError, TypeError):
            raise UserError(f"{self._spaces} is missing or damaged. Restore it from a copy.") from None

    def require_same_spaces(self, spaces: GameSpaces) -> None:
        """A game can change between two commands, and the policy would then drive the wrong controls."""
        if self._spaces.exists() and (difference := self.read_spaces().difference(spaces)):
            raise UserError(f"{self.path} was trained on a game {difference}")

    def is_live(self) -> bool:
        """Whether a process is training in it."""
        try:
            with self._locked() if self._lock.exists() else nullcontext():
                return False
        except UserError:
            return True
        except OSError:  # Nothing trains where nothing can be written.
            return False

    def require_available(self) -> None:
        """Refuses a directory that a live run uses, or in which a new run would overwrite files."""
        if self.path.exists() and not self.path.is_dir():
            raise UserError(f"hydra.run.dir={self.path} is a file. Name a folder.")
        if self._lock.exists():
            with self._locked():
                pass
        if not self.exists() and (
            self.metrics.exists() or self._summary.exists() or self.checkpoints.newest_first()
        ):
            raise UserError(f"{self.path} holds results but no config.yaml. Choose another hydra.run.dir.")

    @contextmanager
    def claimed(
        self, values: dict[str, Any], spaces: GameSpaces, arguments: list[str] | None
    ) -> Iterator[None]:
        """Makes this the directory of a live run with the config `values`, which `arguments` ask for."""
        with self._locked():
            self.checkpoints.upgrade_best()
            write_text(self._config, yaml.safe_dump(values, sort_keys=False, allow_unicode=True))
            write_json(self._spaces, spaces.as_json())
            self.checkpoints.folder.mkdir(exist_ok=True)
            self._reserve.write_bytes(bytes(RESERVE_BYTES))
            self.update_summary(
                format=FORMAT, status="running", error=None, scores=None, arguments=arguments, **_provenance()
            )
            yield

    @contextmanager
    def failure_recorded(self) -> Iterator[None]:
        try:
            yield
        except KeyboardInterrupt:
            self.end("interrupted")
            raise
        except BaseException as error:
            self.end("failed", error=f"{type(error).__name__}: {error}")
            raise

    def update_summary(self, **entries: Any) -> None:
        write_json(
            self._summary, {"format": FORMAT, "steps": 0, "seconds": 0.0} | self.read_summary() | entries
        )

    def end(self, status: str, **entries: Any) -> None:
        # This makes room to record the failure when the disk is full.
        self._reserve.unlink(missing_ok=True)
        self.update_summary(status=status, **entries)

    @contextmanager
    def _locked(self) -> Iterator[None]:
        lock = FileLock(self._lock)
        try:
            lock.acquire(timeout=LOCK_SECONDS)
        except Timeout:
            raise UserError(
                f"{self.path} is in use by a live run. Stop that one, or choose another hydra.run.dir."
            ) from None
        try:
            yield
        finally:
            lock.release()


def _provenance() -> dict[str, Any]:
    versions = {"python": platform.python_version(), **{name: version(name) for name in PACKAGES}}
    return {"versions": versions, "git_commit": _git_commit()}


def _git_commit() -> str | None:
    """The commit of the repository that the command was started in."""
    try:
        git = subprocess.run(
            ["git", "rev-parse", "HEAD"], capture_output=True, text=True, timeout=5, check=True
        )
    except (OSError, subprocess.SubprocessError):
        return None
    return git.stdout.strip()
