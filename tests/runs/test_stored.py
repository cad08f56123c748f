"""`stored/` has a run of each released format. These files never change."""

import shutil
from pathlib import Path

import pytest

from research.runs.directory import FORMAT, RunDirectory
from tests.harness import command, evaluated, rows

STORED = Path(__file__).with_name("stored")


@pytest.fixture(params=range(1, FORMAT + 1))
def run(request, tmp_path):
    return RunDirectory(shutil.copytree(STORED / f"format-{request.param}", tmp_path / "runs" / "old"))


@pytest.mark.parametrize("checkpoint", ["latest", "best"])
def test_it_plays_as_it_did(run, tmp_path, checkpoint):
    now = evaluated(tmp_path, f"run={run.path}", "episodes=8", "seed=0", f"checkpoint={checkpoint}")["policy"]
    for name, score in run.read_summary()["scores"].items():
        assert now[name]["mean"] == pytest.approx(score["mean"])


def test_it_continues_and_is_reported(run):
    before = rows(run)
    command("train", f"resume={run.path}", "train.steps=320")
    assert rows(run)[: len(before)] == before
    assert [row["step"] for row in rows(run)] == [64, 128, 192, 256, 320]
    command("report", f"runs={run.path.parent}", "out=report")
    assert "finished" in Path("report/runs.csv").read_text()
