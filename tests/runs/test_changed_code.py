"""Once a module differs from a run's copy, the user chooses which of the two counts."""

import shutil
import sys
from importlib import import_module
from pathlib import Path

import pytest

from research import UserError, load_config, load_run, run_experiment
from tests.harness import QUIET, command, evaluated, refusal, rows, train, training_arguments

GAME = """
from pathlib import Path

import gymnasium
import numpy as np

class Game(gymnasium.Env):
    observation_space = gymnasium.spaces.Box(0, 1, (1,))
    action_space = gymnasium.spaces.Discrete(2)

    def reset(self, *, seed=None, options=None):
        return np.zeros(1, np.float32), {}

    def step(self, action):
        from rules.pay import PAY

        factor = int(Path(__file__).with_name("factor.txt").read_text())
        return np.zeros(1, np.float32), PAY * factor, True, False, {}

gymnasium.register("Paying-v0", entry_point=Game)
"""
ACTIVATION = """
import torch

class Activation(torch.nn.Tanh):
    version = {}
"""
TINY = ("train.steps=16", "vec.n_envs=2", "algo.n_steps=8", "algo.batch_size=16", "train.log_every=1")
PAYING = ("--config-dir=.", "env=gymnasium", "env.id=paying:Paying-v0", *TINY)
pytestmark = [pytest.mark.slow, pytest.mark.filterwarnings("ignore:.*Overriding environment")]


def pay(amount, project="."):
    Path(project, "rules/pay.py").write_text(f"PAY = {amount}\n")


def paid(path="run", **options):
    return load_run(path, **options).evaluate(2)["return"].mean


@pytest.fixture(autouse=True)
def project(tmp_path, monkeypatch):
    # Python takes an edit within a second that keeps the size for none.
    monkeypatch.setattr(sys, "dont_write_bytecode", True)
    monkeypatch.setenv("PYTHONDONTWRITEBYTECODE", "1")
    Path("a/rules").mkdir(parents=True)
    monkeypatch.chdir("a")
    Path("paying.py").write_text(GAME)
    Path("factor.txt").write_text("10")
    Path("rules/__init__.py").touch()
    pay(1)


@pytest.fixture
def run():
    return train("run", *PAYING)


def test_every_command_refuses_until_the_user_has_chosen(run, capsys):
    Path("rules/pay.py").write_bytes(b"PAY = 1\r\n")
    assert paid() == 10
    pay(2)
    for name in ("evaluate", "play", "generate", "export", "design"):
        assert "code=run" in refusal(capsys, name, "run=run")
    assert "pay.py has changed" in refusal(capsys, "train", "resume=run", "train.steps=32")
    assert "code=run" in refusal(capsys, "train", *training_arguments("run", *PAYING, "train.steps=32"))
    with pytest.raises(UserError, match="code=current"):
        load_run("run")
    train("run", *PAYING)  # It has finished, and so runs no code.
    train("warm", *PAYING, "init_from=run")
    assert paid("warm") == 20


def test_both_versions_can_be_used_in_one_process(run):
    pay(2)
    old, new = load_run("run", code="run"), load_run("run", code="current")
    assert [one.evaluate(2)["return"].mean for one in (old, new, old)] == [10, 20, 10]
    config = load_config(*QUIET, *PAYING[1:], config_dir=".")
    assert run_experiment(config, "new").evaluate(2)["return"].mean == 20
    pay(1)
    assert paid() == 10


def test_workers_use_the_copy_too(run):
    pay(2)
    assert paid(code="run", changes={"vec": "subproc", "vec.n_envs": 1}) == 10


def test_a_choice_is_for_one_resume(run, capsys):
    pay(2)
    command("train", "resume=run", "train.steps=32", "code=run")
    assert rows(run)[-1]["rollout/ep_rew_mean"] == 10
    assert run.read_config()["import_paths"] == ["./.."]
    assert "code=run" in refusal(capsys, "train", "resume=run", "train.steps=48")

    command("train", "resume=run", "train.steps=48", "code=current")
    assert paid() == 20
    copies = sorted(run.code.glob("*/rules/pay.py"))
    assert [copy.read_text() for copy in copies] == [
        "PAY = 1\n",
        "PAY = 2\n",
    ]
    pay(3)
    assert "code=run" in refusal(capsys, "train", "resume=run", "train.steps=64")


def test_a_copy_of_a_project_uses_its_own_code(run, capsys):
    shutil.copytree(".", "../b")
    pay(2, "../b")
    assert str(Path("../b/rules/pay.py").resolve()) in refusal(capsys, "evaluate", "run=../b/run")
    assert [paid("../b/run", code="current"), paid("../b/run", code="run"), paid()] == [20, 10, 10]


def test_a_module_that_is_gone_is_taken_from_the_copy(run, capsys):
    shutil.rmtree("rules")
    assert "--config-dir" in refusal(capsys, "evaluate", "run=run")
    assert paid(code="run") == 10


def test_an_edit_to_an_unrelated_module_blocks_nobody(monkeypatch):
    Path("plots.py").write_text("COLOUR = 'red'\n")
    monkeypatch.syspath_prepend(Path.cwd())
    import_module("plots")
    run = train("run", *PAYING)
    Path("plots.py").write_text("COLOUR = 'blue'\n")
    assert paid() == 10
    assert not list(run.code.rglob("plots.py"))


def test_a_module_that_is_imported_by_a_computed_name_counts(capsys):
    computed = "PAY = __import__('rules.' + 'pay').pay.PAY"
    Path("paying.py").write_text(GAME.replace("from rules.pay import PAY", computed))
    train("run", *PAYING)
    pay(2)
    assert "pay.py has changed" in refusal(capsys, "evaluate", "run=run")


def test_an_opponent_has_its_own_version(tmp_path, capsys):
    duel = ("--config-dir=.", "+experiment=duel_selfplay", *TINY, "eval.max_steps=3")
    duel += ("policy.activation=layers.Activation",)
    Path("layers.py").write_text(ACTIVATION.format(1))
    train("rival", *duel)
    Path("layers.py").write_text(ACTIVATION.format(2))
    del sys.modules["layers"]
    against = (*duel, "versus.opponents=[rival]", "eval.opponent=rival")
    assert "code=run" in refusal(capsys, "train", *training_arguments("run", *against))
    train("run", *against, "code=run")
    assert "since " + str(Path("rival").resolve()) in refusal(capsys, "evaluate", "run=run", "episodes=2")
    assert evaluated(tmp_path, "run=run", "episodes=2", "code=run")["steps"] == 16

    for code, version in (("run", 1), ("current", 2)):
        policy = load_run("run", code=code)._policy
        assert policy.load_opponent("rival").policy.activation_fn.version == version
        assert policy.player.policy.activation_fn.version == 2
