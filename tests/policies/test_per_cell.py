import numpy as np
import pytest
import torch

from research.algorithms.building import build_policy
from research.envs.stack import training_stack
from tests.harness import config

pytestmark = pytest.mark.slow

CONTROL = "wrappers.conditional_reward.controls=path-length"
MAZE = [[1, 0, 1], [0, 0, 1]]


@pytest.mark.parametrize(
    "overrides",
    [
        ["wrappers=[level_features]"],
        ["wrappers=[one_hot,frame_stack]"],
        ["wrappers=[one_hot,frame_stack]", "wrappers.one_hot.split_binary=true"],
        ["wrappers=[one_hot,conditional_reward]", CONTROL],
        ["wrappers=[one_hot,conditional_reward,frame_stack]", CONTROL],
        ["wrappers=[one_hot,frame_stack,conditional_reward]", CONTROL],
    ],
    ids=" ".join,
)
def test_it_can_clear_any_wall_and_rules_out_only_edits_that_change_nothing(overrides):
    options = config("+experiment=binary_wide", "env.width=3", "env.height=2", "vec.n_envs=1", *overrides)
    env = training_stack(options)
    policy = build_policy(options, env)
    env.reset(options={"map": [MAZE]})
    observations, _, _, _, info = env.step(np.array([0]))
    assert info["map"].tolist() == [[[0, 0, 1], [0, 0, 1]]]
    probabilities = policy.get_distribution(torch.as_tensor(observations)).distribution.probs
    possible = probabilities.detach().numpy().reshape(2, 3, 2) > 0
    assert np.array_equal(possible, info["map"][0, :, :, None] != np.arange(2))
