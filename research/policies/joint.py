"""A true distribution over actions that mix numbers and choices."""

from typing import Any

import numpy as np
import torch
from gymnasium import spaces
from stable_baselines3.common.policies import BasePolicy
from stable_baselines3.common.type_aliases import Schedule
from torch import Tensor, nn
from torch.distributions import Normal

from research.core.spaces.special import MixedBox

# As in sb3-contrib. Minus infinity would make the entropy NaN.
MASKED_LOGIT = -1e8


class JointDistribution:
    """A distribution with SB3's methods, of independent normal numbers and categorical choices.

    A sample gives a choice's options in the order in which they would be drawn. So a game that passes over
    an illegal one still gets a true sample of the legal ones.
    """

    def __init__(self, space: MixedBox, outputs: Tensor, log_std: Tensor) -> None:
        """`outputs` hold a mean in each number's column, and a logit in each option's."""
        self._space = space
        self._outputs = outputs
        self._numbers = np.flatnonzero(space.is_number)
        self._normal = Normal(outputs[:, self._numbers], log_std[self._numbers].exp())

    def apply_masking(self, masks: Any) -> None:
        allowed = torch.ones_like(self._outputs, dtype=torch.bool)
        flags = torch.as_tensor(masks, dtype=torch.bool, device=allowed.device)
        allowed[:, self._space.option_columns] = flags.reshape(len(allowed), -1)
        self._outputs = self._outputs.where(allowed, MASKED_LOGIT)

    def get_actions(self, deterministic: bool = False) -> Tensor:
        return self.mode() if deterministic else self.sample()

    def mode(self) -> Tensor:
        return self._action(self._normal.mean, self._outputs)

    def sample(self) -> Tensor:
        gumbel_noise = -torch.empty_like(self._outputs).exponential_().clamp(min=1e-20).log()
        return self._action(self._normal.sample(), self._outputs + gumbel_noise)

    def log_prob(self, actions: Tensor) -> Tensor:
        return self.log_probs(actions).sum(dim=1)

    def log_probs(self, actions: Tensor) -> Tensor:
        """The log-probabilities, with a column for each number and then one for each choice."""
        choices = [
            logits.log_softmax(dim=1).gather(1, scores.argmax(dim=1, keepdim=True))
            for logits, scores in zip(self._by_choice(self._outputs), self._by_choice(actions), strict=True)
        ]
        return torch.cat([self._normal.log_prob(actions[:, self._numbers]), *choices], dim=1)

    def entropy(self) -> Tensor:
        return torch.cat(self.entropies(), dim=1).sum(dim=1)

    def entropies(self) -> tuple[Tensor, Tensor]:
        """The entropies of the numbers and of the choices, with a column for each."""
        choices = [
            -(logits.softmax(dim=1) * logits.log_softmax(dim=1)).sum(dim=1)
            for logits in self._by_choice(self._outputs)
        ]
        return self._normal.entropy(), torch.stack(choices, dim=1)

    def _by_choice(self, rows: Tensor) -> list[Tensor]:
        return [rows[:, start : start + size] for start, size in self._space.choices]

    def _action(self, numbers: Tensor, logits: Tensor) -> Tensor:
        actions = torch.empty_like(logits)
        actions[:, self._numbers] = numbers
        # The softmax keeps the options' order, and puts their scores within the space's bounds.
        scores = [choice.softmax(dim=1) for choice in self._by_choice(logits)]
        actions[:, self._space.option_columns] = torch.cat(scores, dim=1)
        return actions


class JointActions(BasePolicy):
    """Gives an actor-critic policy a `JointDistribution`. It goes before that among a class's bases.

    Its weights have the shapes that they would have for a plain `Box`, so one can start from the other.
    """

    def __init__(
        self,
        observation_space: spaces.Space,
        action_space: MixedBox,
        *args: Any,
        log_std_init: float = 0.0,
        **kwargs: Any,
    ) -> None:
        self._first_log_std = log_std_init
        # SB3 builds a head with an output for each column, and the masked policy would refuse a Box.
        super().__init__(observation_space, spaces.Discrete(len(action_space.low)), *args, **kwargs)
        self.action_space = action_space

    def _build(self, lr_schedule: Schedule) -> None:
        self.log_std = nn.Parameter(torch.full((spaces.flatdim(self.action_space),), self._first_log_std))
        super()._build(lr_schedule)  # type: ignore[misc]

    def _get_action_dist_from_latent(self, latent_pi: Tensor) -> JointDistribution:
        return JointDistribution(self.action_space, self.action_net(latent_pi), self.log_std)  # type: ignore[arg-type, operator]
