"""The baseline without learning: draw random maps, and keep those that pass."""

from collections.abc import Callable, Mapping
from time import process_time
from typing import Any

import numpy as np

from research.core.rows import Array
from research.pcgrl.batch import LevelBatch
from research.pcgrl.rules import make_rules

BATCH = 4096
# The benchmark's tests of quality, in our statistics.
PASSES: dict[str, Callable[[Mapping[str, Array]], Array]] = {
    "binary": lambda stats: stats["path-length"] >= 28,
    "zelda": lambda stats: (stats["path-length"] >= 18) & (stats["enemies"] >= 2) & (stats["enemies"] <= 4),
    "sokoban": lambda stats: stats["sol-length"] >= 10,
}
# Maps that suit it: as many walls as still let it fill its pool in time,
# and about the right number of each piece.
SUITABLE: dict[str, dict[str, Any]] = {
    "binary": {"parameters": {"random_probs": False}, "probabilities": {"empty": 0.57, "solid": 0.43}},
    "zelda": {
        "probabilities": {"empty": 0.52, "solid": 0.4}
        | dict.fromkeys(("player", "key", "door", "bat", "scorpion", "spider"), 1 / 77)
    },
    "sokoban": {
        "probabilities": {"empty": 0.56, "solid": 0.08, "player": 0.04, "crate": 0.16, "target": 0.16}
    },
}


def passing_maps(problem: str, seed: int, seconds: float, most: int) -> list[Array]:
    """The passing maps that are found within that much CPU time, up to `most`."""
    batch = LevelBatch(make_rules(problem, "narrow", **SUITABLE[problem]), BATCH)
    info = batch.reset(seed=seed)[1]
    found: list[Array] = []
    deadline = process_time() + seconds
    while len(found) < most and process_time() < deadline:
        metrics = info["metrics"]
        found += list(np.array(info["map"][metrics["playable"] & PASSES[problem](metrics)]))
        info = batch.reset()[1]
    return found[:most]
