"""`target=unity`: the layout that ML-Agents runs inside Unity."""

import numpy as np
from torch import Tensor

from research.exporting.engine_graph import EngineGraph, from_planes, planes_of
from research.exporting.network import Network, best_options
from research.masks import branch_sizes
from research.rows import Array, Observations

LAYOUT_VERSION = 3


class UnityGraph(EngineGraph):
    engine = "Unity"
    opset = 11
    memory_names = ("recurrent_in", "recurrent_out")
    memory_axes = (1,)

    def __init__(self, network: Network) -> None:
        super().__init__(network)
        choices = self.layout.actions.get("discrete")
        self.mask_sizes = [] if choices is None else branch_sizes(choices)
        # A policy that was trained to ignore masks has no masked action to compare with.
        self._compares_masks = network.pipeline.masked or self.layout.is_continuous

    def feed(self, observations: Observations, masks: Array | None) -> dict[str, Array]:
        spaces = self.layout.observations
        inputs = {
            name: planes_of(rows, spaces[name]) if rows.ndim == 4 else rows
            for name, rows in self.named(observations).items()
        }
        if masks is not None:
            allowed = masks if self._compares_masks else np.ones_like(masks)
            inputs["action_masks"] = allowed.astype(np.float32)
        return inputs

    def compute(
        self, inputs: dict[str, Tensor], memory: Tensor | None
    ) -> tuple[dict[str, Tensor], Tensor | None]:
        observations = {
            name: from_planes(inputs[name], space) if len(space.shape) == 3 else inputs[name]
            for name, space in self.layout.observations.items()
        }
        decision, outputs = self.decide(observations, memory), {}
        # Unity reads the first unless the agent is set to Deterministic Inference.
        for prefix, scores in (("", self.chosen(decision)), ("deterministic_", decision.scores)):
            for name, values in self.by_part(scores).items():
                chosen = (
                    best_options(values, self.mask_sizes, inputs["action_masks"])
                    if name == "discrete"
                    else values
                )
                outputs[f"{prefix}{name}_actions"] = chosen
        return outputs, decision.memory

    def read(self, outputs: dict[str, Array]) -> dict[str, Array]:
        return {name: outputs[f"{name}_actions"] for name in self.layout.actions}

    def constants(self) -> dict[str, Array]:
        values: dict[str, list] = {
            "version_number": [LAYOUT_VERSION],
            "memory_size": [self.network.memory_size],
        }
        if "continuous" in self.layout.actions:
            values["continuous_action_output_shape"] = list(self.layout.actions["continuous"].shape)
        if self.mask_sizes:
            values["discrete_action_output_shape"] = [self.mask_sizes]
        return {name: np.array(value) for name, value in values.items()}
