"""Recorded steps as the arguments that a policy takes."""

from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy as np
import torch
from sb3_contrib.common.maskable.policies import MaskableActorCriticPolicy
from stable_baselines3.common.policies import BasePolicy
from stable_baselines3.common.utils import obs_as_tensor

from research.algorithms.sequences import Minibatch, sequence_minibatches
from research.envs.adapter import without_float64
from research.policies.memory import Remembered, Remembers
from research.rows import Array, take_rows
from research.training.imitation.demonstrations import Steps


class PolicyInputs(NamedTuple):
    seen: Any
    # The keyword for the masks, if the policy takes them.
    masking: dict[str, Array]
    actions: Array


def shuffled_minibatches(
    policy: BasePolicy, steps: Steps, batch_size: int, memories: Array | None
) -> list[Minibatch]:
    """One pass over the steps. For a policy with memory they are sequences, as in PPO's own update."""
    n_steps = len(steps.actions)
    if memories is None:
        n_minibatches = max(1, round(n_steps / batch_size))
        return [Minibatch(rows) for rows in np.array_split(np.random.permutation(n_steps), n_minibatches)]
    assert isinstance(policy, Remembers)
    as_one_slot = np.ones((n_steps, 1), bool)
    return list(sequence_minibatches(as_one_slot, memories, policy.memory_steps, batch_size))


def ordered_minibatches(policy: BasePolicy, steps: Steps, batch_size: int) -> Iterator[PolicyInputs]:
    """Each step once, with what the policy would remember by then."""
    memories = memories_of(policy, steps)
    for first in range(0, len(steps.actions), batch_size):
        yield inputs_of(policy, steps, np.arange(len(steps.actions))[first : first + batch_size], memories)


def inputs_of(
    policy: BasePolicy,
    steps: Steps,
    rows: Array,
    memories: Array | None = None,
    restarts: Array | None = None,
) -> PolicyInputs:
    device = policy.device
    seen: Any = obs_as_tensor(without_float64(take_rows(steps.observations, rows)), device)
    if memories is not None:
        flags = None if restarts is None else torch.as_tensor(restarts, device=device)
        seen = Remembered(seen, torch.as_tensor(memories[rows], device=device), flags)
    masking = {}
    if steps.masks is not None and isinstance(policy, MaskableActorCriticPolicy):
        masking["action_masks"] = steps.masks[rows]
    return PolicyInputs(seen, masking, steps.actions[rows])


@torch.no_grad()
def memories_of(policy: BasePolicy, steps: Steps) -> Array | None:
    """What the policy remembers before each step, if it has memory."""
    if not isinstance(policy, Remembers):
        return None
    memories = np.zeros((len(steps.actions), policy.memory_size), np.float32)
    latest = np.zeros((len(steps.lengths), policy.memory_size), np.float32)
    for pieces, rows in steps.in_order_of_time():
        memories[rows] = latest[pieces]
        seen = inputs_of(policy, steps, rows, memories).seen
        policy.predict_values(seen)  # type: ignore[operator]
        latest[pieces] = seen.next_memory.cpu().numpy()
    return memories
