"""A game file as the problem of runs and commands."""

import re
import shutil
from math import inf
from pathlib import Path

import numpy as np
import pytest

from research.pcgrl import level_stats
from research.pcgrl.game.problem import examine
from research.pcgrl.rules import make_rules
from tests.harness import ROOT, command, failure, generated, train, training_arguments
from tests.pcgrl.test_game_file import GAME, saved

pytestmark = pytest.mark.slow

TINY = ("+experiment=my_game", "vec.n_envs=2", "algo.n_steps=4", "algo.batch_size=8", "train.steps=8")
ROOMS = {
    "a_txt": "@..#....\n...#....\n.k.K..e.\n...#....\n",
    "b_txt": "....#..e\n.k..K...\n....#...\n.@..#...\n",
    "shut_txt": "@..#....\n...#.k..\n...K..e.\n...#....\n",
}


def ranges(rules):
    return {name: (goal.low, goal.high) for name, goal in rules.goals.items() if name in rules.reported}


def test_default_goals_follow_the_playable_examples_and_the_size():
    saved(**ROOMS)
    assert ranges(make_rules("game.yaml", "narrow")) == {
        "floor": (-inf, inf),
        "wall": (2, 4),
        **dict.fromkeys(("key", "gate", "hero", "flag"), (1, 1)),
        "missed": (0, 0),
        "path-length": (6, inf),
        **dict.fromkeys(("dead-ends", "unreachable", "idle-locks"), (0, 0)),
    }
    larger = ranges(make_rules("game.yaml", "narrow", width=16, height=8))
    assert (larger["wall"], larger["key"], larger["path-length"]) == ((9, 15), (1, 1), (12, inf))
    assert level_stats("game.yaml", [[4, 2, 3, 0, 5]])["path-length"] == 4


def test_check_tells_of_each_example(capsys):
    saved(**ROOMS)
    command("check", "env.problem=game.yaml")
    report = capsys.readouterr().out
    assert re.search(r"playable +rooms.a.txt: 8 moves\n", report)
    assert re.search(r"UNPLAYABLE +rooms.shut.txt\n.*no key for the gate in row 3, column 4", report)


@pytest.mark.parametrize(
    ("goals", "message"),
    [
        ("wall: 40", "least counts add up to 44"),
        ("hero: 2", "one start"),
        ("path-length: 60", "path-length was"),
    ],
)
def test_goals_out_of_reach_leave_no_run(capsys, goals, message):
    saved(f"{GAME}goals: {{{goals}}}", **ROOMS)
    assert message in failure(capsys, "train", *training_arguments("run", *TINY, "env.problem=game.yaml"))
    assert not Path("run").exists()


def test_a_run_outlives_its_game_file(capsys):
    saved(**ROOMS)
    arguments = (*TINY, "env.problem=game.yaml")
    run = train(Path("run"), *arguments)
    assert "shut.txt cannot be finished" in capsys.readouterr().err
    before = generated(run, "before", "count=2")
    train(Path("run"), *arguments, "train.steps=16")
    assert "Continuing from step 8" in capsys.readouterr().out

    saved(a_txt=ROOMS["b_txt"])
    assert "another game file or other examples" in failure(
        capsys, "train", *training_arguments("run", *arguments)
    )
    shutil.rmtree("rooms")
    Path("game.yaml").unlink()
    # Without its signature it is a stranger's run, and a game file needs no consent.
    run.signature.unlink()
    moved = type(run)(shutil.move("run", "moved"))
    command("train", "resume=moved", "train.steps=24")
    assert moved.read_summary()["steps"] == 24
    after = generated(moved, "after", "count=2", "formats=text")
    assert [level["start"] for level in after] == [level["start"] for level in before]
    assert all(path.read_text().count("K") == 1 for path in Path("after/text").iterdir())


def test_the_guides_python_adds_a_statistic(monkeypatch):
    guide = (ROOT / "docs/own-game.md").read_text()
    for name, text in re.findall(r"`my_conf/(\S+)`:\n\n```\w+\n(.*?)```", guide, re.DOTALL):
        Path(name).write_text(text)
    monkeypatch.syspath_prepend(Path.cwd())
    levels = generated(train(Path("run"), *TINY, "env.problem=high_coins.HighCoins"), "out", "count=3")
    for level in levels:
        assert level["stats"]["high-coins"] == (np.array(level["map"])[:7] == 4).sum() >= 3
    assert len(levels) == 3


def test_a_level_without_one_start_shows_no_figure_of_the_search():
    problem = make_rules("example:platformer", "repair").problem
    for row, is_measured in (([0, 1, 7], False), ([6, 6, 7], False), ([6, 1, 7], True)):
        level = np.array([row], np.uint8)
        shown = problem.shown(level, examine(problem.game, level)[0], problem.verdict(level, False))
        assert (shown["missed"] is not None, shown["unreachable"] is not None) == (is_measured, is_measured)
        assert shown["flag"] == 1
