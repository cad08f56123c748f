"""A user's own environment and wrapper, with faults on request."""

import os
import signal
import time
from pathlib import Path

import gymnasium
import numpy as np
from gymnasium import spaces
from gymnasium.vector import VectorWrapper


class Counter(gymnasium.Env):
    """Observes its step count and a random cue, pays for repeating the cue, and ends after `length` steps."""

    def __init__(self, length=5, truncates=False, continuous=False, fault=None, fault_at=0, brake=None):
        self.brake = brake
        self.observation_space = spaces.Box(0, np.inf, (2,), np.float32)
        self.action_space = spaces.Box(-1, 1, (1,), np.float32) if continuous else spaces.Discrete(2)
        self.length, self.truncates, self.fault, self.fault_at = length, truncates, fault, fault_at
        self.steps = self.total = self.cue = 0

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.steps = 0
        self.length = (options or {}).get("length", self.length)
        return self._observe(), {"pid": os.getpid()}

    def step(self, action):
        if self.brake and os.path.exists(self.brake):  # noqa: PTH110
            time.sleep(0.02)
        reward = 1.0 - abs(float(np.sum(action)) - self.cue)
        self.steps += 1
        self.total += 1
        observation = self._observe()
        match self.fault if self.total == self.fault_at else None:
            case "nan_reward":
                reward = np.nan
            case "nan_observation":
                observation[1] = np.nan
            case "huge_reward":
                reward = 1e30
            case "die":
                os.kill(os.getpid(), signal.SIGKILL)
            case "hang":
                time.sleep(600)
        over = self.steps >= self.length
        info = {"note": f"step {self.steps}", "metrics": {"total": self.total}}
        return observation, reward, over and not self.truncates, over and self.truncates, info

    def doubled(self, value):
        return 2 * value + self.length

    def get_state(self):
        return {"counts": (self.steps, self.total, self.cue), "random": self.np_random.bit_generator.state}

    def set_state(self, state):
        self.steps, self.total, self.cue = state["counts"]
        self.np_random.bit_generator.state = state["random"]

    def _observe(self):
        self.cue = int(self.np_random.integers(2))
        return np.array([self.steps, self.cue], np.float32)


class Diary(Counter):
    """Writes the other arguments that it was given into its `folder`."""

    def __init__(self, folder=None, fault=None, fault_at=0, **others):
        super().__init__(fault=fault, fault_at=fault_at)
        if folder:
            Path(folder).mkdir(parents=True, exist_ok=True)
            Path(folder, "given.txt").write_text(repr(others), "utf-8")


class Screen(gymnasium.Env):
    """Shows a camera image. If `cued`, one half of it is dark, and naming the other pays."""

    def __init__(self, shape=(20, 24, 3), cued=False):
        self.cued = cued
        self.observation_space = spaces.Box(0, 255, tuple(shape), np.uint8)
        self.action_space = spaces.Discrete(2, start=5)

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.observation_space.seed(int(self.np_random.integers(2**31)))
        return self._observe(), {}

    def step(self, action):
        assert action in (5, 6)
        reward = float(not self.cued or action == 5 + self.cue)
        return self._observe(), reward, False, self.np_random.random() < 0.2, {}

    def _observe(self):
        image = self.observation_space.sample()
        if self.cued:
            self.cue = int(self.np_random.integers(2))
            np.array_split(image, 2, axis=1)[self.cue][...] = 0
        return image


class Bonus(VectorWrapper):
    def __init__(self, env, amount):
        super().__init__(env)
        self.amount = amount

    def step(self, actions):
        observations, rewards, *rest = self.env.step(actions)
        return observations, rewards + self.amount, *rest


class Interrupt(VectorWrapper):
    """Sends this process a SIGTERM on the step that INTERRUPT_AT names, which is no part of the config."""

    steps = 0

    def step(self, actions):
        self.steps += 1
        if str(self.steps) == os.environ.get("INTERRUPT_AT"):
            signal.raise_signal(signal.SIGTERM)
        return self.env.step(actions)
