"""The checkpoint file: a zip of JSON and `.npy` members. Reading one runs no code.

Each top-level part is a member `PART.json`, in which `{"$array": NAME}` stands for the member `NAME`,
`{"$tuple": [...]}` for a tuple, and `{"$items": [[KEY, VALUE], ...]}` for a dict with other keys than names.
The zip's checksums reveal damage.
"""

import json
from collections.abc import Iterable
from itertools import count
from pathlib import Path
from typing import Any
from zipfile import ZipFile

import numpy as np
from numpy.lib.format import read_array, write_array

from research.contract import State
from research.errors import RunError
from research.runs.files import replacing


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


def read_archive(path: Path, parts: Iterable[str]) -> State:
    def decode(node: dict[str, Any]) -> Any:
        if "$array" in node:
            with archive.open(node["$array"]) as member:
                array = read_array(member, allow_pickle=False)
                if member.read(1):  # The checksum is only compared at a member's end.
                    raise ValueError(f"{node['$array']} is longer than its header says")
            return array
        if "$tuple" in node:
            return tuple(node["$tuple"])
        return dict(node["$items"]) if "$items" in node else node

    with ZipFile(path) as archive:
        return {part: json.loads(archive.read(f"{part}.json"), object_hook=decode) for part in parts}


def parts_in(path: Path) -> list[str]:
    with ZipFile(path) as archive:
        return [name.removesuffix(".json") for name in archive.namelist() if name.endswith(".json")]
