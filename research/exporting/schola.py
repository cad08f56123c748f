"""`target=schola_1.1`, `schola_2.0` and `schola_2.1`: the layouts that the plugin runs inside Unreal."""

from typing import Any, ClassVar

import numpy as np
import torch
from gymnasium import spaces
from torch import Tensor

from research.backends.worlds.layout import SEPARATOR
from research.errors import UserError
from research.exporting.engine_graph import EngineGraph, from_planes, is_picture, planes_of
from research.exporting.network import Network, best_options
from research.masks import branch_sizes, branches
from research.rows import Array, Observations

_CHOICES = spaces.Discrete | spaces.MultiDiscrete


class Schola20Graph(EngineGraph):
    engine = "Unreal"
    memory_names = ("state_in", "state_out")
    memory_axes = (1,)
    # Whether choices are int64 indices and flags are bools. Otherwise all are floats: one-hot in, scores out.
    typed: ClassVar[bool] = False

    def __init__(self, network: Network) -> None:
        super().__init__(network)
        observations, actions = self.layout.observations, self.layout.actions
        if nested := [name for name in (*observations, *actions) if SEPARATOR in name]:
            raise UserError(
                f"Schola runs models of flat dictionaries only, and {nested[0]} is nested. Try target=onnx."
            )
        if shared := observations.keys() & actions.keys():
            raise UserError(
                f"An observation and an action are both called {min(shared)}. Rename one in the game."
            )

    def feed(self, observations: Observations, masks: Array | None) -> dict[str, Array]:
        return {
            name: self._fed(rows, self.layout.observations[name])
            for name, rows in self.named(observations).items()
        }

    def compute(
        self, inputs: dict[str, Tensor], memory: Tensor | None
    ) -> tuple[dict[str, Tensor], Tensor | None]:
        observations = {
            name: self._taken(inputs[name], space) for name, space in self.layout.observations.items()
        }
        decision = self.decide(observations, memory)
        parts = self.by_part(self.chosen(decision))
        outputs = {name: self._given(scores, self.layout.actions[name]) for name, scores in parts.items()}
        return outputs, decision.memory

    def read(self, outputs: dict[str, Array]) -> dict[str, Array]:
        return {
            name: np.column_stack([branch.argmax(axis=1) for branch in branches(outputs[name], space)])
            if isinstance(space, _CHOICES) and not self.typed
            else outputs[name]
            for name, space in self.layout.actions.items()
        }

    def _fed(self, rows: Array, space: Any) -> Array:
        if is_picture(space):
            return planes_of(rows, space)
        if isinstance(space, _CHOICES) and not self.typed:
            return np.array([spaces.flatten(space, row) for row in rows], np.float32)
        if isinstance(space, spaces.MultiBinary):
            return rows.astype(bool if self.typed else np.float32)
        return rows

    def _taken(self, rows: Tensor, space: Any) -> Tensor:
        if is_picture(space):
            return from_planes(rows, space)
        if isinstance(space, _CHOICES) and not self.typed:
            return best_options(rows, branch_sizes(space)).reshape(-1, *space.shape or ())
        return rows

    def _given(self, scores: Tensor, space: Any) -> Tensor:
        if isinstance(space, spaces.Box):
            return scores.reshape(-1, *space.shape)
        if isinstance(space, _CHOICES) and not self.typed:
            return scores
        chosen = best_options(scores, branch_sizes(space)).reshape(-1, *space.shape or ())
        return (
            chosen if isinstance(space, _CHOICES) else chosen.to(torch.bool if self.typed else torch.float32)
        )


class Schola11Graph(Schola20Graph):
    batched = False


class Schola21Graph(Schola20Graph):
    typed = True
