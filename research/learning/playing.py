"""Lets a policy play, without touching training's random streams."""

import random
from collections.abc import Iterator
from contextlib import contextmanager

import numpy as np
import torch
from sb3_contrib.common.maskable.policies import MaskableActorCriticPolicy
from stable_baselines3.common.policies import BasePolicy

from research.contract import Array, Observations
from research.errors import UserError
from research.masks import have_choices, no_legal_action

# Training seeds are below this, so an evaluation never shares its seed with a training run.
EVALUATION_SEEDS = 2**32


class PolicyActor:
    """Keeps each slot's memory if the policy is recurrent."""

    def __init__(
        self, policy: BasePolicy, n_slots: int, deterministic: bool, mask_refusal: str | None = None
    ) -> None:
        """With a `mask_refusal`, a mask that the policy cannot honour raises that as an error."""
        self._mask_refusal = mask_refusal
        self.policy, self._n_slots, self._deterministic = policy, n_slots, deterministic
        self.memory: tuple[Array, ...] = ()

    def __call__(
        self, observations: Observations, masks: Array | None, slots: Array, beginning: Array
    ) -> Array:
        given = {}
        if masks is not None and isinstance(self.policy, MaskableActorCriticPolicy):
            if not have_choices(masks, self.policy.action_space).all():
                raise no_legal_action()
            given["action_masks"] = masks
        elif masks is not None and self._mask_refusal:
            raise UserError(self._mask_refusal)
        before = tuple(part[:, slots] for part in self.memory) or None
        actions, after = self.policy.predict(observations, before, beginning, self._deterministic, **given)
        if after is not None:
            self.memory = self.memory or tuple(
                np.zeros((len(part), self._n_slots, part.shape[2]), part.dtype) for part in after
            )
            for part, rows in zip(self.memory, after, strict=True):
                part[:, slots] = rows
        return actions


@contextmanager
def own_randomness(device: torch.device, seed: int) -> Iterator[None]:
    # Some environments draw from the global generators, and SB3 shuffles minibatches with NumPy's.
    python_state, numpy_state = random.getstate(), np.random.get_state()
    accelerated = device.type != "cpu"
    with torch.random.fork_rng([device] * accelerated, device_type=device.type if accelerated else "cuda"):
        random.seed(seed)
        np.random.seed([seed % 2**32, seed >> 32])
        torch.manual_seed(seed)
        try:
            yield
        finally:
            random.setstate(python_state)
            np.random.set_state(numpy_state)
