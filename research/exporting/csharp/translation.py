"""Writes a program's steps as C#, in which a variable is an array of doubles that is made beforehand."""

from itertools import accumulate
from math import isinf, isnan

import numpy as np

from research.core.rows import Array
from research.exporting.definitions import Definitions, expression_of, listed
from research.exporting.program import Each, Join, Layer, Reduce, Slice, Source, Step, Take

# The weights in the template's `Block`.
BLOCK = 16


class Translation:
    """The C# of one class's programs. They share their weights and, as they run in turn, their variables."""

    def __init__(self) -> None:
        self._definitions = Definitions("")
        self._sizes: dict[str, int] = {}

    def lines(self, step: Step) -> list[str]:
        name = step.name
        size = step.size
        self._sizes[name] = max(size, self._sizes.get(name, 0))
        sources = [self._name_of(source) for source in step.sources]
        match step:
            case Each():
                number = expression_of(step, step.formula.csharp, sources, literal)
                return [f"for (int i = 0; i < {size}; i++) {name}[i] = {number};"]
            case Layer():
                layer = self._layer(step.weights, step.bias)
                return [f"{layer}.Apply({sources[0]}, {name}, {size // len(step.bias)});"]
            case Reduce():
                return [f"{step.function.title()}({sources[0]}, {step.group_size}, {name}, {size});"]
            case Take():
                places = self._array("places", "int", list(map(str, step.places)))
                return [f"for (int i = 0; i < {size}; i++) {name}[i] = {sources[0]}[{places}[i]];"]
            case Slice():
                return [f"Copy({sources[0]}, {step.start}, {name}, 0, {size});"]
        assert isinstance(step, Join)
        parts = zip(sources, accumulate(step.sizes, initial=0), step.sizes, strict=False)
        return [f"Copy({source}, 0, {name}, {start}, {length});" for source, start, length in parts]

    def definitions(self) -> list[str]:
        """The fields that the lines so far need: the variables, and then the constants."""
        variables = [f"readonly double[] {name} = new double[{size}];" for name, size in self._sizes.items()]
        return ["\n".join(variables), *self._definitions]

    def _name_of(self, source: Source) -> str:
        if isinstance(source, str):
            return source
        return self._array("numbers", "double", list(map(literal, source)))

    def _array(self, stem: str, element: str, values: list[str]) -> str:
        return self._definitions.name_for(stem, f"static readonly {element}[] {{name}} = {_braced(values)};")

    def _layer(self, weights: Array, bias: Array) -> str:
        """Defines a `Layer`, whose weights go by blocks of inputs, and within each by output."""
        n_inputs, n_outputs = weights.shape
        blocks = np.pad(weights, [(0, -n_inputs % BLOCK), (0, 0)]).reshape(-1, BLOCK, n_outputs)
        arrays = ", ".join(_floats(values) for values in (bias, blocks.transpose(0, 2, 1)))
        text = f"static readonly Layer {{name}} = new Layer({n_inputs}, {arrays});"
        return self._definitions.name_for("layer", text)


def _floats(values: Array) -> str:
    """Writes an array, with each number in the fewest digits that give the same float32."""
    return "new float[] " + _braced([f"{value!s}f" for value in values.astype(np.float32).ravel()])


def _braced(values: list[str]) -> str:
    return "\n    ".join(["{", *listed(values)]) + "\n}"


def literal(value: float) -> str:
    if isnan(value):
        return "double.NaN"
    text = "double.PositiveInfinity" if isinf(value) else repr(abs(float(value)))
    return f"(-{text})" if value < 0 else text
