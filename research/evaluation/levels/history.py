"""Follows a generator's episodes edit by edit, for someone who is waiting for their levels."""

from collections import defaultdict
from math import inf
from time import monotonic

import numpy as np

from research.errors import UserError
from research.evaluation.episodes import Episodes
from research.evaluation.levels.level import Edit
from research.rows import Array, Info


class History:
    """It ends a round once `enough` of its levels are successes, and refuses one that takes too long."""

    def __init__(self, enough: int, seconds: float) -> None:
        self._enough, self._seconds, self._deadline = enough, seconds, inf
        self._edits: dict[int, list[Edit]] = defaultdict(list)
        self._maps: Array | None = None

    def __call__(self, episodes: Episodes, numbers: Array, info: Info) -> bool:
        if monotonic() > self._deadline:
            raise UserError(
                f"The generator did not finish within {self._seconds:g} seconds. Try a smaller map."
            )
        if self._maps is None:
            self._maps = episodes.first_info["map"].copy()
            # Loading and compiling lie behind it now.
            self._deadline = monotonic() + self._seconds
        slots = np.flatnonzero(numbers < episodes.count)
        playing, maps = numbers[slots], info["map"][slots]
        for row, y, x in np.argwhere(maps != self._maps[playing]).tolist():
            self._edits[int(playing[row])].append((x, y, int(maps[row, y, x])))
        self._maps[playing] = maps
        if not episodes.ended.any():
            return False
        return int((episodes.scores["success"] & episodes.scores["playable"]).sum()) >= self._enough

    def edits_of(self, number: int) -> list[Edit]:
        return self._edits[number]
