"""A user's vector environment as a batch: one world, with what its games paid and with their attributes."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from research.backends.backend import EnvironmentSpec
from research.backends.vecenv.foreign import ForeignGame
from research.backends.vector.scorekeeper import Tally
from research.backends.worlds.batch import Worlds
from research.backends.worlds.shared import SharedWorlds
from research.contract import Batch, ResetResult, StepResult
from research.reset_options import reset_slots
from research.rows import Array, Info, put_rows


class ForeignBatch(Worlds):
    """The world knows only the games' own episodes. The ends of lives are added here, for the learner."""

    game: ForeignGame

    def __init__(self, game: ForeignGame, spec: EnvironmentSpec) -> None:
        super().__init__(SharedWorlds(game, spec))
        # The slots that lost a life in the last step.
        self._goes_on = np.zeros(self.num_envs, bool)

    def reset(self, *, seed: int | None = None, options: Info | None = None) -> ResetResult:
        goes_on, self._goes_on = self._goes_on, np.zeros(self.num_envs, bool)
        if seed is not None or "reset_mask" not in (options or {}) or not goes_on.any():
            return super().reset(seed=seed, options=options)
        mask = np.zeros(self.num_envs, bool)
        mask[reset_slots(options, self.num_envs)] = True
        observations, info = super().reset(options={**(options or {}), "reset_mask": mask & ~goes_on})
        return observations, {**info, "active": info["active"] | goes_on, "game_goes_on": goes_on}

    def step(self, actions: Array) -> StepResult:
        observations, rewards, terminated, truncated, info = super().step(actions)
        if self.game.tally is None:
            return observations, rewards, terminated, truncated, info
        rows = self._slots.rows
        tally = Tally(*(values[rows] * info["active"] for values in self.game.tally))
        self._goes_on = tally.goes_on
        for slot in tally.goes_on.nonzero()[0].tolist():
            last, timed_out = self.game.lost_lives[rows[slot]]
            put_rows(observations, slot, last)
            (truncated if timed_out else terminated)[slot] = True
        return observations, rewards, terminated, truncated, info | tally.as_info()

    def get_slots(self, name: str, slots: Sequence[int]) -> list[Any]:
        if hasattr(Batch, name):
            return super().get_slots(name, slots)
        return self.game.get_rows(name, self._rows_of(slots))

    def set_slots(self, name: str, value: Any, slots: Sequence[int]) -> None:
        self.game.set_rows(name, value, self._rows_of(slots))

    def call_slots(self, name: str, slots: Sequence[int], *args: Any, **kwargs: Any) -> list[Any]:
        if name == "render":
            return super().call_slots(name, slots)
        return self.game.call_rows(name, self._rows_of(slots), args, kwargs)

    def slots_wrapped(self, wrapper_class: type, slots: Sequence[int]) -> list[bool]:
        return self.game.rows_wrapped(wrapper_class, self._rows_of(slots))

    def _rows_of(self, slots: Sequence[int]) -> list[int]:
        return self._slots.rows[list(slots)].tolist()
