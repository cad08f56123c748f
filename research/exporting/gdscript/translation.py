"""Writes a program's steps as GDScript, in which a variable is a `PackedFloat64Array`."""

from collections.abc import Iterator
from math import isinf, isnan
from pathlib import Path

import numpy as np

from research.core.errors import UserError
from research.core.rows import Array
from research.exporting.definitions import Definitions, expression_of, listed
from research.exporting.program import Each, Layer, Program, Reduce, Slice, Source, Step, Take

# So many make a script of 18 MB, which Godot reads in about 15 seconds.
MAX_WEIGHTS = 1_000_000
# Godot multiplies a `Projection`, which is a 4x4 matrix, by a `Vector4` in one operation.
BLOCK = 4
# Godot's parser recurses once for each term of a sum.
BLOCKS_IN_A_SUM = 32
_HELPERS = Path(__file__).with_name("helpers.gd")


class Translation:
    """The GDScript of one script's programs, which share their weights."""

    def __init__(self) -> None:
        self._definitions = Definitions("_")
        self._n_weights = 0

    def statements(self, program: Program, *variables: str) -> list[list[str]]:
        """Returns the lines of each step that the `variables` need."""
        return [self.lines(step) for step in program.steps_for(*variables)]

    def lines(self, step: Step) -> list[str]:
        names = [self._name_of(source) for source in step.sources]
        match step:
            case Each():
                return [
                    f"var {step.name} := _zeros({step.size})",
                    f"for i in {step.size}:",
                    f"\t{step.name}[i] = {expression_of(step, step.formula.gdscript, names, literal)}",
                ]
            case Layer():
                value = f"{self._layer(step.weights, step.bias)}({names[0]})"
            case Reduce():
                value = f"_{step.function}({names[0]}, {step.group_size})"
            case Take():
                places = self._array("places", "PackedInt32Array", list(map(str, step.places)))
                value = f"_take({names[0]}, {places})"
            case Slice():
                value = f"{names[0]}.slice({step.start}, {step.start + step.size})"
            case _:
                value = " + ".join(names)
        return [f"var {step.name} := {value}"]

    def definitions(self) -> str:
        """The functions and the weights that the lines so far need, for the end of the script."""
        return "\n\n\n".join([_HELPERS.read_text("utf-8").rstrip(), *self._definitions])

    def _name_of(self, source: Source) -> str:
        if isinstance(source, str):
            return source
        return self._array("numbers", "PackedFloat64Array", list(map(literal, source)))

    def _array(self, stem: str, array_type: str, values: list[str]) -> str:
        lines = [f"static var {{name}} := {array_type}([", *listed(values)]
        return self._definitions.name_for(stem, "\n\t".join(lines) + "\n])")

    def _layer(self, weights: Array, bias: Array) -> str:
        """Defines a function that applies a linear layer to each row.

        Its weights are literals, since fetching a block from an array takes three times as long as using it.
        """
        self._n_weights += weights.size
        if self._n_weights > MAX_WEIGHTS:
            raise UserError(f"GDScript holds up to {MAX_WEIGHTS:,} weights. Try target=onnx.")
        lines = [
            "static func {name}(rows: PackedFloat64Array) -> PackedFloat64Array:",
            "\tvar result := PackedFloat64Array()",
            "\tvar y: Vector4",
            f"\tfor start in range(0, rows.size(), {len(weights)}):",
            *(f"\t\t{line}" for line in _one_row(weights, bias)),
            "\treturn result",
        ]
        return self._definitions.name_for("layer", "\n".join(lines))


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
