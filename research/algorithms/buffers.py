"""SB3's rollout buffers, with idle slots and fewer copies."""

from collections.abc import Generator
from typing import Any

import numpy as np
import torch
from sb3_contrib.common.maskable.buffers import MaskableDictRolloutBuffer, MaskableRolloutBuffer
from stable_baselines3.common.buffers import DictRolloutBuffer, RolloutBuffer
from stable_baselines3.common.type_aliases import RolloutBufferSamples

from research.algorithms.memory import Minibatch, sequence_minibatches, slot_by_slot
from research.core.masks import branch_sizes
from research.core.rows import WHOLE, Array, Observations, parts_of, split_rows
from research.policies.memory import Remembered

_COLUMNS = ("observations", "actions", "values", "log_probs", "advantages", "returns")
_ALL_COLUMNS = (*_COLUMNS, "action_masks", "memories")


class SkipsIdle(RolloutBuffer):
    """Leaves the rows of idle slots out of advantages and minibatches."""

    action_masks: Array
    # For a policy with memory: what it remembered before each step, and how many steps it learns across.
    memories: Array
    memory_steps = 0
    # Advantages reach over at most this many of a slot's transitions.
    time_horizon: int | None = None

    def reset(self) -> None:
        super().reset()
        self.active = np.ones((self.buffer_size, self.n_envs), bool)

    def recycle(self) -> None:
        """Resets it but keeps the memory, since touching new pages can take longer than the network does."""
        if not (self.generator_ready and self.active.all()):
            self.reset()
            return
        for name in vars(self).keys() & _ALL_COLUMNS:
            setattr(self, name, _by_step(getattr(self, name), self.active.shape))
        self.pos = 0
        self.full = False
        self.generator_ready = False

    def keep_observations(self, observations: Observations, masks: Array | None, slots: slice) -> None:
        """Stores the observations and masks of a step, for some of the slots."""
        given = parts_of(observations)
        for key, column in parts_of(self.observations).items():
            column[self.pos, slots] = given[key][slots].reshape(-1, *column.shape[2:])
        if masks is not None:
            self.action_masks[self.pos, slots] = masks[slots]

    def keep_estimates(self, values: Array, log_probs: Array) -> None:
        self.values[self.pos] = values
        self.log_probs[self.pos] = log_probs

    def keep_results(self, actions: Array, rewards: Array, episode_starts: Array) -> None:
        """Stores the rest of a step, and moves on to the next."""
        step = self.pos
        self.actions[step] = actions.reshape(self.n_envs, -1)
        self.rewards[step] = rewards
        self.episode_starts[step] = episode_starts
        self.pos += 1
        self.full = self.pos == self.buffer_size

    def tensors_by_step(self) -> list[tuple[Observations, torch.Tensor, torch.Tensor]]:
        """Each step's observations, values and log-probabilities, as tensors that share its memory.

        Making them all at once takes a fifth of the time that it does between the steps.
        """
        shapes = parts_of(self.observation_space)
        parts = {
            key: list(map(torch.from_numpy, column.reshape(*self.active.shape, *shapes[key].shape)))
            for key, column in parts_of(self.observations).items()
        }
        observations = split_rows(parts.get(WHOLE, parts))
        values = map(torch.from_numpy, self.values[..., None])
        return list(zip(observations, values, map(torch.from_numpy, self.log_probs), strict=True))

    def compute_returns_and_advantage(self, last_values: torch.Tensor, dones: Array) -> None:
        """Computes GAE over the active rows.

        An idle slot repeats its observation, so the row after a transition always holds its successor.
        """
        next_values = np.vstack([self.values[1:], last_values.cpu().numpy().ravel()])
        going_on = 1 - np.vstack([self.episode_starts[1:], dones.astype(np.float32)])
        errors = np.where(self.active, self.rewards + self.gamma * next_values * going_on - self.values, 0)
        decays = np.where(self.active, self.gamma * self.gae_lambda * going_on, going_on)
        if self.time_horizon:
            decays[self._horizon_ends(self.time_horizon)] = 0
        advantage: Array = np.zeros(self.n_envs, np.float32)
        for step in reversed(range(self.buffer_size)):
            self.advantages[step] = advantage = errors[step] + decays[step] * advantage
        self.returns = self.advantages + self.values

    def get(self, batch_size: int | None = None) -> Generator[Any, None, None]:
        self.flatten()
        yield from map(self.samples_of, self.minibatches(batch_size))

    def samples_of(self, minibatch: Minibatch) -> Any:
        rows, restarts = minibatch
        samples: Any = self._get_samples(rows)
        if restarts is None:
            return samples
        memories = self.to_torch(self.memories[rows])
        seen = Remembered(samples.observations, memories, self.to_torch(restarts))
        return samples._replace(observations=seen)

    def keep_memory(self, memory: Array, memory_steps: int) -> None:
        """Stores what the policy remembers before a step."""
        if self.pos == 0:
            self.memories = np.zeros((self.buffer_size, *memory.shape), np.float32)
            self.memory_steps = memory_steps
        self.memories[self.pos] = memory

    def flatten(self) -> None:
        """Leaves each column with one row for each transition, step by step."""
        if not self.generator_ready:
            for name in vars(self).keys() & _ALL_COLUMNS:
                setattr(self, name, _transitions(getattr(self, name), self.active))
            self.generator_ready = True

    def minibatches(self, batch_size: int | None) -> list[Minibatch]:
        if self.memory_steps:
            return list(sequence_minibatches(self.active, self.memories, self.memory_steps, batch_size))
        # They are shuffled from SB3's order, slot by slot, so that a seed gives SB3's minibatches.
        order = np.random.permutation(slot_by_slot(self.active))
        # A last minibatch of one joins the one before, since it has no deviation to standardise by.
        starts = range(batch_size, len(order) - 1, batch_size) if batch_size else []
        return [Minibatch(rows) for rows in np.split(order, starts)]

    def to_torch(self, array: Array, copy: bool = True) -> torch.Tensor:
        return torch.as_tensor(array, device=self.device)  # Picking the rows has copied them already.

    def _horizon_ends(self, horizon: int) -> Array:
        """Marks every `horizon`th transition of a slot, counted from the episode's or the rollout's start."""
        counts = self.active.cumsum(axis=0)
        before_episode = np.maximum.accumulate(np.where(self.episode_starts, counts - self.active, 0))
        return self.active & ((counts - before_episode) % horizon == 0)


def _transitions(column: Observations, active: Array) -> Observations:
    if isinstance(column, dict):
        return {key: _transitions(part, active) for key, part in column.items()}
    return column.reshape(-1, *column.shape[2:]) if active.all() else column[active]


def _by_step(column: Observations, shape: tuple[int, ...]) -> Observations:
    if isinstance(column, dict):
        return {key: _by_step(part, shape) for key, part in column.items()}
    return column.reshape(*shape, *column.shape[1:])


class Buffer(SkipsIdle):
    def _get_samples(self, batch_inds: Array, env: Any = None) -> RolloutBufferSamples:
        """Picks a minibatch with torch, which uses all of its threads where NumPy uses one."""
        rows = torch.from_numpy(batch_inds)
        observations, actions, *numbers = (
            torch.from_numpy(getattr(self, name)).index_select(0, rows).to(self.device) for name in _COLUMNS
        )
        return RolloutBufferSamples(observations, actions.float(), *(column.ravel() for column in numbers))


class DictBuffer(SkipsIdle, DictRolloutBuffer): ...


def _reset_masks(buffer: Any) -> None:
    """Makes boolean masks. Those of sb3-contrib are floats, and it cannot make them for mixed actions."""
    buffer.mask_dims = sum(branch_sizes(buffer.action_space))
    buffer.action_masks = np.ones((buffer.buffer_size, buffer.n_envs, buffer.mask_dims), bool)


class _WithMasks(MaskableRolloutBuffer):
    def reset(self) -> None:
        RolloutBuffer.reset(self)
        _reset_masks(self)


class _DictWithMasks(MaskableDictRolloutBuffer):
    def reset(self) -> None:
        DictRolloutBuffer.reset(self)
        _reset_masks(self)


class MaskableBuffer(SkipsIdle, _WithMasks): ...


class MaskableDictBuffer(SkipsIdle, _DictWithMasks): ...


class PendingActions:
    """Remembers what a slot chose until the game tells what came of it.

    The game reads an action once. While the slot then idles, the policy's further samples go nowhere.
    """

    def __init__(self, n_slots: int) -> None:
        self._waiting = np.zeros(n_slots, bool)
        self._pending: tuple[Array, ...] = ()

    def in_force(self, *columns: Array) -> tuple[Array, ...]:
        """Fills `columns`, such as actions and their chances, with the waiting slots' earlier values."""
        if np.count_nonzero(self._waiting):
            for column, pending in zip(columns, self._pending, strict=True):
                column[self._waiting] = pending[self._waiting]
        self._pending = columns
        return columns

    def note(self, active: Array | None, dones: Array) -> None:
        if active is not None:
            self._waiting = ~(active | dones)
