"""The agent walks its cursor (actions 0 to 3) or writes the tile `action - 4` under it."""

from gymnasium.spaces import Discrete

from research.kernels import kernel
from research.pcgrl.representation import MOVES, Representation, walk, write
from research.rows import Array


@kernel
def _apply(actions: Array, levels: Array, cursors: Array, changed: Array, warp: bool) -> None:
    _, height, width = levels.shape
    for slot, action in enumerate(actions):
        if action < MOVES:
            walk(cursors, slot, width, height, action, warp)
        else:
            changed[slot] += write(levels, slot, cursors[slot, 0], cursors[slot, 1], action - MOVES)


class Turtle(Representation):
    def action_space(self) -> Discrete:
        return Discrete(MOVES + self.n_tiles)

    def apply(self, actions: Array, levels: Array, cursors: Array, generators: Array, changed: Array) -> None:
        _apply(actions, levels, cursors, changed, self.warp)
