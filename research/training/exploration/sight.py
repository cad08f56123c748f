"""Takes from a step what makes a place: parts of the observation, and entries of `info`."""

from collections.abc import Iterator, Mapping
from contextlib import suppress
from typing import Any, NamedTuple
from zlib import crc32

import numpy as np
from gymnasium import spaces

from research.config.schemas.exploration import Exploration
from research.core.entries import entries_account, entry_of
from research.core.errors import UserError, choose
from research.core.rows import WHOLE, Array, Info, Observations, parts_of, require_finite

# Anything with a shorter side is a grid, in which every cell counts.
SMALLEST_PICTURE = 36
# A picture is shrunk to this many blocks each way.
PICTURE_BLOCKS = 16
BRIGHTEST_BYTE = 255


class Seen(NamedTuple):
    """What some slots see. Each array has a flat row for each of them."""

    slots: Array
    # The parts of the observation. Pictures are shrunk, with a brightness from 0 to 1.
    parts: list[Array]
    # The entries of `info` by name, as floats.
    entries: dict[str, Array]


class Sight:
    """Reads the parts and entries that the options name."""

    def __init__(self, options: Exploration, space: spaces.Space) -> None:
        parts = parts_of(space)
        if options.parts and WHOLE in parts:
            raise UserError(f"exploration.parts needs a dict observation, but it is {space}. Leave it out.")
        keys = [choose("exploration.parts", key, parts) for key in options.parts]
        self._parts = {key: parts[key] for key in keys} if keys or options.info else parts
        self._pictures = {key for key, part in self._parts.items() if _is_picture(part)}
        self._names = options.info
        # How many numbers each entry has, once it has been reported.
        self.entry_sizes: dict[str, int] = {}

    def look(self, observations: Observations, info: Info, slots: Array) -> Seen | None:
        """Returns what those of `slots` see that report every entry, or None if none does."""
        entries: dict[str, Array] = {}
        for name in self._names:
            reports, rows = self._read(info, name, slots)
            slots = slots[reports]
            entries = {earlier: values[reports] for earlier, values in entries.items()} | {name: rows}
        if not len(slots):
            return None
        given = parts_of(observations)
        return Seen(slots, [self._flat(key, given[key][slots]) for key in self._parts], entries)

    def require_entries(self, info: Info) -> None:
        """Refuses an entry that has never been reported. `info` shows what the game has instead."""
        for name in self._names:
            if name not in self.entry_sizes:
                raise UserError(
                    f"exploration.info: the game has not reported {name!r}. {entries_account(info)}"
                )

    def _flat(self, key: str, rows: Array) -> Array:
        require_finite(rows, "observation")
        part = self._parts[key]
        rows = _shrunk(rows, part) if key in self._pictures else rows.astype(part.dtype, copy=False)
        return rows.reshape(len(rows), -1)

    def _read(self, info: Info, name: str, slots: Array) -> tuple[Array, Array]:
        """Flags those of `slots` that report an entry, and returns their rows."""
        given = entry_of(info, name, slots)
        rows = self._rows_of(name, given) if isinstance(given, list) else given
        reports: Any = np.isfinite(rows).all(axis=1)
        if reports.any():
            self._require_size(name, rows.shape[1])
        return reports, rows[reports]

    def _rows_of(self, name: str, values: list[Any]) -> Array:
        """Makes rows of the slots' values. One that has none gets NaN."""
        numbers = [list(_numbers_in(value, name)) for value in values]
        for row in filter(None, numbers):
            self._require_size(name, len(row))
        absent = [np.nan] * self.entry_sizes.get(name, 1)
        return np.array([row or absent for row in numbers], float).reshape(len(values), len(absent))

    def _require_size(self, name: str, size: int) -> None:
        if self.entry_sizes.setdefault(name, size) != size:
            raise UserError(
                f"exploration.info: {name!r} has {size} values, where it had {self.entry_sizes[name]}. "
                "Report as many at every step, or one text."
            )


def _numbers_in(value: Any, name: str) -> Iterator[float]:
    """The numbers in a value of any depth. A text counts as one, its checksum."""
    if isinstance(value, str):
        yield crc32(value.encode(errors="replace"))
    elif isinstance(value, Mapping):
        yield from _numbers_in([value[key] for key in sorted(value, key=str)], name)
    elif isinstance(value, np.ndarray):
        yield from _numbers_in(value.tolist(), name)
    elif isinstance(value, list | tuple):
        for item in value:
            yield from _numbers_in(item, name)
    elif value is not None:
        with suppress(TypeError, ValueError):
            yield float(value)
            return
        raise UserError(
            f"exploration.info: {name!r} holds a {type(value).__name__}. "
            "Report numbers or text, or lists or dicts of them."
        )


def _sides_of(part: spaces.Box) -> tuple[int, ...]:
    """The axes of a picture's height and width. Its channels, if it has any, are at the shorter end."""
    return (1, 2) if len(part.shape) == 3 and part.shape[0] < part.shape[2] else (0, 1)


def _is_picture(part: spaces.Space) -> bool:
    if not isinstance(part, spaces.Box) or len(part.shape) not in (2, 3):
        return False
    has_bytes = part.dtype == np.uint8 and bool((part.high == BRIGHTEST_BYTE).all())
    is_large = all(part.shape[axis] >= SMALLEST_PICTURE for axis in _sides_of(part))
    return is_large and (has_bytes or np.issubdtype(part.dtype, np.floating))


def _shrunk(pictures: Array, part: spaces.Box) -> Array:
    """Averages the pixels of each block."""
    for axis in _sides_of(part):
        side = part.shape[axis]
        starts = np.arange(PICTURE_BLOCKS) * side // PICTURE_BLOCKS
        pictures = np.add.reduceat(pictures, starts, axis + 1, np.float32) * np.float32(PICTURE_BLOCKS / side)
    return pictures / np.float32(BRIGHTEST_BYTE) if part.dtype == np.uint8 else pictures
