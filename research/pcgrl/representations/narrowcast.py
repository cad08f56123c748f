"""Narrow with a brush: the action `[k, tile]` does nothing (0), writes a cell (1) or fills a block (2)."""

from gymnasium.spaces import MultiDiscrete

from research.kernels import kernel
from research.pcgrl.representation import Representation, advance, paint
from research.rows import Array


@kernel
def _apply(
    actions: Array, levels: Array, cursors: Array, generators: Array, changed: Array, random_tile: bool
) -> None:
    _, height, width = levels.shape
    for slot in range(len(actions)):
        kind, tile = actions[slot, 0], actions[slot, 1]
        if kind > 0:
            changed[slot] += paint(levels, cursors, slot, tile, kind - 1)
        advance(cursors, slot, width, height, random_tile, generators)


class Narrowcast(Representation):
    def action_space(self) -> MultiDiscrete:
        return MultiDiscrete([3, self.n_tiles])

    def apply(self, actions: Array, levels: Array, cursors: Array, generators: Array, changed: Array) -> None:
        _apply(actions, levels, cursors, generators, changed, self.random_tile)
