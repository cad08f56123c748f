"""`target=onnx`: the game's observations in, and its action out."""

from typing import Any

import numpy as np
from torch import Tensor

from research.conversion.leaves import Place
from research.exporting.conversion import game_actions, policy_observations
from research.exporting.graph import Graph
from research.exporting.network import Network, legal_actions
from research.rows import Array


def _name(stem: str, place: Place) -> str:
    return f"{stem}_{'/'.join(map(str, place))}" if place else stem


class PlainGraph(Graph):
    """It has a tensor for each leaf of the game's spaces."""

    def __init__(self, network: Network) -> None:
        super().__init__(network)
        self._observations, self._actions = network.pipeline.observations, network.pipeline.actions

    def feed(self, observations: Any, masks: Array | None) -> dict[str, Array]:
        rows, _ = self._observations.read(observations)
        inputs = {_name("obs", place): values for place, values in rows.items()}
        return inputs if masks is None else {**inputs, "action_masks": masks}

    def compute(
        self, inputs: dict[str, Tensor], memory: Tensor | None
    ) -> tuple[dict[str, Tensor], Tensor | None]:
        rows = {place: inputs[_name("obs", place)] for place in self._observations.leaves}
        decision = self.network(policy_observations(self._observations, rows), memory)
        allowed = inputs["action_masks"].float() if self.mask_sizes else None
        parts = game_actions(
            self._actions, legal_actions(self.chosen(decision), self._actions.space, allowed)
        )
        return {_name("action", place): values for place, values in parts.items()}, decision.memory

    def output_dtypes(self) -> dict[str, np.dtype]:
        return {_name("action", place): leaf.dtype for place, leaf in self._actions.leaves.items()}

    def read(self, outputs: dict[str, Array]) -> dict[str, Array]:
        return {name: outputs[name] for name in self.output_dtypes()}

    def expected(self, actions: Array, masks: Array | None) -> dict[str, Array]:
        return {_name("action", place): rows for place, rows in self._actions.leaf_rows(actions).items()}
