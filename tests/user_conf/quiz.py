"""Games whose score can be worked out from a player's answers alone."""

import numpy as np
from gymnasium import spaces

OPTIONS, QUESTIONS = 4, 12


class Quiz:
    """Shows a cue, and pays 1 for naming it."""

    observation_space = spaces.Box(0, 1, (OPTIONS,), np.float32)
    action_space = spaces.Discrete(OPTIONS)
    seats = 1

    def __init__(self, n_slots):
        self.cues = np.zeros((n_slots, QUESTIONS + 1, self.seats), int)
        self.asked = np.zeros(n_slots, int)

    def reset(self, slots, seeds):
        self.asked[slots] = 0
        self.cues[slots] = [
            np.random.default_rng(seed).integers(OPTIONS, size=self.cues.shape[1:]) for seed in seeds
        ]

    def step(self, slots, actions):
        cues = self.cues[slots, self.asked[slots]].reshape(actions.shape)
        self.asked[slots] += 1
        return (actions == cues).astype(float), self.asked[slots] == QUESTIONS, np.zeros(len(slots), bool)

    def observe(self, slots, sides=0):
        return np.eye(OPTIONS, dtype=np.float32)[self.cues[slots, self.asked[slots], sides]]


class Contest(Quiz):
    """Two answer at once. The option after the cue is forbidden, and raises."""

    sides = seats = 2

    def step(self, slots, actions):
        assert (actions != (self.cues[slots, self.asked[slots]] + 1) % OPTIONS).all()
        return super().step(slots, actions)

    def observe(self, slots, sides):
        return super().observe(slots, sides)

    def legal_actions(self, slots, sides):
        return np.roll(self.observe(slots, sides), 1, axis=1) == 0
