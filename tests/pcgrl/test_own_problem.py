"""Runs the guide's code."""

import re
import shlex
from pathlib import Path

import pytest

from research import UserError, load_config, make_vec_envs
from research.pcgrl import level_stats, representations
from tests.harness import QUIET, ROOT, command

GUIDE = (ROOT / "docs" / "own-problem.md").read_text()


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    root = tmp_path_factory.mktemp("guide")
    files = re.findall(r"`(my_conf/\S+)`:\n\n```\w+\n(.*?)```", GUIDE, re.DOTALL)
    assert len(files) == 2
    for name, text in files:
        (root / name).parent.mkdir(parents=True, exist_ok=True)
        (root / name).write_text(text)
    return root


def test_the_guides_commands_make_playable_levels(folder, monkeypatch):
    monkeypatch.chdir(folder)
    training, *others = re.findall(r"^python -m research\.(.*)$", GUIDE, re.MULTILINE)
    command(*shlex.split(training), *QUIET, "train.steps=1e6")
    for line in others:
        command(*shlex.split(line))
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


@pytest.mark.parametrize("representation", representations.NAMES)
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
    ],
)
def test_mistakes_in_it_are_named(folder, tmp_path, old, new, expected):
    source = (folder / "my_conf" / "cave.py").read_text()
    assert old in source
    module = f"cave_{len(old)}"
    (tmp_path / f"{module}.py").write_text(source.replace(old, new))
    with pytest.raises(UserError, match=expected):
        load_config(f"env.problem={module}.Cave", config_dir=tmp_path)
