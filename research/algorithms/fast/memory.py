"""Takes a batch through the GRU, in blocks of sequences that stay in the CPU's cache."""

from collections.abc import Callable, Iterator

import numpy as np

from research.algorithms.fast import gru
from research.algorithms.fast.allocation import allocate_tape
from research.algorithms.fast.layout import Network, Tape
from research.algorithms.fast.products import ROW_BLOCK
from research.rows import Array

_BLOCK_ROWS = 256


class FastGru:
    def __init__(self, network: Network) -> None:
        self._network = network
        self._n_features = int(network.actor[0]["n_inputs"])
        self.size = int(network.gru[1]["n_inputs"])
        # By thread.
        self._tapes: dict[int, Tape] = {}

    def compile(self, dtype: np.dtype) -> None:
        nothing, no_restarts = np.zeros((0, 0), np.float32), np.zeros((0, 0), bool)
        start = self._network, self._tape(0, ROW_BLOCK)
        gru.forward(*start, nothing.astype(dtype), nothing, np.zeros((0, 0), int), no_restarts, nothing)
        gru.backward(*start, no_restarts, nothing, np.zeros_like(self._network.weights))

    def step(self, inputs: Array, memories: Array, some: slice, features: Array, thread: int) -> None:
        """Fills those rows of `features` with their inputs and the memory after them."""
        for first in range(some.start, some.stop, _BLOCK_ROWS):
            end = min(first + _BLOCK_ROWS, some.stop)
            rows, tape = np.arange(first, end)[None], self._tape(thread, _BLOCK_ROWS)
            no_restarts = np.zeros(rows.shape, bool)
            gru.forward(self._network, tape, inputs, memories, rows, no_restarts, features[first:end])

    def add_gradients(
        self,
        inputs: Array,
        memories: Array,
        sequences: tuple[Array, Array],
        through_heads: Callable[[Array, Array, Array], None],
        gradients: Array,
        thread: int,
    ) -> None:
        """`sequences` are the rows and the restarts, by step and sequence.

        `through_heads` gets some rows and their features, and adds the memory's slopes to its third argument.
        """
        for rows, restarts in _blocks(*sequences):
            tape = self._tape(thread, len(rows) * (rows.shape[1] + ROW_BLOCK))
            features = np.empty((rows.size, self._n_features), np.float32)
            slopes = np.zeros((rows.size, self.size), np.float32)
            gru.forward(self._network, tape, inputs, memories, rows, restarts, features)
            through_heads(rows.ravel(), features, slopes)
            gru.backward(self._network, tape, restarts, slopes, gradients)

    def _tape(self, thread: int, n_rows: int) -> Tape:
        if thread not in self._tapes or len(self._tapes[thread].inputs) < n_rows:
            self._tapes[thread] = allocate_tape(self._network, n_rows)
        return self._tapes[thread]


def _blocks(rows: Array, restarts: Array) -> Iterator[tuple[Array, Array]]:
    n_steps, n_sequences = rows.shape
    width = max(1, _BLOCK_ROWS // (n_steps * ROW_BLOCK)) * ROW_BLOCK
    for first in range(0, n_sequences, width):
        yield rows[:, first : first + width].copy(), restarts[:, first : first + width].copy()
