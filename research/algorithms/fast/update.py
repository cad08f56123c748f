"""What `train` does in SB3's PPO and A2C, with the gradients found by kernels. It logs the same names."""

from math import inf
from typing import Any

import numpy as np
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
from research.algorithms.fast.optimisers import steps_of
from research.algorithms.sb3_private import begin_update, count_update
from research.algorithms.sequences import Minibatch
from research.rows import Array

LARGEST_FLOAT32 = float(np.finfo(np.float32).max)


def train_ppo(model: Any, network: FastNetwork) -> None:
    remaining = begin_update(model)
    clip_range = float(model.clip_range(remaining))
    clip_range_vf = inf if model.clip_range_vf is None else float(model.clip_range_vf(remaining))
    objective = Objective(True, clip_range, clip_range_vf, float(model.ent_coef), float(model.vf_coef))
    update = _Update(model, network, objective)
    max_kl = inf if model.target_kl is None else 1.5 * model.target_kl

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

    means, last = np.concatenate(epochs).mean(axis=0), epochs[-1][-1]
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
    update = _Update(model, network, Objective(False, inf, inf, float(model.ent_coef), float(model.vf_coef)))
    (everything,) = model.rollout_buffer.minibatches(None)
    means = update.find_gradients(everything)
    update.step()
    count_update(model)
    update.finish(means, policy_loss=means[POLICY_LOSS])


class _Update:
    def __init__(self, model: Any, network: FastNetwork, objective: Objective) -> None:
        self._model, self._network, self._objective = model, network, objective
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
        rows, mean, std = minibatch.rows, 0.0, 1.0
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
        model, buffer = self._model, self._buffer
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
