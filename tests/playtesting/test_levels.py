"""`research.playtest` on levels, and `research.generate` by difficulty."""

import json
import os
from dataclasses import replace
from html.parser import HTMLParser
from pathlib import Path

import numpy as np
import pytest
import yaml

from research import Level, UserError, load_run, playtest_levels
from research.pcgrl import level_stats
from research.pcgrl.game.file import game_path
from research.pcgrl.rules import make_rules
from research.pcgrl.targets import StaticTargets
from research.playtesting.progression import jumps_in, near_duplicates
from tests.designing.browser import launched
from tests.harness import command, generated, refusal, train
from tests.pcgrl.test_sokoban_solver import CHEQUERED, CORRIDOR, level_of
from tests.reference import records

pytestmark = pytest.mark.slow

PLATFORMER = "problem=example:platformer"
MARKUP = "&lt; {{7}} 'é'.txt" if os.name == "nt" else "<img src=x onerror=alert(1)> &lt; {{7}} \"é'.txt"
SKY = "..........\n" * 4
ROOMS = {
    "1 gaps.txt": SKY + "@...o....F\n#^^^#^^^##\n",
    "2 flat.txt": SKY + "@...o....F\n##########\n",
    "3 walled.txt": "....#.....\n" * 4 + "@...#....F\n##########\n",
    "4 typo.txt": SKY + "@...<....F\n##########\n",
    "5 trap.txt": "#####\n#...#\n#####\n.....\n@...F\n" + "##.##\n" * 5 + "#####\n",
    MARKUP: SKY + "F...o....@\n##########\n",
}


class Page(HTMLParser):
    def __init__(self, path):
        super().__init__()
        self.text = ""
        self.tags = []
        self.feed(Path(path).read_text("utf-8"))

    def handle_starttag(self, tag, attributes):
        self.tags.append((tag, dict(attributes)))

    def handle_data(self, data):
        self.text += data

    def values(self, attribute):
        return [attributes[attribute] for _, attributes in self.tags if attribute in attributes]


def playtested(out, *arguments):
    command("playtest", f"out={out}", *arguments)
    return [json.loads(line) for line in Path(out, "levels.jsonl").read_text().splitlines()]


@pytest.fixture
def rooms():
    Path("rooms").mkdir()
    for name, text in ROOMS.items():
        Path("rooms", name).write_text(text)


@pytest.fixture(scope="module")
def maze_run(tmp_path_factory):
    tiny = ("vec.n_envs=4", "algo.n_steps=4", "algo.batch_size=16", "train.steps=16")
    size = ("env.width=4", "env.height=4")
    return train(tmp_path_factory.mktemp("mazes") / "run", "+experiment=binary_narrow", *tiny, *size)


def test_each_level_has_a_row_and_the_page_says_what_is_wrong(rooms, capsys):
    gaps, flat, walled, typo, trap, _ = rows = playtested("out", PLATFORMER, "levels=rooms")
    assert [row["name"] for row in rows] == list(ROOMS)
    assert [row["playable"] for row in rows] == [True, True, False, None, True, True]
    assert [row["moves"] for row in rows] == [13, 9, None, None, 6, 9]
    assert flat["route"] == [[x, 4] for x in range(10)]
    assert flat["difficulty"] < trap["difficulty"] < gaps["difficulty"]
    assert (gaps["rank"], gaps["jump_from"], walled["difficulty"]) == (4, "5 trap.txt", None)
    assert (trap["dead_ends"], trap["unreachable"]) == ([[2, 9]], [[1, 1], [2, 1], [3, 1]])
    assert (gaps["failures"]["novice"][0]["cause"], gaps["failures"]["novice"][0]["y"]) == ("died", 5)
    assert [row["near_duplicate_of"] for row in rows] == [*[None] * 5, "2 flat.txt"]
    assert "cannot reach the flag" in walled["reason"]
    assert not typo["fits"]
    assert "'<' is not a tile" in typo["reason"]
    assert "4 typo.txt does not fit" in capsys.readouterr().err

    page = Page("out/index.html")
    assert all(text in page.text for text in (*ROOMS, walled["reason"], typo["reason"]))
    assert "Only Sokoban's difficulty was checked against people" in page.text
    assert not {"img", "script"} & {tag for tag, _ in page.tags}
    cards = [name for name in page.values("id") if name.startswith("level-")]
    assert cards[2:] == ["level-5", "level-1", "level-3"]
    assert all(link[1:] in (*cards, "closed") or link.startswith("data:") for link in page.values("href"))

    # Alone, from Python, and into an earlier playtest's folder.
    (alone,) = playtest_levels("example:platformer", Path("rooms/1 gaps.txt"), "out")
    assert alone == gaps | {"rank": 1, "jump_from": None}
    assert json.loads(Path("out/levels.jsonl").read_text()) == alone


@pytest.mark.external
def test_the_page_works_without_a_script(rooms):
    playtested("out", PLATFORMER, "levels=rooms")
    with launched("chromium") as browser:
        page = browser.new_page(viewport={"width": 1280, "height": 2400})
        page.goto(Path("out/index.html").resolve().as_uri())
        card = page.locator("#level-1")
        page.check("#heat-expert")
        assert [card.locator(f"image.{name}").is_visible() for name in ("all", "expert")] == [False, True]
        page.uncheck("#show-route")
        assert not card.locator(".halo").is_visible()
        page.check("#as-given")
        assert card.bounding_box()["x"] < page.locator("#level-2").bounding_box()["x"]
        assert not card.locator("table").is_visible()
        card.locator(".map").click()
        assert card.locator("table").is_visible()
        page.set_viewport_size({"width": 360, "height": 800})
        assert page.evaluate("document.documentElement.scrollWidth") == 360


def test_a_playtest_in_the_folder_of_its_levels_can_be_repeated(rooms):
    assert playtested("rooms", PLATFORMER, "levels=rooms") == playtested("rooms", PLATFORMER, "levels=rooms")


def test_an_example_that_does_not_fit_stops_no_other(rooms):
    example = game_path("example:platformer")
    game = yaml.safe_load(example.read_text()) | {"examples": "rooms"}
    Path("game.yaml").write_text(yaml.safe_dump(game, sort_keys=False))
    rows = playtest_levels("game.yaml", "rooms")
    assert [row["fits"] for row in rows] == [True, True, True, False, True, True]
    assert rows == playtest_levels(example, "rooms")


def test_a_large_set_shows_levels_from_the_whole_curve(rooms, monkeypatch):
    monkeypatch.setattr("research.playtesting.level_page.MOST_CARDS", 2)
    assert len(playtested("out", PLATFORMER, "levels=rooms")) == len(ROOMS)
    page = Page("out/index.html")
    assert [tag for tag, _ in page.tags].count("article") == 2
    assert {link[1:] for link in page.values("href") if link.startswith("#level")} <= set(page.values("id"))


def test_a_problem_without_rules_of_play_gets_verdicts():
    stored = records("stats_ddave")
    good, bad = (next(one for one in stored if one["playable"] is wanted) for wanted in (True, False))
    rows = playtest_levels("ddave", [good["map"], bad["map"], [[0, 99]]], "out")
    assert (rows[0]["playable"], rows[0]["difficulty"]) == (True, None)
    assert rows[0]["moves"] == len(good["solver"]["moves"])
    assert [row["fits"] for row in rows] == [True, True, False]
    assert rows[1]["reason"]
    assert "no difficulty and no heat map" in Page("out/index.html").text


def test_generate_orders_by_the_difficulty_of_the_playtest(maze_run):
    made = generated(maze_run, "made", "count=30")
    ordered = generated(maze_run, "ordered", "count=30", "order=difficulty", "formats=text", "keep=all")
    assert sorted(level["map"] for level in made) == sorted(level["map"] for level in ordered)
    values = [level["difficulty"] for level in ordered]
    assert values == sorted(values, key=lambda value: 2 if value is None else value)
    assert len(set(values)) > 10
    for number, source in enumerate(("ordered", "ordered/levels.jsonl", "ordered/text")):
        rows = playtested(f"out{number}", "problem=binary", f"levels={source}")
        assert [row["difficulty"] for row in rows] == values
    assert not playtest_levels("example:dungeon", "made")[0]["fits"]

    from_run = playtested("direct", f"levels={maze_run.path}", "count=30")
    assert from_run == playtest_levels("binary", "made")
    assert from_run == playtest_levels(None, load_run(maze_run.path).generate(30))


def test_generate_keeps_a_range_of_difficulty(maze_run):
    run = load_run(maze_run.path)
    middle = float(np.median([level.difficulty for level in run.generate(20, keep="playable")]))
    hard = generated(maze_run, "hard", "count=5", f"+keep.difficulty=[{middle},null]")
    assert all(level["playable"] and level["difficulty"] >= middle for level in hard)
    with pytest.raises(UserError, match="from 0 up to 1"):
        run.generate(keep={"difficulty": (30, 60)})


@pytest.mark.parametrize("rows", [CHEQUERED, CORRIDOR])
def test_a_generated_puzzle_has_the_real_solvers_figures(rows):
    tiles = level_of(rows)
    stats = level_stats("sokoban", tiles)
    paid = Level(tiles, tiles, stats, False, stats["sol-length"] > 0, {}, make_rules("sokoban", "wide"))
    record = json.loads(paid.as_solved().as_json())
    (row,) = playtest_levels(None, [paid])
    assert record["playable"] is record["is_shortest"] is row["playable"] is True
    assert stats["sol-length"] != record["stats"]["sol-length"] == row["moves"]
    assert record["success"] == (row["moves"] >= 18)
    assert f"moves {row['moves']}" in paid.as_solved().caption()

    def succeeds(length, tolerance=0):
        targets = {"sol-length": length, "target": [0, None]}
        asked = replace(paid, targets={"crate": float(stats["crate"])})
        return asked.as_solved(StaticTargets(targets, {"sol-length": tolerance})).success

    moves = row["moves"]
    assert [succeeds([10, None]), succeeds(moves), succeeds(moves + 2, 2)] == [True] * 3
    assert [succeeds([moves + 1, None]), succeeds(moves + 2, 1)] == [False] * 2


def test_a_generated_puzzle_with_a_pocket_is_playable_but_no_success():
    tiles = level_of(f"{CHEQUERED}/#  ####/#######")
    paid = Level(tiles, tiles, level_stats("sokoban", tiles), False, False, {}, make_rules("sokoban", "wide"))
    solved = paid.as_solved()
    assert (solved.playable, solved.success, solved.stats["sol-length"]) == (True, False, 26)


@pytest.mark.parametrize(
    ("arguments", "expected"),
    [
        (PLATFORMER, "levels=SOURCE"),
        ("levels=rooms", "which game"),
        ("problem=zeld levels=rooms", "Did you mean zelda?"),
        (f"{PLATFORMER} levels=absent", "no file or folder absent"),
        (f"{PLATFORMER} levels=rooms env.width=3", "changes a generator's run"),
        (f"{PLATFORMER} levels=rooms ignore_layers=decor", "no level has a layer 'decor'"),
        (f"{PLATFORMER} levels=rooms run=rooms", "Give either"),
    ],
)
def test_bad_input(rooms, capsys, arguments, expected):
    assert expected in refusal(capsys, "playtest", "out=out", *arguments.split())
    assert not Path("out").exists()


@pytest.mark.parametrize("name", ["levels.jsonl", "index.html"])
def test_nobody_elses_file_is_replaced(rooms, capsys, name):
    Path(name).write_text("mine")
    assert "Name another folder" in refusal(capsys, "playtest", "out=.", PLATFORMER, "levels=rooms")
    assert Path(name).read_text() == "mine"


def test_a_file_that_was_put_beside_an_earlier_playtest_is_kept(rooms, capsys):
    playtested("out", PLATFORMER, "levels=rooms")
    Path("out/episodes.csv").write_text("mine")
    assert "Name another folder" in refusal(capsys, "playtest", "out=out", PLATFORMER, "levels=rooms")
    assert Path("out/episodes.csv").read_text() == "mine"


@pytest.mark.parametrize(
    ("rising", "expected"),
    [
        ([0.5], []),
        ([0.1, 0.2, 0.3, 0.4], []),
        ([0.1, 0.2, 0.6, 0.7], [2]),
        ([0.010, 0.012, 0.014, 0.060, 0.062], [3]),
        ([0.010, 0.010, 0.010, 0.020], []),
    ],
)
def test_jumps(rising, expected):
    assert jumps_in(rising) == expected


def test_near_duplicates():
    one, other = np.random.default_rng(0).integers(3, size=(2, 6, 8), dtype=np.uint8)
    edited = one.copy()
    edited[0, :2] += 1
    maps = dict(enumerate([one, other, edited, np.fliplr(other), np.rot90(one)]))
    assert near_duplicates(maps, may_turn=False) == {2: (0, 2), 3: (1, 0)}
    assert near_duplicates(maps, may_turn=True)[4] == (0, 0)
    # Levels that are nearly all sky agree in nearly all cells, however they differ.
    sparse = np.zeros((2, 20, 20), np.uint8)
    sparse[0, 3, :5] = sparse[1, 9, :5] = 1
    assert not near_duplicates(dict(enumerate(sparse)), may_turn=False)
