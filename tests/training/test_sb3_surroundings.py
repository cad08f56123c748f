"""What SB3's parts are handed, and what they leave alone: infos, dtypes and the process's generators."""

import random
from pathlib import Path

import numpy as np
import pytest
import torch
from torch.overrides import TorchFunctionMode

from research import load_run
from tests.harness import USER_CONF, command, envs_of, refusal, train, training_arguments

pytestmark = pytest.mark.slow

USER = f"--config-dir={USER_CONF}"
SPY = "+callbacks.spy._target_=tests.user_conf.gauges.Spy"
TINY = ("vec.n_envs=2", "algo.n_steps=4", "algo.batch_size=8", "algo.n_epochs=1", "train.steps=8")
WIDE = (
    "env=corridor",
    "~env.cells",
    "env._target_=gauges.Gauge",
    "+env.dtype=float64",
    "+env.continuous=true",
)


def test_a_callback_sees_the_same_infos_from_a_native_batch_as_from_single_games():
    from tests.user_conf.gauges import Spy

    seen = {}
    for vec in ("batched", "dummy"):
        train(Path(vec), "+experiment=binary_narrow", f"vec={vec}", *TINY, SPY)
        seen[vec] = [[(info["map"], info["metrics"]) for info in infos] for infos in Spy.found["infos"]]
    assert len(seen["batched"]) == 4
    np.testing.assert_equal(seen["batched"], seen["dummy"])


def test_a_loop_of_the_users_sees_them_too():
    with envs_of("+experiment=binary_narrow", "vec.n_envs=2") as envs:
        envs.reset()
        infos = envs.step(np.zeros(2, int))[3]
        assert [info["map"].shape for info in (*infos, *envs.reset_infos)] == [(14, 14)] * 4


def test_evaluating_and_exporting_seed_no_gpu_and_leave_the_other_generators_as_they_were(monkeypatch):
    train(Path("run"), USER, "env=counter", *TINY)
    seeded = []
    for module, name in (
        (torch.cuda, "manual_seed_all"),
        (torch.cuda, "manual_seed"),
        (torch.mps, "manual_seed"),
    ):
        monkeypatch.setattr(module, name, seeded.append)

    def states():
        return random.getstate(), np.random.get_state(), torch.get_rng_state().numpy()

    before = states()
    run = load_run("run", device="cpu")
    run.evaluate(2)
    load_run(
        run.export("model.zip", target="sb3"),
        trust_zip=True,
        config_dir=USER_CONF,
        changes={"env": "counter"},
    ).evaluate(2)
    run.export("policy.onnx")
    assert not seeded
    np.testing.assert_equal(states(), before)


class WithoutFloat64(TorchFunctionMode):
    """Stands in for Apple's GPUs, which refuse any tensor of float64 that is sent to them."""

    def __torch_function__(self, function, types, args=(), kwargs=None):
        result = function(*args, **kwargs or {})
        if function is torch.Tensor.to or "device" in (kwargs or {}):
            assert result.dtype != torch.float64
        return result


@pytest.mark.parametrize(
    "overrides",
    [
        (*TINY, "policy.activation=elu", "wrappers=[max_step]", "wrappers.max_step.steps=3"),
        (*TINY, "algo=recurrent_ppo", "algo.lstm_size=2"),
        ("algo=sac", "algo.buffer_size=20", "algo.learning_starts=4", "algo.batch_size=4", "train.steps=8"),
    ],
    ids=["ppo", "recurrent", "sac"],
)
def test_a_device_without_float64_is_sent_none(monkeypatch, overrides):
    monkeypatch.setattr("research.algorithms.building.has_float64", lambda device: False)
    overrides = (USER, *WIDE, "vec.n_envs=2", "policy.net_arch=[4]", *overrides)
    with WithoutFloat64():
        run = train(Path("run"), *overrides, "eval.final_episodes=2")
        if "policy.activation=elu" in overrides:
            command("evaluate", "run=run", "episodes=3", "baseline=false", "record=a.episodes")
            both = ("imitation=gail", "imitation.epochs=1", "imitation.demos=a.episodes")
            run = train(Path("pupil"), *overrides, *both)
    assert run.read_summary()["status"] == "finished"


@pytest.mark.parametrize(
    ("lines", "message"),
    [
        ("_target_: gauges.Inherited\nn_steps: 4\nbatch_size: 4", "train.handles_idle_slots=true"),
        ("_target_: stable_baselines3.DQN\nn_steps: 3\nbuffer_size: 20", "cannot leave out idle slots"),
    ],
)
def test_an_algorithm_that_may_learn_from_idle_slots_is_refused(capsys, lines, message):
    Path("conf/algo").mkdir(parents=True)
    Path("conf/algo/custom.yaml").write_text(lines)
    overrides = ("--config-dir=conf", f"import_paths=[{USER_CONF}]", "algo=custom", "train.steps=8")
    overrides += (
        "env=pettingzoo",
        "env._target_=riddles.Penalty",
        "env.train=keeper",
        "vec.n_envs=2",
        "train.ignore_masks=true",
    )
    assert message in refusal(capsys, "train", *training_arguments("run", *overrides))
    if message.endswith("true"):
        assert train(Path("run"), *overrides, message).read_summary()["status"] == "finished"
