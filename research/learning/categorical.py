"""SB3's distribution over a `Discrete` action, with less work for each sample."""

import torch
from stable_baselines3.common.distributions import CategoricalDistribution
from torch import Tensor


class QuickCategorical(CategoricalDistribution):
    """A sample takes one random number, where `torch.multinomial` takes one for each action."""

    def proba_distribution(self, action_logits: Tensor) -> "QuickCategorical":
        self._log_chances = action_logits.log_softmax(dim=1)
        return self

    def log_prob(self, actions: Tensor) -> Tensor:
        return self._log_chances.gather(1, actions.long()[:, None])[:, 0]

    def entropy(self) -> Tensor:
        return -(self._log_chances.exp() * self._log_chances).sum(dim=1)

    def sample(self) -> Tensor:
        ends = self._log_chances.exp().cumsum(dim=1)
        totals = ends[:, -1:]
        return (ends <= totals * torch.rand_like(totals)).sum(dim=1)

    def mode(self) -> Tensor:
        return self._log_chances.argmax(dim=1)
