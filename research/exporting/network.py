"""A policy and its last wrappers as one function of tensors, which can be traced."""

from math import prod
from typing import Any, NamedTuple

import numpy as np
import torch
from gymnasium import spaces
from stable_baselines3.common.policies import BaseModel
from stable_baselines3.dqn.policies import DQNPolicy
from stable_baselines3.sac.policies import SACPolicy
from torch import Tensor, nn

from research.contract import WHOLE, parts_of
from research.exporting.pipeline import Pipeline
from research.wrappers.frame_stack import FrameStack
from research.wrappers.normalize import EPSILON, Normalize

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
        if lstm := getattr(self.policy, "lstm_actor", None):
            self._memory_sizes += [lstm.num_layers * lstm.hidden_size] * 2
        # Stacked frames and an LSTM's state, in one row that is all zeros when an episode begins.
        self.memory_size = sum(self._memory_sizes)

    def forward(self, observations: dict[str, Tensor], memory: Tensor | None) -> Decision:
        before = [] if memory is None else list(memory.split(self._memory_sizes, dim=1))
        after: list[Tensor] = []
        for wrapper in self.pipeline.wrappers:
            if isinstance(wrapper, Normalize):
                observations = standardised(observations, statistics_of(wrapper))
            else:
                observations = {WHOLE: _stacked(wrapper, observations[WHOLE], before.pop(0))}
                after.append(observations[WHOLE].flatten(1))
        # SB3 has moved the channels of its pictures to the front.
        seen: Any = {
            key: rows.permute(0, 3, 1, 2) if self._is_transposed(key) else rows
            for key, rows in observations.items()
        }
        scores, sampled = self._decide(seen.get(WHOLE, seen), before, after)
        return Decision(scores, sampled, torch.cat(after, dim=1) if after else None)

    def _is_transposed(self, key: str) -> bool:
        wrappers = self.pipeline.wrappers
        shown = wrappers[-1].single_observation_space if wrappers else self.pipeline.observation_space
        return parts_of(shown)[key].shape != parts_of(self.policy.observation_space)[key].shape

    def _decide(self, seen: Any, before: list[Tensor], after: list[Tensor]) -> tuple[Tensor, Tensor]:
        policy, space = self.policy, self.pipeline.action_space
        if isinstance(policy, DQNPolicy):
            return (values := policy.q_net(seen)), values
        if isinstance(policy, SACPolicy):
            mean, log_std, _ = policy.actor.get_action_dist_params(seen)
            low, high = _bounds(space)
            usual, sampled = (low + (x.tanh() + 1) * (high - low) / 2 for x in (mean, _noisy(mean, log_std)))
            return usual, sampled

        features = BaseModel.extract_features(policy, seen, policy.pi_features_extractor)
        if before:
            lstm = policy.lstm_actor
            state = tuple(
                part.reshape(-1, lstm.num_layers, lstm.hidden_size).transpose(0, 1) for part in before
            )
            outputs, state = lstm(features.unsqueeze(0), state)
            features = outputs[0]
            after += [part.transpose(0, 1).flatten(1) for part in state]
        scores = policy.action_net(policy.mlp_extractor.forward_actor(features)).flatten(1)
        if isinstance(space, spaces.Box):
            low, high = _bounds(space)
            usual, sampled = (
                torch.min(torch.max(x, low), high) for x in (scores, _noisy(scores, policy.log_std))
            )
            return usual, sampled
        if isinstance(space, spaces.MultiBinary) and not self.pipeline.masked:
            scores = torch.stack([scores * 0, scores], dim=2).flatten(1)
        return scores, scores - (1e-20 - (torch.rand_like(scores) + 1e-20).log()).log()  # Gumbel noise.


def best_options(scores: Tensor, sizes: list[int], allowed: Tensor | None = None) -> Tensor:
    """A column for each choice. `allowed` holds 1 or 0 for each option."""
    if allowed is not None:
        scores = scores * allowed + FORBIDDEN * (1 - allowed)
    if len(set(sizes)) == 1:
        return scores.reshape(-1, len(sizes), sizes[0]).argmax(dim=2)
    return torch.stack([branch.argmax(dim=1) for branch in scores.split(sizes, dim=1)], dim=1)


def statistics_of(wrapper: Normalize) -> dict[str, tuple[Any, Any, float]]:
    """The mean, the deviation and the bound for each part of the observation."""
    return {
        key: (np.float32(moments.mean), np.float32(np.sqrt(moments.var + EPSILON)), wrapper.options.clip)
        for key, moments in wrapper.moments.items()
    }


def standardised(
    observations: dict[str, Tensor], statistics: dict[str, tuple[Any, Any, float]]
) -> dict[str, Tensor]:
    result = dict(observations)
    for key, (mean, deviation, bound) in statistics.items():
        rows = observations[key].float()
        result[key] = ((rows - rows.new_tensor(mean)) / rows.new_tensor(deviation)).clamp(-bound, bound)
    return result


def _stacked(wrapper: Any, newest: Tensor, memory: Tensor) -> Tensor:
    shape, own = wrapper.single_observation_space.shape, wrapper.env.single_observation_space.shape
    axis = wrapper.axis
    kept = memory.reshape(-1, *shape).narrow(axis, own[axis - 1], shape[axis - 1] - own[axis - 1])
    return torch.cat([kept, newest.float()], dim=axis)


def _bounds(space: spaces.Box) -> tuple[Tensor, Tensor]:
    return torch.tensor(space.low.ravel()).float(), torch.tensor(space.high.ravel()).float()


def _noisy(mean: Tensor, log_std: Tensor) -> Tensor:
    return mean + log_std.exp() * torch.randn_like(mean)
