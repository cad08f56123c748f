"""Hydra's flags and callbacks, and the names that users give their files."""

import json
import logging
import os
import shutil
import subprocess
import sys

import pytest

from research import UserError, load_config
from research.__main__ import COMMANDS
from research.config.folders import Folders
from research.runs.directory import RunDirectory
from research.sweeps.sweep import expand
from tests.harness import QUIET, ROOT, USER_CONF, command, failure, refusal

HEADER = "# @package _global_\n"


def write(path, text):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(text, "utf-8")


@pytest.mark.slow
@pytest.mark.parametrize(("fault", "status"), [("null", "COMPLETED"), ("nan_reward", "FAILED")])
def test_callbacks_hear_how_a_single_run_ended(tmp_path, capsys, fault, status):
    words = ("--config-dir", USER_CONF, "+experiment=counting", *QUIET, "train.steps=64")
    words += (f"env.fault={fault}", "env.fault_at=25", "hydra.run.dir=run")
    words += ("+hydra.callbacks.log={_target_:hooks.Log,file:calls}",)
    if status == "FAILED":
        assert failure(capsys, "train", *words).startswith("Error: The environment gave a NaN")
    else:
        command("train", *words)
    calls = [json.loads(line) for line in (tmp_path / "calls").read_text().splitlines()]
    assert calls == [
        ["run_start"],
        ["job_end", status, None, str(tmp_path / "run")],
        ["run_end", status],
    ]


@pytest.mark.slow
def test_config_name_starts_from_the_users_file(tmp_path):
    shutil.copytree(USER_CONF, folder := tmp_path / "conf")
    write(folder / "größe.yaml", "defaults:\n  - config\n  - experiment: counting\n  - _self_\nseed: 7\n")
    command(
        "train", "-cd", folder, "--config-name", "größe.yaml", *QUIET, "train.steps=32", "hydra.run.dir=run"
    )
    run = RunDirectory("run")
    assert (run.read_config()["seed"], run.read_config()["env"]["_target_"]) == (7, "toys.Counter")
    assert "--config-name=größe" in run.read_summary()["arguments"]

    other = load_config("experiment=cartpole", "algo=a2c", config_dir=folder, config_name="größe")
    assert (other.seed, other.env.id, other.algo.name) == (7, "CartPole-v1", "a2c")


@pytest.mark.parametrize(
    ("name", "expected"),
    [
        ("mien", "Did you mean mine?"),
        ("mine", r"defaults: \[config, _self_\]"),
        ("config", "name of a built-in file"),
    ],
)
def test_a_file_that_cannot_be_started_from(tmp_path, name, expected):
    for file in ("mine.yaml", "config.yaml"):
        write(tmp_path / file, "seed: 7\n")
    with pytest.raises(UserError, match=expected):
        load_config(config_dir=tmp_path, config_name=name)


@pytest.mark.parametrize(
    ("topic", "expected"),
    [((), "Installed Hydra Plugins"), (["defaults-tree"], "env: counter"), (["searchpath"], str(USER_CONF))],
)
def test_info_shows_how_the_config_is_composed(tmp_path, capsys, monkeypatch, topic, expected):
    # Hydra prints through the root logger, and leaves it so.
    monkeypatch.setattr(logging.root, "handlers", [])
    monkeypatch.setattr(logging.root, "level", logging.root.level)
    command("train", "--config-dir", USER_CONF, "experiment=counting", "--info", *topic)
    assert expected in capsys.readouterr().out
    assert not list(tmp_path.iterdir())


def test_a_search_path_of_the_users_joins_the_config_dir(tmp_path):
    write(tmp_path / "more" / "shared" / "base.yaml", HEADER + "seed: 4\n")
    write(tmp_path / "conf" / "experiment" / "mine.yaml", HEADER + "defaults: [/shared/base]\n")
    words = ("+experiment=mine", f"hydra.searchpath=['{tmp_path / 'more'}']")
    assert load_config(*words, config_dir="conf").seed == 4


def test_a_search_path_offers_choices_whose_files_are_read_like_any_other(tmp_path, capsys):
    text = f"\ufeff{HEADER}defaults: [zelda_narrow, _self_]\ntrain: {{steps: 9}}\n"
    write(tmp_path / "more" / "experiment" / "far.yaml", text.replace("\n", "\r\n"))
    write(tmp_path / "conf" / "mine.yaml", "defaults: [config, _self_]\nhydra: {searchpath: ['file://more']}")
    typed = load_config("experiment=Far", "hydra.searchpath=[file://more]").train
    in_file = load_config("+experiment=far", config_dir="conf", config_name="mine").train
    assert (typed.steps, typed.minutes) == (in_file.steps, in_file.minutes) == (9, None)
    assert expand(["+experiment=glob(fa*)", "hydra.searchpath=[more]"], Folders())[0] == ["+experiment=far"]
    assert "there is no pkg://absent.conf" in refusal(capsys, "train", "hydra.searchpath=[pkg://absent.conf]")


@pytest.fixture
def installed_game(tmp_path, monkeypatch):
    """A package that brings its game and its configs, in a folder that Python takes for installed."""
    package = tmp_path / "site-packages" / "their_game"
    write(package / "__init__.py", "")
    write(package / "game.py", "import toys\nclass Game(toys.Counter): pass\n")
    write(package / "conf" / "__init__.py", "")
    write(package / "conf" / "env" / "theirs.yaml", "_target_: their_game.game.Game\nlength: 3\n")
    experiment = "defaults:\n  - override /env: theirs\nvec: {n_envs: 2}\nalgo: {n_steps: 16, batch_size: 32}"
    write(package / "conf" / "experiment" / "theirs.yaml", HEADER + experiment)
    monkeypatch.syspath_prepend(package.parent)
    monkeypatch.setenv("PYTHONPATH", os.pathsep.join(map(str, (package.parent, USER_CONF, ROOT))))
    return "hydra.searchpath=[pkg://their_game.conf]"


@pytest.mark.slow
def test_an_installed_packages_experiment_trains_and_resumes(installed_game):
    command("train", installed_game, "+experiment=theirs", *QUIET, "train.steps=32", "hydra.run.dir=run")
    command("train", "resume=run", "train.steps=64")
    run = RunDirectory("run")
    assert run.read_config()["env"] == {"_target_": "their_game.game.Game", "length": 3}
    assert run.read_summary()["steps"] == 64
    assert load_config(*run.read_summary()["arguments"]).train.steps == 64


@pytest.mark.slow
def test_with_the_manuals_plugin_a_packages_configs_need_no_argument(installed_game, tmp_path):
    manual = (ROOT / "docs" / "extending.md").read_text("utf-8")
    plugin = manual.partition("`hydra_plugins/my_game.py`:\n\n```python\n")[2].partition("```")[0]
    write(
        tmp_path / "site-packages" / "hydra_plugins" / "my_game.py", plugin.replace("my_game", "their_game")
    )
    sweep = ("-m", "+experiment=theirs", *QUIET, "train.steps=32", "seed=5", "hydra.sweep.dir=sweep")
    # Hydra looks for plugins once, as a process starts.
    subprocess.run([sys.executable, "-m", "research.train", *sweep], check=True, timeout=180)
    assert RunDirectory("sweep/0").read_config()["env"] == {"_target_": "their_game.game.Game", "length": 3}


@pytest.mark.parametrize(
    ("typed", "expected"),
    [
        ("+expe", "+experiment="),
        ("+experiment=cartp", "+experiment=cartpole"),
        ("experiment=cartpole algo=DQN 'wrappers=[normalize]' algo.buf", "algo.buffer_size="),
        (f"--config-dir '{USER_CONF}' env=counte", "env=counter"),
        ("hydra.searchpath=[pkg://their_game.conf] env=theirs env.le", "env.length="),
    ],
)
def test_completion_offers_groups_choices_and_keys(installed_game, monkeypatch, capsys, typed, expected):
    monkeypatch.setenv("COMP_LINE", f"python -m research.train {typed}")
    command("train", "-sc", "query=bash")
    assert capsys.readouterr().out.split() == [expected]


@pytest.mark.slow
def test_bash_completes_once_that_is_installed(capsys):
    command("train", "-sc", "install=bash")
    press_tab = """
        COMP_LINE="python -m research.train algo=mask seed=1"; COMP_POINT=34
        $(complete -p python | grep -o '_[a-z_]*') "$0"; echo "${COMPREPLY[@]}"
    """
    script = capsys.readouterr().out + press_tab
    shell = subprocess.run(["bash", "-c", script, sys.executable], capture_output=True, text=True, timeout=60)
    assert shell.stdout.split() == ["algo=maskable_ppo"]


@pytest.mark.slow
@pytest.mark.parametrize(
    ("words", "unwanted"),
    [
        ("--help", {"numpy", "numba", "torch"}),
        ("+experiment=quickstart env.widht=3", {"numpy", "pydantic", "torch"}),
        ("+experiment=cartpole resume=nowhere", {"research.sweeps", "torch"}),
    ],
)
def test_a_command_imports_only_what_it_needs(words, unwanted):
    arguments = [sys.executable, "-X", "importtime", "-m", "research.train", *words.split()]
    log = subprocess.run(arguments, capture_output=True, text=True, timeout=60).stderr
    imported = {line.rpartition("| ")[2].strip() for line in log.splitlines()}
    assert "research.config.compose" in imported
    assert "Traceback" not in log
    assert not imported & unwanted


def test_the_package_lists_every_command():
    modules = {path.stem for path in (ROOT / "research").glob("[a-z]*.py")}
    assert set(COMMANDS) == modules - {"api"}


@pytest.mark.parametrize("name", ["2024", "nan", "größe", "1e3", "007", "true", "my run"])
def test_a_file_may_have_any_name(tmp_path, name):
    write(
        tmp_path / "experiment" / f"{name}.yaml",
        f"{HEADER}defaults:\n  - override /algo: '{name}'\nseed: 3\n",
    )
    write(tmp_path / "algo" / f"{name}.yaml", "defaults: [a2c]\n")
    write(tmp_path / "wrappers" / f"{name}.yaml", "# @package wrappers.own\nname: one_hot\n")
    cfg = load_config(f"+experiment={name}", f"wrappers=[crop,'{name}']", config_dir=tmp_path)
    assert (cfg.seed, cfg.algo.name, list(cfg.wrappers)) == (3, "a2c", ["crop", "own"])
