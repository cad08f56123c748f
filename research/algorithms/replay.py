"""SB3's off-policy algorithms, with only real transitions in the replay buffer."""

from typing import Any

from stable_baselines3 import HerReplayBuffer
from stable_baselines3.common.buffers import NStepReplayBuffer
from stable_baselines3.common.off_policy_algorithm import OffPolicyAlgorithm

from research.algorithms.pending_actions import PendingActions
from research.algorithms.replay_state import ReplayState
from research.algorithms.sb3_private import leave_out_of_zips
from research.envs.adapter import adapter_of
from research.envs.vec_normalize import view_of
from research.rows import Array, Observations, take_rows


class ActiveReplay(OffPolicyAlgorithm):
    def _setup_model(self) -> None:
        n_slots = self.n_envs
        self._pending_actions = PendingActions(n_slots)
        self._may_idle = adapter_of(self.env).traits.may_idle
        leave_out_of_zips(self, "_pending_actions", "_may_idle", "replay_state", "_normalizer")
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
        self._buffer, self._active = buffer, active

    def add(self, *columns: Observations) -> None:
        for slot in self._active.nonzero()[0].tolist():
            self._buffer.add(*(take_rows(column, slice(slot, slot + 1)) for column in columns))
