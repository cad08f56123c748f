"""Tries a user's network on made-up observations, so that one which does not fit is refused before a run."""

from collections.abc import Iterator
from math import prod
from typing import Any

import torch
from gymnasium import spaces
from gymnasium.vector.utils import batch_space
from sb3_contrib.common.maskable.policies import MaskableActorCriticPolicy
from sb3_contrib.common.recurrent.policies import RecurrentActorCriticPolicy
from stable_baselines3.common.policies import ActorCriticPolicy, BasePolicy
from stable_baselines3.common.preprocessing import preprocess_obs
from stable_baselines3.common.torch_layers import BaseFeaturesExtractor
from torch import Tensor, nn

from research.config.target import Target
from research.core.errors import UserError
from research.core.rows import Observations

# Few sizes in a network are this one, so a mixed-up axis shows.
ROWS = 7


def require_fit(policy: BasePolicy, target: Target) -> None:
    """Refuses a custom network that does not fit its spaces. This draws random numbers."""
    space = policy.observation_space
    drawn = batch_space(space, ROWS)
    drawn.seed(0)
    observations = drawn.sample()
    policy.set_training_mode(False)
    try:
        with torch.no_grad():
            fault = _fault(policy, observations)
    except (RuntimeError, ValueError, IndexError, TypeError, AssertionError) as error:
        cause = f"{type(error).__name__}: {' '.join(str(error).split())}"
        fault = f"fails on {ROWS} observations in {space}, with actions in {policy.action_space}. {cause}"
    if fault:
        raise UserError(f"{target.label} {fault}.")


def _fault(policy: BasePolicy, observations: Observations) -> str | None:
    tensors = policy.obs_to_tensor(observations)[0]
    # A policy with layers of its own may take features of any shape.
    is_stock = type(policy).__module__.startswith(("stable_baselines3.", "sb3_contrib."))
    for extractor in outermost_extractors(policy) if is_stock else ():
        features = extractor(preprocess_obs(tensors, policy.observation_space, policy.normalize_images))
        shape = tuple(features.shape) if isinstance(features, Tensor) else type(features).__name__
        if shape != (ROWS, extractor.features_dim):
            return (
                f"must give features of the shape {(ROWS, extractor.features_dim)} for {ROWS} observations, "
                f"as its features_dim says, but it gives {shape}"
            )
    has_critic = isinstance(policy, ActorCriticPolicy | MaskableActorCriticPolicy)
    fault = None
    if has_critic and not isinstance(policy, RecurrentActorCriticPolicy):
        fault = _actor_critic_fault(policy, tensors)
    if fault is None:
        policy.predict(observations, deterministic=True)
    return fault


def _actor_critic_fault(policy: Any, tensors: Any) -> str | None:
    actions, values, log_probs = policy(tensors)
    wanted = {
        "actions": (actions, prod(policy.action_space.shape)),
        "values": (values, 1),
        "log probabilities": (log_probs, 1),
    }
    for name, (given, size) in wanted.items():
        if given.shape[:1] != (ROWS,) or given.numel() != ROWS * size:
            shape = tuple(given.shape)
            return f"must give {name} of the shape {(ROWS, size)} for {ROWS} observations, not {shape}"
    policy.evaluate_actions(tensors, actions)
    if isinstance(policy.action_space, spaces.Discrete):
        n_logits = policy.get_distribution(tensors).distribution.probs.shape[-1]
        if n_logits != policy.action_space.n:
            return (
                f"must give a logit for each of the {policy.action_space.n} actions, but it gives {n_logits}"
            )
    return None


def outermost_extractors(module: nn.Module) -> Iterator[BaseFeaturesExtractor]:
    for child in module.children():
        if isinstance(child, BaseFeaturesExtractor):
            yield child
        else:
            yield from outermost_extractors(child)
