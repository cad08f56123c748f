"""Reads the layers of a policy that the kernels can compute, and allocates the kernels' arrays."""

from collections import Counter
from dataclasses import dataclass
from itertools import chain
from math import ceil
from operator import attrgetter
from typing import Any, NamedTuple

import numpy as np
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

from research.algorithms.fast.layout import (
    LAYER,
    LINEAR,
    RELU,
    TANH,
    Choices,
    Network,
    Nonzeros,
    Tape,
    Workspace,
)
from research.algorithms.fast.losses import OUTCOMES
from research.algorithms.fast.products import ROW_BLOCK
from research.algorithms.fast.vectors import LANES
from research.algorithms.sb3_private import has_gradient_hooks, has_hooks, has_step_hooks
from research.core.masks import branch_sizes
from research.core.rows import Array, parts_of
from research.policies.convolutional import PartFeatures
from research.policies.memory import Gru, Remembers, ThroughMemory
from research.policies.per_cell import PerCellPolicy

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
# Rows that go through the layers together. More would leave the CPU's second cache.
CHUNK_ROWS = 128
CHUNK_ROWS_OF_CELLS = 400


class Dense(NamedTuple):
    linear: nn.Linear
    activation: int


@dataclass(frozen=True)
class Architecture:
    """The torch layers of a policy. `layout.Network` explains the fields."""

    actor: list[Dense]
    critic: list[Dense]
    gru: tuple[Dense, ...] = ()
    log_std: Tensor | None = None
    n_cells: int = 1
    pools: bool = False
    tile_channels: slice | None = None


def architecture_of(policy: Any) -> Architecture | None:
    """Returns None for all but the very built-in MLPs on the CPU. A subclass may compute anything."""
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
    linears = [*parts[::2], head]
    classes = [type(part) for part in parts[1::2]]
    if len(parts) % 2 or set(map(type, linears)) != {nn.Linear} or not set(classes) <= set(_ACTIVATIONS):
        return None
    activations = [_ACTIVATIONS[activation] for activation in classes]
    return [Dense(*pair) for pair in zip(linears, [*activations, LINEAR], strict=True)]


def is_plain_adam(optimiser: torch.optim.Optimizer) -> bool:
    """Whether it is Adam with one group and no hooks, and with no option that the kernels lack."""
    if type(optimiser) is not torch.optim.Adam or has_step_hooks(optimiser):
        return False
    options, *other_groups = optimiser.param_groups
    return not (other_groups or options["amsgrad"] or options["maximize"] or options["weight_decay"])


class PolicyWatch:
    """Tells whether a policy's architecture may have changed, ten times as fast as reading it again."""

    def __init__(self, policy: BasePolicy) -> None:
        self._parameters = list(policy.parameters())
        # A module keeps its layers, its parameters and its hooks in dicts.
        attributes = chain.from_iterable(vars(module).values() for module in policy.modules())
        self._holders = [attribute for attribute in attributes if isinstance(attribute, dict)]
        # They are kept, so that no other object can get their ids.
        self._parts = self._parts_of(policy)
        self._fingerprint = self._fingerprint_of(policy)

    def sees_change(self, policy: BasePolicy) -> bool:
        return self._fingerprint_of(policy) != self._fingerprint or has_gradient_hooks(self._parameters)

    def _parts_of(self, policy: BasePolicy) -> list[object]:
        return [policy, *chain.from_iterable(map(dict.values, filter(None, self._holders)))]

    def _fingerprint_of(self, policy: BasePolicy) -> list[object]:
        forms = map(attrgetter("shape", "dtype", "is_cpu"), self._parameters)
        return [*map(id, self._parts_of(policy)), *forms]


def allocate_network(architecture: Architecture, actions: spaces.Space) -> Network:
    n_cells = architecture.n_cells
    chunk = max(1, CHUNK_ROWS_OF_CELLS // n_cells) if architecture.pools else CHUNK_ROWS
    used = Counter[str]()
    actor = _layers(architecture.actor, chunk * n_cells, used)
    critic = _layers(architecture.critic, chunk, used)
    gru = np.zeros(len(architecture.gru), LAYER)
    for at, dense in enumerate(architecture.gru):
        (gru[at],) = _layers([dense], 0, used)
    reads_observations = not architecture.gru
    actor[0]["is_first"] = reads_observations and len(actor) > 1
    if not architecture.pools:
        critic[0]["inputs"] = actor[0]["inputs"]
        critic[0]["is_first"] = reads_observations and len(critic) > 1

    head = actor[-1]
    places = np.arange(n_cells)[:, None] * head["output_width"] + np.arange(head["n_outputs"])
    if architecture.log_std is None:
        log_std = -1
        branch_ends = np.cumsum(branch_sizes(actions))
    else:
        log_std = _take(used, "weights", head["output_width"])
        branch_ends = np.array([places.size])
    tiles = architecture.tile_channels or slice(0, 0)
    return Network(
        actor=actor,
        critic=critic,
        gru=gru,
        weights=aligned_zeros(used["weights"]),
        transposed=aligned_zeros(used["transposed"]),
        zeros=aligned_zeros(max(*actor["input_width"], *critic["input_width"])),
        chunk=chunk,
        n_cells=n_cells,
        pools=architecture.pools,
        tile_channels=(tiles.start, tiles.stop),
        places=places.ravel().astype(np.uint32),
        branch_ends=branch_ends,
        log_std=log_std,
    )


def allocate_workspace(network: Network) -> Workspace:
    last = network.critic[-1]
    size = last["outputs"] + _padded(network.chunk, ROW_BLOCK) * last["output_width"]
    shape = (network.chunk, len(network.places))
    choices = Choices(
        numbers=np.zeros(shape, np.uint32),
        ends=np.zeros((network.chunk, len(network.branch_ends)), np.int64),
        logits=np.zeros(shape, np.float32),
        probabilities=np.zeros(shape, np.float32),
    )
    n_rows = network.chunk * network.n_cells
    n_inputs = network.actor[0]["n_inputs"]
    nonzeros = Nonzeros(columns=np.zeros((n_rows, n_inputs), np.uint32), counts=np.zeros(n_rows, np.int64))
    action_size = len(network.branch_ends if network.log_std < 0 else network.places)
    return Workspace(
        values=aligned_zeros(size),
        deltas=aligned_zeros(size),
        choices=choices,
        nonzeros=nonzeros,
        rows=np.zeros(network.chunk, np.int64),
        actions=np.zeros((network.chunk, action_size), np.float32),
        outcomes=np.zeros((network.chunk, len(OUTCOMES)), np.float32),
        log_probs=np.zeros(network.chunk, np.float32),
    )


def allocate_tape(network: Network, n_rows: int) -> Tape:
    from_inputs, from_memory = network.gru

    def rows_of(width: int) -> Array:
        return aligned_zeros(n_rows * width).reshape(n_rows, width)

    return Tape(
        inputs=rows_of(from_inputs["input_width"]),
        before=rows_of(from_memory["input_width"]),
        gates=rows_of(from_inputs["output_width"]),
        from_memory=rows_of(from_memory["output_width"]),
        carried=rows_of(from_memory["input_width"]),
    )


def _layers(stack: list[Dense], n_rows: int, used: Counter[str]) -> Array:
    layers = np.zeros(len(stack), LAYER)
    n_rows = _padded(n_rows, ROW_BLOCK)
    inputs = _take(used, "values", n_rows * _padded(stack[0].linear.in_features, LANES))
    for layer, (linear, activation) in zip(layers, stack, strict=True):
        input_width, output_width = _padded(linear.in_features, LANES), _padded(linear.out_features, LANES)
        layer["activation"] = activation
        layer["n_inputs"], layer["n_outputs"] = linear.in_features, linear.out_features
        layer["input_width"], layer["output_width"] = input_width, output_width
        layer["weights"] = _take(used, "weights", output_width * input_width)
        layer["bias"] = _take(used, "weights", output_width)
        layer["transposed"] = _take(used, "transposed", input_width * output_width)
        layer["inputs"] = inputs
        layer["outputs"] = inputs = _take(used, "values", n_rows * output_width)
    return layers


def _take(used: Counter[str], memory: str, size: int) -> int:
    """Reserves `size` numbers in that memory, and returns where they start."""
    start = used[memory]
    used[memory] += int(size)
    return start


def _padded(size: int, block: int) -> int:
    return ceil(size / block) * block


def aligned_zeros(size: int) -> Array:
    """Returns zeros that start on a cache line. A vector that straddles two takes twice as long to load."""
    spare = np.zeros(size + LANES, np.float32)
    skipped = -(spare.ctypes.data // spare.itemsize) % LANES
    return spare[skipped : skipped + size]
