"""A replay buffer's part of a checkpoint."""

import json
from collections.abc import Callable
from typing import Any

import numpy as np
from stable_baselines3 import HerReplayBuffer

from research.algorithms.part_state import PartState
from research.algorithms.sb3_private import begin_hindsight_episodes
from research.core.contract import State
from research.core.rows import Array, Observations, parts_of, put_rows, take_rows
from research.envs.vec_normalize import NormalizeView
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
        # With `optimize_memory_usage`, the next row holds the last next observation.
        filled = slice(buffer.size() + getattr(buffer, "optimize_memory_usage", False))
        state = {
            "pos": buffer.pos,
            "full": buffer.full,
            "arrays": {name: take_rows(rows, filled) for name, rows in self._arrays().items()},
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
