"""Training on pins, outlines and a folder of levels, and how a policy sees what is pinned."""

import shutil
from pathlib import Path

import numpy as np
import pytest

from research import load_run
from research.envs.stack import evaluation_stack
from research.pcgrl.rules import FREE
from tests.harness import TINY_ZELDA, config, refusal, same_weights, stack, train, training_arguments

pytestmark = pytest.mark.slow

PINNED = ("env.problem=zelda", "wrappers=[random_pins]", "vec.n_envs=400")
FOLDER_RUN = ("env.problem=zelda", "env.width=4", "env.height=2", "wrappers=[own_levels]", "vec.n_envs=200")


def test_random_pins_come_at_their_rates_and_hold():
    env = stack(*PINNED, "wrappers.random_pins.outlines=0", "wrappers.random_pins.cells=0")
    env.reset(seed=0)
    pins = env.unwrapped.pins.copy()
    players = (pins == 2).sum(axis=(1, 2))
    assert players.max() == 1
    assert players.mean() == pytest.approx(0.6 * 0.5, abs=0.06)
    for _ in range(10):
        maps = env.step(np.ones(400, int))[4]["map"]
    assert (maps == pins)[pins != FREE].all()


def test_outlines_give_rooms_of_many_sizes_and_shapes():
    rooms = (f"wrappers.random_pins.{key}" for key in ("share=1", "outlines=1", "cells=0", "unique_tiles=0"))
    env = stack(*PINNED, *rooms)
    env.reset(seed=0)
    free = env.unwrapped.pins == FREE
    widths, heights = free.any(axis=1).sum(axis=1), free.any(axis=2).sum(axis=1)
    assert (set(widths), set(heights)) == ({7, 8, 9, 10, 11}, {5, 6, 7})
    assert 0.2 < np.mean(free.sum(axis=(1, 2)) < widths * heights) < 0.5


@pytest.mark.parametrize("evaluate", [False, True])
def test_evaluation_has_random_pins_only_on_request(evaluate):
    env = evaluation_stack(config(*PINNED, f"wrappers.random_pins.evaluate={evaluate}"), 20, None)
    env.reset(seed=0)
    assert (env.unwrapped.pins != FREE).any() == evaluate


@pytest.mark.parametrize("wrappers", ["[]", "[crop]", "[one_hot]", "[crop,one_hot]", "[level_features]"])
@pytest.mark.parametrize("shown", [False, True])
def test_every_encoder_shows_pins_if_asked(wrappers, shown):
    env = stack("env.problem=zelda", f"wrappers={wrappers}", f"env.show_pins={shown}", "vec.n_envs=2")
    pins = np.full((2, 7, 11), FREE)
    pins[1, 3, 4] = 0
    options = {"map": np.zeros((2, 7, 11)), "pins": pins, "cursor": [(4, 3)] * 2}
    observations = env.reset(options=options)[0]
    parts = observations.values() if isinstance(observations, dict) else [observations]
    assert sum((rows[0] != rows[1]).sum() for rows in parts) == shown
    assert env.observation_space.contains(observations)


@pytest.fixture
def folder():
    Path("mine").mkdir()
    Path("mine/a.TXT").write_bytes(b"\xef\xbb\xbf@k.d\r\n....\r\n")
    Path("mine/small.csv").write_text("@;k;d\n")
    Path("mine/._a.txt").write_bytes(b"\x00\xff")
    Path("mine/tiles.png").touch()
    return "wrappers.own_levels.folder=mine"


def test_episodes_start_from_the_folder_and_small_levels_are_walled_in(folder):
    env = stack(*FOLDER_RUN, folder, "wrappers.own_levels.strength=0")
    maps = env.reset(seed=0)[1]["map"]
    whole, small = (
        (maps == rows).all(axis=(1, 2)) for rows in ([[2, 3, 0, 4], [0] * 4], [[2, 3, 4, 1], [1] * 4])
    )
    assert [whole.mean(), small.mean()] == pytest.approx([0.375, 0.375], abs=0.1)
    assert ((env.unwrapped.pins == 1).sum(axis=(1, 2)) == 5 * small).all()


def test_a_patch_comes_from_the_folders_levels_and_not_from_noise():
    Path("mine").mkdir()
    Path("mine/a.txt").write_text("@k.d\n####\n")
    options = (f"wrappers.own_levels.{key}" for key in ("folder=mine", "share=1", "strength=0.5"))
    maps = stack(*FOLDER_RUN, *options).reset(seed=0)[1]["map"]
    assert (maps[:, 1] == 1).all()
    assert set(maps[:, 0].flat) == {0, 2, 3, 4}
    assert len(np.unique(maps, axis=0)) > 10


@pytest.mark.parametrize(
    ("name", "text", "expected"),
    [
        ("wide.txt", "@k.d..\n", "wide.txt is 6x1, and the map is 4x2. All levels fit with env.width=6"),
        ("notes.txt", "Ideas\n", "notes.txt"),
        ("cave.tscn", "[gd_scene]\n", "cave.tscn is a Godot scene"),
    ],
)
def test_a_file_that_does_not_fit_is_named_before_a_run_is_made(folder, capsys, name, text, expected):
    Path("mine", name).write_text(text)
    assert expected in refusal(capsys, "train", *training_arguments("run", *FOLDER_RUN, folder))
    assert not Path("run").exists()


def test_what_is_left_out_of_the_folder_is_said_once(capsys):
    Path("mine").mkdir()
    Path("mine/set.xsb").write_text("#####\n#@$.#\n#####\n\n#####\n#@* #\n#####\n")
    Path("mine/done.xsb").write_text("####\n#@*#\n####\n")
    Path("mine/other.lvl").touch()
    overrides = ("env.problem=sokoban", "wrappers=[own_levels]", "wrappers.own_levels.folder=mine")
    for _ in range(2):
        env = stack(*overrides, "wrappers.own_levels.share=1", "wrappers.own_levels.strength=0")
        assert (env.reset(seed=0)[1]["map"][:, 1] == [1, 2, 3, 4, 1]).all()
    said = capsys.readouterr().err
    assert [said.count(name) for name in ("set.xsb", "done.xsb", "other.lvl")] == [1, 1, 1]


def test_such_a_run_resumes_exactly_and_plays_without_the_folder(folder, tmp_path):
    shaping = "wrappers=[random_pins,own_levels,level_features,max_step,change_cost,pocket_cost]"
    overrides = (
        *TINY_ZELDA,
        shaping,
        folder,
        "wrappers.max_step.steps=9",
        "wrappers.change_cost.tiles=solid",
    )
    overrides += ("algo.learning_rate=0.001", "env.show_pins=true", "env.layout=rooms")
    whole = train(tmp_path / "whole", *overrides)
    train(tmp_path / "parts", *overrides, "train.steps=512")
    assert same_weights(whole, train(tmp_path / "parts", *overrides, f"resume={tmp_path / 'parts'}"))
    shutil.rmtree("mine")
    assert len(load_run(whole.path).generate(2)) == 2
