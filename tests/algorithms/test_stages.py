"""Threads that take their slots through the network, the engine and the features, against plain steps."""

import time
from contextlib import closing

import numpy as np
import pytest

from research.algorithms.building import build_model, take_fast_path
from research.compute.thread_pool import Job
from research.core.contract import Wrapper
from research.envs.adapter import Sb3Adapter
from research.pcgrl.batch import LevelBatch
from tests.harness import config, stack

pytestmark = pytest.mark.slow

SMALL = ("vec.n_envs=21", "algo.n_steps=30", "algo.batch_size=210", "train.threads=3")


@pytest.fixture
def begun(monkeypatch):
    """The actions of each step that was worked on ahead. All work is cut into pieces."""
    monkeypatch.setattr("research.compute.thread_pool.WORTH_SHARING_SECONDS", 1e-12)
    begin_step = LevelBatch.begin_step
    calls = []

    def noted(batch, actions):
        calls.append(actions)
        return begin_step(batch, actions)

    monkeypatch.setattr(LevelBatch, "begin_step", noted)
    return calls


def trained(*overrides, wrap=lambda env: env):
    """The weights and the games after two updates."""
    options = config(*overrides, *SMALL)
    with closing(Sb3Adapter(wrap(stack(*overrides, *SMALL)))) as envs:
        model = build_model(options, envs)
        assert take_fast_path(model, options)
        model.learn(2 * 21 * 30, log_interval=None)
        weights = [part.detach().numpy() for part in model.policy.parameters()]
        return {"weights": weights, **envs.stack.unwrapped.get_state()}


@pytest.mark.parametrize(
    "overrides",
    [
        ("+experiment=zelda_narrow",),
        ("+experiment=zelda_narrow", "policy.memory=8"),
        ("+experiment=zelda_varied",),
        ("+experiment=binary_control",),
        ("+experiment=binary_wide", "env.width=6", "env.height=5"),
        ("+experiment=zelda_narrow", "wrappers=[crop,one_hot]", "wrappers.crop.size=3"),
    ],
)
def test_working_ahead_changes_no_bit(overrides, begun):
    plain = trained(*overrides, "vec.threads=1")
    assert not begun
    np.testing.assert_equal(trained(*overrides, "vec.threads=3"), plain)
    assert len(begun) == 60


def test_a_threads_speed_changes_no_bit(begun, monkeypatch):
    def with_slow(slow_thread):
        def take_part(job, thread):
            if thread == slow_thread:
                time.sleep(0.001)
            usual(job, thread)

        monkeypatch.setattr(Job, "take_part", take_part)
        return trained("+experiment=zelda_narrow", "vec.threads=3")

    usual = Job.take_part
    np.testing.assert_equal(with_slow(0), with_slow(1))


def test_a_users_wrapper_may_change_the_actions(begun):
    class Idle(Wrapper):
        def step(self, actions):
            return self.env.step(np.zeros_like(actions))

    games = trained("+experiment=zelda_narrow", "vec.threads=3", wrap=Idle)
    assert not begun
    assert (games["iterations"] == 60).all()
    assert not games["changes"].any()
