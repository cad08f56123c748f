"""A user's own network, algorithm and callback, from the command line."""

import inspect
import json
import shutil
import subprocess
import sys
from pathlib import Path

import numpy as np
import onnxruntime
import parts
import pytest
from stable_baselines3 import PPO

from research import load_run
from research.runs.directory import RunDirectory
from tests.harness import (
    DEADLINE_SECONDS,
    USER_CONF,
    command,
    failure,
    refusal,
    rows,
    same_weights,
    train,
    training_arguments,
    untimed_rows,
    weights,
)

pytestmark = pytest.mark.slow

COUNTING = (f"--config-dir={USER_CONF}", "+experiment=counting", "train.steps=128")
EXTRACTOR = ("policy=wide",)
POLICY = ("policy=tempered",)
ALGORITHM = ("algo=predicting",)
TALLY = ("callbacks=[tally]",)
REPLAY = ("algo=shrinking",)
TRPO = ("algo=trpo",)
STOCK = "stable_baselines3.common.callbacks"


def callback(target, **arguments):
    return [f"+callbacks.own.{name}={value}" for name, value in {"_target_": target, **arguments}.items()]


@pytest.mark.parametrize(
    "own", [EXTRACTOR, POLICY, ALGORITHM, TALLY, REPLAY, TRPO, (*EXTRACTOR, *ALGORITHM, *TALLY)], ids="+".join
)
def test_a_run_with_own_parts_resumes_exactly(monkeypatch, capsys, own):
    overrides = (*COUNTING, *own, "wrappers=[interrupt]")
    whole = train(Path("whole"), *overrides)
    with monkeypatch.context() as patched:
        patched.setenv("INTERRUPT_AT", "20")
        pieces = train(Path("pieces"), *overrides)
    assert not same_weights(whole, pieces)
    command("train", "resume=pieces")
    assert same_weights(whole, pieces)
    assert untimed_rows(pieces) == untimed_rows(whole)
    assert "Warning" not in capsys.readouterr().err


@pytest.mark.parametrize("own", [EXTRACTOR, POLICY, ALGORITHM, REPLAY, TRPO], ids="+".join)
def test_the_export_of_an_own_part_acts_as_the_run_does(own):
    run = load_run(train(Path("run"), *COUNTING, *own).path)
    observations = np.random.default_rng(0).uniform(0, 5, (64, 2)).astype(np.float32)
    session = onnxruntime.InferenceSession(run.export("policy.onnx", deterministic=True))
    exported = session.run(["action"], {session.get_inputs()[0].name: observations})[0]
    np.testing.assert_array_equal(exported.ravel(), run.predict(observations, deterministic=True)[0])


def test_a_zip_with_own_parts_loads_without_them_or_this_package():
    run = load_run(train(Path("run"), *COUNTING, *EXTRACTOR, *ALGORITHM, "wrappers=[normalize]").path)
    run.export("model.zip", target="sb3")
    observations = [[step, cue] for step in range(5) for cue in (0, 1)]
    script = (
        "import sys; sys.modules['research'] = sys.modules['parts'] = None; import stable_baselines3 as sb3; "
        f"print(sb3.PPO.load('model.zip').predict({observations}, deterministic=True)[0].tolist())"
    )
    output = subprocess.check_output([sys.executable, "-c", script], timeout=DEADLINE_SECONDS)
    assert json.loads(output) == run.predict(observations, deterministic=True)[0].tolist()


def test_the_arguments_reach_the_parts():
    run = train(Path("run"), *COUNTING, *EXTRACTOR, "policy.width=9", "+policy.net_arch=[3]", *ALGORITHM)
    assert weights(run)["mlp_extractor.policy_net.0.weight"].shape == (3, 9)
    assert all(row["train/head_loss"] > 0 for row in rows(run))
    silenced = train(Path("silenced"), *COUNTING, *ALGORITHM, "algo.weight=0")
    assert {row["train/head_loss"] for row in rows(silenced)} == {0}


def test_a_stock_class_named_by_target_trains_as_the_built_in_does():
    built_in = train(Path("built_in"), *COUNTING)
    options = built_in.read_config()["algo"]
    known = inspect.signature(PPO).parameters
    given = [f"+algo.{name}={json.dumps(value)}" for name, value in options.items() if name in known]
    Path("conf/algo").mkdir(parents=True)
    shutil.copytree(USER_CONF, "conf", dirs_exist_ok=True)
    Path("conf/algo/stock.yaml").write_text("_target_: stable_baselines3.PPO\n")
    overrides = ("--config-dir=conf", *COUNTING[1:], "algo=stock", *(f"+{word}" for word in given))
    assert same_weights(train(Path("named"), *overrides), built_in)


def test_a_callback_meets_sb3s_events_and_locals():
    train(Path("run"), *COUNTING, "train.steps=64", *callback("parts.Witness"))
    first, second = range(2, 33, 2), range(34, 65, 2)
    events = ["start", "rollout", *first, "update", "rollout", *second, "update", "end"]
    assert parts.Witness.latest.events == events
    usual = {"self", "obs_tensor", "actions", "clipped_actions", "values", "log_probs", "new_obs", "rewards"}
    assert usual | {"dones", "infos", "env", "rollout_buffer", "n_steps"} <= parts.Witness.latest.names


def test_a_callbacks_metric_is_logged_and_reported():
    run = train(Path("runs/a"), *COUNTING, *TALLY)
    assert [row["tally/calls"] for row in rows(run)] == [16, 32, 48, 64]
    train(Path("runs/b"), *COUNTING, *TALLY, *ALGORITHM)
    command("report", "runs=runs", "out=report", "metric=tally/calls")
    assert "<th>Predicting</th>" in Path("report/index.html").read_text()


def test_the_stock_limit_on_episodes_finishes_the_run():
    limit = callback(f"{STOCK}.StopTrainingOnMaxEpisodes", max_episodes="'7'")
    summary = train(Path("run"), *COUNTING, *limit, "eval.final_episodes=2").read_summary()
    # Seven episodes of five steps in each of two slots.
    assert (summary["status"], summary["stopped_by"], summary["steps"]) == ("finished", "own", 70)
    assert summary["scores"]["length"]["mean"] == 5


def test_the_stock_checkpoints_are_zips_that_sb3_loads():
    from stable_baselines3 import PPO

    train(Path("run"), *COUNTING, *callback(f"{STOCK}.CheckpointCallback", save_freq=32, save_path="zips"))
    assert PPO.load("zips/rl_model_128_steps.zip").num_timesteps == 128


def test_an_incidental_argument_changes_on_resuming_and_the_state_goes_on():
    own = (*ALGORITHM, *TALLY, "incidental=[algo.note,callbacks.tally.scale]", "+algo.note=a")
    run = train(Path("run"), *COUNTING, *own)
    command("train", "resume=run", "train.steps=160", "algo.note=abc", "callbacks.tally.scale=10")
    assert (rows(run)[-1]["train/note_length"], rows(run)[-1]["tally/calls"]) == (3, 800)


def test_state_that_cannot_be_saved_is_named_on_resuming(capsys):
    train(Path("run"), *COUNTING, *callback("parts.Opaque"))
    assert "Opaque.numbers" in refusal(capsys, "train", "resume=run", "train.steps=160")
    command("train", "resume=run", "train.steps=160", "train.inexact_resume=true")
    assert RunDirectory("run").read_summary()["steps"] == 160


def test_a_callback_that_returns_nothing_is_no_silent_stop(capsys):
    arguments = training_arguments("run", *COUNTING, *callback("parts.Forgetful"))
    assert "callbacks.own: _on_step gave None" in failure(capsys, "train", *arguments)


def test_a_search_tunes_an_own_argument():
    space = ("+search.space.algo.weight=[0.25]", "search.trials=1", "search.pruner=none")
    overrides = (*COUNTING, *ALGORITHM, *TALLY, "+search=rates", "search.space.algo.learning_rate=[0.01]")
    command("tune", *overrides, *space, "logger=none", "eval.final_episodes=2", "hydra.sweep.dir=search")
    trial = RunDirectory(Path("search/trial-0"))
    assert trial.read_config()["algo"]["weight"] == 0.25
    assert {"train/head_loss", "tally/calls"} <= rows(trial)[-1].keys()


@pytest.mark.parametrize(
    ("overrides", "expected"),
    [
        ((*EXTRACTOR, "policy._target_=parts.Tally"), "policy._target_=parts.Tally must be a subclass of"),
        ((*EXTRACTOR, "policy._target_=parts.Wdie"), "policy._target_=parts.Wdie"),
        ((*EXTRACTOR, "+policy.widht=3"), "policy.widht is not an argument of parts.Wide. Did you mean"),
        ((*EXTRACTOR, "+policy.gives=4"), "must give features of the shape (7, 6)"),
        ((*EXTRACTOR, "+policy.takes=3"), "policy._target_=parts.Wide fails on 7 observations in Box"),
        ((*POLICY, "+policy.temprature=3"), "policy.temprature is not an argument of parts.Tempered"),
        ((*POLICY, "algo=dqn"), "must be a subclass of DQNPolicy for algo=dqn"),
        ((*POLICY, "~policy.temperature", "policy._target_=parts.ThreeLogits"), "each of the 2 actions"),
        ((*ALGORITHM, "algo._target_=parts.Wide"), "must be a subclass of SB3's BaseAlgorithm"),
        ((*ALGORITHM, "+algo.wieght=2"), "algo.wieght is not an argument of parts.Predicting"),
        ((*ALGORITHM, "+algo.seed=2"), "algo.seed is set by the run"),
        ((*ALGORITHM, "+algo.gamma=2"), "algo.gamma"),
        (callback("parts.Wide"), "callbacks.own._target_=parts.Wide must be a subclass of SB3's BaseCall"),
        (callback("builtins.object"), "must be a subclass of SB3's BaseCallback"),
        (callback("os.getcwd"), "must make an SB3 BaseCallback, but it made a str"),
        (callback("parts.Tally", scael=1), "callbacks.own.scael is not an argument of parts.Tally"),
        (callback(f"{STOCK}.StopTrainingOnMaxEpisodes"), "max_episodes"),
        (("+env.wrappers=[parts.RawBonus]",), "env.wrappers.0._target_=parts.RawBonus must be a gymnasium.W"),
        (("+env.wrappers=[gymnasium.wrappers.TimeLimit]",), "max_episode_steps"),
        (("+env.wrappers=[gymnasium.wrappers.NormalizeObservation]",), "Use wrappers=[normalize]"),
        (("+env.wrappers=[gymnasium.wrappers.ClipAction]",), "does not suit this environment"),
        (("policy.activation=swishy",), "policy.activation"),
        (("policy.optimizer=adam", "+policy.optimizer_kwargs.beta=1"), "policy.optimizer_kwargs.betas?"),
        (("algo.use_sde=true",), "algo.use_sde needs Box actions"),
        (("algo=dqn", "policy.net_arch={pi:[4],vf:[4]}"), "Q-learning has one network"),
        (("algo=td3",), "algo=td3 needs Box actions"),
    ],
)
def test_a_part_that_does_not_fit_is_refused_before_the_run_is_made(capsys, overrides, expected):
    assert expected in refusal(capsys, "train", *training_arguments("runs/a", *COUNTING, *overrides))
    assert not Path("runs").exists()
