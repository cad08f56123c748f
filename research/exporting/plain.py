"""`target=onnx`: observations in, as the wrappers give them, and the deterministic action out."""

from gymnasium import spaces
from torch import Tensor

from research.exporting.graph import Graph
from research.exporting.network import best_options
from research.masks import branch_sizes
from research.rows import WHOLE, Array, Observations, parts_of


def _input_name(key: str) -> str:
    return f"obs_{key}" if key else "obs"


class PlainGraph(Graph):
    def feed(self, observations: Observations, masks: Array | None) -> dict[str, Array]:
        inputs = {_input_name(key): rows for key, rows in parts_of(observations).items()}
        return inputs if masks is None else {**inputs, "action_masks": masks}

    def compute(
        self, inputs: dict[str, Tensor], memory: Tensor | None
    ) -> tuple[dict[str, Tensor], Tensor | None]:
        pipeline = self.network.pipeline
        space, keys = pipeline.action_space, parts_of(pipeline.observation_space)
        action, _, memory = self.network({key: inputs[_input_name(key)] for key in keys}, memory)
        if not isinstance(space, spaces.Box):
            action = best_options(
                action, branch_sizes(space), inputs["action_masks"].float() if self.mask_sizes else None
            )
        return {"action": action.reshape(-1, *space.shape)}, memory

    def read(self, outputs: dict[str, Array]) -> dict[str, Array]:
        return {WHOLE: outputs["action"]}
