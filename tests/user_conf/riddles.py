"""Games that only memory, joint actions or attention can solve."""

import gymnasium
import numpy as np
from gymnasium import spaces
from pettingzoo import AECEnv

from research import EntityList


class Recall(AECEnv):
    """Each agent sees a cue on its first turn alone, and is paid for naming it on its last.

    Turns come in a random order, so agents idle for uneven stretches. Until then they may only pass.
    """

    possible_agents = ("player_0", "player_1")
    metadata = {}  # noqa: RUF012
    CUES, TURNS = 3, 4

    def observation_space(self, agent):
        mask = spaces.Box(0, 1, (self.CUES + 1,), np.int8)
        return spaces.Dict(observation=spaces.Box(0, 1, (self.CUES + 1,)), action_mask=mask)

    def action_space(self, agent):
        return spaces.Discrete(self.CUES + 1)

    def reset(self, seed=None, options=None):
        if seed is not None:
            self.random = np.random.default_rng(seed)
        self.agents = list(self.possible_agents)
        self.cues = {agent: self.random.integers(self.CUES) for agent in self.agents}
        self.turns, self.rewards, self._cumulative_rewards, self.terminations, self.truncations = (
            dict.fromkeys(self.agents, 0) for _ in range(5)
        )
        self.infos = {agent: {} for agent in self.agents}
        self.agent_selection = self.agents[self.random.integers(2)]

    def observe(self, agent):
        is_last = self.turns[agent] == self.TURNS - 1
        seen = np.zeros(self.CUES + 1, np.float32)
        seen[self.cues[agent]], seen[-1] = self.turns[agent] == 0, is_last
        return {"observation": seen, "action_mask": np.int8([is_last] * self.CUES + [not is_last])}

    def step(self, action):
        agent = self.agent_selection
        if self.terminations[agent]:
            self.agents.remove(agent)
        else:
            assert self.observe(agent)["action_mask"][action], "a forbidden action"
            self.turns[agent] += 1
            self._cumulative_rewards[agent] = float(action == self.cues[agent])
            self.terminations[agent] = self.turns[agent] == self.TURNS
        if self.agents:
            self.agent_selection = self.agents[self.random.integers(len(self.agents))]


class Archer(gymnasium.Env):
    """It pays for the target that the cue names, and for the right pull. One other target is closed."""

    observation_space = spaces.Discrete(3)
    action_space = spaces.Dict(pull=spaces.Box(-1, 1, (1,)), target=spaces.Discrete(3, start=1))

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.cue = self.np_random.integers(3)
        self.open = np.arange(3) != (self.cue + self.np_random.integers(1, 3)) % 3
        return self.cue, {"action_mask": {"target": self.open}}

    def step(self, action):
        assert action in self.action_space
        assert self.open[action["target"] - 1], "a forbidden action"
        reward = (action["target"] - 1 == self.cue) - abs(action["pull"][0] - (self.cue - 1) / 2)
        return self.cue, reward, True, False, {}


class Crowd(gymnasium.Env):
    """One of a few entities is marked. It pays for naming the side on which that one stands."""

    observation_space = spaces.Dict(others=EntityList(6, 2), clock=spaces.Box(0, 1, (1,)))
    action_space = spaces.Discrete(2)

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        count = self.np_random.integers(1, 7)
        others = np.zeros((6, 2), np.float32)
        others[:count, 0], others[0, 1] = self.np_random.choice([-1, 1], count), 1
        self.side = others[0, 0] > 0
        self.seen = {"others": self.np_random.permutation(others), "clock": np.ones(1, np.float32)}
        return self.seen, {}

    def step(self, action):
        return self.seen, float(action == self.side), True, False, {}


def converted_tictactoe():
    from pettingzoo.classic.tictactoe.tictactoe import env
    from pettingzoo.utils.conversions import turn_based_aec_to_parallel

    return turn_based_aec_to_parallel(env())
