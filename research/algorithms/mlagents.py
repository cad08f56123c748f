"""PPO's update as ML-Agents makes it, which takes each dimension of an action by itself.

A dimension is one number of a `Box`, or one choice.
"""

from collections import defaultdict
from typing import Any

import numpy as np
import torch
from stable_baselines3.common.distributions import BernoulliDistribution, CategoricalDistribution
from stable_baselines3.common.utils import explained_variance
from torch import Tensor
from torch.distributions import Normal

from research.algorithms.memory import Minibatch
from research.algorithms.sb3_private import begin_update, count_update
from research.core.rows import Array
from research.policies.joint import JointDistribution

# As in SB3, an update stops at this many times `target_kl`.
KL_MARGIN = 1.5


def by_dimension(distribution: Any, actions: Tensor) -> tuple[Tensor, Tensor]:
    """The log-probabilities, with a column for each dimension, and the entropy that earns the bonus.

    That entropy is the mean over the numbers, plus the sum over the choices.
    """
    actions = actions.reshape(len(actions), -1)
    if isinstance(distribution, JointDistribution):
        numbers, choices = distribution.entropies()
        return distribution.log_probs(actions), numbers.mean(dim=1) + choices.sum(dim=1)
    if isinstance(distribution, CategoricalDistribution):
        return distribution.log_prob(actions[:, 0])[:, None], distribution.entropy()
    if isinstance(distribution, BernoulliDistribution):
        return distribution.distribution.log_prob(actions), distribution.entropy()
    # SB3's other classes hold one of torch's, or one for each choice under either of these names.
    held = vars(distribution).get("distributions") or distribution.distribution
    if isinstance(held, Normal):
        return held.log_prob(actions), held.entropy().mean(dim=1)
    columns = [choice.log_prob(chosen) for choice, chosen in zip(held, actions.T, strict=True)]
    return torch.stack(columns, dim=1), distribution.entropy()


def train_like_mlagents(model: Any, old_log_probs: Array) -> None:
    """Updates a PPO from its rollout. `old_log_probs` go by step, slot and dimension."""
    buffer = model.rollout_buffer
    policy = model.policy
    policy.set_training_mode(True)
    clip_range = model.clip_range(begin_update(model))
    old_by_row = buffer.to_torch(old_log_probs[buffer.active])
    buffer.flatten()
    if model.normalize_advantage:
        buffer.advantages[:] = (buffer.advantages - buffer.advantages.mean()) / (
            buffer.advantages.std() + 1e-10
        )

    logged: dict[str, list[float]] = defaultdict(list)
    has_strayed = False
    for _ in range(model.n_epochs):
        for minibatch in _whole_minibatches(buffer.minibatches(model.batch_size), model.batch_size):
            terms = _loss_terms(model, buffer.samples_of(minibatch), old_by_row[minibatch.rows], clip_range)
            for name, term in terms.items():
                logged[name].append(term.item())
            has_strayed = bool(model.target_kl and terms["approx_kl"] > KL_MARGIN * model.target_kl)
            if has_strayed:
                break
            policy.optimizer.zero_grad()
            terms["loss"].backward()
            torch.nn.utils.clip_grad_norm_(policy.parameters(), model.max_grad_norm)
            policy.optimizer.step()
        count_update(model)
        if has_strayed:
            break

    row = {name: float(np.mean(values)) for name, values in logged.items()}
    row["explained_variance"] = explained_variance(buffer.values.ravel(), buffer.returns.ravel())
    row["clip_range"] = clip_range
    if hasattr(policy, "log_std"):
        row["std"] = policy.log_std.exp().mean().item()
    for name, value in row.items():
        model.logger.record(f"train/{name}", value)


def _whole_minibatches(minibatches: list[Minibatch], size: int) -> list[Minibatch]:
    """The minibatches without a short last one, unless it is the only one.

    Those of sequences are all about as long.
    """
    *others, last = minibatches
    is_short = last.restarts is None and len(last.rows) < size
    return others if others and is_short else minibatches


def _loss_terms(model: Any, samples: Any, old_log_probs: Tensor, clip_range: float) -> dict[str, Tensor]:
    """The loss of a minibatch and its parts, by the names that SB3 logs."""
    masking = {"action_masks": samples.action_masks} if "action_masks" in samples._fields else {}
    distribution = model.policy.get_distribution(samples.observations, **masking)
    log_probs, entropy = by_dimension(distribution, samples.actions)
    log_ratios = log_probs - old_log_probs
    ratios = log_ratios.exp()
    advantages = samples.advantages[:, None]
    clipped_ratios = ratios.clamp(1 - clip_range, 1 + clip_range)
    policy_loss = -torch.min(ratios * advantages, clipped_ratios * advantages).mean()

    values = model.policy.predict_values(samples.observations).flatten()
    clipped_values = samples.old_values + (values - samples.old_values).clamp(-clip_range, clip_range)
    value_loss = torch.max((values - samples.returns) ** 2, (clipped_values - samples.returns) ** 2).mean()

    joint_log_ratios = log_ratios.detach().sum(dim=1)
    return {
        "loss": policy_loss + model.vf_coef * value_loss - model.ent_coef * entropy.mean(),
        "policy_gradient_loss": policy_loss,
        "value_loss": value_loss,
        "entropy_loss": -entropy.mean(),
        "clip_fraction": (ratios != clipped_ratios).float().mean(),
        "approx_kl": (joint_log_ratios.expm1() - joint_log_ratios).mean(),
    }
