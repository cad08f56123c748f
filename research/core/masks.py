"""Action masks. A mask lays the choices of all branches end to end, and True marks a legal one."""

from itertools import accumulate, pairwise
from typing import Any

import numpy as np
from gymnasium import spaces

from research.compute.kernels import kernel
from research.core.errors import RunError, UserError
from research.core.rows import Array, Info
from research.core.spaces.special import MixedBox

_BLOCK = 64


def branch_sizes(space: spaces.Space) -> list[int]:
    """How many choices each part of an action has."""
    if isinstance(space, spaces.Discrete):
        return [int(space.n)]
    if isinstance(space, spaces.MultiDiscrete):
        return space.nvec.ravel().tolist()
    if isinstance(space, spaces.MultiBinary):
        return [2] * int(np.prod(space.shape))
    if isinstance(space, MixedBox):
        return [size for _, size in space.choices]
    raise UserError(f"The environment gives action masks, but its actions in {space} are not choices.")


def branches(masks: Array, space: spaces.Space) -> list[Array]:
    return [masks[:, start:end] for start, end in pairwise(accumulate(branch_sizes(space), initial=0))]


def find_mask(observation: Any, info: Info) -> Any:
    """Finds a game's action mask: in `info` for Gymnasium, and in the observation for PettingZoo."""
    return info.get("action_mask", observation.get("action_mask") if isinstance(observation, dict) else None)


def as_mask(given: Any, space: spaces.Space) -> Array:
    """Makes one slot's mask from flags of any number type, in one row or in one for each branch."""
    mask = np.hstack(given) if isinstance(given, tuple | list) else np.ravel(given)
    size = sum(branch_sizes(space))
    if len(mask) != size:
        raise UserError(f"An action mask has {len(mask)} entries, but {space} needs {size}.")
    return mask != 0


def legal_choices(masks: Array, space: spaces.Space, draws: Array) -> Array:
    """Returns, for each row and branch, the legal choice that a draw from [0, 1) falls on."""
    choices = np.empty(draws.shape, np.int64)
    ends = np.cumsum(branch_sizes(space))
    if not _choose(np.ascontiguousarray(masks).view(np.uint8), ends, draws, choices):
        raise no_legal_action()
    return choices.astype(space.dtype).reshape(len(masks), *space.shape or ())


@kernel
def _choose(masks: Array, ends: Array, draws: Array, choices: Array) -> bool:
    for row in range(len(masks)):
        start = 0
        for column, end in enumerate(ends):
            branch = masks[row, start:end]
            start = end
            count = _count(branch)
            if count == 0:
                return False
            rank = int(draws[row, column] * count)
            place = 0
            # Counting is vectorised and searching is not, so whole blocks are skipped first.
            while _count(branch[place : place + _BLOCK]) <= rank:
                rank = rank - _count(branch[place : place + _BLOCK])
                place = place + _BLOCK
            while branch[place] <= rank:
                rank = rank - branch[place]
                place = place + 1
            choices[row, column] = place
    return True


@kernel
def _count(flags: Array) -> int:
    total = np.int32(0)
    for index in range(len(flags)):
        total = np.int32(total + flags[index])
    return int(total)


def have_choices(masks: Array, space: spaces.Space) -> Array:
    """Flags the rows that leave a legal choice in every branch."""
    return np.logical_and.reduce([branch.any(axis=1) for branch in branches(masks, space)])


def no_legal_action() -> RunError:
    return RunError(
        "An action mask allows nothing, though the episode goes on. Give the game a move that passes."
    )
