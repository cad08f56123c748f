"""Converts a game's observations into the array, or the flat dict of arrays, that SB3 takes."""

from collections.abc import Mapping
from contextlib import suppress
from itertools import accumulate, pairwise
from typing import Any

import numpy as np
from gymnasium import spaces

from research.core.errors import UserError
from research.core.rows import WHOLE, Array, Observations, parts_of, take_rows
from research.core.spaces.leaves import (
    ARRAYS,
    CHOICES,
    LeafRows,
    MisfitError,
    Place,
    assembled,
    best_indices,
    brief,
    chosen,
    description_of,
    indices_of,
    label_of,
    leaves_of,
    numbers_of,
    one_hot,
    sizes_of,
    taken_apart,
)

_WHAT = "the observation"


class ObservationConversion:
    """Converts a game's observations for the policy, and back.

    An array or a flat dict keeps its form, with choices in one row from 0 and a scalar in a row of one.
    Anything else becomes the one row that `gymnasium.spaces.flatten` gives, in which choices are one-hot.
    """

    def __init__(self, game_space: spaces.Space) -> None:
        self.game_space = game_space
        declared = leaves_of(game_space)
        if not declared or not all(map(_has_fixed_size, declared.values())):
            raise UserError(
                f"The observations in {brief(game_space)} have no fixed size that a network could take. "
                "Give arrays, or wrap the game so that it does, as env.wrappers can."
            )
        # `Text` and `OneOf` are no arrays. They count as the ones that Gymnasium flattens them to.
        self.encoded = {place: leaf for place, leaf in declared.items() if not isinstance(leaf, ARRAYS)}
        flattened = {place: spaces.flatten_space(leaf) for place, leaf in self.encoded.items()}
        self.leaves: dict[Place, Any] = declared | flattened
        self.flattens = _needs_flattening(game_space)
        self.space: Any = spaces.flatten_space(game_space) if self.flattens else _in_rows(game_space)
        self.is_plain = self.space is game_space
        self._labels = {place: label_of(_WHAT, place) for place in declared}
        ends = accumulate(map(spaces.flatdim, self.leaves.values()), initial=0)
        # Where each leaf lies in a flattened row.
        self._columns = {place: slice(*span) for place, span in zip(self.leaves, pairwise(ends), strict=True)}

    def of_one(self, observation: Any) -> Observations:
        if not self.flattens:
            return take_rows(self.converted(self._one(observation)), 0)
        # Every step of a single environment comes here, and a batch of one would take twice as long.
        row = np.zeros(self.space.shape, self.space.dtype)
        for place, value in taken_apart(self.game_space, observation, _WHAT).items():
            leaf = self.leaves[place]
            part = row[self._columns[place]]
            is_index = isinstance(leaf, spaces.Discrete) and isinstance(value, int | np.integer)
            if is_index and 0 <= (index := int(value) - int(leaf.start)) < len(part):
                part[index] = 1
            else:
                part[:] = self._leaf_converted(place, self._one_row(place, value))[0]
        return row

    def of_batch(self, observations: Any) -> Observations:
        """Converts a batch in Gymnasium's form: that of one observation, with rows in every leaf."""
        return self.converted(self._batch(observations))

    def require_form(self, observation: Any) -> None:
        self._one(observation)

    def read(self, given: Any) -> tuple[LeafRows, int | None]:
        """Takes one observation, a batch or a list apart into leaves.

        Also returns their number, or None for one.
        """
        with suppress(MisfitError):
            return self._one(given), None
        if self.game_space.shape is None and isinstance(given, list | np.ndarray) and len(given):
            each = [self._one(observation) for observation in given]
            rows = {place: np.concatenate([one[place] for one in each]) for place in self.leaves}
        else:
            rows = self._batch(given)
        return rows, len(next(iter(rows.values())))

    def converted(self, rows: LeafRows) -> Observations:
        parts = {place: self._leaf_converted(place, rows[place]) for place in self.leaves}
        if self.flattens:
            return np.concatenate(list(parts.values()), axis=1, dtype=self.space.dtype)
        shaped = {
            key: values.reshape(len(values), *part.shape)
            for (key, part), values in zip(parts_of(self.space).items(), parts.values(), strict=True)
        }
        return shaped.get(WHOLE, shaped)

    def restored(self, observations: Observations) -> Any:
        """Turns a converted batch back into the game's."""
        return assembled(self.game_space, self.leaf_rows(observations))

    def leaf_rows(self, observations: Observations) -> LeafRows:
        """Turns a converted batch back into the rows of the game's leaves."""
        if self.flattens:
            parts = [observations[:, columns] for columns in self._columns.values()]
        else:
            parts = [parts_of(observations)[key] for key in parts_of(self.space)]
        rows = {}
        for (place, leaf), values in zip(self.leaves.items(), parts, strict=True):
            if isinstance(leaf, CHOICES):
                rows[place] = chosen(best_indices(values, leaf) if self.flattens else values, leaf)
            else:
                rows[place] = values.astype(leaf.dtype).reshape(len(values), *leaf.shape)
        return rows

    def _leaf_converted(self, place: Place, rows: Array) -> Array:
        leaf = self.leaves[place]
        if not isinstance(leaf, CHOICES):
            return rows.astype(leaf.dtype).reshape(len(rows), -1)
        indices = indices_of(rows, leaf, self._labels[place])
        return one_hot(indices, leaf) if self.flattens else indices

    def _one(self, observation: Any) -> LeafRows:
        values = taken_apart(self.game_space, observation, _WHAT)
        return {place: self._one_row(place, value) for place, value in values.items()}

    def _one_row(self, place: Place, value: Any) -> Array:
        values = self._numbers(place, value)
        if values.shape != self.leaves[place].shape:
            raise self._wrong_shape(place, values)
        return values[None]

    def _batch(self, observations: Any) -> LeafRows:
        rows = {}
        for place, value in taken_apart(self.game_space, observations, _WHAT).items():
            if place in self.encoded and isinstance(value, tuple | list):
                value = [self._numbers(place, row) for row in value]
                rows[place] = numbers_of(value, self._labels[place])
            else:
                rows[place] = self._numbers(place, value)
            if not rows[place].ndim or rows[place].shape[1:] != self.leaves[place].shape:
                raise self._wrong_shape(place, rows[place])
        counts = sorted({len(values) for values in rows.values()})
        if len(counts) > 1:
            raise MisfitError(f"one part of the batch has {counts[0]} rows, and another {counts[-1]}")
        if not counts[0]:
            raise MisfitError("the batch is empty")
        return rows

    def _numbers(self, place: Place, value: Any) -> Array:
        if place in self.encoded and not isinstance(value, np.ndarray):
            leaf = self.encoded[place]
            if value not in leaf:
                raise MisfitError(
                    f"{self._labels[place]} is {description_of(value)}, and not in {brief(leaf)}"
                )
            value = spaces.flatten(leaf, value)
        return numbers_of(value, self._labels[place])

    def _wrong_shape(self, place: Place, values: Array) -> MisfitError:
        wanted = self.leaves[place].shape
        return MisfitError(f"{self._labels[place]} has the shape {values.shape}, but its space has {wanted}")


def _has_fixed_size(leaf: spaces.Space) -> bool:
    return isinstance(leaf, ARRAYS) or (
        isinstance(leaf, spaces.Text | spaces.OneOf) and leaf.is_np_flattenable
    )


def _needs_flattening(space: spaces.Space) -> bool:
    if isinstance(space, Mapping) and not all(isinstance(key, str) and key != WHOLE for key in space):
        return True
    # Counting a `Discrete` from 0 would do, but stored runs have networks for the flattened one.
    return any(
        not isinstance(part, ARRAYS) or (isinstance(part, spaces.Discrete) and part.start != 0)
        for part in parts_of(space).values()
    )


def _in_rows(space: Any) -> spaces.Space:
    """Returns the space with its choices and scalars in rows, or the same one if SB3 takes it as it is."""
    if isinstance(space, spaces.Dict):
        parts = [(key, _in_rows(part)) for key, part in space.items()]
        return space if all(part is space[key] for key, part in parts) else spaces.Dict(parts)
    if isinstance(space, spaces.Discrete):
        return space if space.dtype == np.int64 else spaces.Discrete(int(space.n))
    if isinstance(space, spaces.MultiDiscrete):
        is_plain = space.nvec.ndim == 1 and space.dtype == np.int64 and not space.start.any()
        return space if is_plain else spaces.MultiDiscrete(sizes_of(space))
    return space if space.shape else spaces.flatten_space(space)
