"""Stock Stable-Baselines3's PPO on Gymnasium's games, with the RL Zoo's settings, for a given time."""

from time import monotonic
from typing import Any, NamedTuple

import numpy as np
from stable_baselines3 import PPO
from stable_baselines3.common.callbacks import BaseCallback
from stable_baselines3.common.env_util import make_vec_env
from stable_baselines3.common.evaluation import evaluate_policy
from stable_baselines3.common.vec_env import VecEnv, VecNormalize, sync_envs_normalization
from torch import nn

EVALUATION_GAMES = 10
EVALUATION_SEED = 1_000_000
MORE_STEPS_THAN_FIT = 10**9


class Settings(NamedTuple):
    n_envs: int
    normalize: bool
    ppo: dict[str, Any]


_WIDE = {"log_std_init": -2, "ortho_init": False, "activation_fn": nn.ReLU, "net_arch": [256, 256]}
# The values of hyperparams/ppo.yml at 22e3ff2 that differ from SB3's defaults. MuJoCo's were tuned on v4.
ZOO = {
    "LunarLander-v3": Settings(
        16, False, {"n_steps": 1024, "gamma": 0.999, "gae_lambda": 0.98, "n_epochs": 4, "ent_coef": 0.01}
    ),
    "BipedalWalker-v3": Settings(32, True, {"gamma": 0.999, "clip_range": 0.18}),
    "Hopper-v5": Settings(
        1,
        True,
        {"n_steps": 512, "batch_size": 32, "n_epochs": 5, "gamma": 0.999, "gae_lambda": 0.99}
        | {"learning_rate": 9.80828e-05, "ent_coef": 0.00229519, "vf_coef": 0.835671, "max_grad_norm": 0.7}
        | {"policy_kwargs": _WIDE},
    ),
    "HalfCheetah-v5": Settings(
        1,
        True,
        {"n_steps": 512, "n_epochs": 20, "gamma": 0.98, "gae_lambda": 0.92, "clip_range": 0.1}
        | {"learning_rate": 2.0633e-05, "ent_coef": 0.000401762, "vf_coef": 0.58096, "max_grad_norm": 0.8}
        | {"policy_kwargs": _WIDE},
    ),
    "Walker2d-v5": Settings(
        1,
        True,
        {"n_steps": 512, "batch_size": 32, "n_epochs": 20, "clip_range": 0.1}
        | {"learning_rate": 5.05041e-05, "ent_coef": 0.000585045, "vf_coef": 0.871923, "max_grad_norm": 1},
    ),
}


class Clock(BaseCallback):
    """Notes training's mean return after each rollout, and stops at the first step after its time."""

    def __init__(self, seconds: float) -> None:
        super().__init__()
        self._limit = seconds
        self._started = monotonic()
        self.curve: list[tuple[float, int, float]] = []

    @property
    def seconds(self) -> float:
        return monotonic() - self._started

    def _on_step(self) -> bool:
        return self.seconds < self._limit

    def _on_rollout_end(self) -> None:
        if episodes := self.model.ep_info_buffer:
            mean = float(np.mean([episode["r"] for episode in episodes]))
            self.curve.append((self.seconds, self.num_timesteps, mean))


def _games(game: str, n_envs: int, seed: int, *, training: bool) -> VecEnv:
    settings = ZOO[game]
    envs = make_vec_env(game, n_envs, seed)
    if not settings.normalize:
        return envs
    return VecNormalize(envs, training=training, gamma=settings.ppo.get("gamma", 0.99))


def train(game: str, seed: int, seconds: float) -> tuple[PPO, Clock]:
    settings = ZOO[game]
    envs = _games(game, settings.n_envs, seed, training=True)
    model = PPO("MlpPolicy", envs, seed=seed, device="cpu", **settings.ppo)
    clock = Clock(seconds)
    return model.learn(MORE_STEPS_THAN_FIT, clock), clock


def mean_return(model: PPO, game: str, episodes: int) -> float:
    envs = _games(game, EVALUATION_GAMES, EVALUATION_SEED, training=False)
    assert model.env is not None
    sync_envs_normalization(model.env, envs)
    returns, _ = evaluate_policy(model, envs, episodes, deterministic=True, return_episode_rewards=True)
    return float(np.mean(returns))
