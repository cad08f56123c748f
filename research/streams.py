"""Random streams for kernels: SplitMix64, whose whole state is one 64-bit word for each slot."""

from typing import Any

import numpy as np

from research.contract import Array
from research.kernels import kernel


@kernel
def next_word(streams: Array, slot: int) -> Any:
    streams[slot] += np.uint64(0x9E3779B97F4A7C15)
    word = streams[slot]
    word = (word ^ (word >> np.uint64(30))) * np.uint64(0xBF58476D1CE4E5B9)
    word = (word ^ (word >> np.uint64(27))) * np.uint64(0x94D049BB133111EB)
    return word ^ (word >> np.uint64(31))


@kernel
def uniform(streams: Array, slot: int) -> float:
    """A number in [0, 1)."""
    return np.int64(next_word(streams, slot) >> np.uint64(11)) * 2.0**-53


@kernel
def below(streams: Array, slot: int, bound: int) -> int:
    return int(uniform(streams, slot) * bound)


@kernel
def restart(streams: Array, slot: int, seed: Any, index: int) -> None:
    """Moves a slot to the start of the stream number `index` of `seed`."""
    streams[slot] = seed
    streams[slot] = next_word(streams, slot) + np.uint64(index)
    streams[slot] = next_word(streams, slot)
