"""Random numbers that depend only on a slot's seed and its episode's number."""

import numpy as np

from research.contract import State, slot_seeds
from research.kernels import kernel
from research.random_generators import restart, uniform
from research.rows import Array

EPISODES_PER_STREAM = 2**48


class EpisodeDraws:
    def __init__(self, n_slots: int, stream: int = 0) -> None:
        """Wrappers in one stack each take another `stream`, so that their draws are independent."""
        self._first_index = -1 - stream * EPISODES_PER_STREAM
        self._seeds = np.random.SeedSequence().generate_state(n_slots, np.uint64)
        self._episodes = np.zeros(n_slots, np.int64)
        self.generators = np.zeros(n_slots, np.uint64)

    def begin_episodes(self, slots: Array, seed: int | None) -> None:
        if seed is not None:
            self._seeds[slots] = np.array(slot_seeds(seed, len(self._seeds)))[slots]
            self._episodes[slots] = 0
        _restart(self.generators, slots, self._seeds, self._episodes, self._first_index)
        self._episodes[slots] += 1

    def uniform(self, slots: Array, n_values: int) -> Array:
        """A row for each slot, from 0 up to 1."""
        return _draw(self.generators, slots, n_values)

    def get_state(self) -> State:
        return {
            "seeds": self._seeds.copy(),
            "episodes": self._episodes.copy(),
            "streams": self.generators.copy(),
        }

    def set_state(self, state: State) -> None:
        self._seeds[:] = state["seeds"]
        self._episodes[:] = state["episodes"]
        self.generators[:] = state["streams"]


@kernel
def _restart(generators: Array, slots: Array, seeds: Array, episodes: Array, first_index: int) -> None:
    for slot in slots:
        # A backend counts its own streams of the same seed up from 0.
        restart(generators, slot, seeds[slot], first_index - episodes[slot])


@kernel
def _draw(generators: Array, slots: Array, n_values: int) -> Array:
    values = np.empty((len(slots), n_values))
    for row, slot in enumerate(slots):
        for column in range(n_values):
            values[row, column] = uniform(generators, slot)
    return values
