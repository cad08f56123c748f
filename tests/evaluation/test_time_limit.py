"""Evaluation without a number of episodes. The clock is a stand-in, which only the games' steps move."""

import json
from contextlib import closing
from pathlib import Path
from unittest.mock import patch

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import research
from research.backends.shared.opponents import RandomPlayer
from research.envs.stack import training_stack
from research.playing import time_limit
from research.playing.episodes import Playing, play_episodes
from research.playing.time_limit import Timer
from tests.harness import USER_CONF, command, config, rows, same_weights, train

USER = f"--config-dir={USER_CONF}"
COUNTING = (USER, "+experiment=counting", "algo.n_epochs=1", "eval.final_episodes=null")
slow = pytest.mark.slow


class Clock:
    """Moves by `per_step` for each slot in each step of an evaluation."""

    def __init__(self, per_step):
        self.per_step = per_step
        self.now = 0.0

    def __call__(self):
        return self.now


@pytest.fixture
def clock(monkeypatch):
    clock = Clock(per_step=0.01)
    step = Playing.step

    def timed_step(playing):
        clock.now += clock.per_step * len(playing.numbers)
        return step(playing)

    monkeypatch.setattr(Playing, "step", timed_step)
    for module in ("playing.time_limit", "training.loop", "training.budget"):
        monkeypatch.setattr(f"research.{module}.monotonic", clock)
    return clock


@pytest.fixture(scope="module")
def three_slots():
    with closing(training_stack(config("env=counter", "vec.n_envs=3"))) as stack:
        yield stack


@settings(max_examples=25)
@given(lengths=st.lists(st.integers(1, 12), min_size=1, max_size=15), seconds=st.integers(0, 40))
def test_time_leaves_whole_rounds_of_the_first_episodes_however_long_those_are(three_slots, lengths, seconds):
    actor = RandomPlayer(three_slots.single_action_space, 0)
    options = {"length": np.array(lengths)}
    with patch.object(time_limit, "monotonic", iter(range(1000)).__next__):
        timer = Timer(seconds, may_start_again=False)
        episodes = play_episodes(three_slots, actor, len(lengths), 0, options=options, timer=timer)
    assert episodes.scores["length"].tolist() == lengths[: episodes.count]
    assert episodes.count == len(lengths) or episodes.count % 3 == 0
    assert episodes.count >= min(3, len(lengths))
    if sum(lengths) * 2 <= seconds:
        assert episodes.count == len(lengths)


@slow
def test_a_slow_game_is_evaluated_for_half_a_minute_and_the_run_says_so(clock, capsys):
    clock.per_step = 0.05
    run = train("run", *COUNTING, "eval.every=32")
    printed = " ".join(capsys.readouterr().out.split())
    assert 25 < round(clock.now) <= 30
    summary = run.read_summary()
    assert 2 <= summary["evaluation"]["episodes"] < 100
    assert "eval.final_episodes=100" in printed
    assert "set eval.episodes=20" in printed
    evaluated_at = [row["step"] for row in rows(run) if "eval/mean_reward" in row]
    assert (evaluated_at, summary["skipped_evaluations"]) == ([32, 160, 320], 7)  # Each takes 5 s.

    clock.now = 0
    command("evaluate", "run=run", "out=scores.json", "env.length=10")
    assert 25 < round(clock.now) <= 30
    assert json.loads(Path("scores.json").read_text())["episodes"] == 30
    assert len(research.load_run("run", changes={"env.length": 10}).episodes()) == 60
    assert "Only 60 episodes were played" in capsys.readouterr().err

    given = train("given", *COUNTING, "eval.every=160", "eval.episodes=70", "eval.final_episodes=70")
    assert same_weights(run, given)
    assert (given.read_summary()["evaluation"]["episodes"], given.read_summary()["skipped_evaluations"]) == (
        70,
        0,
    )
    assert "no time" not in capsys.readouterr().out


@slow
def test_a_round_that_would_take_too_long_is_played_by_fewer_slots(clock):
    train("run", *COUNTING, "eval.final_episodes=0")
    clock.per_step = 0.1
    episodes = research.load_run("run", changes={"env.length": 50, "vec.n_envs": 16}).episodes()
    assert [row["length"] for row in episodes] == [50, 50]
    assert clock.now <= 30

    clock.now = 0
    clock.per_step = 0.01  # A round of all slots takes 4 s, and each checkpoint has 3.
    command("evaluate", "run=run", "checkpoint=all", "vec.n_envs=16", "env.length=25")
    assert round(clock.now) <= 30


@slow
def test_evaluations_that_decide_the_last_step_are_all_made(clock):
    clock.per_step = 1
    goal = ("eval.every=32", "train.until={return: 99}", "train.steps=128", "eval.final_episodes=0")
    assert sum("eval/mean_reward" in row for row in rows(train("run", *COUNTING, *goal))) == 3


@slow
def test_several_kinds_stop_after_the_same_round_and_each_is_scored_in_each_set(clock):
    clock.per_step = 0.3
    game = (USER, "env=pettingzoo", "env._target_=riddles.Signal", "env.train=all", "vec.n_envs=4")
    brief = (
        "algo.n_steps=8",
        "algo.batch_size=8",
        "algo.n_epochs=1",
        "train.steps=200",
        "train.keep_every=1",
    )
    run = train("run", *game, *brief, "eval.final_episodes=null", "eval.sets.other={eval.seed: 5}")
    assert {"other/return", "other/speaker/return"} <= run.read_summary()["scores"].keys()
    episodes = research.load_run("run", min(run.checkpoints.kept())).episodes()
    counts = [
        sum((row["set"], row["kind"]) == ("", kind) for row in episodes) for kind in ("speaker", "listener")
    ]
    assert 4 <= counts[0] == counts[1] < 100
