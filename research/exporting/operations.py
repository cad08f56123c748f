"""The operations of torch's Core ATen set that a script can stand for, by their names."""

from collections.abc import Callable
from math import inf, sqrt
from string import Formatter
from typing import Any, NamedTuple

import torch
from torch import Tensor


class Formula(NamedTuple):
    """An elementwise operation as an expression in each language, with torch's names for its arguments."""

    gdscript: str
    csharp: str

    @property
    def arguments(self) -> list[str]:
        return list(dict.fromkeys(key for _, key, _, _ in Formatter().parse(self.gdscript) if key))


def _arithmetic(text: str) -> Formula:
    return Formula(text, text)


def _comparison(sign: str) -> Formula:
    return Formula(f"float({{self}} {sign} {{other}})", f"{{self}} {sign} {{other}} ? 1.0 : 0.0")


_UNIFORM = Formula("random.randf()", "Random.NextDouble()")
_NORMAL = Formula("random.randfn()", "Normal()")
FORMULAS = {
    "abs": Formula("absf({self})", "Abs({self})"),
    "add": _arithmetic("{self} + {alpha} * {other}"),
    "bitwise_and": _arithmetic("{self} * {other}"),
    "bitwise_not": _arithmetic("1.0 - {self}"),
    "clamp": Formula("minf(maxf({self}, {min}), {max})", "Min(Max({self}, {min}), {max})"),
    "cos": Formula("cos({self})", "Cos({self})"),
    "div": _arithmetic("{self} / {other}"),
    "elu": Formula(
        "{scale} * ({self} if {self} > 0.0 else {alpha} * (exp({input_scale} * {self}) - 1.0))",
        "{scale} * ({self} > 0.0 ? {self} : {alpha} * (Exp({input_scale} * {self}) - 1.0))",
    ),
    "eq": _comparison("=="),
    "erf": Formula("_erf({self})", "Erf({self})"),
    "exp": Formula("exp({self})", "Exp({self})"),
    "expm1": Formula("exp({self}) - 1.0", "Exp({self}) - 1.0"),
    "floor": Formula("floorf({self})", "Floor({self})"),
    "ge": _comparison(">="),
    "gt": _comparison(">"),
    "hardtanh": Formula("clampf({self}, {min_val}, {max_val})", "Min(Max({self}, {min_val}), {max_val})"),
    "le": _comparison("<="),
    "leaky_relu": Formula(
        "{self} if {self} > 0.0 else {negative_slope} * {self}",
        "{self} > 0.0 ? {self} : {negative_slope} * {self}",
    ),
    "log": Formula("log({self})", "Log({self})"),
    "log1p": Formula("log(1.0 + {self})", "Log(1.0 + {self})"),
    "logical_and": Formula(
        "float({self} != 0.0 and {other} != 0.0)", "{self} != 0.0 && {other} != 0.0 ? 1.0 : 0.0"
    ),
    "logical_not": Formula("float({self} == 0.0)", "{self} == 0.0 ? 1.0 : 0.0"),
    "logical_or": Formula(
        "float({self} != 0.0 or {other} != 0.0)", "{self} != 0.0 || {other} != 0.0 ? 1.0 : 0.0"
    ),
    "lt": _comparison("<"),
    "maximum": Formula("maxf({self}, {other})", "Max({self}, {other})"),
    "minimum": Formula("minf({self}, {other})", "Min({self}, {other})"),
    "mul": _arithmetic("{self} * {other}"),
    "ne": _comparison("!="),
    "neg": _arithmetic("-{self}"),
    "pow": Formula("pow({self}, {exponent})", "Pow({self}, {exponent})"),
    "rand": _UNIFORM,
    "rand_like": _UNIFORM,
    "randn": _NORMAL,
    "randn_like": _NORMAL,
    "reciprocal": _arithmetic("1.0 / {self}"),
    "relu": Formula("maxf({self}, 0.0)", "Max({self}, 0.0)"),
    "round": Formula("roundf({self})", "Round({self})"),
    "rsqrt": Formula("1.0 / sqrt({self})", "1.0 / Sqrt({self})"),
    "sigmoid": Formula("1.0 / (1.0 + exp(-{self}))", "1.0 / (1.0 + Exp(-{self}))"),
    "sign": Formula("signf({self})", "{self} > 0.0 ? 1.0 : {self} < 0.0 ? -1.0 : 0.0"),
    "sin": Formula("sin({self})", "Sin({self})"),
    "sqrt": Formula("sqrt({self})", "Sqrt({self})"),
    "sub": _arithmetic("{self} - {alpha} * {other}"),
    "tanh": Formula("tanh({self})", "Tanh({self})"),
    "where": Formula("{self} if {condition} != 0.0 else {other}", "{condition} != 0.0 ? {self} : {other}"),
}
# A cast to a whole number.
TRUNCATION = Formula("float(int({self}))", "Truncate({self})")
# What an argument that is None stands for.
NO_BOUND = {"min": -inf, "max": inf}
RANDOM = {name for name, formula in FORMULAS.items() if formula in (_UNIFORM, _NORMAL)}

# These only move the numbers of their first argument. Run on places, they tell where each goes.
MOVES = {
    *("alias", "cat", "clone", "expand", "flip", "gather", "index", "index_select", "permute", "repeat"),
    *("select", "slice", "split_with_sizes", "squeeze", "unsqueeze", "view"),
}
# These read only a shape.
FILLS = {"full_like"}
# A script has a function of each name, which reduces groups of neighbouring numbers.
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
