"""The inputs and outputs of each ONNX target."""

from typing import Any, ClassVar

import numpy as np
import torch
from gymnasium import spaces
from torch import Tensor

from research.backends.shared.worlds.layout import SEPARATOR, Layout, n_scores
from research.core.errors import UserError, warn
from research.core.masks import branch_sizes, branches
from research.core.rows import WHOLE, Array, Observations
from research.core.spaces.leaves import Place
from research.exporting.graph import Graph
from research.exporting.meanings import meaning_of
from research.exporting.network import (
    Decision,
    Network,
    best_options,
    game_actions,
    legal_actions,
    policy_observations,
)

LAYOUT_VERSION = 3
_CHOICES = spaces.Discrete | spaces.MultiDiscrete


class EngineGraph(Graph):
    """What the engines' layouts share: they feed the game's observations, and take actions part by part."""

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
        """Splits scores by the game's actions, in its order. A choice has one for each option."""
        places = self.layout.columns(scores=True)
        return {name: scores[:, places[name]] for name in self.layout.actions}


def is_picture(space: Any) -> bool:
    return isinstance(space, spaces.Box) and space.dtype == np.uint8


def planes_of(rows: Array, space: spaces.Space) -> Array:
    """Lays a grid out as Unity and Unreal feed it: channels first, and a picture in [0, 1]."""
    return np.ascontiguousarray(rows.transpose(0, 3, 1, 2), np.float32) / (255 if is_picture(space) else 1)


def from_planes(planes: Tensor, space: spaces.Space) -> Tensor:
    return planes.permute(0, 2, 3, 1) * (255 if is_picture(space) else 1)


def _planes_meaning(space: spaces.Space) -> str:
    """Says what `planes_of` makes of a grid."""
    return (
        f"{meaning_of(space)}, {'divided by 255 and ' if is_picture(space) else ''}with its last axis first"
    )


def _name(stem: str, place: Place) -> str:
    return f"{stem}_{'/'.join(map(str, place))}" if place else stem


class PlainGraph(Graph):
    """`target=onnx`: a tensor for each leaf of the game's observations and actions."""

    def __init__(self, network: Network) -> None:
        super().__init__(network)
        self._observations = network.pipeline.observations
        self._actions = network.pipeline.actions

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

    def meanings(self) -> dict[str, str]:
        return {
            _name(
                "obs", place
            ): f"The observation{''.join(f'[{key!r}]' for key in place)}: {meaning_of(leaf)}."
            for place, leaf in self._observations.leaves.items()
        }

    def output_dtypes(self) -> dict[str, np.dtype]:
        return {_name("action", place): leaf.dtype for place, leaf in self._actions.leaves.items()}

    def read(self, outputs: dict[str, Array]) -> dict[str, Array]:
        return {name: outputs[name] for name in self.output_dtypes()}

    def expected(self, actions: Array, masks: Array | None) -> dict[str, Array]:
        return {_name("action", place): rows for place, rows in self._actions.leaf_rows(actions).items()}


class GodotGraph(EngineGraph):
    """`target=godot`: the layout that the addon's in-engine inference reads."""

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
        parts = {}
        start = 0
        for name, part in self.layout.actions.items():
            values = outputs["output"][:, start : start + n_scores(part)]
            is_number = isinstance(part, spaces.Box)
            parts[name] = values.clip(-1, 1) if is_number else values.clip(min=0).argmax(axis=1)
            start += 2 * n_scores(part) if self._is_padded(name) else n_scores(part)
        return parts

    def meanings(self) -> dict[str, str]:
        parts = self.layout.observations
        meanings = {
            name: f"The controller's get_obs()[{name!r}]: {meaning_of(parts[name])}." for name in parts
        }
        return meanings | {"state_ins": "The addon feeds it, and its value does not matter."}

    def _is_padded(self, name: str) -> bool:
        return self._pads and isinstance(self.layout.actions[name], spaces.Box)


class UnityGraph(EngineGraph):
    """`target=unity`: the layout that ML-Agents runs inside Unity."""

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
        decision = self.decide(observations, memory)
        outputs = {}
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

    def meanings(self) -> dict[str, str]:
        return {
            name: f"The agent's sensor {index}, in the order of their names: "
            f"{_planes_meaning(space) if len(space.shape) == 3 else meaning_of(space)}."
            for index, (name, space) in enumerate(self.layout.observations.items())
        }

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


class Schola20Graph(EngineGraph):
    """`target=schola_2.0`: the layout that the plugin runs inside Unreal."""

    engine = "Unreal"
    memory_names = ("state_in", "state_out")
    memory_axes = (1,)
    # Whether choices are int64 indices and flags are bools. Otherwise all are floats: one-hot in, scores out.
    typed: ClassVar[bool] = False

    def __init__(self, network: Network) -> None:
        super().__init__(network)
        observations = self.layout.observations
        actions = self.layout.actions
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

    def meanings(self) -> dict[str, str]:
        meanings = {}
        for name, space in self.layout.observations.items():
            form = ", one-hot" if isinstance(space, _CHOICES) and not self.typed else ""
            meaning = _planes_meaning(space) if is_picture(space) else meaning_of(space)
            meanings[name] = f"The observation {name!r}: {meaning}{form}."
        return meanings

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
    """`target=schola_1.1`: the layout of 2.0, for one agent at a time."""

    batched = False


class Schola21Graph(Schola20Graph):
    """`target=schola_2.1`: the layout of 2.0, with integers for choices and bools for flags."""

    typed = True
