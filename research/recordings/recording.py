"""Recorded episodes in one game's spaces, and the conversion of recorded actions into a policy's."""

from array import array
from dataclasses import dataclass
from math import prod
from typing import Any

import numpy as np
from gymnasium import spaces

from research.core.errors import UserError
from research.core.masks import branch_sizes
from research.core.rows import WHOLE, Array, Observations, parts_of
from research.core.spaces.special import MixedBox
from research.runs.spaces import GameSpaces
from research.system.machine import require_memory

# For the files together, and again for what they decode to.
MAX_BYTES = 4_000_000_000
_FIRST_MEMORY_CHECK = 2**26
_EPISODE_COLUMNS = 3


@dataclass(frozen=True)
class Recording:
    """Recorded episodes, laid end to end.

    A row is what a player saw, before any wrapper, and what they then did.
    """

    observations: Observations
    actions: Array
    masks: Array | None
    # Each episode's first row, the row after its last, and how many rows one step of the game spans.
    episodes: Array


class RecordingBuilder:
    """Collects a `Recording`. It grows its columns in place, so that the data is held once."""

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
        return len(self._episodes) // _EPISODE_COLUMNS

    def add(self, observations: Observations, actions: Array, masks: Array | None = None) -> None:
        """Adds steps to the present episode."""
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
        return Recording(
            parts.get(WHOLE, parts), actions, masks, np.array(self._episodes).reshape(-1, _EPISODE_COLUMNS)
        )

    @property
    def _n_options(self) -> int:
        return sum(branch_sizes(self.game.action))

    def _columns(self) -> list[bytearray]:
        return [*self._observations.values(), self._actions, *([self._masks] if self._masks else [])]

    def _require_room(self) -> None:
        """Refuses recordings that outgrow their limit or the memory.

        Compressed pictures take far more than their file shows.
        """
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


def sizes_of(space: spaces.Space) -> tuple[int, list[int]]:
    """How many numbers an action has, and how many options each of its choices."""
    if isinstance(space, MixedBox):
        return int(space.is_number.sum()), branch_sizes(space)
    return (prod(space.shape), []) if isinstance(space, spaces.Box) else (0, branch_sizes(space))


def described(n_numbers: int, branches: list[int]) -> str:
    numbers = [f"{n_numbers} number(s)"] if n_numbers else []
    choices = [f"choices among {' and '.join(map(str, branches))} options"] if branches else []
    return ", and ".join(numbers + choices)


def from_parts(numbers: Array, choices: Array, space: Any) -> Array:
    """Joins recorded numbers and choices, with a row for each step, into a policy's actions.

    Numbers are brought within the bounds.
    """
    if not np.isfinite(numbers).all():
        raise ValueError("an action holds a NaN or an infinity")
    for column, n_options in zip(choices.T, sizes_of(space)[1], strict=True):
        if len(odd := column[~np.isin(column, np.arange(n_options))]):
            raise UserError(f"It has the action {odd[0]:g}, where the game takes 0 to {n_options - 1}.")
    if not isinstance(space, spaces.Box):
        return choices.astype(space.dtype).reshape(-1, *space.shape)
    if not isinstance(space, MixedBox):
        return numbers.reshape(-1, *space.shape).clip(space.low, space.high)
    actions = np.tile(space.low, (len(numbers), 1))
    actions[:, space.is_number] = numbers
    chosen = choices.astype(int) + [start for start, _ in space.choices]
    np.put_along_axis(actions, chosen, space.high[chosen], axis=1)
    return actions.clip(space.low, space.high)


def from_flat(values: Array, game: GameSpaces) -> Array:
    """Makes a policy's actions from rows with a value for each number and choice, in the game's order."""
    space = game.action
    n_numbers, branches = sizes_of(space)
    if values.shape[1] != n_numbers + len(branches):
        raise UserError(
            f"Its actions have {values.shape[1]} value(s), but the game's have {n_numbers + len(branches)}: "
            f"{described(n_numbers, branches)}."
        )
    if game.layout is not None:
        widths = [prod(part.shape) for part in game.layout.actions.values()]
        by_name = dict(zip(game.layout.actions, np.hsplit(values, np.cumsum(widths)[:-1]), strict=True))
        values = np.hstack([by_name[name] for name in game.layout.order])
    is_number = np.full(values.shape[1], bool(n_numbers))
    if isinstance(space, MixedBox):
        first_columns = sorted([*np.flatnonzero(space.is_number), *(start for start, _ in space.choices)])
        is_number = space.is_number[first_columns]
    return from_parts(values[:, is_number], values[:, ~is_number], space)


def choices_in(actions: Array, space: spaces.Space) -> Array:
    """Takes the choices out of a policy's actions, with a column for each."""
    if isinstance(space, MixedBox):
        return space.chosen(actions)
    return actions.reshape(len(actions), -1)[:, : len(sizes_of(space)[1])].astype(int)


def numbers_in(actions: Array, space: spaces.Space) -> Array:
    """Takes the numbers out of a policy's actions, with a column for each."""
    flat = actions.reshape(len(actions), -1)
    return flat[:, space.is_number] if isinstance(space, MixedBox) else flat[:, : sizes_of(space)[0]]
