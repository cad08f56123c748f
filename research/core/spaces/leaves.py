"""The leaves of a space: what is left when all its `Dict` and `Tuple` spaces are taken apart."""

from collections.abc import Mapping
from typing import Any, TypeAlias

import numpy as np
from gymnasium import spaces

from research.core.errors import UserError
from research.core.rows import Array

# The keys and positions that lead to a leaf. A space without parts is its own leaf, at `()`.
Place: TypeAlias = tuple[Any, ...]
# For each leaf, an array with a row for each slot.
LeafRows: TypeAlias = dict[Place, Array]

CHOICES = (spaces.Discrete, spaces.MultiDiscrete)
ARRAYS = (spaces.Box, spaces.MultiBinary, *CHOICES)
NESTED = (spaces.Dict, spaces.Tuple)


class MisfitError(UserError):
    """A value does not have the form of its space. The message is a clause, for the catcher to complete."""


def leaves_of(space: spaces.Space) -> dict[Place, Any]:
    if not isinstance(space, NESTED):
        return {(): space}
    parts = space.items() if isinstance(space, spaces.Dict) else enumerate(space)
    return {(key, *place): leaf for key, part in parts for place, leaf in leaves_of(part).items()}


def assembled(space: spaces.Space, values: Mapping[Place, Any], place: Place = ()) -> Any:
    """Puts the leaves' values into the dicts and tuples that `space` has."""
    if isinstance(space, spaces.Dict):
        return {key: assembled(part, values, (*place, key)) for key, part in space.items()}
    if isinstance(space, spaces.Tuple):
        return tuple(assembled(part, values, (*place, index)) for index, part in enumerate(space))
    return values[place]


def taken_apart(space: spaces.Space, value: Any, what: str, place: Place = ()) -> dict[Place, Any]:
    """Takes a nested value apart into its leaves. `what` names the whole value in a message."""
    if not isinstance(space, NESTED):
        return {place: value}
    parts: list[tuple[Any, spaces.Space, Any]]
    if isinstance(space, spaces.Dict):
        if not isinstance(value, Mapping):
            raise MisfitError(f"{label_of(what, place)} is {description_of(value)}, not a dict")
        # A run records as text the keys that JSON has no form for.
        by_text = {str(key): part for key, part in value.items()}
        if missing := [key for key in space if str(key) not in by_text]:
            raise MisfitError(f"{label_of(what, place)} lacks the key {missing[0]!r}")
        parts = [(key, part, by_text[str(key)]) for key, part in space.items()]
    else:
        is_sequence = isinstance(value, tuple | list) or (isinstance(value, np.ndarray) and value.ndim)
        if not is_sequence or len(value) != len(space):
            raise MisfitError(
                f"{label_of(what, place)} is {description_of(value)}, not a tuple of {len(space)}"
            )
        parts = [(index, part, value[index]) for index, part in enumerate(space)]
    found: dict[Place, Any] = {}
    for key, part, inner in parts:
        found |= taken_apart(part, inner, what, (*place, key))
    return found


def numbers_of(value: Any, label: str) -> Array:
    try:
        values = np.asarray(value)
    except ValueError:
        raise MisfitError(f"{label} has rows of different lengths") from None
    if values.dtype.kind not in "biuf":
        raise MisfitError(f"{label} is {description_of(value)}, not numbers")
    return values


def sizes_of(leaf: Any) -> Array:
    """How many options each choice of a leaf has, in one row."""
    if isinstance(leaf, spaces.MultiBinary):
        return np.full(leaf.shape, 2).ravel()
    return np.ravel(leaf.n if isinstance(leaf, spaces.Discrete) else leaf.nvec).astype(np.int64)


def starts_of(leaf: Any) -> Array:
    """The first option of each choice of a leaf, in one row."""
    if isinstance(leaf, spaces.MultiBinary):
        return np.zeros(leaf.shape, np.int64).ravel()
    return np.ravel(leaf.start).astype(np.int64)


def indices_of(rows: Array, leaf: Any, label: str) -> Array:
    """Counts a leaf's choices from 0, with a column for each."""
    values = rows.reshape(len(rows), -1)
    indices = values - starts_of(leaf)
    legal = (indices >= 0) & (indices < sizes_of(leaf))
    if indices.dtype.kind == "f":
        legal &= indices == np.rint(indices)
    if not legal.all():
        raise MisfitError(f"{label} holds {values[~legal][0]}, which is not in {brief(leaf)}")
    return indices.astype(np.int64, copy=False)


def best_indices(scores: Array, leaf: Any) -> Array:
    """Returns the option with the highest score, for each of a leaf's choices."""
    branches = np.split(scores, np.cumsum(sizes_of(leaf))[:-1], axis=1)
    return np.column_stack([branch.argmax(axis=1) for branch in branches])


def one_hot(indices: Array, leaf: Any) -> Array:
    sizes = sizes_of(leaf)
    flags = np.zeros((len(indices), sizes.sum()), bool)
    flags[np.arange(len(indices))[:, None], sizes.cumsum() - sizes + indices] = True
    return flags


def chosen(indices: Array, leaf: Any) -> Array:
    """Turns indices from 0 into a leaf's values, with its shape and dtype."""
    values = indices.astype(np.int64).reshape(len(indices), -1) + starts_of(leaf)
    return values.astype(leaf.dtype).reshape(len(indices), *leaf.shape)


def label_of(what: str, place: Place) -> str:
    return what + "".join([f"[{key!r}]" for key in place])


def description_of(value: Any) -> str:
    if isinstance(value, np.ndarray):
        return f"an array of {value.dtype} with the shape {value.shape}"
    if isinstance(value, tuple | list):
        return f"a {type(value).__name__} of {len(value)}"
    return "None" if value is None else f"of the type {type(value).__name__}"


def brief(space: spaces.Space) -> str:
    """Describes a space on one line."""
    if isinstance(space, spaces.Dict):
        return f"{{{', '.join(f'{key}: {brief(part)}' for key, part in space.items())}}}"
    if isinstance(space, spaces.Tuple):
        return f"({', '.join(map(brief, space))})"
    if isinstance(space, spaces.Box) and space.low.size:
        return f"Box({space.low.min():g}, {space.high.max():g}, {space.shape}, {space.dtype})"
    text = " ".join(str(space).split())
    hides_dtype = isinstance(space, CHOICES) and space.dtype != np.int64 and "dtype" not in text
    return f"{text} of {space.dtype}" if hides_dtype else text
