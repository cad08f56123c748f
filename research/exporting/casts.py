"""Gives a graph's inputs and outputs the game's own dtypes, some of which torch cannot trace."""

from collections.abc import Mapping

import numpy as np
import onnx

from research.rows import Array

_TRACEABLE = (np.float32, np.float64, np.uint8, np.int32, np.int64, np.bool_)


def traceable(rows: Array) -> Array:
    """The same values, in a dtype that torch traces and that ONNX Runtime computes with."""
    if rows.dtype in _TRACEABLE:
        return rows
    return rows.astype(np.float32 if rows.dtype.kind == "f" else np.int64)


def cast_borders(graph: onnx.GraphProto, dtypes: Mapping[str, np.dtype]) -> None:
    """`dtypes` go by the names of inputs and outputs."""
    for is_input, tensors in ((True, graph.input), (False, graph.output)):
        for tensor in tensors:
            traced = tensor.type.tensor_type.elem_type
            if tensor.name not in dtypes:
                continue
            wanted = onnx.helper.np_dtype_to_tensor_dtype(dtypes[tensor.name])
            if wanted == traced:
                continue
            inner = f"/traced/{tensor.name}"
            _rename(graph, tensor.name, inner)
            tensor.type.tensor_type.elem_type = wanted
            if is_input:
                graph.node.insert(0, onnx.helper.make_node("Cast", [tensor.name], [inner], to=traced))
            else:
                graph.node.append(onnx.helper.make_node("Cast", [inner], [tensor.name], to=wanted))


def _rename(graph: onnx.GraphProto, old: str, new: str) -> None:
    for node in graph.node:
        for names in (node.input, node.output):
            names[:] = [new if name == old else name for name in names]
