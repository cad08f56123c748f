"""Recorded episodes in one game's spaces, laid end to end."""

from array import array
from dataclasses import dataclass

import numpy as np

from research.errors import UserError
from research.machine import require_memory
from research.masks import branch_sizes
from research.rows import WHOLE, Array, Observations, parts_of
from research.runs.spaces import GameSpaces

# For the files together, and again for what they decode to.
MAX_BYTES = 4_000_000_000
_FIRST_MEMORY_CHECK = 2**26


@dataclass(frozen=True)
class Recording:
    """A row is what a player saw, before any wrapper, and what they then did."""

    observations: Observations
    actions: Array
    masks: Array | None
    # Each episode's first row, the row after its last, and how many rows one step of the game spans.
    episodes: Array


class RecordingBuilder:
    """Grows its columns in place, so that the data is held once."""

    def __init__(self, game: GameSpaces) -> None:
        self.game = game
        self._spaces = parts_of(game.observation)
        self._observations = {key: bytearray() for key in self._spaces}
        self._actions = bytearray()
        self._masks: bytearray | None = None
        self._episodes = array("q")
        self._n_rows = self._n_whole_rows = 0
        self._next_memory_check = _FIRST_MEMORY_CHECK

    @property
    def n_episodes(self) -> int:
        return len(self._episodes) // 3

    def add(self, observations: Observations, actions: Array, masks: Array | None = None) -> None:
        """Further steps of the present episode."""
        for key, rows in parts_of(observations).items():
            if not np.isfinite(rows).all():
                raise ValueError("an observation holds a NaN or an infinity")
            self._observations[key] += np.ascontiguousarray(rows, self._spaces[key].dtype).data
        self._actions += np.ascontiguousarray(actions, self.game.action.dtype).data
        if masks is not None and self._masks is None:
            self._masks = bytearray(b"\1") * (self._n_rows * self._n_options)
        if self._masks is not None:
            self._masks += b"\1" * (len(actions) * self._n_options) if masks is None else masks.tobytes()
        self._n_rows += len(actions)
        self._require_room()

    def end_episode(self, stride: int = 1) -> None:
        if self._n_rows > self._n_whole_rows:
            self._episodes.extend((self._n_whole_rows, self._n_rows, stride))
        self._n_whole_rows = self._n_rows

    def drop_unfinished(self) -> None:
        if self._n_rows > self._n_whole_rows:
            for column in self._columns():
                del column[len(column) // self._n_rows * self._n_whole_rows :]
        self._n_rows = self._n_whole_rows

    def finish(self) -> Recording:
        parts = {
            key: np.frombuffer(self._observations[key], space.dtype).reshape(-1, *space.shape)
            for key, space in self._spaces.items()
        }
        space = self.game.action
        actions = np.frombuffer(self._actions, space.dtype).reshape(-1, *space.shape or ())
        masks = np.frombuffer(self._masks, bool).reshape(-1, self._n_options) if self._masks else None
        return Recording(parts.get(WHOLE, parts), actions, masks, np.array(self._episodes).reshape(-1, 3))

    @property
    def _n_options(self) -> int:
        return sum(branch_sizes(self.game.action))

    def _columns(self) -> list[bytearray]:
        return [*self._observations.values(), self._actions, *([self._masks] if self._masks else [])]

    def _require_room(self) -> None:
        """Compressed pictures take far more memory than their file shows."""
        n_bytes = sum(map(len, self._columns()))
        if n_bytes > MAX_BYTES:
            raise UserError(f"The recordings decode to more than {MAX_BYTES:,} bytes. Use fewer.")
        if n_bytes > self._next_memory_check:
            require_memory(n_bytes // 2, "Reading more of the recordings", "Use fewer.")
            self._next_memory_check = n_bytes * 3 // 2


def stride_between(recorded_ticks: int, game_ticks: int) -> int:
    """How many recorded steps make one of the game's."""
    if game_ticks % recorded_ticks:
        raise UserError(
            f"It was recorded with an action_repeat of {recorded_ticks}, and the game has {game_ticks}. "
            f"Set env.action_repeat to a multiple of {recorded_ticks}."
        )
    return game_ticks // recorded_ticks
