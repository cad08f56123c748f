"""`stored/` has runs of each released format, and what its release made of them. These never change."""

import csv
import json
import shutil
from pathlib import Path

import numpy as np
import pytest

from research.pcgrl.starts import StartMaps
from research.runs.directory import RunDirectory
from research.wrappers.pcgrl.own_levels import FolderLevels
from tests.harness import USER_CONF, command, rows, weights
from tests.runs.record_stored import RESUMED_STEPS, STORED, consent, exported_actions, resumed, scores

pytestmark = pytest.mark.slow


def for_runs(pattern):
    """Runs a test on each stored run in those folders. That of the arena needs Godot."""
    runs = sorted(path.parent for path in STORED.glob(f"{pattern}/*/config.yaml"))
    marks = {"arena": [pytest.mark.external]}
    cases = [
        pytest.param(run, id=f"{run.parent.name}/{run.name}", marks=marks.get(run.name, ())) for run in runs
    ]
    return pytest.mark.parametrize("stored", cases)


every_run = for_runs("format-*")


@pytest.fixture
def run(stored, tmp_path, monkeypatch, request):
    """A copy, with the files that lay beside it."""
    if stored.name == "arena":
        request.getfixturevalue("godot")
    # The grids of targets would take longer than all else.
    monkeypatch.setattr("research.generation.assessor.LevelAssessor.pictures", lambda *arguments: {})
    monkeypatch.syspath_prepend(STORED / "modules")
    monkeypatch.syspath_prepend(USER_CONF)
    shutil.copytree(STORED / "levels", tmp_path / "levels")
    for recording in stored.parent.glob("*.episodes"):
        shutil.copy(recording, tmp_path)
    return RunDirectory(shutil.copytree(stored, tmp_path / "old"))


@pytest.fixture
def draws_as_they_were(run, monkeypatch):
    """Up to format 2, a game's seeds had 32 bits, and `own_levels` took its patches from fresh start maps."""
    if run.read_summary()["format"] < 3:
        monkeypatch.setattr("research.core.contract.SEED_BITS", 32)
        monkeypatch.setattr(FolderLevels, "_patch_sources", patches_of_noise)


def patches_of_noise(wrapper, slots):
    maps = np.zeros(wrapper._maps.shape, np.uint8)
    StartMaps(wrapper._rules).draw(maps, slots, wrapper._draws.generators)
    return maps[slots]


@pytest.fixture
def expected(stored):
    return json.loads((stored.parent / "expected.json").read_text())[stored.name]


def same_names(now, then):
    """A later release may report further scores."""
    return {name: now[name] for name in then}


@every_run
def test_it_plays_as_it_did(run, expected, draws_as_they_were):
    for checkpoint in ("latest", "best"):
        assert same_names(scores(run, checkpoint), expected[checkpoint]) == pytest.approx(
            expected[checkpoint], rel=1e-4
        )


@every_run
def test_it_exports_as_it_did(run, expected):
    assert exported_actions(run) == pytest.approx(expected["export"], abs=1e-4)


@every_run
def test_it_resumes_as_it_did(stored, run, expected, draws_as_they_were, monkeypatch):
    if run.read_summary()["format"] == 1:  # Its release had no fast path, which draws other random numbers.
        for user in ("algorithms.building", "playing.players"):
            monkeypatch.setattr(f"research.{user}.fast_path_for", lambda config, policy: None)
    before = rows(run)
    now = resumed(run)
    assert rows(run)[: len(before)] == before
    if stored.name == "sac" and stored.parent.name < "format-3":
        # Its release learned from values as they were once scaled, and we from raw ones.
        assert now["weights"] == pytest.approx(expected["weights"], rel=0.05)
        return
    # Another CPU rounds differently.
    assert now["weights"] == pytest.approx(expected["weights"], rel=1e-3, abs=1e-5)
    assert same_names(now["last_row"], expected["last_row"]) == pytest.approx(
        expected["last_row"], rel=1e-2, abs=1e-3
    )


def test_one_report_lists_them_all_as_finished():
    runs = [path.parent for path in STORED.glob("format-*/*/config.yaml")]
    for run in runs:
        shutil.copytree(run, Path("old", run.relative_to(STORED)))
    command("report", "runs=old", "out=report")
    with Path("report/runs.csv").open(encoding="utf-8-sig") as table:
        assert [row["status"] for row in csv.DictReader(table)] == ["finished"] * len(runs)


@for_runs("format-1")
def test_it_resumes_from_its_own_weights_on_the_fast_path(run):
    before = weights(run)
    command("train", f"resume={run.path}", f"train.steps={3 * RESUMED_STEPS}", *consent(run))
    assert rows(run)[-1]["step"] >= 3 * RESUMED_STEPS
    old, new = (np.concatenate([part.ravel() for part in side.values()]) for side in (before, weights(run)))
    assert 0.8 < np.corrcoef(old, new)[0, 1] < 1 - 1e-9
