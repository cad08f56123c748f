"""What `policy=per_cell` adds to plain layers."""

import numpy as np

from research.algorithms.fast.layers import add_rows, inputs_of, outputs_of
from research.algorithms.fast.layout import Network, Workspace
from research.algorithms.fast.products import matrix
from research.algorithms.fast.vectors import LANES, load, spread, store
from research.kernels import inner_kernel
from research.policies.per_cell import RULED_OUT

_RULED_OUT = np.float32(RULED_OUT)


@inner_kernel
def pool(network: Network, work: Workspace, n_samples: int) -> None:
    """Fills the critic's inputs."""
    n_cells, first, head, critic = network.n_cells, network.actor[0], network.actor[-1], network.critic[0]
    for sample in range(n_samples):
        start, row = critic.inputs + sample * critic.input_width, sample * n_cells
        means = work.values[start : start + critic.input_width]
        means[:] = 0
        for layer, offset in ((head, 0), (first, head.n_inputs)):
            cells = matrix(work.values, layer.inputs + row * layer.input_width, n_cells, layer.input_width)
            add_rows(cells, matrix(means, offset, 1, layer.input_width))
        for column in range(len(means)):
            means[column] /= n_cells


@inner_kernel
def unpool(network: Network, work: Workspace, n_samples: int) -> None:
    """Adds the slopes of the critic's inputs to those of the actor's last hidden layer."""
    n_cells, head = network.n_cells, network.actor[-1]
    hidden = inputs_of(head, work.slopes, n_samples * n_cells)
    pooled = inputs_of(network.critic[0], work.slopes, n_samples)
    for sample in range(n_samples):
        # What this adds to the padding goes no further, since ReLU passes no slope where the value is 0.
        for column in range(0, head.input_width, LANES):
            share = load(pooled, sample, column) * spread(1 / n_cells)
            for row in range(sample * n_cells, (sample + 1) * n_cells):
                store(hidden, row, column, load(hidden, row, column) + share)


@inner_kernel
def rule_out_held_tiles(network: Network, work: Workspace, n_rows: int) -> None:
    start, stop = network.tile_channels
    cells = inputs_of(network.actor[0], work.values, n_rows)
    logits = outputs_of(network.actor[-1], work.values, n_rows)
    for row in range(n_rows):
        if stop - start == 1:  # One channel tells two tiles apart.
            logits[row, int(cells[row, start] > 0)] -= _RULED_OUT
        else:
            for tile in range(stop - start):
                logits[row, tile] -= _RULED_OUT * np.float32(cells[row, start + tile] > 0)
