"""Turns actions as an engine records them into actions as a policy gives them."""

from math import prod
from typing import Any

import numpy as np
from gymnasium import spaces

from research.errors import UserError
from research.masks import branch_sizes
from research.rows import Array
from research.runs.spaces import GameSpaces
from research.special_spaces import MixedBox


def sizes_of(space: spaces.Space) -> tuple[int, list[int]]:
    """How many numbers an action has, and how many options each of its choices."""
    if isinstance(space, MixedBox):
        return int(space.is_number.sum()), branch_sizes(space)
    return (prod(space.shape), []) if isinstance(space, spaces.Box) else (0, branch_sizes(space))


def described(n_numbers: int, branches: list[int]) -> str:
    numbers = [f"{n_numbers} number(s)"] if n_numbers else []
    choices = [f"choices among {' and '.join(map(str, branches))} options"] if branches else []
    return ", and ".join(numbers + choices)


def from_parts(numbers: Array, choices: Array, space: Any) -> Array:
    """Both have a row for each step. Numbers are brought within the bounds, as the policy's are."""
    if not np.isfinite(numbers).all():
        raise ValueError("an action holds a NaN or an infinity")
    for column, n_options in zip(choices.T, sizes_of(space)[1], strict=True):
        if len(odd := column[~np.isin(column, np.arange(n_options))]):
            raise UserError(f"It has the action {odd[0]:g}, where the game takes 0 to {n_options - 1}.")
    if not isinstance(space, spaces.Box):
        return choices.astype(space.dtype).reshape(-1, *space.shape)
    if not isinstance(space, MixedBox):
        return numbers.reshape(-1, *space.shape).clip(space.low, space.high)
    actions = np.tile(space.low, (len(numbers), 1))
    actions[:, space.is_number] = numbers
    chosen = choices.astype(int) + [start for start, _ in space.choices]
    np.put_along_axis(actions, chosen, space.high[chosen], axis=1)
    return actions.clip(space.low, space.high)


def from_flat(values: Array, game: GameSpaces) -> Array:
    """From rows with a value for each number and each choice, in the order that the game declares."""
    space = game.action
    n_numbers, branches = sizes_of(space)
    if values.shape[1] != n_numbers + len(branches):
        raise UserError(
            f"Its actions have {values.shape[1]} value(s), but the game's have {n_numbers + len(branches)}: "
            f"{described(n_numbers, branches)}."
        )
    if game.layout is not None:
        widths = [prod(part.shape) for part in game.layout.actions.values()]
        by_name = dict(zip(game.layout.actions, np.hsplit(values, np.cumsum(widths)[:-1]), strict=True))
        values = np.hstack([by_name[name] for name in game.layout.order])
    is_number = np.full(values.shape[1], bool(n_numbers))
    if isinstance(space, MixedBox):
        first_columns = sorted([*np.flatnonzero(space.is_number), *(start for start, _ in space.choices)])
        is_number = space.is_number[first_columns]
    return from_parts(values[:, is_number], values[:, ~is_number], space)


def choices_in(actions: Array, space: spaces.Space) -> Array:
    """A column for each choice of a policy's actions."""
    if isinstance(space, MixedBox):
        return space.chosen(actions)
    return actions.reshape(len(actions), -1)[:, : len(sizes_of(space)[1])].astype(int)


def numbers_in(actions: Array, space: spaces.Space) -> Array:
    """A column for each number of a policy's actions."""
    flat = actions.reshape(len(actions), -1)
    return flat[:, space.is_number] if isinstance(space, MixedBox) else flat[:, : sizes_of(space)[0]]
