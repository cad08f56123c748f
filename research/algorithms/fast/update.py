"""Does what `train` does in SB3's PPO and A2C, with kernels for the gradients. It logs the same names."""

from math import inf
from typing import Any

import numpy as np
import torch
from stable_baselines3.common.utils import explained_variance

from research.algorithms.fast.architecture import is_plain_adam
from research.algorithms.fast.epochs import Adam
from research.algorithms.fast.learning import NO_STEPS, Learning, Rollout
from research.algorithms.fast.losses import (
    APPROX_KL,
    CLIP_FRACTION,
    ENTROPY,
    POLICY_LOSS,
    VALUE_LOSS,
    Objective,
)
from research.algorithms.fast.network import FastNetwork
from research.algorithms.memory import Minibatch
from research.algorithms.sb3_private import begin_update, count_update
from research.core.rows import Array

_MOMENTS = ("exp_avg", "exp_avg_sq")
# SB3 ends an update at this multiple of `target_kl`.
_KL_MARGIN = 1.5
LARGEST_FLOAT32 = float(np.finfo(np.float32).max)


class TorchSteps:
    """Steps any torch optimiser: that gets the gradients, and the network then loads the new weights."""

    # The kernel only finds the gradients.
    adam = NO_STEPS

    def __init__(self, optimiser: torch.optim.Optimizer, network: FastNetwork, max_norm: float) -> None:
        self._optimiser = optimiser
        self._network = network
        self._max_norm = max_norm

    def take(self, count: int) -> None:
        """Takes the step for the gradients that have just been found, unless `count` is 0."""
        if count:
            _hand_over_gradients(self._network, self._max_norm)
            self._optimiser.step()
            self._network.load_weights()

    def finish(self) -> None:
        """Does nothing, since torch has the weights and the state already."""


class AdamSteps:
    """Lets the kernel step plain Adam on the network's weights. `finish` gives torch its state back."""

    def __init__(self, optimiser: torch.optim.Adam, network: FastNetwork, max_norm: float) -> None:
        self._optimiser = optimiser
        self._network = network
        if not optimiser.state:
            _start_adam(optimiser)
        # Each of torch's moments, with its place among the kernel's.
        self._moments = [
            (optimiser.state[parameter][name].numpy(), place)
            for name, memory in zip(_MOMENTS, network.moments, strict=True)
            for parameter, place in network.by_parameter(memory)
        ]
        for moment, place in self._moments:
            place[:] = moment
        (count,) = _step_counts(optimiser)
        (options,) = optimiser.param_groups
        settings = map(float, (options["lr"], *options["betas"], options["eps"], max_norm))
        means, squares = network.moments
        self.adam = Adam(means, squares, count, *settings)

    def take(self, count: int) -> None:
        """Counts the steps that the kernel has taken."""
        self.adam = self.adam._replace(n_earlier_steps=self.adam.n_earlier_steps + count)

    def finish(self) -> None:
        self._network.store_weights()
        for state in self._optimiser.state.values():
            state["step"].fill_(self.adam.n_earlier_steps)
        for moment, place in self._moments:
            moment[:] = place
        _hand_over_gradients(self._network, self.adam.max_norm)


def steps_of(optimiser: Any, network: FastNetwork, max_norm: float) -> TorchSteps | AdamSteps:
    """Chooses who takes the steps. One of torch's takes longer than a small minibatch does."""
    if _kernel_can_step(optimiser, network):
        return AdamSteps(optimiser, network, max_norm)
    return TorchSteps(optimiser, network, max_norm)


def _kernel_can_step(optimiser: Any, network: FastNetwork) -> bool:
    parameters = list(network.parameters)
    return (
        is_plain_adam(optimiser)
        and set(optimiser.param_groups[0]["params"]) == set(parameters)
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


def _hand_over_gradients(network: FastNetwork, max_norm: float) -> None:
    """Gives torch the last gradients, scaled as by its `clip_grad_norm_`."""
    pairs = network.by_parameter(network.gradients)
    for parameter, gradient in pairs:
        if not parameter.requires_grad:
            gradient[:] = 0
    norm = np.sqrt(np.einsum("i,i", network.gradients, network.gradients, dtype=np.float64))
    scale = min(1.0, max_norm / (float(norm) + 1e-6))
    for parameter, gradient in pairs:
        if not parameter.requires_grad:
            parameter.grad = None
            continue
        if parameter.grad is None:
            parameter.grad = torch.empty_like(parameter)
        np.multiply(gradient, scale, out=parameter.grad.numpy())


def train_ppo(model: Any, network: FastNetwork) -> None:
    remaining = begin_update(model)
    clip_range = float(model.clip_range(remaining))
    clip_range_vf = inf if model.clip_range_vf is None else float(model.clip_range_vf(remaining))
    max_kl = inf if model.target_kl is None else _KL_MARGIN * model.target_kl
    update = _Update(
        model, network, max_kl, uses_ratio=True, clip_range=clip_range, clip_range_vf=clip_range_vf
    )

    epochs: list[Array] = []
    while len(epochs) < model.n_epochs and not update.has_strayed:
        epochs.append(update.learn(model.rollout_buffer.minibatches(model.batch_size)))
        count_update(model)

    means = np.concatenate(epochs).mean(axis=0)
    last = epochs[-1][-1]
    update.finish(
        means,
        policy_gradient_loss=means[POLICY_LOSS],
        approx_kl=epochs[-1][:, APPROX_KL].mean(),
        clip_fraction=means[CLIP_FRACTION],
        loss=last[POLICY_LOSS] - model.ent_coef * last[ENTROPY] + model.vf_coef * last[VALUE_LOSS],
        clip_range=clip_range,
        **({} if model.clip_range_vf is None else {"clip_range_vf": clip_range_vf}),
    )


def train_a2c(model: Any, network: FastNetwork) -> None:
    begin_update(model)
    update = _Update(model, network, max_kl=inf, uses_ratio=False, clip_range=inf, clip_range_vf=inf)
    (means,) = update.learn(model.rollout_buffer.minibatches(None))
    count_update(model)
    update.finish(means, policy_loss=means[POLICY_LOSS])


class _Update:
    """One update of a model's weights, from the rollout in its buffer."""

    def __init__(self, model: Any, network: FastNetwork, max_kl: float, **policy_loss: Any) -> None:
        self._model = model
        objective = Objective(**policy_loss, ent_coef=float(model.ent_coef), vf_coef=float(model.vf_coef))
        self._buffer = buffer = model.rollout_buffer
        self._steps = steps_of(model.policy.optimizer, network, model.max_grad_norm)
        buffer.flatten()
        # Side by side, so that picking a transition reads one cache line.
        outcomes = np.column_stack([buffer.log_probs, buffer.values, buffer.advantages, buffer.returns])
        rollout = Rollout(
            buffer.observations,
            masks=getattr(buffer, "action_masks", None),
            memories=buffer.memories if buffer.memory_steps else None,
            actions=buffer.actions.astype(np.float32),
            outcomes=outcomes.astype(np.float32, copy=False),
        )
        self._learning = Learning(network, rollout, objective, max_kl, model.normalize_advantage)

    @property
    def has_strayed(self) -> bool:
        return self._learning.has_strayed

    def learn(self, minibatches: list[Minibatch]) -> Array:
        """Learns from one epoch, or until it strays. Returns each minibatch's means of `losses.TOTALS`."""
        at_once = self._learning.takes_whole_epochs and isinstance(self._steps, AdamSteps)
        means = []
        for some in [minibatches] if at_once else [[minibatch] for minibatch in minibatches]:
            means.append(self._learning.learn(some, self._steps.adam))
            self._steps.take(len(means[-1]) - self.has_strayed)
            if self.has_strayed:
                break
        return np.concatenate(means)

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
