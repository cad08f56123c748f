"""Turns a function of tensors into a list of simple steps on flat arrays, which any language can take.

The function is traced into torch's basic operations, and run on an example. A result that depends on no
input is a constant. Every other one becomes a step, for which the example tells all sizes.
"""

import warnings
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any, TypeAlias

import numpy as np
import torch
from torch import Tensor, fx, nn
from torch.fx.node import map_aggregate
from torch.fx.operator_schemas import normalize_function

from research.core.errors import UserError
from research.core.rows import Array
from research.exporting.operations import (
    FILLS,
    FORMULAS,
    MOVES,
    NO_BOUND,
    RANDOM,
    REDUCTIONS,
    TRUNCATION,
    Formula,
    decompositions,
)

# A variable's name, or the numbers of a constant.
Source: TypeAlias = str | Array


@dataclass(frozen=True, eq=False)
class Step:
    """Computes the variable `name`, which has `size` numbers."""

    name: str
    size: int
    sources: tuple[Source, ...]


@dataclass(frozen=True, eq=False)
class Each(Step):
    """Computes each number by a formula, from those at the same place in the sources."""

    formula: Formula
    # The formula's arguments: those that the sources stand for, in their order, and the rest.
    keys: tuple[str, ...]
    numbers: Mapping[str, float]


@dataclass(frozen=True, eq=False)
class Layer(Step):
    """Applies a linear layer to each row of its source. `weights` has a row for each input."""

    weights: Array
    bias: Array


@dataclass(frozen=True, eq=False)
class Reduce(Step):
    """Makes one number of each group of neighbours, by one of the `REDUCTIONS`."""

    function: str
    group_size: int


@dataclass(frozen=True, eq=False)
class Take(Step):
    """Takes its source's numbers at these places."""

    places: Array


@dataclass(frozen=True, eq=False)
class Slice(Step):
    """Takes a stretch of its source."""

    start: int


@dataclass(frozen=True, eq=False)
class Join(Step):
    """Lays its sources end to end."""

    sizes: tuple[int, ...]


@dataclass(frozen=True)
class _Variable:
    """A tensor that the script computes, with an example of its value."""

    name: str
    example: Tensor


_Value = _Variable | Tensor


class Program(fx.Interpreter):
    """The steps that compute a torch module."""

    def __init__(self, function: nn.Module, examples: dict[str, Tensor]) -> None:
        """`examples` are the function's arguments, by the names that they have in the script."""
        with warnings.catch_warnings(action="ignore"):
            traced = torch.export.export(function.eval(), tuple(examples.values()))
            super().__init__(traced.run_decompositions(decompositions()).module(check_guards=False))
        self.extra_traceback = False
        _drop_assertions(self.graph)
        self._steps: list[Step] = []
        with torch.no_grad():
            results = self.run(*(_Variable(name, example) for name, example in examples.items()))
        # The variables that hold the function's results.
        self.results = [self._as_variable(result).name for result in results]

    def steps_for(self, *variables: str) -> list[Step]:
        """Returns only those steps that the `variables` need, in their order."""
        needed = set(variables)
        steps = []
        for step in reversed(self._steps):
            if step.name in needed:
                needed.update(source for source in step.sources if isinstance(source, str))
                steps.append(step)
        return steps[::-1]

    def call_function(self, target: Any, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Any:
        name = target.__name__.partition(".")[0]
        if name == "getitem":
            return target(*args)
        result = target(*_examples(args), **_examples(kwargs))
        depends_on_input = bool(_variables((args, kwargs))) and name not in FILLS
        if not depends_on_input and name not in RANDOM:
            return result
        if name in MOVES and not _variables((args[1:], kwargs)):
            return self._moved(target, args, kwargs, result)
        if name == "_to_copy":
            return self._cast(args[0], result)
        if name in ("addmm", "mm") and not kwargs:
            return self._product(args[-2], args[-1], args[0] if name == "addmm" else None, result)
        named = _by_name(target, args, kwargs)
        if name in REDUCTIONS:
            return self._reduced(name, args[0], named.get("dim"), result)
        if name in FORMULAS and not named.get("rounding_mode"):
            return self._each(FORMULAS[name], named, result)
        raise UserError(
            f"A script cannot compute {name}, which this network uses. Scripts are for networks of "
            "vectors, and not of pictures. Try target=onnx."
        )

    def _each(self, formula: Formula, arguments: dict[str, Any], result: Tensor) -> _Variable:
        arrays = {}
        numbers = {}
        for key in formula.arguments:
            value = arguments[key]
            if isinstance(value, Tensor) and len(value.unique()) == 1:
                value = value.flatten()[0].item()
            if isinstance(value, _Value):
                arrays[key] = self._spread(value, result.shape)
            else:
                numbers[key] = NO_BOUND[key] if value is None else float(value)
        return self._add(Each, list(arrays.values()), result, formula, tuple(arrays), numbers)

    def _cast(self, value: _Variable, result: Tensor) -> _Variable:
        if result.dtype == torch.bool:
            return self._each(FORMULAS["ne"], {"self": value, "other": 0}, result)
        if value.example.is_floating_point() and not result.is_floating_point():
            return self._each(TRUNCATION, {"self": value}, result)
        return replace(value, example=result)

    def _product(self, rows: _Value, weights: _Value, bias: _Value | None, result: Tensor) -> _Variable:
        n_inputs, n_outputs = _examples(weights).shape
        if isinstance(weights, _Variable):
            pairs = torch.zeros(len(result), n_inputs, n_outputs)
            by_row = self._moved(torch.unsqueeze, (rows, 2), {}, _examples(rows).unsqueeze(2))
            terms = self._each(FORMULAS["mul"], {"self": by_row, "other": weights}, pairs)
            product = self._reduced("sum", terms, 1, result)
        else:
            layer_bias = torch.zeros(n_outputs)
            if isinstance(bias, Tensor) and bias.shape == layer_bias.shape:
                layer_bias = bias
                bias = None
            product = self._add(Layer, [rows], result, weights.detach().numpy(), layer_bias.detach().numpy())
        if bias is None:
            return product
        return self._each(FORMULAS["add"], {"self": product, "alpha": 1, "other": bias}, result)

    def _reduced(self, function: str, value: _Variable, axes: Any, result: Tensor) -> _Variable:
        rank = value.example.dim()
        reduced = [axis % rank for axis in ([axes] if isinstance(axes, int) else axes or range(rank))]
        order = [*(axis for axis in range(rank) if axis not in reduced), *reduced]
        grouped = self._moved(torch.permute, (value, order), {}, value.example.permute(order))
        return self._add(Reduce, [grouped], result, function, value.example.numel() // result.numel())

    def _spread(self, value: _Value, shape: torch.Size) -> _Value:
        if isinstance(value, Tensor):
            return value.expand(shape)
        return self._moved(torch.broadcast_to, (value, shape), {}, value.example.expand(shape))

    def _moved(self, move: Any, args: tuple[Any, ...], kwargs: dict[str, Any], result: Any) -> Any:
        """Translates an operation that only moves numbers.

        Its first argument may be a list, and its result too.
        """
        is_list = isinstance(args[0], Sequence)
        sources = list(args[0]) if is_list else [args[0]]
        examples = _examples(sources)
        sizes = [example.numel() for example in examples]
        places = [
            indices.reshape(example.shape)
            for indices, example in zip(torch.arange(sum(sizes)).split(sizes), examples, strict=True)
        ]
        taken = move(places if is_list else places[0], *args[1:], **kwargs)
        pool = self._joined(sources) if len(sources) > 1 else self._as_variable(sources[0])
        if isinstance(result, Tensor):
            return self._taken(pool, taken, result)
        return [self._taken(pool, *part) for part in zip(taken, result, strict=True)]

    def _taken(self, pool: _Variable, places: Tensor, result: Tensor) -> _Variable:
        indices = places.flatten().numpy()
        start = int(indices[0]) if len(indices) else 0
        if not np.array_equal(indices, start + np.arange(len(indices))):
            return self._add(Take, [pool], result, indices)
        if len(indices) == pool.example.numel():
            return replace(pool, example=result)
        return self._add(Slice, [pool], result, start)

    def _joined(self, values: list[_Value]) -> _Variable:
        sizes = tuple(example.numel() for example in _examples(values))
        return self._add(Join, values, torch.zeros(sum(sizes)), sizes)

    def _as_variable(self, value: _Value) -> _Variable:
        return value if isinstance(value, _Variable) else self._joined([value])

    def _add(self, step_class: type[Step], values: list[_Value], result: Tensor, *details: Any) -> _Variable:
        name = f"x{len(self._steps) + 1}"
        sources = tuple(
            value.name if isinstance(value, _Variable) else value.detach().double().numpy().ravel()
            for value in values
        )
        self._steps.append(step_class(name, result.numel(), sources, *details))
        return _Variable(name, result)


def _drop_assertions(graph: fx.Graph) -> None:
    for node in list(graph.nodes):
        if node.op == "call_function" and "assert" in str(node.target):
            graph.erase_node(node)
    graph.eliminate_dead_code()


def _examples(values: Any) -> Any:
    return map_aggregate(values, lambda value: value.example if isinstance(value, _Variable) else value)


def _variables(values: Any) -> list[_Variable]:
    found: list[_Variable] = []
    map_aggregate(values, lambda value: found.append(value) if isinstance(value, _Variable) else None)
    return found


def _by_name(operation: Any, args: tuple[Any, ...], kwargs: dict[str, Any]) -> dict[str, Any]:
    """Returns an operation's arguments by name, with the defaults filled in."""
    pair = normalize_function(operation, args, kwargs, normalize_to_only_use_kwargs=True)
    return {"self" if key == "input" else key: value for key, value in (pair.kwargs if pair else {}).items()}
