"""Style distance and novelty. They share no code with the generator."""

from collections import Counter
from collections.abc import Sequence
from math import log2

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from experiments.own_games.games import Game

TERRAIN_ROLES = ("wall", "platform", "hazard", "ladder", "rope", "ice")


def terrain_of(game: Game, rows: Sequence[str]) -> np.ndarray:
    """Items, enemies and landmarks count as empty, which is 0."""
    signs = {tile["sign"] for tile in game["tiles"].values() if tile.get("role") in TERRAIN_ROLES}
    return np.array([[ord(sign) * (sign in signs) for sign in row] for row in rows], np.uint32)


def style_distance(one: Sequence[np.ndarray], other: Sequence[np.ndarray]) -> float:
    """The Jensen-Shannon divergence, in bits, between two sets' frequencies of 3x3 patterns."""
    first, second = _frequencies(one), _frequencies(other)
    return sum(
        share * log2(2 * share / (first.get(pattern, 0) + second.get(pattern, 0))) / 2
        for shares in (first, second)
        for pattern, share in shares.items()
    )


def _frequencies(terrains: Sequence[np.ndarray]) -> dict[bytes, float]:
    windows = (sliding_window_view(terrain, (3, 3)).reshape(-1, 9) for terrain in terrains)
    counts = Counter(window.tobytes() for some in windows for window in some)
    return {pattern: count / counts.total() for pattern, count in counts.items()}


def novelty(terrains: Sequence[np.ndarray], others: Sequence[np.ndarray]) -> float:
    """The mean share of cells in which a level differs from the nearest other, mirrored too."""
    return float(
        np.mean(
            [
                min(
                    _difference(level, seen)
                    for other in others
                    if other is not level
                    for seen in (other, other[:, ::-1])
                )
                for level in terrains
            ]
        )
    )


def _difference(one: np.ndarray, other: np.ndarray) -> float:
    """Of two levels with different widths, the narrower is laid where it matches best."""
    narrow, wide = sorted((one, other), key=lambda level: level.shape[1])
    return (sliding_window_view(wide, narrow.shape)[0] != narrow).mean(axis=(1, 2)).min()
