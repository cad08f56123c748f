"""Runs the guide's code."""

import re
import shlex
from pathlib import Path

import numpy as np
import pytest

from research import UserError, load_config, load_run, make_vec_envs
from research.config.compose import compose_config
from research.envs.stack import training_stack
from research.pcgrl import level_stats, representations, rules_of
from tests.harness import QUIET, ROOT, command, same_weights, train

pytestmark = pytest.mark.slow


GUIDE = (ROOT / "docs" / "own-problem.md").read_text()
COMMANDS = re.findall(r"^python -m research\.(.*)$", GUIDE, re.MULTILINE)
MIRROR = ("+experiment=cave", "env.problem=hot_cave.HotCave", "env.representation=mirror.Mirror")


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    root = tmp_path_factory.mktemp("guide")
    files = re.findall(r"`(my_conf/\S+)`:\n\n```\w+\n(.*?)```", GUIDE, re.DOTALL)
    assert len(files) == 4
    for name, text in files:
        (root / name).parent.mkdir(parents=True, exist_ok=True)
        (root / name).write_text(text)
    return root


def test_the_guides_commands_make_playable_levels(folder, monkeypatch):
    monkeypatch.chdir(folder)
    command(*shlex.split(COMMANDS[0]), *QUIET, "train.steps=1e6")
    command(*shlex.split(COMMANDS[1]))
    levels = [path.read_text() for path in Path("levels/cave/text").iterdir()]
    assert len(levels) == 16
    assert all(level.count("@") == 1 for level in levels)
    assert level_stats("cave.Cave", [[2, 0, 0, 3], [4, 1, 1, 3]]) == {
        "player": 1,
        "gems": 2,
        "lava": 1,
        "regions": 1,
        "nearest-gem": 3,
    }


@pytest.mark.parametrize("representation", representations.BUILT_IN)
def test_it_gets_every_representation_and_the_control_wrappers(folder, representation):
    wrappers = "wrappers=[one_hot,conditional_reward,alp_gmm,elite_bootstrap]"
    overrides = (
        f"env.representation={representation}",
        wrappers,
        "wrappers.conditional_reward.controls=gems",
    )
    envs = make_vec_envs(
        load_config("+experiment=cave", *overrides, "vec.n_envs=2", config_dir=folder / "my_conf")
    )
    envs.reset()
    assert envs.step([envs.action_space.sample() for _ in range(2)])[0].shape == (2, 8, 12, 1 + 5)


@pytest.mark.parametrize(
    ("old", "new", "expected"),
    [
        ("@kernel\n", "", "Decorate it"),
        ("    size = (12, 8)\n", "", "must define size"),
        ('"solid": 0.3', '"wall": 0.3', "has no tile 'solid'. Set its border from: empty, wall"),
        ("Cave(Problem)", "Cave", "subclass"),
        ("staticmethod(measure)", "measure", r"measure = staticmethod\(measure\)"),
        ('unique_tiles = ("player",)', 'unique_tiles = ("hero",)', "no tile 'hero'. Set its unique_tiles"),
    ],
)
def test_mistakes_in_it_are_named(folder, tmp_path, old, new, expected):
    source = (folder / "my_conf" / "cave.py").read_text()
    assert old in source
    module = f"cave_{len(old)}_{len(new)}"
    (tmp_path / f"{module}.py").write_text(source.replace(old, new))
    with pytest.raises(UserError, match=expected):
        load_config(f"env.problem={module}.Cave", config_dir=tmp_path)


@pytest.mark.parametrize(
    ("override", "expected"),
    [
        ("env.steps_per_cell=null", 20 * 25),
        ("env.steps_per_cell=2", 2 * 25),
        ("env.steps_per_cell=99", 25 * 25),
    ],
)
def test_its_episodes_are_bounded_by_the_size_of_the_map(folder, override, expected):
    small = ("env.width=5", "env.height=5", "vec.n_envs=1", "wrappers=[]")
    env = training_stack(compose_config(["+experiment=cave", *small, override], folder / "my_conf"))
    env.reset(options={"map": np.zeros((1, 5, 5))})
    truncated = [env.step(np.array([0]))[3][0] for _ in range(expected)]
    assert truncated.index(True) + 1 == expected == rules_of(env).max_iterations


def test_the_guides_features_and_representation_do_what_it_says(folder):
    small = (
        "env.width=4",
        "env.height=2",
        "env.random_tile=false",
        "vec.n_envs=1",
        "wrappers=[level_features]",
    )
    env = training_stack(compose_config([*MIRROR, *small], folder / "my_conf"))
    n_tiles = len(rules_of(env).tiles)
    seen, _ = env.reset(options={"map": [[[0, 4, 4, 4], [0, 0, 2, 3]]], "cursor": [(0, 0)]})
    assert seen[0, -n_tiles - 2 : -n_tiles] == pytest.approx([1 / 4, 3 / 8])
    seen, _, _, _, info = env.step(np.array([2]))
    assert info["map"].tolist() == [[[1, 4, 4, 1], [0, 0, 2, 3]]]
    assert (info["metrics"]["changes"][0], info["metrics"]["lava"][0]) == (2, 2)
    assert seen[0, -n_tiles - 2 : -n_tiles] == pytest.approx([2 / 6, 2 / 8])


def test_they_train_resume_evaluate_generate_and_export(folder, tmp_path, capsys):
    tiny = ("--config-dir", folder / "my_conf", *MIRROR, "vec.n_envs=4", "algo.batch_size=32")
    constant = "algo.learning_rate=1e-3"
    whole = train(tmp_path / "whole", *tiny, constant, "train.minutes=null", "train.steps=256")
    halves = train(tmp_path / "halves", *tiny, constant, "train.minutes=null", "train.steps=128")
    command("train", f"resume={halves.path}", "train.steps=256")
    assert same_weights(whole, halves)

    run = load_run(whole.path)
    assert run.evaluate(4)["changes"].mean > 0
    assert run.export().stat().st_size
    pins = np.full((3, 4), -1)
    pins[:, 3] = 3
    assert all((level.map[:, 3] == 3).all() for level in run.generate(4, pins=pins))
    with pytest.raises(UserError, match="2 player tiles"):
        run.generate(1, pins=[[2, -1, 2]])
