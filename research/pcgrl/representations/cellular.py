"""The action is a whole new map, in scan order. No budget applies: an episode ends when the map settles."""

import numpy as np
from gymnasium.spaces import MultiDiscrete

from research.pcgrl.representation import Representation
from research.rows import Array

LAST_STEP = 51


class Cellular(Representation):
    has_cursor = False

    def action_space(self) -> MultiDiscrete:
        return MultiDiscrete(np.full(self.width * self.height, self.n_tiles))

    def apply(self, actions: Array, levels: Array, cursors: Array, generators: Array, changed: Array) -> None:
        cells = levels.reshape(actions.shape)
        changed += (cells != actions).sum(axis=1)
        cells[:] = actions

    def endings(self, changed: Array, iterations: Array, spent: Array, late: Array) -> tuple[Array, Array]:
        if self.inverted_settling:
            return np.zeros_like(spent), (iterations >= LAST_STEP) & (changed > 0)
        return changed == 0, iterations >= LAST_STEP
