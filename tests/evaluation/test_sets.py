"""eval.sets, and the rows of episodes."""

import csv
import shutil
from pathlib import Path

import gymnasium
import pytest
import yaml
from hypothesis import given
from hypothesis import strategies as st

import research
from research.config.eval_sets import checked_sets
from research.config.values import leaves
from research.runs.stored_config import config_of_set
from research.runs.trust import named_code
from tests.harness import (
    TINY_ZELDA,
    USER_CONF,
    command,
    config,
    evaluated,
    refusal,
    rows,
    same_weights,
    train,
    training_arguments,
)

USER = f"--config-dir={USER_CONF}"
COUNTING = (USER, "+experiment=counting", "algo.n_epochs=1", "train.steps=128")
CARTPOLE = ("env=gymnasium", "vec.n_envs=2", "algo.n_steps=8", "algo.batch_size=16", "train.steps=16")
slow = pytest.mark.slow
names = st.sampled_from(["a", "b", "c"])


@given(
    st.dictionaries(
        names,
        st.recursive(st.integers(), lambda inner: st.dictionaries(names, inner, min_size=1)),
        min_size=1,
    )
)
def test_dotted_and_nested_keys_make_the_same_set(options):
    nested = {"env": options}
    assert checked_sets({"x": dict(leaves(nested))}) == checked_sets({"x": nested}) == {"x": nested}


def test_another_backend_keeps_the_options_that_both_have_and_brings_its_vec():
    given = ("env=envpool", "env.id=Acrobot-v1", "vec.n_envs=3", "eval.sets.gym={env: gymnasium}")
    values = config_of_set(config(*given), "gym").values
    assert (values["env"]["name"], values["env"]["id"]) == ("gymnasium", "Acrobot-v1")
    assert values["vec"] == {"name": "dummy", "n_envs": 3}


@slow
def test_sets_are_scored_along_the_way_and_may_choose_the_best_and_end_the_run(tmp_path, capsys):
    sets = (
        "eval.sets.long={env.length: 9}",
        "eval.sets.short.env.length=2",
        "eval.sets.later={eval.seed: 7}",
    )
    scoring = ("eval.every=64", "eval.episodes=2", "eval.final_episodes=6", "eval.metric=long/return")
    run = train("run", *COUNTING, *sets, *scoring)
    assert "6 episodes in the set long" in capsys.readouterr().out
    assert same_weights(run, train("plain", *COUNTING))
    logged = [row for row in rows(run) if "eval/mean_reward" in row]
    lengths = [
        [row[f"eval/{name}"] for name in ("mean_ep_length", "long/length", "short/length")] for row in logged
    ]
    assert lengths == [[5, 9, 2]] * 2
    summary = run.read_summary()
    assert summary["best"]["mean"] == max(row["eval/long/return"] for row in logged)
    assert summary["random_scores"].keys() == summary["scores"].keys()
    assert summary["scores"]["later/return"] != summary["scores"]["return"]

    loaded = research.load_run("run")
    assert loaded.evaluate(6, seed=0) == summary["scores"]
    assert loaded.evaluate(6, seed=0, baseline="random") == summary["random_scores"]
    assert loaded.sets["long"].evaluate(6, seed=0)["return"] == summary["scores"]["long/return"]
    result = evaluated(tmp_path, "run=run", "episodes=6", "seed=0", "eval.sets.short=null")
    assert result["sets"].keys() == {"long", "later"}
    assert result["sets"]["later"]["policy"]["return"] == summary["scores"]["later/return"]

    further = ("eval.sets.long.env.length=11", "train.until={long/length: 11}", "train.steps=640")
    command("train", "resume=run", *further)
    assert (run.read_summary()["stopped_by"], run.read_summary()["steps"]) == ("train.until", 128)
    assert list(run.checkpoints.folder.glob("earlier-best-*"))


@pytest.mark.parametrize(
    ("change", "expected"),
    [
        ("eval.sets.x={env.id: Acrobot-v1}", "eval.sets.x: Its spaces differ from the run's"),
        ("eval.sets.x={wrappers.frame_stack.name: frame_stack}", "eval.sets.x: Its spaces differ"),
        ("eval.sets.x={env.idd: Acrobot-v1}", "eval.sets.x: env.idd is not an option. Did you mean env.id?"),
        ("eval.sets.x={env: gym}", "eval.sets.x: env: there is no 'gym'"),
        ("eval.sets.x={seed: 3}", "Did you mean eval.seed?"),
        ("eval.sets.x={algo.gamma: 0.5}", "cannot change algo.gamma"),
        ("eval.sets.x={wrappers: [max_step]}", "cannot be replaced whole"),
        ("eval.sets.x={eval.opponent: random}", "eval.sets.x: env=gymnasium has only one side"),
        ("eval={metric: tset/return, sets: {test: {}}}", "eval.sets has no 'tset'. Did you mean test?"),
        ("eval.sets.x=3", "A set holds changes"),
        ("eval.sets={env.id: Acrobot-v1}", "cannot name a set"),
        ("eval.sets=x", "holds sets by name"),
    ],
)
def test_a_bad_set_is_named_before_there_is_a_run(capsys, change, expected):
    assert expected in refusal(capsys, "train", *training_arguments("run", *CARTPOLE, change))
    assert not Path("run").exists()


@slow
def test_a_set_of_a_game_that_has_to_be_started_is_checked_too(capsys):
    Path("games.py").write_text(
        "import gymnasium\n\n"
        "def make(id, num_envs, seed):\n"
        "    return gymnasium.make_vec(id, num_envs, 'sync')\n"
    )
    game = ("--config-dir=.", "env=vecenv", "env._target_=games.make", "env.id=CartPole-v1", *CARTPOLE[1:])
    arguments = training_arguments("run", *game, "eval.sets.x={env.id: Acrobot-v1}")
    assert "eval.sets.x: Its spaces differ" in refusal(capsys, "train", *arguments)
    assert not Path("run").exists()


@slow
def test_a_set_may_have_another_size_where_the_policy_sees_the_same(capsys):
    larger = "eval.sets.large={env.width: 14}"
    run = train("run", *TINY_ZELDA, "train.steps=128", larger, "eval.final_episodes=2", "eval.max_steps=5")
    assert "large/playable" in run.read_summary()["scores"]
    assert research.load_run("run").sets["large"].generate(1, keep="all")[0].map.shape[1] == 14
    misspelt = training_arguments("other", *TINY_ZELDA, larger, "eval.metric=large/sucess")
    assert "Did you mean large/success?" in refusal(capsys, "train", *misspelt)


@slow
def test_a_sets_paths_move_with_the_run_and_its_secrets_stay_out_of_it(monkeypatch, capsys):
    monkeypatch.setenv("LEVEL_TOKEN", "hush-hush-hush")
    Path("project/levels").mkdir(parents=True)
    sets = ("eval.sets.x={env.brake: project/levels}", "eval.sets.x.env.fault=${oc.env:LEVEL_TOKEN}")
    run = train("project/run", *COUNTING, *sets, "path_keys=[env.brake]", "train.steps=32")
    stored = yaml.safe_load(run.config.read_text())["eval"]["sets"]["x"]["env"]
    assert stored == {"brake": "../levels", "fault": "${oc.env:LEVEL_TOKEN}"}
    shutil.move("project", "moved")
    played = research.load_run("moved/run", config_dir=USER_CONF).sets["x"].config
    assert (played.env.brake, played.env.fault) == (str(Path("moved/levels").resolve()), "hush-hush-hush")
    assert "hush" not in repr(played)
    Path("moved/levels").rmdir()
    assert "Set eval.sets.x.env.brake" in refusal(capsys, "evaluate", "run=moved/run", USER)


@pytest.mark.parametrize(
    "changes", [{"env": {"id": "os:X"}}, {"env.id": "os:X"}, {"eval": {"opponent": "os.X"}}]
)
def test_code_that_a_set_names_needs_consent(changes):
    values = config("env=gymnasium").values
    assert not named_code(values)
    values["eval"]["sets"] = {"x": changes}
    assert [key.startswith("eval.sets.x.") for key, _ in named_code(values)] == [True]


@slow
def test_a_row_has_all_that_is_needed_to_play_its_episode_again(tmp_path, capsys):
    train("run", *CARTPOLE)
    run = research.load_run("run")
    episodes = run.episodes(5)
    assert [(row["episode"], row["round"], row["task"]) for row in episodes] == [
        (number, number // 2, "CartPole-v1") for number in range(5)
    ]
    game = gymnasium.make("CartPole-v1")
    for row in episodes:
        observation, _ = game.reset(seed=row["seed"])
        for _ in range(row["round"]):
            observation, _ = game.reset()
        for step in range(1, row["length"] + 1):
            observation, _, over, _, _ = game.step(run.predict(observation, deterministic=True)[0])
            assert over == (step == row["length"])

    result = evaluated(tmp_path, "run=run", "episodes=5", "rows=rows.csv")
    written = list(csv.DictReader(Path("rows.csv").read_text().splitlines()))
    assert written == [{name: str(value) for name, value in row.items()} for row in episodes]
    assert sum(row["return"] for row in episodes) / 5 == result["policy"]["return"]["mean"]
    assert "rows=rows.csv exists" in refusal(capsys, "evaluate", "run=run", "rows=rows.csv")
    assert "write rows=new.csv" in refusal(capsys, "evaluate", "run=run", "out=new.csv")


@slow
def test_a_row_has_the_teachers_task_and_the_games_metrics():
    teacher = ("wrappers=[uniform_targets]", "wrappers.uniform_targets.box={length: [2, 9]}")
    train("run", *COUNTING, *teacher, "wrappers.uniform_targets.whole_numbers=true", "train.steps=32")
    episodes = research.load_run("run").episodes(8)
    assert len({row["length"] for row in episodes}) > 1
    for row in episodes:
        assert row["task/length"] == row["length"] <= row["total"]
        assert row["task"] == f"Counter length={row['length']}"
