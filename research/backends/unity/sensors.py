"""Decodes one sensor's observations."""

import io
import re
import struct
from collections.abc import Iterator, Sequence
from math import prod
from typing import Any

import numpy as np
from gymnasium import spaces
from PIL import Image

from research.backends.engines.protos import float_bytes
from research.backends.unity.schema import PNG
from research.backends.worlds.layout import MAX_VALUES, checked_shape
from research.rows import Array
from research.special_spaces import EntityList

_SIGNATURE = b"\x89PNG\r\n\x1a\n"
_PLAIN, _SPATIAL, _VARIABLE_LENGTH = 1, 2, 4
# The package that moved the channels to the front.
_CHANNELS_FIRST_SINCE = 3


class Sensor:
    """A grid is given with its channels last, whichever way it came. A camera's values are bytes."""

    def __init__(self, first: Any, package_version: str, entity_lists: bool) -> None:
        self.name, self.shape = first.name, checked_shape(first.shape)
        self.size = prod(self.shape)
        self.channels_first = len(self.shape) == 3 and _has_channels_first(first, package_version)
        self._shown = self.shape[1:] + self.shape[:1] if self.channels_first else self.shape
        # Other grids may have any range, and only a name tells them from a camera that does not compress.
        camera = re.search("^$|camera|render|visual", self.name, re.IGNORECASE)
        self._is_picture = len(self.shape) == 3 and (
            first.compression_type == PNG or bool(camera and _in_unit_range(self.values([first])))
        )
        self.space: spaces.Box = spaces.Box(-np.inf, np.inf, self._shown)
        if self._is_picture:
            self.space = spaces.Box(0, 255, self._shown, np.uint8)
        elif entity_lists and tuple(first.dimension_properties) == (_VARIABLE_LENGTH, _PLAIN):
            self.space = EntityList(*self.shape)

    def values(self, observations: Sequence[Any]) -> Array:
        """As floats, in the game's own order of axes."""
        rows = np.frombuffer(b"".join(map(self._bytes, observations)), "<f4").reshape(
            len(observations), *self.shape
        )
        if not np.isfinite(rows).all():
            raise ValueError(f"the sensor {self.name!r} gives a NaN or an infinity")
        return rows

    def read(self, observations: Sequence[Any]) -> Array:
        rows = self.values(observations)
        rows = rows.transpose(0, 2, 3, 1) if self.channels_first else rows
        if not self._is_picture:
            return rows
        if not _in_unit_range(rows):
            raise ValueError(
                f"the camera {self.name!r} gives values outside [0, 1]. If it is none, rename it"
            )
        return np.rint(255 * rows).astype(np.uint8)

    def _bytes(self, observation: Any) -> bytes:
        floats = observation.float_data
        if len(floats.data) == self.size:
            return float_bytes(floats, self.size)
        if observation.compression_type != PNG or len(self.shape) != 3:
            raise ValueError(
                f"the sensor {self.name!r} gives {len(floats.data)} values, but its first had the shape "
                f"{self.shape}. All agents of a behaviour need the same sensors"
            )
        image = self._decoded(observation.compressed_data, list(observation.compressed_channel_mapping))
        return (image.transpose(2, 0, 1) if self.channels_first else image).tobytes()

    def _decoded(self, data: bytes, mapping: list[int]) -> Array:
        height, width, channels = self._shown
        n_planes = len(mapping) or 3 * -(-channels // 3)
        if n_planes * height * width > 3 * MAX_VALUES:
            raise ValueError(f"the sensor {self.name!r} maps {n_planes:,} planes, which is too many")
        files = [file for _, file in zip(range(n_planes // 3), _png_files(data), strict=False)]
        if 3 * len(files) != n_planes:
            raise ValueError(
                f"the sensor {self.name!r} needs {n_planes} planes, but has {len(files)} PNG files"
            )
        planes = np.concatenate([self._pixels(file) for file in files], axis=2).astype(np.float32) / 255
        targets = np.array(mapping or ([0, 0, 0] if channels == 1 else range(channels)))
        if set(targets.tolist()) - {-1} != set(range(channels)):
            raise ValueError(f"the channel mapping of {self.name!r} does not fill its {channels} channels")
        return np.stack(
            [planes[..., np.flatnonzero(targets == channel)].mean(axis=2) for channel in range(channels)],
            axis=2,
        )

    def _pixels(self, file: bytes) -> Array:
        # The size is compared first, since a small file can hold a huge picture.
        if (size := _png_size(file)) != self._shown[:2]:
            raise ValueError(
                f"the sensor {self.name!r} of the shape {self.shape} sent a {size[1]}x{size[0]} PNG"
            )
        try:
            return np.asarray(Image.open(io.BytesIO(file), formats=["PNG"]).convert("RGB"))
        except (OSError, SyntaxError):
            raise ValueError(f"a PNG of the sensor {self.name!r} is damaged") from None


def _in_unit_range(values: Array) -> bool:
    return bool(((values >= 0) & (values <= 1)).all())


def _has_channels_first(first: Any, package_version: str) -> bool:
    shape, properties = tuple(first.shape), tuple(first.dimension_properties)
    if properties in ((_PLAIN, _SPATIAL, _SPATIAL), (_SPATIAL, _SPATIAL, _PLAIN)):
        return properties[0] == _PLAIN
    if first.compression_type == PNG and shape[1:] != shape[:2]:
        return _png_size(first.compressed_data) == shape[1:]
    major = package_version.partition(".")[0]
    return major.isdigit() and int(major) >= _CHANNELS_FIRST_SINCE


def _png_size(file: bytes) -> tuple[int, int]:
    if not file.startswith(_SIGNATURE) or len(file) < 24:
        raise ValueError("a compressed observation is not a PNG")
    width, height = struct.unpack_from(">II", file, 16)
    return height, width


def _png_files(data: bytes) -> Iterator[bytes]:
    """Walks the chunks, since the signature can also occur inside one."""
    start, place = 0, len(_SIGNATURE)
    while place + 12 <= len(data):
        length, kind = struct.unpack_from(">I4s", data, place)
        place += 12 + length
        if kind == b"IEND":
            yield data[start:place]
            start, place = place, place + len(_SIGNATURE)
