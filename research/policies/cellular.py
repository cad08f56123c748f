"""A neural cellular automaton: one small rule, applied to every cell at once. It runs on any map size."""

from gymnasium import spaces
from stable_baselines3.common.distributions import MultiCategoricalDistribution
from torch import Tensor, nn
from torch.distributions import Categorical

from research.config.schemas.policy import Nca
from research.policies.convolutional import convolutions
from research.policies.image import CellNetwork, ImagePolicy
from research.policies.tiles import tile_flags


class _CellChoices(MultiCategoricalDistribution):
    """One distribution over all cells. SB3 would make one for each."""

    def proba_distribution(self, action_logits: Tensor) -> "_CellChoices":
        self._cells = Categorical(logits=action_logits)
        return self

    def log_prob(self, actions: Tensor) -> Tensor:
        return self._cells.log_prob(actions).sum(dim=1)

    def entropy(self) -> Tensor:
        return self._cells.entropy().sum(dim=1)

    def sample(self) -> Tensor:
        return self._cells.sample()

    def mode(self) -> Tensor:
        return self._cells.logits.argmax(dim=2)


class _Automaton(CellNetwork):
    """The actor gets logits by cell and tile, and the critic the cells' mean features."""

    def __init__(
        self, options: Nca, shape: tuple[int, ...], n_tiles: int, tile_channels: slice | None
    ) -> None:
        super().__init__()
        self._shape, self._tile_channels, self._inertia = shape, tile_channels, options.inertia
        depths = [shape[-1], *options.filters]
        self.convolutions = convolutions(
            depths, [1] * len(options.filters), options.reach, 2 * options.reach + 1
        )
        self.trunk = nn.Sequential(nn.Linear(depths[-1], options.features), nn.ReLU())
        self.policy_head = nn.Linear(options.features, n_tiles)

    def forward(self, flat: Tensor) -> tuple[Tensor, Tensor]:
        image = flat.view(-1, *self._shape)
        planes = self.convolutions(image.permute(0, 3, 1, 2))
        cells = self.trunk(planes.permute(0, 2, 3, 1)).flatten(1, 2)
        logits = self.policy_head(cells)
        if self._tile_channels is not None:
            logits = logits + self._inertia * tile_flags(image, self._tile_channels).flatten(1, 2)
        return logits, cells.mean(dim=1)


class CellularPolicy(ImagePolicy):
    action_space: spaces.MultiDiscrete

    def _network(self) -> tuple[nn.Module, int]:
        self.action_dist = _CellChoices([])
        n_tiles = int(self.action_space.nvec[0])
        return _Automaton(self._options, self._image, n_tiles, self._tile_channels), self._options.features
