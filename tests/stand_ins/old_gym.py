"""Stands in for both the old `gym` and a fork of gym-pcgrl."""

from types import SimpleNamespace

import numpy as np
from gymnasium import spaces


class OldLevel:
    action_space = SimpleNamespace(n=3)
    get_num_tiles, get_border_tile, close = (lambda self: 3), (lambda self: 1), (lambda self: None)

    def __init__(self, name):
        self.unwrapped, self.width, self.wide = self, 4, "wide" in name

    def adjust_param(self, change_percentage=None, **kwargs):
        if change_percentage:
            self.max_changes = int(change_percentage * self.width * 2)
        self.width = kwargs.get("width", self.width)
        parts = {"map": spaces.Box(0, 2, (2, self.width))} | (
            {} if self.wide else {"pos": spaces.Discrete(9)}
        )
        self.observation_space = spaces.Dict(parts)

    def seed(self, seed): ...

    def reset(self):
        self.map, self.iterations, self.changes = np.zeros((2, self.width), np.uint8), 0, 0
        return {"map": self.map, "pos": np.array([0, 1], np.uint8)}

    def step(self, action):
        x, y, tile = action if self.wide else (0, 1, action)
        self.changes, self.iterations = self.changes + (self.map[y, x] != tile), self.iterations + 1
        self.map[y, x] = tile
        info = {name: getattr(self, name) for name in ("changes", "iterations", "max_changes")} | {
            "max_iterations": 4
        }
        return (
            {"map": self.map, "pos": [0, 1]},
            1,
            self.changes >= self.max_changes or self.iterations >= 4,
            info,
        )


make, envs = OldLevel, SimpleNamespace(registry={"maze-narrow-v0": None, "maze-wide-v0": None})
