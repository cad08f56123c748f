"""The network of ML-Agents: an encoder for each sensor, its first weights, and its scale of actions."""

from math import log
from typing import Any

import numpy as np
import torch
from gymnasium import spaces
from stable_baselines3.common.policies import BasePolicy
from stable_baselines3.common.preprocessing import get_flattened_obs_dim
from stable_baselines3.common.torch_layers import BaseFeaturesExtractor
from torch import Tensor, nn

from research.config.schemas.policy import MlAgents
from research.core.rows import parts_of
from research.core.spaces.special import EntityList, MixedBox
from research.policies.entities import WIDTH, EntityEncoder

# The game gets this share of each number that the network draws, so that few are clipped at first.
ACTION_SCALE = 1 / 3
# The filters, the kernel and the stride of each convolution.
_CONVOLUTIONS = {
    "fully_connected": [],
    "match3": [(35, 3, 1), (144, 3, 1)],
    "simple": [(16, 8, 4), (32, 4, 2)],
    "nature_cnn": [(32, 8, 4), (64, 4, 2), (64, 3, 1)],
}
_RESNET_FILTERS = (16, 32, 32)
# Factors on the first weights of these layers.
_PICTURE_GAIN = 1.41
_NUMBER_GAIN = 0.2
_CHOICE_GAIN = 0.1


class SensorFeatures(BaseFeaturesExtractor):
    """Joins the features of each picture and entity list to the other observations."""

    def __init__(
        self, observation_space: spaces.Space, options: MlAgents, orders: dict[str, tuple[int, ...]]
    ) -> None:
        """For each picture, `orders` has the permutation that puts a batch's channels first."""
        encoders: list[nn.Module] = []
        n_features = 0
        for key, part in parts_of(observation_space).items():
            if key in orders:
                encoders.append(_PictureEncoder(part.shape, orders[key], options))
                n_features += options.visual_features
            elif isinstance(part, EntityList):
                encoders.append(EntityEncoder(part.shape[1]))
                n_features += WIDTH + 1
            else:
                encoders.append(nn.Flatten())
                n_features += get_flattened_obs_dim(part)
        super().__init__(observation_space, n_features)
        self._keys = list(parts_of(observation_space))
        self.encoders = nn.ModuleList(encoders)

    def forward(self, observations: Any) -> Tensor:
        parts = parts_of(observations)
        features = [encoder(parts[key]) for key, encoder in zip(self._keys, self.encoders, strict=True)]
        return torch.cat(features, dim=1)


class _PictureEncoder(nn.Module):
    def __init__(self, shape: tuple[int, ...], order: tuple[int, ...], options: MlAgents) -> None:
        super().__init__()
        self._order = order
        blank = torch.zeros(1, *shape).permute(order)
        is_resnet = options.visual_encoder == "resnet"
        layers = _resnet(blank.shape[1]) if is_resnet else _plain(blank.shape[1], options.visual_encoder)
        self.convolutions = nn.Sequential(*layers, nn.Flatten())
        dense = nn.Linear(self.convolutions(blank).shape[1], options.visual_features)
        _draw_weights(dense, _PICTURE_GAIN)
        self.dense = nn.Sequential(dense, nn.ReLU() if is_resnet else nn.LeakyReLU())

    def forward(self, pictures: Tensor) -> Tensor:
        return self.dense(self.convolutions(pictures.permute(self._order)))


def _plain(channels: int, encoder: str) -> list[nn.Module]:
    layers: list[nn.Module] = []
    for filters, kernel, stride in _CONVOLUTIONS[encoder]:
        layers += [nn.Conv2d(channels, filters, kernel, stride), nn.LeakyReLU()]
        channels = filters
    return layers


def _resnet(channels: int) -> list[nn.Module]:
    layers: list[nn.Module] = []
    for filters in _RESNET_FILTERS:
        layers += [nn.Conv2d(channels, filters, 3, padding=1), nn.MaxPool2d(3, stride=2)]
        layers += [_Residual(filters), _Residual(filters)]
        channels = filters
    return [*layers, nn.SiLU()]


class _Residual(nn.Module):
    def __init__(self, channels: int) -> None:
        super().__init__()
        first, second = (nn.Conv2d(channels, channels, 3, padding=1) for _ in range(2))
        self.layers = nn.Sequential(nn.SiLU(), first, nn.SiLU(), second)

    def forward(self, planes: Tensor) -> Tensor:
        return planes + self.layers(planes)


class MlAgentsHeads(BasePolicy):
    """Gives an actor-critic policy the first weights and the scaled actions of ML-Agents.

    ML-Agents sends a game `clamp(a, -3, 3) / 3`. Here the mean and the deviation are scaled instead, and the
    action is clipped to its space as always. That has the same probability ratios and gradients, and holds
    wherever the policy acts. The class goes first among the policy's bases.
    """

    action_net: nn.Linear
    log_std: nn.Parameter
    mlp_extractor: nn.Module
    value_net: nn.Linear

    def __init__(self, *args: Any, ortho_init: bool = False, **kwargs: Any) -> None:
        super().__init__(*args, ortho_init=ortho_init, **kwargs)
        is_number = torch.as_tensor(_number_flags(self.action_space, self.action_net.out_features))
        if not ortho_init:
            for layer in self.mlp_extractor.modules():
                if isinstance(layer, nn.Linear):
                    _draw_weights(layer, 1.0)
            _draw_weights(self.action_net, torch.where(is_number, _NUMBER_GAIN, _CHOICE_GAIN)[:, None])
            nn.init.xavier_uniform_(self.value_net.weight)
            nn.init.zeros_(self.value_net.bias)
        if is_number.any():
            self.action_net = _ScaledLinear(self.action_net, torch.where(is_number, ACTION_SCALE, 1.0))
            self.log_std.data += log(ACTION_SCALE)


class _ScaledLinear(nn.Linear):
    """Multiplies each output of a layer by a constant. It shares that layer's weights."""

    scales: Tensor

    def __init__(self, layer: nn.Linear, scales: Tensor) -> None:
        super().__init__(layer.in_features, layer.out_features)
        self.weight = layer.weight
        self.bias = layer.bias
        self.register_buffer("scales", scales)

    def forward(self, inputs: Tensor) -> Tensor:
        return super().forward(inputs) * self.scales


def _number_flags(actions: spaces.Space, n_outputs: int) -> Any:
    """For each output of the actor, whether it is the mean of a number, and not a choice's logit."""
    if isinstance(actions, MixedBox):
        return actions.is_number
    return np.full(n_outputs, isinstance(actions, spaces.Box))


def _draw_weights(layer: nn.Linear, gain: float | Tensor) -> None:
    nn.init.kaiming_normal_(layer.weight, nonlinearity="linear")
    layer.weight.data *= gain
    nn.init.zeros_(layer.bias)
