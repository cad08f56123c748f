"""The base of the policies whose logits belong to the cells of a map.

Checkpoints hold the names of their layers, so renaming one needs a migration.
"""

from abc import abstractmethod
from math import sqrt
from typing import Any

import torch
from gymnasium import spaces
from gymnasium.vector import VectorEnv
from stable_baselines3.common.policies import ActorCriticPolicy
from stable_baselines3.common.type_aliases import Schedule
from torch import Tensor, nn

from research.core.contract import batch_of, traits_of
from research.core.errors import warn_once


class CellNetwork(nn.Module):
    """Replaces SB3's MLP. `forward` gives the logits, and the critic's features."""

    def forward_actor(self, features: Tensor) -> Tensor:
        return self(features)[0]

    def forward_critic(self, features: Tensor) -> Tensor:
        return self(features)[1]


class ImagePolicy(ActorCriticPolicy):
    def __init__(
        self,
        observation_space: spaces.Box,
        action_space: spaces.Space,
        lr_schedule: Schedule,
        options: Any,
        tile_channels: slice | None = None,
        **kwargs: Any,
    ) -> None:
        self._options = options
        self._image = observation_space.shape
        self._tile_channels = tile_channels
        super().__init__(observation_space, action_space, lr_schedule, **kwargs)

    @abstractmethod
    def _network(self) -> tuple[nn.Module, int]:
        """The network and the number of the critic's features. Its `policy_head` starts near 0."""

    def _build(self, lr_schedule: Schedule) -> None:
        network, n_features = self._network()
        self.mlp_extractor = network  # type: ignore[assignment]
        self.action_net = nn.Identity()
        self.value_net = nn.Linear(n_features, 1)
        if self.ortho_init:
            gains = {dict(network.named_children()).get("policy_head"): 0.01, self.value_net: 1}
            self.apply(lambda layer: self.init_weights(layer, gains.get(layer, sqrt(2))))
        self.optimizer = self.optimizer_class(self.parameters(), lr=lr_schedule(1), **self.optimizer_kwargs)  # type: ignore[call-arg]


def find_tile_channels(stack: VectorEnv, n_tiles: int, *, are_last: bool) -> slice | None:
    """The channels that hold each cell's present tile, or None if nobody can tell."""
    shape = stack.single_observation_space.shape or ()
    declared = traits_of(stack).tile_channels
    if not are_last and declared is not None and declared.shape == shape:
        return slice(declared.start, declared.start + declared.count)
    # A game that gives images itself is asked to put them last.
    game_shape = batch_of(stack).single_observation_space.shape or ()
    is_games_image = len(game_shape) == len(shape) and game_shape[-1] >= n_tiles
    if (are_last or is_games_image) and shape[-1] >= n_tiles:
        return slice(shape[-1] - n_tiles, shape[-1])
    warn_once(
        "The wrappers do not say which channels hold a cell's tile, so the policy cannot tell an edit that "
        "changes nothing. Declare tile_channels in your wrapper's traits."
    )
    return None


def tile_flags(cells: Tensor, channels: slice) -> Tensor:
    """A value for each tile, along the last axis, which is above 0 for the one that a cell holds."""
    flags = cells[..., channels]
    if channels.stop - channels.start > 1:
        return flags
    is_second = (flags > 0).float()
    return torch.cat([1 - is_second, is_second], dim=-1)
