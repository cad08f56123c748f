"""A run's `checkpoints/`: the two latest, the best, and the policies that were kept along the way.

A checkpoint is a zip of JSON and `.npy` members, so reading one runs no code, and its checksums reveal
damage. Each top-level part is a member `PART.json`. In that, `{"$array": NAME}` stands for the member `NAME`,
`{"$tuple": [...]}` for a tuple, and `{"$items": [[KEY, VALUE], ...]}` for a dict with other keys than names.
"""

import errno
import json
from collections.abc import Callable, Collection, Iterable, Iterator, Mapping
from dataclasses import dataclass
from itertools import count, pairwise
from math import prod
from pathlib import Path
from typing import Any
from zipfile import ZipFile

import numpy as np
from numpy.lib.format import read_array, read_array_header_1_0, read_magic, write_array

from research.core.contract import State
from research.core.errors import RunError, UserError, warn
from research.core.rows import Array
from research.runs.migration import FORMAT, parts_stored_in, upgraded_checkpoint
from research.system.files import named_like, remove_unless_open, replacing

_REPLAY_KEYS = ("replay", "arrays")
_BLOCK_BYTES = 2**24
# The parts that playing a policy needs. The latest checkpoints also hold what training needs.
PLAYING = ("steps", "policy", "wrappers")
RANKED = (*PLAYING, "ranking")
RESUMING = (*PLAYING, "backend", "masks", "learner", "opponents", "callbacks", "marks")
N_LATEST = 2
MOST_LISTED = 30


def write_archive(path: Path, parts: State) -> None:
    numbers = count()

    def encode(value: Any, where: str) -> Any:
        if isinstance(value, np.ndarray | np.generic) and value.dtype != object:
            name = f"{next(numbers)}.npy"
            with archive.open(name, "w", force_zip64=True) as member:
                write_array(member, np.asarray(value), allow_pickle=False)
            return {"$array": name}
        if isinstance(value, dict):
            items = {key: encode(item, f"{where}.{key}") for key, item in value.items()}
            named = all(isinstance(key, str) and not key.startswith("$") for key in items)
            return items if named else {"$items": [[encode(key, where), item] for key, item in items.items()]}
        if isinstance(value, list | tuple):
            rows = [encode(item, where) for item in value]
            return rows if isinstance(value, list) else {"$tuple": rows}
        if value is None or isinstance(value, bool | int | float | str):
            return value
        raise RunError(
            f"{where} is a {type(value).__name__}. A checkpoint holds only arrays and JSON values."
        )

    with replacing(path) as file, ZipFile(file, "w") as archive:
        for part, value in parts.items():
            archive.writestr(f"{part}.json", json.dumps(encode(value, part)))


@dataclass(frozen=True)
class StoredArray:
    """An array that is still in its file."""

    path: Path
    member: str


def read_archive(path: Path, parts: Iterable[str]) -> State:
    """Reads parts of a checkpoint. A large replay buffer is checked, and is left there for `blocks_of`."""

    def decode(node: Any, keys: tuple[Any, ...]) -> Any:
        if isinstance(node, list):
            return [decode(item, keys) for item in node]
        if not isinstance(node, dict):
            return node
        if "$array" in node:
            return read_member(node["$array"], in_replay=_REPLAY_KEYS in pairwise(keys))
        if "$tuple" in node:
            return tuple(decode(node["$tuple"], keys))
        items = node["$items"] if "$items" in node else node.items()
        return {decode(key, keys): decode(item, (*keys, key)) for key, item in items}

    def read_member(name: str, *, in_replay: bool) -> Array | StoredArray:
        with archive.open(name) as member:
            if in_replay and archive.getinfo(name).file_size > _BLOCK_BYTES:
                while member.read(_BLOCK_BYTES):
                    pass
                return StoredArray(path, name)
            array = read_array(member, allow_pickle=False)
            if member.read(1):  # The checksum is only compared at a member's end.
                raise ValueError(f"{name} is longer than its header says")
        return array

    with ZipFile(path) as archive:
        return {part: decode(json.loads(archive.read(f"{part}.json")), ()) for part in parts}


def blocks_of(array: Array | StoredArray) -> Iterator[tuple[slice, Array]]:
    """An array's rows with their places, a few at a time, so that a copy never holds it twice."""
    if isinstance(array, np.ndarray):
        yield slice(len(array)), array
        return
    with ZipFile(array.path) as archive, archive.open(array.member) as member:
        read_magic(member)
        (n_rows, *row_shape), _, dtype = read_array_header_1_0(member)
        row_bytes = prod(row_shape) * dtype.itemsize
        step = max(1, _BLOCK_BYTES // row_bytes)
        for first in range(0, n_rows, step):
            block = np.frombuffer(member.read(step * row_bytes), dtype).reshape(-1, *row_shape)
            yield slice(first, first + len(block)), block


def parts_in(path: Path) -> list[str]:
    with ZipFile(path) as archive:
        return [name.removesuffix(".json") for name in archive.namelist() if name.endswith(".json")]


class Checkpoints:
    def __init__(self, folder: Path, read_config: Callable[[], Mapping[str, Any]]) -> None:
        """Only a checkpoint of an earlier format needs its run's config."""
        self._read_config = read_config
        self.folder = folder
        self.best = folder / "best.npz"

    def newest_first(self) -> list[Path]:
        """The latest checkpoints. A copy under any other name is neither read nor removed."""
        paths = named_like(self.folder, r"step-\d{13}\.npz")
        return [path for path in reversed(paths) if path.is_file() and not _is_renamed(path)]

    def save_latest(self, parts: State) -> None:
        path = self.folder / _name_at(parts["steps"])
        write_archive(path, {"format": FORMAT, **parts})
        # A file beyond this step is a damaged one that the run fell back from.
        paths = self.newest_first()
        staying = [other for other in paths if other <= path][:N_LATEST]
        for other in set(paths) - set(staying):
            remove_unless_open(other)

    def kept(self) -> dict[int, Path]:
        """The policies that were kept along the way, by their step, from the earliest."""
        paths = named_like(self.folder, r"kept-\d{13}\.npz")
        return {_step_in_name(path): path for path in paths if path.is_file()}

    def steps(self) -> list[int]:
        """The steps of the kept policies that came before the latest checkpoint, and then its own."""
        latest = [_step_in_name(path) for path in self.newest_first()[:1]]
        return [steps for steps in self.kept() if [steps] < latest] + latest

    def keep(self, parts: State, previous_steps: int, seconds: float) -> None:
        """Keeps a policy for good. `previous_steps` is where training stood one update earlier."""
        marks = {"previous_steps": previous_steps, "seconds": seconds}
        path = self.folder / f"kept-{parts['steps']:013d}.npz"
        write_archive(path, {"format": FORMAT, **parts, "marks": marks})

    def at_step(self, step: int) -> Path:
        """The checkpoint of that step. Steps come a rollout at a time, so it may be of the rollout's end."""
        kept = self.kept()
        latest = {_step_in_name(path): path for path in self.newest_first()}
        if path := kept.get(step) or latest.get(step):
            return path
        following = next((path for steps, path in kept.items() if steps > step), None)
        found = following and self.read_if_whole(following, ["marks"])
        if following and found and found["marks"]["previous_steps"] < step:
            return following
        if self.read_if_whole(self.best, ["steps"]) == {"steps": step}:
            return self.best
        steps = self.steps()
        nearest = sorted(sorted(steps, key=lambda other: abs(other - step))[:MOST_LISTED])
        others = f"{' Among its steps' if len(steps) > MOST_LISTED else ' Its steps'} are {nearest}."
        raise UserError(f"checkpoint={step} is not in {self.folder}.{others if steps else ''}")

    def save_best(self, parts: State) -> None:
        write_archive(self.best, {"format": FORMAT, **parts})

    def set_best_aside(self, steps: int) -> Path:
        """Keeps the best checkpoint under another name, when it is about to lose its place."""
        return self.best.replace(self.folder / f"earlier-best-{steps:013d}.npz")

    def upgrade_best(self) -> None:
        """Stores the best checkpoint in the present format, before a resumed run rewrites its config."""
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
        """The best checkpoint, or None if there is none yet or it is damaged."""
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


def _step_in_name(path: Path) -> int:
    return int(path.stem.partition("-")[2])


def _is_renamed(path: Path) -> bool:
    """Whether a checkpoint holds another step than its name says."""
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
