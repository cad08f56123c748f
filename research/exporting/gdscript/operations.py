"""The operations of torch's Core ATen set that GDScript can stand for, by their names."""

from collections.abc import Callable
from math import sqrt
from typing import Any

import torch
from torch import Tensor

# One number of the result, from those of the arguments, which go by their names in torch's schemas.
FORMULAS = {
    "abs": "absf({self})",
    "add": "{self} + {alpha} * {other}",
    "bitwise_and": "{self} * {other}",
    "bitwise_not": "1.0 - {self}",
    "clamp": "minf(maxf({self}, {min}), {max})",
    "cos": "cos({self})",
    "div": "{self} / {other}",
    "elu": "{scale} * ({self} if {self} > 0.0 else {alpha} * (exp({input_scale} * {self}) - 1.0))",
    "eq": "float({self} == {other})",
    "erf": "_erf({self})",
    "exp": "exp({self})",
    "expm1": "exp({self}) - 1.0",
    "floor": "floorf({self})",
    "ge": "float({self} >= {other})",
    "gt": "float({self} > {other})",
    "hardtanh": "clampf({self}, {min_val}, {max_val})",
    "le": "float({self} <= {other})",
    "leaky_relu": "{self} if {self} > 0.0 else {negative_slope} * {self}",
    "log": "log({self})",
    "log1p": "log(1.0 + {self})",
    "logical_and": "float({self} != 0.0 and {other} != 0.0)",
    "logical_not": "float({self} == 0.0)",
    "logical_or": "float({self} != 0.0 or {other} != 0.0)",
    "lt": "float({self} < {other})",
    "maximum": "maxf({self}, {other})",
    "minimum": "minf({self}, {other})",
    "mul": "{self} * {other}",
    "ne": "float({self} != {other})",
    "neg": "-{self}",
    "pow": "pow({self}, {exponent})",
    "rand": "random.randf()",
    "rand_like": "random.randf()",
    "randn": "random.randfn()",
    "randn_like": "random.randfn()",
    "reciprocal": "1.0 / {self}",
    "relu": "maxf({self}, 0.0)",
    "round": "roundf({self})",
    "rsqrt": "1.0 / sqrt({self})",
    "sigmoid": "1.0 / (1.0 + exp(-{self}))",
    "sign": "signf({self})",
    "sin": "sin({self})",
    "sqrt": "sqrt({self})",
    "sub": "{self} - {alpha} * {other}",
    "tanh": "tanh({self})",
    "where": "{self} if {condition} != 0.0 else {other}",
}
# What an argument that is None stands for.
NO_BOUND = {"min": "-INF", "max": "INF"}
RANDOM = {name for name, formula in FORMULAS.items() if "random." in formula}

# These only move the numbers of their first argument. Run on places, they tell where each goes.
MOVES = {
    *("alias", "cat", "clone", "expand", "flip", "gather", "index", "index_select", "permute", "repeat"),
    *("select", "slice", "split_with_sizes", "squeeze", "unsqueeze", "view"),
}
# These read only a shape.
FILLS = {"full_like"}
# The script has a function of each name, which reduces groups of neighbouring numbers.
REDUCTIONS = {"amax", "argmax", "sum"}


def _mean(values: Tensor, dim: Any = None, keepdim: bool = False, **_: Any) -> Tensor:
    total = values.sum(dim, keepdim)
    return total * (total.numel() / values.numel())


def _log_softmax(values: Tensor, dim: int, _to_float: bool) -> Tensor:
    shifted = values - values.amax(dim, keepdim=True)
    return shifted - shifted.exp().sum(dim, keepdim=True).log()


def _layer_norm(values: Tensor, shape: list[int], weight: Any, bias: Any, eps: float) -> tuple[Tensor, ...]:
    axes = list(range(-len(shape), 0))
    mean = _mean(values, axes, keepdim=True)
    scale = (_mean((values - mean) ** 2, axes, keepdim=True) + eps).rsqrt()
    result = (values - mean) * scale
    if weight is not None:
        result = result * weight
    return result if bias is None else result + bias, mean, scale


def _batch_norm(
    values: Tensor, weight: Any, bias: Any, mean: Tensor, variance: Tensor, _momentum: float, eps: float
) -> tuple[Tensor, ...]:
    scale = (variance + eps).rsqrt()
    factor = scale if weight is None else scale * weight
    shift = -mean * factor if bias is None else bias - mean * factor
    by_channel = (-1, *[1] * (values.dim() - 2))
    return values * factor.reshape(by_channel) + shift.reshape(by_channel), mean[:0], scale[:0]


def _gelu(values: Tensor, approximate: str = "none") -> Tensor:
    if approximate == "tanh":
        return values * (1 + (sqrt(2 / torch.pi) * (values + 0.044715 * values**3)).tanh()) / 2
    return values * (1 + (values / sqrt(2)).erf()) / 2


def _embedding(table: Tensor, indices: Tensor, *_: Any) -> Tensor:
    return (indices.unsqueeze(-1) == torch.arange(len(table))).float() @ table


def decompositions() -> Any:
    """Returns torch's decompositions, and ours from the other usual layers to the operations above."""
    aten = torch.ops.aten
    added: dict[Any, Callable[..., Any]] = {
        aten.mean.dim: _mean,
        aten.mean.default: _mean,
        aten.amin.default: lambda values, *axes: -(-values).amax(*axes),
        aten.max.dim: lambda values, *axis: (values.amax(*axis), values.argmax(*axis)),
        aten.any.dim: lambda values, *axis: values.float().amax(*axis) > 0,
        aten._log_softmax.default: _log_softmax,
        aten._softmax.default: lambda *arguments: _log_softmax(*arguments).exp(),
        aten.native_layer_norm.default: _layer_norm,
        aten._native_batch_norm_legit_no_training.default: _batch_norm,
        aten.gelu.default: _gelu,
        aten.embedding.default: _embedding,
        aten.bmm.default: lambda left, right: (left.unsqueeze(3) * right.unsqueeze(1)).sum(2),
    }
    table = torch.export.default_decompositions()
    table.update(added)
    return table
