"""Someone else's run needs consent before what its config names is run. The user's runs need none."""

import shutil
import sys
from pathlib import Path

import pytest
import yaml

from research import UserError, load_config, load_run
from research.config.environment import plain_values
from research.runs.directory import RunDirectory, config_text
from research.runs.trust import KEYS_VARIABLE, is_signed, named_code, sign, trusted_config
from tests.harness import command, refusal, train, training_arguments

pytestmark = pytest.mark.slow


MODULE = """
from pathlib import Path

import torch

Path("imported").touch()

class Activation(torch.nn.Tanh):
    pass
"""
TINY = ("train.steps=16", "vec.n_envs=2", "algo.n_steps=8", "algo.batch_size=16")
DUEL = ("+experiment=duel_selfplay", *TINY, "eval.max_steps=3")
CUSTOM = (*DUEL, "--config-dir=theirs", "policy.activation=their_layers.Activation")


def become_someone_else(monkeypatch):
    monkeypatch.setenv(KEYS_VARIABLE, str(Path("other keys").resolve()))
    sys.modules.pop("their_layers", None)
    Path("imported").unlink(missing_ok=True)


@pytest.fixture
def run():
    Path("theirs").mkdir()
    Path("theirs/their_layers.py").write_text(MODULE)
    return train("theirs/run", *CUSTOM, "trust_zip=true")


def test_every_way_to_open_it_needs_consent(run, monkeypatch, capsys):
    become_someone_else(monkeypatch)
    train("mine", *DUEL)
    commands = [(name, "run=theirs/run") for name in ("evaluate", "play", "generate", "export", "design")]
    commands += [
        ("evaluate", "run=theirs/run/checkpoints/best.npz", "trust_zip=true", "code=run"),
        ("evaluate", "run=mine", "opponents=[theirs/run]", "episodes=2"),
        ("train", "resume=theirs/run"),
        ("train", *training_arguments("theirs/run", *DUEL)),
        ("train", *training_arguments("new", *DUEL, "init_from=theirs/run")),
        ("train", *training_arguments("new", *DUEL, "versus.opponents=[theirs/run]")),
        ("train", *training_arguments("new", *DUEL, "eval.opponent=theirs/run")),
    ]
    for words in commands:
        assert "trust_run=true" in refusal(capsys, *words), words
    with pytest.raises(UserError, match=r"policy\.activation='their_layers\.Activation'"):
        load_run("theirs/run")
    command("report", "runs=theirs", "out=report")
    assert not Path("imported").exists()


def test_consent_lasts_for_one_command_or_for_good(run, monkeypatch):
    become_someone_else(monkeypatch)
    assert load_run(run.path, trust_run=True).evaluate(2)
    assert not is_signed(run)
    load_run(run.path, trust_run="always")
    assert load_run(run.path).evaluate(2)


def test_a_run_that_the_user_has_continued_is_theirs(run, monkeypatch):
    become_someone_else(monkeypatch)
    command("train", "resume=theirs/run", "train.steps=32", "trust_run=true")
    assert load_run(run.path).config.trust_zip is False


def test_what_the_command_names_itself_needs_no_consent(run, monkeypatch):
    become_someone_else(monkeypatch)
    assert train(run.path, *CUSTOM, "train.steps=32").read_summary()["steps"] == 32


@pytest.mark.parametrize("name", ["config.yaml", "code/*/their_layers.py"])
def test_a_signature_outlasts_a_copy_but_no_edit(run, name):
    copy = RunDirectory(shutil.copytree("theirs", Path("copy")) / "run")
    (file,) = copy.path.glob(name)
    file.write_bytes(file.read_bytes().replace(b"\n", b"\r\n"))
    assert is_signed(copy)
    file.write_bytes(file.read_bytes().replace(b"Activation", b"Other"))
    assert not is_signed(copy)


def test_built_in_parts_need_no_consent_and_bring_no_folders(monkeypatch):
    Path("theirs").mkdir()
    run = train("run", *DUEL, "--config-dir=theirs", "trust_zip=true")
    become_someone_else(monkeypatch)
    command("train", "resume=run", "train.steps=32")
    assert run.read_config()["import_paths"] == []
    assert not run.read_config()["trust_zip"]


@pytest.mark.parametrize("preset", ["cartpole", "godot_arena", "zelda_narrow"])
def test_a_preset_names_no_code(preset):
    assert not named_code(plain_values(load_config(f"+experiment={preset}")))


@pytest.mark.parametrize(
    "change",
    [
        "algo: {_target_: a.B}",
        "callbacks: {one: {_target_: a.B}}",
        "wrappers: {one: {_target_: a.B}}",
        "kinds: {red: {policy: {optimizer: a.B}}}",
        "policy: {optimizer_kwargs: {x: [{_target_: a.B}]}}",
        "env: {name: gymnasium, id: 'a:B-v0'}",
        "env: {name: gymnasium, wrappers: a.B}",
        "env: {name: pcgrl, problem: a.B}",
        "env: {name: pcgrl, representation: 'a:B'}",
        "env: {name: gym_pcgrl, package: a}",
        "env: {name: Unity, executable: game}",
        "env: {name: unreal, arguments: [-flag]}",
        "env: {name: godot, project: ./game}",
        "env: {name: godot, project: 'example:arena', godot: program}",
        "env: {name: godot, project: 'example:arena', scene: ../a.tscn}",
        "env: {name: godot, project: 'example:arena', movie: notes.avi}",
        "env: {name: godot, project: 'example:arena', arguments: {script: a.gd}}",
        "env: {name: godot, others: {red: a.play}}",
        "versus: {opponents: [random, a.play]}",
        "eval: {opponent: a.play}",
        "{logger: {wandb: {name: wandb, entity: '${oc.env:A}'}}, from_env: {logger.wandb.entity: null}}",
        "env: {name: gymnasium, id: !!binary YTpCLXYw}",
        "versus: {opponents: !!set {a.play}}",
    ],
)
def test_each_way_to_name_code_is_refused(zelda_run, change):
    Path("run").mkdir()
    values = zelda_run.read_config() | {"trust_run": True} | yaml.safe_load(change)
    Path("run/config.yaml").write_text(config_text(values))
    with pytest.raises(UserError, match="damaged" if "!!" in change else "trust_run=true"):
        trusted_config(RunDirectory("run"), trust_run=False)


@pytest.mark.skipif(sys.platform != "linux", reason="other systems find the data folder in other ways")
def test_a_home_that_cannot_be_written_leaves_a_run_unsigned(zelda_run, tmp_path, monkeypatch):
    run = RunDirectory(shutil.copytree(zelda_run.path, "run"))
    Path("home").touch()
    monkeypatch.delenv(KEYS_VARIABLE)
    monkeypatch.setenv("XDG_DATA_HOME", str(tmp_path / "home/data"))
    assert not sign(run)
    assert not is_signed(run)
