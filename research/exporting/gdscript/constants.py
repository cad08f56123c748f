"""The weights and other arrays that a script holds, as its text."""

from collections.abc import Iterable, Iterator
from math import isinf, isnan
from textwrap import wrap

import numpy as np

from research.errors import UserError
from research.rows import Array

# So many make a script of 18 MB, which Godot reads in about 15 seconds.
MAX_WEIGHTS = 1_000_000
LINE_LETTERS = 110
# Godot multiplies a `Projection`, which is a 4x4 matrix, by a `Vector4` in one operation.
BLOCK = 4
# Godot's parser recurses once for each term of a sum.
BLOCKS_IN_A_SUM = 32


class Constants:
    """Each method returns the name of a definition. Equal arrays share one."""

    def __init__(self) -> None:
        self.definitions: list[str] = []
        self._names: dict[str, str] = {}
        self._n_weights = 0

    def numbers(self, values: Array) -> str:
        return self._array("numbers", "PackedFloat64Array", map(literal, values.astype(float).ravel()))

    def places(self, indices: Array) -> str:
        return self._array("places", "PackedInt32Array", map(str, indices))

    def layer(self, weights: Array, bias: Array) -> str:
        """A function that applies a linear layer to each row. `weights` has a row for each input.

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

    def _array(self, kind: str, array_type: str, values: Iterable[str]) -> str:
        lines = wrap(", ".join(values), LINE_LETTERS, break_on_hyphens=False)
        return self._define(kind, "\n\t".join([f"static var {{name}} := {array_type}([", *lines]) + "\n])")

    def _define(self, kind: str, text: str) -> str:
        if text not in self._names:
            self._names[text] = f"_{kind}_{len(self._names)}"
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
    """Each number in the fewest digits that give the same float32."""
    return f"Vector4({', '.join(map(str, values.astype(np.float32)))})"


def literal(value: float) -> str:
    if isnan(value):
        return "NAN"
    text = "INF" if isinf(value) else repr(abs(float(value)))
    return f"(-{text})" if value < 0 else text
