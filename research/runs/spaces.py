"""A run's `spaces.json`: what the game showed and took, so that its policy can be used without the game."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np
from gymnasium import spaces
from gymnasium.vector import VectorEnv

from research.backends.worlds.layout import Layout
from research.contract import batch_of


@dataclass(frozen=True)
class GameSpaces:
    """The backend's own, before any wrapper."""

    observation: spaces.Space
    action: spaces.Space
    # An engine's names for their parts, and the order of its actions.
    layout: Layout | None = None

    @classmethod
    def of(cls, stack: VectorEnv) -> "GameSpaces":
        batch = batch_of(stack)
        return cls(batch.single_observation_space, batch.single_action_space, batch.traits.find(Layout))

    @classmethod
    def from_json(cls, stored: dict[str, Any]) -> "GameSpaces":
        if layout := stored["layout"]:
            observations, actions = (dict(_read(layout[name])) for name in ("observations", "actions"))
            layout = Layout(layout["engine"], observations, actions, tuple(layout["order"]))
        return cls(_read(stored["observation"]), _read(stored["action"]), layout)

    def as_json(self) -> dict[str, Any]:
        layout = self.layout and {
            "engine": self.layout.engine,
            "observations": _written(self.layout.observations),
            "actions": _written(self.layout.actions),
            "order": self.layout.order,
        }
        return {"observation": _written(self.observation), "action": _written(self.action), "layout": layout}

    def difference(self, other: "GameSpaces") -> str | None:
        """How this game differs from `other`, as the end of a sentence."""
        if self.layout and other.layout and (own := self.layout.order) != (others := other.layout.order):
            if sorted(own) == sorted(others):
                return f"whose actions were in another order. Set env.action_order=[{','.join(own)}]."
            return f"with the actions {', '.join(own)}, but this one has {', '.join(others)}."
        for what, mine, theirs in (
            ("observations", self.observation, other.observation),
            ("actions", self.action, other.action),
        ):
            if mine != theirs:
                return f"with {what} in {_brief(mine)}, but this one's are in {_brief(theirs)}."
        return None


def _brief(space: spaces.Space) -> str:
    if isinstance(space, spaces.Dict):
        return f"{{{', '.join(f'{key}: {_brief(part)}' for key, part in space.items())}}}"
    if isinstance(space, spaces.Box):
        return f"Box({space.low.min():g}, {space.high.max():g}, {space.shape}, {space.dtype})"
    return str(space)


def _written(space: Any) -> dict[str, Any]:
    if isinstance(space, Mapping):
        return {"kind": "Dict", "parts": [[key, _written(part)] for key, part in space.items()]}
    node = {"kind": type(space).__name__, "shape": list(space.shape), "dtype": str(space.dtype)}
    if isinstance(space, spaces.Box):
        return node | {"kind": "Box", "low": _bound(space.low), "high": _bound(space.high)}
    if isinstance(space, spaces.Discrete | spaces.MultiDiscrete):
        return node | {"choices": (space.n if isinstance(space, spaces.Discrete) else space.nvec).tolist()}
    return node


def _bound(values: Any) -> list[str]:
    """As text, since JSON has no infinity. One value stands for all if they are equal."""
    flat = values.ravel()
    return [
        str(int(value) if flat.dtype == bool else value)
        for value in (flat[:1] if (flat == flat[:1]).all() else flat)
    ]


def _read(node: dict[str, Any]) -> Any:
    if node["kind"] == "Dict":
        return spaces.Dict([(key, _read(part)) for key, part in node["parts"]])
    shape, dtype = tuple(node["shape"]), np.dtype(node["dtype"]).type
    if node["kind"] == "Box":
        number = float if np.dtype(dtype).kind == "f" else int
        low, high = (
            np.resize(np.array(list(map(number, node[end])), dtype), shape) for end in ("low", "high")
        )
        return spaces.Box(low, high, shape, dtype)
    if node["kind"] == "MultiBinary":
        return spaces.MultiBinary(shape[0] if len(shape) == 1 else shape)
    kind = {"Discrete": spaces.Discrete, "MultiDiscrete": spaces.MultiDiscrete}[node["kind"]]
    return kind(node["choices"], dtype=dtype)
