"""One small MLP, shared by all cells, that picks a cell and its new tile. It runs on any map size."""

from itertools import pairwise

import torch
from gymnasium import spaces
from torch import Tensor, nn

from research.config.schemas.policy import PerCell
from research.policies.image import CellNetwork, ImagePolicy, tile_flags

# Taken from the logit of an edit that would change nothing, which leaves it no chance.
RULED_OUT = 1e4


class _SharedMlp(CellNetwork):
    """The MLP of all cells. The actor gets logits by cell and tile, and the critic mean features."""

    def __init__(self, options: PerCell, channels: int, n_tiles: int, tile_channels: slice | None) -> None:
        super().__init__()
        self._channels = channels
        self._n_tiles = n_tiles
        self.tile_channels = tile_channels
        widths = [channels, *options.net_arch]
        layers = [(nn.Linear(inputs, outputs), nn.ReLU(inplace=True)) for inputs, outputs in pairwise(widths)]
        self.trunk = nn.Sequential(*(part for layer in layers for part in layer))
        self.policy_head = nn.Linear(widths[-1], n_tiles)
        self.value_head = nn.Sequential(nn.Linear(widths[-1] + channels, options.value_units), nn.ReLU())

    def forward(self, flat: Tensor) -> tuple[Tensor, Tensor]:
        cells = flat.reshape(-1, self._channels)
        hidden = self.trunk(cells)
        logits = self.policy_head(hidden)
        if self.tile_channels is not None:
            held = tile_flags(cells, self.tile_channels) > 0  # That is so for standardised channels too.
            logits = logits - RULED_OUT * held.float()
        n_cells = flat.shape[1] // self._channels
        means = [part.reshape(-1, n_cells, part.shape[1]).mean(dim=1) for part in (hidden, cells)]
        return logits.reshape(-1, n_cells * self._n_tiles), self.value_head(torch.cat(means, dim=1))


class PerCellPolicy(ImagePolicy):
    action_space: spaces.Discrete

    def _network(self) -> tuple[nn.Module, int]:
        height, width, channels = self._image
        n_tiles = int(self.action_space.n) // (height * width)
        return _SharedMlp(self._options, channels, n_tiles, self._tile_channels), self._options.value_units
