"""A run finds its opponents, its game and its modules from anywhere, and after they have moved."""

import csv
import json
import shutil
import sys
from pathlib import Path

import pytest
import yaml

from research import load_run, run_experiment
from research.backends.godot.project import EXAMPLES
from research.runs.directory import RunDirectory
from tests.harness import command, evaluated, refusal, same_weights, train, training_arguments

DUEL = (
    "+experiment=duel_selfplay",
    "train.minutes=null",
    "train.steps=16",
    "vec.n_envs=4",
    "algo.n_steps=4",
    "algo.batch_size=16",
    "eval.max_steps=3",
)
AGAINST_RIVAL = (*DUEL, "versus.opponents=[runs/rival]", "eval.opponent=runs/rival", "eval.final_episodes=2")
OWN_GAME = """
from pathlib import Path

import gymnasium

def make(level):
    return gymnasium.make(Path(level).read_text())
"""


@pytest.fixture(scope="module")
def trained(tmp_path_factory):
    folder = tmp_path_factory.mktemp("project")
    with pytest.MonkeyPatch.context() as patch:
        patch.chdir(folder)
        train("runs/rival", *DUEL)
        train("runs/other", *DUEL, "seed=1")
        train("runs/learner", *AGAINST_RIVAL)
    return folder


@pytest.fixture
def project(trained, tmp_path):
    """As if it had been trained here. The working directory is the folder above."""
    folder = shutil.copytree(trained, tmp_path / "project")
    for file in (*folder.glob("runs/*/config.yaml"), *folder.glob("runs/*/summary.json")):
        file.write_text(file.read_text().replace(str(trained), str(folder)))
    return folder


def goes_on(run, capsys, *words):
    """Resumes it, and returns the warnings."""
    capsys.readouterr()
    steps = RunDirectory(run).read_summary()["steps"] + 16
    command("train", f"resume={run}", f"train.steps={steps}", *words)
    assert RunDirectory(run).read_summary()["steps"] == steps
    return capsys.readouterr().err


def test_it_goes_on_from_another_working_directory_as_from_its_own(project, tmp_path, monkeypatch, capsys):
    twin = RunDirectory(shutil.copytree(project / "runs/learner", project / "runs/twin"))
    shutil.copytree(project / "runs/other", "runs/rival")  # The same name leads to another run here.
    assert not goes_on("project/runs/learner", capsys)
    assert not list(project.rglob("earlier-best-*"))
    assert evaluated(tmp_path, "run=project/runs/learner", "episodes=2")["steps"] == 32
    words = training_arguments("project/runs/learner", *AGAINST_RIVAL)
    assert f"versus.opponents is ['{project}/runs/rival']" in refusal(capsys, "train", *words)

    monkeypatch.chdir(project)
    train(twin.path, *AGAINST_RIVAL, "train.steps=32")
    assert same_weights(twin, RunDirectory("runs/learner"))


def test_a_project_may_move_as_a_whole(project, capsys):
    moved = project.rename(project.with_name("größe (2)"))
    assert f"Using {moved}/runs/rival" in goes_on(moved / "runs/learner", capsys)
    assert not goes_on(moved / "runs/learner", capsys)
    assert not list(moved.rglob("earlier-best-*"))


def test_a_run_from_another_system_finds_the_name_that_it_was_given(project, tmp_path, monkeypatch, capsys):
    run = RunDirectory((project / "runs/learner").rename(tmp_path / "download"))
    there = "C:\\work\\runs\\rival"
    config = run.path / "config.yaml"
    config.write_text(config.read_text().replace(f"{project}/runs/rival", there))
    run.update_summary(paths={"run": "C:\\work\\runs\\learner", "given": {there: "runs/rival"}})
    monkeypatch.chdir(project)
    assert f"Using {project}/runs/rival" in goes_on(run.path, capsys)


def test_a_moved_opponent_can_be_named_but_not_exchanged(project, tmp_path, capsys):
    run = project / "runs/learner"
    assert "versus.opponents is" in refusal(
        capsys, "train", f"resume={run}", "versus.opponents=[project/runs/other]"
    )
    Path("archive").mkdir()
    (project / "runs/rival").rename("archive/rival")
    assert "runs/rival" in refusal(capsys, "train", f"resume={run}", "train.steps=32")
    named = ("versus.opponents=[archive/rival]", "eval.opponent=archive/rival")
    assert evaluated(tmp_path, f"run={run}", "episodes=2", *named)["steps"] == 16
    assert "in place of" in goes_on(run, capsys, *named)
    assert not goes_on(run, capsys)
    assert not list(run.rglob("earlier-best-*"))
    goes_on(run, capsys, "eval.opponent=project/runs/other")
    assert list(run.rglob("earlier-best-*"))


def test_seeds_stay_one_setting_wherever_they_were_trained(project, trained, monkeypatch, capsys):
    goes_on(project / "runs/learner", capsys)
    monkeypatch.chdir(shutil.copytree(trained, "cluster"))
    train("second", *AGAINST_RIVAL, "seed=1", "train.steps=32")
    command("report", f"runs=[{project}/runs/learner,second]", "out=report")
    with Path("report/results.csv").open() as file:
        assert [row["seeds"] for row in csv.DictReader(file)] == ["2"]


def test_relative_paths_of_format_1_are_found_above_the_run(project, capsys):
    run = project / "runs/learner"
    summary = json.loads((run / "summary.json").read_text())
    del summary["paths"]
    (run / "summary.json").write_text(json.dumps(summary))
    (run / "config.yaml").write_text((run / "config.yaml").read_text().replace(f"{project}/", ""))
    assert f"Using {project}/runs/rival" in goes_on(run, capsys)
    assert not list(run.rglob("earlier-best-*"))


def test_a_users_module_and_file_are_found_from_anywhere(tmp_path, monkeypatch, capsys):
    (home := tmp_path / "home").mkdir()
    (home / "own_game.py").write_text(OWN_GAME)
    (home / "level.txt").write_text("CartPole-v1")
    (home / "conf/env").mkdir(parents=True)
    (home / "conf/env/own.yaml").write_text(
        yaml.safe_dump({"_target_": "own_game.make", "level": "level.txt"})
    )
    words = (
        "env=own",
        "--config-dir=conf",
        "train.steps=16",
        "vec.n_envs=2",
        "algo.n_steps=8",
        "algo.batch_size=16",
    )
    monkeypatch.chdir(home)
    assert "has no env.levle" in refusal(capsys, "train", *words, "path_keys=[env.levle]")
    run = train(tmp_path / "run", *words, "path_keys=[env.level]")

    def forget():
        del sys.modules["own_game"]
        sys.path[:] = [folder for folder in sys.path if not folder.startswith(str(tmp_path))]

    monkeypatch.chdir(tmp_path)
    forget()
    assert not goes_on(run.path, capsys)
    forget()
    home.rename("moved")
    named = ("--config-dir=moved", "env.level=moved/level.txt")
    assert evaluated(tmp_path, "run=run", "episodes=1", *named)["steps"] == 32
    assert "in place of" in goes_on(run.path, capsys, *named)

    # From Python there is no config folder to go by.
    config = load_run(run.path).config
    config.import_paths = []
    assert list(run_experiment(config, "second").config.import_paths) == [str(tmp_path / "moved")]


def test_a_moved_godot_project_can_be_named(godot, tmp_path, monkeypatch, capsys):
    shutil.copytree(EXAMPLES["example:arena"], "work/game")
    (imported := Path("work/game/.godot/global_script_class_cache.cfg")).parent.mkdir(exist_ok=True)
    imported.touch()
    monkeypatch.chdir("work")
    game = ("env.project=game", "env.scene=game/arena.tscn", "env.instances=1", "env.arguments.pitches=2")
    tiny = ("train.minutes=null", "train.steps=16", "algo.n_steps=4", "algo.batch_size=8", "eval.max_steps=2")
    run = train(tmp_path / "run", "+experiment=godot_arena", *game, *tiny)
    monkeypatch.chdir(tmp_path)
    shutil.copytree("work/game", "copy")
    words = training_arguments("run", "+experiment=godot_arena", *game, *tiny, "env.project=copy")
    assert "env.project is" in refusal(capsys, "train", *words)
    shutil.rmtree("work")
    assert evaluated(tmp_path, "run=run", "episodes=1", "baseline=false", "env.project=copy")["steps"] == 16
    goes_on(run.path, capsys, "env.project=copy")
    assert run.read_config()["env"]["project"] == str(tmp_path / "copy")
