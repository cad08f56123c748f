"""Converts the actions that SB3 gives into those that a game takes."""

from collections.abc import Mapping
from itertools import accumulate, pairwise
from math import prod
from typing import Any

import numpy as np
from gymnasium import spaces

from research.core.errors import UserError
from research.core.masks import as_mask
from research.core.rows import Array
from research.core.spaces.leaves import (
    ARRAYS,
    LeafRows,
    MisfitError,
    Place,
    assembled,
    best_indices,
    brief,
    chosen,
    indices_of,
    label_of,
    leaves_of,
    numbers_of,
    one_hot,
    sizes_of,
    taken_apart,
)
from research.core.spaces.special import mixed_box

# Up to here, a float64 holds every whole number.
_LARGEST_WHOLE = 2.0**53


class ActionConversion:
    """Converts a policy's actions for the game, and back.

    The policy's choices lie in one row and count from 0. Its numbers are floats, rounded where need be. A mix
    of the two becomes a `Box`, in which a choice has a score for each option. The highest is taken.
    """

    def __init__(self, game_space: spaces.Space) -> None:
        self.game_space = game_space
        self.leaves = leaves_of(game_space)
        if not self.leaves or not all(isinstance(leaf, ARRAYS) for leaf in self.leaves.values()):
            raise UserError(
                f"The actions in {brief(game_space)} are neither choices nor numbers. "
                "Wrap the game so that they are, as env.wrappers can."
            )
        self.is_continuous = any(isinstance(leaf, spaces.Box) for leaf in self.leaves.values())
        self.space: Any = self._numbers() if self.is_continuous else self._choices()
        ends = accumulate(map(self._width, self.leaves.values()), initial=0)
        # Where each leaf lies in the policy's action, once that is one row.
        self.columns = {place: slice(*span) for place, span in zip(self.leaves, pairwise(ends), strict=True)}
        self.is_plain = self.space is game_space and _is_legal_as_given(game_space)

    def of_one(self, action: Any) -> Any:
        return self.of_each(np.asarray(action)[None])[0]

    def of_batch(self, actions: Array) -> Any:
        """Converts a batch into Gymnasium's form: that of one action, with a row for each in every leaf."""
        return assembled(self.game_space, self.leaf_rows(actions))

    def of_any(self, actions: Array) -> Any:
        """Converts one action or a batch, as `predict` gives them."""
        return self.of_one(actions) if np.shape(actions) == self.space.shape else self.of_batch(actions)

    def of_each(self, actions: Array) -> list[Any]:
        """Converts a batch into a list of actions as the game's space samples them.

        A scalar `Box` gets an array without axes.
        """
        each: list[dict[Place, Any]] = [{} for _ in actions]
        for place, rows in self.leaf_rows(actions).items():
            is_number = isinstance(self.leaves[place], spaces.Discrete)
            for row, leaves in enumerate(each):
                leaves[place] = rows[row] if is_number else rows[row, ...]
        return [assembled(self.game_space, leaves) for leaves in each]

    def leaf_rows(self, actions: Array) -> LeafRows:
        flat = actions.reshape(len(actions), -1)
        rows = {}
        for place, leaf in self.leaves.items():
            values = flat[:, self.columns[place]]
            if isinstance(leaf, spaces.Box):
                values = values if leaf.dtype.kind == "f" else np.rint(values)
                rows[place] = values.clip(*bounds_of(leaf)).astype(leaf.dtype).reshape(len(flat), *leaf.shape)
            else:
                rows[place] = chosen(best_indices(values, leaf) if self.is_continuous else values, leaf)
        return rows

    def restored(self, actions: Any, count: int) -> Array:
        """Turns a batch of `count` of the game's actions back into the policy's."""
        columns = []
        for place, value in taken_apart(self.game_space, actions, "the action").items():
            leaf = self.leaves[place]
            label = label_of("the action", place)
            rows = numbers_of(value, label)
            shape = (count, *leaf.shape)
            if rows.shape != shape:
                raise MisfitError(f"{label} has the shape {rows.shape}, not {shape}")
            if isinstance(leaf, spaces.Box):
                columns.append(_within(rows.reshape(count, -1), leaf, label))
            else:
                indices = indices_of(rows, leaf, label)
                columns.append(one_hot(indices, leaf) if self.is_continuous else indices)
        return np.hstack(columns).astype(self.space.dtype).reshape(count, *self.space.shape)

    def mask(self, given: Any) -> Array:
        """Makes one slot's mask from one row of flags, or from rows that are nested as the actions are."""
        if not self.is_plain:
            given = _flags(given, self.game_space)
        return as_mask(given, self.space)

    def _width(self, leaf: Any) -> int:
        is_scored = self.is_continuous and not isinstance(leaf, spaces.Box)
        return int(sizes_of(leaf).sum()) if is_scored else prod(leaf.shape)

    def _choices(self) -> spaces.Space:
        first, *rest = self.leaves.values()
        space: spaces.Space
        if isinstance(first, spaces.Discrete) and not rest:
            space = spaces.Discrete(int(first.n))
        elif isinstance(first, spaces.MultiBinary) and not rest:
            space = spaces.MultiBinary(prod(first.shape))
        else:
            space = spaces.MultiDiscrete(np.concatenate([sizes_of(leaf) for leaf in self.leaves.values()]))
        game = self.game_space
        return game if (space.shape, space.dtype) == (game.shape, game.dtype) and space == game else space

    def _numbers(self) -> spaces.Space:
        game = self.game_space
        if isinstance(game, spaces.Box) and game.shape and game.dtype in (np.float32, np.float64):
            return game
        low, high = np.hstack([self._range(leaf) for leaf in self.leaves.values()]).astype(np.float32)
        sizes = [
            prod(leaf.shape) if isinstance(leaf, spaces.Box) else sizes_of(leaf).tolist()
            for leaf in self.leaves.values()
        ]
        return mixed_box(low, high, sizes)

    def _range(self, leaf: Any) -> Array:
        """The policy's lower and upper bounds for a leaf, as two rows."""
        if not isinstance(leaf, spaces.Box):
            return np.outer([-1, 1], np.ones(self._width(leaf)))
        low, high = bounds_of(leaf)
        # Every whole number gets a stretch of the same length, also the first and the last.
        margin = 0 if leaf.dtype.kind == "f" else 0.5
        low = np.where(leaf.bounded_below.ravel(), low - margin, -np.inf)
        high = np.where(leaf.bounded_above.ravel(), high + margin, np.inf)
        return np.stack([low, high])


def bounds_of(box: spaces.Box) -> tuple[Array, Array]:
    """Returns a box's lower and upper bounds, each as a row of float64s that its dtype holds exactly."""
    low, high = box.low.ravel().astype(np.float64), box.high.ravel().astype(np.float64)
    if box.low.dtype.kind == "f":
        return low, high
    return np.maximum(low, -_LARGEST_WHOLE), np.minimum(high, _LARGEST_WHOLE)


def _is_legal_as_given(space: spaces.Space) -> bool:
    """Tells whether SB3's actions can reach the game unchanged.

    SB3 gives flags as floats, and its stretching of [-1, 1] may round to just past the upper bound.
    """
    if isinstance(space, spaces.Box):
        return not space.is_bounded() or not (space.high - space.low + space.low > space.high).any()
    return not isinstance(space, spaces.MultiBinary)


def _within(values: Array, box: spaces.Box, label: str) -> Array:
    low, high = bounds_of(box)
    held = values.astype(box.dtype) if box.low.dtype.kind == "f" else np.rint(values.astype(np.float64))
    legal = (low <= held) & (held <= high) & ((held == values) | (box.low.dtype.kind == "f"))
    if not legal.all():
        raise MisfitError(f"{label} holds {values[~legal][0]}, which is not in {brief(box)}")
    return values


def _with_choices(space: spaces.Dict) -> set[Any]:
    return {place[0] for place, leaf in leaves_of(space).items() if not isinstance(leaf, spaces.Box)}


def _flags(given: Any, space: spaces.Space | None) -> Array:
    """Flattens a nested mask. A part that is only numbers has None for its mask, or is left out."""
    if given is None:
        return np.zeros(0)
    if isinstance(given, Mapping):
        if not isinstance(space, spaces.Dict) or not _with_choices(space) <= given.keys() <= space.keys():
            raise UserError(f"An action mask has the keys {list(given)}, which are not those of the actions.")
        return np.concatenate([_flags(given.get(key), part) for key, part in space.items()])
    if not isinstance(given, tuple | list) or not given:
        return np.ravel(given)
    if isinstance(space, spaces.Tuple) and len(space) == len(given):
        return np.concatenate(list(map(_flags, given, space)))
    return np.concatenate([_flags(branch, None) for branch in given])
