"""A `Conversion` in operations that can be traced. Each export is held to the original."""

from collections.abc import Mapping
from typing import Any

import numpy as np
import torch
from gymnasium import spaces
from torch import Tensor

from research.core.rows import WHOLE, parts_of
from research.core.spaces.actions import ActionConversion, bounds_of
from research.core.spaces.leaves import CHOICES, Place, sizes_of, starts_of
from research.core.spaces.observations import ObservationConversion
from research.exporting.network import best_options


def policy_observations(conversion: ObservationConversion, rows: Mapping[Place, Tensor]) -> dict[str, Tensor]:
    """By the keys of the policy's space, from the rows of the game's leaves."""
    if conversion.is_plain:
        return dict(zip(parts_of(conversion.space), rows.values(), strict=True))
    parts = []
    for place, leaf in conversion.leaves.items():
        values = rows[place].reshape(-1, int(np.prod(leaf.shape)))
        if isinstance(leaf, CHOICES):
            values = values.long() - torch.from_numpy(starts_of(leaf))
            values = _one_hot(values, leaf) if conversion.flattens else values
        parts.append(values)
    if conversion.flattens:
        return {WHOLE: torch.cat([values.float() for values in parts], dim=1)}
    shown = parts_of(conversion.space)
    return {key: values.reshape(-1, *shown[key].shape) for key, values in zip(shown, parts, strict=True)}


def game_actions(conversion: ActionConversion, actions: Tensor) -> dict[Place, Tensor]:
    """The rows of the game's leaves, from the policy's actions in one row. They may still need a cast."""
    rows = {}
    for place, leaf in conversion.leaves.items():
        values = actions[:, conversion.columns[place]] if len(conversion.leaves) > 1 else actions
        if isinstance(leaf, spaces.Box):
            values = _within(values, leaf)
        else:
            values = best_options(values, sizes_of(leaf).tolist()) if conversion.is_continuous else values
            values = values + torch.from_numpy(starts_of(leaf)) if starts_of(leaf).any() else values
        rows[place] = values.reshape(-1, *leaf.shape)
    return rows


def _one_hot(indices: Tensor, leaf: Any) -> Tensor:
    sizes = sizes_of(leaf)
    choice_of = torch.from_numpy(np.repeat(np.arange(len(sizes)), sizes))
    options = torch.from_numpy(np.concatenate([np.arange(size) for size in sizes]))
    return indices.index_select(1, choice_of) == options


def _within(values: Tensor, box: Any) -> Tensor:
    low, high = map(torch.from_numpy, bounds_of(box))
    # Not every runtime has float64, so it is used only where float32 cannot hold the bounds.
    if box.dtype == np.float64 or (low.float() != low).any() or (high.float() != high).any():
        values = values.double()
    values = values if box.dtype.kind == "f" else values.round()
    return torch.min(torch.max(values, low.to(values.dtype)), high.to(values.dtype))
