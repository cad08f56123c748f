"""The parts of an observation or an action: the leaves of a Schola space, and their points."""

from collections.abc import Sequence
from dataclasses import dataclass
from math import prod
from typing import Any

import numpy as np
from gymnasium import spaces

from research.backends.engines.protos import float_bytes
from research.rows import Array

MOST_CHANNELS, SMALLEST_CAMERA = 4, 8


@dataclass(frozen=True)
class Part:
    name: str
    # The keys that lead to it, or in generation 1 its position.
    path: tuple[Any, ...]
    # The field of a point that holds it.
    field: str
    space: Any

    @property
    def is_camera(self) -> bool:
        shape = self.space.shape
        if not isinstance(self.space, spaces.Box) or len(shape) != 3:
            return False
        in_unit_range = (self.space.low == 0).all() and (self.space.high == 1).all()
        return bool(in_unit_range and shape[0] <= MOST_CHANNELS and min(shape[1:]) >= SMALLEST_CAMERA)

    def observed_space(self) -> spaces.Space:
        """A camera's picture is given as bytes, with its channels last."""
        shape = self.space.shape
        return spaces.Box(0, 255, shape[1:] + shape[:1], np.uint8) if self.is_camera else self.space


class Reader:
    """Reads one part from many points."""

    def __init__(self, part: Part) -> None:
        self._part, self._size, self._is_camera = part, prod(part.space.shape), part.is_camera

    def __call__(self, points: Sequence[Any]) -> Array:
        part, space = self._part, self._part.space
        if any(point.WhichOneof("kind") != part.field for point in points):
            raise ValueError(f"the observation {part.name!r} is not filled in, or is not of its space's kind")
        leaves = [getattr(point, part.field) for point in points]
        if not hasattr(leaves[0], "values"):
            return self._choices(np.array([leaf.value for leaf in leaves]))
        if sizes := {len(leaf.values) for leaf in leaves} - {self._size}:
            raise ValueError(
                f"the observation {part.name!r} has {min(sizes)} values, but its space has {self._size}"
            )
        if not isinstance(space, spaces.Box):
            return self._choices(np.array([leaf.values[:] for leaf in leaves]).reshape(-1, *space.shape))
        # The point's own shape may be missing, or be wrong for a camera.
        floats = b"".join([float_bytes(leaf, self._size) for leaf in leaves])
        rows = np.frombuffer(floats, "<f4").reshape(len(leaves), *space.shape)
        if not np.isfinite(rows).all():
            raise ValueError(f"the observation {part.name!r} holds a NaN or an infinity")
        return (
            np.rint(255 * rows.clip(0, 1)).astype(np.uint8).transpose(0, 2, 3, 1) if self._is_camera else rows
        )

    def _choices(self, rows: Array) -> Array:
        space = self._part.space
        counts = 2 if isinstance(space, spaces.MultiBinary) else space.nvec if space.shape else space.n
        if ((rows < 0) | (rows >= counts)).any():
            raise ValueError(f"the observation {self._part.name!r} lies outside {space}")
        return rows
