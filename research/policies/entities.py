"""Features of observations that hold lists of entities."""

from math import sqrt
from typing import Any

import torch
from gymnasium import spaces
from stable_baselines3.common.torch_layers import BaseFeaturesExtractor
from torch import Tensor, nn

from research.core.rows import parts_of
from research.core.spaces.special import EntityList
from research.policies.convolutional import PartFeatures

WIDTH = 64
HEADS = 4
# Taken from the attention's logit for padding. Minus infinity would give an empty list NaNs.
IGNORED = 1e4


class EntityEncoder(nn.Module):
    """Encodes a list of entities, so that neither order nor padding matters.

    Each entity attends to the others, and their mean is taken.
    """

    def __init__(self, n_values: int) -> None:
        super().__init__()
        self.embedding = nn.Sequential(nn.Linear(n_values, WIDTH), nn.ReLU())
        self.queries, self.keys, self.values = (nn.Linear(WIDTH, WIDTH) for _ in range(3))
        self.mixing = nn.Sequential(nn.Linear(WIDTH, WIDTH), nn.ReLU())

    def forward(self, entities: Tensor) -> Tensor:
        """Gives `WIDTH` features, and one more for the number of entities, which a mean hides."""
        present = (entities.abs().sum(dim=2, keepdim=True) > 0).float()
        embedded = self.embedding(entities)
        queries, keys, values = (
            _by_head(layer(embedded)) for layer in (self.queries, self.keys, self.values)
        )
        logits = queries @ keys.transpose(2, 3) / sqrt(WIDTH // HEADS)
        padding = 1 - present.transpose(1, 2).unsqueeze(1)
        attended = (logits - IGNORED * padding).softmax(dim=3) @ values
        mixed = self.mixing(embedded + attended.transpose(1, 2).flatten(2))
        count = present.sum(dim=1)
        mean = (mixed * present).sum(dim=1) / count.clamp(min=1)
        return torch.cat([mean, (1 + count).log()], dim=1)


class EntityFeatures(BaseFeaturesExtractor):
    def __init__(self, observation_space: spaces.Space) -> None:
        parts = parts_of(observation_space)
        lists = {key: part for key, part in parts.items() if isinstance(part, EntityList)}
        others = [(key, part) for key, part in parts.items() if key not in lists]
        rest = PartFeatures(spaces.Dict(others)) if others else None
        super().__init__(observation_space, len(lists) * (WIDTH + 1) + (rest.features_dim if rest else 0))
        self._keys = list(lists)
        self.rest = rest
        self.encoders = nn.ModuleList(EntityEncoder(part.shape[1]) for part in lists.values())

    def forward(self, observations: Any) -> Tensor:
        parts = parts_of(observations)
        features = [encoder(parts[key]) for key, encoder in zip(self._keys, self.encoders, strict=True)]
        return torch.cat([*features, self.rest(parts)] if self.rest else features, dim=1)


def _by_head(rows: Tensor) -> Tensor:
    """Reshapes from batch, entity and feature to batch, head, entity and feature."""
    return rows.reshape(-1, rows.shape[1], HEADS, WIDTH // HEADS).transpose(1, 2)
