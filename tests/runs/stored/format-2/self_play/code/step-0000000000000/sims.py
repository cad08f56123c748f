"""A user's simulators and vector environments, with faults on request."""

import numpy as np
from gymnasium import spaces
from gymnasium.vector import SyncVectorEnv
from pettingzoo import ParallelEnv
from stable_baselines3.common.vec_env import DummyVecEnv, VecEnv
from toys import Counter


class Climb:
    """Climbs by 1 to 3 rungs. The action that equals the cue is forbidden, and raises."""

    observation_space = spaces.Box(0, 100, (3,), np.float32)
    action_space = spaces.Discrete(3)

    def __init__(self, n_slots, top=12, fault=None):
        self.top, self.fault = top, fault
        self.height, self.steps, self.cue = np.zeros((3, n_slots), np.int64)
        self.buffer = np.zeros((n_slots, 3), np.float32)

    def reset(self, slots, seeds, head_start=0):
        self.height[slots], self.steps[slots] = head_start, 0
        self.cue[slots] = np.random.randint(3, size=len(slots)) if self.fault == "unseeded" else seeds % 3

    def step(self, slots, actions):
        if (actions == self.cue[slots]).any() and self.fault != "no_legal_action":
            raise ValueError("illegal action")
        self.height[slots] += actions + 1
        self.steps[slots] += 1
        self.cue[slots] = (self.cue[slots] + actions + 1) % 3
        over, rewards = self.height[slots] >= self.top, np.ones(len(slots))
        match self.fault:
            case "two_results":
                return rewards, over
            case "wide_rewards":
                rewards = np.column_stack([rewards, rewards])
            case "float_ends":
                over = over.astype(float)
            case "nan_reward":
                rewards[over] = np.nan
            case "resets_itself":
                self.height[slots[over]] = self.steps[slots[over]] = 0
            case "endless":
                over[:], self.height[slots], self.steps[slots] = False, 0, 0
            case "hidden_clock":
                over = self.steps[slots] >= 6
        return rewards, over, np.zeros(len(slots), bool)

    def observe(self, slots):
        rows = self.buffer[: len(slots)]
        rows[:] = np.column_stack([self.height[slots], self.steps[slots], self.cue[slots]])
        faulty = {"all_rows": self.buffer, "float64": rows.astype(float), "list": [], "negative": -rows}
        return faulty.get(self.fault, rows)

    def legal_actions(self, slots):
        masks = np.arange(3) != self.cue[slots, None]
        if self.fault == "no_legal_action":
            masks[self.steps[slots] == 2] = False
        return masks.astype(int) if self.fault == "int_masks" else masks

    def score(self, slots):
        return self.height[slots]

    def get_state(self):
        return {"rows": np.array([self.height, self.steps, self.cue])}

    def set_state(self, state):
        self.height, self.steps, self.cue = state["rows"].copy()


class Blind(Climb):
    observe = None


class StepsAll(Climb):
    def step(self, actions): ...


class Nim:
    """Two sides take 1 or 2 stones in turn, for 0.1 each. Whoever takes the last one wins."""

    observation_space = spaces.Box(0, 20, (2,), np.float32)
    action_space = spaces.Discrete(2)
    sides = 2

    def __init__(self, n_slots, stones=7):
        self.start = stones
        self.stones, self.mover = np.zeros((2, n_slots), np.int64)
        self.players = {"one": lambda observations, masks: np.zeros(len(observations), int)}

    def reset(self, slots, seeds):
        self.stones[slots], self.mover[slots] = self.start, 0

    def step(self, slots, actions):
        assert (self.stones[slots] > actions).all()
        self.stones[slots] -= actions + 1
        over, rewards = self.stones[slots] == 0, np.zeros((len(slots), 2))
        rewards[np.arange(len(slots)), self.mover[slots]] = 0.1 * (actions + 1) + over
        rewards[np.arange(len(slots)), 1 - self.mover[slots]] = -1.0 * over
        self.mover[slots] ^= 1
        return rewards, over, np.zeros(len(slots), bool)

    def to_move(self, slots):
        return self.mover[slots]

    def observe(self, slots, sides):
        return np.column_stack([self.stones[slots], sides]).astype(np.float32)

    def legal_actions(self, slots, sides):
        return np.arange(2) < self.stones[slots, None]


class Higher:
    """Both sides name a number at once, and the higher scores. Only a winning score ends the game."""

    observation_space = spaces.Box(0, np.inf, (1,), np.float32)
    action_space = spaces.Discrete(3)
    sides = 2

    def __init__(self, n_slots):
        self.points = np.zeros((n_slots, 2))

    def reset(self, slots, seeds):
        self.points[slots] = 0

    def step(self, slots, actions):
        self.points[slots] += actions > actions[:, ::-1]
        return None, np.zeros(len(slots), bool), np.zeros(len(slots), bool)

    def observe(self, slots, sides):
        return self.points[slots, sides, None].astype(np.float32)

    def score(self, slots):
        return self.points[slots]


def middle(observations, masks):
    return np.ones(len(observations), int)


class Strict(Counter):
    """Raises on the action that equals its cue, and says so in one of three ways."""

    def __init__(self, style="info", **kwargs):
        super().__init__(**kwargs)
        self.style = style
        if style == "method":
            self.action_masks = lambda: [self.cue != 0, self.cue != 1]
        if style == "observation":
            self.observation_space = spaces.Dict(
                seen=self.observation_space, action_mask=spaces.MultiBinary(2)
            )

    def reset(self, **kwargs):
        return self._marked(*super().reset(**kwargs))

    def step(self, action):
        if action == self.cue:
            raise ValueError("illegal action")
        observation, *middle, info = super().step(action)
        observation, info = self._marked(observation, info)
        return observation, *middle, info

    def _marked(self, observation, info):
        mask = (np.arange(2) != self.cue).astype(np.int8)
        if self.style == "observation":
            return {"seen": observation, "action_mask": mask}, info
        return observation, info | ({"action_mask": mask} if self.style == "info" else {})


class Sloppy(Counter):
    def __init__(self, flaw, length):
        super().__init__(1 if flaw == "always_done" else length, truncates=True)
        self.flaw, self.buffer = flaw, np.zeros(2, np.float32)
        if flaw == "allows_all":
            self.action_masks = lambda: [True, True]

    def _observe(self):
        self.buffer[:] = super()._observe()
        if self.flaw == "not_a_number" and self.steps == 3:
            self.buffer[0] = np.nan
        return (
            self.buffer
            if self.flaw == "reuse"
            else self.buffer.astype(float if self.flaw == "float64" else "f")
        )


def sb3_batch(n_envs, strict=None, **kwargs):
    return DummyVecEnv([lambda: Strict(strict, **kwargs) if strict else Counter(**kwargs)] * n_envs)


def gymnasium_batch(num_envs, mode, strict=None, **kwargs):
    return SyncVectorEnv(
        [lambda: Strict(strict, **kwargs) if strict else Counter(**kwargs)] * num_envs, autoreset_mode=mode
    )


class HandWritten(VecEnv):
    """Slot i times out after i + 3 steps."""

    render_mode = None

    def __init__(self, n_envs, fault=None):
        self.fault, self.steps = fault, np.zeros(n_envs, int)
        self.num_envs, self.buffer = n_envs, np.zeros((n_envs, 2), np.float32)
        self.observation_space, self.action_space = spaces.Box(0, 999, (2,), np.float32), spaces.Discrete(2)

    def seed(self, seed=None):
        self.generator = np.random.default_rng(seed)

    def reset(self):
        self.steps[:] = 0
        return self._observe()

    def step_wait(self):
        self.steps += 1
        dones, last, lengths = (
            self.steps >= np.arange(self.num_envs) + 3,
            self._observe().copy(),
            self.steps.copy(),
        )
        self.steps[dones] = 0
        observations, infos = self._observe(), [{} for _ in dones]
        for slot in dones.nonzero()[0]:
            total = 100 if self.fault == "made_up_totals" else lengths[slot]
            infos[slot] = {"TimeLimit.truncated": True, "episode": {"r": total, "l": total}}
            if self.fault != "no_last":
                infos[slot]["terminal_observation"] = (observations if self.fault == "late_last" else last)[
                    slot
                ].copy()
        return observations, np.ones(self.num_envs), dones, infos

    def get_attr(self, attr_name, indices=None):
        return [] if self.fault == "mute" else [getattr(self, attr_name)] * self.num_envs

    def _observe(self):
        self.buffer[:] = (
            np.column_stack([self.steps, self.generator.random(self.num_envs)])
            if hasattr(self, "generator")
            else 0
        )
        return self.buffer if self.fault == "reuse" else self.buffer.copy()

    step_async = set_attr = env_method = env_is_wrapped = close = lambda *args, **kwargs: None


class Relay(ParallelEnv):
    """Pays for repeating a cue. `early` terminates after 2 steps, and `late` times out after 5."""

    possible_agents = ("early", "late")
    metadata = {}  # noqa: RUF012

    def __init__(self, masked=False, uneven=False):
        self.masked, self.uneven = masked, uneven

    def observation_space(self, agent):
        space = spaces.Box(0, 99, (2 + (self.uneven and agent == "late"),), np.float32)
        return spaces.Dict(observation=space, action_mask=spaces.MultiBinary(2)) if self.masked else space

    def action_space(self, agent):
        return spaces.Discrete(2)

    def reset(self, seed=None, options=None):
        if seed is not None:
            self.generator = np.random.default_rng(seed)
        self.agents, self.steps = list(self.possible_agents), (options or {}).get("first_step", 0)
        return self._observe(), {agent: {} for agent in self.agents}

    def step(self, actions):
        assert list(actions) == self.agents
        rewards = {agent: float(action == self.cues[agent]) for agent, action in actions.items()}
        assert not self.masked or all(rewards.values()), "illegal action"
        self.steps += 1
        observations = self._observe()
        terminated = {agent: agent == "early" and self.steps >= 2 for agent in actions}
        truncated = dict.fromkeys(actions, self.steps >= 5)
        self.agents = [agent for agent in actions if not (terminated[agent] or truncated[agent])]
        return (
            observations,
            rewards,
            terminated,
            truncated,
            {agent: {"clock": self.steps} for agent in actions},
        )

    def _observe(self):
        self.cues = {agent: self.generator.integers(2) for agent in self.agents}
        seen = {agent: np.array([self.steps, cue], np.float32) for agent, cue in self.cues.items()}
        if self.masked:
            return {
                agent: {"observation": row, "action_mask": (np.arange(2) == row[1]).astype(np.int8)}
                for agent, row in seen.items()
            }
        return seen
