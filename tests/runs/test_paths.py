"""A run's paths go with it: to another working directory, and into a copy of its project."""

import csv
import shutil
from pathlib import Path

import pytest
import yaml
from hypothesis import given
from hypothesis import strategies as st

from research import load_run, run_experiment
from research.backends.godot.project import EXAMPLES
from research.runs.directory import RunDirectory, config_text
from research.runs.paths import located, located_config, with_relative_paths
from tests.harness import command, evaluated, refusal, same_weights, train, training_arguments

pytestmark = pytest.mark.slow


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
TINY = ("train.steps=16", "vec.n_envs=2", "algo.n_steps=8", "algo.batch_size=16")
CUSTOM_GAME = """
from pathlib import Path

import gymnasium

def make(level):
    return gymnasium.make(Path(level).read_text())

def limited(env, file):
    return gymnasium.wrappers.TimeLimit(env, int(Path(file).read_text()))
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
    """A copy, whose original is still there. The working directory is the folder above."""
    return shutil.copytree(trained, tmp_path / "größe (2)")


def goes_on(run, *words):
    steps = RunDirectory(run).read_summary()["steps"] + 16
    command("train", f"resume={run}", f"train.steps={steps}", *words)
    assert RunDirectory(run).read_summary()["steps"] == steps


def opponent_of(run):
    return located_config(RunDirectory(run))["eval"]["opponent"]


def as_old_format(run, rival, **summary):
    """Makes it a run of an earlier release, whose opponent was stored as `rival`."""
    values = run.read_config()
    del values["trust_run"], values["code"]
    values["versus"]["opponents"], values["eval"]["opponent"] = [rival], rival
    run.config.write_text(config_text(values))
    run.update_summary(format=2, **summary)


def test_it_goes_on_from_another_working_directory_as_from_its_own(project, tmp_path, monkeypatch, capsys):
    run = project / "runs/learner"
    twin = RunDirectory(shutil.copytree(run, project / "runs/twin"))
    shutil.copytree(project / "runs/other", "runs/rival")  # The same name leads to another run here.
    goes_on(run)
    assert opponent_of(run) == str(project / "runs/rival")
    assert not list(project.rglob("earlier-best-*"))
    assert evaluated(tmp_path, f"run={run}", "episodes=2")["steps"] == 32
    words = training_arguments(run, *AGAINST_RIVAL)
    assert f"versus.opponents is ['{project}/runs/rival']" in refusal(capsys, "train", *words)

    monkeypatch.chdir(project)
    train(twin.path, *AGAINST_RIVAL, "train.steps=32")
    assert same_weights(twin, RunDirectory(run))


def test_a_path_that_leads_nowhere_is_refused_by_its_key(project, tmp_path, capsys):
    run, other = project / "runs/learner", f"'{project}/runs/other'"
    assert "versus.opponents is" in refusal(capsys, "train", f"resume={run}", f"versus.opponents=[{other}]")
    (project / "runs/rival").rename("rival")  # Neither this nor the original's is taken in its place.
    assert "Set versus.opponents to" in refusal(capsys, "train", f"resume={run}", "train.steps=32")
    named = ("versus.opponents=[rival]", "eval.opponent=rival")
    assert "Set eval.opponent to" in refusal(capsys, "evaluate", f"run={run}", named[0])
    assert evaluated(tmp_path, f"run={run}", "episodes=2", *named)["steps"] == 16
    goes_on(run, *named)
    goes_on(run)
    assert not list(run.rglob("earlier-best-*"))
    goes_on(run, f"eval.opponent={other}")
    assert list(run.rglob("earlier-best-*"))


def test_seeds_stay_one_setting_wherever_they_were_trained(project, trained, monkeypatch):
    goes_on(project / "runs/learner")
    monkeypatch.chdir(shutil.copytree(trained, "cluster"))
    train("second", *AGAINST_RIVAL, "seed=1", "train.steps=32")
    command("report", f"runs=['{project}/runs/learner',second]", "out=report")
    with Path("report/results.csv").open() as file:
        assert [row["seeds"] for row in csv.DictReader(file)] == ["2"]


@pytest.mark.parametrize("there", ["C:\\work\\runs\\", "/work/runs/"])
def test_absolute_paths_of_format_2_go_with_the_run_too(project, there):
    run = RunDirectory(project / "runs/learner")
    record = {"run": f"{there}learner", "given": {f"{there}rival": "runs/rival"}}
    as_old_format(run, f"{there}rival", paths=record)
    goes_on(run.path)
    assert run.read_config()["eval"]["opponent"] == "../rival"
    assert not list(run.path.rglob("earlier-best-*"))


def test_an_old_relative_path_counts_only_from_above_the_run(project, tmp_path, monkeypatch, capsys):
    run = RunDirectory(project / "runs/learner")
    as_old_format(run, "runs/rival", paths={"given": {}})
    shutil.copytree(project / "runs/other", "elsewhere/runs/rival")
    monkeypatch.chdir("elsewhere")
    assert "Set versus.opponents to" in refusal(capsys, "evaluate", f"run={run.path}")
    monkeypatch.chdir(project)
    goes_on(run.path)
    assert run.read_config()["eval"]["opponent"] == "../rival"


names = st.lists(st.sampled_from(["a", "b", "A", "tür 2", "x\\y", "..c", "~", "C:"]), max_size=3)


@given(run=names, path=names, copy=names)
def test_whatever_lies_in_a_project_is_found_in_its_copy(run, path, copy):
    old, new = Path("/no-such-project"), Path("/no-such-copy", *copy)
    values = {"init_from": str(old.joinpath(*path)), "import_paths": ["/opt/shared"]}
    stored = with_relative_paths(values, old.joinpath(*run))
    assert located(stored, new.joinpath(*run)) == values | {"init_from": str(new.joinpath(*path))}


def test_a_wrappers_levels_go_with_the_run(tmp_path, monkeypatch, capsys):
    for folder, level in (("project", "@.k.d\n.....\n"), ("elsewhere", "no level")):
        Path(folder, "my_levels").mkdir(parents=True)
        Path(folder, "my_levels/a.txt").write_text(level)
    monkeypatch.chdir("project")
    levels = ("wrappers=[own_levels,level_features]", "wrappers.own_levels.folder=my_levels")
    run = train(tmp_path / "project/run", "+experiment=zelda_narrow", *levels, *TINY)
    monkeypatch.chdir(tmp_path / "elsewhere")
    goes_on(run.path)
    monkeypatch.setenv("LEVELS", "my_levels")
    by_variable = ("+experiment=zelda_narrow", levels[0], "wrappers.own_levels.folder=${oc.env:LEVELS}")
    assert "Make it absolute" in refusal(capsys, "train", *training_arguments("new", *by_variable))
    shutil.rmtree(tmp_path / "project/my_levels")
    words = (f"resume={run.path}", "train.steps=64")
    assert "Set wrappers.own_levels.folder to" in refusal(capsys, "train", *words)


def test_a_users_module_and_files_go_with_the_run(tmp_path, monkeypatch, capsys):
    Path("a/conf/env").mkdir(parents=True)
    monkeypatch.chdir("a")
    Path("custom_game.py").write_text(CUSTOM_GAME)
    Path("level.txt").write_text("CartPole-v1")
    Path("limit.txt").write_text("3")
    wrappers = [{"_target_": "custom_game.limited", "file": "limit.txt"}]
    Path("conf/env/custom.yaml").write_text(
        yaml.safe_dump({"_target_": "custom_game.make", "level": "level.txt", "wrappers": wrappers})
    )
    words = ("env=custom", "--config-dir=conf", *TINY)
    assert "has no env.levle" in refusal(capsys, "train", *words, "path_keys=[env.levle]")
    train("run", *words, "path_keys=[env.level,env.wrappers.0.file]")

    shutil.copytree(tmp_path / "a", tmp_path / "b")
    (tmp_path / "b/limit.txt").write_text("2")
    assert load_run("../b/run").evaluate(2)["length"].mean == 2
    assert load_run("run").evaluate(2)["length"].mean == 3

    monkeypatch.chdir(tmp_path)
    Path("b/level.txt").rename("level.txt")
    assert "Set env.level to" in refusal(capsys, "evaluate", "run=b/run")
    goes_on("b/run", "env.level=level.txt")

    # From Python there is no config folder to go by.
    config = load_run("b/run").config
    config.import_paths = []
    monkeypatch.syspath_prepend(tmp_path / "b")
    assert list(run_experiment(config, "second").config.import_paths) == [str(tmp_path / "b")]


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
    assert "Set env.project to" in refusal(capsys, "evaluate", "run=run")
    assert evaluated(tmp_path, "run=run", "episodes=1", "baseline=false", "env.project=copy")["steps"] == 16
    goes_on(run.path, "env.project=copy")
    assert run.read_config()["env"]["project"] == "../copy"
