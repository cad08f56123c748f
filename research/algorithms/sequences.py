"""Cuts a rollout into the sequences from which a policy with memory learns.

The slots' transitions are laid end to end, without the idle steps, and cut into equal pieces. A piece may
span several episodes and slots, so none needs padding.
"""

from collections.abc import Iterator
from math import ceil
from typing import NamedTuple

import numpy as np

from research.rows import Array


class Minibatch(NamedTuple):
    # The transitions' numbers. Those of sequences go step by step.
    rows: Array
    # Only sequences have these, as in a `Remembered`.
    restarts: Array | None = None


def slot_by_slot(active: Array) -> Array:
    """The transitions, which are numbered step by step, in the order of their slots."""
    numbers = np.cumsum(active).reshape(active.shape) - 1
    return numbers.T[active.T]


def sequence_minibatches(
    active: Array, memories: Array, longest: int, batch_size: int | None
) -> Iterator[Minibatch]:
    """One epoch's."""
    order = slot_by_slot(active)
    slots = active.T.nonzero()[0]
    begins_slot = np.diff(slots, prepend=-1) != 0
    begins_episode = ~memories[order].any(axis=1)
    restarts = begins_slot | begins_episode

    batch_size = min(batch_size or len(order), len(order))
    length = min(longest, batch_size)
    # Each epoch cuts in other places. The last piece runs on into the first.
    starts = np.random.randint(length) + length * np.random.permutation(ceil(len(order) / length))
    for own_starts in np.array_split(starts, ceil(len(order) / batch_size)):
        places = (own_starts + np.arange(length)[:, None]) % len(order)
        yield Minibatch(order[places.ravel()], restarts[places])
