"""What the engines' layouts share: they feed the game's own observations, and take actions part by part."""

from typing import Any, ClassVar

import numpy as np
from gymnasium import spaces
from torch import Tensor

from research.backends.worlds.layout import Layout
from research.errors import UserError
from research.exporting.graph import Graph
from research.exporting.network import Decision, Network
from research.rows import WHOLE, Array, Observations


class EngineGraph(Graph):
    engine: ClassVar[str]

    def __init__(self, network: Network) -> None:
        super().__init__(network)
        pipeline = network.pipeline
        layout = pipeline.player.spaces and pipeline.player.spaces.layout
        if not layout or layout.engine != self.engine:
            raise UserError(
                f"This target needs a run of env={self.engine.lower()}, whose names it uses. Try target=onnx."
            )
        if not pipeline.keeps_spaces:
            raise UserError(
                f"A wrapper of the run changes the spaces that {self.engine} has, and the graph cannot hold "
                "it. Try target=onnx."
            )
        self.layout: Layout = layout
        self.mask_sizes = []

    def expected(self, actions: Array, masks: Array | None) -> dict[str, Array]:
        return self.layout.split(actions, masks)

    def named(self, observations: Observations) -> dict[str, Array]:
        return (
            observations
            if isinstance(observations, dict)
            else {next(iter(self.layout.observations)): observations}
        )

    def decide(self, observations: dict[str, Tensor], memory: Tensor | None) -> Decision:
        return self.network(
            observations if len(observations) > 1 else {WHOLE: next(iter(observations.values()))}, memory
        )

    def by_part(self, scores: Tensor) -> dict[str, Tensor]:
        """In the game's own order: a number's values, and a score for each option of a choice."""
        places = self.layout.columns(scores=True)
        return {name: scores[:, places[name]] for name in self.layout.actions}


def is_picture(space: Any) -> bool:
    return isinstance(space, spaces.Box) and space.dtype == np.uint8


def planes_of(rows: Array, space: spaces.Space) -> Array:
    """As Unity and Unreal feed it: channels first, and a picture in [0, 1]."""
    return np.ascontiguousarray(rows.transpose(0, 3, 1, 2), np.float32) / (255 if is_picture(space) else 1)


def from_planes(planes: Tensor, space: spaces.Space) -> Tensor:
    return planes.permute(0, 2, 3, 1) * (255 if is_picture(space) else 1)
