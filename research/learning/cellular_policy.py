"""A neural cellular automaton: one small rule, applied to every cell at once. It runs on any map size."""

from math import sqrt
from typing import Any

from gymnasium import spaces
from stable_baselines3.common.distributions import MultiCategoricalDistribution
from stable_baselines3.common.policies import ActorCriticPolicy
from stable_baselines3.common.type_aliases import Schedule
from torch import Tensor, nn
from torch.distributions import Categorical

from research.config.schemas.policy import Nca
from research.learning.network_size import KERNEL
from research.learning.networks import convolutions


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


class _Automaton(nn.Module):
    """Replaces SB3's MLP. The actor gets logits by cell and tile, and the critic the cells' mean features."""

    def __init__(self, options: Nca, shape: tuple[int, ...], n_tiles: int) -> None:
        super().__init__()
        self._shape, self._n_tiles, self._inertia = shape, n_tiles, options.inertia
        depths = [shape[-1], *options.filters]
        self.perceive = convolutions(depths, [1] * len(options.filters), padding=KERNEL // 2)
        self.think = nn.Sequential(nn.Linear(depths[-1], options.features), nn.ReLU())
        self.choose = nn.Linear(options.features, n_tiles)

    def forward(self, flat: Tensor) -> tuple[Tensor, Tensor]:
        image = flat.view(-1, *self._shape)
        cells = self.think(self.perceive(image.permute(0, 3, 1, 2)).permute(0, 2, 3, 1)).flatten(1, 2)
        present = image[..., -self._n_tiles :].flatten(1, 2)
        return self.choose(cells) + self._inertia * present, cells.mean(dim=1)

    def forward_actor(self, flat: Tensor) -> Tensor:
        return self(flat)[0]

    def forward_critic(self, flat: Tensor) -> Tensor:
        return self(flat)[1]


class CellularPolicy(ActorCriticPolicy):
    def __init__(
        self,
        observation_space: spaces.Box,
        action_space: spaces.MultiDiscrete,
        lr_schedule: Schedule,
        options: Nca,
        **kwargs: Any,
    ) -> None:
        self._parts = options, observation_space.shape, int(action_space.nvec[0])
        super().__init__(observation_space, action_space, lr_schedule, **kwargs)

    def _build(self, lr_schedule: Schedule) -> None:
        automaton = _Automaton(*self._parts)
        self.mlp_extractor = automaton  # type: ignore[assignment]
        self.action_dist, self.action_net = _CellChoices([]), nn.Identity()
        self.value_net = nn.Linear(automaton.choose.in_features, 1)
        gains: dict[nn.Module, float] = {automaton.choose: 0.01, self.value_net: 1}
        self.apply(lambda layer: self.init_weights(layer, gains.get(layer, sqrt(2))))
        self.optimizer = self.optimizer_class(self.parameters(), lr=lr_schedule(1), **self.optimizer_kwargs)  # type: ignore[call-arg]
