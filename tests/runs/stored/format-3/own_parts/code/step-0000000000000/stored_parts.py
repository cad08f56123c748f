"""The user's parts that the stored runs name. They use only what format 1's release offered."""

import gymnasium
import numpy as np
from gymnasium import spaces
from gymnasium.vector import VectorWrapper


class Dial(gymnasium.Env):
    """Pays for repeating the number that it shows."""

    observation_space = spaces.Box(-1, 1, (2,), np.float32)
    action_space = spaces.Box(-1, 1, (1,), np.float32)

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.steps = 0
        return self._observe(), {}

    def step(self, action):
        reward = -abs(float(action[0]) - self.shown)
        self.steps += 1
        return self._observe(), reward, False, self.steps == 5, {}

    def get_state(self):
        return {"steps": self.steps, "shown": self.shown, "random": self.np_random.bit_generator.state}

    def set_state(self, state):
        self.steps, self.shown = state["steps"], state["shown"]
        self.np_random.bit_generator.state = state["random"]

    def _observe(self):
        self.shown = float(self.np_random.uniform(-1, 1))
        return np.array([self.shown, self.steps / 5], np.float32)


class GrowingBonus(VectorWrapper):
    """Adds more to the reward with each step of training. The returns that are reported stay the game's."""

    steps = 0

    def step(self, actions):
        observations, rewards, terminated, truncated, info = self.env.step(actions)
        self.steps += 1
        shaped = rewards + 0.1 * self.steps * (rewards > -0.5)
        return observations, shaped, terminated, truncated, {"raw_reward": rewards, **info}

    def get_state(self):
        return {"steps": self.steps}

    def set_state(self, state):
        self.steps = state["steps"]


def growing_bonus(env):
    return GrowingBonus(env)
