"""What each of SB3's policies computes, in operations that can be traced.

Each function gives the scores, and the same with the noise that makes them a sample. See `Decision`.
"""

from math import prod
from typing import Any, cast

import torch
from gymnasium import spaces
from sb3_contrib.common.maskable.policies import MaskableActorCriticPolicy
from sb3_contrib.common.recurrent.policies import RecurrentActorCriticPolicy
from sb3_contrib.crossq.policies import CrossQPolicy
from sb3_contrib.qrdqn.policies import QRDQNPolicy
from sb3_contrib.tqc.policies import TQCPolicy
from stable_baselines3.common.distributions import StateDependentNoiseDistribution
from stable_baselines3.common.policies import ActorCriticPolicy, BaseModel
from stable_baselines3.dqn.policies import DQNPolicy
from stable_baselines3.sac.policies import SACPolicy
from torch import Tensor

from research.algorithms.sb3_private import best_actions, overrides_prediction
from research.core.masks import branch_sizes
from research.core.spaces.special import MixedBox
from research.policies.joint import JointActions
from research.policies.memory import Remembered, Remembers, ThroughMemory

_TINY = 1e-20  # It keeps a logarithm finite.
_STOCK = (
    RecurrentActorCriticPolicy,
    ActorCriticPolicy,
    MaskableActorCriticPolicy,
    DQNPolicy,
    QRDQNPolicy,
    SACPolicy,
    TQCPolicy,
    CrossQPolicy,
)


def decide(policy: Any, seen: Any, before: list[Tensor], after: list[Tensor]) -> tuple[Tensor, Tensor]:
    """Computes a policy's scores and sampled scores.

    `before` holds the policy's memory, and its next one is added to `after`.
    """
    if isinstance(policy, Remembers):
        remembered = Remembered(seen, before[0])
        decision = _decide(policy, remembered, [], [])
        assert remembered.next_memory is not None
        after.append(remembered.next_memory)
        return decision
    return _decide(policy, seen, before, after)


def _decide(policy: Any, seen: Any, before: list[Tensor], after: list[Tensor]) -> tuple[Tensor, Tensor]:
    stock = next((base for base in _STOCK if isinstance(policy, base)), None)
    if stock is RecurrentActorCriticPolicy:
        features = _through_lstm(policy, _actor_features(policy, seen), before, after)
        return _from_features(policy, features)
    if stock is MaskableActorCriticPolicy or stock is ActorCriticPolicy:
        has_custom_distribution = type(policy).get_distribution is not stock.get_distribution
        has_custom_prediction = overrides_prediction(policy, stock)
        if not has_custom_distribution and not has_custom_prediction:
            return _from_features(policy, _actor_features(policy, seen))
        if stock is MaskableActorCriticPolicy or not has_custom_prediction:
            return _from_distribution(policy, policy.get_distribution(seen))
    if stock is None or overrides_prediction(policy, stock):
        return _from_actions(policy, best_actions(policy, seen))
    if stock is DQNPolicy or stock is QRDQNPolicy:
        values = policy.q_net(seen) if stock is DQNPolicy else policy.quantile_net(seen).mean(dim=1)
        return values, values
    mean, log_std, more = policy.actor.get_action_dist_params(seen)
    deviation = _deviation(policy.actor.action_dist, log_std, more.get("latent_sde"))
    return _bounded(policy, mean.tanh()), _bounded(policy, _noisy(mean, deviation).tanh())


def _actor_features(policy: Any, seen: Any) -> Tensor:
    base = ThroughMemory if isinstance(policy, ThroughMemory) else BaseModel
    return base.extract_features(policy, seen, policy.pi_features_extractor)


def _through_lstm(policy: Any, features: Tensor, before: list[Tensor], after: list[Tensor]) -> Tensor:
    lstm = policy.lstm_actor
    state = tuple(part.reshape(-1, lstm.num_layers, lstm.hidden_size).transpose(0, 1) for part in before)
    outputs, state = lstm(features.unsqueeze(0), state)
    after += [part.transpose(0, 1).flatten(1) for part in state]
    return outputs[0]


def _from_features(policy: Any, features: Tensor) -> tuple[Tensor, Tensor]:
    latent = policy.mlp_extractor.forward_actor(features)
    scores = policy.action_net(latent).flatten(1)
    if isinstance(policy, JointActions):
        is_number = torch.from_numpy(cast(MixedBox, policy.action_space).is_number).float()
        numbers = _from_mean(policy, scores, policy.log_std.exp())
        choices = _from_logits(policy, scores)
        best, sampled = (
            is_number * one + (1 - is_number) * other for one, other in zip(numbers, choices, strict=True)
        )
        return best, sampled
    if isinstance(policy.action_space, spaces.Box):
        return _from_mean(policy, scores, _deviation(policy.action_dist, policy.log_std, latent))
    return _from_logits(policy, scores)


def _from_distribution(policy: Any, distribution: Any) -> tuple[Tensor, Tensor]:
    """Decides for a user's policy that makes its distribution itself."""
    # SB3's classes hold one of torch's, or one for each branch under either of these names.
    held = vars(distribution).get("distributions") or distribution.distribution
    if isinstance(policy.action_space, spaces.Box):
        return _from_mean(policy, held.mean, held.stddev)
    branches = held if isinstance(held, list) else [held]
    return _from_logits(policy, torch.cat([branch.logits for branch in branches], dim=1))


def _from_mean(policy: Any, mean: Tensor, deviation: Tensor) -> tuple[Tensor, Tensor]:
    usual = mean
    sampled = _noisy(mean, deviation)
    if policy.squash_output:
        usual = usual.tanh()
        sampled = sampled.tanh()
    return _bounded(policy, usual), _bounded(policy, sampled)


def _from_logits(policy: Any, logits: Tensor) -> tuple[Tensor, Tensor]:
    is_maskable = isinstance(policy, MaskableActorCriticPolicy)
    if isinstance(policy.action_space, spaces.MultiBinary) and not is_maskable:
        # SB3 has one logit for each flag, and a choice needs a score for both of its options.
        logits = torch.stack([logits * 0, logits], dim=2).flatten(1)
    uniform = torch.rand_like(logits) + _TINY
    gumbel_noise = -(_TINY - uniform.log()).log()
    return logits, logits + gumbel_noise


def _from_actions(policy: Any, actions: Tensor) -> tuple[Tensor, Tensor]:
    """Decides for a policy that shows no more than its best action, as TD3's does."""
    space = policy.action_space
    actions = actions.reshape(-1, prod(space.shape))
    if isinstance(space, spaces.Box):
        scores = _bounded(policy, actions)
    else:
        sizes = branch_sizes(space)
        one_hot = [actions[:, [branch]] == torch.arange(size) for branch, size in enumerate(sizes)]
        scores = torch.cat(one_hot, dim=1).float()
    return scores, scores


def _deviation(distribution: Any, log_std: Tensor, latent: Any) -> Tensor:
    if isinstance(distribution, StateDependentNoiseDistribution):
        return (latent**2 @ distribution.get_std(log_std) ** 2 + distribution.epsilon).sqrt()
    return log_std.exp()


def _bounded(policy: Any, actions: Tensor) -> Tensor:
    """Brings actions within their bounds. A policy that squashes its output counts from -1 to 1."""
    space = policy.action_space
    low, high = torch.tensor(space.low.ravel()).float(), torch.tensor(space.high.ravel()).float()
    if policy.squash_output:
        return low + (actions + 1) * (high - low) / 2
    return torch.min(torch.max(actions, low), high)


def _noisy(mean: Tensor, deviation: Tensor) -> Tensor:
    return mean + deviation * torch.randn_like(mean)
