"""A run's `checkpoints/`: the two latest, named by their step, and the best."""

from collections.abc import Collection
from pathlib import Path

from research.contract import State
from research.errors import UserError, warn
from research.runs.archive import read_archive, write_archive

# The parts that playing a policy needs. The latest checkpoints also hold what training needs.
PLAYING = ("steps", "policy", "wrappers")
KEPT = 2


class Checkpoints:
    def __init__(self, folder: Path) -> None:
        self.folder = folder
        self.best = folder / "best.npz"

    def newest_first(self) -> list[Path]:
        return sorted(self.folder.glob("step-*.npz"), reverse=True)

    def save_latest(self, parts: State) -> None:
        path = self.folder / f"step-{parts['steps']:013d}.npz"
        write_archive(path, parts)
        # A file beyond this step is a damaged one that the run fell back from.
        kept = [other for other in self.newest_first() if other <= path][:KEPT]
        for other in set(self.newest_first()) - set(kept):
            other.unlink()

    def save_best(self, parts: State) -> None:
        write_archive(self.best, parts)

    def latest_is_whole(self) -> bool:
        return any(read_if_whole(path, PLAYING) for path in self.newest_first()[:1])

    def load_latest(self, parts: Collection[str]) -> State:
        """The newest checkpoint that is whole."""
        paths = self.newest_first()
        for index, path in enumerate(paths):
            if (loaded := read_if_whole(path, parts)) is not None:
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
        if (loaded := read_if_whole(self.best, parts)) is None:
            warn(f"{self.best} is damaged.")
        return loaded


def read_if_whole(path: Path, parts: Collection[str]) -> State | None:
    try:
        return read_archive(path, parts)
    except (MemoryError, PermissionError):
        raise
    except Exception:  # Damage raises nearly anything, depending on the byte that it hit.
        return None
