"""What differs between Schola's two protocol generations."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from math import prod
from typing import Any, ClassVar, TypeAlias

import numpy as np
from gymnasium import spaces

from research.backends.shared.engines.protos import float_bytes, parsed
from research.backends.shared.worlds.layout import SEPARATOR, checked_shape
from research.backends.unreal.schema import INITIAL, RUNNING, TRUNCATED, UPDATE, first, outline, second
from research.core.rows import Array

MOST_CHANNELS = 4
SMALLEST_CAMERA = 8
# Makes a call and waits for its reply.
Call: TypeAlias = Callable[[str, bytes], bytes]
# By environment, each agent's state by its id.
States: TypeAlias = Mapping[int, Any]
_NUMERIC_ID = b"\x08"
MAX_EMPTY_REPLIES = 10_000


@dataclass(frozen=True)
class Part:
    """One leaf of a Schola space."""

    name: str
    # The keys that lead to it, or in generation 1 its position.
    path: tuple[Any, ...]
    # The field of a point that holds it.
    field: str
    space: Any

    @property
    def is_camera(self) -> bool:
        shape = self.space.shape
        if not isinstance(self.space, spaces.Box) or len(shape) != 3:
            return False
        in_unit_range = (self.space.low == 0).all() and (self.space.high == 1).all()
        return bool(in_unit_range and shape[0] <= MOST_CHANNELS and min(shape[1:]) >= SMALLEST_CAMERA)

    def observed_space(self) -> spaces.Space:
        """The space that the policy sees. A camera's picture is given as bytes, with its channels last."""
        shape = self.space.shape
        return spaces.Box(0, 255, shape[1:] + shape[:1], np.uint8) if self.is_camera else self.space


class Reader:
    """Reads one part of an observation from many agents' Schola points."""

    def __init__(self, part: Part) -> None:
        self._part = part
        self._size = prod(part.space.shape)
        self._is_camera = part.is_camera

    def __call__(self, points: Sequence[Any]) -> Array:
        part = self._part
        space = self._part.space
        if any(point.WhichOneof("kind") != part.field for point in points):
            raise ValueError(f"the observation {part.name!r} is not filled in, or is not of its space's type")
        leaves = [getattr(point, part.field) for point in points]
        if not hasattr(leaves[0], "values"):
            return self._choices(np.array([leaf.value for leaf in leaves]))
        if sizes := {len(leaf.values) for leaf in leaves} - {self._size}:
            raise ValueError(
                f"the observation {part.name!r} has {min(sizes)} values, but its space has {self._size}"
            )
        if not isinstance(space, spaces.Box):
            return self._choices(np.array([leaf.values[:] for leaf in leaves]).reshape(-1, *space.shape))
        # The point's own shape may be missing, or be wrong for a camera.
        floats = b"".join([float_bytes(leaf, self._size) for leaf in leaves])
        rows = np.frombuffer(floats, "<f4").reshape(len(leaves), *space.shape)
        if not np.isfinite(rows).all():
            raise ValueError(f"the observation {part.name!r} holds a NaN or an infinity")
        return (
            np.rint(255 * rows.clip(0, 1)).astype(np.uint8).transpose(0, 2, 3, 1) if self._is_camera else rows
        )

    def _choices(self, rows: Array) -> Array:
        space = self._part.space
        counts = 2 if isinstance(space, spaces.MultiBinary) else space.nvec if space.shape else space.n
        if ((rows < 0) | (rows >= counts)).any():
            raise ValueError(f"the observation {self._part.name!r} lies outside {space}")
        return rows


@dataclass(frozen=True)
class Definition:
    """One agent's spaces, as the game defines them."""

    # The game's label for agents that belong together.
    group: str
    observations: tuple[Part, ...]
    actions: tuple[Part, ...]


class Generation(ABC):
    """One generation of Schola's protocol."""

    wire: ClassVar[Any]
    closing: ClassVar[bytes]
    # Whether an agent that has finished is still sent actions.
    steps_finished_agents: ClassVar[bool]

    def __init__(self, definition: bytes, call: Call) -> None:
        self._call = call
        environments = parsed(self.wire.TrainingDefinition, definition).environment_definitions
        # The order of a map's entries is left to chance.
        self.environments = [
            {
                agent: self._define(environment.agent_definitions[agent])
                for agent in sorted(environment.agent_definitions)
            }
            for environment in environments
        ]

    @abstractmethod
    def _define(self, agent: Any) -> Definition: ...

    @abstractmethod
    def reset(self, settings: Sequence[dict[str, Any]]) -> States:
        """Takes each environment's seed and options, and returns the first states."""

    @abstractmethod
    def new_step(self) -> tuple[Any, Callable[[int, Any], Any]]:
        """Returns an empty request, and a function from an environment and an agent to its action in it."""

    @abstractmethod
    def finish_step(self, request: bytes, reply: bytes) -> tuple[Sequence[Any], States]:
        """Returns the states of all environments, and the first states of those that have restarted."""

    @abstractmethod
    def ending(self, state: Any) -> tuple[bool, bool]:
        """Whether the agent is done, and whether by a timeout."""

    @abstractmethod
    def leaf(self, point: Any, part: Part) -> Any: ...

    @abstractmethod
    def write(self, point: Any, part: Part, value: Any) -> None: ...


class First(Generation):
    """The protocol of Schola 1."""

    wire = first
    steps_finished_agents = True
    closing = first.TrainingStateUpdate(status="CLOSED").SerializeToString()
    _frames = 0

    def _define(self, agent: Any) -> Definition:
        observations = self._parts(agent.obs_space, agent.normalize_obs)
        return Definition(
            agent.name, tuple(observations), tuple(self._parts(agent.action_space, rescaled=False))
        )

    def _parts(self, space: Any, rescaled: bool) -> Iterator[Part]:
        if len(set(space.labels)) != len(space.values):
            raise ValueError("a space's parts do not each have a label of their own")
        for position, (label, part) in enumerate(zip(space.labels, space.values, strict=True)):
            field, leaf = _leaf_space(label, part)
            yield Part(
                label,
                (position,),
                field,
                spaces.Box(0, 1, leaf.shape) if rescaled and field == "box_point" else leaf,
            )

    def reset(self, settings: Sequence[dict[str, Any]]) -> States:
        request = first.TrainingStateUpdate(
            updates={index: {"reset": setting} for index, setting in enumerate(settings)}
        )
        states = parsed(
            first.TrainingState, self._call(UPDATE, request.SerializeToString())
        ).environment_states
        self._frames += 1
        initial = self._initial()
        if not self._has_finished(states):
            return initial
        # The engine then resets once more and queues that too, except on its very first frame.
        return self.reset(settings) if self._frames == 1 else {**initial, **self._initial()}

    def new_step(self) -> tuple[Any, Callable[[int, Any], Any]]:
        request = first.TrainingStateUpdate()
        steps = [request.updates[index].step.updates for index in range(len(self.environments))]
        return request, lambda environment, agent: steps[environment][agent].actions

    def finish_step(self, request: bytes, reply: bytes) -> tuple[Sequence[Any], States]:
        for _ in range(MAX_EMPTY_REPLIES):
            states = parsed(first.TrainingState, reply).environment_states
            if any(state.agent_states for state in states):
                # The engine queues one item however many finished. Taking one too many would hang.
                return states, self._initial() if self._has_finished(states) else {}
            reply = self._call(UPDATE, request)
        raise ValueError(f"{MAX_EMPTY_REPLIES:,} replies in a row had no agents")

    def ending(self, state: Any) -> tuple[bool, bool]:
        return state.status != RUNNING, state.status == TRUNCATED

    def leaf(self, point: Any, part: Part) -> Any:
        return point.values[part.path[0]]

    def write(self, point: Any, part: Part, value: Any) -> None:
        getattr(point.values.add(), part.field).values.extend(value)

    def _has_finished(self, states: Sequence[Any]) -> bool:
        agents = [environment.agent_states.values() for environment in states]
        return any(agents) and any(all(agent.status != RUNNING for agent in together) for together in agents)

    def _initial(self) -> States:
        return dict(parsed(first.InitialTrainingState, self._call(INITIAL, b"")).environment_states)


class Second(Generation):
    """The protocol of Schola 2."""

    wire = second
    steps_finished_agents = False
    closing = second.StateUpdate(status="CLOSED").SerializeToString()

    def _define(self, agent: Any) -> Definition:
        observations = self._parts(agent.obs_space, "obs")
        actions = self._parts(agent.action_space, "action")
        return Definition(agent.agent_type, tuple(observations), tuple(actions))

    def _parts(self, space: Any, lone_name: str, path: tuple[str, ...] = ()) -> Iterator[Part]:
        if space.WhichOneof("kind") == "dict_space":
            for key in sorted(space.dict_space.spaces):
                yield from self._parts(space.dict_space.spaces[key], lone_name, (*path, key))
        else:
            name = SEPARATOR.join(path) or lone_name
            yield Part(name, path, *_leaf_space(name, space))

    def reset(self, settings: Sequence[dict[str, Any]]) -> States:
        request = second.StateUpdate(reset={"environments": dict(enumerate(settings))})
        return parsed(
            second.State, self._call(UPDATE, request.SerializeToString())
        ).initial_state.environment_states

    def new_step(self) -> tuple[Any, Callable[[int, Any], Any]]:
        request = second.StateUpdate()
        steps = [request.step.environments.add().updates for _ in self.environments]
        return request, lambda environment, agent: steps[environment][agent]

    def finish_step(self, request: bytes, reply: bytes) -> tuple[Sequence[Any], States]:
        state = parsed(second.State, reply)
        return state.training_state.environment_states, state.initial_state.environment_states

    def ending(self, state: Any) -> tuple[bool, bool]:
        return state.terminated or state.truncated, not state.terminated

    def leaf(self, point: Any, part: Part) -> Any:
        for key in part.path:
            point = point.dict_point.values[key]
        return point

    def write(self, point: Any, part: Part, value: Any) -> None:
        leaf = getattr(self.leaf(point, part), part.field)
        if part.field == "discrete_point":
            leaf.value = value[0]  # Setting even 0 marks the point as present.
        else:
            leaf.values.extend(value)
        if part.field == "box_point":
            leaf.shape.extend(part.space.shape)


def generation_of(definition: bytes, call: Call) -> Generation:
    """Picks the protocol's generation.

    No version is ever exchanged, but the type of an agent's id gives it away.
    """
    agents = [
        agent
        for environment in parsed(outline.Definition, definition).environments
        for agent in environment.agents
    ]
    if not agents:
        raise ValueError("there is no agent. The level needs an environment with at least one")
    return (First if agents[0].startswith(_NUMERIC_ID) else Second)(definition, call)


def _leaf_space(name: str, space: Any) -> tuple[str, Any]:
    """Reads a leaf of a Schola space. Returns the field that holds its points, and its Gymnasium space."""
    if (space_type := space.WhichOneof("kind")) is None:
        raise ValueError(f"{name!r} has a type of space that this trainer does not know, such as text")
    given = getattr(space, space_type)
    field = space_type.replace("_space", "_point")
    if space_type == "box_space":
        shape = checked_shape(given.shape_dimensions or [len(given.dimensions)])
        if prod(shape) != len(given.dimensions):
            raise ValueError(f"{name!r} has the shape {shape}, but {len(given.dimensions)} bounds")
        low, high = np.array([(bounds.low, bounds.high) for bounds in given.dimensions], np.float32).T
        return field, spaces.Box(low.reshape(shape), high.reshape(shape))
    binary = "binary" in space_type
    counts = np.atleast_1d(given.shape if binary else given.high).tolist()
    if min(counts, default=0) < 1:
        raise ValueError(f"{name!r} has no options")
    checked_shape([sum(counts)])
    if binary:
        return field, spaces.MultiBinary(counts[0])
    if space_type == "discrete_space" and len(counts) == 1:
        return field, spaces.Discrete(counts[0])
    return field, spaces.MultiDiscrete(counts)
