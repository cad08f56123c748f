"""Random network distillation (Burda and others 2019): a place is as new as it is hard to predict."""

from itertools import pairwise
from typing import Any

import numpy as np
import torch
from gymnasium.wrappers.utils import RunningMeanStd
from torch import Tensor
from torch.nn.functional import linear, mse_loss, normalize

from research.algorithms.weights import to_arrays, to_tensors
from research.config.schemas.exploration import Rnd
from research.core.contract import State
from research.core.rows import Array
from research.system.machine import require_memory
from research.training.exploration.sight import Seen

N_OUTPUTS = 64
# On standardised inputs.
CLIP = 5.0
EPSILON = 1e-8
# For each weight: the target's, the predictor's, its gradient and Adam's two moments.
BYTES_PER_WEIGHT = 20


class Distillation:
    """A random network, and a predictor that learns its outputs wherever the agents go.

    Both stay on the CPU, beside the game, and draw nothing from the global random generators.
    """

    def __init__(self, options: Rnd, seed: int) -> None:
        self._options = options
        self._seed = seed
        self._moments = RunningMeanStd()
        # The standardised inputs that the predictor has still to learn from.
        self._waiting: list[Array] = []
        # The networks are built at the first step, since only that shows the size of an entry of `info`.
        self._target: list[Tensor] = []
        self._predictor: list[Tensor] = []

    def novelty(self, seen: Seen) -> Array:
        """The predictor's error for each slot: 1 where it knows nothing, and 0 where it is exact."""
        values = np.hstack([*seen.parts, *seen.entries.values()], dtype=float)
        if not self._target:
            self._build(values.shape[1])
        self._moments.update(values)
        standard = (values - self._moments.mean) / np.sqrt(self._moments.var + EPSILON)
        inputs = standard.clip(-CLIP, CLIP).astype(np.float32)
        with torch.no_grad():
            predicted, wanted = self._outputs(inputs)
            errors = (predicted - wanted).norm(dim=1).clamp(max=1)
        self._learn_when_due(inputs)
        return errors.numpy()

    def get_state(self) -> State:
        if not self._target:
            return {}
        networks = {"target": tuple(self._target), "predictor": tuple(self._predictor)}
        return to_arrays(networks | {"optimizer": self._optimizer.state_dict()}) | {
            "moments": dict(vars(self._moments)),
            "waiting": list(self._waiting),
        }

    def set_state(self, state: State) -> None:
        if not state:
            return
        self._build(len(state["moments"]["mean"]))
        saved = to_tensors((*state["target"], *state["predictor"]))
        for present, tensor in zip([*self._target, *self._predictor], saved, strict=True):
            present.data.copy_(tensor)
        self._optimizer.load_state_dict(to_tensors(state["optimizer"]))
        vars(self._moments).update(state["moments"])
        self._waiting = list(state["waiting"])

    def _build(self, n_inputs: int) -> None:
        sizes = [n_inputs, *self._options.net_arch, N_OUTPUTS]
        n_weights = sum(inputs * outputs for inputs, outputs in pairwise(sizes))
        require_memory(n_weights * BYTES_PER_WEIGHT, "exploration=rnd", "Use a smaller exploration.net_arch.")
        generator = np.random.default_rng(self._seed)
        self._target = _random_layers(sizes, generator)
        self._predictor = _random_layers(sizes, generator)
        # It begins by predicting zeros, and the target's outputs have the length 1, so every error is 1.
        for tensor in self._predictor[-2:]:
            tensor.zero_()
        for tensor in self._predictor:
            tensor.requires_grad_()
        self._optimizer: Any = torch.optim.Adam(self._predictor, self._options.learning_rate)

    def _outputs(self, inputs: Array) -> tuple[Tensor, Tensor]:
        rows = torch.from_numpy(inputs)
        return _forward(self._predictor, rows), normalize(_forward(self._target, rows))

    @torch.enable_grad()
    def _learn_when_due(self, inputs: Array) -> None:
        self._waiting.append(inputs)
        size = self._options.batch_size
        n_batches = sum(map(len, self._waiting)) // size
        if not n_batches:
            return
        *batches, rest = np.split(np.concatenate(self._waiting), size * np.arange(1, n_batches + 1))
        self._waiting = [rest]
        for batch in batches:
            self._optimizer.zero_grad()
            mse_loss(*self._outputs(batch), reduction="sum").backward()
            self._optimizer.step()


def _random_layers(sizes: list[int], generator: np.random.Generator) -> list[Tensor]:
    """Draws the weights and the bias of each layer, in turn."""
    arrays = []
    for n_inputs, n_outputs in pairwise(sizes):
        arrays.append(generator.normal(scale=(2 / n_inputs) ** 0.5, size=(n_outputs, n_inputs)))
        arrays.append(generator.normal(scale=0.1, size=n_outputs))
    return [torch.tensor(array, dtype=torch.float32) for array in arrays]


def _forward(layers: list[Tensor], rows: Tensor) -> Tensor:
    *hidden, last = zip(layers[::2], layers[1::2], strict=True)
    for weights, bias in hidden:
        rows = linear(rows, weights, bias).relu()
    return linear(rows, *last)
