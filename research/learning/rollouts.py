"""SB3's on-policy rollout, on whole batches and with idle slots.

SB3 stacks masks slot by slot and values each truncated episode in a forward pass of its own.
"""

from typing import Any

import sb3_contrib
import stable_baselines3 as sb3
import torch
from gymnasium import spaces
from gymnasium.vector.utils import concatenate, create_empty_array
from sb3_contrib.common.maskable.distributions import MaskableCategoricalDistribution
from stable_baselines3.common.distributions import CategoricalDistribution
from stable_baselines3.common.utils import obs_as_tensor

from research.contract import Array
from research.learning.buffers import Buffer, DictBuffer, MaskableBuffer, MaskableDictBuffer
from research.learning.categorical import QuickCategorical
from research.learning.choices import HeldChoices
from research.masks import have_choices, no_legal_action


class _WholeBatches:
    buffers: tuple[type, type] = (Buffer, DictBuffer)

    def _setup_model(self: Any) -> None:
        self.rollout_buffer_class = self.buffers[isinstance(self.observation_space, spaces.Dict)]
        self._choices = HeldChoices(self.n_envs)
        super()._setup_model()  # type: ignore[misc]
        if type(self.policy.action_dist) in (CategoricalDistribution, MaskableCategoricalDistribution):
            self.policy.action_dist = QuickCategorical(self.policy.action_dist.action_dim)
        for layer in self.policy.modules():
            if isinstance(layer, torch.nn.ReLU):
                layer.inplace = True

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
    buffers = (MaskableBuffer, MaskableDictBuffer)

    def _masks(self, adapter: Any) -> dict[str, Array]:
        masks = adapter.action_masks()
        # SB3 would draw from all actions instead.
        if not (have_choices(masks, self.action_space) | ~adapter.playing).all():
            raise no_legal_action()
        return {"action_masks": masks}
