"""train.keep_every, checkpoint=STEP and checkpoint=all."""

import csv
import shutil
from pathlib import Path

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import research
from research.config.schemas.run import Train
from research.runs.checkpoints import PLAYING, RESUMING, read_archive
from research.runs.directory import RunDirectory
from research.runs.metrics import read_rows
from research.training.budget import Budget
from tests.harness import USER_CONF, command, evaluated, refusal, rows, train, training_arguments, weights

COUNTING = (f"--config-dir={USER_CONF}", "+experiment=counting", "algo.n_epochs=1")
SCORED = ("eval.every=64", "eval.episodes=4", "eval.seed=1", "eval.sets.long={env.length: 9}")
slow = pytest.mark.slow


@pytest.fixture(scope="module")
def original(tmp_path_factory):
    """640 steps in rollouts of 32."""
    folder = tmp_path_factory.mktemp("kept") / "run"
    return train(folder, *COUNTING, *SCORED, "wrappers=[normalize]", "train.steps=640")


@pytest.fixture
def run(original, tmp_path):
    return RunDirectory(shutil.copytree(original.path, original.path.with_name(tmp_path.name)))


def kept_weights(run, step):
    return np.concatenate(
        [*map(np.ravel, read_archive(run.checkpoints.kept()[step], PLAYING)["policy"].values())]
    )


@given(steps=st.integers(20, 10**9), clock_speed=st.floats(0, 2), has_steps=st.booleans())
def test_any_budget_has_ten_parts(steps, clock_speed, has_steps):
    options = {"steps": steps if has_steps else None, "minutes": 1}
    budget = Budget(Train(**dict.fromkeys(Train.__dataclass_fields__) | options))
    parts = []
    for update in range(21):
        budget.seconds_before = 3 * update * (clock_speed if has_steps else 1)
        parts.append(budget.whole_parts(steps * update // 20, 10))
    assert sorted(parts) == parts
    assert set(parts) == set(range(11))


@slow
def test_ten_policies_are_kept_and_each_scores_as_it_did_in_training(run, tmp_path):
    assert research.load_run(run.path).checkpoints == list(range(64, 641, 64))
    result = evaluated(tmp_path, f"run={run.path}", "checkpoint=all", "episodes=4", "rows=all.csv")
    curve = read_rows(run.checkpoint_scores)[0]
    assert [row["step"] for row in curve] == [point["steps"] for point in result["checkpoints"].values()]
    assert sorted(times := [row["time/time_elapsed"] for row in curve]) == times
    names = ("step", "eval/mean_reward", "eval/long/return", "eval/long/length")
    logged = [[row[name] for name in names] for row in rows(run) if "eval/mean_reward" in row]
    assert [[row[name] for name in names] for row in curve[:-1]] == logged
    assert len(list(csv.DictReader(Path("all.csv").read_text().splitlines()))) == 10 * 2 * 4
    assert list(run.media.glob("checkpoints-*.png"))


@slow
def test_a_curve_of_another_game_stays_out_of_the_run(run, tmp_path):
    for path in list(run.checkpoints.kept().values())[2:]:
        path.unlink()
    run.checkpoints.kept()[64].write_bytes(b"damaged")
    result = evaluated(tmp_path, f"run={run.path}", "checkpoint=all", "episodes=2", "env.length=3")
    assert [(each["steps"], each["scores"]["length"]["mean"]) for each in result["checkpoints"].values()] == [
        (128, 3),
        (640, 3),
    ]
    assert not run.checkpoint_scores.exists()


@slow
def test_a_step_names_the_end_of_its_rollout_in_any_command(run, tmp_path, capsys):
    assert evaluated(tmp_path, f"run={run.path}", "checkpoint=1e2", "episodes=2")["steps"] == 128
    assert research.load_run(run.path, 3.2e2).episodes(1)[0]["step"] == 320
    for name in ("evaluate", "play", "export", "generate"):
        assert "[64, 128, 192," in refusal(capsys, name, f"run={run.path}", "checkpoint=96")
    assert "Only research.evaluate" in refusal(capsys, "export", f"run={run.path}", "checkpoint=all")
    assert "a step" in refusal(capsys, "evaluate", f"run={run.path}", "checkpoint=1.5")
    assert "is one file" in refusal(capsys, "evaluate", f"run={run.checkpoints.best}", "checkpoint=64")
    assert "init_from" in refusal(capsys, "train", f"resume={run.path}", "checkpoint=64")
    assert "init_from" in refusal(capsys, "train", *training_arguments("new", *COUNTING, "checkpoint=64"))

    start = (f"init_from={run.path}", "checkpoint=128", "algo.learning_rate=1e-30", "train.steps=32")
    child = train("child", *COUNTING, "wrappers=[normalize]", *start)
    assert kept_weights(child, 32) == pytest.approx(kept_weights(run, 128))
    assert child.read_config()["init_from"].endswith("kept-0000000000128.npz")


@slow
def test_extending_a_run_keeps_its_last_policy_even_if_it_keeps_no_others():
    run = train("run", *COUNTING, "train.steps=64", "train.keep_every=0")
    assert not run.checkpoints.kept()
    last = weights(run)
    command("train", "resume=run", "train.steps=256", "train.keep_every=100")
    assert list(run.checkpoints.kept()) == [64, 128, 224]
    assert np.array_equal(kept_weights(run, 64), np.concatenate([*map(np.ravel, last.values())]))


@slow
def test_policies_from_after_the_last_checkpoint_go_when_training_goes_on_from_it(run, original):
    # As after kill -9: the run has only its first checkpoint, and everything that it kept since.
    run.checkpoints.newest_first()[0].unlink()
    run.update_summary(status="running")
    run.checkpoint_scores.write_text("")
    stopped_at = run.checkpoints.load_latest(RESUMING)["steps"]
    assert research.load_run(run.path).checkpoints[-1] == stopped_at
    command("train", f"resume={run.path}", "train.keep_every=192")
    assert [step for step in run.checkpoints.kept() if step > stopped_at] == [192, 384, 576]
    assert np.array_equal(kept_weights(run, 384), kept_weights(original, 384))
    assert not run.checkpoint_scores.exists()


@slow
def test_checkpoints_meet_in_a_tournament(tmp_path):
    duel = ("+experiment=duel_selfplay", "vec.n_envs=4", "algo.n_steps=4", "algo.batch_size=16")
    run = train("run", *duel, "train.steps=48", "train.keep_every=16", "eval.max_steps=5")
    shutil.copytree("run", "other")
    result = evaluated(
        tmp_path, "run=run", "checkpoint=all", "opponents=[run]", "episodes=2", "rows=games.csv"
    )
    assert sorted(result["ratings"]) == ["step 16", "step 32", "step 48"]
    assert len(Path("games.csv").read_text().splitlines()) == 1 + 3 * 2
    assert not run.checkpoint_scores.exists()
    RunDirectory("other").checkpoints.kept()[16].unlink()
    with pytest.raises(SystemExit):
        command("evaluate", "run=run", "checkpoint=16", "opponents=[other]")
