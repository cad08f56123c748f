"""Numbers and choices in one action."""

from pathlib import Path

import numpy as np
import pytest
import torch
from gymnasium import spaces
from torch.distributions import Categorical, Normal

from research import load_run
from research.backends.shared.worlds.layout import Layout
from research.core.spaces.special import mixed_box
from research.policies.joint import JointDistribution
from research.runs.migration import upgraded_config
from tests.harness import USER_CONF, command, refusal, train
from tests.stand_ins import executable

pytestmark = pytest.mark.slow

ARCHER = (f"--config-dir={USER_CONF}", "env=shaped", "env._target_=riddles.Archer")
LEARN = ("algo.n_steps=16", "algo.batch_size=64", "algo.n_epochs=4", "algo.learning_rate=0.01")
SPACE = mixed_box(-np.ones(7, np.float32), np.ones(7, np.float32), [[3], 2, [2]])


def test_the_distribution_is_the_product_of_its_parts():
    torch.manual_seed(0)
    outputs, log_std = torch.randn(7).expand(20_000, 7), torch.randn(7)
    joint = JointDistribution(SPACE, outputs, log_std)
    joint.apply_masking(np.tile([True, False, True, True, True], (20_000, 1)))
    first = Categorical(logits=outputs[0, :3] + torch.tensor([0, -1e9, 0]))
    numbers, last = Normal(outputs[0, 3:5], log_std[3:5].exp()), Categorical(logits=outputs[0, 5:])

    actions = joint.sample()
    chosen = torch.from_numpy(SPACE.chosen(actions.numpy()))
    wanted = (
        first.log_prob(chosen[:, 0]) + numbers.log_prob(actions[:, 3:5]).sum(1) + last.log_prob(chosen[:, 1])
    )
    torch.testing.assert_close(joint.log_prob(actions), wanted)
    torch.testing.assert_close(joint.entropy()[0], first.entropy() + numbers.entropy().sum() + last.entropy())
    assert chosen[:, 0].bincount() / 20_000 == pytest.approx(first.probs, abs=0.015)
    assert actions[:, 3:5].std(dim=0) == pytest.approx(numbers.stddev, rel=0.03)


@pytest.mark.parametrize("memory", [0, 4])
def test_a_dict_action_is_learned_within_its_masks_and_exported(godot, capsys, memory):
    scoring = ("eval.final_episodes=50", "eval.deterministic=true", f"policy.memory={memory}")
    run = train(Path("run"), *ARCHER, "algo=maskable_ppo", *LEARN, "train.steps=2000", *scoring)
    assert run.read_summary()["scores"]["return"]["mean"] > 0.85
    action, _ = load_run("run").predict(2, deterministic=True, action_masks=np.array([True, False, False]))
    assert (action["target"], action["pull"]) == (1, pytest.approx([0.5], abs=0.2))
    for target in ("onnx", "sb3", "gdscript"):
        command("export", "run=run", f"target={target}")
        assert "agreed with the policy on 256" in capsys.readouterr().out


def test_unity_gives_its_masks_to_a_mixed_policy_with_memory_and_entities(tmp_path, capsys):
    game = executable(tmp_path, "unity_player", "--actions=hybrid", "--masks", "--sensors=channels_last")
    overrides = (
        "env=unity",
        f"env.executable={game}",
        "env.window=true",
        "algo=maskable_ppo",
        "policy.memory=4",
    )
    run = train(Path("run"), *overrides, *LEARN, "train.steps=100")
    assert not run.checkpoints.load_latest(["masks"])["masks"].all()
    assert "features_extractor.encoders.0.keys.weight" in run.checkpoints.load_latest(["policy"])["policy"]
    command("export", "run=run", "target=unity")
    assert "agreed with the policy on 256" in capsys.readouterr().out


def test_a_config_of_format_1_keeps_its_scores_and_its_flat_entities():
    observations = {"obs_0": spaces.Box(-np.inf, np.inf, (2, 2))}
    actions = {"continuous": spaces.Box(-1, 1, (2,)), "discrete": spaces.MultiDiscrete([3])}
    layout = Layout("Unity", observations, actions, tuple(actions))
    values = {"env": {"name": "unity"}, "policy": {"name": "mlp"}}
    old, new = (upgraded_config(values, stored_format, layout) for stored_format in (1, 2))
    assert old["policy"]["format_1"] and old["env"]["format_1"]
    assert "format_1" not in new["policy"] | new["env"]


def test_an_algorithm_that_would_ignore_the_masks_is_refused(capsys):
    assert "Use algo=maskable_ppo" in refusal(capsys, "train", *ARCHER, "algo=ppo")
