"""Levels in the style of a game's examples, held to the plain search."""

import json
from collections import Counter
from itertools import islice
from pathlib import Path

import numpy as np
import pytest
import yaml
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.lib.stride_tricks import sliding_window_view

from research import load_run
from research.pcgrl.representations import REPAIRS
from research.pcgrl.rules import FREE, make_rules
from research.pcgrl.style.batch import RepairBatch
from research.pcgrl.style.search import searched_levels
from tests.harness import ROOT, failure, generated, refusal, same_weights, train, training_arguments
from tests.pcgrl.plain_search import Level

pytestmark = pytest.mark.slow

GAMES = ROOT / "research/games"
MY_GAME = ("+experiment=my_game", "vec.n_envs=4", "algo.n_steps=4", "algo.batch_size=16", "train.steps=32")
HERO = {"air": {"sign": "."}, "rock": {"sign": "#", "role": "wall"}, "hero": {"sign": "@", "role": "start"}}
FLAG = {"flag": {"sign": "e", "role": "exit"}}
COINS = {"coin": {"sign": "c", "role": "item", "count": [2, 3]}}
GATE = {"key": {"sign": "k", "role": "key", "opens": "gate"}, "gate": {"sign": "G", "role": "lock"}}
LADDER = {"ladder": {"sign": "l", "role": "ladder"}}
CRATES = {role: {"sign": role[0], "role": role, "count": 2} for role in ("crate", "target")}
WITHOUT_EXAMPLES = {
    "gate": {"view": "side", "jump": {"height": 3, "width": 4}, "tiles": HERO | FLAG | COINS | GATE | LADDER},
    "ropes": {"view": "side", "tiles": HERO | COINS | LADDER | {"rope": {"sign": "-", "role": "rope"}}},
    "crates": {"view": "top", "size": [8, 7], "tiles": HERO | CRATES},
    "ice": {"view": "top", "size": [10, 8], "tiles": HERO | FLAG | {"ice": {"sign": "_", "role": "ice"}}},
    "rooms": {"view": "top", "size": [30, 18], "tiles": HERO | FLAG | GATE},
}


def written(game):
    Path("game.yaml").write_text(yaml.safe_dump({"size": [20, 14], **game}, sort_keys=False))
    return "game.yaml"


def shipped(name):
    return yaml.safe_load((GAMES / name / "game.yaml").read_text())


def rows_of(game, level):
    signs = [tile["sign"] for tile in game["tiles"].values()]
    return ["".join(signs[tile] for tile in row) for row in level]


def successes(rules, count):
    levels = [level for level, _, success in islice(searched_levels(rules, 0), 2 * count) if success]
    assert len(levels) >= count
    return levels


def assert_is_finished_through_every_lock(game, rules, level):
    plain = Level(game, rows_of(game, level))
    assert plain.follows(rules.problem.solution(np.array(level, np.uint8)))
    assert not any(plain.can_win(barred=lock) for lock in plain.cells("lock"))


def shared_patterns(one, other):
    """How much two sets of maps overlap in their frequencies of 3x3 patterns, from 0 to 1."""
    first, second = (
        Counter(
            map(bytes, np.concatenate([sliding_window_view(level, (3, 3)).reshape(-1, 9) for level in some]))
        )
        for some in (one, other)
    )
    return sum(min(count / first.total(), second[key] / second.total()) for key, count in first.items())


@pytest.mark.parametrize("name", ["platformer", "dungeon"])
def test_levels_can_be_finished_and_look_like_the_examples_without_being_them(name):
    rules = make_rules(f"example:{name}", "repair")
    game, levels = shipped(name), successes(rules, 5)
    for level in levels[:3]:
        assert_is_finished_through_every_lock(game, rules, level)
    is_terrain = np.array(
        [tile.get("role") in ("wall", "platform", "ladder", "hazard") for tile in game["tiles"].values()]
    )
    old, new = (
        [level * is_terrain[level] for level in some]
        for some in (rules.problem.game.examples.values(), levels)
    )
    assert shared_patterns(old, new) > 0.7
    assert (
        min((level != seen).mean() for level in new for each in old for seen in (each, each[:, ::-1])) > 0.08
    )


@pytest.mark.parametrize("name", WITHOUT_EXAMPLES)
def test_a_game_without_examples_gets_levels(name):
    game = WITHOUT_EXAMPLES[name]
    rules = make_rules(written(game), "repair")
    for level in successes(rules, 2):
        assert_is_finished_through_every_lock(game, rules, level)
        if game["view"] == "side":
            rows, columns = np.isin(level, rules.tile_ids(["hero", "coin"])).nonzero()
            assert np.isin(level[rows + 1, columns], rules.tile_ids(["rock", "ladder"])).all()


def test_examples_may_differ_in_size_and_lopsided_tiles_are_not_mirrored():
    Path("rooms").mkdir()
    Path("rooms/tiny.txt").write_text("@..e\n####\n")
    Path("rooms/wide.txt").write_text("\n".join(["." * 44] * 4 + ["@." + "<>..." * 8 + ".e", "#" * 44]))
    pipes = {side: {"sign": sign, "role": "wall"} for side, sign in (("left", "<"), ("right", ">"))}
    game = {"view": "side", "jump": {"height": 2, "width": 3}, "tiles": HERO | FLAG | pipes}
    rules = make_rules(written(game | {"size": [30, 6], "examples": "rooms"}), "repair")
    text = "\n".join(row for level in successes(rules, 4) for row in rows_of(game, level))
    assert "<>" in text
    assert "><" not in text


def test_one_small_example_is_not_copied():
    rows = [
        "############",
        "#@...##....#",
        "#....##.#..#",
        "#.#........#",
        "#.##..###..#",
        "#.....##..e#",
        "############",
    ]
    Path("room.txt").write_text("\n".join(rows))
    rules = make_rules(
        written({"view": "top", "size": [12, 7], "tiles": HERO | FLAG, "examples": "room.txt"}), "repair"
    )
    walls = [level == 1 for level in successes(rules, 10)]
    drawn = np.array([[sign == "#" for sign in row] for row in rows])
    assert min((level != seen).mean() for level in walls for seen in (drawn, drawn[:, ::-1])) > 0.05
    assert len(np.unique(walls, axis=0)) > 0.8 * len(walls)


@settings(max_examples=25)
@given(st.sampled_from(["platformer", "dungeon"]), st.integers(1, 18), st.integers(1, 12), st.integers(0, 99))
def test_on_any_map_repairs_keep_the_pins_and_never_raise_the_loss(name, width, height, seed):
    rules = make_rules(f"example:{name}", "repair", width=width, height=height)
    generator, batch = np.random.default_rng(seed), RepairBatch(rules, 1)
    tiles = generator.integers(len(rules.tiles), size=(1, height, width))
    pins = np.where(generator.random(tiles.shape) < generator.choice([0, 0.05, 0.5]), tiles, FREE)
    batch.reset(seed=seed, options={"pins": pins})
    for repair in generator.permutation(len(REPAIRS)):
        before = batch.losses[0]
        batch.masks[:] = True
        observations, *_, info = batch.step(np.array([repair]))
        assert (info["map"] == pins)[pins != FREE].all()
        assert batch.losses[0] <= before
        assert batch.observation_space.contains(observations)


@pytest.fixture(scope="module")
def run(tmp_path_factory):
    return train(tmp_path_factory.mktemp("my_game") / "run", *MY_GAME)


def test_generate_gives_only_successes_and_a_seed_repeats(run):
    levels = generated(run, "first", "count=6")
    assert [level["success"] and level["playable"] for level in levels] == [True] * 6
    assert len({json.dumps(level["map"]) for level in levels}) == 6
    assert generated(run, "again", "count=6") == levels


def test_targets_replace_goals_without_training(run):
    levels = generated(run, "out", "count=3", "+targets.coin=11", "+targets.path-length=[80,95]")
    assert [np.sum(np.array(level["map"]) == 5) for level in levels] == [11] * 3
    assert all(80 <= level["stats"]["path-length"] <= 95 for level in levels)


def test_a_range_may_reach_beyond_the_goal(run, capsys):
    levels = load_run(run.path).generate(2, targets={"coin": (8, 20), "ladder": 0})
    assert [level.targets for level in levels] == [{"coin": (8, 20), "ladder": 0}] * 2
    assert "Warning" not in capsys.readouterr().err


def test_pins_of_another_size_get_ground_under_them(run):
    pins = np.full((12, 30), FREE)
    pins[3, 2], pins[8, 27] = 6, 7
    for level in load_run(run.path).generate(3, pins=pins):
        assert (level.map == pins)[pins != FREE].all()
        assert_is_finished_through_every_lock(shipped("platformer"), level.rules, level.map)
        assert level.map[4, 2] == level.map[9, 27] == 1


def test_variations_keep_most_of_the_level_and_a_varied_set_can_be_chosen(run):
    loaded = load_run(run.path)
    (first,) = loaded.generate(1)
    variations = loaded.generate(3, start=first, strength=0.25, select="varied")
    assert [0 < (level.map != first.map).mean() < 0.25 for level in variations] == [True] * 3


def test_generate_names_the_target_that_it_misses(run, capsys):
    arguments = (f"run={run.path}", "out=out", "count=1", "attempts=1", "+targets.jumps=300")
    assert "1 missed the goal for jumps" in failure(capsys, "generate", *arguments)


def test_training_resumes_exactly(tmp_path):
    steady = (*MY_GAME, "algo.learning_rate=0.001")
    whole = train(tmp_path / "whole", *steady)
    train(tmp_path / "parts", *steady, "train.steps=16")
    assert same_weights(whole, train(tmp_path / "parts", *steady, f"resume={tmp_path / 'parts'}"))


def test_goals_that_no_search_meets_are_named_before_a_run_is_made(capsys, monkeypatch):
    monkeypatch.setattr("research.pcgrl.style.search.SEARCHES", 3)
    game = written(
        {"view": "top", "size": [7, 6], "tiles": HERO | FLAG, "goals": {"path-length": [40, None]}}
    )
    message = refusal(capsys, "train", *training_arguments("run", *MY_GAME, f"env.problem={game}"))
    assert "path-length was" in message
    assert "not at least 40" in message
    assert not Path("run").exists()


@pytest.mark.parametrize(
    ("override", "expected"),
    [
        ("env.problem=zelda", "needs a game file"),
        ("wrappers=[level_features]", "level_features does not suit"),
        ("wrappers=[conditional_reward]", "follows any target"),
        ("env.layout=rooms", "would be ignored"),
    ],
)
def test_what_does_not_suit_repairs_is_refused(capsys, override, expected):
    assert expected in refusal(capsys, "train", *training_arguments("run", *MY_GAME, override))
