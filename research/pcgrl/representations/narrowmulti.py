"""Narrow on the 3x3 block around the cursor, with one narrow action for each of its cells in scan order."""

from gymnasium.spaces import MultiDiscrete

from research.kernels import kernel
from research.pcgrl.representation import Representation, advance, write
from research.rows import Array

BLOCK_CELLS = 9


@kernel
def _apply(
    actions: Array, levels: Array, cursors: Array, generators: Array, changed: Array, random_tile: bool
) -> None:
    _, height, width = levels.shape
    for slot in range(len(actions)):
        for place in range(BLOCK_CELLS):
            x, y = cursors[slot, 0] + place % 3 - 1, cursors[slot, 1] + place // 3 - 1
            if actions[slot, place] > 0 and 0 <= x < width and 0 <= y < height:
                changed[slot] += write(levels, slot, x, y, actions[slot, place] - 1)
        advance(cursors, slot, width, height, random_tile, generators)


class Narrowmulti(Representation):
    def action_space(self) -> MultiDiscrete:
        return MultiDiscrete([1 + self.n_tiles] * BLOCK_CELLS)

    def apply(self, actions: Array, levels: Array, cursors: Array, generators: Array, changed: Array) -> None:
        _apply(actions, levels, cursors, generators, changed, self.random_tile)
