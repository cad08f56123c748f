"""Plays a stack step after step, with the masked resets that the contract leaves to its caller."""

import numpy as np
from gymnasium.vector import VectorEnv

from research.core.contract import ResetResult, StepResult
from research.core.errors import UserError
from research.core.rows import Array, Info, Observations, put_rows, take_rows


class Stepper:
    """Holds what each slot is to act on next. An idle slot repeats its last observation and mask."""

    def __init__(self, stack: VectorEnv) -> None:
        self.stack = stack
        self.observations: Observations = None
        # The actions that are legal now, or None if all are.
        self.masks: Array | None = None
        # The slots whose last step was a real transition, or None where no slot is ever idle.
        self.active: Array | None = None
        # The slots that are in an episode.
        self.playing = np.ones(stack.num_envs, bool)
        # The error that the first idle slot raises, for a caller who cannot leave it out.
        self.idle_refusal: str | None = None

    def reset(self, seed: int | None, options: Info | None = None) -> ResetResult:
        self.observations, info = self.stack.reset(seed=seed, options=options or None)
        self.masks = info.get("action_mask")
        self.playing[:] = info.get("active", True)
        return self.observations, info

    def step(self, actions: Array) -> StepResult:
        """Steps the stack.

        The observations are the episodes' true last ones until `restart` writes over them.
        """
        observations, rewards, terminated, truncated, info = self.stack.step(actions)
        masks = info.get("action_mask")
        self.active = info.get("active")
        if self.active is not None and not self.active.all():
            if self.idle_refusal:
                raise UserError(self.idle_refusal)
            idle = np.flatnonzero(~self.active)
            put_rows(observations, idle, take_rows(self.observations, idle))
            rewards = np.where(self.active, rewards, 0)
            if masks is not None and self.masks is not None:
                masks[idle] = self.masks[idle]
        self.observations = observations
        self.masks = masks
        return observations, rewards, terminated, truncated, info

    def restart(self, finished: Array, options: Info | None = None) -> ResetResult:
        """Begins the next episode where `finished` is set. Returns those slots' rows, and the whole info."""
        slots = finished.nonzero()[0]
        observations, info = self.stack.reset(options={**(options or {}), "reset_mask": finished.copy()})
        first = take_rows(observations, slots)
        put_rows(self.observations, slots, first)
        self.playing[slots] = info["active"][slots] if "active" in info else True
        if "action_mask" in info:
            if self.masks is None:
                self.masks = np.ones_like(info["action_mask"])
            self.masks[slots] = info["action_mask"][slots]
        return first, info
