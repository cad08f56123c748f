import json
import shutil
from pathlib import Path

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from PIL import Image
from scipy import stats

from research.backends.shared.opponents import RandomPlayer
from research.pcgrl import level_stats
from research.playing.episodes import play_episodes
from research.playing.scores import estimate
from tests.harness import (
    DEADLINE_SECONDS,
    TINY_ZELDA,
    USER_CONF,
    command,
    command_process,
    generated,
    refusal,
    stack,
    train,
)


@given(st.lists(st.booleans(), min_size=1))
def test_rates_get_wilsons_interval(outcomes):
    score = estimate(np.array(outcomes))
    expected = stats.binomtest(sum(outcomes), len(outcomes)).proportion_ci(method="wilson")
    assert (score.low, score.high) == pytest.approx(tuple(expected))


def test_means_get_students_interval():
    values = np.array([1.0, 2.0, 4.0, 9.0])
    score = estimate(values)
    assert (score.low, score.high) == pytest.approx(tuple(stats.ttest_1samp(values, 0).confidence_interval()))
    assert estimate(values[:1]).cells() == ("1.00", "")


def test_short_episodes_are_not_over_counted():
    env = stack("env=counter", "vec.n_envs=2")
    env.reset(options={"length": np.array([1, 20])})
    assert play_episodes(env, RandomPlayer(env.single_action_space, 0), 5, seed=0).scores[
        "length"
    ].tolist() == [1, 20, 1, 20, 1]


def scores(run, name, *arguments):
    command("evaluate", f"run={run.path}", f"out={name}.json", *arguments)
    return json.loads(Path(f"{name}.json").read_text())


@pytest.mark.slow
def test_evaluate_repeats_the_final_evaluation_of_a_normalised_run(tmp_path, capsys):
    run = train(
        tmp_path / "run", *TINY_ZELDA, "wrappers.normalize.observations=true", "eval.final_episodes=8"
    )
    result = scores(run, "same", "episodes=8", "seed=0")
    assert result["policy"] == run.read_summary()["scores"]
    assert result["random"]["return"] != result["policy"]["return"]
    assert "95% interval" in capsys.readouterr().out
    assert scores(run, "other", "episodes=8", "checkpoint=best")["policy"] != result["policy"]


def test_evaluate_takes_another_environment(zelda_run):
    result = scores(
        zelda_run, "scores", "episodes=1e1", "env.change_percentage=0.05", "env.width=20", "vec=dummy"
    )
    assert result["random"]["changes"]["mean"] == 7


def test_generate_writes_every_episode_with_true_statistics(zelda_run):
    levels = generated(zelda_run, "my levels (2)", "count=70")
    assert len(levels) == len({str(level["start"]) for level in levels}) == 70
    for level in levels:
        assert level["stats"] == level_stats("zelda", level["map"])
        assert 0 < np.not_equal(level["start"], level["map"]).sum() <= 15
    assert not all(level["success"] or level["playable"] for level in levels)
    assert Image.open("my levels (2)/levels.png").width > 8 * 13 * 32


def test_compared_runs_meet_the_same_start_maps(zelda_run, tmp_path):
    other = train(tmp_path / "run", *TINY_ZELDA, "seed=9", "vec.n_envs=4", "train.steps=64")
    one, two = generated(zelda_run, "one", "count=6"), generated(other, "two", "count=6")
    assert [level["start"] for level in one] == [level["start"] for level in two]
    assert one != two


@pytest.mark.parametrize(
    ("name", "arguments", "expected"),
    [
        ("evaluate", "episode=5", "Did you mean episodes?"),
        ("evaluate", "episodes=0", "episodes=0"),
        ("evaluate", "env.widht=5", "Did you mean env.width?"),
        ("evaluate", "env.problem=binary", "has another network"),
        ("evaluate", "run=nowhere", "not a run directory"),
        ("evaluate", "out=levels.jsonl", "exists"),
        ("generate", "out=.", "already holds levels"),
    ],
)
def test_bad_input(zelda_run, capsys, name, arguments, expected):
    Path("levels.jsonl").write_text("mine")
    assert expected in refusal(capsys, name, f"run={zelda_run.path}", arguments)
    assert Path("levels.jsonl").read_text() == "mine"


@pytest.mark.slow
def test_generate_refuses_a_run_that_makes_no_levels(tmp_path, capsys):
    run = train(tmp_path / "run", "+experiment=counting", f"--config-dir={USER_CONF}")
    assert "makes no levels" in refusal(capsys, "generate", f"run={run.path}")


@pytest.mark.slow
def test_a_run_finds_its_own_modules_from_anywhere_and_after_they_move(tmp_path):
    shutil.copytree(USER_CONF, "conf")
    run = train(tmp_path / "run", "+experiment=counting", "--config-dir=conf")

    def evaluate(*arguments):
        with command_process(
            "evaluate", f"run={run.path}", "episodes=2", *arguments, cwd=run.path
        ) as process:
            return process.communicate(timeout=DEADLINE_SECONDS)[0]

    assert "95% interval" in evaluate()
    Path("conf").rename("moved")
    assert "Name its folder with --config-dir" in evaluate()
    assert "95% interval" in evaluate("--config-dir", tmp_path / "moved")
