import json
import random
import shutil
import signal
import subprocess
import sys
from pathlib import Path

import gymnasium
import numpy as np
import pytest
import torch
import toys

import research
from research import UserError, load_config, load_run, run_experiment
from research.runs.directory import RunDirectory
from tests.harness import (
    DEADLINE_SECONDS,
    QUIET,
    USER_CONF,
    evaluated,
    generated,
    same_weights,
    train,
)

pytestmark = pytest.mark.slow

COUNTING = ("+experiment=counting", *QUIET, "train.steps=64")
# Libraries may set up what is theirs, so they are loaded before the first look.
IMPORTING = """
import json, logging, os, random, signal, sys, warnings
import gymnasium, hydra, matplotlib, numba, numpy, omegaconf, sb3_contrib, torch
from hydra.core.global_hydra import GlobalHydra

def shared():
    return repr([
        dict(os.environ), os.getcwd(), sys.path, sys.argv, sys.excepthook, warnings.showwarning,
        logging.root.handlers, logging.root.level, [signal.getsignal(n) for n in (2, 15)],
        random.getstate(), numpy.random.get_state()[1].tolist(), torch.get_rng_state().tolist(),
        torch.get_num_threads(), GlobalHydra.instance().hydra,
        [dict(vars(module)) for name, module in sorted(sys.modules.items()) if name in hydras],
    ])

hydras = [name for name in sys.modules if name.startswith("hydra._internal.")]
before = shared()
from research import *
print(json.dumps(shared() == before))
"""
NOTEBOOK = """
import research
from stable_baselines3.common.callbacks import BaseCallback

class Stop(BaseCallback):
    def _on_step(self):
        return self.n_calls < 40

config = research.load_config("+experiment=cartpole", "eval.final_episodes=2", "vec.n_envs=8")
config.callbacks = {"stop": {"_target_": "__main__.Stop"}}
for name in "ab":
    run = research.run_experiment(config, name)
    assert run.summary["steps"] == 320 and "wandb_id" in run.summary
"""


def counting(*overrides):
    return load_config(*COUNTING, *overrides, config_dir=USER_CONF)


def python(script):
    arguments = [sys.executable, "-c", script]
    return subprocess.check_output(arguments, text=True, timeout=DEADLINE_SECONDS)


def test_importing_changes_nothing_that_the_process_shares():
    assert json.loads(python(IMPORTING))


def test_a_class_that_has_no_file_trains_twice_in_one_process_with_wandb():
    python(NOTEBOOK)
    assert same_weights(RunDirectory(Path("a")), RunDirectory(Path("b")))
    assert all(next(Path(name).glob("wandb/offline-*/*.wandb")).stat().st_size for name in "ab")


def test_training_and_playing_put_back_what_they_borrow():
    def shared():
        generators = random.getstate(), np.random.get_state()[1].tolist(), torch.get_rng_state().tolist()
        return generators, torch.get_num_threads(), signal.getsignal(signal.SIGINT), Path.cwd()

    before = shared()
    run = run_experiment(counting("train.threads=3"), "run")
    run.evaluate(2)
    run.export("policy.onnx")
    assert shared() == before


def test_it_makes_the_run_that_the_command_makes():
    by_command = train(Path("by_command"), f"--config-dir={USER_CONF}", *COUNTING)
    run = run_experiment(counting(), "from_python")
    assert same_weights(RunDirectory(run.path), by_command)
    assert [row["step"] for row in run.metrics] == [32, 64]
    assert (run.summary["status"], run.config.train.steps) == ("finished", 64)
    scores = evaluated(Path(), "run=by_command", "episodes=9", "seed=4")
    assert run.evaluate(9, seed=4) == scores["policy"]
    assert run.evaluate(9, seed=4, baseline="random") == scores["random"]


def test_a_changed_config_is_checked_and_continues_its_run():
    config = run_experiment(counting(), "run").config
    config.train.steps = 96
    assert run_experiment(config, "run").summary["steps"] == 96
    config.algo.gamma = 0.5
    with pytest.raises(UserError, match=r"algo\.gamma is 0\.99, not 0\.5"):
        run_experiment(config, "run")
    config.algo.gamma = 7
    with pytest.raises(UserError, match=r"algo\.gamma"):
        run_experiment(config, "other")
    assert not Path("other").exists()


def test_a_signal_saves_and_then_reaches_the_caller(monkeypatch):
    monkeypatch.setenv("INTERRUPT_AT", "3")
    with pytest.raises(SystemExit):
        run_experiment(counting("wrappers=[interrupt]"), "run")
    assert load_run("run").summary["steps"] == 32


def test_predict_plays_the_games_own_observations_as_evaluation_does():
    overrides = ("wrappers=[normalize,frame_stack]", "algo=recurrent_ppo", "algo.lstm_size=8", "algo.gamma=0")
    run = run_experiment(counting(*overrides, "train.steps=960", "eval.deterministic=true"), "run")
    game = gymnasium.wrappers.RecordEpisodeStatistics(toys.Counter())
    state = None
    for seed in range(5):
        observation, info = game.reset(seed=seed)
        while "episode" not in info:
            action, state = run.predict(observation, state, np.array([observation[0] == 0]), True)
            observation, _, _, _, info = game.step(action)
    assert list(game.return_queue) == [5] * 5
    with pytest.raises(UserError, match=r"has the shape \(3,\), but its .*\(2,\)"):
        run.predict(np.zeros(3))


def test_a_generator_answers_again_without_its_files_and_as_the_command_does(zelda_run):
    run = load_run(shutil.copytree(zelda_run.path, "run"), checkpoint="best")
    first = run.generate(count=3, seed=3, keep="all")
    shutil.rmtree("run")
    again, other = (run.generate(count=3, seed=seed, keep="all") for seed in (3, 4))
    maps = [[level.map.tolist() for level in levels] for levels in (first, again, other)]
    assert maps[0] == maps[1] != maps[2]
    records = generated(zelda_run, "levels", "count=3", "seed=3", "keep=all", "checkpoint=best")
    assert [(level.map.tolist(), level.stats, level.success) for level in first] == [
        (record["map"], record["stats"], record["success"]) for record in records
    ]
    assert isinstance(first[0], research.Level)
    assert first[0]._repr_png_().startswith(b"\x89PNG")


def test_a_mistyped_option_is_named(zelda_run):
    with pytest.raises(UserError, match="Did you mean targets"):
        load_run(zelda_run.path).generate(target={"path-length": 3})
    with pytest.raises(UserError, match="checkpoint"):
        load_run(zelda_run.path, "bets")
