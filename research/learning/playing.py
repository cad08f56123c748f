"""Lets a policy play, without touching training's random streams."""

import random
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import numpy as np
import torch
from gymnasium.vector import VectorEnv
from stable_baselines3.common.policies import BasePolicy

from research.analysis.episodes import Episodes, play_episodes, random_actor
from research.contract import Array, Observations

# Training seeds are below this, so an evaluation never shares its seed with a training run.
EVALUATION_SEEDS = 2**32


class PolicyActor:
    """Keeps each slot's memory if the policy is recurrent."""

    def __init__(self, policy: BasePolicy, n_slots: int, deterministic: bool) -> None:
        self._policy, self._n_slots, self._deterministic = policy, n_slots, deterministic
        self._memory: tuple[Array, ...] = ()

    def __call__(self, observations: Observations, slots: Array, beginning: Array) -> Array:
        before = tuple(part[:, slots] for part in self._memory) or None
        actions, after = self._policy.predict(observations, before, beginning, self._deterministic)
        if after is not None:
            self._memory = self._memory or tuple(
                np.zeros((len(part), self._n_slots, part.shape[2]), part.dtype) for part in after
            )
            for part, rows in zip(self._memory, after, strict=True):
                part[:, slots] = rows
        return actions


def play_policy(
    policy: BasePolicy, stack: VectorEnv, count: int, seed: int, deterministic: bool, **options: Any
) -> Episodes:
    """`options` are those of `play_episodes`."""
    with _own_randomness(policy.device, seed):
        actor = PolicyActor(policy, stack.num_envs, deterministic)
        return play_episodes(stack, actor, count, EVALUATION_SEEDS + seed, **options)


def play_randomly(stack: VectorEnv, count: int, seed: int, **options: Any) -> Episodes:
    """Random actions, from the start states that `play_policy` meets."""
    with _own_randomness(torch.device("cpu"), seed):
        return play_episodes(stack, random_actor(stack, seed), count, EVALUATION_SEEDS + seed, **options)


@contextmanager
def _own_randomness(device: torch.device, seed: int) -> Iterator[None]:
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
