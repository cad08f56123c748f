"""A user's own networks, algorithms, callbacks and wrappers, sound and faulty."""

import signal
from collections import deque

import gymnasium
import numpy as np
import torch
from gymnasium.vector import VectorWrapper
from stable_baselines3 import DQN, PPO
from stable_baselines3.common.callbacks import BaseCallback
from stable_baselines3.common.policies import ActorCriticPolicy
from stable_baselines3.common.torch_layers import BaseFeaturesExtractor
from torch import nn

from research import Wrapper, keep_raw_rewards


class Wide(BaseFeaturesExtractor):
    def __init__(self, observation_space, width=6, gives=None, takes=None):
        super().__init__(observation_space, width)
        self.layer = nn.Linear(takes or observation_space.shape[0], gives or width)
        self.norm = nn.BatchNorm1d(gives or width)

    def forward(self, observations):
        return self.norm(self.layer(observations))


class Attending(BaseFeaturesExtractor):
    """Has the usual layers that no built-in network has."""

    def __init__(self, observation_space, width):
        super().__init__(observation_space, width)
        self.spread, self.norm = torch.nn.Linear(1, width), torch.nn.LayerNorm(width)
        self.batch_norm = torch.nn.BatchNorm1d(width)

    def forward(self, observations):
        items = self.norm(self.spread(observations.unsqueeze(2)))
        mixed = (items @ items.transpose(1, 2)).softmax(dim=2) @ items
        return self.batch_norm(torch.nn.functional.silu(mixed).mean(dim=1) + items.max(dim=1).values)


class Tempered(ActorCriticPolicy):
    def __init__(self, *args, temperature=1.0, **kwargs):
        self.temperature = temperature
        super().__init__(*args, **kwargs)

    def _get_action_dist_from_latent(self, latent_pi):
        return self.action_dist.proba_distribution(self.action_net(latent_pi) / self.temperature)


class ThreeLogits(ActorCriticPolicy):
    def _build(self, lr_schedule):
        super()._build(lr_schedule)
        self.action_net = nn.Linear(self.mlp_extractor.latent_dim_pi, 3)


class Predicting(PPO):
    """Has a head, an optimiser, a counter and a generator of its own, which all reach the policy."""

    def __init__(self, *args, weight=1.0, note="", **kwargs):
        super().__init__(*args, **kwargs)
        self.weight, self.note, self.passes = weight, note, 0
        self.generator = np.random.default_rng(0)

    def _setup_model(self):
        super()._setup_model()
        self.head = nn.Linear(1, 1).to(self.device)
        self.head_optimizer = torch.optim.Adam([*self.head.parameters(), *self.policy.parameters()], 1e-2)

    def train(self):
        super().train()
        self.passes += 1
        batch = next(self.rollout_buffer.get())
        guess = self.head(self.policy.predict_values(batch.observations))
        loss = self.weight * (guess - self.passes - self.generator.random()).square().mean()
        self.head_optimizer.zero_grad()
        loss.backward()
        self.head_optimizer.step()
        self.logger.record("train/head_loss", loss.item())
        self.logger.record("train/note_length", len(self.note))


class Shrinking(DQN):
    def train(self, gradient_steps, batch_size=100):
        super().train(gradient_steps, batch_size)
        with torch.no_grad():
            for weights in self.q_net.parameters():
                weights *= 0.99


class Tally(BaseCallback):
    def __init__(self, scale=1):
        super().__init__()
        self.scale, self.reward, self.recent = scale, 0.0, deque(maxlen=3)

    def _on_step(self):
        self.reward += float(self.locals["rewards"].sum())
        self.recent.append(float(np.random.random()))
        return True

    def _on_rollout_end(self):
        self.logger.record("tally/reward", self.reward)
        self.logger.record("tally/recent", sum(self.recent))
        self.logger.record("tally/calls", self.scale * self.n_calls)


class CtrlBreak(BaseCallback):
    """Asks for a stop in a run's first step, as Ctrl-Break does on Windows."""

    def _on_step(self):
        if self.num_timesteps == self.training_env.num_envs:
            signal.raise_signal(signal.SIGBREAK)
        return True


class Witness(BaseCallback):
    """Notes the events and the `locals` that it meets."""

    def __init__(self):
        super().__init__()
        self.events, self.names = [], set()
        Witness.latest = self

    def _on_training_start(self):
        self.events.append("start")

    def _on_rollout_start(self):
        self.events.append("rollout")

    def _on_step(self):
        self.events.append(self.num_timesteps)
        self.names |= set(self.locals)
        return True

    def _on_rollout_end(self):
        self.events.append("update")

    def _on_training_end(self):
        self.events.append("end")


class Opaque(BaseCallback):
    def __init__(self):
        super().__init__()
        self.numbers = iter(range(10**6))

    def _on_step(self):
        return True


class Forgetful(BaseCallback):
    def _on_step(self):
        pass


class RawBonus(Wrapper):
    def step(self, actions):
        observations, rewards, *ends, info = self.env.step(actions)
        return observations, rewards + 10, *ends, keep_raw_rewards(info, rewards)


class StepsSeen(Wrapper):
    """Reports, as the metric `seen`, how many steps it has been trained on."""

    def __init__(self, env):
        super().__init__(env)
        self.seen = np.zeros(1)

    def step(self, actions):
        *rest, info = self.env.step(actions)
        if self.training:
            self.seen += 1
        return *rest, info | {"metrics": {"seen": np.full(self.num_envs, self.seen[0])}}

    def get_state(self):
        return {"seen": self.seen.copy()}

    def set_state(self, state):
        self.seen = state["seen"]


class PlainStepsSeen(VectorWrapper):
    """The same without the base class. It reports the count that it was last given."""

    def __init__(self, env):
        super().__init__(env)
        self.seen, self.given = 0, 0

    def step(self, actions):
        *rest, info = self.env.step(actions)
        self.seen += 1
        return *rest, info | {"metrics": {"seen": np.full(self.num_envs, self.given)}}

    def get_state(self):
        return {"seen": self.seen}

    def set_state(self, state):
        self.seen = self.given = state["seen"]


class Doubled(gymnasium.RewardWrapper):
    def reward(self, reward):
        return 2 * reward
