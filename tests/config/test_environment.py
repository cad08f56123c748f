"""What `${oc.env:...}` gives reaches the game, and is stored nowhere."""

import json
import os
import zipfile
from ast import literal_eval
from base64 import b64decode
from pathlib import Path
from unittest.mock import patch

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from omegaconf import OmegaConf

from research import UserError, load_config, load_run, run_experiment
from research.config.compose import compose_config
from research.config.environment import as_dict_config, plain_values, with_variables
from research.runs.directory import RunDirectory
from research.runs.settings import setting_id
from tests.harness import QUIET, USER_CONF, command, failure, refusal

SECRET = "s3cr3t-Xy7\\q"
DIARY = ("+experiment=counting", *QUIET, "env._target_=toys.Diary", "env.folder=seen", "train.steps=32")
TOKEN = "env.token=${oc.env:TOKEN}"


@pytest.fixture(autouse=True)
def _token(monkeypatch):
    monkeypatch.setenv("TOKEN", SECRET)


def train(*words):
    command("train", "--config-dir", USER_CONF, *DIARY, *words)


def given_to_game():
    path = Path("seen/given.txt")
    given = literal_eval(path.read_text("utf-8"))
    path.unlink()
    return given


def files_with_secret():
    def contents(path):
        yield path.read_bytes()
        if zipfile.is_zipfile(path):
            with zipfile.ZipFile(path) as archive:
                yield from map(archive.read, archive.namelist())

    files = [path for path in Path().rglob("*") if path.is_file() and path.parts[0] != "seen"]
    return [path for path in files if any(b"s3cr3t" in content for content in contents(path))]


@pytest.mark.slow
def test_a_token_reaches_the_game_in_every_command_and_no_file(monkeypatch, capsys):
    indirect = ("env.url='https://host/?key=${env.token}&seed=${seed}'", r"env.text=\${oc.env:TOKEN}")
    train(TOKEN, *indirect, "logger=[wandb,tensorboard]", "hydra.output_subdir=.hydra", "hydra.run.dir=run")
    expected = {"length": 5, "token": SECRET, "url": f"https://host/?key={SECRET}&seed=0"}
    assert given_to_game() == expected | {"text": "${oc.env:TOKEN}"}
    assert RunDirectory("run").read_config()["env"]["url"] == "https://host/?key=${oc.env:TOKEN}&seed=0"

    monkeypatch.setenv("TOKEN", "s3cr3t-renewed")
    command("train", "resume=run", "train.steps=64", "logger=none")
    assert given_to_game()["url"] == "https://host/?key=s3cr3t-renewed&seed=0"
    command("evaluate", "run=run", "episodes=1", "env.copy=${env.token}", "out=scores.json")
    assert given_to_game()["copy"] == "s3cr3t-renewed"
    command("export", "run=run", "target=sb3", "out=policy.zip")

    monkeypatch.delenv("TOKEN")
    command("report", "runs=run", "out=report", "metric=train/loss")
    assert "s3cr3t" not in "".join(capsys.readouterr())
    assert "needs the environment variable TOKEN" in refusal(capsys, "evaluate", "run=run")
    assert files_with_secret() == []


@pytest.mark.slow
def test_python_keeps_the_reference():
    cfg = load_config(*DIARY, TOKEN, config_dir=USER_CONF)
    assert cfg.env.token == SECRET
    again = run_experiment(cfg, "first").config
    assert "s3cr3t" not in OmegaConf.to_yaml(cfg) + OmegaConf.to_yaml(again)
    again.env.token = "plain"
    assert run_experiment(again, "second").config.env.token == "plain"
    assert load_run("first").config.env.token == SECRET
    assert files_with_secret() == []


@pytest.mark.slow
def test_a_search_stores_only_the_reference():
    space = ("+search=rates", "search.trials=1", "search.space.algo.learning_rate=[0.01]")
    words = (*DIARY, TOKEN, *space, "search.space.env.url=['a/${oc.env:TOKEN}']", "eval.final_episodes=1")
    command("tune", "--config-dir", USER_CONF, *words, "hydra.sweep.dir=search")
    assert given_to_game() == {"length": 5, "token": SECRET, "url": f"a/{SECRET}"}
    assert load_config("+experiment=counting_tuned", config_dir="search/conf").env.token == SECRET
    assert files_with_secret() == []


@pytest.mark.slow
def test_a_seed_from_a_variable_stays_the_runs_seed(monkeypatch):
    monkeypatch.setenv("TASK", "3")
    train("seed=${oc.env:TASK}", "env.rank=${oc.env:TASK}", "hydra.run.dir=run")
    monkeypatch.setenv("TASK", "4")
    command("train", "resume=run", "train.steps=64")
    monkeypatch.delenv("TASK")
    run = load_run("run")
    run.evaluate(1)
    assert (run.config.seed, given_to_game()["rank"]) == (3, "3")


@pytest.mark.slow
def test_a_run_does_not_go_on_with_another_value_unless_that_is_accepted(monkeypatch, capsys):
    level = "env.level=${oc.env:LEVEL}"
    for name in ("forest", "cavern"):
        monkeypatch.setenv("LEVEL", name)
        train(level, f"hydra.run.dir={name[0]}")
    assert setting_id(RunDirectory("f").read_config()) != setting_id(RunDirectory("c").read_config())
    for words in (("train", "resume=f"), ("evaluate", "run=f"), ("evaluate", "run=f", "env.x=${seed}")):
        assert "another value than the run began with" in refusal(capsys, *words)
    command("evaluate", "run=f", "episodes=1", level)
    command("evaluate", "run=f", "episodes=1", "incidental=[env.level]")
    command("train", "resume=f", "train.steps=64", "incidental=[env.level]")
    assert given_to_game()["level"] == "cavern"


@pytest.mark.slow
def test_errors_show_the_reference(capsys):
    Path("leaky.py").write_text(
        "import toys\nclass Leaky(toys.Counter):\n"
        "    def __init__(self, token, length): super().__init__(); self.token = token\n"
        "    def step(self, action): raise ValueError(f'{self.token} and {self.token!r} are refused')\n"
    )
    words = ("--config-dir", USER_CONF, "+experiment=counting", *QUIET, "hydra.run.dir=run")
    message = failure(capsys, "train", *words, "env._target_=leaky.Leaky", TOKEN)
    assert "ValueError: ${oc.env:TOKEN} and '${oc.env:TOKEN}' are refused" in message
    assert RunDirectory("run").read_summary()["status"] == "failed"
    assert files_with_secret() == []
    with pytest.raises(UserError, match=r"algo.gamma='\$\{oc.env:TOKEN\}' is not valid"):
        load_config("algo.gamma=${oc.env:TOKEN}")


@pytest.mark.slow
def test_a_zip_that_holds_our_classes_holds_no_token_and_leaves_them_as_they_were(monkeypatch):
    Path("shifted.py").write_text(
        "import gymnasium, toys\nclass Game(toys.Counter):\n"
        "    def __init__(self, token, length):\n"
        "        super().__init__(); self.action_space = gymnasium.spaces.Discrete(2, start=-1)\n"
    )
    words = ("+experiment=counting", *QUIET, "env._target_=shifted.Game", TOKEN, "train.steps=32")
    command("train", "--config-dir", USER_CONF, *words, "hydra.run.dir=run")
    with zipfile.ZipFile(load_run("run").export("policy.zip", target="sb3")) as archive:
        pickled = b64decode(json.loads(archive.read("data"))["policy_class"][":serialized:"])
    assert b"without_secrets" in pickled
    assert b"s3cr3t" not in pickled

    monkeypatch.setenv("TOKEN", "s3cr3t-renewed")
    with pytest.raises(UserError, match=r"algo.gamma='\$\{oc.env:TOKEN\}' is not valid"):
        load_config("algo.gamma=${oc.env:TOKEN}")


def test_a_kinds_value_stays_a_reference_where_it_is_laid_over_the_shared_one(monkeypatch):
    monkeypatch.setenv("ACTIVATION", "softsign")
    kind = ("env=unity", "env.train=A", "kinds.A.policy.activation=${oc.env:ACTIVATION}")
    config = compose_config(kind, None)
    assert config.policy.activation == "softsign"
    assert "softsign" not in repr(config.values)


def test_what_is_computed_from_a_credential_is_refused():
    OmegaConf.register_new_resolver("reversed", lambda text: text[::-1])
    try:
        with pytest.raises(UserError, match="token is computed from TOKEN"):
            plain_values(OmegaConf.create({"env": {"token": "${reversed:${oc.env:TOKEN}}"}}))
    finally:
        OmegaConf.clear_resolver("reversed")


PIECES = [
    "${oc.env:TOKEN}",
    "${oc.env:TOKEN,none}",
    "${oc.env:ABSENT,${env.first}}",
    "${env.first}",
    "${seed}",
]
PIECES += [
    r"\${oc.env:TOKEN}",
    "${oc.select:env.first}",
    "${oc.decode:${oc.env:LIST}}",
    "\\\\",
    "/",
    "é",
    " ",
]


@settings(max_examples=25)
@given(st.lists(st.sampled_from(PIECES)).map("".join), st.text("${}\\'\", é").map("s3cr3t{}".format))
def test_any_text_is_stored_without_the_secret_and_resolves_as_before(text, secret):
    env = {"first": "<${oc.env:TOKEN}>", "all": {"text": text, "in": [text]}, "copy": "${.all}"}
    cfg = OmegaConf.create({"seed": 1, "env": env})
    with patch.dict(os.environ, TOKEN=secret, LIST="[s3cr3t,2]"):
        values = plain_values(cfg)
        assert "s3cr3t" not in repr(values)
        real = OmegaConf.to_container(cfg.env, resolve=True)
        assert with_variables(values)["env"] == real
        assert plain_values(as_dict_config(values)) == values
