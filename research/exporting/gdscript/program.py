"""Turns a function of tensors into GDScript, in which a tensor is a flat array.

The function is traced into torch's basic operations, and run on an example. A result that depends on no
input is a constant. Every other one becomes a statement, for which the example tells all sizes.
"""

import warnings
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from itertools import count
from math import isinf, isnan
from string import Formatter
from textwrap import wrap
from typing import Any

import numpy as np
import torch
from torch import Tensor, fx, nn
from torch.fx.node import map_aggregate
from torch.fx.operator_schemas import normalize_function

from research.core.errors import UserError
from research.core.rows import Array
from research.exporting.gdscript.operations import (
    FILLS,
    FORMULAS,
    MOVES,
    NO_BOUND,
    RANDOM,
    REDUCTIONS,
    decompositions,
)

# So many make a script of 18 MB, which Godot reads in about 15 seconds.
MAX_WEIGHTS = 1_000_000
LINE_LETTERS = 110
# Godot multiplies a `Projection`, which is a 4x4 matrix, by a `Vector4` in one operation.
BLOCK = 4
# Godot's parser recurses once for each term of a sum.
BLOCKS_IN_A_SUM = 32


class Constants:
    """The weights and other arrays that a script holds, as its text.

    Each method returns the name of a definition. Equal arrays share one.
    """

    def __init__(self) -> None:
        self.definitions: list[str] = []
        self._names: dict[str, str] = {}
        self._n_weights = 0

    def numbers(self, values: Array) -> str:
        return self._array("numbers", "PackedFloat64Array", map(literal, values.astype(float).ravel()))

    def places(self, indices: Array) -> str:
        return self._array("places", "PackedInt32Array", map(str, indices))

    def layer(self, weights: Array, bias: Array) -> str:
        """Defines a function that applies a linear layer to each row. `weights` has a row for each input.

        Its weights are literals, since fetching a block from an array takes three times as long as using it.
        """
        self._n_weights += weights.size
        if self._n_weights > MAX_WEIGHTS:
            raise UserError(f"target=gdscript holds up to {MAX_WEIGHTS:,} weights. Try target=onnx.")
        lines = [
            "static func {name}(rows: PackedFloat64Array) -> PackedFloat64Array:",
            "\tvar result := PackedFloat64Array()",
            "\tvar y: Vector4",
            f"\tfor start in range(0, rows.size(), {len(weights)}):",
            *(f"\t\t{line}" for line in _one_row(weights, bias)),
            "\treturn result",
        ]
        return self._define("layer", "\n".join(lines))

    def _array(self, prefix: str, array_type: str, values: Iterable[str]) -> str:
        lines = wrap(", ".join(values), LINE_LETTERS, break_on_hyphens=False)
        return self._define(prefix, "\n\t".join([f"static var {{name}} := {array_type}([", *lines]) + "\n])")

    def _define(self, prefix: str, text: str) -> str:
        if text not in self._names:
            self._names[text] = f"_{prefix}_{len(self._names)}"
            self.definitions.append(text.format(name=self._names[text]))
        return self._names[text]


def _one_row(weights: Array, bias: Array) -> Iterator[str]:
    n_inputs, n_outputs = weights.shape
    starts = range(0, n_inputs, BLOCK)
    yield f"var x := rows.slice(start, start + {n_inputs})"
    for start in starts:
        inputs = [f"x[{index}]" if index < n_inputs else "0" for index in range(start, start + BLOCK)]
        yield f"var v{start} := Vector4({', '.join(inputs)})"

    weights = np.pad(weights, [(0, -n_inputs % BLOCK), (0, -n_outputs % BLOCK)])
    bias = np.pad(bias, (0, -n_outputs % BLOCK))
    for first in range(0, n_outputs, BLOCK):
        outputs = slice(first, first + BLOCK)
        total = _vector(bias[outputs])
        for offset in range(0, len(starts), BLOCKS_IN_A_SUM):
            yield f"y = ({total}"
            for start in starts[offset : offset + BLOCKS_IN_A_SUM]:
                columns = ", ".join(map(_vector, weights[start : start + BLOCK, outputs]))
                yield f"\t+ Projection({columns}) * v{start}"
            yield ")"
            total = "y"
        yield "; ".join(f"result.append(y.{axis})" for axis in "xyzw"[: n_outputs - first])


def _vector(values: Array) -> str:
    """Writes a `Vector4`, with each number in the fewest digits that give the same float32."""
    return f"Vector4({', '.join(map(str, values.astype(np.float32)))})"


def literal(value: float) -> str:
    if isnan(value):
        return "NAN"
    text = "INF" if isinf(value) else repr(abs(float(value)))
    return f"(-{text})" if value < 0 else text


@dataclass(frozen=True)
class Variable:
    """A tensor that the script computes, with an example of its value."""

    name: str
    example: Tensor


Value = Variable | Tensor


@dataclass(frozen=True)
class Statement:
    """The lines that compute one variable, and the variables that they read."""

    variable: str
    reads: set[str]
    lines: list[str]


class Program(fx.Interpreter):
    """The GDScript statements and constants that compute a torch module."""

    def __init__(self, function: nn.Module, examples: dict[str, Tensor]) -> None:
        """`examples` are the function's arguments, by the names that they have in the script."""
        with warnings.catch_warnings(action="ignore"):
            traced = torch.export.export(function.eval(), tuple(examples.values()))
            super().__init__(traced.run_decompositions(decompositions()).module(check_guards=False))
        self.extra_traceback = False
        _drop_assertions(self.graph)
        self.constants = Constants()
        self._statements: list[Statement] = []
        self._numbers = count(1)
        with torch.no_grad():
            results = self.run(*(Variable(name, example) for name, example in examples.items()))
        # The variables that hold the function's results.
        self.results = [self._name_of(result) for result in results]

    def lines_for(self, *variables: str) -> list[str]:
        """Returns the lines of only those statements that the `variables` need."""
        needed = set(variables)
        lines = list[str]()
        for statement in reversed(self._statements):
            if statement.variable in needed:
                needed |= statement.reads
                lines[:0] = statement.lines
        return lines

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
            f"target=gdscript cannot compute {name}, which this network uses. It is for networks of "
            "vectors, and not of pictures. Try target=onnx."
        )

    def _each(self, formula: str, arguments: dict[str, Any], result: Tensor) -> Variable:
        """Computes each number of the result by the formula."""
        terms = {}
        reads = []
        for _, key, _, _ in Formatter().parse(formula):
            if key and key not in terms:
                value = arguments[key]
                if isinstance(value, Tensor) and len(value.unique()) == 1:
                    value = value.flatten()[0].item()
                if isinstance(value, Value):
                    reads.append(self._name_of(self._spread(value, result.shape)))
                    terms[key] = f"{reads[-1]}[i]"
                else:
                    terms[key] = NO_BOUND[key] if value is None else literal(value)
        name = self._new_name()
        size = result.numel()
        number = formula.format_map(terms).replace(" 1.0 * ", " ")
        lines = [f"var {name} := _zeros({size})", f"for i in {size}:", f"\t{name}[i] = {number}"]
        self._statements.append(Statement(name, set(reads), lines))
        return Variable(name, result)

    def _cast(self, value: Variable, result: Tensor) -> Variable:
        if result.dtype == torch.bool:
            return self._each("float({self} != 0.0)", {"self": value}, result)
        if value.example.is_floating_point() and not result.is_floating_point():
            return self._each("float(int({self}))", {"self": value}, result)
        return replace(value, example=result)

    def _product(self, rows: Value, weights: Value, bias: Value | None, result: Tensor) -> Variable:
        n_inputs, n_outputs = _examples(weights).shape
        if isinstance(weights, Variable):
            pairs = torch.zeros(len(result), n_inputs, n_outputs)
            by_row = self._moved(torch.unsqueeze, (rows, 2), {}, _examples(rows).unsqueeze(2))
            terms = self._each(FORMULAS["mul"], {"self": by_row, "other": weights}, pairs)
            product = self._reduced("sum", terms, 1, result)
        else:
            layer_bias = torch.zeros(n_outputs)
            if isinstance(bias, Tensor) and bias.shape == layer_bias.shape:
                layer_bias = bias
                bias = None
            layer = self.constants.layer(weights.detach().numpy(), layer_bias.detach().numpy())
            given = self._name_of(rows)
            product = self._assign(f"{layer}({given})", [given], result)
        return product if bias is None else self._each("{a} + {b}", {"a": product, "b": bias}, result)

    def _reduced(self, function: str, value: Variable, axes: Any, result: Tensor) -> Variable:
        rank = value.example.dim()
        reduced = [axis % rank for axis in ([axes] if isinstance(axes, int) else axes or range(rank))]
        order = [*(axis for axis in range(rank) if axis not in reduced), *reduced]
        grouped = self._moved(torch.permute, (value, order), {}, value.example.permute(order))
        group_size = value.example.numel() // result.numel()
        return self._assign(f"_{function}({grouped.name}, {group_size})", [grouped.name], result)

    def _spread(self, value: Value, shape: torch.Size) -> Value:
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
        names = [self._name_of(source) for source in sources]
        pool = self._assign(" + ".join(names), names, result).name if is_list else names[0]
        if isinstance(result, Tensor):
            return self._taken(pool, sum(sizes), taken, result)
        return [self._taken(pool, sum(sizes), *part) for part in zip(taken, result, strict=True)]

    def _taken(self, pool: str, size: int, places: Tensor, result: Tensor) -> Variable:
        indices = places.flatten().numpy()
        start = int(indices[0]) if len(indices) else 0
        if not np.array_equal(indices, start + np.arange(len(indices))):
            return self._assign(f"_take({pool}, {self.constants.places(indices)})", [pool], result)
        if len(indices) == size:
            return Variable(pool, result)
        return self._assign(f"{pool}.slice({start}, {start + len(indices)})", [pool], result)

    def _assign(self, expression: str, reads: list[str], result: Tensor) -> Variable:
        name = self._new_name()
        self._statements.append(Statement(name, set(reads), [f"var {name} := {expression}"]))
        return Variable(name, result)

    def _name_of(self, value: Value) -> str:
        return value.name if isinstance(value, Variable) else self.constants.numbers(value.detach().numpy())

    def _new_name(self) -> str:
        return f"x{next(self._numbers)}"


def _drop_assertions(graph: fx.Graph) -> None:
    for node in list(graph.nodes):
        if node.op == "call_function" and "assert" in str(node.target):
            graph.erase_node(node)
    graph.eliminate_dead_code()


def _examples(values: Any) -> Any:
    return map_aggregate(values, lambda value: value.example if isinstance(value, Variable) else value)


def _variables(values: Any) -> list[Variable]:
    found: list[Variable] = []
    map_aggregate(values, lambda value: found.append(value) if isinstance(value, Variable) else None)
    return found


def _by_name(operation: Any, args: tuple[Any, ...], kwargs: dict[str, Any]) -> dict[str, Any]:
    """Returns an operation's arguments by name, with the defaults filled in."""
    pair = normalize_function(operation, args, kwargs, normalize_to_only_use_kwargs=True)
    return {"self" if key == "input" else key: value for key, value in (pair.kwargs if pair else {}).items()}
