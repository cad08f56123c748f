"""SB3's off-policy algorithms, at the pace that they have with one environment, and with idle slots.

SB3 counts `train_freq` in steps of the whole batch, so that eight environments get an eighth of the updates.
Here only real transitions count, and only they enter the replay buffer.
"""

from math import ceil, isfinite
from typing import Any, Self

import numpy as np
import sb3_contrib
import stable_baselines3 as sb3
from gymnasium import spaces
from stable_baselines3 import HerReplayBuffer
from stable_baselines3.common.buffers import NStepReplayBuffer, ReplayBuffer
from stable_baselines3.common.callbacks import BaseCallback
from stable_baselines3.common.noise import ActionNoise, OrnsteinUhlenbeckActionNoise
from stable_baselines3.common.off_policy_algorithm import OffPolicyAlgorithm
from stable_baselines3.common.type_aliases import MaybeCallback, RolloutReturn, TrainFreq, TrainFrequencyUnit
from stable_baselines3.common.utils import polyak_update
from stable_baselines3.common.vec_env import VecEnv
from torch import nn

from research.algorithms.buffers import PendingActions
from research.algorithms.fast.replay.learner import FastLearner, FastReplay
from research.algorithms.replay_state import ReplayState
from research.algorithms.sb3_private import leave_out_of_zips
from research.core.rows import Array, Info, Observations, take_rows
from research.envs.adapter import adapter_of
from research.envs.vec_normalize import view_of


class ActiveReplay(OffPolicyAlgorithm):
    """An off-policy algorithm that updates after every `train_freq` real transitions."""

    train_freq: Any
    # False keeps SB3's count, as runs of earlier releases had it.
    counts_transitions = True
    fast_path: FastReplay | None = None
    # Whether our `learn` is running. A custom one may not call it.
    _sets_pace = False

    def _setup_model(self) -> None:
        n_slots = self.n_envs
        self._pending_actions = PendingActions(n_slots)
        self._may_idle = adapter_of(self.env).traits.may_idle
        self._restored_drifts: list[Array] = []
        # The steps whose updates are still to be made. The fast path makes them during the next step.
        self.due_updates: list[int] = []
        leave_out_of_zips(self, "_pending_actions", "_may_idle", "replay_state", "_normalizer")
        leave_out_of_zips(
            self, "counts_transitions", "_sets_pace", "_restored_drifts", "due_updates", "fast_path"
        )
        # SB3's buffer has a column for each slot. One long column takes any number of transitions at a time.
        self.n_envs = 1 if self._may_idle else n_slots
        super()._setup_model()
        self.n_envs = n_slots
        self._normalizer = view_of(self.env)
        if self._normalizer is not None and isinstance(self.replay_buffer, HerReplayBuffer):
            self._normalizer.gives_raw = True  # The game is asked about its own goals.
        self.replay_state = ReplayState(self.replay_buffer, self._normalizer)

    @property
    def needs_consecutive_rows(self) -> bool:
        """Whether the buffer takes the next row for the next step, which it is not in one long column."""
        return self.optimize_memory_usage or isinstance(
            self.replay_buffer, HerReplayBuffer | NStepReplayBuffer
        )

    @property
    def noise_drifts(self) -> list[Array]:
        """Where each slot's Ornstein-Uhlenbeck noise stands, which a checkpoint holds."""
        return self._restored_drifts or [noise.noise_prev for noise in self._drifting_noises()]

    @noise_drifts.setter
    def noise_drifts(self, drifts: list[Array]) -> None:
        self._restored_drifts = drifts  # SB3 makes each slot's noise only when training starts.

    def learn(
        self,
        total_timesteps: int,
        callback: MaybeCallback = None,
        log_interval: int = 4,
        tb_log_name: str = "run",
        reset_num_timesteps: bool = True,
        progress_bar: bool = False,
    ) -> Self:
        """Alternates rollouts and updates. Its variables have SB3's names, which callbacks may read."""
        self._sets_pace = self.counts_transitions and self.train_freq.unit is TrainFrequencyUnit.STEP
        if not self._sets_pace:
            return super().learn(
                total_timesteps, callback, log_interval, tb_log_name, reset_num_timesteps, progress_bar
            )
        total_timesteps, callback = self._setup_learn(
            total_timesteps, callback, reset_num_timesteps, tb_log_name, progress_bar
        )
        callback.on_training_start(locals(), globals())
        assert self.env is not None and self.replay_buffer is not None
        while self.num_timesteps < total_timesteps:
            before = self.num_timesteps
            period = self.train_freq.frequency
            rollout = self.collect_rollouts(
                self.env,
                train_freq=TrainFreq(ceil((period - before % period) / self.n_envs), TrainFrequencyUnit.STEP),
                action_noise=self.action_noise,
                callback=callback,
                learning_starts=self.learning_starts,
                replay_buffer=self.replay_buffer,
                log_interval=log_interval,
            )
            if not rollout.continue_training:
                break
            self.due_updates += self._updates_since(before)
            if self.fast_path is None:
                self._update_with_torch()
        callback.on_training_end()
        return self

    def collect_rollouts(
        self,
        env: VecEnv,
        callback: BaseCallback,
        train_freq: TrainFreq,
        replay_buffer: ReplayBuffer,
        action_noise: ActionNoise | None = None,
        learning_starts: int = 0,
        log_interval: int | None = None,
    ) -> RolloutReturn:
        """Collects a rollout. On the fast path, the updates that are due run during its first step.

        The variables have SB3's names, by which callbacks find them in `locals`.
        """
        if self.fast_path is None:
            return super().collect_rollouts(
                env, callback, train_freq, replay_buffer, action_noise, learning_starts, log_interval
            )
        callback.on_rollout_start()
        learner = self.fast_path.learner_of(self)
        if learner is None:  # A callback has changed the model.
            self._update_with_torch()
        num_collected_steps = 0
        num_collected_episodes = 0
        continue_training = True
        while num_collected_steps < train_freq.frequency:
            if self.use_sde and self._noise_is_due(num_collected_steps):
                self.actor.reset_noise(env.num_envs)  # type: ignore[operator]
            if learner is None or self.use_sde or self.num_timesteps < learning_starts:
                actions, buffer_actions = self._sample_action(learning_starts, action_noise, env.num_envs)
            else:
                actions, buffer_actions = self._explore(learner.act(self._last_obs))
            if learner is not None and self.due_updates:
                new_obs, rewards, dones, infos = self._step_while_updating(env, actions, learner)
            else:
                new_obs, rewards, dones, infos = env.step(actions)
            self.num_timesteps += env.num_envs
            num_collected_steps += 1

            callback.update_locals(locals())
            if not callback.on_step():
                continue_training = False
                break
            self._store_transition(replay_buffer, buffer_actions, new_obs, rewards, dones, infos)
            self._update_current_progress_remaining(self.num_timesteps, self._total_timesteps)
            self._on_step()
            if n_ended := int(np.count_nonzero(dones)):
                self._end_episodes(dones, infos)
                num_collected_episodes += n_ended
            if learner is not None and not isfinite(learner.weights_norm):
                break  # The run then says that it has diverged, before the game gets a NaN.
        if continue_training:
            callback.on_rollout_end()
        return RolloutReturn(num_collected_steps * env.num_envs, num_collected_episodes, continue_training)

    def _noise_is_due(self, n_steps: int) -> bool:
        """Whether gSDE draws anew after so many steps of a rollout."""
        return n_steps % self.sde_sample_freq == 0 if self.sde_sample_freq > 0 else n_steps == 0

    def _explore(self, chosen: Array) -> tuple[Array, Array]:
        """Adds noise to the kernels' actions. Returns them as the game and as the buffer take them."""
        assert isinstance(self.action_space, spaces.Box)
        scaled = chosen.reshape(self.n_envs, *self.action_space.shape)
        if self.action_noise is not None:
            scaled = np.clip(scaled + self.action_noise(), -1, 1)
        return self.policy.unscale_action(scaled), scaled

    def _step_while_updating(self, env: VecEnv, actions: Array, learner: FastLearner) -> Any:
        """Steps the game while other threads make the updates that are due, and returns when both are done.

        The actions are chosen and the minibatches are drawn beforehand, so it matters not which ends first.
        """
        assert self.fast_path is not None
        learner.start([tau for step in self.due_updates for tau in self._taus(step)])
        self.due_updates = []
        try:
            if not self.fast_path.may_overlap:
                learner.finish()
            return env.step(actions)
        finally:
            learner.finish()

    def _taus(self, step: int) -> list[float]:
        """How far the targets move after each minibatch of the update that is due at that step."""
        interval = getattr(self, "target_update_interval", 1)
        return [0.0 if number % interval else self.tau for number in range(self._minibatches_per_update)]

    def _end_episodes(self, dones: Array, infos: list[Info]) -> None:
        self._update_info_buffer(infos, dones)
        slots = dones.nonzero()[0].tolist()
        self._episode_num += len(slots)
        if self.action_noise is not None:
            self.action_noise.reset(*([slots] if self.n_envs > 1 else []))

    @property
    def _minibatches_per_update(self) -> int:
        return self.gradient_steps if self.gradient_steps >= 0 else self.train_freq.frequency

    def _updates_since(self, before: int) -> range:
        """The steps after `before`, up to the present one, at which SB3 would update with one environment."""
        buffer = self.replay_buffer
        # Hindsight takes its goals from episodes that have ended.
        has_no_goals = isinstance(buffer, HerReplayBuffer) and not buffer.ep_length.any()
        if has_no_goals or not self._minibatches_per_update:
            return range(0)
        period = self.train_freq.frequency
        first = (max(before, self.learning_starts) // period + 1) * period
        return range(first, self.num_timesteps + 1, period)

    def _update_with_torch(self) -> None:
        for step in self.due_updates:
            self._update(step)
        self.due_updates = []

    def _update(self, step: int) -> None:
        """Makes the update that is due at that step."""
        self.train(batch_size=self.batch_size, gradient_steps=self._minibatches_per_update)

    def _setup_learn(self, *arguments: Any, **named: Any) -> tuple[int, BaseCallback]:
        started = super()._setup_learn(*arguments, **named)
        for noise, drift in zip(self._drifting_noises(), self._restored_drifts, strict=False):
            noise.noise_prev = np.array(drift)
        self._restored_drifts = []
        return started

    def _drifting_noises(self) -> list[OrnsteinUhlenbeckActionNoise]:
        noises = getattr(self.action_noise, "noises", [self.action_noise])
        return [noise for noise in noises if isinstance(noise, OrnsteinUhlenbeckActionNoise)]

    def _store_transition(
        self, replay_buffer: Any, buffer_action: Array, new_obs: Any, reward: Array, dones: Array, infos: list
    ) -> None:
        if self._normalizer is not None:
            self._normalizer.compare_rewards()  # Callbacks have seen them by now.
            self._normalizer.require_last()
        active = adapter_of(self.env).stepper.active
        if self._may_idle and active is not None:
            (buffer_action,) = self._pending_actions.in_force(buffer_action)
            self._pending_actions.note(active, dones)
            self.num_timesteps -= int((~active).sum())
            replay_buffer = _ActiveRows(replay_buffer, active)
        super()._store_transition(replay_buffer, buffer_action, new_obs, reward, dones, infos)


class _ActiveRows:
    def __init__(self, buffer: Any, active: Array) -> None:
        self._buffer = buffer
        self._active = active

    def add(self, *columns: Observations) -> None:
        for slot in self._active.nonzero()[0].tolist():
            self._buffer.add(*(take_rows(column, slice(slot, slot + 1)) for column in columns))


class _PacedTarget:
    """Moves a Q-learner's target network between its updates, by the transitions that lie between them.

    SB3 moves it between steps of the whole batch, of which one may bring many updates.
    """

    def _networks(self) -> tuple[nn.Module, nn.Module]:
        """The trained network and its target."""
        raise NotImplementedError

    def _on_step(self: Any) -> None:
        if not self._sets_pace:
            super()._on_step()  # type: ignore[misc]
            return
        self._n_calls += 1
        self.exploration_rate = self.exploration_schedule(self._current_progress_remaining)
        self.logger.record("rollout/exploration_rate", self.exploration_rate)

    def _update(self: Any, step: int) -> None:
        super()._update(step)  # type: ignore[misc]
        if tau := self._tau_after(step):
            trained, target = self._networks()
            polyak_update(trained.parameters(), target.parameters(), tau)
            polyak_update(self.batch_norm_stats, self.batch_norm_stats_target, 1.0)

    def _tau_after(self: Any, step: int) -> float:
        """How far all the moves between the update at that step and the next one take the target."""
        interval = self.target_update_interval
        n_moves = (step + self.train_freq.frequency) // interval - step // interval
        return 1 - (1 - self.tau) ** n_moves


class Dqn(_PacedTarget, sb3.DQN, ActiveReplay):
    def _networks(self) -> tuple[nn.Module, nn.Module]:
        return self.q_net, self.q_net_target

    def _explore(self, chosen: Array) -> tuple[Array, Array]:
        assert isinstance(self.action_space, spaces.Discrete)
        actions = chosen.ravel().astype(np.int64)
        explores = np.random.random_sample(self.n_envs) < self.exploration_rate
        if count := np.count_nonzero(explores):
            actions[explores] = np.random.randint(self.action_space.n, size=count)
        return actions, actions

    def _taus(self, step: int) -> list[float]:
        return [0.0] * (self._minibatches_per_update - 1) + [self._tau_after(step)]


class QrDqn(_PacedTarget, sb3_contrib.QRDQN, ActiveReplay):
    def _networks(self) -> tuple[nn.Module, nn.Module]:
        return self.quantile_net, self.quantile_net_target
