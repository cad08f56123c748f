"""Measures of how much smb's maps are like a side-scroller's levels."""

import numpy as np

from research.core.rows import Array
from research.pcgrl.problems.smb import Smb

EMPTY, ENEMY = 0, 2
BLOCKING = [list(Smb.tiles).index(name) for name in Smb.obstacles]
SKY_ROWS = 3


def looks(maps: Array) -> dict[str, float]:
    blocked = np.isin(maps, BLOCKING)
    framed = np.pad(maps, ((0, 0), (1, 1), (1, 1)), constant_values=len(Smb.tiles))
    sides = (framed[:, :-2, 1:-1], framed[:, 2:, 1:-1], framed[:, 1:-1, :-2], framed[:, 1:-1, 2:])
    is_stray = ~np.isin(maps, (EMPTY, ENEMY)) & np.all([side != maps for side in sides], axis=0)
    enemies = maps == ENEMY
    is_standing = enemies[:, 1:-1] & blocked[:, 2:] & ~blocked[:, :-2]
    return {
        "needs a jump": float(np.mean([not _can_be_walked(level) for level in blocked])),
        "columns with ground": float(blocked[:, -1].mean()),
        "open sky": float((maps[:, :SKY_ROWS] == EMPTY).mean()),
        "stray tiles": float(is_stray.sum() / len(maps)),
        "enemies": float(enemies.sum() / len(maps)),
        "enemies on open ground": float(is_standing.sum() / max(enemies.sum(), 1)),
    }


def _can_be_walked(blocked: Array) -> bool:
    """Whether a player who only runs and falls, as far as he likes, could get to the last platform."""
    height = len(blocked)
    rows = np.arange(height) == height - 3
    for column in blocked.T:
        rows &= ~column
        for row in range(1, height):
            rows[row] |= rows[row - 1] and not column[row]
    return bool(rows[: height - 2].any())
