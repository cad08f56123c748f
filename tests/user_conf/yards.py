"""Games with faults that a playtest has to find, and the same games without them."""

import gymnasium
import numpy as np
from gymnasium import spaces

# ~ holds agents, o is a wall that they pass through, $ pays each time it is entered, and c only once.
CELLAR = """
#########################
#.......................#
#.@..............$......#
#.......................#
#.......................#
#....~~~................#
#....~~~.........c......#
#....~~~................#
#.......................#
#####o###########.......#
#.......................#
#.......................#
#.......................#
#.......................#
#.e.....................#
#.......................#
#########################
"""
MOVES = np.array([(0, 0), (1, 0), (-1, 0), (0, 1), (0, -1)])
SIGNS = np.array([list(row) for row in CELLAR.split()]).T
HOLE, STICKY, FARM, START, EXIT = (np.argwhere(np.equal(SIGNS, sign)).mean(axis=0) for sign in "o~$@e")


class Cellar:
    """A simulator on tiles. Each step costs a little, and the exit pays 1."""

    observation_space = spaces.Box(-1, 1, (2,), np.float32)
    action_space = spaces.Discrete(len(MOVES))

    def __init__(self, n_slots, faults=True, steps=120):
        self.signs = SIGNS.copy()
        if not faults:
            for fault, mended in {"o": "#", "~": ".", "$": "."}.items():
                self.signs[np.equal(SIGNS, fault)] = mended
        self.steps = steps
        self.cells = np.zeros((n_slots, 2), int)
        self.clock = np.zeros(n_slots, int)
        self.has_coin = np.zeros(n_slots, bool)

    def reset(self, slots, seeds):
        self.cells[slots] = START + np.stack([seeds % 7, seeds % 2], axis=1)
        self.clock[slots] = self.has_coin[slots] = 0

    def step(self, slots, actions):
        before = self.cells[slots]
        wanted = before + MOVES[actions]
        moves = (actions > 0) & (self._sign(wanted) != "#") & (self._sign(before) != "~")
        self.cells[slots] = np.where(moves[:, None], wanted, before)
        self.clock[slots] += 1
        sign = self._sign(self.cells[slots])
        takes = (sign == "c") & ~self.has_coin[slots]
        self.has_coin[slots] |= takes
        rewards = (sign == "e") + 0.2 * (takes | (moves & (sign == "$"))) - 0.002
        return rewards, sign == "e", self.clock[slots] == self.steps

    def observe(self, slots):
        return (2 * self.cells[slots] / SIGNS.shape - 1).astype(np.float32)

    def agent_position(self, slots):
        return self.cells[slots]

    def render(self, slot):
        picture = np.repeat(np.uint8(255) * (self.signs != "#")[..., None], 3, axis=2)
        picture[tuple(self.cells[slot])] = 255, 0, 0
        return picture.transpose(1, 0, 2).copy()

    def _sign(self, cells):
        return self.signs[cells[:, 0], cells[:, 1]]


FORMS = {
    "list": lambda x, y: {"position": [x, y]},
    "array": lambda x, y: {"position": np.float32([x, y])},
    "dict": lambda x, y: {"position": {"y": y, "X": x}},
    "godot": lambda x, y: {"position": f"({x}, {y})"},
    "unreal": lambda x, y: {"position": f"X={x:.3f} Y={y:.3f} Z=0.000"},
    "apart": lambda x, y: {"player": {"x": x, "y": y}},
    "word": lambda x, y: {"position": "left"},
    "long": lambda x, y: {"position": [x, y, x, y]},
    "none": lambda x, y: {"lives": 3},
}


class Field(gymnasium.Env):
    """Open ground with a wind, which draws from NumPy's global generator unless it is `unseeded`."""

    observation_space = spaces.Box(-np.inf, np.inf, (2,), np.float32)
    action_space = spaces.Discrete(len(MOVES))

    def __init__(self, form="list", unseeded=False, room="cellar"):
        self.form = FORMS[form]
        self.wind = np.random.default_rng() if unseeded else np.random
        self.room = room

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.place = self.np_random.integers(3, size=2).astype(float)
        self.clock = 0
        self.is_lucky = self.np_random.random() < 0.04
        return self.place.astype(np.float32), self._info()

    def step(self, action):
        self.place = self.place + MOVES[action] + self.wind.choice([-0.25, 0.25])
        self.clock += 1
        reward = 100.0 if self.is_lucky and self.clock == 3 else 1.0
        return self.place.astype(np.float32), reward, False, self.clock == 6, self._info()

    def _info(self):
        return {"room": self.room, **self.form(*self.place.tolist())}
