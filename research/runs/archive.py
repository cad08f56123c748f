"""The checkpoint file: a zip of JSON and `.npy` members. Reading one runs no code.

Each top-level part is a member `PART.json`, in which `{"$array": NAME}` stands for the member `NAME`,
`{"$tuple": [...]}` for a tuple, and `{"$items": [[KEY, VALUE], ...]}` for a dict with other keys than names.
The zip's checksums reveal damage.
"""

import json
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from itertools import count, pairwise
from math import prod
from pathlib import Path
from typing import Any
from zipfile import ZipFile

import numpy as np
from numpy.lib.format import read_array, read_array_header_1_0, read_magic, write_array

from research.contract import State
from research.errors import RunError
from research.rows import Array
from research.runs.files import replacing

_REPLAY_KEYS = ("replay", "arrays")
_BLOCK_BYTES = 2**24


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
    """A large replay buffer's arrays are checked, and stay in the file for `blocks_of`."""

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
