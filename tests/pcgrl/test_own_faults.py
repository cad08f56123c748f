"""Faults in a user's statistics, features and representation."""

from pathlib import Path

import numpy as np
import pytest

from research import UserError
from research.config.compose import compose_config
from research.envs.stack import training_stack
from research.pcgrl import level_stats
from research.pcgrl.completion import complete
from research.pcgrl.rules import make_rules
from tests.harness import refusal

pytestmark = pytest.mark.slow


MODULE = """
import numpy as np
from gymnasium import spaces

from research.pcgrl import Problem, Representation, count, exactly, kernel, store, tile_set

WALL = tile_set(1)


@kernel
def measure(level, stats, work):
    walls = count(level, WALL)
    {measure}
    return walls == 1


@kernel
def describe(level, stats, x, y, out, work):
    {describe}


class Room(Problem):
    tiles = dict(empty=0.5, solid=0.5)
    size = (4, 2)
    measure = staticmethod(measure)

    def goals(self):
        return dict(walls=exactly(1, weight=1))


class Described(Room):
    feature_names = ("near",)
    describe = staticmethod(describe)


class Editor(Representation):
    def action_space(self):
        return {space}

    def apply(self, actions, levels, cursors, generators, changed):
        {apply}
"""
SOUND = {
    "measure": "stats[0] = walls",
    "describe": "out[0] = x",
    "space": "spaces.Discrete(2)",
    "apply": "levels[:, 0, 0] = actions",
}
ROOM, DESCRIBED = "env.problem=mine.Room", "env.problem=mine.Described"
EDITOR = "env.representation=mine.Editor"


@pytest.fixture
def write(monkeypatch, tmp_path):
    monkeypatch.syspath_prepend(tmp_path)
    return lambda **lines: Path("mine.py").write_text(MODULE.format(**SOUND | lines))


def stack(*overrides):
    return training_stack(compose_config(["vec.n_envs=1", *overrides], Path.cwd()))


@pytest.mark.parametrize(
    ("choice", "lines", "words"),
    [
        (ROOM, {"measure": "store(stats, (walls / level.size,))"}, ["Room.measure gave walls=0.", "whole"]),
        (ROOM, {"measure": "stats[0] = walls / 0.0 * 0"}, ["Room.measure gave walls=nan"]),
        (ROOM, {"measure": "stats[0] = level.walls"}, ["cannot be compiled", "'walls'", "mine.py, line 13"]),
        (DESCRIBED, {"describe": "out[0] = level[y, x + 1]"}, ["Described.describe raised IndexError"]),
        (DESCRIBED, {"describe": "out[0] = x / x"}, ["Described.describe gave NaN for near"]),
        (EDITOR, {"apply": "levels[:, 0, 0] = 9"}, ["Editor.apply wrote the tile 9"]),
        (EDITOR, {"apply": "cursors -= 20"}, ["Editor.apply moved a cursor off"]),
        (EDITOR, {"apply": "levels[:, 99] = 0"}, ["Editor raised IndexError", "mine.py, line 41"]),
        (EDITOR, {"space": "spaces.Box(0, 1)"}, ["Discrete or MultiDiscrete"]),
        ("env.representation=mine.Room", {}, ["subclass of research.pcgrl.Representation"]),
    ],
)
def test_they_are_refused_before_the_run_directory_is_made(write, capsys, choice, lines, words):
    write(**lines)
    arguments = ("--config-dir", Path.cwd(), "+experiment=binary_narrow", choice, "hydra.run.dir=run")
    message = refusal(capsys, "train", *arguments, "logger=none", "train.steps=1")
    assert all(word in message for word in words), message
    assert not Path("run").exists()


def test_a_fraction_that_few_levels_give_is_refused_when_it_comes(write):
    write(measure="stats[0] = 2.5 if walls == 3 else float(walls)")
    assert level_stats("mine.Room", [[1, 1, 0]]) == {"walls": 2}
    with pytest.raises(UserError, match=r"walls=2\.5"):
        level_stats("mine.Room", [[1, 1, 1]])


def test_a_measure_may_use_its_statistics_as_integers(write):
    write(measure="stats[0] = walls; stats[0] |= 8")
    assert level_stats("mine.Room", [[1, 1, 0]]) == {"walls": 10}


def test_large_features_are_clipped_aloud_for_every_cell(write, capsys):
    write(describe="out[0] = 3 * x + y")
    seen, _ = stack(DESCRIBED, "env.representation=wide", "wrappers=[level_features]").reset()
    assert seen[0, :, :, -3].tolist() == [[0, 3, 6, 8], [1, 4, 7, 8]]
    assert capsys.readouterr().err.count("values of near beyond -8 to 8") == 1


def test_edits_are_counted_for_a_representation_and_pins_hold(write):
    write(apply="levels[:, 0] = 1")
    env = stack(EDITOR, "env.problem=binary", "env.width=3", "env.height=2", "wrappers=[]")
    env.reset(options={"map": np.zeros((1, 2, 3)), "pins": [[[-1, 0, -1], [-1, -1, -1]]]})
    info = env.step(np.array([0]))[4]
    assert info["map"].tolist() == [[[1, 0, 1], [0, 0, 0]]]
    assert (info["metrics"]["changes"][0], info["metrics"]["path-length"][0]) == (2, 2)


def test_the_search_finds_hopeless_pins_in_a_problem_that_declares_nothing(write):
    write()
    rules, examples = make_rules("mine.Room", "wide"), np.ones((1, 2, 4), np.uint8)
    pins = np.full((2, 4), -1)
    assert complete(rules, pins, examples).playable
    pins[0, :2] = 1
    hopeless = complete(rules, pins, examples)
    assert (hopeless.playable, hopeless.missed_goals) == (False, {"walls": 2})
