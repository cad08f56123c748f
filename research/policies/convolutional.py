"""The convolutional networks: those that PCGRL published, and a neural cellular automaton."""

from itertools import pairwise
from typing import Any

from gymnasium import spaces
from stable_baselines3.common.distributions import MultiCategoricalDistribution
from stable_baselines3.common.preprocessing import is_image_space
from stable_baselines3.common.torch_layers import BaseFeaturesExtractor, CombinedExtractor
from stable_baselines3.common.type_aliases import Schedule
from torch import Tensor, nn
from torch.distributions import Categorical

from research.config.schemas.policy import Cnn, FullyConv, Nca
from research.core.rows import parts_of
from research.policies.image import CellNetwork, ImagePolicy, tile_flags
from research.policies.size import KERNEL, SMALLEST_IMAGE, shrunk


def convolutions(
    channels: list[int], strides: list[int], padding: int, kernel: int = KERNEL
) -> nn.Sequential:
    layers: list[nn.Module] = []
    for (inputs, outputs), stride in zip(pairwise(channels), strides, strict=True):
        layers += [nn.Conv2d(inputs, outputs, kernel, stride, padding), nn.ReLU()]
    return nn.Sequential(*layers)


class CnnFeatures(BaseFeaturesExtractor):
    def __init__(self, observation_space: spaces.Box, options: Cnn, order: tuple[int, ...]) -> None:
        """`order` permutes a batch so that its channels come first."""
        super().__init__(observation_space, options.features)
        self._order = order
        channels, height, width = (observation_space.shape[axis - 1] for axis in self._order[1:])
        depths = [channels, *options.filters]
        flat = depths[-1] * shrunk(height, options.strides) * shrunk(width, options.strides)
        self.convolutions = convolutions(depths, options.strides, padding=0)
        self.dense = nn.Sequential(nn.Flatten(), nn.Linear(flat, options.features), nn.ReLU())

    def forward(self, observations: Tensor) -> Tensor:
        return self.dense(self.convolutions(observations.permute(self._order)))


class PartFeatures(CombinedExtractor):
    """SB3's features of a dict, except that a picture too small for its convolutions is flattened.

    It also takes keys that torch refuses as the names of layers, such as `items` and `hand.left`.
    """

    def __init__(self, observation_space: spaces.Dict) -> None:
        self._names = {
            key: key if is_layer_name(key) else f"{key.replace('.', '_')}_{index}"
            for index, key in enumerate(observation_space)
        }
        parts = {
            self._names[key]: spaces.Box(0, 1, part.shape)
            if is_image_space(part) and min(part.shape[1:]) < SMALLEST_IMAGE
            else part
            for key, part in parts_of(observation_space).items()
        }
        super().__init__(spaces.Dict(parts))

    def forward(self, observations: dict[str, Tensor]) -> Tensor:
        return super().forward({name: observations[key] for key, name in self._names.items()})


def is_layer_name(key: str) -> bool:
    return "." not in key and not hasattr(nn.ModuleDict(), key)


class _CellLogits(BaseFeaturesExtractor):
    """One logit for each cell and tile, as planes."""

    def __init__(self, observation_space: spaces.Box, options: FullyConv, n_actions: int) -> None:
        super().__init__(observation_space, n_actions)
        height, width, channels = observation_space.shape
        depths = [channels, *options.filters, n_actions // (height * width)]
        self.convolutions = convolutions(depths, [1] * (len(depths) - 1), padding=KERNEL // 2)
        if not options.relu_logits:
            del self.convolutions[-1]

    def forward(self, observations: Tensor) -> Tensor:
        return self.convolutions(observations.permute(0, 3, 1, 2))


class _Heads(nn.Module):
    """Replaces SB3's MLP: the actor gets the logits as they are, and the critic continues from them."""

    def __init__(self, options: FullyConv, n_tiles: int) -> None:
        super().__init__()
        depths = [n_tiles] + [options.value_filters] * len(options.value_strides)
        self.critic = nn.Sequential(
            *convolutions(depths, options.value_strides, padding=0),
            nn.Conv2d(depths[-1], options.value_filters, 1),
            nn.ReLU(),
            nn.Flatten(),
        )

    def forward(self, planes: Tensor) -> tuple[Tensor, Tensor]:
        return self.forward_actor(planes), self.forward_critic(planes)

    def forward_actor(self, planes: Tensor) -> Tensor:
        return planes.permute(0, 2, 3, 1).flatten(1)  # The order of wide's actions: row, column, tile.

    def forward_critic(self, planes: Tensor) -> Tensor:
        return self.critic(planes)


class FullyConvPolicy(ImagePolicy):
    def __init__(
        self,
        observation_space: spaces.Box,
        action_space: spaces.Discrete,
        lr_schedule: Schedule,
        options: FullyConv,
        **kwargs: Any,
    ) -> None:
        super().__init__(
            observation_space,
            action_space,
            lr_schedule,
            options,
            features_extractor_class=_CellLogits,
            features_extractor_kwargs={"options": options, "n_actions": int(action_space.n)},
            **kwargs,
        )

    def _network(self) -> tuple[nn.Module, int]:
        (height, width, _), strides = self._image, self._options.value_strides
        n_features = self._options.value_filters * shrunk(height, strides) * shrunk(width, strides)
        return _Heads(self._options, self.features_dim // (height * width)), n_features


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
    """The automaton's network. The actor gets logits by cell and tile, and the critic mean features."""

    def __init__(
        self, options: Nca, shape: tuple[int, ...], n_tiles: int, tile_channels: slice | None
    ) -> None:
        super().__init__()
        self.shape = shape
        self._tile_channels = tile_channels
        self._inertia = options.inertia
        depths = [shape[-1], *options.filters]
        self.convolutions = convolutions(
            depths, [1] * len(options.filters), options.reach, 2 * options.reach + 1
        )
        self.trunk = nn.Sequential(nn.Linear(depths[-1], options.features), nn.ReLU())
        self.policy_head = nn.Linear(options.features, n_tiles)

    def forward(self, flat: Tensor) -> tuple[Tensor, Tensor]:
        image = flat.view(-1, *self.shape)
        planes = self.convolutions(image.permute(0, 3, 1, 2))
        cells = self.trunk(planes.permute(0, 2, 3, 1)).flatten(1, 2)
        logits = self.policy_head(cells)
        if self._tile_channels is not None:
            logits = logits + self._inertia * tile_flags(image, self._tile_channels).flatten(1, 2)
        return logits, cells.mean(dim=1)


class CellularPolicy(ImagePolicy):
    """A neural cellular automaton: one small rule, applied to every cell at once, on any map size."""

    action_space: spaces.MultiDiscrete

    def _network(self) -> tuple[nn.Module, int]:
        self.action_dist = _CellChoices([])
        n_tiles = int(self.action_space.nvec[0])
        return _Automaton(self._options, self._image, n_tiles, self._tile_channels), self._options.features
