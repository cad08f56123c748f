"""Remembers what a slot chose until the game tells what came of it."""

import numpy as np

from research.rows import Array


class PendingActions:
    """The game reads an action once. While the slot then idles, the policy's further samples go nowhere."""

    def __init__(self, n_slots: int) -> None:
        self._waiting = np.zeros(n_slots, bool)
        self._pending: tuple[Array, ...] = ()

    def in_force(self, *columns: Array) -> tuple[Array, ...]:
        """`columns`, such as actions and their probabilities, with the waiting slots' earlier values."""
        if self._waiting.any():
            for column, pending in zip(columns, self._pending, strict=True):
                column[self._waiting] = pending[self._waiting]
        self._pending = columns
        return columns

    def note(self, active: Array | None, dones: Array) -> None:
        if active is not None:
            self._waiting = ~(active | dones)
