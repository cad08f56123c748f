"""SB3's distribution over a `Discrete` action, masked or not, with less work for each sample."""

import torch
from stable_baselines3.common.distributions import CategoricalDistribution
from torch import Tensor
from torch.distributions import Categorical

from research.policies.joint import MASKED_LOGIT
from research.rows import Array


class QuickCategorical(CategoricalDistribution):
    """It holds a row for each action, since torch's softmax is slow along short rows."""

    def proba_distribution(self, action_logits: Tensor) -> "QuickCategorical":
        self._log_probs = action_logits.T.log_softmax(dim=0)
        return self

    @property
    def distribution(self) -> Categorical:  # type: ignore[override]
        """Torch's, which SB3's class has and a user's loss may ask for."""
        return Categorical(logits=self._log_probs.T)

    def apply_masking(self, masks: Array | Tensor) -> None:
        allowed = torch.as_tensor(masks, dtype=torch.bool, device=self._log_probs.device)
        self.proba_distribution(self._log_probs.T.where(allowed.reshape(-1, self.action_dim), MASKED_LOGIT))

    def log_prob(self, actions: Tensor) -> Tensor:
        return self._log_probs.gather(0, actions.long()[None])[0]

    def entropy(self) -> Tensor:
        return -(self._probabilities() * self._log_probs).sum(dim=0)

    def sample(self) -> Tensor:
        """Takes one random number, where `torch.multinomial` takes one for each action."""
        ends = self._probabilities().cumsum(dim=0)
        return (ends <= ends[-1] * torch.rand_like(ends[-1])).sum(dim=0)

    def mode(self) -> Tensor:
        return self._log_probs.argmax(dim=0)

    def _probabilities(self) -> Tensor:
        # `exp` is ten times slower where it underflows, as it does for each action that is ruled out.
        return self._log_probs.softmax(dim=0)
