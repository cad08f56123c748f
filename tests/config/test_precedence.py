"""What the user gives is what runs: no override is dropped, and a given budget replaces an inherited one."""

from pathlib import Path

import pytest
from hypothesis import Phase, given, settings
from hypothesis import strategies as st
from omegaconf import OmegaConf

from research import UserError, load_config, load_run
from research.sweeps.trials import Trials
from research.training.budget import Budget
from tests.harness import QUIET, USER_CONF, command, config, refusal, rows, train

PAIR = ("env=unity", "env.train=all")
# Each override with where it has to show. No two set one value, so every order has to give all of them.
SHOWN = {
    "seed=7": {"seed": 7},
    "algo=a2c": {"algo.name": "a2c"},
    "algo.gamma=0.5": {"algo.gamma": 0.5},
    "algo.learning_rate={start:0.1,end:0.2}": {"algo.learning_rate.start": 0.1},
    "algo.learning_rate.shape=cosine": {"algo.learning_rate.shape": "cosine"},
    "policy=cnn": {"policy.name": "cnn"},
    "policy.optimizer=adamw": {"policy.optimizer": "adamw"},
    "vec.n_envs=3": {"vec.n_envs": 3},
    "train.steps=77": {"train.steps": 77},
    "train={minutes:3,log_every:5}": {"train.minutes": 3, "train.log_every": 5},
    "train.until.success=0.5": {"train.until.success": 0.5},
    "eval={episodes:9}": {"eval.episodes": 9},
    "wrappers=[frame_stack,normalize]": {"wrappers.frame_stack.name": "frame_stack"},
    "wrappers.normalize={rewards:false}": {"wrappers.normalize.rewards": False},
    "logger=none": {"logger": {}},
    "logger.wandb.project=mine": {"logger.wandb.project": "mine"},
    "imitation=none": {"imitation": None},
    "imitation.epochs=4": {"imitation.epochs": 4},
    "kinds.A.algo=dqn": {"kinds.A.algo.name": "dqn"},
    "kinds.A.algo.learning_rate=0.25": {"kinds.A.algo.learning_rate": 0.25},
    "kinds.A.algo={gamma:0.75}": {"kinds.A.algo.gamma": 0.75},
    "kinds.A={policy:cnn}": {"kinds.A.policy.name": "cnn"},
    "kinds.A.policy.log_std_init=-2": {"kinds.A.policy.log_std_init": -2},
    "kinds={B:{algo:sac}}": {"kinds.B.algo.name": "sac"},
    "kinds.B.algo.tau=0.125": {"kinds.B.algo.tau": 0.125},
}
FAMILIES = [
    [line for line in SHOWN if line.startswith(start)]
    for start in ("kinds", ("algo", "policy", "seed", "vec"), ("train", "eval"), ("wrap", "log", "imi"))
]


def experiment(name, text):
    Path("conf/experiment").mkdir(parents=True, exist_ok=True)
    Path(f"conf/experiment/{name}.yaml").write_text(f"# @package _global_\n{text}")


@settings(max_examples=30, phases=[Phase.generate])
@given(
    st.sampled_from(FAMILIES).flatmap(lambda lines: st.lists(st.sampled_from(lines), min_size=2, unique=True))
)
def test_every_accepted_override_shows_in_the_config(lines):
    try:
        cfg = load_config(*PAIR, *lines)
    except UserError:
        # Only these need another override, or contradict one.
        needy = (
            "algo.learning_rate.shape",
            "wrappers.n",
            "logger.wandb",
            "imitation.epochs",
            "kinds.B.algo.tau",
        )
        assert any(line.startswith(needy) for line in lines)
        return
    for line in lines:
        for key, value in SHOWN[line].items():
            assert OmegaConf.select(cfg, key) == value, line


@pytest.mark.parametrize(
    ("lines", "words"),
    [
        ("algo.learning_rate.start=1 algo.learning_rate=0.1", "would undo algo.learning_rate.start=1"),
        ("env.kwargs.a=1 env.kwargs.a.b=2", "would undo env.kwargs.a=1"),
        ("env.kwargs.a=1 ~env.kwargs", "would undo"),
        ("+wrappers=normalize +wrappers=frame_stack", "would undo"),
        ("imitation=none imitation.epochs=4", "has no effect"),
        ("wrappers.frame_stack={size:2}", "has no effect"),
        ("resume=one hydra.run.dir=other", "would have no effect"),
        ("hydra.sweep.dir=sweep", "Add -m"),
        ("-m seed=0,1 hydra.run.dir=run", "Set hydra.sweep.dir"),
        ("-m seed=0,1 seed=2", "swept, and then set again"),
    ],
)
def test_an_override_that_would_be_lost_is_refused(capsys, lines, words):
    assert words in refusal(capsys, "train", "+experiment=cartpole", *lines.split())


def test_typed_choices_replace_what_an_experiment_has_written_out():
    experiment(
        "mine",
        "defaults: [cartpole, _self_]\nalgo: {name: a2c}\nenv: {train: all}\n"
        "wrappers: {second: {name: frame_stack}}\n"
        "kinds: {A: {algo: dqn}, B: {algo: {clip_range: 0.1, gamma: 0.5}}}\n",
    )
    lines = ("env=unity", "algo=ppo", "wrappers=[normalize]", "kinds.A.algo.tau=0.5", "kinds.B.algo=dqn")
    cfg = load_config("+experiment=mine", *lines, config_dir="conf")
    assert (cfg.algo.name, list(cfg.wrappers)) == ("ppo", ["normalize"])
    assert cfg.kinds.A.algo == {"name": "dqn", "tau": 0.5}
    assert cfg.kinds.B.algo == {"name": "dqn", "gamma": 0.5}


@pytest.mark.parametrize(
    ("preset", "in_file", "lines", "budgets"),
    [
        ("zelda_narrow", "{}", "train.steps=5e7", (5e7, None)),
        ("zelda_narrow", "{steps: 9}", "", (9, None)),
        ("zelda_narrow", "{steps: 9}", "train={minutes:2}", (None, 2)),
        ("cartpole", "{minutes: 2}", "", (None, 2)),
        ("cartpole", "{steps: 9, minutes: 2}", "", (9, 2)),
        ("cartpole", "{}", "train.minutes=2 train.steps=9", (9, 2)),
        ("cartpole", "{}", "train.minutes=2 ~train.steps", (None, 2)),
        ("quickstart", "{}", "train.steps=null", (None, 2)),
    ],
)
def test_a_given_budget_replaces_an_inherited_one(preset, in_file, lines, budgets):
    experiment("mine", f"defaults: [{preset}, _self_]\ntrain: {in_file}\n")
    options = load_config("+experiment=mine", *lines.split(), config_dir="conf").train
    assert (options.steps, options.minutes) == budgets


@pytest.mark.slow
def test_resuming_in_the_other_unit_runs_to_that_budget_and_says_so(capsys):
    falling = "algo.learning_rate={start:0.01,end:0}"
    run = train("run", f"--config-dir={USER_CONF}", "+experiment=counting", falling, "train.minutes=0.001")
    assert run.read_summary()["budget_spent"] == "train.minutes"
    assert "train.minutes ended training" in capsys.readouterr().out

    command("train", "resume=run", "train={steps:640}")
    summary = run.read_summary()
    assert (summary["steps"], summary["budget_spent"]) == (640, "train.steps")
    assert "train.steps ended training at step 640" in capsys.readouterr().out
    assert rows(run)[-1]["train/learning_rate"] < 0.001
    stored = run.read_config()["train"]
    assert (stored["minutes"], stored["log_every"]) == (None, 1)
    assert load_config(*summary["arguments"][1:], config_dir=USER_CONF).train == stored

    assert "Use episodes= instead" in refusal(capsys, "evaluate", "run=run", "eval.episodes=3")
    assert load_run("run", changes={"eval": {"max_steps": 2}}).evaluate(2)["length"].mean == 2


def test_with_both_budgets_schedules_come_down_by_the_one_that_ends_the_run():
    budget = Budget(config("train.steps=1000", "train.minutes=1").train)
    budget.seconds_before = 20
    assert budget.remaining(250) == 0.75
    budget.seconds_before = 60
    assert budget.remaining(250) == 0


def test_a_search_keeps_what_is_typed_and_its_budget_replaces_the_experiments(capsys, monkeypatch):
    experiment("mine", "defaults: [cartpole, _self_]\ntrain: {minutes: 1}\n")
    Path("conf/search").mkdir()
    Path("conf/search/mine.yaml").write_text("space: {algo.gamma: [0.9], train.steps: [16]}\ntrials: 1\n")
    tiny = ("search.pruner=none", "eval.final_episodes=1")
    search = ("--config-dir=conf", "+experiment=mine", "+search=mine", *QUIET, *tiny, "algo.gamma=0.5")
    assert "both set and searched" in refusal(capsys, "tune", *search, "search.space.algo.gamma=[0.1]")
    requests = []

    def draw_one(trials, *_):
        requests.append(trials._job_of(0, trials._space.draw(trials.study.ask())).request)

    monkeypatch.setattr(Trials, "run", draw_one)
    assert "No trial finished" in refusal(capsys, "tune", *search, "hydra.sweep.dir=search")
    values = requests[0].values
    assert (values["algo"]["gamma"], values["train"]["steps"], values["train"]["minutes"]) == (0.5, 16, None)
