import os
import signal
import sys

import numpy as np
import psutil
import pytest

from research.runs.checkpoints import read_archive
from research.runs.directory import RunDirectory
from tests.harness import (
    DEADLINE_SECONDS,
    TINY_ZELDA,
    USER_CONF,
    command,
    is_gone,
    refusal,
    rows,
    same_weights,
    train,
    training_arguments,
    training_process,
    untimed_rows,
    wait_until,
    weights,
)

pytestmark = pytest.mark.slow

USER = f"--config-dir={USER_CONF}"
ZELDA = (
    "env.problem=zelda",
    "wrappers=[level_features,max_step,normalize,frame_stack,interrupt]",
    "wrappers.max_step.steps=12",
    "vec.n_envs=4",
)
PPO = ("algo.n_steps=8", "algo.batch_size=16", "algo.n_epochs=2", "algo.ent_coef={start:0.1,end:0}")
CONTROL = (*ZELDA, "wrappers.conditional_reward.controls=[path-length,enemies]", "wrappers.max_step.steps=3")
TAUGHT = (
    *CONTROL,
    "wrappers=[level_features,max_step,conditional_reward,alp_gmm,elite_bootstrap,interrupt]",
    "wrappers.alp_gmm.refit_every=30",
    "wrappers.alp_gmm.refit_steps=0",
    "wrappers.elite_bootstrap.ordinary=6",
    "wrappers.elite_bootstrap.elite=2",
)
UNIFORM = (
    *CONTROL,
    "wrappers=[level_features,max_step,conditional_reward,uniform_targets,interrupt]",
    "wrappers.uniform_targets.redraw_chance=0.1",
)
OFF_POLICY = ("algo.learning_starts=40", "algo.buffer_size=120", "algo.batch_size=8")


@pytest.mark.parametrize(
    ("at", "overrides"),
    [
        (37, (*ZELDA, *PPO)),
        (37, (*ZELDA, *PPO, "vec=dummy")),
        (37, (*ZELDA, *PPO, "algo=recurrent_ppo", "algo.lstm_size=8")),
        (37, (*ZELDA, *PPO, "policy.memory=8", "policy.memory_steps=3")),
        (37, (*TAUGHT, *PPO)),
        (37, (*UNIFORM, *PPO)),
        (37, (*ZELDA, "algo=a2c")),
        (5, (*ZELDA, *OFF_POLICY, "algo=dqn", "algo.target_update_interval=28")),
        (37, (*ZELDA, *OFF_POLICY, "algo=dqn", "wrappers=[crop,max_step,interrupt]", "wrappers.crop.size=3")),
        (
            37,
            (
                "env=counter",
                "env.continuous=true",
                "vec.n_envs=4",
                "wrappers=[interrupt]",
                *OFF_POLICY,
                "algo=sac",
            ),
        ),
    ],
)
def test_an_interrupted_run_ends_with_the_same_weights_and_rows(tmp_path, monkeypatch, at, overrides):
    overrides = (
        USER,
        *overrides,
        "train.steps=320",
        "train.log_every=50",
        "algo.learning_rate={start:1e-2,end:1e-3}",
    )
    overrides += ("eval.every=100", "eval.episodes=2", "eval.max_steps=20")
    whole = train(tmp_path / "whole", *overrides)
    with monkeypatch.context() as patched:
        patched.setenv("INTERRUPT_AT", str(at))
        train(tmp_path / "parts", *overrides)
    parts = RunDirectory(tmp_path / "parts")
    assert parts.read_summary()["status"] == "interrupted"
    assert 0 < parts.read_summary()["steps"] < 320
    assert not same_weights(whole, parts)

    command("train", f"resume={parts.path}")
    assert same_weights(whole, parts)
    assert untimed_rows(parts) == untimed_rows(whole)
    assert list(parts.checkpoints.kept()) == list(whole.checkpoints.kept())


def test_evaluation_draws_nothing_from_trainings_streams(tmp_path, zelda_run):
    assert same_weights(train(tmp_path / "run", *TINY_ZELDA, "eval.every=128", "eval.episodes=3"), zelda_run)


LONGER = (*TINY_ZELDA, "train.steps=40000", "train.checkpoint_seconds=0.05")


@pytest.fixture(scope="module")
def uninterrupted(tmp_path_factory):
    return train(tmp_path_factory.mktemp("whole") / "run", *LONGER)


@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGTERM, signal.SIGKILL])
def test_a_real_signal_loses_nothing(tmp_path, capsys, uninterrupted, number):
    run = RunDirectory(tmp_path / "run")
    with training_process(run.path, *LONGER) as process:
        wait_until(lambda: run.read_summary().get("steps", 0) > 1000)
        process.send_signal(signal.SIGSTOP)
        assert "in use by a live run" in refusal(capsys, "train", f"resume={run.path}")
        os.killpg(process.pid, number)
        process.send_signal(signal.SIGCONT)
        output = process.communicate(timeout=DEADLINE_SECONDS)[0]
    if number != signal.SIGKILL:
        assert (process.returncode, run.read_summary()["status"]) == (0, "interrupted")
        assert f"resume={run.path}" in output
    assert run.read_summary()["steps"] < 40000
    with run.metrics.open("a") as metrics:
        metrics.write('{"step": 99, "cut off')

    train(run.path, *LONGER)
    assert same_weights(run, uninterrupted)
    assert untimed_rows(run) == untimed_rows(uninterrupted)


@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGKILL])
def test_workers_and_wandb_end_with_the_trainer(tmp_path, number):
    run = RunDirectory(tmp_path / "run")
    overrides = ("+experiment=cartpole", "vec=subproc", "vec.n_envs=2", "algo.batch_size=64", "logger=wandb")
    with training_process(
        run.path, *overrides, "train.steps=1e8", "train.checkpoint_seconds=0.05"
    ) as process:
        wait_until(lambda: run.read_summary().get("steps", 0) > 0)
        children = psutil.Process(process.pid).children(recursive=True)
        os.killpg(process.pid, number) if number == signal.SIGINT else process.kill()
        output = process.communicate(timeout=DEADLINE_SECONDS)[0]
    assert len(children) >= 3
    wait_until(lambda: all(map(is_gone, children)))
    if number == signal.SIGINT:
        assert "Traceback" not in output
        steps = run.read_summary()["steps"]
        command("train", f"resume={run.path}", f"train.steps={steps + 64}", "logger=none")
        assert run.read_summary()["steps"] == steps + 64


def test_a_damaged_checkpoint_falls_back_on_the_one_before(tmp_path, capsys, zelda_run):
    run = train(tmp_path / "run", *TINY_ZELDA, "train.checkpoint_seconds=1e-9")
    run.checkpoints.newest_first()[0].write_bytes(b"damaged")
    command("train", f"resume={run.path}")
    assert "is damaged. Using the checkpoint before it" in capsys.readouterr().err
    assert same_weights(run, zelda_run)
    assert [row["step"] for row in rows(run)] == [row["step"] for row in rows(zelda_run)]


def test_minutes_count_across_resumes(tmp_path):
    run = train(tmp_path / "run", *TINY_ZELDA, "train.steps=null", "train.minutes=0.03")
    first = run.read_summary()
    command("train", f"resume={run.path}", "train.minutes=0.01")
    assert run.read_summary()["steps"] == first["steps"]
    rates = [row["train/learning_rate"] for row in rows(run)]
    assert rates == sorted(rates, reverse=True)
    assert rates[0] < run.read_config()["algo"]["learning_rate"]["start"]


def test_init_from_starts_a_new_run_from_those_weights(tmp_path, capsys, zelda_run):
    overrides = (*TINY_ZELDA, f"init_from={zelda_run.path}", "seed=5", "env.width=9", "train.steps=128")
    run = train(tmp_path / "run", *overrides, "algo.learning_rate=0")
    np.testing.assert_equal(weights(run), weights(zelda_run))
    assert run.read_summary()["steps"] == 128

    message = refusal(
        capsys, "train", *training_arguments(tmp_path / "new" / "run", *overrides, "policy.net_arch=[8]")
    )
    assert "has another network" in message
    assert not (tmp_path / "new").exists()


SEEDED = """
import gymnasium
from stable_baselines3.common.vec_env import DummyVecEnv

seeds = []

def make(n_envs, seed):
    seeds.append(seed)
    return DummyVecEnv([lambda: gymnasium.make("CartPole-v1")] * n_envs)
"""


def test_a_vecenv_is_made_with_other_seeds_for_training_resuming_and_evaluation(tmp_path):
    (tmp_path / "seeded.py").write_text(SEEDED)
    game = ("--config-dir=.", "env=vecenv", "env._target_=seeded.make", "vec.n_envs=2", *PPO)
    train(tmp_path / "run", *game, "train.steps=16")
    command("train", "resume=run", "train.steps=32", "eval.final_episodes=2")
    training, resuming, *evaluations = sys.modules["seeded"].seeds
    assert len({training, resuming, *evaluations}) == 3
    assert all(0 <= seed < 2**32 for seed in (training, resuming, *evaluations))


def test_a_best_checkpoint_that_was_scored_in_another_way_is_set_aside(tmp_path):
    counting = (USER, "+experiment=counting", "env.length=50", "eval.metric=length", "eval.final_episodes=2")
    run = train(tmp_path / "run", *counting, "train.steps=32")
    command("train", "resume=run", "train.steps=64", "eval.max_steps=3")
    best = run.read_summary()["best"]
    assert (best["steps"], best["mean"]) == (64, 3)
    (earlier,) = (run.path / "checkpoints").glob("earlier-best-*.npz")
    assert read_archive(earlier, ["ranking"])["ranking"]["rank"][0] == 50
