"""What a policy with memory remembers in each slot during training."""

from typing import Any

import numpy as np
import torch

from research.policies.memory import Remembered
from research.rows import Array


class SlotMemory:
    def __init__(self, n_slots: int, size: int, device: torch.device) -> None:
        # From before the observations that the slots are to act on.
        self.rows = np.zeros((n_slots, size), np.float32)
        self._device = device

    def forget(self, episode_starts: Array) -> None:
        self.rows[episode_starts] = 0

    def beside(self, observations: Any, slots: Any = slice(None)) -> Remembered:
        return Remembered(observations, torch.tensor(self.rows[slots], device=self._device))

    def advance(self, seen: Remembered, active: Array | None) -> None:
        """An idle slot is shown its observation again, so it takes that in only once it has moved on."""
        assert seen.next_memory is not None
        slots = slice(None) if active is None else active
        self.rows[slots] = seen.next_memory.cpu().numpy()[slots]
