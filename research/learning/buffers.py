"""SB3's rollout buffers, with idle slots and fewer copies."""

from collections.abc import Iterator
from typing import Any

import numpy as np
import torch
from sb3_contrib.common.maskable.buffers import MaskableDictRolloutBuffer, MaskableRolloutBuffer
from stable_baselines3.common.buffers import DictRolloutBuffer, RolloutBuffer
from stable_baselines3.common.type_aliases import RolloutBufferSamples

from research.contract import Array, Observations

_COLUMNS = ("observations", "actions", "values", "log_probs", "advantages", "returns", "action_masks")


class _SkipsIdle:
    """Leaves the rows of idle slots out of advantages and minibatches."""

    def reset(self: Any) -> None:
        super().reset()  # type: ignore[misc]
        self.active = np.ones((self.buffer_size, self.n_envs), bool)
        if hasattr(self, "action_masks"):
            self.action_masks = np.ones(self.action_masks.shape, bool)

    def compute_returns_and_advantage(self: Any, last_values: torch.Tensor, dones: Array) -> None:
        """An idle slot repeats its observation, so the row after a transition always holds its successor."""
        next_values, going_on = last_values.cpu().numpy().ravel(), 1 - dones.astype(np.float32)
        advantage = np.zeros(self.n_envs, np.float32)
        for step in reversed(range(self.buffer_size)):
            error = self.rewards[step] + self.gamma * next_values * going_on - self.values[step]
            stepped = error + self.gamma * self.gae_lambda * going_on * advantage
            self.advantages[step] = advantage = np.where(self.active[step], stepped, going_on * advantage)
            next_values, going_on = self.values[step], 1 - self.episode_starts[step]
        self.returns = self.advantages + self.values

    def get(self: Any, batch_size: int | None = None) -> Iterator[Any]:
        if not self.generator_ready:
            for name in filter(vars(self).__contains__, _COLUMNS):
                setattr(self, name, _transitions(getattr(self, name), self.active))
            self.generator_ready = True
        # The rows stay step by step, which saves a copy, but are shuffled from SB3's order, slot by slot.
        rows = (self.active.cumsum() - 1).reshape(self.active.shape).T[self.active.T]
        order = np.random.permutation(rows)
        # A minibatch of one has no deviation to standardise its advantage by.
        for indices in np.split(order, range(batch_size, len(order) - 1, batch_size) if batch_size else 1):
            yield self._get_samples(indices)

    def to_torch(self: Any, array: Array, copy: bool = True) -> torch.Tensor:
        return torch.as_tensor(array, device=self.device)  # Picking the rows has copied them already.


def _transitions(column: Observations, active: Array) -> Observations:
    if isinstance(column, dict):
        return {key: _transitions(part, active) for key, part in column.items()}
    return column.reshape(-1, *column.shape[2:]) if active.all() else column[active]


class Buffer(_SkipsIdle, RolloutBuffer):  # type: ignore[misc]
    def _get_samples(self, batch_inds: Array, env: Any = None) -> RolloutBufferSamples:
        """Torch picks rows on all of its threads, and NumPy on one."""
        rows = torch.from_numpy(batch_inds)
        observations, actions, *numbers = (
            torch.from_numpy(getattr(self, name)).index_select(0, rows).to(self.device)
            for name in _COLUMNS[:-1]
        )
        return RolloutBufferSamples(observations, actions.float(), *(column.ravel() for column in numbers))


class DictBuffer(_SkipsIdle, DictRolloutBuffer): ...  # type: ignore[misc]


class MaskableBuffer(_SkipsIdle, MaskableRolloutBuffer): ...  # type: ignore[misc]


class MaskableDictBuffer(_SkipsIdle, MaskableDictRolloutBuffer): ...  # type: ignore[misc]
