"""Takes a batch through the GRU of `policy.memory`, in blocks of sequences that stay in the CPU's cache.

`rows` and `restarts` have a row for each step and a column for each sequence.
"""

from collections.abc import Callable, Iterator
from typing import Any

import numpy as np

from research.algorithms.fast.architecture import allocate_tape
from research.algorithms.fast.layers import add_rows, copy_rows, tanh
from research.algorithms.fast.layout import Network, Tape
from research.algorithms.fast.products import ROW_BLOCK, matrix, multiply_add, padded_rows
from research.compute.kernels import inlined_kernel, lean_kernel
from research.core.rows import Array

_HALF, _ONE = np.float32(0.5), np.float32(1)
_BLOCK_ROWS = 256
# So many rows stay in the first cache while a gradient is added up.
_GRADIENT_ROWS = 64


@lean_kernel
def forward(
    network: Network,
    tape: Tape,
    observations: Array,
    memories: Array,
    rows: Array,
    restarts: Array,
    features: Array,
) -> None:
    """Fills `features` with each observation and the memory after it, step by step."""
    from_inputs, from_memory = network.gru[0], network.gru[1]
    n_inputs, size = from_inputs.n_inputs, from_memory.n_inputs
    n_steps, n_sequences = rows.shape
    n_padded = padded_rows(n_sequences)
    for step in range(n_steps):
        first = step * n_padded
        out = step * n_sequences
        for sequence in range(n_sequences):
            row = rows[step, sequence]
            copy_rows(observations, row, tape.inputs, first + sequence, 1)
            copy_rows(observations, row, features, out + sequence, 1)
            if step == 0 or restarts[step, sequence]:
                copy_rows(memories, row, tape.before, first + sequence, 1)
            else:
                left = features[out - n_sequences + sequence, n_inputs:]
                taken = tape.before[first + sequence]
                for unit in range(size):
                    taken[unit] = left[unit]

        end = first + n_padded
        _project(network, from_inputs, tape.inputs[first:end], tape.gates[first:end])
        _project(network, from_memory, tape.before[first:end], tape.from_memory[first:end])
        for sequence in range(n_sequences):
            at = first + sequence
            _step(tape.gates[at], tape.from_memory[at], tape.before[at], features[out + sequence, n_inputs:])


@lean_kernel
def backward(network: Network, tape: Tape, restarts: Array, deltas: Array, gradients: Array) -> None:
    """Starts from the `deltas` of the memory after each step, and adds to the gradients."""
    from_inputs, from_memory = network.gru[0], network.gru[1]
    size = from_memory.n_inputs
    n_steps, n_sequences = restarts.shape
    n_padded = padded_rows(n_sequences)
    weights = matrix(network.weights, from_memory.weights, from_memory.n_outputs, from_memory.input_width)
    carried = tape.carried[:n_padded]
    carried[:] = 0
    for step in range(n_steps - 1, -1, -1):
        first, end = step * n_padded, (step + 1) * n_padded
        for sequence in range(n_sequences):
            at = first + sequence
            given = deltas[step * n_sequences + sequence, :size]
            _step_back(tape.gates[at], tape.from_memory[at], tape.before[at], given, carried[sequence])
        tape.gates[first + n_sequences : end] = 0
        tape.from_memory[first + n_sequences : end] = 0
        multiply_add(tape.from_memory[first:end], weights, carried, carried)
        for sequence in range(n_sequences):
            if restarts[step, sequence]:
                carried[sequence] = 0

    end = n_steps * n_padded
    _add_gradient(from_inputs, tape.inputs[:end], tape.gates[:end], gradients)
    _add_gradient(from_memory, tape.before[:end], tape.from_memory[:end], gradients)


@lean_kernel
def _project(network: Network, layer: Any, inputs: Array, outputs: Array) -> None:
    by_input = matrix(network.transposed, layer.transposed, layer.n_inputs, layer.output_width)
    multiply_add(inputs, by_input, matrix(network.weights, layer.bias, 1, layer.output_width), outputs)


@lean_kernel
def _add_gradient(layer: Any, inputs: Array, deltas: Array, gradients: Array) -> None:
    gradient = matrix(gradients, layer.weights, padded_rows(layer.n_outputs), layer.input_width)
    for first in range(0, len(inputs), _GRADIENT_ROWS):
        end = first + _GRADIENT_ROWS
        multiply_add(deltas[first:end].T, inputs[first:end], gradient, gradient)
    add_rows(deltas, matrix(gradients, layer.bias, 1, layer.output_width))


@inlined_kernel
def _step(gates: Array, from_memory: Array, before: Array, after: Array) -> None:
    """Takes one step. `gates` come as the inputs' projections, and leave as the two gates and the news."""
    size = len(after)
    for unit in range(2 * size):
        gates[unit] = _HALF + _HALF * tanh(_HALF * (gates[unit] + from_memory[unit]))
    resets, keeps, news, recalled = gates[:size], gates[size:], gates[2 * size :], from_memory[2 * size :]
    for unit in range(size):
        news[unit] = tanh(news[unit] + resets[unit] * recalled[unit])
    for unit in range(size):
        after[unit] = news[unit] + keeps[unit] * (before[unit] - news[unit])


@inlined_kernel
def _step_back(gates: Array, from_memory: Array, before: Array, deltas: Array, carried: Array) -> None:
    """Replaces both projections by their deltas, and `carried` by what the keep gate lets through."""
    size = len(deltas)
    resets, keeps, news, recalled = gates[:size], gates[size:], gates[2 * size :], from_memory[2 * size :]
    for unit in range(size):
        delta = deltas[unit] + carried[unit]
        keep, new = keeps[unit], news[unit]
        carried[unit] = delta * keep
        keeps[unit] = delta * (before[unit] - new) * keep * (_ONE - keep)
        news[unit] = delta * (_ONE - keep) * (_ONE - new * new)
    for unit in range(size):
        reset = resets[unit]
        resets[unit] = news[unit] * recalled[unit] * reset * (_ONE - reset)
        recalled[unit] = news[unit] * reset
    for unit in range(2 * size):
        from_memory[unit] = gates[unit]


class FastGru:
    """Runs the GRU's kernels, with a tape for each thread."""

    def __init__(self, network: Network) -> None:
        self._network = network
        self._n_features = int(network.actor[0]["n_inputs"])
        self.size = int(network.gru[1]["n_inputs"])
        self._tapes: dict[int, Tape] = {}

    def compile(self, dtype: np.dtype) -> None:
        nothing = np.zeros((0, 0), np.float32)
        no_restarts = np.zeros((0, 0), bool)
        start = self._network, self._tape(0, ROW_BLOCK)
        forward(*start, nothing.astype(dtype), nothing, np.zeros((0, 0), int), no_restarts, nothing)
        backward(*start, no_restarts, nothing, np.zeros_like(self._network.weights))

    def step(self, inputs: Array, memories: Array, some: slice, features: Array, thread: int) -> None:
        """Fills those rows of `features` with their inputs and the memory after them."""
        for first in range(some.start, some.stop, _BLOCK_ROWS):
            end = min(first + _BLOCK_ROWS, some.stop)
            rows = np.arange(first, end)[None]
            tape = self._tape(thread, _BLOCK_ROWS)
            no_restarts = np.zeros(rows.shape, bool)
            forward(self._network, tape, inputs, memories, rows, no_restarts, features[first:end])

    def add_gradients(
        self,
        inputs: Array,
        memories: Array,
        sequences: tuple[Array, Array],
        through_heads: Callable[[Array, Array, Array], None],
        gradients: Array,
        thread: int,
    ) -> None:
        """Takes `sequences`, which are rows and restarts, forward and backward, and adds to `gradients`.

        `through_heads` gets some rows and their features, and adds the memory's deltas to its third argument.
        """
        for rows, restarts in _blocks(*sequences):
            tape = self._tape(thread, len(rows) * (rows.shape[1] + ROW_BLOCK))
            features = np.empty((rows.size, self._n_features), np.float32)
            deltas = np.zeros((rows.size, self.size), np.float32)
            forward(self._network, tape, inputs, memories, rows, restarts, features)
            through_heads(rows.ravel(), features, deltas)
            backward(self._network, tape, restarts, deltas, gradients)

    def _tape(self, thread: int, n_rows: int) -> Tape:
        if thread not in self._tapes or len(self._tapes[thread].inputs) < n_rows:
            self._tapes[thread] = allocate_tape(self._network, n_rows)
        return self._tapes[thread]


def _blocks(rows: Array, restarts: Array) -> Iterator[tuple[Array, Array]]:
    n_steps, n_sequences = rows.shape
    width = max(1, _BLOCK_ROWS // (n_steps * ROW_BLOCK)) * ROW_BLOCK
    for first in range(0, n_sequences, width):
        yield rows[:, first : first + width].copy(), restarts[:, first : first + width].copy()
