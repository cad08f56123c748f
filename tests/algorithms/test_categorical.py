import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from sb3_contrib.common.maskable.distributions import MaskableCategoricalDistribution
from scipy.stats import chisquare
from stable_baselines3.common.distributions import CategoricalDistribution

from research.algorithms.rollouts import QuickCategorical


@given(st.integers(1, 400), st.sampled_from([0.01, 1, 30]), st.booleans(), st.integers(0, 1000))
def test_its_values_and_gradients_are_sb3s(n_actions, scale, masked, seed):
    generator = np.random.default_rng(seed)
    logits = torch.tensor(scale * generator.normal(size=(5, n_actions)), requires_grad=True)
    actions = torch.tensor(generator.integers(n_actions, size=5))
    masks = generator.random((5, n_actions)) < 0.3
    masks[range(5), actions] = True

    def results(kind):
        distribution = kind(n_actions).proba_distribution(logits)
        if masked:
            distribution.apply_masking(masks)
        values = [distribution.log_prob(actions), distribution.entropy()]
        gradients = [torch.autograd.grad(value.sum(), logits, retain_graph=True)[0] for value in values]
        return torch.cat([part.ravel() for part in (*values, *gradients, distribution.mode())]).tolist()

    stock = MaskableCategoricalDistribution if masked else CategoricalDistribution
    assert results(QuickCategorical) == pytest.approx(results(stock), abs=1e-9)


def test_samples_follow_the_chances_and_never_take_an_impossible_action():
    torch.manual_seed(0)
    chances, count = torch.tensor([0, 0.5, 0.001, 0, 0.3, 0.199, 0]), 200_000
    samples = QuickCategorical(7).proba_distribution(chances.log().expand(count, 7)).sample()
    counts, possible = samples.bincount(minlength=7), chances > 0
    assert counts[possible].sum() == count
    assert chisquare(counts[possible], count * chances[possible].numpy(), sum_check=False).pvalue > 0.01


def test_a_masked_action_is_never_drawn_however_likely_it_was():
    torch.manual_seed(0)
    distribution = QuickCategorical(4).proba_distribution(torch.tensor([500.0, 0, 0, 500]).expand(10_000, 4))
    distribution.apply_masking(np.tile([False, True, True, False], (10_000, 1)))
    assert distribution.sample().unique().tolist() == [1, 2]
