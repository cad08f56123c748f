"""Does what `train` does in SB3's PPO and A2C, with kernels for the gradients. It logs the same names."""

from math import inf, sqrt
from typing import Any

import numpy as np
import torch
from stable_baselines3.common.utils import explained_variance

from research.algorithms.fast.losses import (
    APPROX_KL,
    CLIP_FRACTION,
    ENTROPY,
    POLICY_LOSS,
    VALUE_LOSS,
    Objective,
    mean_and_std,
)
from research.algorithms.fast.network import FastNetwork, Rollout
from research.algorithms.memory import Minibatch
from research.algorithms.sb3_private import begin_update, count_update, has_step_hooks
from research.compute.kernels import lean_kernel
from research.core.rows import Array

_MOMENTS = ("exp_avg", "exp_avg_sq")
# SB3 ends an update at this multiple of `target_kl`.
_KL_MARGIN = 1.5
LARGEST_FLOAT32 = float(np.finfo(np.float32).max)


class TorchSteps:
    """Steps any torch optimiser: that gets the gradients, and the network then loads the new weights."""

    def __init__(self, optimiser: torch.optim.Optimizer, network: FastNetwork) -> None:
        self._optimiser = optimiser
        self._network = network

    def step(self, max_norm: float) -> None:
        for parameter, gradient in self._network.by_parameter(self._network.gradients):
            if not parameter.requires_grad:
                gradient[:] = 0
        _hand_over_gradients(self._network, _clipping(self._network.gradients, max_norm))
        self._optimiser.step()
        self._network.load_weights()

    def finish(self) -> None:
        """Does nothing, since torch has the weights and the state already."""


class AdamSteps:
    """Steps plain Adam on the network's copy of the weights. `finish` gives torch its state back."""

    def __init__(self, optimiser: torch.optim.Adam, network: FastNetwork) -> None:
        self._optimiser = optimiser
        self._network = network
        self._moments = network.moments
        if not optimiser.state:
            _start_adam(optimiser)
        for name, memory in zip(_MOMENTS, self._moments, strict=True):
            for parameter, place in network.by_parameter(memory):
                place[:] = optimiser.state[parameter][name].numpy()
        (self._count,) = _step_counts(optimiser)
        self._scale = 1.0

    def step(self, max_norm: float) -> None:
        network = self._network
        (options,) = self._optimiser.param_groups
        self._count += 1
        self._scale = _clipping(network.gradients, max_norm)
        beta1, beta2 = options["betas"]
        step_size = options["lr"] / (1 - beta1**self._count)
        correction = 1 / sqrt(1 - beta2**self._count)
        factors = (self._scale, 1 - beta1, 1 - beta2, step_size, correction, options["eps"])
        as_array = np.array(factors, np.float32)
        means, squares = self._moments

        def change(part: slice) -> None:
            _adam(network.weights[part], network.gradients[part], means[part], squares[part], as_array)

        network.change_weights(change)

    def finish(self) -> None:
        network = self._network
        state = self._optimiser.state
        for parameter, place in network.by_parameter(network.weights):
            parameter.detach().numpy()[:] = place
            state[parameter]["step"].fill_(self._count)
        for name, memory in zip(_MOMENTS, self._moments, strict=True):
            for parameter, place in network.by_parameter(memory):
                state[parameter][name].numpy()[:] = place
        _hand_over_gradients(network, self._scale)


def steps_of(optimiser: Any, network: FastNetwork) -> TorchSteps | AdamSteps:
    """Chooses who takes the steps. One of torch's takes longer than a small minibatch does."""
    if _is_plain_adam(optimiser, network):
        return AdamSteps(optimiser, network)
    return TorchSteps(optimiser, network)


def compile_steps() -> None:
    nothing = np.zeros(0, np.float32)
    _sum_of_squares(nothing)
    _adam(nothing, nothing, nothing, nothing, np.zeros(6, np.float32))


def _is_plain_adam(optimiser: Any, network: FastNetwork) -> bool:
    if type(optimiser) is not torch.optim.Adam or has_step_hooks(optimiser):
        return False
    options, *other_groups = optimiser.param_groups
    parameters = [parameter for parameter, _ in network.by_parameter(network.weights)]
    return (
        not other_groups
        and not (options["amsgrad"] or options["maximize"] or options["weight_decay"])
        and set(options["params"]) == set(parameters)
        and all(parameter.requires_grad for parameter in parameters)
        and (not optimiser.state or _are_in_step(optimiser, parameters))
    )


def _are_in_step(optimiser: torch.optim.Adam, parameters: list[torch.Tensor]) -> bool:
    return all(map(optimiser.state.get, parameters)) and len(_step_counts(optimiser)) == 1


def _start_adam(optimiser: torch.optim.Adam) -> None:
    """Makes the state that torch would in its first step, which takes a second to import torch's compiler."""
    for parameter in optimiser.param_groups[0]["params"]:
        moments = {name: torch.zeros_like(parameter) for name in _MOMENTS}
        optimiser.state[parameter] = {"step": torch.tensor(0.0), **moments}


def _step_counts(optimiser: torch.optim.Adam) -> set[int]:
    return {int(state["step"]) for state in optimiser.state.values()}


def _clipping(gradients: Array, max_norm: float) -> float:
    """Returns the factor by which torch's `clip_grad_norm_` would scale the gradients."""
    return min(1.0, max_norm / (sqrt(_sum_of_squares(gradients)) + 1e-6))


def _hand_over_gradients(network: FastNetwork, scale: float) -> None:
    for parameter, gradient in network.by_parameter(network.gradients):
        if not parameter.requires_grad:
            parameter.grad = None
            continue
        if parameter.grad is None:
            parameter.grad = torch.empty_like(parameter)
        np.multiply(gradient, scale, out=parameter.grad.numpy())


@lean_kernel
def _sum_of_squares(values: Array) -> float:
    total = 0.0
    for index in range(len(values)):
        total += np.float64(values[index]) * values[index]
    return total


@lean_kernel
def _adam(weights: Array, gradients: Array, means: Array, squares: Array, factors: Array) -> None:
    scale, mean_rate, square_rate = factors[0], factors[1], factors[2]
    step_size, correction, epsilon = factors[3], factors[4], factors[5]
    for index in range(len(weights)):
        gradient = gradients[index] * scale
        means[index] += mean_rate * (gradient - means[index])
        squares[index] += square_rate * (gradient * gradient - squares[index])
        if squares[index] != 0:  # What pads a matrix stays 0, whatever epsilon is.
            weights[index] -= step_size * means[index] / (np.sqrt(squares[index]) * correction + epsilon)


def train_ppo(model: Any, network: FastNetwork) -> None:
    remaining = begin_update(model)
    clip_range = float(model.clip_range(remaining))
    clip_range_vf = inf if model.clip_range_vf is None else float(model.clip_range_vf(remaining))
    update = _Update(model, network, uses_ratio=True, clip_range=clip_range, clip_range_vf=clip_range_vf)
    max_kl = inf if model.target_kl is None else _KL_MARGIN * model.target_kl

    epochs: list[list[Array]] = []
    has_strayed = False
    while len(epochs) < model.n_epochs and not has_strayed:
        epochs.append([])
        for minibatch in model.rollout_buffer.minibatches(model.batch_size):
            means = update.find_gradients(minibatch)
            epochs[-1].append(means)
            has_strayed = means[APPROX_KL] > max_kl
            if has_strayed:
                break
            update.step()
        count_update(model)

    means = np.concatenate(epochs).mean(axis=0)
    last = epochs[-1][-1]
    update.finish(
        means,
        policy_gradient_loss=means[POLICY_LOSS],
        approx_kl=np.mean(epochs[-1], axis=0)[APPROX_KL],
        clip_fraction=means[CLIP_FRACTION],
        loss=last[POLICY_LOSS] - model.ent_coef * last[ENTROPY] + model.vf_coef * last[VALUE_LOSS],
        clip_range=clip_range,
        **({} if model.clip_range_vf is None else {"clip_range_vf": clip_range_vf}),
    )


def train_a2c(model: Any, network: FastNetwork) -> None:
    begin_update(model)
    update = _Update(model, network, uses_ratio=False, clip_range=inf, clip_range_vf=inf)
    (everything,) = model.rollout_buffer.minibatches(None)
    means = update.find_gradients(everything)
    update.step()
    count_update(model)
    update.finish(means, policy_loss=means[POLICY_LOSS])


class _Update:
    """One update of a model's weights, from the rollout in its buffer."""

    def __init__(self, model: Any, network: FastNetwork, **policy_loss: Any) -> None:
        self._model = model
        self._network = network
        self._objective = Objective(
            **policy_loss, ent_coef=float(model.ent_coef), vf_coef=float(model.vf_coef)
        )
        self._buffer = buffer = model.rollout_buffer
        self._steps = steps_of(model.policy.optimizer, network)
        buffer.flatten()
        # Side by side, so that picking a transition reads one cache line.
        outcomes = np.column_stack([buffer.log_probs, buffer.values, buffer.advantages, buffer.returns])
        self._rollout = Rollout(
            buffer.observations,
            masks=getattr(buffer, "action_masks", None),
            memories=buffer.memories if buffer.memory_steps else None,
            actions=buffer.actions.astype(np.float32),
            outcomes=outcomes.astype(np.float32, copy=False),
        )

    def find_gradients(self, minibatch: Minibatch) -> Array:
        rows = minibatch.rows
        mean, std = 0.0, 1.0
        if self._model.normalize_advantage and len(rows) > 1:
            mean, std = mean_and_std(self._buffer.advantages, rows)
            std += 1e-8
        objective = self._objective._replace(advantage_mean=mean, advantage_std=std, batch_size=len(rows))
        return self._network.find_gradients(self._rollout, minibatch, objective)

    def step(self) -> None:
        self._steps.step(self._model.max_grad_norm)

    def finish(self, means: Array, **more: float) -> None:
        """Leaves the results with torch, and logs."""
        self._steps.finish()
        model = self._model
        buffer = self._buffer
        row = {
            "entropy_loss": -means[ENTROPY],
            "value_loss": means[VALUE_LOSS],
            "explained_variance": explained_variance(buffer.values.ravel(), buffer.returns.ravel()),
            **more,
        }
        if hasattr(model.policy, "log_std"):
            row["std"] = model.policy.log_std.exp().mean().item()
        for name, value in row.items():
            # The sums are in float64, but the gradients of such a loss have overflowed, as torch's would.
            model.logger.record(f"train/{name}", inf if abs(value) > LARGEST_FLOAT32 else value)
