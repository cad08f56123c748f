"""Finds each cell's present tile among an image's channels, for the networks that favour or rule it out."""

import torch
from gymnasium.vector import VectorEnv
from torch import Tensor

from research.contract import batch_of, traits_of
from research.errors import warn_once


def find_tile_channels(stack: VectorEnv, n_tiles: int, option: str) -> slice | None:
    """`option` is `policy.tile_channels`. None if nobody can tell where they are."""
    shape = stack.single_observation_space.shape or ()
    declared = traits_of(stack).tile_channels
    if option == "declared" and declared is not None and declared.shape == shape:
        return slice(declared.start, declared.start + declared.count)
    # A game that gives images itself is asked to put them last.
    games_own = batch_of(stack).single_observation_space.shape or ()
    in_games_own = len(games_own) == len(shape) and games_own[-1] >= n_tiles
    if (option == "last" or in_games_own) and shape[-1] >= n_tiles:
        return slice(shape[-1] - n_tiles, shape[-1])
    warn_once(
        "The wrappers do not say which channels hold a cell's tile, so the policy cannot tell an edit that "
        "changes nothing. If the last ones do, one for each tile, set policy.tile_channels=last."
    )
    return None


def tile_flags(cells: Tensor, channels: slice) -> Tensor:
    """A value for each tile, along the last axis, which is above 0 for the one that a cell holds."""
    flags = cells[..., channels]
    if channels.stop - channels.start > 1:
        return flags
    is_second = (flags > 0).float()
    return torch.cat([1 - is_second, is_second], dim=-1)
