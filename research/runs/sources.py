"""Where a saved policy comes from: a run, one of its checkpoints, or an SB3 zip."""

from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any

from research.contract import State
from research.errors import UserError
from research.paths import user_path
from research.runs.checkpoints import PLAYING
from research.runs.directory import RunDirectory
from research.runs.paths import located_config
from research.runs.spaces import GameSpaces


@dataclass(frozen=True)
class Source:
    # How to name it in a message, such as `init_from=runs/first`.
    label: str
    # None for a zip.
    run: RunDirectory | None
    # None for a run's latest checkpoint.
    file: Path | None

    @property
    def home(self) -> Path:
        """Where a command writes what it makes of this policy."""
        return Path() if self.run is None else self.run.path

    # A run's files are each read once, so that a loaded policy stays as it is while its run goes on.

    @cached_property
    def values(self) -> dict[str, Any]:
        assert self.run is not None
        return located_config(self.run)

    @cached_property
    def spaces(self) -> GameSpaces:
        assert self.run is not None
        return self.run.read_spaces()

    @cached_property
    def checkpoint(self) -> State:
        assert self.run is not None
        if self.file is None:
            return self.run.checkpoints.load_latest(PLAYING)
        checkpoint = self.run.checkpoints.read_if_whole(self.file, PLAYING)
        if checkpoint is None:
            raise UserError(
                f"{self.label}: {self.file} is missing or damaged. Use the run's latest checkpoint."
            )
        return checkpoint


def find_policy(path: str, key: str, *, trust_zip: bool, best: bool = False) -> Source:
    """`key` is the option that names it. With `best`, a run stands for its best checkpoint."""
    file, label = user_path(path), f"{key}={path}"
    if file.is_file() and file.suffix.lower() == ".zip":
        if not trust_zip:
            raise UserError(
                f"{label} is an SB3 zip, and loading one runs its code. If you trust it, add trust_zip=true."
            )
        return Source(label, None, file)
    if file.is_file() and file.suffix == ".npz":
        return Source(label, RunDirectory.open(file.resolve().parents[1], key), file)
    if file.suffix.lower() in (".zip", ".npz") and not file.exists():
        raise UserError(f"{label}: there is no such file.")
    run = RunDirectory.open(path, key)
    return Source(
        f"checkpoint=best of {path}" if best else label, run, run.checkpoints.best if best else None
    )
