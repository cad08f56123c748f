"""SB3's off-policy algorithms, with only real transitions in the replay buffer."""

import json
from collections.abc import Callable
from typing import Any

import numpy as np
from stable_baselines3 import HerReplayBuffer
from stable_baselines3.common.buffers import NStepReplayBuffer
from stable_baselines3.common.off_policy_algorithm import OffPolicyAlgorithm

from research.algorithms.buffers import PendingActions
from research.algorithms.part_state import PartState
from research.algorithms.sb3_private import begin_hindsight_episodes, leave_out_of_zips
from research.core.contract import State
from research.core.rows import Array, Observations, parts_of, put_rows, take_rows
from research.envs.adapter import adapter_of
from research.envs.vec_normalize import NormalizeView, view_of
from research.runs.checkpoints import blocks_of

_OBSERVATIONS = ("observations", "next_observations")
_ARRAYS = (*_OBSERVATIONS, "actions", "rewards", "dones", "timeouts")
_ROWS_AT_ONCE = 64


class ReplayState:
    """A replay buffer's part of a checkpoint: the filled rows, and whatever else a custom buffer holds."""

    def __init__(self, buffer: Any, normalizer: NormalizeView | None) -> None:
        self._buffer = buffer
        self._normalizer = normalizer
        self._is_hindsight = isinstance(buffer, HerReplayBuffer)
        skipped = [*_ARRAYS, "pos", "full", *(["infos"] if self._is_hindsight else [])]
        self._further = PartState(buffer, skipped)

    def get(self) -> State:
        buffer = self._buffer
        state = {
            "pos": buffer.pos,
            "full": buffer.full,
            "arrays": {name: take_rows(rows, slice(buffer.size())) for name, rows in self._arrays().items()},
            "is_raw": self._normalizer is None or self._normalizer.gives_raw,
            "further": self._further.get(),
        }
        if self._is_hindsight and buffer.copy_info_dict:
            state["infos"] = json.dumps(buffer.infos[: buffer.size()].tolist(), default=_encoded)
        return state

    def set(self, state: State) -> list[str]:
        """Restores the buffer, and returns the attributes that start afresh."""
        buffer = self._buffer
        buffer.pos = state["pos"]
        buffer.full = state["full"]
        for name, stored in state["arrays"].items():
            for key, column in parts_of(getattr(buffer, name)).items():
                for rows, block in blocks_of(parts_of(stored)[key]):
                    column[rows] = block
        if "infos" in state and buffer.size():
            buffer.infos[: buffer.size()] = json.loads(state["infos"], object_hook=_decoded)
        # Formats 1 and 2 stored scaled values, and nothing but the arrays.
        if self._normalizer is not None and state.get("is_raw", False) != self._normalizer.gives_raw:
            self._rescale(self._normalizer)
        if "further" in state:
            return self._further.set(state["further"], buffer.device)
        if self._is_hindsight:
            self._find_episodes()
        return []

    def cut_episodes(self) -> None:
        """Ends the episodes in progress as a time limit would, so that nothing reaches into new ones."""
        buffer = self._buffer
        if not buffer.size() or not getattr(buffer, "handle_timeout_termination", False):
            return
        going_on = buffer.dones[buffer.pos - 1] == 0
        buffer.dones[buffer.pos - 1, going_on] = buffer.timeouts[buffer.pos - 1, going_on] = 1
        if self._is_hindsight:
            self._find_episodes()

    def _arrays(self) -> dict[str, Observations]:
        """The buffer's arrays by name. With `optimize_memory_usage` there are no next observations."""
        return {name: rows for name, rows in vars(self._buffer).items() if name in _ARRAYS}

    def _rescale(self, normalizer: NormalizeView) -> None:
        """Turns scaled values into raw ones, or the reverse, by the checkpoint's statistics."""
        observations: Callable[[Any], Any] = normalizer.standardised
        rewards: Callable[[Any], Any] = normalizer.wrapper.scaled_rewards
        if normalizer.gives_raw:
            normalizer.require_last()
            observations = normalizer.unnormalize_obs
            rewards = normalizer.unnormalize_reward
        size = self._buffer.size()
        arrays = self._arrays()
        arrays["rewards"][:size] = rewards(arrays["rewards"][:size])
        for name in arrays.keys() & _OBSERVATIONS if normalizer.norm_obs else ():
            for first in range(0, size, _ROWS_AT_ONCE):
                rows = slice(first, min(first + _ROWS_AT_ONCE, size))
                put_rows(arrays[name], rows, observations(take_rows(arrays[name], rows)))

    def _find_episodes(self) -> None:
        """Fills in hindsight replay's table of episodes, from where they ended."""
        buffer = self._buffer
        oldest_first = (np.arange(buffer.size()) + buffer.full * buffer.pos) % buffer.buffer_size
        buffer.ep_length[:] = 0
        starts = []
        for slot in range(buffer.n_envs):
            *ended, going_on = np.split(oldest_first, np.flatnonzero(buffer.dones[oldest_first, slot]) + 1)
            # In a full buffer, the oldest episode may have lost its beginning.
            for rows in ended[int(buffer.full) :]:
                buffer.ep_start[rows, slot] = rows[0]
                buffer.ep_length[rows, slot] = len(rows)
            starts.append(going_on[0] if len(going_on) else buffer.pos)
            buffer.ep_start[going_on, slot] = starts[-1]
        begin_hindsight_episodes(buffer, starts)


def _encoded(value: Any) -> State | None:
    """An entry of a stored info that JSON has no form for. Only NumPy's are kept."""
    if isinstance(value, np.ndarray | np.generic):
        return {"$dtype": value.dtype.str, "values": value.tolist()}
    return None


def _decoded(node: State) -> State | Array:
    return np.array(node["values"], node["$dtype"])[()] if "$dtype" in node else node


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
        self._buffer = buffer
        self._active = active

    def add(self, *columns: Observations) -> None:
        for slot in self._active.nonzero()[0].tolist():
            self._buffer.add(*(take_rows(column, slice(slot, slot + 1)) for column in columns))
