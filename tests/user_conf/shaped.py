"""One game in the form of each backend, with whatever spaces a test asks for. It refuses illegal actions."""

from copy import deepcopy
from dataclasses import dataclass, field

import gymnasium
import numpy as np
from gymnasium import spaces
from gymnasium.vector import SyncVectorEnv
from gymnasium.vector.utils import batch_space, concatenate, create_empty_array, iterate
from pettingzoo import ParallelEnv
from stable_baselines3.common.vec_env import DummyVecEnv

LENGTH = 3


@dataclass
class Shape:
    observation: spaces.Space = field(default_factory=lambda: spaces.Box(-1, 1, (3,)))
    action: spaces.Space = field(default_factory=lambda: spaces.Discrete(3))
    masked: bool = False
    # Each observation with its mask, and the action that it got.
    played: list = field(default_factory=list)


# A test sets this. A worker process has only the one here.
SHAPE = Shape(
    spaces.Dict(hand=spaces.Tuple([spaces.Discrete(3, start=1), spaces.Box(0, 1, ())]), name=spaces.Text(3)),
    spaces.Dict(aim=spaces.MultiDiscrete([[2, 3]], start=[[-4, 7]]), push=spaces.Box(-2, 2, (), np.int8)),
)


def leaves(space, value):
    """Each leaf of `space`, with the keys that lead to it and its part of `value`."""
    if not isinstance(space, spaces.Dict | spaces.Tuple):
        return [((), space, value)]
    keys = space.keys() if isinstance(space, spaces.Dict) else range(len(space))
    return [((key, *place), *rest) for key in keys for place, *rest in leaves(space[key], value[key])]


def is_legal(space, action):
    """Stricter than Gymnasium, which lets floats pass as flags and wider integers as narrow ones."""
    typed = all(
        value.dtype == leaf.dtype and value.shape == leaf.shape for _, leaf, value in leaves(space, action)
    )
    return typed and _as_arrays(space, action) in space


def _as_arrays(space, value):
    if isinstance(space, spaces.Dict):
        return {key: _as_arrays(part, value[key]) for key, part in space.items()}
    if isinstance(space, spaces.Tuple):
        return tuple(map(_as_arrays, space, value))
    return np.asarray(value)


def _choices(space, action):
    """The size of each choice, and the option taken, as counted from 0."""
    for _, leaf, value in leaves(space, action):
        if isinstance(leaf, spaces.MultiBinary):
            yield from ((2, int(flag)) for flag in np.ravel(value))
        else:
            sizes = np.ravel(leaf.n if isinstance(leaf, spaces.Discrete) else leaf.nvec).tolist()
            yield from zip(sizes, (np.ravel(value).astype(int) - np.ravel(leaf.start)).tolist(), strict=True)


class Game(gymnasium.Env):
    def __init__(self):
        self.shape = SHAPE
        self.observation_space, self.action_space = deepcopy(SHAPE.observation), deepcopy(SHAPE.action)

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        for space in (self.observation_space, self.action_space):
            space.seed(int(self.np_random.integers(2**31)))
        self.turn = 0
        return self._observe()

    def step(self, action):
        action = self._widened(action)
        assert is_legal(self.action_space, action), f"{action!r} is not in {self.action_space}"
        if self.mask is not None:
            branches = [np.arange(size) == index for size, index in _choices(self.action_space, action)]
            assert self.mask[np.concatenate(branches)].all(), "a forbidden action"
        self.shape.played.append((self.seen, self.mask, deepcopy(action)))
        self.turn += 1
        observation, info = self._observe()
        return observation, np.array([self.np_random.normal()]), False, self.turn >= LENGTH, info

    def _widened(self, action):
        """SB3 gives float32 for a float64 `Box`, which is legal."""
        is_wide = isinstance(self.action_space, spaces.Box) and self.action_space.dtype == np.float64
        return action.astype(np.float64) if is_wide else action

    def _observe(self):
        self.seen, self.mask = self.observation_space.sample(), None
        if not self.shape.masked:
            return deepcopy(self.seen), {}
        allowed = _choices(self.action_space, self.action_space.sample())
        self.mask = np.concatenate(
            [(np.arange(size) == index) | (self.np_random.random(size) < 0.4) for size, index in allowed]
        )
        return deepcopy(self.seen), {"action_mask": self.mask}


class Pair(ParallelEnv):
    possible_agents = ("left", "right")
    metadata = {}  # noqa: RUF012

    def __init__(self):
        self.games = {agent: Game() for agent in self.possible_agents}

    def observation_space(self, agent):
        return self.games[agent].observation_space

    def action_space(self, agent):
        return self.games[agent].action_space

    def reset(self, seed=None, options=None):
        self.agents = list(self.possible_agents)
        seeds = [seed, seed and seed + 1]
        return self._by_agent(
            [game.reset(seed=own) for game, own in zip(self.games.values(), seeds, strict=True)]
        )

    def step(self, actions):
        results = self._by_agent([game.step(actions[agent]) for agent, game in self.games.items()])
        self.agents = [agent for agent in self.agents if not results[3][agent]]
        return results

    def _by_agent(self, results):
        return tuple(dict(zip(self.games, values, strict=True)) for values in zip(*results, strict=True))


class Simulator:
    def __init__(self, n_slots):
        self.games = [Game() for _ in range(n_slots)]
        self.observation_space, self.action_space = SHAPE.observation, SHAPE.action
        if SHAPE.masked:
            self.legal_actions = lambda slots: np.array([self.games[slot].mask for slot in slots])

    def reset(self, slots, seeds):
        for slot, seed in zip(slots, seeds, strict=True):
            self.games[slot].reset(seed=int(seed))

    def step(self, slots, actions):
        each = iterate(batch_space(self.action_space, len(slots)), actions)
        results = [self.games[slot].step(action)[1:4] for slot, action in zip(slots, each, strict=True)]
        return tuple(map(np.array, zip(*results, strict=True)))

    def observe(self, slots):
        rows = create_empty_array(self.observation_space, len(slots))
        return concatenate(self.observation_space, [self.games[slot].seen for slot in slots], rows)


class Matching:
    """Both sides move at once. Its scripted player repeats the card that it is shown."""

    sides = 2
    observation_space = spaces.Dict(table=spaces.Tuple([spaces.Discrete(3, start=10), spaces.Box(0, 1, ())]))
    action_space = spaces.Discrete(3, start=10)
    players = {  # noqa: RUF012
        "echo": lambda observations, masks: observations["table"][0],
        "from_zero": lambda observations, masks: observations["table"][0] - 10,
    }

    def __init__(self, n_slots):
        self.cards = np.zeros(n_slots, np.int64)

    def reset(self, slots, seeds):
        self.cards[slots] = 10 + seeds % 3

    def step(self, slots, actions):
        assert ((actions >= 10) & (actions <= 12)).all()
        rewards = (actions == self.cards[slots, None]).astype(float)
        SHAPE.played += rewards.tolist()
        return rewards, np.ones(len(slots), bool), np.zeros(len(slots), bool)

    def observe(self, slots, sides):
        return {"table": (self.cards[slots], sides.astype(np.float32))}


class _ScalarReward(gymnasium.RewardWrapper):
    """The libraries' own batches take no other."""

    def reward(self, reward):
        return reward.item()


def sb3_batch(n_envs):
    return DummyVecEnv([lambda: _ScalarReward(Game())] * n_envs)


def gymnasium_batch(num_envs, mode):
    return SyncVectorEnv([lambda: _ScalarReward(Game())] * num_envs, autoreset_mode=mode)


class Odd(gymnasium.Env):
    """Returns what a test has put into RETURNS, from the second step on."""

    observation_space, action_space = spaces.Box(-1, 1, (2,)), spaces.Discrete(2)

    def reset(self, *, seed=None, options=None):
        self.options, self.turn = options, 0
        return RETURNS.get("reset", (np.zeros(2, np.float32), {}))

    def step(self, action):
        self.turn += 1
        usual = np.zeros(2, np.float32), 0.0, False, self.turn >= LENGTH, {}
        return RETURNS.get("step", usual) if self.turn > 1 else usual


class Unseeded(Odd):
    def reset(self):
        return np.zeros(2, np.float32)


class Mended(gymnasium.Wrapper):
    """A user's own way from four values to five."""

    def __init__(self):
        super().__init__(Odd())

    def step(self, action):
        observation, reward, done, *_, info = self.env.step(action)
        return observation, reward, done, False, info


RETURNS = {}
gymnasium.register("Odd-v0", Odd, max_episode_steps=9)
