"""Saves and restores a stack. A wrapper takes part by having `get_state` and `set_state`."""

from collections.abc import Iterator
from typing import Any

from gymnasium.vector import VectorEnv

from research.contract import State, batch_of, wrappers_of


def wrapper_states(stack: VectorEnv) -> State:
    return {key: wrapper.get_state() for key, wrapper in _keyed(stack) if hasattr(wrapper, "get_state")}


def learned_states(stack: VectorEnv) -> State:
    """The part of those that `adopt_learned` takes."""
    return {key: wrapper.get_state() for key, wrapper in _keyed(stack) if hasattr(wrapper, "adopt")}


def set_stack_state(stack: VectorEnv, backend: State | None, wrappers: State) -> None:
    if backend is not None:
        batch_of(stack).set_state(backend)
    for key, wrapper in _keyed(stack):
        if key in wrappers:
            wrapper.set_state(wrappers[key])


def adopt_learned(stack: VectorEnv, states: State, *, frozen: bool) -> None:
    """Gives another stack's wrappers what a policy relies on, such as a normaliser's statistics."""
    for key, wrapper in _keyed(stack):
        if hasattr(wrapper, "adopt") and key in states:
            wrapper.adopt(states[key], frozen)


def _keyed(stack: VectorEnv) -> Iterator[tuple[str, Any]]:
    """Names each wrapper by its class and its rank among those of that class, from the inside."""
    seen: list[str] = []
    for wrapper in reversed(list(wrappers_of(stack))):
        name = type(wrapper).__name__
        yield f"{name}.{seen.count(name)}", wrapper
        seen.append(name)
