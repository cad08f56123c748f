"""A policy, its last wrappers and the conversion of its spaces, as traceable functions of tensors."""

from collections.abc import Mapping
from math import prod
from typing import Any, NamedTuple

import numpy as np
import torch
from gymnasium import spaces
from sb3_contrib.common.recurrent.policies import RecurrentActorCriticPolicy
from torch import Tensor, nn

from research.core.masks import branch_sizes
from research.core.rows import WHOLE, parts_of
from research.core.spaces.actions import ActionConversion, bounds_of
from research.core.spaces.leaves import CHOICES, Place, sizes_of, starts_of
from research.core.spaces.observations import ObservationConversion
from research.core.spaces.special import MixedBox
from research.exporting.decisions import decide
from research.exporting.pipeline import Pipeline
from research.policies.memory import Remembers
from research.wrappers.frame_stack import FrameStack

FORBIDDEN = -1e9


class Decision(NamedTuple):
    """What a policy computes for one batch of observations."""

    # A score for each option of each choice or, for a `Box`, the flat action within its bounds.
    scores: Tensor
    # The same with the noise that makes its best option, or its value, a sample of the policy.
    sampled: Tensor
    memory: Tensor | None


class Network(nn.Module):
    """A policy with the wrappers that its export holds."""

    def __init__(self, pipeline: Pipeline) -> None:
        super().__init__()
        self.pipeline = pipeline
        self.policy: Any = pipeline.player.policy
        stacks = [wrapper for wrapper in pipeline.wrappers if isinstance(wrapper, FrameStack)]
        self._memory_sizes = [prod(stack.single_observation_space.shape or ()) for stack in stacks]
        if isinstance(self.policy, RecurrentActorCriticPolicy):
            lstm = self.policy.lstm_actor
            self._memory_sizes += [lstm.num_layers * lstm.hidden_size] * 2
        if isinstance(self.policy, Remembers):
            self._memory_sizes.append(self.policy.memory_size)
        # Stacked frames and the policy's own state, in one row that is all zeros when an episode begins.
        self.memory_size = sum(self._memory_sizes)

    def forward(self, observations: dict[str, Tensor], memory: Tensor | None) -> Decision:
        before = [] if memory is None else list(memory.split(self._memory_sizes, dim=1))
        after: list[Tensor] = []
        for wrapper in self.pipeline.wrappers:
            if function := wrapper.tensor_function():
                observations = parts_of(function(observations.get(WHOLE, observations)))
            else:
                observations = {WHOLE: _stacked(wrapper, observations[WHOLE], before.pop(0))}
                after.append(observations[WHOLE].flatten(1))
        # SB3 has moved the channels of its pictures to the front.
        seen: Any = {
            key: rows.permute(0, 3, 1, 2) if self._is_transposed(key) else rows
            for key, rows in observations.items()
        }
        scores, sampled = decide(self.policy, seen.get(WHOLE, seen), before, after)
        return Decision(scores, sampled, torch.cat(after, dim=1) if after else None)

    def _is_transposed(self, key: str) -> bool:
        wrappers = self.pipeline.wrappers
        shown = wrappers[-1].single_observation_space if wrappers else self.pipeline.observation_space
        return parts_of(shown)[key].shape != parts_of(self.policy.observation_space)[key].shape


def legal_actions(scores: Tensor, space: Any, allowed: Tensor | None) -> Tensor:
    """Picks the policy's flat actions by its scores. `allowed` holds 1 or 0 for each option."""
    if not isinstance(space, spaces.Box):
        return best_options(scores, branch_sizes(space), allowed)
    if allowed is None:
        return scores
    assert isinstance(space, MixedBox)
    to_columns = torch.eye(len(space.low))[space.option_columns]
    forbidden = (1 - allowed) @ to_columns
    return scores * (1 - forbidden) + FORBIDDEN * forbidden


def best_options(scores: Tensor, sizes: list[int], allowed: Tensor | None = None) -> Tensor:
    """Picks each choice's best option, with a column for each. `allowed` holds 1 or 0 for each option."""
    if allowed is not None:
        scores = scores * allowed + FORBIDDEN * (1 - allowed)
    if len(set(sizes)) == 1:
        return scores.reshape(-1, len(sizes), sizes[0]).argmax(dim=2)
    return torch.stack([branch.argmax(dim=1) for branch in scores.split(sizes, dim=1)], dim=1)


def _stacked(wrapper: Any, newest: Tensor, memory: Tensor) -> Tensor:
    shape = wrapper.single_observation_space.shape
    frame = wrapper.env.single_observation_space.shape
    axis = wrapper.axis
    kept = memory.reshape(-1, *shape).narrow(axis, frame[axis - 1], shape[axis - 1] - frame[axis - 1])
    return torch.cat([kept, newest.float()], dim=axis)


def policy_observations(conversion: ObservationConversion, rows: Mapping[Place, Tensor]) -> dict[str, Tensor]:
    """Converts the rows of the game's leaves into the policy's observations, by key."""
    if conversion.is_plain:
        return dict(zip(parts_of(conversion.space), rows.values(), strict=True))
    parts = []
    for place, leaf in conversion.leaves.items():
        values = rows[place].reshape(-1, int(np.prod(leaf.shape)))
        if isinstance(leaf, CHOICES):
            values = values.long() - torch.from_numpy(starts_of(leaf))
            values = _one_hot(values, leaf) if conversion.flattens else values
        parts.append(values)
    if conversion.flattens:
        return {WHOLE: torch.cat([values.float() for values in parts], dim=1)}
    shown = parts_of(conversion.space)
    return {key: values.reshape(-1, *shown[key].shape) for key, values in zip(shown, parts, strict=True)}


def game_actions(conversion: ActionConversion, actions: Tensor) -> dict[Place, Tensor]:
    """Converts the policy's flat actions into the rows of the game's leaves. They may still need a cast."""
    rows = {}
    for place, leaf in conversion.leaves.items():
        values = actions[:, conversion.columns[place]] if len(conversion.leaves) > 1 else actions
        if isinstance(leaf, spaces.Box):
            values = _within(values, leaf)
        else:
            values = best_options(values, sizes_of(leaf).tolist()) if conversion.is_continuous else values
            values = values + torch.from_numpy(starts_of(leaf)) if starts_of(leaf).any() else values
        rows[place] = values.reshape(-1, *leaf.shape)
    return rows


def _one_hot(indices: Tensor, leaf: Any) -> Tensor:
    sizes = sizes_of(leaf)
    choice_of = torch.from_numpy(np.repeat(np.arange(len(sizes)), sizes))
    options = torch.from_numpy(np.concatenate([np.arange(size) for size in sizes]))
    return indices.index_select(1, choice_of) == options


def _within(values: Tensor, box: Any) -> Tensor:
    low, high = map(torch.from_numpy, bounds_of(box))
    # Not every runtime has float64, so it is used only where float32 cannot hold the bounds.
    if box.dtype == np.float64 or (low.float() != low).any() or (high.float() != high).any():
        values = values.double()
    values = values if box.dtype.kind == "f" else values.round()
    return torch.min(torch.max(values, low.to(values.dtype)), high.to(values.dtype))
