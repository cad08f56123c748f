"""SB3's distribution over a `Discrete` action, masked or not, with less work for each sample."""

import torch
from stable_baselines3.common.distributions import CategoricalDistribution
from torch import Tensor

from research.contract import Array

# As in sb3-contrib. Minus infinity would make the entropy NaN.
MASKED_LOGIT = -1e8


class QuickCategorical(CategoricalDistribution):
    """It holds a row for each action, since torch's softmax is slow along short rows."""

    def proba_distribution(self, action_logits: Tensor) -> "QuickCategorical":
        self._log_chances = action_logits.T.log_softmax(dim=0)
        return self

    def apply_masking(self, masks: Array | Tensor) -> None:
        allowed = torch.as_tensor(masks, dtype=torch.bool, device=self._log_chances.device)
        self.proba_distribution(self._log_chances.T.where(allowed.reshape(-1, self.action_dim), MASKED_LOGIT))

    def log_prob(self, actions: Tensor) -> Tensor:
        return self._log_chances.gather(0, actions.long()[None])[0]

    def entropy(self) -> Tensor:
        return -(self._chances() * self._log_chances).sum(dim=0)

    def sample(self) -> Tensor:
        """Takes one random number, where `torch.multinomial` takes one for each action."""
        ends = self._chances().cumsum(dim=0)
        return (ends <= ends[-1] * torch.rand_like(ends[-1])).sum(dim=0)

    def mode(self) -> Tensor:
        return self._log_chances.argmax(dim=0)

    def _chances(self) -> Tensor:
        # `exp` is ten times slower where it underflows, as it does for each action that is ruled out.
        return self._log_chances.softmax(dim=0)
