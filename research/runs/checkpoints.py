"""A run's `checkpoints/`: the two latest, named by their step, and the best."""

import errno
from collections.abc import Callable, Collection, Mapping
from pathlib import Path
from typing import Any

from research.contract import State
from research.errors import RunError, UserError, warn
from research.runs.archive import parts_in, read_archive, write_archive
from research.runs.files import named_like, remove_unless_open
from research.runs.migration import FORMAT, parts_stored_in, upgraded_checkpoint

# The parts that playing a policy needs. The latest checkpoints also hold what training needs.
PLAYING = ("steps", "policy", "wrappers")
RANKED = (*PLAYING, "ranking")
RESUMING = (*PLAYING, "backend", "masks", "learner", "opponents", "callbacks", "marks")
KEPT = 2


class Checkpoints:
    def __init__(self, folder: Path, read_config: Callable[[], Mapping[str, Any]]) -> None:
        """Only a checkpoint of an earlier format needs its run's config."""
        self._read_config = read_config
        self.folder = folder
        self.best = folder / "best.npz"

    def newest_first(self) -> list[Path]:
        """Only those that a run has named. A copy under any other name is neither read nor removed."""
        paths = named_like(self.folder, r"step-\d{13}\.npz")
        return [path for path in reversed(paths) if path.is_file() and not _is_renamed(path)]

    def save_latest(self, parts: State) -> None:
        path = self.folder / _name_at(parts["steps"])
        write_archive(path, {"format": FORMAT, **parts})
        # A file beyond this step is a damaged one that the run fell back from.
        paths = self.newest_first()
        kept = [other for other in paths if other <= path][:KEPT]
        for other in set(paths) - set(kept):
            remove_unless_open(other)

    def save_best(self, parts: State) -> None:
        write_archive(self.best, {"format": FORMAT, **parts})

    def set_best_aside(self, steps: int) -> Path:
        """Keeps the best checkpoint under another name, when it is about to lose its place."""
        return self.best.replace(self.folder / f"earlier-best-{steps:013d}.npz")

    def upgrade_best(self) -> None:
        """Its ranking may depend on the config, so this comes before a resumed run rewrites that."""
        best = self.read_if_whole(self.best, RANKED) if self.best.exists() else None
        if best is not None and "format" not in parts_in(self.best):
            self.save_best(best)

    def latest_is_whole(self) -> bool:
        return any(self.read_if_whole(path, PLAYING) for path in self.newest_first()[:1])

    def load_latest(self, parts: Collection[str]) -> State:
        """The newest checkpoint that is whole."""
        paths = self.newest_first()
        for index, path in enumerate(paths):
            if (loaded := self.read_if_whole(path, parts)) is not None:
                if index:
                    warn(f"{paths[0]} is damaged. Using the checkpoint before it, {path.name}.")
                return loaded
        if paths:
            raise UserError(f"Every latest checkpoint in {self.folder} is damaged. Restore one from a copy.")
        raise UserError(f"{self.folder} holds no checkpoint yet. Train first.")

    def load_best(self, parts: Collection[str]) -> State | None:
        """None if there is none yet, or if it is damaged."""
        if not self.best.exists():
            return None
        if (loaded := self.read_if_whole(self.best, parts)) is None:
            warn(f"{self.best} is damaged, so the best is chosen anew from here on.")
        return loaded

    def read_if_whole(self, path: Path, parts: Collection[str]) -> State | None:
        try:
            has_format = "format" in parts_in(path)
            stored_format = read_archive(path, ["format"])["format"] if has_format else 1
            loaded = read_archive(path, parts_stored_in(stored_format, parts))
        except Exception as error:  # Damage raises nearly anything, depending on the byte that it hit.
            _require_damage(path, error)
            return None
        if stored_format > FORMAT:
            raise UserError(
                f"{path} has format {stored_format}, from a newer Game RL Lab. Upgrade to open it."
            )
        if stored_format < FORMAT:
            loaded = upgraded_checkpoint(loaded, self._read_config())
        return {part: loaded[part] for part in parts}


def _name_at(steps: int) -> str:
    return f"step-{steps:013d}.npz"


def _is_renamed(path: Path) -> bool:
    """Whether it holds another step than its name says."""
    try:
        return path.name != _name_at(int(read_archive(path, ["steps"])["steps"]))
    except Exception as error:
        _require_damage(path, error)  # Whoever loads it reports that.
        return False


def _require_damage(path: Path, error: Exception) -> None:
    """Raises unless `error` shows that the file is damaged or gone. One that was not read may be whole."""
    if isinstance(error, MemoryError):
        raise error
    # zipfile reports an error of the system as a bad zip, and a damaged offset gives EINVAL.
    for cause in (error, error.__context__):
        if isinstance(cause, OSError) and cause.errno not in (None, errno.EINVAL, errno.ENOENT):
            raise RunError(f"{path} cannot be read: {cause.strerror}. Try again once it can.") from error
