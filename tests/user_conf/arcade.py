"""A game with lives, the wrappers that Atari games get, and the ways in which users batch such games."""

from functools import partial
from pkgutil import resolve_name
from types import SimpleNamespace

import gymnasium
import numpy as np
from gymnasium import spaces
from gymnasium.vector import AutoresetMode, SyncVectorEnv, VectorEnv, VectorWrapper

from research import Wrapper


class Arcade(gymnasium.Env):
    """Each game is the same for the same actions. It loses a life every `life` steps."""

    observation_space, action_space = spaces.Box(0, 1000, (1,), np.float32), spaces.Discrete(3)
    level = 1

    def __init__(self, lives=3, life=7, infos=()):
        self.n_lives, self.life, self.infos = lives, life, infos
        self.ale = SimpleNamespace(lives=self.lives)
        self.seen = np.zeros(1, np.float32)
        self.games = []

    def lives(self):
        return self.n_lives - self.steps // self.life

    def get_action_meanings(self):
        return ["NOOP", "FIRE", "UP"]

    def reset(self, seed=None, options=None):
        super().reset(seed=seed)
        self.seed, self.steps, self.seen[0] = seed, 0, 0
        self.level = (options or {}).get("level", self.level)
        self.games.append([])
        return self.seen, {}

    def step(self, action):
        self.steps += 1
        self.seen[0] = self.steps
        reward = float(self.steps + 10 * action) * self.level
        self.games[-1].append(reward)
        info = self.infos[self.np_random.integers(len(self.infos))] if self.infos else {}
        self.told = info
        return self.seen, reward, self.lives() == 0, False, info


class GivesUp(gymnasium.Wrapper):
    """Ends the game for good at its fifth step."""

    def step(self, action):
        observation, reward, terminated, truncated, info = self.env.step(action)
        return observation, reward, terminated or self.unwrapped.steps >= 5, truncated, info


class Rounds(gymnasium.Wrapper):
    """Ends an episode at every third step, and lets the game go on."""

    is_over = True

    def step(self, action):
        self.seen, reward, terminated, truncated, info = self.env.step(action)
        self.is_over = terminated or truncated
        return self.seen, reward, terminated or self.unwrapped.steps % 3 == 0, truncated, info

    def reset(self, **arguments):
        return self.env.reset(**arguments) if self.is_over else (self.seen, {})


def of_sb3(path):
    """It is imported late, so that a worker without it starts quickly."""
    return lambda *arguments, **options: resolve_name(f"stable_baselines3.common.{path}")(
        *arguments, **options
    )


WRAPPERS = {
    "clip": of_sb3("atari_wrappers.ClipRewardEnv"),
    "normalize": gymnasium.wrappers.NormalizeReward,
    "fire": of_sb3("atari_wrappers.FireResetEnv"),
    "repeat": partial(gymnasium.wrappers.MaxAndSkipObservation, skip=2),
    "lives": of_sb3("atari_wrappers.EpisodicLifeEnv"),
    "rounds": Rounds,
    "gives_up": GivesUp,
    "monitor": of_sb3("monitor.Monitor"),
    "observations": gymnasium.wrappers.NormalizeObservation,
}


def wrap(env, names):
    for name in names:
        env = WRAPPERS[name](env)
    return env


def game(names=(), **options):
    return wrap(Arcade(**options), names)


def sb3_batch(n_envs, names=(), in_workers=False, norm_obs=False, **options):
    from stable_baselines3.common.vec_env import DummyVecEnv, SubprocVecEnv, VecMonitor, VecNormalize

    makers = [partial(game, names, **options)] * n_envs
    envs = SubprocVecEnv(makers, "fork") if in_workers else DummyVecEnv(makers)
    return VecMonitor(VecNormalize(envs, norm_obs=norm_obs))


def gymnasium_batch(n_envs, mode, names=(), **options):
    envs = SyncVectorEnv([partial(game, names, **options)] * n_envs, autoreset_mode=mode)
    return gymnasium.wrappers.vector.TransformReward(envs, np.negative)


class Pool(VectorEnv):
    """Like EnvPool, it takes its size and its seed only when it is made."""

    metadata = {"autoreset_mode": AutoresetMode.NEXT_STEP}  # noqa: RUF012
    single_observation_space, single_action_space = spaces.Box(0, 1, (1,), np.float64), spaces.Discrete(2)

    def __init__(self, **settings):
        self.num_envs = settings.get("num_envs", 1)
        self.dice = np.random.default_rng(settings.get("seed", 42))
        self.speed = np.ones(self.num_envs)

    def reset(self, seed=None, options=None):
        return self.dice.random((self.num_envs, 1)), {}

    def step(self, actions):
        never = np.zeros(self.num_envs, bool)
        return self.reset()[0], self.speed.copy(), never, never, {"env_id": np.arange(self.num_envs)}


def pool(num_envs, seed):
    return Pool(num_envs=num_envs, seed=seed)


class Doubles(VectorWrapper):
    """Changes the rewards in place, and drops the info."""

    def step(self, actions):
        observations, rewards, terminated, truncated, _ = self.env.step(actions)
        rewards *= 2
        return observations, rewards, terminated, truncated, {}


class Rules(Wrapper):
    defines_score = True

    def step(self, actions):
        observations, rewards, *rest = self.env.step(actions)
        return observations, np.ones_like(rewards), *rest
