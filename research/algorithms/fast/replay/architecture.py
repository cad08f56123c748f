"""Reads the layers of an off-policy model, and moves its tensors into the memory that the kernels work in."""

from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass
from math import ceil, inf
from typing import Any, NamedTuple

import numpy as np
import torch
from sb3_contrib.tqc import policies as tqc
from stable_baselines3.common.preprocessing import is_image_space
from stable_baselines3.common.torch_layers import BaseFeaturesExtractor, CombinedExtractor, FlattenExtractor
from stable_baselines3.dqn import policies as dqn
from stable_baselines3.sac import policies as sac
from stable_baselines3.td3 import policies as td3
from torch import Tensor, nn

from research.algorithms.fast.architecture import MAX_WEIGHTS, aligned_zeros, is_plain_adam
from research.algorithms.fast.layout import LINEAR, RELU, TANH
from research.algorithms.fast.products import ROW_BLOCK
from research.algorithms.fast.replay.layout import (
    ACTOR,
    CHUNK,
    CRITICS,
    DQN,
    FIND_DELTAS,
    FIND_GRADIENTS,
    GRADIENTS,
    LAYER,
    MEANS,
    OBSERVATION,
    SAC,
    SQUARES,
    STEP,
    TARGETS,
    TASK,
    TD3,
    TEMPERATURE,
    TQC,
    WEIGHTS,
    Plan,
)
from research.algorithms.fast.vectors import LANES
from research.algorithms.sb3_private import has_hooks
from research.core.rows import Array, parts_of
from research.policies.convolutional import PartFeatures

_ALGORITHMS = {
    policy: algorithm
    for algorithm, module in ((DQN, dqn), (TD3, td3), (SAC, sac), (TQC, tqc))
    for policy in (module.MlpPolicy, module.MultiInputPolicy)
}
_FLATTENERS = (FlattenExtractor, CombinedExtractor, PartFeatures)
_ACTIVATIONS = {nn.ReLU: RELU, nn.Tanh: TANH}
_MOMENTS = {"exp_avg": MEANS, "exp_avg_sq": SQUARES}
# Adam takes about as long for these as one task of any other stage takes with layers of 64.
_WEIGHTS_PER_TASK = 8192


class Dense(NamedTuple):
    """A layer. SAC's last is made of two of torch's, for the means and for the deviations."""

    linears: tuple[nn.Linear, ...]
    activation: int

    @property
    def parameters(self) -> list[Tensor]:
        return [*(part.weight for part in self.linears), *(part.bias for part in self.linears)]


Stack = list[Dense]


@dataclass(frozen=True)
class Architecture:
    algorithm: int
    critics: list[Stack]
    # DQN has none.
    actor: Stack
    # The targets of the critics, and under TD3 then that of the actor.
    targets: list[Stack]
    # In the order of `CRITICS`, `ACTOR` and `TEMPERATURE`, as far as the model has them.
    optimisers: list[torch.optim.Optimizer]
    log_temperature: Tensor | None
    # What turns observations into the networks' inputs.
    extractor: BaseFeaturesExtractor
    # What gSDE adds to an actor.
    log_std: Tensor | None = None
    largest_mean: float = inf

    def trained_by(self, optimiser: int) -> list[Tensor]:
        if optimiser == TEMPERATURE:
            assert self.log_temperature is not None
            return [self.log_temperature]
        if optimiser == CRITICS:
            return _parameters(self.critics)
        return _parameters([self.actor]) + ([] if self.log_std is None else [self.log_std])


def architecture_of(model: Any) -> Architecture | None:
    """Returns None for all but SB3's very MLPs on the CPU, with plain Adam."""
    policy = model.policy
    if type(policy) not in _ALGORITHMS or has_hooks(policy):
        return None
    extractors = [part for part in policy.modules() if isinstance(part, BaseFeaturesExtractor)]
    has_pictures = any(map(is_image_space, parts_of(policy.observation_space).values()))
    if has_pictures or any(type(part) not in _FLATTENERS for part in extractors):
        return None
    try:
        architecture = _read(model, _ALGORITHMS[type(policy)], extractors[0])
    except _UnknownLayerError:
        return None
    trained = [*architecture.critics, architecture.actor]
    is_ordinary = (
        {*architecture.trained_by(ACTOR), *_parameters([*architecture.critics, *architecture.targets])}
        == set(policy.parameters())
        and all(part.device.type == "cpu" and part.dtype == torch.float32 for part in policy.parameters())
        and all(sum(map(Tensor.numel, _parameters([stack]))) <= MAX_WEIGHTS for stack in trained)
        and all(
            is_plain_adam(optimiser) and _trains_just(optimiser, architecture.trained_by(number))
            for number, optimiser in enumerate(architecture.optimisers)
        )
    )
    return architecture if is_ordinary else None


def _trains_just(optimiser: torch.optim.Optimizer, parameters: list[Tensor]) -> bool:
    """Whether it trains all of these and no others, and has taken the same steps for each."""
    steps = {int(optimiser.state.get(part, {}).get("step", 0)) for part in parameters}
    is_same = set(optimiser.param_groups[0]["params"]) == set(parameters)
    return is_same and len(steps) == 1 and all(part.requires_grad for part in parameters)


class _UnknownLayerError(Exception):
    """The kernels cannot compute a layer."""


def _read(model: Any, algorithm: int, extractor: BaseFeaturesExtractor) -> Architecture:
    policy = model.policy
    if algorithm == DQN:
        critics = [_stack(*policy.q_net.q_net)]
        targets = [_stack(*policy.q_net_target.q_net)]
        return Architecture(algorithm, critics, [], targets, [policy.optimizer], None, extractor)
    critics = [_stack(*network) for network in policy.critic.q_networks]
    targets = [_stack(*network) for network in policy.critic_target.q_networks]
    optimisers = [policy.critic.optimizer, policy.actor.optimizer]
    if algorithm == TD3:
        # Their last part is the tanh that bounds the actions.
        actor, target = (_stack(*network.mu[:-1]) for network in (policy.actor, policy.actor_target))
        return Architecture(algorithm, critics, actor, [*targets, target], optimisers, None, extractor)
    if model.ent_coef_optimizer is not None:
        optimisers.append(model.ent_coef_optimizer)
    rest = targets, optimisers, model.log_ent_coef, extractor
    if model.use_sde:
        network = policy.actor
        clamp: Any
        head, clamp = network.mu if isinstance(network.mu, nn.Sequential) else (network.mu, None)
        if network.use_expln or not network.latent_pi:
            raise _UnknownLayerError
        actor = _stack(*network.latent_pi, head)
        return Architecture(
            algorithm, critics, actor, *rest, network.log_std, clamp.max_val if clamp else inf
        )
    *hidden, means = _stack(*policy.actor.latent_pi, policy.actor.mu)
    (deviations,) = _stack(policy.actor.log_std)
    actor = [*hidden, Dense((*means.linears, *deviations.linears), LINEAR)]
    return Architecture(algorithm, critics, actor, *rest)


def _stack(*parts: Any) -> Stack:
    """Reads linear layers with an activation between each two."""
    linears = parts[::2]
    classes = [type(part) for part in parts[1::2]]
    are_linear = all(type(part) is nn.Linear and part.bias is not None for part in linears)
    if len(parts) % 2 == 0 or not are_linear or not set(classes) <= set(_ACTIVATIONS):
        raise _UnknownLayerError
    activations = [*(_ACTIVATIONS[activation] for activation in classes), LINEAR]
    return [Dense((linear,), activation) for linear, activation in zip(linears, activations, strict=True)]


def _parameters(stacks: list[Stack]) -> list[Tensor]:
    """The parameters in the order in which they lie in memory."""
    return [part for stack in stacks for dense in stack for part in dense.parameters]


def allocate_plan(architecture: Architecture, batch_size: int) -> Plan:
    denses = [dense for stack in (*architecture.critics, architecture.actor) for dense in stack]
    n_observed = architecture.extractor.features_dim
    n_actions = denses[0].linears[0].in_features - n_observed or 1
    used = Counter({"rows": int(OBSERVATION) + n_observed})

    def take(memory: str, size: int) -> int:
        used[memory] += int(size)
        return used[memory] - int(size)

    columns = {
        "action": take("rows", n_actions),
        "next_observation": take("rows", n_observed),
        "next_action": take("rows", n_actions),
        "noise": take("rows", n_actions),
    }
    layers = np.zeros(len(denses), LAYER)
    n_kept = _padded(batch_size, CHUNK)
    for layer, dense in zip(layers, denses, strict=True):
        layer["activation"] = dense.activation
        layer["n_inputs"] = dense.linears[0].in_features
        layer["n_outputs"] = sum(linear.out_features for linear in dense.linears)
        layer["weights"] = take("weights", layer["n_outputs"] * layer["n_inputs"])
        layer["bias"] = take("weights", layer["n_outputs"])
        # Products fill whole tiles of rows, and so write some beyond a layer's last.
        n_rows = _padded(layer["n_outputs"], ROW_BLOCK)
        layer["outputs"] = take("rows", n_rows)
        layer["inputs_stride"] = _stride(layer["n_inputs"])
        layer["deltas_stride"] = _stride(n_kept)
        layer["kept_inputs"] = take("kept", n_kept * layer["inputs_stride"])
        layer["kept_deltas"] = take("kept", n_rows * layer["deltas_stride"])
    n_deviations = 0 if architecture.log_std is None else architecture.log_std.numel()
    log_std = take("weights", n_deviations) if n_deviations else -1
    kept_log_std = take("kept", n_deviations * n_kept // CHUNK)
    log_temperature = -1 if architecture.log_temperature is None else take("weights", 1)

    n_critic_layers = len(denses) - len(architecture.actor)
    critics = layers[:n_critic_layers].reshape(len(architecture.critics), -1)
    widest = int(layers["inputs_stride"].max())
    # For those further rows, products read beyond a layer's last weights.
    size = _padded(used["weights"] + ROW_BLOCK * widest, LANES)
    tasks = _tasks(architecture, layers, batch_size)
    return Plan(
        algorithm=architecture.algorithm,
        layers=layers,
        actor=layers[n_critic_layers:] if architecture.actor else layers,
        critics=critics,
        tasks=tasks,
        memory=aligned_zeros((GRADIENTS + 1) * size).reshape(-1, size),
        kept=aligned_zeros(used["kept"]),
        zeros=aligned_zeros(widest).reshape(1, widest),
        sums_of_squares=np.zeros(len(tasks)),
        batch_size=batch_size,
        n_actions=n_actions,
        log_temperature=log_temperature,
        log_std=log_std,
        kept_log_std=kept_log_std,
        largest_mean=float(architecture.largest_mean),
        **columns,
        variance=take("rows", n_actions),
        log_prob=take("rows", 1),
        targets=take("rows", critics[:, -1]["n_outputs"].sum()),
        action_deltas=take("rows", _padded(n_actions, ROW_BLOCK)),
        spare=(take("rows", widest), take("rows", widest)),
    )


def allocate_workspace(plan: Plan) -> Array:
    n_rows = plan.spare[1] + plan.zeros.size
    return aligned_zeros(n_rows * CHUNK).reshape(n_rows, CHUNK)


def _tasks(architecture: Architecture, layers: Array, batch_size: int) -> Array:
    n_critic_layers = len(layers) - len(architecture.actor)
    numbers = {CRITICS: range(n_critic_layers), ACTOR: range(n_critic_layers, len(layers))}
    tasks: list[tuple[int, ...]] = []
    for optimiser in (CRITICS, ACTOR) if architecture.actor else (CRITICS,):
        start = layers[numbers[optimiser][0]]["weights"]
        end = start + sum(map(Tensor.numel, architecture.trained_by(optimiser)))
        # The temperature lies behind the actor's weights, and takes its step beside them.
        beside = [TEMPERATURE] if optimiser == ACTOR and architecture.log_temperature is not None else []

        after = len(tasks)
        tasks += [(FIND_DELTAS, optimiser, after, *span, 0) for span in _spans(0, batch_size, CHUNK)]
        after = len(tasks)
        # The threads finish most evenly if the longest come first.
        for number in sorted(numbers[optimiser], key=lambda at: layers[at]["weights"] - layers[at]["bias"]):
            spans = _spans(0, layers[number]["n_outputs"], CHUNK)
            tasks += [(FIND_GRADIENTS, optimiser, after, *span, number) for span in spans]
        if optimiser == ACTOR and architecture.log_std is not None:
            tasks.append((FIND_GRADIENTS, optimiser, after, 0, 0, -1))
        tasks += [(FIND_GRADIENTS, other, after, 0, 0, 0) for other in beside]
        after = len(tasks)
        tasks += [(STEP, optimiser, after, *span, 0) for span in _spans(start, end, _WEIGHTS_PER_TASK)]
        tasks += [(STEP, other, after, end, end + 1, 0) for other in beside]
    return np.array(tasks, TASK)


def move_into(memory: Array, architecture: Architecture) -> list[Array]:
    """Makes the parameters, their gradients and Adam's state views of `memory`, with the values they have.

    Returns each optimiser's counts of steps, which it keeps for each parameter.
    """

    def moved(tensor: Tensor, row: int, start: int) -> Tensor:
        view = torch.from_numpy(memory[row, start : start + tensor.numel()].reshape(tensor.shape))
        return view.copy_(tensor.detach())

    start = 0
    for target in _parameters(architecture.targets):
        target.data = moved(target, TARGETS, start)
        start += target.numel()

    start = 0
    counts = []
    for number, optimiser in enumerate(architecture.optimisers):
        parameters = architecture.trained_by(number)
        counts.append(np.zeros(len(parameters), np.float32))
        for at, parameter in enumerate(parameters):
            state = optimiser.state[parameter]
            zeros = torch.zeros_like(parameter)
            counts[-1][at] = float(state.get("step", 0))
            state["step"] = torch.from_numpy(counts[-1][at : at + 1].reshape(()))
            for name, row in _MOMENTS.items():
                state[name] = moved(state.get(name, zeros), row, start)
            parameter.data = moved(parameter, WEIGHTS, start)
            parameter.grad = moved(zeros, GRADIENTS, start)
            start += parameter.numel()
    return counts


def _spans(start: int, stop: int, size: int) -> Iterator[tuple[int, int]]:
    return ((first, min(first + size, stop)) for first in range(start, stop, size))


def _padded(size: int, block: int) -> int:
    return ceil(size / block) * block


def _stride(size: int) -> int:
    """An odd number of vectors. Rows that lie a power of two apart would share a few lines of the cache."""
    return (ceil(size / LANES) | 1) * LANES
