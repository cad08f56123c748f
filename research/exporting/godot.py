"""`target=godot`: the layout that the addon's in-engine inference reads."""

import numpy as np
import torch
from gymnasium import spaces
from torch import Tensor

from research.backends.worlds.layout import n_scores
from research.errors import UserError, warn
from research.exporting.engine_graph import EngineGraph, is_picture
from research.exporting.network import Network
from research.rows import Array, Observations


class GodotGraph(EngineGraph):
    engine = "Godot"

    def __init__(self, network: Network) -> None:
        super().__init__(network)
        if network.memory_size or any(map(is_picture, self.layout.observations.values())):
            raise UserError(
                "The addon cannot run a policy with a camera, memory or frame_stack. "
                "Try target=gdscript, or target=onnx for a camera."
            )
        if list(self.layout.observations) != ["obs"]:
            warn(
                f"This game's observations are {', '.join(self.layout.observations)}. An addon from before "
                "April 2025 feeds only obs, and fails on this file. Update it, or use target=gdscript."
            )
        # In a mix, the addon skips as many values after a continuous action as that has.
        self._pads = not all(isinstance(part, spaces.Box) for part in self.layout.actions.values())

    def feed(self, observations: Observations, masks: Array | None) -> dict[str, Array]:
        inputs = {
            name: rows.reshape(len(rows), -1).astype(np.float32)
            for name, rows in self.named(observations).items()
        }
        return {**inputs, "state_ins": np.ones(len(next(iter(inputs.values()))), np.float32)}

    def compute(
        self, inputs: dict[str, Tensor], memory: Tensor | None
    ) -> tuple[dict[str, Tensor], Tensor | None]:
        observations = {
            name: inputs[name].reshape(-1, *part.shape) for name, part in self.layout.observations.items()
        }
        columns = []
        for name, scores in self.by_part(self.chosen(self.decide(observations, None))).items():
            if not isinstance(self.layout.actions[name], spaces.Box):
                # Some versions of the addon take the first option unless another's score is above 0.
                scores = scores - scores.amax(dim=1, keepdim=True) + 1
            columns += [scores, scores * 0] if self._is_padded(name) else [scores]
        return {"output": torch.cat(columns, dim=1), "state_outs": inputs["state_ins"] * 0}, None

    def read(self, outputs: dict[str, Array]) -> dict[str, Array]:
        parts, start = {}, 0
        for name, part in self.layout.actions.items():
            values = outputs["output"][:, start : start + n_scores(part)]
            is_number = isinstance(part, spaces.Box)
            parts[name] = values.clip(-1, 1) if is_number else values.clip(min=0).argmax(axis=1)
            start += 2 * n_scores(part) if self._is_padded(name) else n_scores(part)
        return parts

    def _is_padded(self, name: str) -> bool:
        return self._pads and isinstance(self.layout.actions[name], spaces.Box)
