"""Training a policy with memory: what each slot remembers, and the sequences that it learns from.

The slots' transitions are laid end to end, without the idle steps, and cut into equal pieces. A piece may
span several episodes and slots, so none needs padding.
"""

from collections.abc import Iterator
from math import ceil
from typing import Any, NamedTuple

import numpy as np
import torch

from research.core.rows import Array
from research.policies.memory import Remembered


class Minibatch(NamedTuple):
    # The transitions' numbers. Those of sequences go step by step.
    rows: Array
    # Only sequences have these, as in a `Remembered`.
    restarts: Array | None = None


def slot_by_slot(active: Array) -> Array:
    """The transitions, which are numbered step by step, in the order of their slots."""
    if active.all():
        return np.arange(active.size).reshape(active.shape).T.ravel()
    numbers = np.cumsum(active).reshape(active.shape) - 1
    return numbers.T[active.T]


def sequence_minibatches(
    active: Array, memories: Array, longest: int, batch_size: int | None
) -> Iterator[Minibatch]:
    """Cuts a rollout into the minibatches of sequences for one epoch."""
    order = slot_by_slot(active)
    slots = active.T.nonzero()[0]
    begins_slot = np.diff(slots, prepend=-1) != 0
    begins_episode = ~memories[order].any(axis=1)
    restarts = begins_slot | begins_episode

    batch_size = min(batch_size or len(order), len(order))
    length = min(longest, batch_size)
    # Each epoch cuts in other places. The last piece runs on into the first.
    starts = np.random.randint(length) + length * np.random.permutation(ceil(len(order) / length))
    for some_starts in np.array_split(starts, ceil(len(order) / batch_size)):
        places = (some_starts + np.arange(length)[:, None]) % len(order)
        yield Minibatch(order[places.ravel()], restarts[places])


class SlotMemory:
    """What a policy with memory remembers in each slot during training."""

    def __init__(self, n_slots: int, size: int, device: torch.device) -> None:
        # From before the observations that the slots are to act on.
        self.rows = np.zeros((n_slots, size), np.float32)
        self._device = device

    def forget(self, episode_starts: Array) -> None:
        self.rows[episode_starts] = 0

    def beside(self, observations: Any, slots: Any = slice(None)) -> Remembered:
        return Remembered(observations, torch.tensor(self.rows[slots], device=self._device))

    def advance(self, seen: Remembered, active: Array | None) -> None:
        """Takes in a step. An idle slot is shown its observation again, so it waits until it has moved on."""
        assert seen.next_memory is not None
        slots = slice(None) if active is None else active
        self.rows[slots] = seen.next_memory.cpu().numpy()[slots]
