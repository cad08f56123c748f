"""The agent is shown one cell at a time, and keeps it (action 0) or writes the tile `action - 1`."""

from gymnasium.spaces import Discrete

from research.kernels import kernel
from research.pcgrl.representation import Representation, advance, write
from research.rows import Array


@kernel
def _apply(
    actions: Array, levels: Array, cursors: Array, generators: Array, changed: Array, random_tile: bool
) -> None:
    _, height, width = levels.shape
    for slot, action in enumerate(actions):
        if action > 0:
            changed[slot] += write(levels, slot, cursors[slot, 0], cursors[slot, 1], action - 1)
        advance(cursors, slot, width, height, random_tile, generators)


class Narrow(Representation):
    def action_space(self) -> Discrete:
        return Discrete(1 + self.n_tiles)

    def apply(self, actions: Array, levels: Array, cursors: Array, generators: Array, changed: Array) -> None:
        _apply(actions, levels, cursors, generators, changed, self.random_tile)
