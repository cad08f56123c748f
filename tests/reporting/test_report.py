import csv
import json
import shlex
from html.parser import HTMLParser
from shutil import copytree

import numpy as np
import pytest
import yaml
from hypothesis import given
from hypothesis import strategies as st
from scipy.stats import mannwhitneyu

from research.reporting.comparison import Comparison
from research.reporting.discovery import find_runs
from research.reporting.statistics import improvement, interquartile_mean, with_interval
from tests.harness import command, config, refusal, same_weights, train

pytestmark = pytest.mark.slow

NASTY = "=1+1 <script>alert(1)</script> $x_{1}^2$ & 50% \\input"


class Page(HTMLParser):
    def __init__(self, path):
        super().__init__()
        self.tags, self.text, self.sources = set(), "", []
        self.feed(path.read_text())

    def handle_starttag(self, tag, attributes):
        self.tags.add(tag)
        self.sources += [value for name, value in attributes if name in ("src", "href")]

    def handle_data(self, data):
        self.text += data


def made_up(folder, score, *overrides, status="finished"):
    folder.mkdir(parents=True)
    (folder / "config.yaml").write_text(
        yaml.safe_dump(config("env=gymnasium", *overrides).values, sort_keys=False)
    )
    scores = {"return": {"mean": score}} if status == "finished" else None
    (folder / "summary.json").write_text(
        json.dumps({"format": 1, "status": status, "steps": 30, "scores": scores})
    )
    rows = (
        {
            "step": step,
            "time/time_elapsed": step / 7,
            "rollout/ep_rew_mean": score * step / 30,
            "train/loss": 1 / (score + step),
        }
        for step in (10, 20, 30)
    )
    (folder / "metrics.jsonl").write_text("".join(f"{json.dumps(row)}\n" for row in rows))
    return folder


def table(path):
    with path.open(newline="", encoding="utf-8") as file:
        return list(csv.DictReader(file))


@pytest.fixture(scope="module")
def runs(tmp_path_factory):
    folder = tmp_path_factory.mktemp("runs")
    for seed, score in enumerate([1, 10, 11, 12, 100]):
        made_up(
            folder / "a" / str(seed), score, f"seed={seed}", "algo.gamma=0.9", f"train.threads={1 + seed}"
        )
    made_up(folder / "a" / "again", 1000, "seed=0", "algo.gamma=0.9", "logger=none")
    for seed, status in enumerate(["finished", "finished", "failed", "running", "interrupted"]):
        made_up(
            folder / "b" / "deep" / str(seed), 10 + seed / 2, f"seed={seed}", "algo.gamma=0.5", status=status
        )
    return folder


def test_runs_are_grouped_by_all_but_their_seed_and_only_finished_ones_count(runs, tmp_path):
    command("report", f"runs={runs}", "out=out")
    first, second = table(tmp_path / "out" / "results.csv")
    assert [first[key] for key in ("setting", "seeds", "iqm", "remarks")] == [
        "algo.gamma=0.9",
        "5",
        "11.0",
        "1 finished but not counted",
    ]
    assert float(first["low"]) < 11 < float(first["high"])
    assert [second[key] for key in ("seeds", "iqm", "low")] == ["2", "10.25", ""]
    assert second["remarks"] == "too few seeds; 1 failed; 1 killed; 1 interrupted"

    page = Page(tmp_path / "out" / "index.html")
    assert all(
        words in page.text
        for words in ("Too few seeds", "3 run(s) failed or did not finish", "repeats the seed", "65%")
    )
    assert len(page.sources) == 3
    assert all(source.startswith("data:image/png") for source in page.sources)
    assert len(list((tmp_path / "out" / "figures").iterdir())) == 6
    assert r"algo.gamma=0.9 & 5 & $11.00$" in (tmp_path / "out" / "results.tex").read_text()


def test_any_logged_metric_can_be_compared_from_the_lowest(runs):
    comparison = Comparison(find_runs([runs]), "Train/Loss", lower_is_better=True)
    assert [(own.label, own.estimate[0]) for own in comparison.settings] == [
        ("algo.gamma=0.9", pytest.approx((1 / 40 + 1 / 41 + 1 / 42) / 3)),
        ("algo.gamma=0.5", pytest.approx((1 / 40 + 1 / 40.5) / 2)),
    ]
    assert comparison.improvements[1, 2][0] == pytest.approx(0.65)


@pytest.mark.parametrize(("final", "drawn"), [(20, [1, 2, 3]), (100, [1, 2])])
def test_a_curve_holds_only_evaluations_of_the_same_episodes(tmp_path, final, drawn):
    folder = made_up(tmp_path / "run", 1, "eval.episodes=20", f"eval.final_episodes={final}")
    (folder / "metrics.jsonl").write_text(
        "\n".join(json.dumps({"step": n, "eval/win": n}) for n in (1, 2, 3))
    )
    assert find_runs([folder])[0].curve_to_draw("eval/win")[:, 2].tolist() == drawn


def test_labels_name_the_choice_and_not_what_follows_from_it(tmp_path):
    variants = [
        ("wrappers=[max_step,normalize]",),
        ("wrappers=[max_step]",),
        ("wrappers=[max_step]", "policy=cnn", "env.id=Other"),
    ]
    for index, overrides in enumerate(variants):
        made_up(tmp_path / str(index), 9 - index, *overrides)
    comparison = Comparison(find_runs([tmp_path]), None, lower_is_better=False)
    assert [own.label for own in comparison.settings] == [
        "wrappers=[…,normalize] policy=mlp env.id=CartPole-v1",
        "wrappers=[…] policy=mlp env.id=CartPole-v1",
        "wrappers=[…] policy=cnn env.id=Other",
    ]
    assert comparison.task_keys == ["env.id"]


def test_names_stay_text(tmp_path):
    for index, name in enumerate((NASTY, "@plain")):
        made_up(
            tmp_path / "runs" / name.replace("/", "|"), index, f"env.id='{name.replace('$x_{', '$x_ {')}'"
        )
    command("report", "runs=runs")
    out = tmp_path / "runs" / "report"
    page = Page(out / "index.html")
    assert ("script" not in page.tags, "<script>alert(1)</script>" in page.text) == (True, True)
    cells = [
        cell for name in ("results.csv", "runs.csv") for row in table(out / name) for cell in row.values()
    ]
    assert not [cell for cell in cells if cell.startswith(("=", "@"))]
    assert (
        r"\$x\_ \{1\}\textasciicircum{}2\$ \& 50\% \textbackslash{}input" in (out / "results.tex").read_text()
    )


def test_damaged_files_cost_only_themselves(runs, tmp_path):
    copy = copytree(runs / "a", tmp_path / "runs")
    metrics = copy / "1" / "metrics.jsonl"
    metrics.write_bytes(b"\xef\xbb\xbf" + metrics.read_bytes().replace(b"\n", b"\r\n\r\n")[:-20])
    (copy / "2" / "config.yaml").write_text("{")
    (copy / "3" / "metrics.jsonl").unlink()
    command("report", f"runs={copy}", "metric=rollout/ep_rew_mean")
    listed = {row["run"]: row for row in table(copy / "report" / "runs.csv")}
    assert (float(listed["1"]["score"]), "cut-off" in listed["1"]["remarks"]) == (
        pytest.approx(10 * 20 / 30),
        True,
    )
    assert (listed["2"]["status"], listed["3"]["score"], listed["4"]["score"]) == ("unreadable", "", "100.0")


def test_a_real_run_shows_its_levels_and_a_command_that_repeats_it(zelda_run, tmp_path):
    command("report", f"runs={zelda_run.path}", "out=out")
    (listed,) = table(tmp_path / "out" / "runs.csv")
    assert listed["metric"] == "success"
    assert "levels, from run" in Page(tmp_path / "out" / "index.html").text
    assert same_weights(zelda_run, train(tmp_path / "again", *shlex.split(listed["command"])[3:]))


def test_bad_input_is_refused_and_nothing_is_overwritten(runs, tmp_path, capsys):
    (tmp_path / "results.csv").write_text("mine")
    assert "holds no runs" in refusal(capsys, "report", "runs=.")
    assert "not a folder" in refusal(capsys, "report", "runs=absent")
    assert "They have: return, time/time_elapsed, train/loss" in refusal(
        capsys, "report", f"runs={runs}", "metric=reward", "out=new"
    )
    assert "no earlier report's" in refusal(capsys, "report", f"runs={runs}", "out=.")
    assert [(path.name, path.read_text()) for path in tmp_path.iterdir()] == [("results.csv", "mine")]


scores = st.lists(st.integers(0, 5), min_size=1, max_size=8).map(np.array)


@given(scores, scores)
def test_the_probability_of_improvement_is_mann_and_whitneys(one, other):
    assert improvement(one, other) == pytest.approx(
        mannwhitneyu(one, other, method="asymptotic").statistic / one.size / other.size
    )


def test_the_interval_covers_the_true_interquartile_mean_about_as_often_as_it_says():
    _, low, high = with_interval(interquartile_mean, np.random.default_rng(0).normal(size=(400, 20)))
    assert 0.9 < ((low < 0) & (high > 0)).mean() < 0.98
