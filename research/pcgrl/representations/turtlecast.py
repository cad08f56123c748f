"""Turtle with a brush: the action `[k, tile]` walks (0 to 3), writes a cell (4) or fills a block (5)."""

from gymnasium.spaces import MultiDiscrete

from research.kernels import kernel
from research.pcgrl.representation import MOVES, Representation, paint, walk
from research.rows import Array


@kernel
def _apply(actions: Array, levels: Array, cursors: Array, changed: Array, warp: bool) -> None:
    _, height, width = levels.shape
    for slot in range(len(actions)):
        kind, tile = actions[slot, 0], actions[slot, 1]
        if kind < MOVES:
            walk(cursors, slot, width, height, kind, warp)
        else:
            changed[slot] += paint(levels, cursors, slot, tile, kind - MOVES)


class Turtlecast(Representation):
    def action_space(self) -> MultiDiscrete:
        return MultiDiscrete([MOVES + 2, self.n_tiles])

    def apply(self, actions: Array, levels: Array, cursors: Array, generators: Array, changed: Array) -> None:
        _apply(actions, levels, cursors, changed, self.warp)
