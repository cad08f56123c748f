"""A torch policy's twin, which the kernels compute."""

from collections.abc import Callable
from math import sqrt
from typing import Any, Self

import numpy as np
import torch
from gymnasium import spaces
from stable_baselines3.common.utils import obs_as_tensor
from torch import Tensor

from research.algorithms.fast import passes
from research.algorithms.fast.allocation import allocate_network, allocate_workspace
from research.algorithms.fast.architecture import Architecture, architecture_of
from research.algorithms.fast.layout import Workspace
from research.algorithms.fast.losses import TOTALS, Objective
from research.algorithms.fast.products import transpose
from research.rows import Array, Observations, take_rows
from research.thread_pool import ThreadPool

# A thread's share of a pass has at least this many uses of a weight. Handing over less costs more than it saves.
MIN_SHARE = 4_000_000
# The backward pass does two products for each one of the forward pass.
_LEARNING_COST = 3
_NO_MASKS = np.zeros((0, 0), bool)


class FastNetwork:
    """It computes with the weights that the policy had when it was made, or at the last `load_weights`."""

    def __init__(self, policy: Any, architecture: Architecture, threads: int) -> None:
        self._threads = threads
        self._policy, self._architecture = policy, architecture
        self._network = network = allocate_network(architecture, policy.action_space)
        self._workspaces = [allocate_workspace(network)]
        self._acting_pool, self._learning_pool = ThreadPool(threads), ThreadPool(threads)
        self._layers = [*network.actor, *network.critic]
        self._weights = self._by_parameter(network.weights)
        self._gradients = self._by_parameter(self._workspaces[0].gradients)
        sizes = [layers["n_inputs"] @ layers["n_outputs"] for layers in (network.actor, network.critic)]
        self._uses_per_sample = int(network.n_cells * sizes[0] + sizes[1])
        self._reads_as_given = isinstance(policy.observation_space, spaces.Box)
        self._n_channels = architecture.actor[0].linear.in_features
        self._is_gaussian = architecture.log_std is not None
        self._action_size = self._workspaces[0].actions.shape[1]
        self.load_weights()

    @classmethod
    def of(cls, policy: Any, threads: int) -> Self | None:
        architecture = architecture_of(policy)
        return cls(policy, architecture, threads) if architecture else None

    def compile(self) -> None:
        """Does now what the first passes would, so that it does not count as time spent on training."""
        work, nothing = self._workspaces[0], np.zeros((0, 0), np.float32)
        start = self._network, work, nothing, _NO_MASKS, nothing
        passes.act(*start, np.arange(0), (nothing, nothing.ravel(), nothing.ravel()))
        passes.add_gradients(*start, nothing, Objective(True, 0.0, 0.0, 0.0, 0.0), np.arange(0), np.zeros(0))
        passes.sum_of_squares(work.gradients)

    def load_weights(self) -> None:
        for parameter, place in self._weights:
            place[:] = parameter.detach().numpy()
        for layers in (self._network.actor, self._network.critic):
            transpose(layers, self._network.weights, self._network.transposed)

    def act(
        self,
        observations: Observations,
        masks: Array | None,
        *,
        deterministic: bool = False,
        with_values: bool = True,
    ) -> tuple[Array, Array, Array]:
        """Actions before they are clipped, their log-probabilities, and the values if they are wanted."""
        inputs, masks = self._inputs(observations), self._as_masks(masks)
        count = len(inputs) // self._network.n_cells
        draws = self._draws(count, deterministic)
        actions, log_probs = np.empty(draws.shape, np.float32), np.empty(count, np.float32)
        values = np.empty(count if with_values else 0, np.float32)

        def act_on(work: Workspace, rows: Array) -> None:
            passes.act(self._network, work, inputs, masks, draws, rows, (actions, log_probs, values))

        self._in_shares(self._acting_pool, act_on, np.arange(count), cost=1)
        shaped = actions.reshape(count, *self._policy.action_space.shape)
        return shaped if self._is_gaussian else shaped.astype(np.int64), log_probs, values

    def find_gradients(
        self,
        observations: Observations,
        masks: Array | None,
        actions: Array,
        outcomes: Array,
        rows: Array,
        objective: Objective,
    ) -> Array:
        """For the minibatch `rows` of a rollout. Returns the means of `losses.TOTALS`."""
        if not (self._reads_as_given and observations.dtype == np.float32):
            # Only the minibatch is converted, since floats may take several times the memory.
            observations, masks = take_rows(observations, rows), None if masks is None else masks[rows]
            actions, outcomes, rows = actions[rows], outcomes[rows], np.arange(len(rows))
        rollout = self._inputs(observations), self._as_masks(masks), actions, outcomes

        def learn_from(work: Workspace, some: Array) -> Array:
            work.gradients[:] = 0
            totals = np.zeros(len(TOTALS))
            passes.add_gradients(self._network, work, *rollout, objective, some, totals)
            return totals

        totals = self._in_shares(self._learning_pool, learn_from, rows, cost=_LEARNING_COST)
        first, *others = (work.gradients for work in self._workspaces[: len(totals)])
        for gradients in others:
            first += gradients
        return sum(totals) / len(rows)

    def hand_over_gradients(self, max_norm: float) -> None:
        """Gives the torch parameters their `grad`, clipped as by `clip_grad_norm_`."""
        for parameter, gradient in self._gradients:
            if not parameter.requires_grad:
                parameter.grad, gradient[:] = None, 0
        scale = min(1.0, max_norm / (sqrt(passes.sum_of_squares(self._workspaces[0].gradients)) + 1e-6))
        for parameter, gradient in self._gradients:
            if parameter.requires_grad:
                if parameter.grad is None:
                    parameter.grad = torch.empty_like(parameter)
                np.multiply(gradient, scale, out=parameter.grad.numpy())

    def _in_shares(
        self, pool: ThreadPool, work: Callable[[Workspace, Array], Any], rows: Array, cost: int
    ) -> list[Any]:
        """The shares depend on no clock, so that sums are rounded alike in every run."""
        n_shares = min(self._threads, len(rows), len(rows) * cost * self._uses_per_sample // MIN_SHARE)
        if n_shares <= 1:
            return [work(self._workspaces[0], rows)]
        while len(self._workspaces) < n_shares:
            self._workspaces.append(allocate_workspace(self._network))
        results: list[Any] = [None] * n_shares

        def work_on(shares: Array) -> None:
            for share in shares.tolist():
                start, end = len(rows) * share // n_shares, len(rows) * (share + 1) // n_shares
                results[share] = work(self._workspaces[share], rows[start:end])

        pool(work_on, np.arange(n_shares))
        return results

    def _inputs(self, observations: Observations) -> Array:
        if not self._reads_as_given:
            features = self._policy.extract_features(obs_as_tensor(observations, self._policy.device))
            observations = (features[0] if isinstance(features, tuple) else features).numpy()
        return np.require(observations, np.float32, "CW").reshape(-1, self._n_channels)

    def _as_masks(self, masks: Array | None) -> Array:
        if masks is None:
            return _NO_MASKS
        return np.require(masks, bool, "CW").reshape(-1, len(self._network.places))

    def _draws(self, count: int, deterministic: bool) -> Array:
        """They come from torch's generator, as the policy's own would."""
        shape = (count, self._action_size)
        if deterministic:
            return np.full(shape, 0 if self._is_gaussian else -1, np.float32)
        return (torch.randn(shape) if self._is_gaussian else torch.rand(shape)).numpy()

    def _by_parameter(self, memory: Array) -> list[tuple[Tensor, Array]]:
        """Each torch parameter, with its part of `memory`."""
        pairs: list[tuple[Tensor, Array]] = []
        architecture = self._architecture
        for (linear, _), layer in zip(architecture.actor + architecture.critic, self._layers, strict=True):
            padded = memory[layer["weights"] : layer["bias"]].reshape(-1, layer["input_width"])
            pairs.append((linear.weight, padded[: linear.out_features, : linear.in_features]))
            pairs.append((linear.bias, memory[layer["bias"] :][: linear.out_features]))
        if architecture.log_std is not None:
            pairs.append((architecture.log_std, memory[self._network.log_std :][: len(architecture.log_std)]))
        return pairs
