"""A GRU between a policy's features and its actor and critic, which see both."""

from dataclasses import dataclass
from typing import Any

import numpy as np
import torch
from gymnasium import spaces
from stable_baselines3.common.policies import BasePolicy
from stable_baselines3.common.type_aliases import Schedule
from torch import Tensor, nn


@dataclass
class Remembered:
    """What a policy with memory takes in place of observations. All have a row for each observation."""

    observations: Any
    # The memory before each.
    memory: Tensor
    # By step and sequence, where the rows are sequences: whether a step takes its row of `memory`,
    # and not what the step before it has left. The first always does.
    restarts: Tensor | None = None
    # The policy leaves the memory after each observation here.
    next_memory: Tensor | None = None


class Gru(nn.Module):
    """A GRU that can restart in mid-sequence, which torch's cannot, and projects all inputs at once."""

    def __init__(self, n_inputs: int, size: int) -> None:
        super().__init__()
        self.size = size
        self.from_inputs = nn.Linear(n_inputs, 3 * size)
        self.from_memory = nn.Linear(size, 3 * size)
        # With torch's own start, a cue fades within a few steps, and a policy settles before it is noticed.
        for gate in self.from_memory.weight.detach().split(size):
            nn.init.orthogonal_(gate)
        nn.init.zeros_(self.from_inputs.bias)
        nn.init.zeros_(self.from_memory.bias)
        nn.init.ones_(self.from_memory.bias[size : 2 * size])  # The gate that keeps the memory.

    def forward(self, inputs: Tensor, memory: Tensor, restarts: Tensor | None) -> Tensor:
        projected = self.from_inputs(inputs)
        if restarts is None:
            return self._step(projected, memory)
        by_step = [rows.reshape(*restarts.shape, -1) for rows in (projected, memory, restarts)]
        state = by_step[1][0]
        states = []
        for step_inputs, stored, restart in zip(*by_step, strict=True):
            state = self._step(step_inputs, stored.where(restart, state))
            states.append(state)
        return torch.cat(states)

    def _step(self, projected: Tensor, memory: Tensor) -> Tensor:
        input_gates, input_news = projected.split([2 * self.size, self.size], dim=1)
        memory_gates, memory_news = self.from_memory(memory).split([2 * self.size, self.size], dim=1)
        reset, keep = (input_gates + memory_gates).sigmoid().split([self.size, self.size], dim=1)
        news = (input_news + reset * memory_news).tanh()
        return news + keep * (memory - news)


class Remembers(BasePolicy):
    """Gives an actor-critic policy memory. It goes before that among the bases, and `ThroughMemory` after."""

    features_dim: int

    def __init__(self, *args: Any, memory_size: int, memory_steps: int, **kwargs: Any) -> None:
        """Gradients flow back through up to `memory_steps`."""
        self.memory_size = memory_size
        self.memory_steps = memory_steps
        super().__init__(*args, **kwargs)
        assert self.share_features_extractor, "policy.memory needs a shared features extractor"

    def _build(self, lr_schedule: Schedule) -> None:
        self.gru = Gru(self.features_dim, self.memory_size)
        self.features_dim += self.memory_size
        super()._build(lr_schedule)  # type: ignore[misc]

    def predict(
        self,
        observation: Any,
        state: Any = None,
        episode_start: Any = None,
        deterministic: bool = False,
        action_masks: Any = None,
    ) -> tuple[Any, Any]:
        """Chooses actions. The state is as in sb3-contrib: arrays by layer, observation and unit."""
        self.set_training_mode(False)
        tensors, is_batch = self.obs_to_tensor(observation)
        memory = np.zeros((_n_rows(tensors), self.memory_size), np.float32) if state is None else state[0][0]
        if episode_start is not None:
            memory = np.where(np.reshape(episode_start, (-1, 1)), 0, memory)
        seen = Remembered(tensors, torch.as_tensor(memory, device=self.device))
        masking = {} if action_masks is None else {"action_masks": action_masks}
        with torch.no_grad():
            chosen = self.get_distribution(seen, **masking).get_actions(deterministic)  # type: ignore[operator]
        space: Any = self.action_space
        actions = chosen.cpu().numpy().reshape(-1, *space.shape)
        if isinstance(space, spaces.Box):
            actions = (
                self.unscale_action(actions) if self.squash_output else actions.clip(space.low, space.high)
            )
        assert seen.next_memory is not None
        return actions if is_batch else actions[0], (seen.next_memory.cpu().numpy()[None],)


class ThroughMemory(BasePolicy):
    """Passes features through the memory.

    It lies below the policy, since SB3's policies call their base's `extract_features` directly.
    """

    gru: Gru

    def extract_features(self, obs: Any, features_extractor: Any) -> Tensor:
        if not isinstance(obs, Remembered):
            if self.training:
                raise RuntimeError("A policy with policy.memory learns only in Game RL Lab's own rollouts.")
            obs = Remembered(obs, torch.zeros(_n_rows(obs), self.gru.size, device=self.device))
        features = super().extract_features(obs.observations, features_extractor)
        obs.next_memory = self.gru(features, obs.memory, obs.restarts)
        return torch.cat([features, obs.next_memory], dim=1)


def _n_rows(observations: Any) -> int:
    return len(next(iter(observations.values())) if isinstance(observations, dict) else observations)
