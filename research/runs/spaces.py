"""A run's `spaces.json`: what the game showed and took, so that its policy can be used without the game."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np
from gymnasium import spaces
from gymnasium.vector import VectorEnv

from research.backends.shared.worlds.layout import Layout
from research.core.contract import batch_of
from research.core.spaces.conversion import Conversion
from research.core.spaces.leaves import brief, leaves_of
from research.core.spaces.special import EntityList, MixedBox

_SIDES = ("observation", "action")


@dataclass(frozen=True)
class GameSpaces:
    # Those of the backend, which has converted the game's own, before any wrapper.
    observation: spaces.Space
    action: spaces.Space
    # An engine's names for their parts, and the order of its actions.
    layout: Layout | None = None
    # It holds the game's own spaces, if `knows_game`. Format 1 recorded only the converted ones.
    conversion: Conversion | None = None
    knows_game: bool = False

    @classmethod
    def of(cls, stack: VectorEnv) -> "GameSpaces":
        batch = batch_of(stack)
        shown = batch.single_observation_space, batch.single_action_space
        conversion = batch.traits.find(Conversion) or Conversion(*shown)
        return cls(*shown, batch.traits.find(Layout), conversion, knows_game=True)

    @classmethod
    def from_json(cls, stored: dict[str, Any]) -> "GameSpaces":
        if layout := stored["layout"]:
            observations, actions = (dict(_read(layout[name])) for name in ("observations", "actions"))
            order = tuple(layout["order"])
            action_repeat = layout.get("action_repeat")
            layout = Layout(layout["engine"], observations, actions, order, action_repeat)
        shown = _read(stored["observation"]), _read(stored["action"])
        if "game" in stored or layout:
            game = (_read(stored["game"][name]) for name in _SIDES) if "game" in stored else shown
            return cls(*shown, layout, Conversion(*game), knows_game=True)
        # Format 1 converted less. What it left as it was, such as whole-number actions, is converted now.
        rest = Conversion(*shown)
        return cls(rest.observations.space, rest.actions.space, None, rest)

    def as_json(self) -> dict[str, Any]:
        layout = self.layout and {
            "engine": self.layout.engine,
            "observations": _written(self.layout.observations),
            "actions": _written(self.layout.actions),
            "order": self.layout.order,
            "action_repeat": self.layout.action_repeat,
        }
        stored = {
            "observation": _written(self.observation),
            "action": _written(self.action),
            "layout": layout,
        }
        if self.knows_game:
            stored["game"] = dict(zip(_SIDES, map(_written, self.own_spaces()), strict=True))
        return stored

    def difference(self, other: "GameSpaces") -> str | None:
        """How this game differs from `other`, as the end of a sentence."""
        if self.layout and other.layout and (order := self.layout.order) != (others := other.layout.order):
            if sorted(order) == sorted(others):
                return f"whose actions were in another order. Set env.action_order=[{','.join(order)}]."
            return f"with the actions {', '.join(order)}, but this one has {', '.join(others)}."
        compared = [((self.observation, self.action), (other.observation, other.action))]
        if self.knows_game and other.knows_game:
            compared.insert(0, (self.own_spaces(), other.own_spaces()))
        for pair in compared:
            for side, mine, theirs in zip(_SIDES, *pair, strict=True):
                if not _are_alike(mine, theirs):
                    return f"with {side}s in {brief(mine)}, but this one's are in {brief(theirs)}."
        return None

    def own_spaces(self) -> tuple[spaces.Space, spaces.Space]:
        assert self.conversion is not None
        return self.conversion.observations.game_space, self.conversion.actions.game_space


def _are_alike(one: spaces.Space, other: spaces.Space) -> bool:
    """Whether two spaces are recorded alike, down to the order of a dict, which Gymnasium overlooks."""
    one = _read(_written(one))
    other = _read(_written(other))
    return one == other and list(leaves_of(one)) == list(leaves_of(other))


def _written(space: Any) -> dict[str, Any]:
    if isinstance(space, Mapping):
        parts = [
            [key if type(key) in (str, int) else str(key), _written(part)] for key, part in space.items()
        ]
        return {"kind": "Dict", "parts": parts}
    if isinstance(space, spaces.Tuple | spaces.OneOf):
        space_type = "Tuple" if isinstance(space, spaces.Tuple) else "OneOf"
        return {"kind": space_type, "parts": list(map(_written, space.spaces))}
    if isinstance(space, spaces.Text):
        lengths = [space.min_length, space.max_length]
        return {"kind": "Text", "lengths": lengths, "characters": "".join(space.character_list)}
    node = {"shape": list(space.shape), "dtype": str(space.dtype)}
    if isinstance(space, EntityList):
        return {"kind": "EntityList", **node}
    if isinstance(space, spaces.Box):
        choices = {"choices": space.choices} if isinstance(space, MixedBox) else {}
        return {"kind": "Box", **node, "low": _bound(space.low), "high": _bound(space.high), **choices}
    if isinstance(space, spaces.MultiBinary):
        return {"kind": "MultiBinary", **node}
    space_type, choices = (
        ("Discrete", space.n) if isinstance(space, spaces.Discrete) else ("MultiDiscrete", space.nvec)
    )
    return {"kind": space_type, **node, "choices": choices.tolist(), "start": space.start.tolist()}


def _bound(values: Any) -> list[str]:
    """A bound as text, since JSON has no infinity. One value stands for all if they are equal."""
    flat = values.ravel()
    return [
        str(int(value) if flat.dtype == bool else value)
        for value in (flat[:1] if (flat == flat[:1]).all() else flat)
    ]


def _read(node: dict[str, Any]) -> Any:
    if node["kind"] == "Dict":
        return spaces.Dict([(key, _read(part)) for key, part in node["parts"]])
    if node["kind"] in ("Tuple", "OneOf"):
        return (spaces.Tuple if node["kind"] == "Tuple" else spaces.OneOf)(list(map(_read, node["parts"])))
    if node["kind"] == "Text":
        shortest, longest = node["lengths"]
        return spaces.Text(longest, min_length=shortest, charset=node["characters"])
    shape = tuple(node["shape"])
    dtype = np.dtype(node["dtype"]).type
    if node["kind"] == "Box":
        number = float if np.dtype(dtype).kind == "f" else int
        low, high = (
            np.resize(np.array(list(map(number, node[end])), dtype), shape) for end in ("low", "high")
        )
        return (
            MixedBox(low, high, node["choices"]) if "choices" in node else spaces.Box(low, high, shape, dtype)
        )
    if node["kind"] == "EntityList":
        return EntityList(*shape)
    if node["kind"] == "MultiBinary":
        return spaces.MultiBinary(shape[0] if len(shape) == 1 else shape)
    space_type = {"Discrete": spaces.Discrete, "MultiDiscrete": spaces.MultiDiscrete}[node["kind"]]
    start = {"start": node["start"]} if "start" in node else {}
    return space_type(node["choices"], dtype=dtype, **start)
