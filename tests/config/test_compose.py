import shutil
from pathlib import Path

import pytest
from hypothesis import given
from hypothesis import strategies as st

from research import load_config
from research.config.compose import compose_config
from research.config.folders import LIST_GROUPS, SINGLE_GROUPS, Folders, built_in_names, built_in_values
from research.config.overrides import parse_override
from research.config.schemas import schema_of
from research.config.schemas.algo import Schedule
from research.core.options import option_fields
from tests.harness import USER_CONF, command

BUILT_INS = [(group, name) for group in (*SINGLE_GROUPS, *LIST_GROUPS) for name in built_in_names(group)]


@pytest.mark.parametrize(("group", "name"), BUILT_INS)
def test_each_option_has_a_type_a_description_and_a_value(group, name):
    values = built_in_values(group, name)
    options = option_fields(schema_of(group, name))
    assert {"name", *(option.name for option in options)} == set(values.get(group, values))
    assert all(option.metadata["description"] for option in options)


@pytest.mark.parametrize("steps", ["1e6", "1_000_000", "1000000", "1E6", "1.0e+6", "'1e6'", "1000000.0"])
def test_budgets_are_read_as_typed(steps):
    value = load_config(f"train.steps={steps}").train.steps
    assert (value, type(value)) == (1_000_000, int)


def test_letter_case_and_plus_signs_do_not_matter():
    clean = load_config("+experiment=quickstart", "algo=a2c", "env.problem=binary", "seed=3", "device=cpu")
    assert (
        load_config("experiment=QuickStart", "+algo=A2C", "env.problem=Binary", "+seed=3", "device=CPU")
        == clean
    )


def test_a_wrapper_list_keeps_its_order_and_replaces_the_experiments():
    cfg = load_config("+experiment=quickstart", "wrappers=[max_step,crop,one_hot]", "wrappers.crop.size=7")
    assert list(cfg.wrappers) == ["max_step", "crop", "one_hot"]
    assert cfg.wrappers.crop.size == 7
    assert list(load_config("+experiment=quickstart", "wrappers=[]").wrappers) == []


def test_an_env_brings_its_best_vec():
    assert [load_config("env=duel", *more).algo.name for more in ((), ("algo=ppo",))] == [
        "maskable_ppo",
        "ppo",
    ]
    assert load_config("env=pcgrl").vec.name == "batched"
    assert load_config("env=gymnasium").vec.name == load_config("+experiment=cartpole").vec.name == "dummy"
    assert load_config("env=counter", config_dir=USER_CONF).vec.name == "dummy"


def test_replacing_an_experiments_choice_keeps_only_the_options_they_share():
    cfg = load_config("+experiment=cartpole", "algo=dqn")
    assert cfg.algo.gamma == 0.98
    assert ("gae_lambda" in cfg.algo, cfg.algo.n_steps) == (False, 1)
    assert dict(load_config("+experiment=cartpole", "env=counter", config_dir=USER_CONF).env) == {
        "_target_": "toys.Counter",
        "length": 5,
    }


@pytest.mark.parametrize(
    "encode",
    [
        lambda text: "\ufeff" + text,
        lambda text: "# Über\n---\n" + text,
        lambda text: "\n\n" + text.replace("\n", " \r\n"),
    ],
)
def test_files_as_people_save_them_read_the_same(tmp_path, encode):
    shutil.copytree(USER_CONF, folder := tmp_path / "my conf (é)")
    for path in folder.rglob("*.yaml"):
        path.write_bytes(encode(path.read_text()).encode())
    saved, clean = (
        load_config("+experiment=counting", "wrappers=[bonus]", config_dir=d) for d in (folder, USER_CONF)
    )
    saved.import_paths = clean.import_paths
    assert saved == clean


@given(st.text(st.characters(categories=["L", "N", "P", "Zs", "S"]), min_size=1))
def test_a_path_stays_text(path):
    assert parse_override(f"run=./{path}").value() == f"./{path}"


@pytest.mark.parametrize(
    "path", [r"C:\Users\Jürgen\runs (old)\a,b", r"\\server\share\run", "D:\\games\\", "2024_01", "1e3"]
)
@pytest.mark.parametrize("key", ["run", "resume", "hydra.run.dir", "env.executable"])
def test_a_path_needs_no_quotes(key, path):
    assert parse_override(f"{key}={path}").value() == path


def test_nor_does_a_word_beyond_ascii():
    assert load_config("env=gymnasium", "env.kwargs.level=größe 2").env.kwargs.level == "größe 2"


def test_a_game_gets_an_argument_whose_name_is_taken_through_kwargs():
    Path("taken.py").write_text("def game(train, wrappers): return train, wrappers\n")
    given = ("env=pettingzoo", "env._target_=taken.game", "env._kwargs_={train:true,wrappers:2}")
    env = compose_config([*given, "env.train=left"], ".").env
    assert (env.train, env._target_()) == ("left", (True, 2))


@pytest.mark.parametrize(("shape", "quarter"), [("linear", 12.25), ("cosine", 13.803), ("exponential", 8.0)])
def test_schedules(shape, quarter):
    assert [Schedule(16, 1, shape)(left) for left in (1, 0.75, 0)] == pytest.approx(
        [16, quarter, 1], abs=1e-3
    )


def test_help_lists_experiments_groups_and_options(capsys):
    command("train", "--help", "--config-dir", USER_CONF)
    text = capsys.readouterr().out
    assert all(name in text for name in Folders().choices("experiment"))
    for expected in (
        "counting",
        "Repeat a cue.",
        "batched, dummy, subproc",
        "algo.gamma=0.99",
        "The discount",
    ):
        assert expected in text
    assert "env.problem=binary" in text
    command("train", "--help", "env=simulator")
    description = option_fields(schema_of("env", "simulator"))[0].metadata["description"]
    assert description in capsys.readouterr().out
