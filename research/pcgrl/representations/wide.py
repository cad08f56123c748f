"""The agent sees the whole map and writes any cell: `action = (y * width + x) * n_tiles + tile`."""

from gymnasium.spaces import Discrete

from research.kernels import kernel
from research.pcgrl.representation import Representation, write
from research.rows import Array


@kernel
def _apply(actions: Array, levels: Array, changed: Array, n_tiles: int) -> None:
    width = levels.shape[2]
    for slot, action in enumerate(actions):
        cell, tile = divmod(action, n_tiles)
        changed[slot] += write(levels, slot, cell % width, cell // width, tile)


class Wide(Representation):
    has_cursor = False

    def action_space(self) -> Discrete:
        return Discrete(self.width * self.height * self.n_tiles)

    def apply(self, actions: Array, levels: Array, cursors: Array, generators: Array, changed: Array) -> None:
        _apply(actions, levels, changed, self.n_tiles)
