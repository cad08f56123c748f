"""A policy and its last wrappers as one function of tensors, which can be traced."""

from math import prod
from typing import Any, NamedTuple

import torch
from gymnasium import spaces
from sb3_contrib.common.recurrent.policies import RecurrentActorCriticPolicy
from torch import Tensor, nn

from research.core.masks import branch_sizes
from research.core.rows import WHOLE, parts_of
from research.core.spaces.special import MixedBox
from research.exporting.decisions import decide
from research.exporting.pipeline import Pipeline
from research.policies.memory import Remembers
from research.wrappers.frame_stack import FrameStack

FORBIDDEN = -1e9


class Decision(NamedTuple):
    # A score for each option of each choice or, for a `Box`, the flat action within its bounds.
    scores: Tensor
    # The same with the noise that makes its best option, or its value, a sample of the policy.
    sampled: Tensor
    memory: Tensor | None


class Network(nn.Module):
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
    """The policy's flat actions, from its scores. `allowed` holds 1 or 0 for each option."""
    if not isinstance(space, spaces.Box):
        return best_options(scores, branch_sizes(space), allowed)
    if allowed is None:
        return scores
    assert isinstance(space, MixedBox)
    to_columns = torch.eye(len(space.low))[space.option_columns]
    forbidden = (1 - allowed) @ to_columns
    return scores * (1 - forbidden) + FORBIDDEN * forbidden


def best_options(scores: Tensor, sizes: list[int], allowed: Tensor | None = None) -> Tensor:
    """A column for each choice. `allowed` holds 1 or 0 for each option."""
    if allowed is not None:
        scores = scores * allowed + FORBIDDEN * (1 - allowed)
    if len(set(sizes)) == 1:
        return scores.reshape(-1, len(sizes), sizes[0]).argmax(dim=2)
    return torch.stack([branch.argmax(dim=1) for branch in scores.split(sizes, dim=1)], dim=1)


def _stacked(wrapper: Any, newest: Tensor, memory: Tensor) -> Tensor:
    shape, own = wrapper.single_observation_space.shape, wrapper.env.single_observation_space.shape
    axis = wrapper.axis
    kept = memory.reshape(-1, *shape).narrow(axis, own[axis - 1], shape[axis - 1] - own[axis - 1])
    return torch.cat([kept, newest.float()], dim=axis)
