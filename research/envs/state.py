"""Saves and restores the wrappers of a stack, and hands on what they have learned.

A state goes by its wrapper's label in the config, so that classes may be renamed.
"""

from collections.abc import Iterator
from contextlib import contextmanager
from copy import deepcopy
from itertools import takewhile
from typing import Any

import numpy as np
from gymnasium.vector import VectorEnv, VectorWrapper

from research.core.contract import UNLABELLED, State, Stateful, Wrapper, wrappers_of
from research.core.errors import UserError


def label_layers(label: str, outer: VectorEnv, inner: VectorEnv) -> None:
    """Names the wrappers that one member of the config has put around `inner`. Most put one."""
    for depth, wrapper in enumerate(takewhile(lambda layer: layer is not inner, wrappers_of(outer))):
        vars(wrapper)["state_label"] = f"{label}/{depth}" if depth else label


def label_of(wrapper: VectorWrapper) -> str:
    return vars(wrapper)["state_label"]


def wrapper_states(stack: VectorEnv) -> State:
    states = {label: wrapper.get_state() for label, wrapper in _stateful(stack)}
    return {label: state for label, state in states.items() if state is not None}


def learned_states(stack: VectorEnv) -> State:
    """Collects the states of the wrappers that a policy relies on."""
    states = {label: wrapper.get_state() for label, wrapper in _learning(stack)}
    return {label: state for label, state in states.items() if state is not None}


def set_wrapper_states(stack: VectorEnv, states: State) -> None:
    wanting = [(label, wrapper) for label, wrapper in _stateful(stack) if wrapper.get_state() is not None]
    for label, wrapper, state in _matched(wanting, states):
        with _required(label, state):
            wrapper.set_state(state)


def load_learned(stack: VectorEnv, states: State, *, in_play: bool = False) -> None:
    """Gives another stack's wrappers what a policy relies on, such as a normaliser's statistics.

    A stack that is `in_play` keeps what it holds for each of its slots.
    """
    for label, wrapper, state in _matched(_learning(stack), states):
        _load(label, wrapper, state, stack.num_envs, in_play)


def load_learned_where_saved(stack: VectorEnv, states: State) -> list[str]:
    """Loads learned states from another run, which may have had other wrappers.

    Returns the labels that got nothing.
    """
    unserved = []
    for label, wrapper, state in _matched(_learning(stack), states):
        try:
            _load(label, wrapper, state, stack.num_envs, in_play=False)
        except MissingStateError:
            unserved.append(label)
    return unserved


class MissingStateError(UserError):
    """A checkpoint lacks the state of one of the config's wrappers."""

    def __init__(self, label: str) -> None:
        super().__init__(
            f"The checkpoint lacks the state of wrappers.{label}, which the policy was not trained with as "
            "it is now. Put the wrapper back as it was, or train a new run."
        )


def _stateful(stack: VectorEnv) -> list[tuple[str, Stateful]]:
    """Lists the wrappers that have a state, with their labels, innermost first."""
    layers = reversed(list(wrappers_of(stack)))
    return [(label_of(layer), layer) for layer in layers if _has_state(layer)]


def _has_state(layer: VectorEnv) -> bool:
    if isinstance(layer, Wrapper):
        return type(layer).get_state is not Wrapper.get_state
    return isinstance(layer, Stateful)


def _learning(stack: VectorEnv) -> list[tuple[str, Stateful]]:
    return [
        (label, layer) for label, layer in _stateful(stack) if not isinstance(layer, Wrapper) or layer.learns
    ]


def _load(label: str, wrapper: Stateful, saved: Any, n_slots: int, in_play: bool) -> None:
    # A copy, so that a wrapper which goes on learning cannot reach the one that it follows.
    state = _fitted(deepcopy(saved), wrapper.get_state(), n_slots, in_play)
    with _required(label, state):
        if isinstance(wrapper, Wrapper):
            wrapper.load_learned(state)
        else:
            wrapper.set_state(state)


def _matched(wanting: list[tuple[str, Stateful]], states: State) -> Iterator[tuple[str, Stateful, Any]]:
    """Pairs each wrapper with its saved state, or with None."""
    unlabelled = iter(states.get(UNLABELLED, ()))
    for label, wrapper in wanting:
        yield label, wrapper, states[label] if label in states else next(unlabelled, None)


@contextmanager
def _required(label: str, state: Any) -> Iterator[None]:
    """Refuses a state that is absent, or that lacks a key which its wrapper asks for."""
    if state is None:
        raise MissingStateError(label)
    try:
        yield
    except KeyError as error:
        raise MissingStateError(label) from error


def _fitted(saved: Any, present: Any, n_slots: int, keep_present_rows: bool) -> Any:
    """Fits a state from another number of slots. An array with a row for each is cut or repeated."""

    def fit(theirs: Any, ours: Any) -> Any:
        both_are_rows = all(isinstance(rows, np.ndarray) and rows.ndim for rows in (theirs, ours))
        if not both_are_rows or len(ours) != n_slots or theirs.shape[1:] != ours.shape[1:] or not len(theirs):
            return theirs
        return ours if keep_present_rows else theirs[np.arange(n_slots) % len(theirs)]

    if isinstance(saved, dict) and isinstance(present, dict):
        return {key: fit(value, present.get(key)) for key, value in saved.items()}
    return fit(saved, present)
