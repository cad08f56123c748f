"""What `policy=per_cell` adds to plain layers."""

import numpy as np

from research.algorithms.fast.layers import add_rows, inputs_of, outputs_of
from research.algorithms.fast.layout import Network, Workspace
from research.kernels import inner_kernel
from research.policies.per_cell import RULED_OUT


@inner_kernel
def pool(network: Network, work: Workspace, n_samples: int) -> None:
    """Fills the critic's inputs."""
    n_cells, first, head = network.n_cells, network.actor[0], network.actor[-1]
    hidden = inputs_of(head, work.values, n_samples * n_cells)
    cells = inputs_of(first, work.values, n_samples * n_cells)
    pooled = inputs_of(network.critic[0], work.values, n_samples)
    for sample in range(n_samples):
        means, start = pooled[sample], sample * n_cells
        means[:] = 0
        add_rows(hidden[start : start + n_cells], means[: head.n_inputs])
        add_rows(cells[start : start + n_cells], means[head.n_inputs : head.n_inputs + first.n_inputs])
        for column in range(len(means)):
            means[column] /= n_cells


@inner_kernel
def unpool(network: Network, work: Workspace, n_samples: int) -> None:
    """Adds the slopes of the critic's inputs to those of the actor's last hidden layer."""
    n_cells, head = network.n_cells, network.actor[-1]
    hidden = inputs_of(head, work.slopes, n_samples * n_cells)
    pooled = inputs_of(network.critic[0], work.slopes, n_samples)
    share = np.float32(1 / n_cells)
    for sample in range(n_samples):
        for row in range(sample * n_cells, (sample + 1) * n_cells):
            for column in range(head.n_inputs):
                hidden[row, column] += share * pooled[sample, column]


@inner_kernel
def rule_out_held_tiles(network: Network, work: Workspace, n_rows: int) -> None:
    start, stop = network.tile_channels
    cells = inputs_of(network.actor[0], work.values, n_rows)
    logits = outputs_of(network.actor[-1], work.values, n_rows)
    for row in range(n_rows):
        if stop - start == 1:  # One channel tells two tiles apart.
            logits[row, int(cells[row, start] > 0)] -= RULED_OUT
        else:
            for tile in range(stop - start):
                logits[row, tile] -= RULED_OUT * (cells[row, start + tile] > 0)
