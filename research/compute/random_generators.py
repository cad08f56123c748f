"""Random generators for kernels: SplitMix64, whose whole state is one 64-bit word for each slot."""

from typing import Any

import numpy as np

from research.compute.kernels import kernel
from research.core.rows import Array


@kernel
def next_word(generators: Array, slot: int) -> Any:
    generators[slot] += np.uint64(0x9E3779B97F4A7C15)
    word = generators[slot]
    word = (word ^ (word >> np.uint64(30))) * np.uint64(0xBF58476D1CE4E5B9)
    word = (word ^ (word >> np.uint64(27))) * np.uint64(0x94D049BB133111EB)
    return word ^ (word >> np.uint64(31))


@kernel
def uniform(generators: Array, slot: int) -> float:
    """Draws a number from [0, 1)."""
    return np.int64(next_word(generators, slot) >> np.uint64(11)) * 2.0**-53


@kernel
def below(generators: Array, slot: int, bound: int) -> int:
    """Draws a whole number from 0 to `bound - 1`."""
    return int(uniform(generators, slot) * bound)


@kernel
def restart(generators: Array, slot: int, seed: Any, index: int) -> None:
    """Moves a slot to the start of the stream number `index` of `seed`."""
    generators[slot] = seed
    generators[slot] = next_word(generators, slot) + np.uint64(index)
    generators[slot] = next_word(generators, slot)
