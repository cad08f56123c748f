"""The PCG Benchmark's verdict on our levels. It runs from a checkout, which needs only NumPy and Pillow."""

import sys
from collections.abc import Sequence
from importlib import import_module
from pathlib import Path

import numpy as np

from research.core.rows import Array

FIRST_ENEMY = 5


class Judge:
    def __init__(self, checkout: Path, problem: str) -> None:
        sys.path.append(str(checkout))
        self._env = import_module("pcg_benchmark").make(f"{problem}-v0")

    def verdict(self, maps: Sequence[Array]) -> dict[str, int]:
        """Counts the maps that pass its test of quality, and those of them that are unique."""
        if not maps:
            return {"feasible": 0, "unique": 0}
        _, qualities, described = self._env.quality([_converted(level) for level in maps])
        feasible = [level for level, quality in zip(described, qualities, strict=True) if quality >= 1]
        uniqueness = self._env.diversity(feasible)[1] if feasible else []
        return {"feasible": len(feasible), "unique": int(np.sum(np.asarray(uniqueness) >= 1))}


def _converted(level: Array) -> Array:
    """A zelda map in the benchmark's ids: 0 is solid, 1 is empty, and there is one sort of enemy."""
    tiles = level.astype(int)
    return np.where(tiles < 2, 1 - tiles, np.minimum(tiles, FIRST_ENEMY))
