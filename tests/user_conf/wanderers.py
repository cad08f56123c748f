"""Games in which an agent only moves about."""

import gymnasium
import numpy as np
from gymnasium import spaces
from stable_baselines3.common.vec_env import DummyVecEnv

from research.wrappers import Wrapper

CELLS = 12
SPACES = {
    "choice": spaces.Discrete(CELLS),
    "grid": spaces.Box(0, 255, (3, 4, 1), np.uint8),
    "vector": spaces.Box(-np.inf, np.inf, (2,), np.float32),
    "flags": spaces.Box(0, 1, (CELLS,), np.float32),
    "picture": spaces.Box(0, 255, (48, 50, 3), np.uint8),
    "dict": spaces.Dict(cell=spaces.Discrete(CELLS), clock=spaces.Discrete(1000)),
}


class Line(gymnasium.Env):
    """A row of cells, shown in one of several `form`s. Action 1 goes right, and any other left or home.

    Only the far end pays.
    """

    action_space = spaces.Discrete(4)

    def __init__(self, form="choice", length=20, falls_home=False, wage=0.0):
        self.observation_space = SPACES[form]
        self.form, self.length, self.falls_home, self.wage = form, length, falls_home, wage
        self.cell = self.clock = 0

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.cell = self.clock = 0
        return self._observe(), self._info()

    def step(self, action):
        self.cell = self.cell + 1 if action == 1 else 0 if self.falls_home else max(self.cell - 1, 0)
        self.clock += 1
        arrived = self.cell == CELLS - 1
        return self._observe(), self.wage + arrived, arrived, self.clock == self.length, self._info()

    def get_state(self):
        return {"place": (self.cell, self.clock), "random": self.np_random.bit_generator.state}

    def set_state(self, state):
        self.cell, self.clock = state["place"]
        self.np_random.bit_generator.state = state["random"]

    def _observe(self):
        cell = self.cell
        flags = np.arange(CELLS) == cell
        match self.form:
            case "grid":
                return flags.reshape(3, 4, 1).astype(np.uint8)
            case "flags":
                return flags.astype(np.float32)
            case "vector":  # In large units, and trembling.
                return np.float32([1000 * cell, 5] + self.np_random.normal(size=2) * 1e-5)
            case "picture":  # A small sprite.
                picture = np.full((48, 50, 3), 90, np.uint8)
                picture[20:23, 4 * cell : 4 * cell + 3, 0] = 255
                return picture
            case "dict":
                return {"cell": cell, "clock": self.clock}
        return cell

    def _info(self):
        cell = self.cell
        return {
            "cell": cell,
            "pair": (cell // 4, cell % 4),
            "room": f"room {cell}",
            "player": {"x": cell, "y": 0.0},
            "metres": np.array([cell + self.np_random.uniform(-0.4, 0.4)]),
            "trail": [0] * (cell + 1),
            "game": self,
        } | ({"odd": cell} if cell % 2 else {})


def lines(num_envs):
    return DummyVecEnv([Line] * num_envs)


class Scorer(Wrapper):
    defines_score = True
