"""The base of the policies whose logits belong to the cells of a map.

Checkpoints hold the names of their layers, so renaming one needs a migration.
"""

from abc import abstractmethod
from math import sqrt
from typing import Any

from gymnasium import spaces
from stable_baselines3.common.policies import ActorCriticPolicy
from stable_baselines3.common.type_aliases import Schedule
from torch import Tensor, nn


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
        self._options, self._image = options, observation_space.shape
        self._tile_channels = tile_channels
        super().__init__(observation_space, action_space, lr_schedule, **kwargs)

    @abstractmethod
    def _network(self) -> tuple[nn.Module, int]:
        """The network and the number of the critic's features. Its `policy_head` starts near 0."""

    def _build(self, lr_schedule: Schedule) -> None:
        network, n_features = self._network()
        self.mlp_extractor = network  # type: ignore[assignment]
        self.action_net, self.value_net = nn.Identity(), nn.Linear(n_features, 1)
        if self.ortho_init:
            gains = {dict(network.named_children()).get("policy_head"): 0.01, self.value_net: 1}
            self.apply(lambda layer: self.init_weights(layer, gains.get(layer, sqrt(2))))
        self.optimizer = self.optimizer_class(self.parameters(), lr=lr_schedule(1), **self.optimizer_kwargs)  # type: ignore[call-arg]
