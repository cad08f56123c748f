"""Hydra's flags and callbacks, and the names that users give their files."""

import json
import logging
import shutil

import pytest

from research import UserError, load_config
from research.runs.directory import RunDirectory
from tests.harness import QUIET, USER_CONF, command, failure

HEADER = "# @package _global_\n"


def write(path, text):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(text, "utf-8")


@pytest.mark.parametrize(("fault", "status"), [("null", "COMPLETED"), ("nan_reward", "FAILED")])
def test_callbacks_hear_how_a_single_run_ended(tmp_path, capsys, fault, status):
    words = ("--config-dir", USER_CONF, "+experiment=counting", *QUIET, "train.steps=64")
    words += (f"env.fault={fault}", "env.fault_at=25", r"hydra.run.dir=a\${seed}b")
    words += (r"+hydra.callbacks.log={_target_:hooks.Log,file:'\${calls}'}",)
    if status == "FAILED":
        assert failure(capsys, "train", *words).startswith("Error: The environment gave a NaN")
    else:
        command("train", *words)
    calls = [json.loads(line) for line in (tmp_path / "${calls}").read_text().splitlines()]
    assert calls == [
        ["run_start"],
        ["job_end", status, None, str(tmp_path / "a${seed}b")],
        ["run_end", status],
    ]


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
def test_info_shows_how_the_config_is_composed(tmp_path, capsys, topic, expected):
    handlers = list(logging.getLogger().handlers)
    command("train", "--config-dir", USER_CONF, "experiment=counting", "--info", *topic)
    assert expected in capsys.readouterr().out
    assert not list(tmp_path.iterdir())
    assert logging.getLogger().handlers == handlers


def test_a_search_path_of_the_users_joins_the_config_dir(tmp_path):
    write(tmp_path / "more" / "shared" / "base.yaml", HEADER + "seed: 4\n")
    write(tmp_path / "conf" / "experiment" / "mine.yaml", HEADER + "defaults: [/shared/base]\n")
    words = ("+experiment=mine", f"hydra.searchpath=['{tmp_path / 'more'}']")
    assert load_config(*words, config_dir="conf").seed == 4


@pytest.mark.parametrize("name", ["2024", "nan", "größe", "1e3", "007", "true", "my run"])
def test_a_file_may_have_any_name(tmp_path, name):
    write(
        tmp_path / "experiment" / f"{name}.yaml", f"{HEADER}defaults:\n  - override /algo: {name}\nseed: 3\n"
    )
    write(tmp_path / "algo" / f"{name}.yaml", "defaults: [a2c]\n")
    write(tmp_path / "wrappers" / f"{name}.yaml", "# @package wrappers.own\nname: one_hot\n")
    cfg = load_config(f"+experiment={name}", f"wrappers=[crop,{name}]", config_dir=tmp_path)
    assert (cfg.seed, cfg.algo.name, list(cfg.wrappers)) == (3, "a2c", ["crop", "own"])


def test_words_beyond_ascii_need_no_quotes():
    kwargs = load_config("env=gymnasium", "env.kwargs={a:größe,b:[日本, 2, 'ä,ö']}").env.kwargs
    assert kwargs == {"a": "größe", "b": ["日本", 2, "ä,ö"]}
