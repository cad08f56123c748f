"""A generator's network as GDScript: from one row of features to the scores of its options."""

import re
from copy import deepcopy
from dataclasses import dataclass
from typing import Any

import torch
from torch import Tensor, nn

from research.core.errors import UserError
from research.core.rows import WHOLE
from research.exporting.gdscript.translation import Translation
from research.exporting.network import Network
from research.exporting.pipeline import Pipeline
from research.exporting.program import Program
from research.policies.convolutional import CellularPolicy
from research.policies.per_cell import PerCellPolicy

# The script has its own of these, which are the same on every machine.
_SYSTEM_FUNCTIONS = re.compile(r"(?<![\w.])(exp|log|tanh)\(")


@dataclass(frozen=True)
class ScriptedNetwork:
    """The lines of a function of `features`, what they need, and how many scores they return."""

    lines: list[str]
    definitions: str
    n_scores: int
    # Whether the scores are the logarithms of probabilities. A DQN's are values, of which it takes the best.
    are_logits: bool


class Scores(nn.Module):
    """The scores for the cursor's features or, where the policy sees every cell, those for one cell."""

    def __init__(self, pipeline: Pipeline) -> None:
        super().__init__()
        network = Network(pipeline)
        shape = pipeline.observation_space.shape
        self.n_features = shape[-1]
        if network.memory_size:
            raise UserError("A generator that remembers, by frame_stack or its policy, cannot be exported.")
        self._is_per_cell = len(shape) > 1
        self._network = _one_cell(pipeline) if self._is_per_cell else network

    def are_logits(self, features: Tensor) -> bool:
        if self._is_per_cell:
            return True
        decision = self._network({WHOLE: features}, None)
        return decision.sampled is not decision.scores

    def forward(self, features: Tensor) -> tuple[Tensor]:
        if self._is_per_cell:
            return (self._network(features)[0],)
        return (self._network({WHOLE: features}, None).scores,)


def scripted(scores: Scores) -> ScriptedNetwork:
    example = torch.zeros(1, scores.n_features)
    program = Program(scores, {"features": example})
    (result,) = program.results
    translation = Translation()
    lines = [line for step in translation.statements(program, result) for line in step]
    return ScriptedNetwork(
        [*(_SYSTEM_FUNCTIONS.sub(r"_\1(", line) for line in lines), f"return {result}"],
        _SYSTEM_FUNCTIONS.sub(r"_\1(", translation.definitions()),
        scores(example)[0].numel(),
        scores.are_logits(example),
    )


def _one_cell(pipeline: Pipeline) -> nn.Module:
    """The network that all cells share, for a map of one cell."""
    policy = pipeline.player.policy
    kernels = [layer.kernel_size for layer in policy.modules() if isinstance(layer, nn.Conv2d)]
    if type(policy) not in (PerCellPolicy, CellularPolicy) or set(kernels) - {(1, 1)} or pipeline.wrappers:
        raise UserError(
            "A generator that sees the whole map can be exported only with policy=per_cell, or policy=nca "
            "and policy.reach=0, without normalised observations. Other networks are too slow in GDScript."
        )
    network: Any = deepcopy(policy.mlp_extractor)
    if kernels:
        network.shape = (1, 1, network.shape[-1])
        layers = (_Pointwise(each) if isinstance(each, nn.Conv2d) else each for each in network.convolutions)
        network.convolutions = nn.Sequential(*layers)
    return network


class _Pointwise(nn.Module):
    """A convolution of 1x1 on one cell, which is a linear layer."""

    def __init__(self, convolution: nn.Conv2d) -> None:
        super().__init__()
        self._convolution = convolution

    def forward(self, planes: Tensor) -> Tensor:
        weights, bias = self._convolution.weight.flatten(1), self._convolution.bias
        return nn.functional.linear(planes.flatten(1), weights, bias)[..., None, None]
