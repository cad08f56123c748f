"""Traces a target's layout into an ONNX file, and holds the file to the policy."""

import io
import os
import warnings
from abc import ABC, abstractmethod
from collections.abc import Mapping
from typing import Any, ClassVar

import numpy as np
import onnx
import torch
from torch import Tensor, nn

from research.core.masks import branch_sizes
from research.core.rows import Array, Observations
from research.exporting.checking import ROWS, STEPS, Pairs, require_agreement, require_same_spread
from research.exporting.network import Decision, Network
from research.exporting.pipeline import draw_masks

_TRACEABLE = (np.float32, np.float64, np.uint8, np.int32, np.int64, np.bool_)
# Engines ship old runtimes.
IR_VERSION = 8
RUNNER = "ONNX Runtime"
_ONLY_ERRORS = 3


def traceable(rows: Array) -> Array:
    """Casts values to a dtype that torch traces and that ONNX Runtime computes with."""
    if rows.dtype in _TRACEABLE:
        return rows
    return rows.astype(np.float32 if rows.dtype.kind == "f" else np.int64)


def cast_borders(graph: onnx.GraphProto, dtypes: Mapping[str, np.dtype]) -> None:
    """Gives a graph's inputs and outputs their `dtypes`, by name. Torch cannot trace some of the game's."""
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


class Graph(nn.Module, ABC):
    """A network as an ONNX graph. A subclass gives the layout of its inputs and outputs."""

    opset: ClassVar[int] = 17
    batched: ClassVar[bool] = True
    memory_names: ClassVar[tuple[str, str]] = ("memory_in", "memory_out")
    # The axes between the batch and the memory's values.
    memory_axes: ClassVar[tuple[int, ...]] = ()

    def __init__(self, network: Network) -> None:
        super().__init__()
        self.network = network
        # The sizes of the choices that the layout takes a mask for.
        self.mask_sizes = branch_sizes(network.pipeline.action_space) if network.pipeline.masked else []
        self._deterministic = True

    @abstractmethod
    def feed(self, observations: Observations, masks: Array | None) -> dict[str, Array]:
        """Makes the inputs, as the program that runs the file would give them."""

    @abstractmethod
    def compute(
        self, inputs: dict[str, Tensor], memory: Tensor | None
    ) -> tuple[dict[str, Tensor], Tensor | None]:
        """Computes the outputs and the new memory."""

    @abstractmethod
    def read(self, outputs: dict[str, Array]) -> dict[str, Array]:
        """Reads the action's parts from the outputs, as the program that runs the file would."""

    @abstractmethod
    def expected(self, actions: Array, masks: Array | None) -> dict[str, Array]:
        """Splits the policy's actions into the parts that `read` has to give."""

    @abstractmethod
    def meanings(self) -> dict[str, str]:
        """Says what the inputs hold, by their names, but for the masks and the memory."""

    def output_dtypes(self) -> dict[str, np.dtype]:
        """The dtypes that outputs are cast to after `compute`, by their names."""
        return {}

    def constants(self) -> dict[str, Array]:
        return {}

    def chosen(self, decision: Decision) -> Tensor:
        """The scores whose best options, or whose values, the game is to take."""
        return decision.scores if self._deterministic else decision.sampled

    def forward(self, *tensors: Tensor) -> tuple[Tensor, ...]:
        inputs = dict(zip(self._input_names, tensors, strict=True))
        memory = inputs.pop(self.memory_names[0]).flatten(1) if self.network.memory_size else None
        outputs, memory = self.compute(inputs, memory)
        if memory is not None:
            outputs[self.memory_names[1]] = memory.reshape(-1, *self.memory_axes, self.network.memory_size)
        self._output_shapes = {name: tuple(map(int, rows.shape[1:])) for name, rows in outputs.items()}
        return tuple(outputs.values())

    def export(self, *, deterministic: bool) -> bytes:
        """Returns the checked file. Only best actions can be compared one by one, so those go first."""
        self._deterministic = True
        file = self._file()
        best = self._pairs(file)
        require_agreement(best, RUNNER)
        if not deterministic:
            self._deterministic = False
            file = self._file()
            require_same_spread(self._pairs(file), best, RUNNER)
        return file

    def _file(self) -> bytes:
        model = self._traced()
        for name, values in self.constants().items():
            # Some loaders look for a constant among the initialisers, and others among the outputs.
            model.graph.initializer.append(onnx.numpy_helper.from_array(values.astype(np.float32), name))
            model.graph.output.append(
                onnx.helper.make_tensor_value_info(name, onnx.TensorProto.FLOAT, values.shape)
            )
        self._describe(model)
        model.ir_version = IR_VERSION
        onnx.checker.check_model(model)
        return model.SerializeToString()

    def _describe(self, model: onnx.ModelProto) -> None:
        """Puts each input's meaning into its doc string, and into the metadata that runtimes can read."""
        pipeline = self.network.pipeline
        layout = pipeline.player.spaces and pipeline.player.spaces.layout
        memory_in, memory_out = self.memory_names
        meanings = {
            "action_masks": f"True or 1 for each legal option, of choices with {self.mask_sizes} options.",
            memory_in: f"Zeros when an episode begins, and then the last step's {memory_out}.",
            **self.meanings(),
        }
        metadata = {
            "steps": str(pipeline.player.steps),
            "deterministic": str(self._deterministic).lower(),
            "observations": f"As {pipeline.source or 'the game'} gives them. Do not normalise them.",
        }
        if layout and layout.action_repeat:
            metadata["action_repeat"] = str(layout.action_repeat)
        for tensor in model.graph.input:
            tensor.doc_string = metadata[f"input/{tensor.name}"] = meanings[tensor.name]
        onnx.helper.set_model_props(model, metadata)

    def _draw(self, generator: np.random.Generator, count: int) -> tuple[Observations, Array | None]:
        masks = draw_masks(generator, self.mask_sizes, count) if self.mask_sizes else None
        return self.network.pipeline.draw_observations(generator, count), masks

    def _blank_memory(self, count: int) -> dict[str, Array]:
        size = self.network.memory_size
        return {self.memory_names[0]: np.zeros((count, *self.memory_axes, size), np.float32)} if size else {}

    def _traced(self) -> onnx.ModelProto:
        example = self.feed(*self._draw(np.random.default_rng(0), 1)) | self._blank_memory(1)
        self._input_names = list(example)
        tensors = tuple(torch.from_numpy(traceable(rows)) for rows in example.values())
        self.eval()
        self(*tensors)  # This notes the outputs' names and shapes.
        shapes = self._output_shapes
        file = io.BytesIO()
        with warnings.catch_warnings(action="ignore"):
            # Torch's newer exporter cannot write the operator sets that the engines read.
            torch.onnx.export(
                self,
                tensors,
                file,  # type: ignore[arg-type]
                dynamo=False,
                opset_version=self.opset,
                input_names=list(example),
                output_names=list(shapes),
                dynamic_axes={name: {0: "batch"} for name in (*example, *shapes) if self.batched},
            )
        model = onnx.load_from_string(file.getvalue())
        # The engines read sizes from the declared shapes, which tracing leaves symbolic.
        for output in model.graph.output:
            shape = ("batch" if self.batched else 1, *shapes[output.name])
            output.CopyFrom(
                onnx.helper.make_tensor_value_info(output.name, output.type.tensor_type.elem_type, shape)
            )
        cast_borders(model.graph, {name: rows.dtype for name, rows in example.items()} | self.output_dtypes())
        return model

    def _pairs(self, file: bytes) -> Pairs:
        """Runs the file and the policy on the same made-up observations, and returns the actions of both."""
        session = open_session(file)
        names = [output.name for output in session.get_outputs()]
        generator = np.random.default_rng(1)
        pairs: list[Any] = []
        for count in [1, ROWS - 1] if self.batched else [1] * ROWS:
            reference = self.network.pipeline.reference(count, deterministic=self._deterministic)
            memory = self._blank_memory(count)
            for step in range(STEPS):
                observations, masks = self._draw(generator, count)
                results = session.run(names, self.feed(observations, masks) | memory)
                outputs: dict[str, Any] = dict(zip(names, results, strict=True))
                if memory:
                    memory = {self.memory_names[0]: outputs[self.memory_names[1]]}
                actions = reference(observations, masks, step == 0)
                pairs.append((self.read(outputs), self.expected(actions, masks)))
        return pairs


def open_session(file: bytes) -> Any:
    """Loads a file into ONNX Runtime, with that library's reports to its makers switched off."""
    os.environ["ORT_DISABLE_TELEMETRY"] = "1"  # The uploader starts as the library loads.
    import onnxruntime

    onnxruntime.disable_telemetry_events()  # Windows has a channel of its own.
    options = onnxruntime.SessionOptions()
    options.log_severity_level = _ONLY_ERRORS
    return onnxruntime.InferenceSession(file, options, providers=["CPUExecutionProvider"])
