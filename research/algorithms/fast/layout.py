"""Where a network's numbers lie, in the form that kernels take.

Everything lies in a few flat arrays, so that kernels are compiled once for networks of any depth.
"""

from typing import NamedTuple

import numpy as np

from research.core.rows import Array

LINEAR, RELU, TANH = range(3)

LAYER = np.dtype(
    [
        ("activation", np.int64),
        ("n_inputs", np.int64),
        ("n_outputs", np.int64),
        # The same two, padded to whole vectors. What pads a matrix is 0.
        ("input_width", np.int64),
        ("output_width", np.int64),
        # Whether it is a hidden layer that reads observations. Its weights then have a row for each input,
        # so that inputs of 0 can be skipped. Other layers have a row for each output, as in torch.
        ("is_first", np.int64),
        # Places in `Network.weights`, and in gradients, which are laid out alike.
        ("weights", np.int64),
        ("bias", np.int64),
        # The place in `Network.transposed`, which a first layer does not need.
        ("transposed", np.int64),
        # Places in `Workspace.values`, and in `Workspace.deltas`, which is laid out alike.
        ("inputs", np.int64),
        ("outputs", np.int64),
    ]
)


class Network(NamedTuple):
    # A `LAYER` for each layer. The last ones are the heads.
    actor: Array
    critic: Array
    # With `policy.memory`, the GRU's layers for its inputs and for its memory. Otherwise there are none.
    gru: Array
    weights: Array
    transposed: Array
    # As many as the widest layer has units.
    zeros: Array
    # How many samples go through the layers together.
    chunk: int
    # The actor has a row for each cell of a sample. A plain MLP's sample is one cell.
    n_cells: int
    # Whether the critic reads the means over the cells, of the actor's last hidden layer and of its inputs.
    pools: bool
    # The inputs that tell a cell's present tile, which is ruled out. The range may be empty.
    tile_channels: tuple[int, int]
    # For each logit, its place among the outputs that the actor's head has for one sample.
    places: Array
    # Where the logits of each part of an action end.
    branch_ends: Array
    # The place of the log deviations in `weights`, or -1 if actions are choices.
    log_std: int


class Choices(NamedTuple):
    """The legal actions of each sample in a chunk, a row for each. For a Gaussian, its dimensions."""

    numbers: Array
    # Where those of each branch end.
    ends: Array
    # First the logits, then the log-probabilities, and at last the logits' deltas.
    logits: Array
    probabilities: Array


class Nonzeros(NamedTuple):
    """Which inputs of each row in a chunk are not 0."""

    columns: Array
    # The first is -1 if so many are that they were not listed.
    counts: Array


class Workspace(NamedTuple):
    """The arrays that one thread writes. Each value has its delta in the same place."""

    values: Array
    deltas: Array
    choices: Choices
    nonzeros: Nonzeros
    # A row for each sample of the chunk.
    rows: Array
    actions: Array
    outcomes: Array
    log_probs: Array


class Tape(NamedTuple):
    """What the GRU keeps for its backward pass, with a row for each step of each sequence."""

    inputs: Array
    # The memory before the step.
    before: Array
    # The two projections. Each has the reset gate, the keep gate and the news, side by side.
    gates: Array
    from_memory: Array
    # For each sequence, the deltas that the later steps have passed back.
    carried: Array
