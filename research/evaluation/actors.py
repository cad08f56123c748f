"""Lets a policy play in some of a batch's slots."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import numpy as np
from gymnasium import spaces
from sb3_contrib.common.maskable.policies import MaskableActorCriticPolicy
from stable_baselines3.common.policies import BasePolicy

from research.algorithms.fast.network import FastNetwork
from research.algorithms.fast.path import FastPath
from research.envs.adapter import without_float64
from research.errors import UserError
from research.masks import have_choices, no_legal_action
from research.policies.memory import Remembers
from research.rows import Array, Observations


class PolicyActor:
    """Keeps each slot's memory if the policy is recurrent."""

    def __init__(
        self,
        policy: BasePolicy,
        n_slots: int,
        deterministic: bool,
        mask_refusal: str | None = None,
        fast_path: FastPath | None = None,
    ) -> None:
        """With a `mask_refusal`, a mask that the policy cannot honour raises that as an error."""
        self._mask_refusal = mask_refusal
        self._fast_path = None if isinstance(policy, Remembers) else fast_path
        self.policy, self._n_slots, self._deterministic = policy, n_slots, deterministic
        self._noisy = (
            [] if deterministic else [part for part in policy.modules() if vars(part).get("use_sde")]
        )
        self.memory: tuple[Array, ...] = ()
        self.notice_new_weights()

    def notice_new_weights(self) -> None:
        """For whoever changes the policy."""
        self._fast_network = self._fast_path.network_of(self.policy) if self._fast_path else None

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
        if self._fast_network is not None:
            return self._fast_actions(self._fast_network, observations, given.get("action_masks"))
        before = tuple(part[:, slots] for part in self.memory) or None
        with self._own_noise(len(slots)):
            actions, after = self.policy.predict(
                without_float64(observations), before, beginning, self._deterministic, **given
            )
        if after is not None:
            self.memory = self.memory or tuple(
                np.zeros((len(part), self._n_slots, part.shape[2]), part.dtype) for part in after
            )
            for part, rows in zip(self.memory, after, strict=True):
                part[:, slots] = rows
        return actions

    def _fast_actions(self, network: FastNetwork, observations: Observations, masks: Array | None) -> Array:
        actions, _, _ = network.act(observations, masks, deterministic=self._deterministic, with_values=False)
        space = self.policy.action_space
        return actions.clip(space.low, space.high) if isinstance(space, spaces.Box) else actions

    @contextmanager
    def _own_noise(self, count: int) -> Iterator[None]:
        """Under gSDE, each decision gets fresh noise, and a policy that is training keeps its own."""
        if not self._noisy:
            yield
            return
        part: Any = self._noisy[0]
        kept = dict(vars(part.action_dist))
        part.reset_noise(count)
        try:
            yield
        finally:
            vars(part.action_dist).update(kept)
