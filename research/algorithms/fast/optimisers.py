"""Takes the steps of a torch optimiser, from the gradients that a `FastNetwork` has found."""

from math import sqrt
from typing import Any

import numpy as np
import torch

from research.algorithms.fast.network import FastNetwork
from research.algorithms.sb3_private import has_step_hooks
from research.kernels import lean_kernel
from research.rows import Array

_MOMENTS = ("exp_avg", "exp_avg_sq")


class TorchSteps:
    """For any optimiser. It gets the gradients, and the network then loads the new weights."""

    def __init__(self, optimiser: torch.optim.Optimizer, network: FastNetwork) -> None:
        self._optimiser, self._network = optimiser, network

    def step(self, max_norm: float) -> None:
        for parameter, gradient in self._network.by_parameter(self._network.gradients):
            if not parameter.requires_grad:
                gradient[:] = 0
        _hand_over_gradients(self._network, _clipping(self._network.gradients, max_norm))
        self._optimiser.step()
        self._network.load_weights()

    def finish(self) -> None:
        """Torch has everything already."""


class AdamSteps:
    """Plain Adam, on the network's own copy of the weights. `finish` gives torch its state back."""

    def __init__(self, optimiser: torch.optim.Adam, network: FastNetwork) -> None:
        self._optimiser, self._network = optimiser, network
        self._moments = network.moments
        for name, memory in zip(_MOMENTS, self._moments, strict=True):
            for parameter, place in network.by_parameter(memory):
                place[:] = optimiser.state[parameter][name].numpy()
        (self._count,) = _step_counts(optimiser)
        self._scale = 1.0

    def step(self, max_norm: float) -> None:
        network, (options,) = self._network, self._optimiser.param_groups
        self._count += 1
        self._scale = _clipping(network.gradients, max_norm)
        beta1, beta2 = options["betas"]
        step_size = options["lr"] / (1 - beta1**self._count)
        correction = 1 / sqrt(1 - beta2**self._count)
        factors = (self._scale, 1 - beta1, 1 - beta2, step_size, correction, options["eps"])
        as_array, (means, squares) = np.array(factors, np.float32), self._moments

        def change(part: slice) -> None:
            _adam(network.weights[part], network.gradients[part], means[part], squares[part], as_array)

        network.change_weights(change)

    def finish(self) -> None:
        network, state = self._network, self._optimiser.state
        for parameter, place in network.by_parameter(network.weights):
            parameter.detach().numpy()[:] = place
            state[parameter]["step"].fill_(self._count)
        for name, memory in zip(_MOMENTS, self._moments, strict=True):
            for parameter, place in network.by_parameter(memory):
                state[parameter][name].numpy()[:] = place
        _hand_over_gradients(network, self._scale)


def steps_of(optimiser: Any, network: FastNetwork) -> TorchSteps | AdamSteps:
    """A step of torch's takes longer than a small minibatch does."""
    if _is_plain_adam(optimiser, network):
        return AdamSteps(optimiser, network)
    return TorchSteps(optimiser, network)


def compile_steps() -> None:
    nothing = np.zeros(0, np.float32)
    _sum_of_squares(nothing)
    _adam(nothing, nothing, nothing, nothing, np.zeros(6, np.float32))


def _is_plain_adam(optimiser: Any, network: FastNetwork) -> bool:
    """Torch makes the state in its first step, so the first update is always its own."""
    if type(optimiser) is not torch.optim.Adam or has_step_hooks(optimiser):
        return False
    options, *other_groups = optimiser.param_groups
    parameters = [parameter for parameter, _ in network.by_parameter(network.weights)]
    return (
        not other_groups
        and not (options["amsgrad"] or options["maximize"] or options["weight_decay"])
        and set(options["params"]) == set(parameters)
        and all(parameter.requires_grad and optimiser.state.get(parameter) for parameter in parameters)
        and len(_step_counts(optimiser)) == 1
    )


def _step_counts(optimiser: torch.optim.Adam) -> set[int]:
    return {int(own["step"]) for own in optimiser.state.values()}


def _clipping(gradients: Array, max_norm: float) -> float:
    """The factor of torch's `clip_grad_norm_`."""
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
