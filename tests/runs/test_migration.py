"""Stored configs keep their meaning where options have gone."""

import pytest

from research.runs.migration import upgraded_config


def stored(**sections):
    return {"policy": {"name": "mlp"}, "env": {"name": "duel"}, "wrappers": {}, **sections}


@pytest.mark.parametrize(
    ("group", "section", "is_old"),
    [
        ("policy", {"name": "mlp", "joint_actions": False}, True),
        ("policy", {"name": "mlp", "joint_actions": None}, False),
        ("policy", {"_target_": "mine.Features", "joint_actions": False}, True),
        ("policy", {"name": "nca", "tile_channels": "last"}, True),
        ("policy", {"name": "nca", "tile_channels": "declared"}, False),
        ("env", {"name": "unity", "entity_lists": False}, True),
        ("env", {"name": "unity", "entity_lists": True}, False),
    ],
)
def test_an_option_of_format_2_becomes_the_mark_of_format_1(group, section, is_old):
    upgraded = upgraded_config(stored(**{group: section}), 2)[group]
    assert upgraded.get("format_1", False) is is_old
    assert not upgraded.keys() & {"joint_actions", "tile_channels", "entity_lists"}


def test_a_custom_wrapper_keeps_an_argument_with_the_name_of_such_an_option():
    wrappers = {"mine": {"_target_": "mine.Fog", "unseen": True}}
    assert upgraded_config(stored(wrappers=wrappers), 2)["wrappers"] == wrappers


@pytest.mark.parametrize(
    ("stored_format", "env", "arguments"),
    [
        (1, {"name": "pettingzoo", "train": "easy"}, {"train": "easy"}),
        (2, {"name": "pettingzoo", "train": True, "others": {}}, {"train": True}),
        (2, {"name": "pettingzoo", "train": "all", "others": {}}, {}),
        (1, {"name": "cave", "wrappers": ["fog"]}, {"wrappers": ["fog"]}),
        (2, {"wrappers": ["mine.Fog"]}, {}),
        (1, {"name": "simulator", "wrappers": 2}, {}),
    ],
)
def test_a_games_argument_with_the_name_of_an_option_stays_the_games(stored_format, env, arguments):
    upgraded = upgraded_config(stored(env={"_target_": "mine.Game", **env}), stored_format)["env"]
    assert upgraded.get("_kwargs_", {}) == arguments


def test_a_replay_run_keeps_its_pace_and_a_kind_the_defaults_of_its_time():
    kinds = {"A": {"algo": {"name": "qrdqn", "buffer_size": 7}}, "B": {"algo": {"gamma": 0.5}}}
    algo = {"name": "sac", "learning_starts": 9, "temperature": None, "initial_temperature": 0.1}
    upgraded = upgraded_config(stored(algo=algo, kinds=kinds, train={}), 3)
    assert {"format_1": True, "ent_coef": "auto_0.1"}.items() <= upgraded["algo"].items()
    kept = {"format_1": True, "buffer_size": 7, "learning_starts": 9, "exploration_fraction": 0.1}
    assert kept.items() <= upgraded["kinds"]["A"]["algo"].items()
    assert upgraded["kinds"]["B"] == kinds["B"]
    present = stored(algo={"name": "sac"}, train={"fast_path": True})
    assert "format_1" not in upgraded_config(present, 3)["algo"]
