"""Reads the layers of a policy that the kernels can compute."""

from dataclasses import dataclass
from typing import Any, NamedTuple

import torch
from gymnasium import spaces
from sb3_contrib.common.maskable.policies import (
    MaskableActorCriticPolicy,
    MaskableMultiInputActorCriticPolicy,
)
from stable_baselines3.common.policies import ActorCriticPolicy, BasePolicy, MultiInputActorCriticPolicy
from stable_baselines3.common.preprocessing import is_image_space
from stable_baselines3.common.torch_layers import CombinedExtractor, FlattenExtractor
from torch import Tensor, nn

from research.algorithms.fast.layout import LINEAR, RELU, TANH
from research.algorithms.sb3_private import has_hooks
from research.policies.convolutional import PartFeatures
from research.policies.memory import Gru, Remembers, ThroughMemory
from research.policies.per_cell import PerCellPolicy
from research.rows import parts_of

# Beyond this many, the weights leave the cache, and torch's products are as fast.
MAX_WEIGHTS = 1_000_000
_MLP_POLICIES = (
    ActorCriticPolicy,
    MultiInputActorCriticPolicy,
    MaskableActorCriticPolicy,
    MaskableMultiInputActorCriticPolicy,
)
_FLATTENERS = (FlattenExtractor, CombinedExtractor, PartFeatures)
_ACTIVATIONS = {nn.ReLU: RELU, nn.Tanh: TANH}


class Dense(NamedTuple):
    linear: nn.Linear
    activation: int


@dataclass(frozen=True)
class Architecture:
    """`layout.Network` explains the fields."""

    actor: list[Dense]
    critic: list[Dense]
    gru: tuple[Dense, ...] = ()
    log_std: Tensor | None = None
    n_cells: int = 1
    pools: bool = False
    tile_channels: slice | None = None


def architecture_of(policy: Any) -> Architecture | None:
    """None unless it is exactly a built-in MLP on the CPU. A subclass may compute anything."""
    remembers = type(policy).__bases__ in [(Remembers, base, ThroughMemory) for base in _MLP_POLICIES]
    if not (remembers or type(policy) in (*_MLP_POLICIES, PerCellPolicy)) or not _is_ordinary(policy):
        return None
    network = policy.mlp_extractor
    if type(policy) is PerCellPolicy:
        actor = _dense(network.trunk, network.policy_head)
        critic = _dense(network.value_head, policy.value_net)
        height, width, _ = policy.observation_space.shape or ()
        particulars = {"n_cells": height * width, "pools": True, "tile_channels": network.tile_channels}
    else:
        actor = _dense(network.policy_net, policy.action_net)
        critic = _dense(network.value_net, policy.value_net)
        particulars = {"log_std": getattr(policy, "log_std", None)}
    if remembers:
        linears = list(policy.gru.children())
        if type(policy.gru) is not Gru or set(map(type, linears)) != {nn.Linear}:
            return None
        particulars["gru"] = tuple(Dense(linear, LINEAR) for linear in linears)
    return Architecture(actor, critic, **particulars) if actor and critic else None


def _is_ordinary(policy: BasePolicy) -> bool:
    weights = list(policy.parameters())
    return (
        type(policy.features_extractor) in _FLATTENERS
        and isinstance(policy.action_space, spaces.Discrete | spaces.MultiDiscrete | spaces.Box)
        and not getattr(policy, "use_sde", False)
        and not has_hooks(policy)
        and not any(is_image_space(part) for part in parts_of(policy.observation_space).values())
        and all(part.device.type == "cpu" and part.dtype == torch.float32 for part in weights)
        and sum(part.numel() for part in weights) <= MAX_WEIGHTS
    )


def _dense(hidden: nn.Sequential, head: nn.Linear) -> list[Dense] | None:
    parts: list[Any] = list(hidden)
    linears, kinds = [*parts[::2], head], [type(part) for part in parts[1::2]]
    if len(parts) % 2 or set(map(type, linears)) != {nn.Linear} or not set(kinds) <= set(_ACTIVATIONS):
        return None
    activations = [_ACTIVATIONS[kind] for kind in kinds]
    return [Dense(*pair) for pair in zip(linears, [*activations, LINEAR], strict=True)]
