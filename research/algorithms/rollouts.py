"""SB3's on-policy rollout, on whole batches and with idle slots.

SB3 stacks masks slot by slot and values each truncated episode in a forward pass of its own.
"""

from functools import partial
from typing import Any

import numpy as np
import sb3_contrib
import stable_baselines3 as sb3
import torch
from gymnasium import spaces
from sb3_contrib.common.maskable.distributions import MaskableCategoricalDistribution
from stable_baselines3.common.buffers import RolloutBuffer
from stable_baselines3.common.callbacks import BaseCallback
from stable_baselines3.common.distributions import CategoricalDistribution
from stable_baselines3.common.on_policy_algorithm import OnPolicyAlgorithm
from stable_baselines3.common.utils import obs_as_tensor
from stable_baselines3.common.vec_env import VecEnv
from torch import Tensor
from torch.distributions import Categorical

from research.algorithms.buffers import (
    Buffer,
    DictBuffer,
    MaskableBuffer,
    MaskableDictBuffer,
    PendingActions,
    SkipsIdle,
)
from research.algorithms.fast.network import FastNetwork, FastPath
from research.algorithms.fast.update import train_a2c, train_ppo
from research.algorithms.memory import SlotMemory
from research.algorithms.mlagents import by_dimension, train_like_mlagents
from research.algorithms.sb3_private import last_step, leave_out_of_zips, set_last_step
from research.compute.kernels import is_ours
from research.core.contract import SlotWork, Stage
from research.core.masks import have_choices, no_legal_action
from research.core.rows import Array, Info, Observations, require_finite, stack_rows, take_rows
from research.core.spaces.special import MixedBox
from research.envs.adapter import adapter_of
from research.envs.infos import episodes_of
from research.envs.stages import begin_step, stages_of
from research.policies.joint import MASKED_LOGIT
from research.policies.memory import Remembers


class QuickCategorical(CategoricalDistribution):
    """SB3's distribution over a `Discrete` action, masked or not, with less work for each sample.

    It holds a row for each action, since torch's softmax is slow along short rows.
    """

    def proba_distribution(self, action_logits: Tensor) -> "QuickCategorical":
        self._log_probs = action_logits.T.log_softmax(dim=0)
        return self

    @property
    def distribution(self) -> Categorical:  # type: ignore[override]
        """Torch's distribution, which SB3's class has and a user's loss may ask for."""
        return Categorical(logits=self._log_probs.T)

    def apply_masking(self, masks: Array | Tensor) -> None:
        allowed = torch.as_tensor(masks, dtype=torch.bool, device=self._log_probs.device)
        self.proba_distribution(self._log_probs.T.where(allowed.reshape(-1, self.action_dim), MASKED_LOGIT))

    def log_prob(self, actions: Tensor) -> Tensor:
        return self._log_probs.gather(0, actions.long()[None])[0]

    def entropy(self) -> Tensor:
        return -(self._probabilities() * self._log_probs).sum(dim=0)

    def sample(self) -> Tensor:
        """Draws actions with one random number each, where `torch.multinomial` takes one for each choice."""
        ends = self._probabilities().cumsum(dim=0)
        return (ends <= ends[-1] * torch.rand_like(ends[-1])).sum(dim=0)

    def mode(self) -> Tensor:
        return self._log_probs.argmax(dim=0)

    def _probabilities(self) -> Tensor:
        # `exp` is ten times slower where it underflows, as it does for each action that is ruled out.
        return self._log_probs.softmax(dim=0)


class BatchedRollouts(OnPolicyAlgorithm):
    """An on-policy algorithm with our rollout. With a custom rollout buffer, it keeps SB3's."""

    # For observations that are one array, and for dicts.
    buffer_classes: tuple[type[SkipsIdle], type[SkipsIdle]] = (Buffer, DictBuffer)
    fast_path: FastPath | None = None
    slot_memory: SlotMemory | None = None
    _fast_network: FastNetwork | None = None

    def _setup_model(self) -> None:
        self._pending_actions = PendingActions(self.n_envs)
        leave_out_of_zips(self, "_pending_actions", "fast_path", "slot_memory", "_fast_network")
        if self.rollout_buffer_class is None:
            for_arrays, for_dicts = self.buffer_classes
            self.rollout_buffer_class = (
                for_dicts if isinstance(self.observation_space, spaces.Dict) else for_arrays
            )
            if not isinstance(self.action_space, MixedBox):  # For that, sb3-contrib has no buffer.
                leave_out_of_zips(self, "rollout_buffer_class")
        super()._setup_model()
        if isinstance(self.policy, Remembers):
            assert isinstance(self.rollout_buffer, SkipsIdle), "policy.memory needs the usual rollout buffer"
            self.slot_memory = SlotMemory(self.n_envs, self.policy.memory_size, self.device)
        distribution: Any = self.policy.action_dist
        if type(distribution) in (CategoricalDistribution, MaskableCategoricalDistribution):
            self.policy.action_dist = QuickCategorical(distribution.action_dim)

    def collect_rollouts(
        self,
        env: VecEnv,
        callback: BaseCallback,
        rollout_buffer: RolloutBuffer,
        n_rollout_steps: int,
        *more: Any,
        **named: Any,
    ) -> bool:
        if not isinstance(rollout_buffer, SkipsIdle):
            return super().collect_rollouts(env, callback, rollout_buffer, n_rollout_steps, *more, **named)
        # Where nearly all slots were idle, there are too few advantages to standardise.
        fewest = 2 if getattr(self, "normalize_advantage", False) else 1
        while self._collect(env, callback, rollout_buffer, n_rollout_steps):
            if rollout_buffer.active.sum() >= fewest:
                return True
        return False

    def _collect(
        self, env: VecEnv, callback: BaseCallback, rollout_buffer: SkipsIdle, n_rollout_steps: int
    ) -> bool:
        """Collects one rollout. Callbacks find its variables in `locals`, under SB3's names.

        On the fast path, the tensors and infos that only callbacks need are made only if one is watching.
        """
        adapter = adapter_of(env)
        adapter.checks_observations = False
        is_watched = self.fast_path is None or self.fast_path.is_watched
        if self._fast_network is None or self.policy.training:
            self.policy.set_training_mode(False)
        if is_watched:
            rollout_buffer.reset()
        else:
            rollout_buffer.recycle()
        callback.on_rollout_start()
        self._renew_fast_network()
        stages = self._stages_of(env)
        tensors = rollout_buffer.tensors_by_step() if is_watched else []
        variables: dict[str, Any] = {
            "self": self,
            "env": env,
            "callback": callback,
            "rollout_buffer": rollout_buffer,
            "n_rollout_steps": n_rollout_steps,
        }
        for step in range(n_rollout_steps):
            if self.use_sde and self._noise_is_due(step):
                self.policy.reset_noise(env.num_envs)
            observations, episode_starts = last_step(self)
            action_masks = self._action_masks()
            shown = observations if self._fast_network else obs_as_tensor(observations, self.device)
            seen = self._recall(shown, episode_starts, rollout_buffer)
            keep = partial(_check_and_keep, rollout_buffer, observations, action_masks)
            actions, log_probs, values = self._act(seen, action_masks, keep, stages)
            actions, log_probs = self._pending_actions.in_force(actions, log_probs)
            clipped_actions = self._within_bounds(actions)

            if is_watched:
                new_obs, rewards, dones, infos = env.step(clipped_actions)
            else:
                new_obs, rewards, terminated, truncated, info = adapter.step_batch(clipped_actions)
                dones = terminated | truncated
            self._note_active(adapter.stepper.active, dones, rollout_buffer, step)
            if self.slot_memory is not None:
                self.slot_memory.advance(seen, adapter.stepper.active)
            if not is_watched and np.count_nonzero(dones):
                self._end_batched_episodes(info, new_obs, truncated & ~terminated, rewards)
                adapter.stepper.restart(dones)
            if self._fast_network is not None:
                self._fast_network.finish_values()
            rollout_buffer.keep_estimates(values, self._joint_log_probs(log_probs, step))

            if is_watched:
                obs_tensor, value_tensor, log_prob_tensor = tensors[step]
                if self._fast_network is None:
                    obs_tensor = shown
                    value_tensor = value_tensor.to(self.device)
                    log_prob_tensor = log_prob_tensor.to(self.device)
                variables |= {
                    "n_steps": step,
                    "obs_tensor": obs_tensor,
                    "action_masks": action_masks,
                    "actions": actions,
                    "values": value_tensor,
                    "log_probs": log_prob_tensor,
                    "clipped_actions": clipped_actions,
                    "new_obs": new_obs,
                    "rewards": rewards,
                    "dones": dones,
                    "infos": infos,
                }
                callback.update_locals(variables)
                if not callback.on_step():
                    return False
                if self._fast_network is not None:
                    self._fast_network.follow_weights()
                self._end_episodes(dones, infos, rewards)
            rollout_buffer.keep_results(actions, rewards, episode_starts)
            set_last_step(self, new_obs, dones)

        last_values = self._values(last_step(self)[0])
        rollout_buffer.compute_returns_and_advantage(last_values, dones)
        callback.update_locals(
            variables | {"n_steps": n_rollout_steps, "values": last_values, "dones": dones}
        )
        callback.on_rollout_end()
        if is_watched:
            self._renew_fast_network()
        return True

    def _stages_of(self, env: VecEnv) -> list[Stage]:
        """The layers that the fast path's threads are to take their slots through, right after acting."""
        if self._fast_network is None or not is_ours(type(env)):
            return []
        adapter = adapter_of(env)
        return stages_of(adapter.stack) if adapter.traits.threads == self._fast_network.threads else []

    def _act(
        self, seen: Any, masks: Array | None, keep: SlotWork, stages: list[Stage]
    ) -> tuple[Array, Array, Array]:
        """A step's actions, log-probabilities and values. `keep` stores some slots' observations."""
        if self._fast_network is not None:
            then = partial(begin_step, stages) if stages else None
            return self._fast_network.act(seen, masks, first=keep, then=then)
        keep(slice(None))
        actions, values, log_probs = self._sample_step(seen, {} if masks is None else {"action_masks": masks})
        return actions.cpu().numpy(), log_probs.cpu().numpy(), values.cpu().numpy().ravel()

    @torch.no_grad()
    def _sample_step(self, seen: Any, masking: dict[str, Array]) -> tuple[Any, Any, Any]:
        """The actions, the values and the log-probabilities of a step, by torch."""
        return self.policy(seen, **masking)

    def _joint_log_probs(self, log_probs: Array, step: int) -> Array:
        """One log-probability for each slot, from those that `_sample_step` gave."""
        return log_probs

    def _recall(self, observations: Any, episode_starts: Array, buffer: SkipsIdle) -> Any:
        """What the policy takes at a step of the rollout."""
        if self.slot_memory is None:
            return observations
        assert isinstance(self.policy, Remembers)
        self.slot_memory.forget(episode_starts)
        buffer.keep_memory(self.slot_memory.rows, self.policy.memory_steps)
        return self.slot_memory.beside(observations)

    def _note_active(self, active: Array | None, dones: Array, buffer: SkipsIdle, step: int) -> None:
        self._pending_actions.note(active, dones)
        if active is not None:
            buffer.active[step] = active
        self.num_timesteps += self.n_envs if active is None else int(active.sum())

    def _renew_fast_network(self) -> None:
        if self.fast_path is not None:
            self._fast_network = self.fast_path.network_of(self.policy)

    def _action_masks(self) -> Array | None:
        return None

    def _noise_is_due(self, step: int) -> bool:
        return step == 0 or (self.sde_sample_freq > 0 and step % self.sde_sample_freq == 0)

    def _within_bounds(self, actions: Array) -> Array:
        if not isinstance(self.action_space, spaces.Box):
            return actions
        if self.policy.squash_output:
            return self.policy.unscale_action(actions)
        return actions.clip(self.action_space.low, self.action_space.high)

    def _end_episodes(self, dones: Array, infos: list[Info], rewards: Array) -> None:
        """Notes the totals of episodes, and adds to `rewards` what truncated ones would still have earned."""
        assert self.ep_info_buffer is not None
        finished = dones.nonzero()[0].tolist()
        if not finished:
            return
        self.ep_info_buffer.extend(infos[slot]["episode"] for slot in finished if "episode" in infos[slot])
        truncated = [slot for slot in finished if infos[slot]["TimeLimit.truncated"]]
        if truncated:
            last = stack_rows([infos[slot]["terminal_observation"] for slot in truncated])
            rewards[truncated] += self._still_to_earn(last, truncated)

    def _end_batched_episodes(self, info: Info, last: Observations, timed_out: Array, rewards: Array) -> None:
        """Does what `_end_episodes` does, from a batch's `info` and last observations."""
        assert self.ep_info_buffer is not None
        self.ep_info_buffer.extend(episodes_of(info))
        slots = np.flatnonzero(timed_out)
        if len(slots):
            rewards[slots] += self._still_to_earn(take_rows(last, slots), slots)

    def _still_to_earn(self, last_observations: Observations, slots: Any) -> Array:
        return self.gamma * self._values(last_observations, slots).cpu().numpy().ravel()

    def _values(self, observations: Observations, slots: Any = slice(None)) -> torch.Tensor:
        seen: Any = observations if self._fast_network else obs_as_tensor(observations, self.device)
        if self.slot_memory is not None:
            seen = self.slot_memory.beside(seen, slots)
        require_finite(observations, "observation")
        if self._fast_network is not None:
            return torch.from_numpy(self._fast_network.values(seen)[:, None])
        with torch.no_grad():
            return self.policy.predict_values(seen)


def _check_and_keep(buffer: SkipsIdle, observations: Observations, masks: Array | None, slots: slice) -> None:
    require_finite(take_rows(observations, slots), "observation")
    buffer.keep_observations(observations, masks, slots)


class _ClippedUpdates(BatchedRollouts):
    """What both kinds of PPO add: the fast path, and the update of ML-Agents."""

    mlagents_loss = False
    time_horizon: int | None = None

    def __init__(
        self, *args: Any, mlagents_loss: bool = False, time_horizon: int | None = None, **kwargs: Any
    ) -> None:
        self.mlagents_loss = mlagents_loss
        self.time_horizon = time_horizon
        super().__init__(*args, **kwargs)

    def _setup_model(self) -> None:
        super()._setup_model()
        if self.mlagents_loss or self.time_horizon:
            buffer = self.rollout_buffer
            assert isinstance(buffer, SkipsIdle), "mlagents_loss and time_horizon need the usual buffer"
            buffer.time_horizon = self.time_horizon
        if self.mlagents_loss:
            # For each step of the rollout, by slot and by dimension of the action.
            self._dimension_log_probs: list[Array] = []
            leave_out_of_zips(self, "_dimension_log_probs")

    def train(self) -> None:
        if self.mlagents_loss:
            train_like_mlagents(self, np.stack(self._dimension_log_probs))
        elif self._fast_network is None:
            super().train()
        else:
            train_ppo(self, self._fast_network)

    @torch.no_grad()
    def _sample_step(self, seen: Any, masking: dict[str, Array]) -> tuple[Any, Any, Any]:
        if not self.mlagents_loss:
            return super()._sample_step(seen, masking)
        distribution = self.policy.get_distribution(seen, **masking)
        actions = distribution.get_actions().reshape(-1, *self.action_space.shape or ())
        return actions, self.policy.predict_values(seen), by_dimension(distribution, actions)[0]

    def _joint_log_probs(self, log_probs: Array, step: int) -> Array:
        if not self.mlagents_loss:
            return log_probs
        self._dimension_log_probs[step:] = [log_probs]
        return log_probs.sum(axis=1)


class Ppo(_ClippedUpdates, sb3.PPO): ...


class A2c(BatchedRollouts, sb3.A2C):
    def train(self) -> None:
        if self._fast_network is None:
            super().train()
        else:
            train_a2c(self, self._fast_network)


class _TakesMixedActions(OnPolicyAlgorithm):
    """A base that adds mixed actions to the spaces that the algorithm above it allows."""

    def __init__(self, *args: Any, supported_action_spaces: tuple[type, ...], **kwargs: Any) -> None:
        super().__init__(*args, supported_action_spaces=(*supported_action_spaces, MixedBox), **kwargs)  # type: ignore[misc]


class MaskablePpo(_ClippedUpdates, sb3_contrib.MaskablePPO, _TakesMixedActions):
    buffer_classes = (MaskableBuffer, MaskableDictBuffer)

    def _action_masks(self) -> Array:
        adapter = adapter_of(self.env)
        masks = adapter.action_masks()
        # SB3 would draw from all actions instead.
        if not (have_choices(masks, self.action_space) | ~adapter.stepper.playing).all():
            raise no_legal_action()
        return masks
