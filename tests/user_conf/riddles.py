"""Games that only memory, joint actions, attention or two learners can solve."""

import gymnasium
import numpy as np
from gymnasium import spaces
from pettingzoo import AECEnv, ParallelEnv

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


class Remembering:
    """Plays `Recall` perfectly, as an actor."""

    def __init__(self):
        self.cues = {}

    def __call__(self, observations, masks, slots, beginning):
        self.cues |= dict(zip(slots[beginning], observations[beginning].argmax(axis=1), strict=True))
        return np.where(observations[:, -1], [self.cues[slot] for slot in slots], Recall.CUES)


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


def archer(observations, masks):
    """Plays `Archer` perfectly."""
    return {"pull": (observations[:, None] - 1) / 2, "target": observations + 1}


class Corridor(gymnasium.Env):
    """Each cell has one right door, and a wrong one ends the episode. Only the last cell pays."""

    observation_space = spaces.Box(0, 50, (2,))
    action_space = spaces.Discrete(3)

    def __init__(self, cells=12):
        self.usual_cells = cells

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.cells, self.cell = (options or {}).get("cells", self.usual_cells), 0
        return self._observe(), {}

    def step(self, action):
        is_right = action == self.door
        self.cell += 1
        has_won = bool(is_right and self.cell >= self.cells)
        ended = has_won or not is_right
        return (
            self._observe(),
            float(has_won),
            ended,
            False,
            {"is_success": has_won, "metrics": {"cells": self.cells}},
        )

    def _observe(self):
        self.door = self.np_random.integers(3)
        return np.float32([20 + self.door, self.cell / 12])


def right_door(observations, masks):
    return observations[:, 0].astype(int) - 20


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


class Signal(ParallelEnv):
    """The speaker sees which door pays, and the listeners see only its last word. All are paid alike."""

    possible_agents = ("speaker_0", "listener_0", "listener_1")
    metadata = {}  # noqa: RUF012

    def observation_space(self, agent):
        return spaces.Discrete(2 if agent == "speaker_0" else 4)

    def action_space(self, agent):
        return spaces.Discrete(3 if agent == "speaker_0" else 2)

    def reset(self, seed=None, options=None):
        if seed is not None:
            self.random = np.random.default_rng(seed)
        self.agents, self.door, self.word = list(self.possible_agents), self.random.integers(2), 3
        return self._seen(), self._each({})

    def step(self, actions):
        is_over, self.word = self.word != 3, actions["speaker_0"]
        reward = is_over * np.mean([actions[agent] == self.door for agent in self.possible_agents[1:]])
        self.agents = [] if is_over else self.agents
        return self._seen(), self._each(reward), self._each(is_over), self._each(False), self._each({})

    def _seen(self):
        return self._each(self.word) | {"speaker_0": self.door}

    def _each(self, value):
        return dict.fromkeys(self.possible_agents, value)


class Penalty(ParallelEnv):
    """A shot below 0 costs the striker a point. Any other wins one, unless the keeper dives."""

    possible_agents = ("striker", "keeper")
    metadata = {}  # noqa: RUF012

    def observation_space(self, agent):
        return spaces.Box(0, 2, (1 + (agent == "keeper"),))

    def action_space(self, agent):
        return spaces.Box(-1, 1, (1,)) if agent == "striker" else spaces.Discrete(2)

    def reset(self, seed=None, options=None):
        self.agents, self.shots = list(self.possible_agents), 0
        return self._seen(), {agent: {} for agent in self.agents}

    def step(self, actions):
        self.shots += 1
        gain = float(actions["keeper"] == 0) if actions["striker"][0] > 0 else -1.0
        ended = dict.fromkeys(self.agents, self.shots == 2)
        self.agents = [] if self.shots == 2 else self.agents
        rewards = {"striker": gain, "keeper": -gain}
        return self._seen(), rewards, ended, dict.fromkeys(ended, False), {agent: {} for agent in ended}

    def _seen(self):
        return {
            agent: np.full(self.observation_space(agent).shape, self.shots, "f")
            for agent in self.possible_agents
        }


def converted_tictactoe():
    from pettingzoo.classic.tictactoe.tictactoe import env
    from pettingzoo.utils.conversions import turn_based_aec_to_parallel

    return turn_based_aec_to_parallel(env())
