"""The tables that `compare_runs` gives, for runs whose scores are known."""

import json
import re
import runpy
from pathlib import Path
from shutil import copytree, rmtree

import numpy as np
import pytest

from research import UserError, compare_runs
from tests.harness import ROOT
from tests.reporting.made_up import made_up, made_up_cell, write_rows

EASY, HARD = "env.id=Easy", "env.id=Hard"


@pytest.fixture(scope="module")
def _suite(tmp_path_factory):
    """A2C is the better on each task, but PPO scores more on the easy one than A2C on the hard one."""
    folder = tmp_path_factory.mktemp("suite")
    made_up_cell(folder / "easy/ppo", [200, 290, 300, 310, 320], EASY, "algo=ppo", random=100)
    made_up_cell(folder / "easy/a2c", [315, 490, 500, 510, 900], EASY, "algo=a2c", random=100)
    made_up_cell(folder / "hard/ppo", [0, 1, 2, 3, 4], HARD, "algo=ppo")
    made_up_cell(folder / "hard/a2c", [5, 9, 10, 11, 12], HARD, "algo=a2c")
    return folder


@pytest.fixture
def suite(_suite):
    return copytree(_suite, Path("runs"))


def by(frame, column, *keys):
    return frame.set_index(list(keys))[column].to_dict()


def test_methods_are_compared_within_each_task_and_normalised_over_them(suite):
    report = compare_runs(suite)
    assert report.notes == []
    results = report.results
    assert list(results["task"] + " " + results["method"]) == ["Easy A2C", "Easy PPO", "Hard A2C", "Hard PPO"]
    assert list(results["iqm"]) == pytest.approx([500, 300, 10, 2])
    assert list(results["normalised"]) == pytest.approx([1, 0.5, 1, 0.2])
    assert list(results["best"]) == [True, False, True, False]
    assert all((results["low"] < results["iqm"]) & (results["iqm"] < results["high"]))

    chances = by(report.improvements, "probability", "task", "method")
    assert [chances[task, "A2C"] for task in ("Easy", "Hard", "all tasks")] == pytest.approx([0.96, 1, 0.98])
    assert chances["all tasks", "PPO"] == pytest.approx(0.02)

    ppo = np.array([0.25, 0.475, 0.5, 0.525, 0.55, 0, 0.1, 0.2, 0.3, 0.4])
    values = by(report.aggregates, "value", "method", "statistic")
    assert [values["PPO", name] for name in ("iqm", "mean", "optimality_gap")] == pytest.approx(
        [np.sort(ppo)[2:-2].mean(), ppo.mean(), 1 - ppo.mean()]
    )
    profile = report.profiles.query("method == 'PPO'")
    assert list(profile["share"]) == pytest.approx([(ppo > score).mean() for score in profile["score"]])
    assert list(report.runs.query("best")["run"]) == ["easy/a2c/4", "hard/a2c/4"]


def test_steps_and_time_are_counted_until_half_the_seeds_have_had_the_threshold(suite):
    results = compare_runs(suite).results
    assert list(results["threshold"]) == pytest.approx([420, 420, 8, 8])
    assert list(results["reached"]) == [0.8, 0, 0.8, 0]
    assert list(results["steps_to_threshold"]) == [40, np.inf, 40, np.inf]
    report = compare_runs(suite / "easy", threshold=240)
    assert list(report.results["steps_to_threshold"]) == [20, 40]
    assert by(report.aggregates, "value", "method", "statistic")["A2C", "seconds_to_threshold"] == 2


def test_a_missing_cell_is_shown_and_never_averaged_over(suite):
    rmtree(suite / "hard/ppo")
    report = compare_runs(suite)
    cell = report.results.iloc[-1]
    assert (cell["task"], cell["method"], cell["seeds"], cell["remarks"]) == ("Hard", "PPO", 0, "missing")
    assert list(report.aggregates.groupby("method")["value"].count()) == [7, 0]
    assert set(report.profiles["method"]) == {"A2C"}
    assert set(report.improvements["task"]) == {"Easy"}
    assert "Missing: PPO on Hard." in report.notes[0]


def test_reference_scores_replace_random_play_and_the_best_method(suite):
    file = Path("scores (1).yaml")
    file.write_bytes(
        b"\xef\xbb\xbfeasy: {high: 1100}\r\nHard: {low: -10, high: 1e1, threshold: 1}\r\nOther: {high: 1}"
    )
    results = compare_runs(suite, reference=file).results
    assert list(results["normalised"]) == pytest.approx([0.4, 0.2, 1, 0.6])
    assert list(results["threshold"]) == pytest.approx([900, 900, 1, 1])
    for text, words in {
        "Easy: {high: 1100}": "has no scores for 'Hard'",
        "Easy: {low: 1}": "Easy.high is missing",
        "Easy: {high: 50}": "the high score of Easy, 50, is no better than its low one, 100",
        "task,low,high\nEasy,0,1\n": "The file is YAML",
    }.items():
        file.write_text(text)
        with pytest.raises(UserError, match=words):
            compare_runs(suite, reference=file)


def test_tasks_that_have_another_metric_or_no_scale_are_named(suite):
    for algo in ("algo=ppo", "algo=a2c"):
        made_up(suite / "maze" / algo, 0.5, "env.id=Maze", "eval.metric=success", algo, metric="success")
        made_up(suite / "old" / algo, 3, "env.id=Old", algo, random=None)
        made_up(suite / "flat" / algo, -200, "env.id=Flat", algo, random=-200)
    report = compare_runs(suite)
    notes = "\n".join(report.notes)
    assert "different metrics: return (Old; Easy; Flat; Hard), success (Maze)" in notes
    assert "leave out Old, where no random baseline is stored" in notes
    assert "leave out Flat, where no method beats random play" in notes
    assert set(report.aggregates["tasks"]) == {3}
    assert "has the metric on Old (success); Easy (success)" in "\n".join(
        compare_runs(suite, metric="success").notes
    )


def test_only_finished_runs_count_and_each_seed_once():
    made_up_cell("runs/a", [1, 10, 11, 12, 100], "algo.gamma=0.9")
    made_up("runs/a/again", 1000, "algo.gamma=0.9", "logger=none")
    for seed, status in enumerate(["finished", "finished", "failed", "running", "interrupted"]):
        made_up(f"runs/b/deep/{seed}", 10 + seed / 2, "algo.gamma=0.5", seed=seed, status=status)
    report = compare_runs("runs")
    first, second = report.results.to_dict("records")
    assert (first["seeds"], first["iqm"], first["remarks"]) == (5, 11, "1 finished but not counted")
    assert (second["seeds"], second["iqm"], np.isnan(second["low"])) == (2, 10.25, True)
    assert second["remarks"] == "too few seeds; 1 failed; 1 killed; 1 interrupted"
    assert "repeats the seed" in by(report.runs, "remarks", "run")["a/again"]
    assert "3 run(s) failed or did not finish" in report.notes[0]

    lowest = compare_runs("runs", metric="Train/Loss", lower_is_better=True)
    assert list(lowest.results["iqm"]) == pytest.approx(
        [(1 / 50 + 1 / 51 + 1 / 52) / 3, (1 / 50 + 1 / 50.5) / 2]
    )
    assert lowest.improvements["probability"][0] == pytest.approx(0.65)


@pytest.mark.parametrize("source", ["checkpoints", "evaluation", "training"])
def test_a_curve_ends_at_the_final_score_though_its_seeds_end_apart(source):
    for seed, folder in enumerate(made_up_cell("runs", [40, 80, 120])):
        summary = json.loads((folder / "summary.json").read_text())
        summary |= {"steps": 40 + 5 * seed, "scores": {"return": {"mean": 1000 + seed}}}
        (folder / "summary.json").write_text(json.dumps(summary))
        write_rows(
            folder / "checkpoint_scores.jsonl", ({"step": n, "eval/mean_reward": -n} for n in (10, 20, 40))
        )
    report = compare_runs("runs", curves="auto" if source == "checkpoints" else source)
    first, *_, last = report.curves.to_dict("records")
    assert (first["source"], first["steps"], first["seconds"]) == (source, 10, 1)
    assert first["iqm"] == {"checkpoints": -10, "evaluation": 20, "training": 10}[source]
    assert last["steps"] == 50
    assert [last[end] for end in ("iqm", "low", "high")] == list(
        report.results.loc[0, ["iqm", "low", "high"]]
    )


def test_held_out_sets_stand_beside_the_training_game_and_can_be_the_metric():
    made_up_cell("runs", [8, 8, 8], "eval.sets.far={env.kwargs.g:2}", sets={"far": 4})
    for metric, score in ((None, 8), ("far/return", 4)):
        report = compare_runs("runs", metric=metric)
        curves = report.sets.groupby("set")["iqm"].agg(list).to_dict()
        assert curves == {"training game": [2, 4, 6, 8], "far": [1, 2, 3, 4]}
        assert report.results["iqm"][0] == report.curves["iqm"].iloc[-1] == score
    made_up("runs/other", 8, "eval.sets.far={env.kwargs.g:3}", seed=9, sets={"far": 4})
    assert "The set far is not the same in all runs of CartPole-v1." in compare_runs("runs").notes


def test_a_style_renames_and_orders_and_its_faults_are_named(suite):
    file = Path("style.yaml")
    file.write_text("methods:\n  ppo: Baseline\n  A2C: {name: Ours}\n  DQN:\ntasks: [Hard, Easy]\n")
    report = compare_runs(suite, style=file)
    assert list(by(report.results, "iqm", "task", "method"))[:2] == [("Hard", "Baseline"), ("Hard", "Ours")]
    assert report.notes == ["The style's methods have 'DQN', and the runs do not. Choose from: A2C, PPO."]
    for text, words in {
        "methods:\n  PPO:\n    colour: #0072b2": "put the colour in quotes",
        "methods: {PPO: {color: red}}": "Did you mean methods.PPO.colour",
        "methods: {PPO: A2C}": "two methods on Easy are called 'A2C'",
        "width: 8cm": "width='8cm' is not valid",
        "widht: 3": "Did you mean width",
    }.items():
        file.write_text(text)
        with pytest.raises(UserError, match=words):
            compare_runs(suite, style=file)


def test_the_manuals_python_style_and_reference_work():
    page = (ROOT / "docs/reports.md").read_text()
    for name, text in zip(
        ("scores", "style"), re.findall(r"```yaml\n(.*?)```", page, re.DOTALL), strict=False
    ):
        Path(f"{name}.yaml").write_text(text)
    made_up("runs/gamma/0", 261, "env.id=CartPole-v1")
    Path("page.py").write_text(re.findall(r"```python\n(.*?)```", page, re.DOTALL)[0])
    assert runpy.run_path("page.py")["report"].results["iqm"][0] == 261
    results = compare_runs("runs", reference="scores.yaml", style="style.yaml").results
    assert list(results.loc[0, ["task", "method", "normalised"]]) == ["Cart pole", "Baseline", 0.5]
