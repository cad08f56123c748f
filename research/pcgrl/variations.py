"""Makes variations of a level, by putting a patch of a fresh start map into it."""

import numpy as np

from research.rows import Array

# In cells. It frays a patch's edge, so that patches around one cell differ.
FRAYING = 1.5


def with_patches(levels: Array, fresh: Array, strength: float, numbers: Array) -> Array:
    """Each level takes the share `strength` of its cells, around a random place, from its `fresh` map.

    `numbers` has a row for each level, of as many random numbers from 0 to 1 as `numbers_needed` says.
    """
    count, height, width = fresh.shape
    rows, columns = np.indices((height, width)).reshape(2, 1, -1)
    centre_x, centre_y = width * numbers[:, :1] - 0.5, height * numbers[:, 1:2] - 0.5
    distances = np.hypot(columns - centre_x, rows - centre_y) + FRAYING * numbers[:, 2:]
    ranks = distances.argsort(axis=1).argsort(axis=1).reshape(count, height, width)
    return np.where(ranks < np.ceil(strength * height * width), fresh, levels).astype(np.uint8)


def numbers_needed(n_cells: int) -> int:
    return 2 + n_cells
