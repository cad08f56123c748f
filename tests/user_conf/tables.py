"""Games that follow a script, under each interface, so that a plain loop can tell what they pay."""

import numpy as np
from gymnasium import spaces
from pettingzoo import AECEnv, ParallelEnv
from pettingzoo.utils import OrderEnforcingWrapper

# A hand is a list of moves. Each names the seat that makes it, what it pays each seat, and who then leaves.
HANDS = [[(0, (1, -1), ())]]
SEEN = spaces.Box(0, 99, (1,), np.float32)
CHOICES = spaces.Discrete(2)


class Table:
    """Deals `HANDS` in their order, again and again."""

    metadata = {}  # noqa: RUF012
    stake = 1
    hand_number = -1

    def __init__(self, kinds=None):
        self.possible_agents = [f"{kind}_{seat}" for seat, kind in enumerate(kinds or ["seat"] * n_seats())]
        self.seeds = []

    def observation_space(self, agent):
        return SEEN

    def action_space(self, agent):
        return CHOICES

    def deal(self, seed):
        self.seeds += [] if seed is None else [seed]
        self.hand_number = self.hand_number + 1 if seed is None else 0
        self.moves = list(HANDS[self.hand_number % len(HANDS)])
        self.agents = list(self.possible_agents)

    def play(self):
        """The rewards of those who are still in the hand, and whether it is over for each."""
        _, pay, leaving = self.moves.pop(0)
        seats = {agent: self.possible_agents.index(agent) for agent in self.agents}
        rewards = {agent: self.stake * pay[seat] for agent, seat in seats.items()}
        return rewards, {agent: seat in leaving or not self.moves for agent, seat in seats.items()}

    def observe(self, agent):
        return np.array([self.possible_agents.index(agent)], np.float32)

    def told(self, agent):
        return {"to": agent, "left": np.zeros(len(self.moves)), 7: None, "episode": "mine"}

    def raise_stake(self, by):
        self.stake += by
        return self.stake

    def close(self):
        pass


class InTurns(Table, AECEnv):
    def reset(self, seed=None, options=None):
        self.deal(seed)
        self.rewards = dict.fromkeys(self.agents, 0)
        self._cumulative_rewards = dict.fromkeys(self.agents, 0)
        self.terminations = dict.fromkeys(self.agents, not self.moves)
        self.truncations = dict.fromkeys(self.agents, False)
        self._select()

    def step(self, action):
        if self.terminations[self.agent_selection]:
            self.agents.remove(self.agent_selection)
        else:
            self._cumulative_rewards[self.agent_selection] = 0
            self.rewards, self.terminations = self.play()
            self._accumulate_rewards()
        self._select()

    def _select(self):
        self.infos = {agent: self.told(agent) for agent in self.agents}
        if self.agents:
            leaving = [agent for agent in self.agents if self.terminations[agent]]
            self.agent_selection = leaving[0] if leaving else self.possible_agents[self.moves[0][0]]


class AtOnce(Table, ParallelEnv):
    """Only the seat that is to move gets an observation."""

    def reset(self, seed=None, options=None):
        self.deal(seed)
        return self._observations(), {agent: self.told(agent) for agent in self.agents}

    def step(self, actions):
        rewards, over = self.play()
        self.agents = [agent for agent in self.agents if not over[agent]]
        infos = {agent: self.told(agent) for agent in over}
        return self._observations(), rewards, over, dict.fromkeys(over, False), infos

    def _observations(self):
        movers = [self.possible_agents[seat] for seat, _, _ in self.moves[:1]]
        return {agent: self.observe(agent) for agent in movers}


class Simulated:
    observation_space, action_space, sides = SEEN, CHOICES, 2

    def __init__(self, n_slots):
        self.hands = [[]] * n_slots
        self.seeds = []

    def reset(self, slots, seeds):
        self.seeds += seeds.tolist()
        for slot, seed in zip(slots, seeds, strict=True):
            self.hands[slot] = list(HANDS[seed % len(HANDS)])

    def to_move(self, slots):
        return np.array([self.hands[slot][0][0] for slot in slots])

    def step(self, slots, actions):
        rewards = np.array([self.hands[slot].pop(0)[1] for slot in slots])
        return rewards, np.array([not self.hands[slot] for slot in slots]), np.zeros(len(slots), bool)

    def observe(self, slots, sides):
        return sides[:, None].astype(np.float32)


def n_seats():
    return next(len(pay) for hand in HANDS for _, pay, _ in hand)


def wrapped():
    return OrderEnforcingWrapper(InTurns())
