"""The one environment contract: a Gymnasium `VectorEnv` whose slots are reset by mask, never by itself.

docs/architecture.md states the rules. This module holds what backends and wrappers need to follow them.
"""

from collections.abc import Callable, Iterator, Sequence
from typing import Any, TypeAlias

import numpy as np
from gymnasium import spaces
from gymnasium.vector import VectorEnv, VectorWrapper
from gymnasium.vector.utils import batch_space
from numpy.typing import NDArray

from research.errors import RunError

Array: TypeAlias = NDArray[Any]
Observations: TypeAlias = Any  # An array with one row for each slot, or a dict of such arrays.
Info: TypeAlias = dict[str, Any]
State: TypeAlias = dict[str, Any]  # Nested dicts and lists of arrays and JSON values.
ResetResult: TypeAlias = tuple[Observations, Info]
StepResult: TypeAlias = tuple[Observations, Array, Array, Array, Info]
# Chooses actions for some slots, from their observations, their masks or None, their indices, and which of
# them begin an episode.
Actor: TypeAlias = Callable[[Observations, Array | None, Array, Array], Array]
WHOLE = ""  # The key of an observation that is one array.


def _batched_on_request(single: str) -> Any:
    # A batched space's bounds take several times the memory of an observation, and few callers want them.
    return property(lambda env: batch_space(getattr(env, single), env.num_envs))


class Wrapper(VectorWrapper):
    """The base of the built-in wrappers."""

    observation_space = _batched_on_request("single_observation_space")
    action_space = _batched_on_request("single_action_space")


class Batch(VectorEnv):
    """The bottom of a stack: what a backend yields."""

    observation_space = _batched_on_request("single_observation_space")
    action_space = _batched_on_request("single_action_space")
    # The attributes that hold one row for each slot. Together they are the batch's whole state.
    slot_arrays: tuple[str, ...] = ()

    def render_slot(self, slot: int) -> Array | None:
        """An RGB picture of one slot, or None if the game cannot be drawn."""
        return None

    def get_state(self) -> State | None:
        """Everything needed to continue the episodes in progress, or None if that cannot be had."""
        return {name: getattr(self, name).copy() for name in self.slot_arrays} or None

    def set_state(self, state: State) -> None:
        for name in self.slot_arrays:
            getattr(self, name)[...] = state[name]

    def take_statistics(self) -> dict[str, float]:
        """What the game has reported about itself, rather than about an episode, since the last call."""
        return {}

    def get_slots(self, name: str, slots: Sequence[int]) -> list[Any]:
        value = getattr(self, name)
        return list(value[list(slots)]) if name in self.slot_arrays else [value] * len(slots)

    def set_slots(self, name: str, value: Any, slots: Sequence[int]) -> None:
        if name in self.slot_arrays:
            getattr(self, name)[list(slots)] = value
        else:
            set_shared(self, name, value, slots)

    def call_slots(self, name: str, slots: Sequence[int], *args: Any, **kwargs: Any) -> list[Any]:
        if name == "render":
            return [self.render_slot(slot) for slot in slots]
        return call_shared(self, name, slots, *args, **kwargs)

    def slots_wrapped(self, wrapper_class: type, slots: Sequence[int]) -> list[bool]:
        return [False] * len(slots)


def set_shared(layer: VectorEnv, name: str, value: Any, slots: Sequence[int]) -> None:
    require_all_slots(layer, name, slots)
    setattr(layer, name, value)


def call_shared(layer: VectorEnv, name: str, slots: Sequence[int], *args: Any, **kwargs: Any) -> list[Any]:
    method = getattr(layer, name)
    require_all_slots(layer, name, slots)
    return [method(*args, **kwargs)] * len(slots)


def require_all_slots(layer: VectorEnv, name: str, slots: Sequence[int]) -> None:
    if len(set(slots)) < layer.num_envs:
        raise ValueError(f"{type(layer).__name__}.{name} is shared by all slots. Leave out the indices.")


def batch_of(env: VectorEnv) -> Batch:
    batch = env.unwrapped
    assert isinstance(batch, Batch)
    return batch


def wrappers_of(env: VectorEnv) -> Iterator[VectorWrapper]:
    """The wrappers of a stack, outermost first."""
    while isinstance(env, VectorWrapper):
        yield env
        env = env.env


def slot_seeds(seed: int | None, n_slots: int) -> list[int]:
    """One seed for each slot. Under `seed + i`, seeds 0 and 1 would share all streams but one."""
    return [int(child.generate_state(1)[0]) for child in np.random.SeedSequence(seed).spawn(n_slots)]


def reset_slots(options: Info | None, n_slots: int) -> Array:
    """The indices of the slots that a reset with these options restarts."""
    if options is None or "reset_mask" not in options:
        return np.arange(n_slots)
    mask = np.asarray(options["reset_mask"])
    if mask.shape != (n_slots,) or mask.dtype != bool:
        raise ValueError(f"reset_mask must hold {n_slots} booleans, not {mask.dtype} of shape {mask.shape}.")
    return mask.nonzero()[0]


def task_options(options: Info | None) -> Info:
    """The reset options that are meant for the game."""
    return {name: np.asarray(rows) for name, rows in columns(options or {}).items() if name != "reset_mask"}


def active_slots(info: Info, slots: Array) -> Array:
    """Those of `slots` that made a transition in this step, or began an episode in this reset."""
    return slots[info["active"][slots]] if "active" in info else slots


def parts_of(value: Any) -> dict[str, Any]:
    """The arrays of an observation, or the parts of its space, by key."""
    return dict(value) if isinstance(value, dict | spaces.Dict) else {WHOLE: value}


def copy_rows(observations: Observations) -> Observations:
    if isinstance(observations, dict):
        return {key: rows.copy() for key, rows in observations.items()}
    return observations.copy()


def take_rows(observations: Observations, slots: Any) -> Observations:
    if isinstance(observations, dict):
        return {key: rows[slots] for key, rows in observations.items()}
    return observations[slots]


def split_rows(observations: Observations) -> list[Observations]:
    if isinstance(observations, dict):
        return [dict(zip(observations, row, strict=True)) for row in zip(*observations.values(), strict=True)]
    return list(observations)


def put_rows(observations: Observations, slots: Array | int | slice, rows: Observations) -> None:
    if isinstance(observations, dict):
        for key, part in observations.items():
            part[slots] = rows[key]
    else:
        observations[slots] = rows


def require_finite(values: Observations, what: str) -> None:
    for rows in values.values() if isinstance(values, dict) else [values]:
        if rows.dtype.kind == "f" and not np.isfinite(rows).all():
            raise RunError(f"The environment gave a NaN or an infinite {what}.")


def columns(table: Info) -> dict[str, Array]:
    """The arrays of a batched info dict, without the `_name` masks that Gymnasium adds."""
    return {name: values for name, values in table.items() if not name.startswith("_")}
