"""Stops a player's illegal move. A compiled game checks no index, so one could corrupt its memory."""

from typing import Any

import numpy as np
from gymnasium import spaces

from research.errors import UserError
from research.masks import branch_sizes, no_legal_action
from research.rows import Array
from research.special_spaces import MixedBox


def legal_moves(player: str, given: Any, space: Any, masks: Array | None, count: int) -> Array:
    """The `count` actions that a player has `given`, in the space's dtype."""
    actions = _as_rows(player, given, (count, *space.shape))
    rows = actions.reshape(count, -1)
    if isinstance(space, spaces.Box):
        if space.dtype.kind == "f":
            rows = rows.astype(space.dtype)  # The bounds are rounded in the same way.
        inside = (rows >= space.low.ravel()) & (rows <= space.high.ravel())
    else:
        inside = (rows >= 0) & (rows < branch_sizes(space))
    if rows.dtype.kind == "f" and space.dtype.kind != "f":
        inside &= rows == np.rint(rows)
    if not inside.all():
        move = actions[inside.all(axis=1).argmin()].tolist()
        raise UserError(f"The player {player} made the illegal move {move}, which is not in {space}.")
    actions = actions.astype(space.dtype, copy=False)
    if masks is not None:
        require_unmasked(player, actions, space, masks, "Let it choose from the mask that it is given.")
    return actions


def require_unmasked(player: str, actions: Array, space: Any, masks: Array, remedy: str) -> None:
    """The `actions` lie in the space."""
    actions = space.chosen(actions) if isinstance(space, MixedBox) else actions
    branch_starts = np.cumsum([0, *branch_sizes(space)[:-1]])
    columns = actions.reshape(len(masks), -1) + branch_starts
    allowed = masks[np.arange(len(masks))[:, None], columns]
    if allowed.all():
        return
    row = allowed.all(axis=1).argmin()
    if not masks[row].any():
        raise no_legal_action()
    raise UserError(
        f"The player {player} made the illegal move {actions[row].tolist()}, which the game's action mask "
        f"forbids. {remedy}"
    )


def _as_rows(player: str, given: Any, shape: tuple[int, ...]) -> Array:
    wanted = f"The player {player} must return actions of the shape {shape}"
    try:
        actions = np.asarray(given)
    except ValueError:
        raise UserError(f"{wanted}, not rows of different lengths.") from None
    if actions.shape != shape:
        raise UserError(f"{wanted}, not {actions.shape}.")
    if actions.dtype.kind not in "biuf":
        raise UserError(f"{wanted} as numbers, not as {actions.dtype}.")
    return actions
