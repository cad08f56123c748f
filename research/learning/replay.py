"""SB3's off-policy algorithms, with only real transitions in the replay buffer."""

from typing import Any

import stable_baselines3 as sb3

from research.contract import Array, Observations, take_rows
from research.learning.choices import HeldChoices


class _SkipsIdle:
    def _setup_model(self: Any) -> None:
        self._choices = HeldChoices(n_slots := self.n_envs)
        self._may_idle = "idle" in self.env.unwrapped.stack.metadata
        # SB3's buffer has a column for each slot. One long column takes any number of transitions at a time.
        self.n_envs = 1 if self._may_idle else n_slots
        super()._setup_model()  # type: ignore[misc]
        self.n_envs = n_slots

    def _store_transition(
        self: Any, buffer: Any, actions: Array, observations: Any, rewards: Array, dones: Array, infos: list
    ) -> None:
        if self._may_idle:
            active = self.env.unwrapped.active
            (actions,) = self._choices.in_force(actions)
            self._choices.note(active, dones)
            self.num_timesteps -= int((~active).sum())
            buffer = _ActiveRows(buffer, active)
        super()._store_transition(buffer, actions, observations, rewards, dones, infos)  # type: ignore[misc]


class _ActiveRows:
    def __init__(self, buffer: Any, active: Array) -> None:
        self._buffer, self._active = buffer, active

    def add(self, *columns: Observations) -> None:
        for slot in self._active.nonzero()[0].tolist():
            self._buffer.add(*(take_rows(column, slice(slot, slot + 1)) for column in columns))


class Dqn(_SkipsIdle, sb3.DQN): ...


class Sac(_SkipsIdle, sb3.SAC): ...
