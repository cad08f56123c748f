"""Custom parts that an export cannot simply hold."""

import gymnasium
import numpy as np
from gymnasium.vector import VectorActionWrapper, VectorWrapper
from stable_baselines3.common.policies import ActorCriticPolicy


class _Trick:
    """Its `step` does the one thing that `trick` names, and its spaces stay the game's."""

    def __init__(self, env, trick):
        super().__init__(env)
        self.trick = trick

    def step(self, action):
        observation, reward, *ends, info = self.env.step(1 - action if self.trick == "swap" else action)
        match self.trick:
            case "mirror":
                observation = -observation
            case "in_place":
                observation[...] *= 0.5
            case "rare_clip":
                observation = observation.clip(-1000, 1000)
            case "repeat" if not np.any(ends):
                observation, reward, *ends, info = self.env.step(action)
            case "bonus":
                reward = reward + 1
            case "reads_info":
                reward = reward - info["metrics"]["regions"]
        return observation, reward, *ends, info


class Single(_Trick, gymnasium.Wrapper):
    pass


class Vector(_Trick, VectorWrapper):
    pass


class Swapped(VectorActionWrapper):
    def actions(self, actions):
        return 1 - actions


class OwnPrediction(ActorCriticPolicy):
    def _predict(self, observation, deterministic=False):
        distribution = self.get_distribution(observation)
        return distribution.mode() if deterministic else distribution.sample()
