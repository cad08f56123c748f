"""One small MLP, shared by all cells, that picks a cell and its new tile. It runs on any map size."""

from itertools import pairwise
from math import sqrt
from typing import Any

import torch
from gymnasium import spaces
from stable_baselines3.common.policies import ActorCriticPolicy
from stable_baselines3.common.type_aliases import Schedule
from torch import Tensor, nn

from research.config.schemas.policy import PerCell

# Taken from the logit of an edit that would change nothing, which leaves it no chance.
RULED_OUT = 1e4


class _SharedMlp(nn.Module):
    """Replaces SB3's MLP. The actor gets logits by cell and tile, and the critic the cells' mean features."""

    def __init__(self, options: PerCell, channels: int, n_tiles: int) -> None:
        super().__init__()
        self._channels, self._n_tiles = channels, n_tiles
        widths = [channels, *options.net_arch]
        layers = [(nn.Linear(inputs, outputs), nn.ReLU(inplace=True)) for inputs, outputs in pairwise(widths)]
        self.think = nn.Sequential(*(part for layer in layers for part in layer))
        self.choose = nn.Linear(widths[-1], n_tiles)
        self.judge = nn.Sequential(nn.Linear(widths[-1] + channels, options.value_units), nn.ReLU())

    def forward(self, flat: Tensor) -> tuple[Tensor, Tensor]:
        cells = flat.reshape(-1, self._channels)
        thoughts = self.think(cells)
        logits = self.choose(thoughts) - RULED_OUT * cells[:, -self._n_tiles :]
        n_cells = flat.shape[1] // self._channels
        means = [part.reshape(-1, n_cells, part.shape[1]).mean(dim=1) for part in (thoughts, cells)]
        return logits.reshape(-1, n_cells * self._n_tiles), self.judge(torch.cat(means, dim=1))

    def forward_actor(self, flat: Tensor) -> Tensor:
        return self(flat)[0]

    def forward_critic(self, flat: Tensor) -> Tensor:
        return self(flat)[1]


class PerCellPolicy(ActorCriticPolicy):
    def __init__(
        self,
        observation_space: spaces.Box,
        action_space: spaces.Discrete,
        lr_schedule: Schedule,
        options: PerCell,
        **kwargs: Any,
    ) -> None:
        height, width, channels = observation_space.shape
        self._parts = options, channels, int(action_space.n) // (height * width)
        super().__init__(observation_space, action_space, lr_schedule, **kwargs)

    def _build(self, lr_schedule: Schedule) -> None:
        shared = _SharedMlp(*self._parts)
        self.mlp_extractor = shared  # type: ignore[assignment]
        self.action_net, self.value_net = nn.Identity(), nn.Linear(self._parts[0].value_units, 1)
        gains: dict[nn.Module, float] = {shared.choose: 0.01, self.value_net: 1}
        self.apply(lambda layer: self.init_weights(layer, gains.get(layer, sqrt(2))))
        self.optimizer = self.optimizer_class(self.parameters(), lr=lr_schedule(1), **self.optimizer_kwargs)  # type: ignore[call-arg]
