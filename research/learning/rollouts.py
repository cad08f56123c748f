"""SB3's on-policy rollout, on whole batches and with idle slots.

SB3 stacks masks slot by slot and values each truncated episode in a forward pass of its own.
"""

from collections.abc import Iterator
from typing import Any

import numpy as np
import sb3_contrib
import stable_baselines3 as sb3
import torch
from gymnasium import spaces
from gymnasium.vector.utils import concatenate, create_empty_array
from sb3_contrib.common.maskable.buffers import MaskableDictRolloutBuffer, MaskableRolloutBuffer
from stable_baselines3.common.buffers import DictRolloutBuffer, RolloutBuffer
from stable_baselines3.common.utils import obs_as_tensor

from research.contract import Array, take_rows
from research.learning.choices import HeldChoices
from research.masks import have_choices, no_legal_action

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
            # SB3's order, slot by slot.
            slots, steps = self.active.T.nonzero()
            for name in filter(vars(self).__contains__, _COLUMNS):
                setattr(self, name, take_rows(getattr(self, name), (steps, slots)))
            self.generator_ready = True
        order = np.random.permutation(len(self.values))
        # A minibatch of one has no deviation to standardise its advantage by.
        for indices in np.split(order, range(batch_size, len(order) - 1, batch_size) if batch_size else 1):
            yield self._get_samples(indices)


class _Buffer(_SkipsIdle, RolloutBuffer): ...  # type: ignore[misc]


class _DictBuffer(_SkipsIdle, DictRolloutBuffer): ...  # type: ignore[misc]


class _MaskableBuffer(_SkipsIdle, MaskableRolloutBuffer): ...  # type: ignore[misc]


class _MaskableDictBuffer(_SkipsIdle, MaskableDictRolloutBuffer): ...  # type: ignore[misc]


class _WholeBatches:
    buffers: tuple[type, type] = (_Buffer, _DictBuffer)

    def _setup_model(self: Any) -> None:
        self.rollout_buffer_class = self.buffers[isinstance(self.observation_space, spaces.Dict)]
        self._choices = HeldChoices(self.n_envs)
        super()._setup_model()  # type: ignore[misc]

    def collect_rollouts(
        self: Any, env: Any, callback: Any, buffer: Any, n_rollout_steps: int, *_: Any
    ) -> bool:
        adapter = env.unwrapped
        self.policy.set_training_mode(False)
        buffer.reset()
        callback.on_rollout_start()
        for step in range(n_rollout_steps):
            masks = self._masks(adapter)
            with torch.no_grad():
                chosen, values, log_probs = self.policy(obs_as_tensor(self._last_obs, self.device), **masks)
            actions, log_probs = self._choices.in_force(chosen.cpu().numpy(), log_probs.cpu().numpy())
            space = self.action_space
            bounded = actions.clip(space.low, space.high) if isinstance(space, spaces.Box) else actions
            observations, rewards, dones, infos = env.step(bounded)
            self._choices.note(adapter.active, dones)
            buffer.active[step] = True if adapter.active is None else adapter.active
            self.num_timesteps += int(buffer.active[step].sum())
            if not callback.on_step():
                return False

            finished = dones.nonzero()[0].tolist()
            self.ep_info_buffer.extend(
                infos[slot]["episode"] for slot in finished if "episode" in infos[slot]
            )
            if cut := [slot for slot in finished if infos[slot]["TimeLimit.truncated"]]:
                rewards[cut] += self.gamma * self._values(
                    [infos[slot]["terminal_observation"] for slot in cut]
                )
            log_probs = torch.from_numpy(log_probs)
            buffer.add(
                self._last_obs, actions, rewards, self._last_episode_starts, values, log_probs, **masks
            )
            self._last_obs, self._last_episode_starts = observations, dones
        with torch.no_grad():
            values = self.policy.predict_values(obs_as_tensor(self._last_obs, self.device))
        buffer.compute_returns_and_advantage(values, self._last_episode_starts)
        callback.on_rollout_end()
        return True

    def train(self: Any) -> None:
        if self.rollout_buffer.active.sum() > self.normalize_advantage:
            super().train()  # type: ignore[misc]

    def _masks(self, adapter: Any) -> dict[str, Array]:
        return {}

    def _values(self: Any, rows: list[Any]) -> Array:
        batch: Any = create_empty_array(self.observation_space, len(rows))
        observations = concatenate(self.observation_space, rows, batch)
        with torch.no_grad():
            return (
                self.policy.predict_values(self.policy.obs_to_tensor(observations)[0]).cpu().numpy().ravel()
            )


class Ppo(_WholeBatches, sb3.PPO): ...


class A2c(_WholeBatches, sb3.A2C): ...


class MaskablePpo(_WholeBatches, sb3_contrib.MaskablePPO):
    buffers = (_MaskableBuffer, _MaskableDictBuffer)

    def _masks(self, adapter: Any) -> dict[str, Array]:
        masks = adapter.action_masks()
        # SB3 would draw from all actions instead.
        if not (have_choices(masks, self.action_space) | ~adapter.playing).all():
            raise no_legal_action()
        return {"action_masks": masks}
