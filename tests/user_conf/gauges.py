"""Games whose observations lie far from zero, and the parts that meet them under `normalize`."""

from typing import ClassVar

import gymnasium
import numpy as np
from gymnasium import spaces
from stable_baselines3 import PPO
from stable_baselines3.common.buffers import ReplayBuffer
from stable_baselines3.common.callbacks import BaseCallback

from research import Wrapper

PLACE = spaces.Box(0, 200, (1,), np.float32)


class Gauge(gymnasium.Env):
    """Eight times, say whether the gauge is above 100. Guessing scores 4."""

    action_space = spaces.Discrete(2)

    def __init__(self, dtype="float32", continuous=False):
        self.observation_space = spaces.Box(90, 110, (1,), np.dtype(dtype).type)
        if continuous:
            self.action_space = spaces.Box(-1, 1, (1,), np.dtype(dtype).type)

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.steps = 0
        return self._draw(), {}

    def step(self, action):
        self.steps += 1
        reward = float((np.sum(action) > 0) == (self.gauge > 100))
        return self._draw(), reward, self.steps == 8, False, {}

    def _draw(self):
        self.gauge = 100 + self.np_random.choice([-1, 1]) * self.np_random.uniform(2, 9)
        return np.array([self.gauge], self.observation_space.dtype)


class Clock(gymnasium.Env):
    """Shows its steps, and pays a hundred times those. The last observation is far off, and gets clipped."""

    action_space = spaces.Discrete(2)

    def __init__(self, length=3, picture=False):
        self.length = length
        self.observation_space = spaces.Box(
            0, 255, *(((6, 6, 1), np.uint8) if picture else ((1,), np.float32))
        )

    def reset(self, *, seed=None, options=None):
        self.steps = 0
        return self._shown(0), {}

    def step(self, action):
        self.steps += 1
        over = self.steps == self.length
        return self._shown(200 if over else self.steps), 100.0 * self.steps, False, over, {}

    def _shown(self, value):
        return np.full(self.observation_space.shape, value, self.observation_space.dtype)


class Walk(gymnasium.Env):
    """Walk to within 1 of a goal. Every place lies between 80 and 120."""

    observation_space = spaces.Dict(observation=PLACE, achieved_goal=PLACE, desired_goal=PLACE)
    action_space = spaces.Box(-1, 1, (1,), np.float32)

    def __init__(self, reads_info=False):
        self.reads_info = reads_info

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.steps = 0
        self.place, self.goal = self.np_random.uniform(90, 110, (2, 1)).astype(np.float32)
        return self._seen(), {}

    def step(self, action):
        self.steps += 1
        self.place = self.place + action
        info = {"effort": np.abs(action)}
        (reward,) = self.compute_reward(self.place[None], self.goal[None], [info])
        return self._seen(), reward, False, self.steps == 7, info

    def compute_reward(self, achieved, desired, infos):
        assert achieved.min() > 80, "These are not the game's goals."
        efforts = np.array([info["effort"].sum() for info in infos]) if self.reads_info else 0
        return -1.0 * (np.abs(achieved - desired)[:, 0] > 1) - efforts

    def _seen(self):
        return {"observation": self.place, "achieved_goal": self.place, "desired_goal": self.goal}


class SavedWalk(Walk):
    def get_state(self):
        return {"walk": (self.steps, self.place, self.goal), "random": self.np_random.bit_generator.state}

    def set_state(self, state):
        self.steps, self.place, self.goal = state["walk"]
        self.np_random.bit_generator.state = state["random"]


class Shifted(Wrapper):
    """Adds to observations or rewards in place."""

    def __init__(self, env, observations=0.0, rewards=0.0):
        super().__init__(env)
        self.shifts = observations, rewards

    def step(self, actions):
        observations, rewards, terminated, truncated, info = self.env.step(actions)
        observations += self.shifts[0]
        rewards += self.shifts[1]
        return observations, rewards, terminated, truncated, info


class Counting(ReplayBuffer):
    """Its rewards depend on how often it was sampled."""

    def __init__(self, *args, **kwargs):
        super().__init__(*args, **kwargs)
        self.uses = np.zeros(self.buffer_size)

    def _get_samples(self, batch_inds, env=None):
        self.uses[batch_inds] += 1
        samples = super()._get_samples(batch_inds, env)
        return samples._replace(rewards=samples.rewards + self.uses.mean())


class CustomRollout(PPO):
    def collect_rollouts(self, *args, **kwargs):
        return super().collect_rollouts(*args, **kwargs)


class Inherited(CustomRollout): ...


class Spy(BaseCallback):
    """Leaves the model and the infos of each step where a test finds them."""

    found: ClassVar[dict] = {}

    def _on_training_start(self):
        self.found.update(model=self.model, infos=[])

    def _on_step(self):
        self.found["infos"].append([dict(info) for info in self.locals["infos"]])
        return True


class Drift(gymnasium.Env):
    """Push a point in three directions, with unequal bounds, until it strays."""

    observation_space = spaces.Dict(place=spaces.Box(-9, 9, (3,)), side=spaces.Discrete(2))
    action_space = spaces.Box(np.float32([-1, -2, 0]), np.float32([1, 1, 0.5]))

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.place = self.np_random.uniform(-1, 1, 3).astype(np.float32)
        return self._seen(), {}

    def step(self, action):
        self.place = self.place + action.astype(np.float32)
        return self._seen(), -float(self.place @ self.place), bool(abs(self.place).max() > 3), False, {}

    def _seen(self):
        return {"place": self.place, "side": int(self.place[0] > 0)}
