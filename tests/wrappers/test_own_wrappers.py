"""A user's wrapper can do what a built-in can."""

from pathlib import Path

import numpy as np
import pytest

from research import UserError, load_run
from tests.harness import USER_CONF, command, refusal, rows, train

pytestmark = pytest.mark.slow

COUNTING = (f"--config-dir={USER_CONF}", "+experiment=counting", "train.steps=32")
SCALED = """
import numpy as np
from research import Wrapper

class Scaled(Wrapper):
    def __init__(self, env):
        super().__init__(env)
        self.largest = np.ones(2, np.float32)

    def reset(self, **named):
        observations, info = self.env.reset(**named)
        return observations / self.largest, info

    def step(self, actions):
        observations, *rest = self.env.step(actions)
        if self.training:
            self.largest = np.maximum(self.largest, observations.max(axis=0))
        return observations / self.largest, *rest

    def get_state(self):
        return {"largest": self.largest}

    def set_state(self, state):
        self.largest = state["largest"]

    def tensor_function(self):
        return lambda observations: observations / observations.new_tensor(self.largest)
"""


@pytest.mark.parametrize("name", ["StepsSeen", "PlainStepsSeen"])
def test_its_state_follows_the_policy_into_evaluation(name):
    run = train(Path("run"), *COUNTING, f"+wrappers.own._target_=parts.{name}", "eval.final_episodes=3")
    assert run.read_summary()["scores"]["seen"]["mean"] == 16
    assert load_run("run").evaluate(3)["seen"].mean == 16


def test_a_bonus_reaches_the_learner_but_not_the_returns():
    overrides = (*COUNTING, "algo.learning_rate=0", "eval.final_episodes=5")
    plain = train(Path("plain"), *overrides)
    paid = train(Path("paid"), *overrides, "+wrappers.own._target_=parts.RawBonus")
    assert paid.read_summary()["scores"] == plain.read_summary()["scores"]
    assert rows(paid)[0]["rollout/ep_rew_mean"] == rows(plain)[0]["rollout/ep_rew_mean"]
    assert rows(paid)[0]["train/value_loss"] > 50 * rows(plain)[0]["train/value_loss"]


@pytest.fixture
def scaled():
    Path("scaling.py").write_text(SCALED)
    return train(Path("run"), *COUNTING, "+wrappers.own._target_=scaling.Scaled")


def test_an_export_holds_its_normaliser(scaled, capsys):
    command("export", "run=run", "out=policy.onnx")
    output = capsys.readouterr()
    assert "It takes the game's own observations, and agreed" in output.out
    assert not output.err


def test_a_renamed_class_keeps_its_state(scaled):
    Path("renamed.py").write_text(SCALED.replace("Scaled", "Divided"))
    config = scaled.path / "config.yaml"
    config.write_text(config.read_text().replace("scaling.Scaled", "renamed.Divided"))
    command("train", "resume=run", "train.steps=64", "trust_run=true")
    np.testing.assert_equal(
        scaled.checkpoints.load_latest(["wrappers"])["wrappers"]["own"]["largest"], [5, 1]
    )


def test_state_that_the_checkpoint_lacks_is_an_error(capsys):
    Path("scaling.py").write_text(SCALED)
    run = train(Path("run"), *COUNTING, "+wrappers.own._target_=parts.RawBonus")
    config = run.path / "config.yaml"
    config.write_text(config.read_text().replace("parts.RawBonus", "scaling.Scaled"))
    assert "lacks the state of wrappers.own" in refusal(
        capsys, "train", "resume=run", "train.steps=64", "trust_run=true"
    )
    with pytest.raises(UserError, match=r"lacks the state of wrappers\.own"):
        load_run("run", trust_run=True).evaluate(1)
