"""wrappers=[lessons], train.until, and tasks in Godot"""

import re
from pathlib import Path

import numpy as np
import pytest

from research.envs.stepper import Stepper
from tests.harness import (
    USER_CONF,
    command,
    envs_of,
    evaluated,
    failure,
    rows,
    stack,
    train,
    training_arguments,
)

OWN = f"--config-dir={USER_CONF}"
CORRIDOR = ("env=corridor", "vec.n_envs=8")
PPO = ("algo.n_steps=32", "algo.batch_size=64", "algo.n_epochs=4", "algo.learning_rate=0.003")
ARENA = ("env=godot", "env.project=example:arena", "env.arguments.pitches=4", "env.arguments.seconds=2")


def lessons(*stages, others=""):
    return f"wrappers=[lessons{others}]", f"wrappers.lessons.stages=[{','.join(stages)}]"


STAGES = (
    "{name:short,parameters:{cells:1},score:success,reach:0.9,episodes:50}",
    "{parameters:{cells:[2,4]},reach:0.9,episodes:50}",
    "{parameters:{cells:12},score:success,reach:0.8,episodes:30}",
)
TAUGHT = (*lessons(*STAGES, others=",normalize,interrupt"), "wrappers.lessons.whole_numbers=true")


@pytest.fixture(scope="module")
def taught(tmp_path_factory):
    goal = ("train.steps=60000", "train.until={lessons/passed:3}", "train.log_every=1")
    return train(tmp_path_factory.mktemp("taught") / "run", OWN, *CORRIDOR, *PPO, *TAUGHT, *goal)


@pytest.mark.slow
def test_lessons_teach_a_sparse_game_and_the_run_stops_at_its_goal(taught):
    summary, numbers = taught.read_summary(), [row["lessons/lesson"] for row in rows(taught)]
    assert (summary["stopped_by"], summary["steps"] < 30_000) == ("train.until", True)
    assert (numbers == sorted(numbers), set(numbers)) == (True, {1, 2, 3})
    budget = (f"train.steps={summary['steps']}", "eval.final_episodes=50")
    plain = train(Path("plain"), OWN, *CORRIDOR, *PPO, "wrappers=[normalize]", *budget)
    assert plain.read_summary()["scores"]["success"]["mean"] == 0


@pytest.mark.slow
@pytest.mark.parametrize(("told", "cells"), [("null", 12), ("Short", 1), ("2", pytest.approx(3, abs=0.3))])
def test_evaluation_plays_the_last_lesson_unless_told_otherwise(taught, tmp_path, told, cells):
    scores = evaluated(tmp_path, f"run={taught.path}", f"wrappers.lessons.evaluate={told}")["policy"]
    assert (scores["cells"]["mean"], scores["success"]["mean"] > 0.8) == (cells, True)


@pytest.mark.slow
def test_an_interrupted_run_goes_on_in_its_lesson(taught, monkeypatch, capsys):
    goal = ("train.steps=60000", "train.until={lessons/passed:3}", "train.log_every=1")
    second = next(row["step"] for row in rows(taught) if row["lessons/lesson"] == 2)
    with monkeypatch.context() as patched:
        patched.setenv("INTERRUPT_AT", str(second // 8 - 1))
        run = train(Path("run"), OWN, *CORRIDOR, *PPO, *TAUGHT, *goal)
    assert run.read_summary()["status"] == "interrupted"
    assert "Passed lesson 1 (short) of 3" in capsys.readouterr().out
    command("train", "resume=run")
    assert re.findall(r"Passed lesson (\d)", capsys.readouterr().out) == ["2", "3"]


def test_a_lesson_counts_its_own_episodes_also_those_that_are_cut_off():
    first = "{parameters:{length:100},score:length,reach:3,episodes:4}"
    second = "{parameters:{length:2},score:length,reach:2.5,episodes:1}"
    third = "{score:steps,reach:1000}"
    overrides = ("env=counter", "vec.n_envs=2", *lessons(first, second, third, others=",max_step"))
    stepper, lengths = Stepper(stack(*overrides, "wrappers.max_step.steps=3")), []
    stepper.reset(0)
    for _ in range(12):
        *_, terminated, truncated, info = stepper.step(np.zeros(2, int))
        if (ended := terminated | truncated).any():
            lengths.append(info["episode"]["l"][0])
            stepper.restart(ended)
    assert lengths == [3, 3, 2, 2, 2]
    assert stepper.stack.env.env.logged() == {"lesson": 2, "passed": 1}


@pytest.mark.slow
@pytest.mark.parametrize("evaluation", [(), ("eval.every=1000", "eval.episodes=20")])
def test_a_run_stops_at_a_score_and_goes_on_when_that_is_raised(evaluation):
    short = (*CORRIDOR, "env.cells=1", "wrappers=[normalize]", *PPO, *evaluation, "train.steps=1e5")
    run = train(Path("run"), OWN, *short, "train.until.success=0.5", "eval.final_episodes=0")
    steps = run.read_summary()["steps"]
    assert (run.read_summary()["stopped_by"], steps < 5000) == ("train.until", True)
    command("train", "resume=run", "train.until.success=2", f"train.steps={steps + 300}")
    assert (run.read_summary()["stopped_by"], run.read_summary()["steps"] > steps) == (None, True)


@pytest.mark.slow
@pytest.mark.parametrize(
    ("overrides", "message"),
    [
        (("wrappers=[lessons]",), "needs lessons with parameters"),
        (lessons("{parameters:{cells:1}}", "{parameters:{cells:2}}"), "lesson 1 would never end"),
        (lessons("{parameters:{cells:1},reach:1}", "{parameters:{doors:2}}"), "lesson 2 sets doors"),
        (lessons("{parameters:{cells:[3,1]}}"), "lower end first"),
        (lessons("{parameters:{cells:1},goal:3}"), "goal"),
        (lessons("{parameters:{cells:1},reach:9}", "{score:sucess,reach:1}"), "'sucess', which the game"),
        ((*lessons(*STAGES), "wrappers.lessons.evaluate=4"), "1, 2, 3, short"),
        (("train.until.sucess=0.9",), "Did you mean success?"),
        (("env=pcgrl", *lessons("{parameters:{cells:1}}")), "cells"),
    ],
)
def test_bad_input_is_named(capsys, overrides, message):
    game = () if "env=pcgrl" in overrides else CORRIDOR
    words = (*game, *PPO, "train.steps=2000", *overrides)
    assert message in failure(capsys, "train", *training_arguments("run", OWN, *words))


@pytest.mark.slow
@pytest.mark.parametrize(
    "game", [CORRIDOR, ("env=pettingzoo", "env._target_=riddles.Signal", "env.train=speaker")]
)
def test_a_parameter_that_the_game_never_looks_at_is_refused(capsys, game):
    words = training_arguments(
        "run", OWN, *game, *PPO, "train.steps=8", *lessons("{parameters:{cells:2,size:3}}")
    )
    unread = "size" if game == CORRIDOR else "cells, size"
    assert f"never looked at the reset option {unread}." in failure(capsys, "train", *words)


@pytest.mark.parametrize(
    ("teacher", "has_goals"),
    [
        (lessons("{parameters:{goal_width:0}}"), False),
        (lessons("{parameters:{goal_width:1.2}}"), True),
        (("wrappers=[uniform_targets]", "wrappers.uniform_targets.box.goal_width=[0,0.001]"), False),
        (("wrappers=[alp_gmm]", "wrappers.alp_gmm.box.goal_width=[0,0.001]"), False),
    ],
)
def test_each_teacher_sets_the_goals_of_the_arena(godot, teacher, has_goals):
    ends = []
    with envs_of(
        *ARENA, "env.arguments.pitches=16", "env.arguments.seconds=3", "versus.opponents=default", *teacher
    ) as envs:
        seen = envs.reset()
        for _ in range(100):
            # Run at the ball, and kick.
            actions = np.column_stack([np.sign(seen[:, 8:10].round(1)) + 1, np.ones(16)]).astype(int)
            seen, _, _, infos = envs.step(actions)
            ends += [info["episode"]["draw"] for info in infos if "episode" in info]
    assert len(ends) >= 48
    assert np.mean(ends) < 0.3 if has_goals else all(ends)


def test_the_arena_names_a_parameter_that_it_does_not_take(godot, no_game_left, capsys):
    words = training_arguments("run", *ARENA, *lessons("{parameters:{goal_widht:1}}"))
    assert "no parameter goal_widht. Did you mean goal_width?" in failure(capsys, "train", *words)
