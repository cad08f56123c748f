"""The judge of game files, held to a plain search and to levels whose answers are known."""

import random
from collections import Counter

import numpy as np
import pytest
import yaml

from research.pcgrl.game import judge
from research.pcgrl.game.file import game_path, read_game
from research.pcgrl.game.moves import DIRECTIONS
from research.pcgrl.game.play import Play
from research.pcgrl.game.problem import GameProblem, examine, verdict_of
from research.pcgrl.scoring import batched
from tests.pcgrl.plain_search import Level, play

pytestmark = pytest.mark.slow

TILES = {
    "air": {"sign": "."},
    "rock": {"sign": "#", "role": "wall"},
    "spikes": {"sign": "^", "role": "hazard"},
    "ice": {"sign": "_", "role": "ice"},
    "crate": {"sign": "$", "role": "crate"},
    "target": {"sign": "x", "role": "target"},
    "coin": {"sign": "c", "role": "item"},
    "key": {"sign": "k", "role": "key", "opens": "gate"},
    "gate": {"sign": "K", "role": "lock"},
    "token": {"sign": "t", "role": "key", "opens": ["turnstile", "hatch"], "consumed": True},
    "turnstile": {"sign": "T", "role": "lock"},
    "hatch": {"sign": "U", "role": "lock"},
    "hero": {"sign": "@", "role": "start"},
    "flag": {"sign": "e", "role": "exit"},
}
SIDE_TILES = {
    "plank": {"sign": "=", "role": "platform"},
    "ladder": {"sign": "H", "role": "ladder"},
    "rope": {"sign": "-", "role": "rope"},
}
TOP = {"view": "top", "size": [5, 5], "tiles": TILES}
SIDE = {**TOP, "view": "side", "tiles": TILES | SIDE_TILES, "jump": {"height": 2, "width": 3}}
EDGES = ("left", "right", "top", "bottom")


def without(document, *names):
    return document | {"tiles": {name: tile for name, tile in document["tiles"].items() if name not in names}}


def game_of(document, folder):
    path = folder / "game.yaml"
    path.write_text(yaml.safe_dump(document, sort_keys=False))
    return read_game(path)


def level_of(game, rows):
    return np.array([[game.palette.signs.index(sign) for sign in row] for row in rows], np.uint8)


def random_arc(rng):
    arc = [(rng.choice((0, 1)), -1)]
    for _ in range(rng.randrange(5)):
        step = rng.choice(DIRECTIONS)
        arc.append((arc[-1][0] + step[0], arc[-1][1] + step[1]))
    return [list(cell) for cell in arc]


def random_game(rng):
    document = dict(TOP)
    if rng.random() < 0.65:
        box = {"height": rng.randint(1, 3), "width": rng.randint(0, 3)}
        jump = rng.choice((None, box, box, [random_arc(rng) for _ in range(3)]))
        document = SIDE | {"jump": jump, "pits": rng.random() < 0.3}
    start, end = rng.sample(EDGES, 2)
    if rng.random() < 0.25:
        document = without(document, "hero") | {"start": start}
    if rng.random() < 0.4:
        document = without(document, "flag") | ({"exit": end} if rng.random() < 0.5 else {})
    return document


def random_rows(rng, document):
    signs = [tile["sign"] for tile in document["tiles"].values()]
    width, height = rng.randint(1, 7), rng.randint(1, 5)
    terrain = [sign for sign in "##^_=HH-" if sign in signs and rng.random() < 0.7]
    cells = rng.choices([*terrain, *"." * rng.randint(3, 14)], k=width * height)
    things = "".join(
        rng.sample(("c", "cc", "ccc", "kK", "kKK", "tT", "ttTU", "tTU", "$", "$$", "$x"), rng.randint(0, 3))
    )
    for sign in things + "".join(sign for sign in "e@" if sign in signs):
        cells[rng.randrange(len(cells))] = sign
    return ["".join(cells[row * width : (row + 1) * width]) for row in range(height)]


def assert_agreement(document, game, rows):
    level, expected = level_of(game, rows), play(document, rows)
    stats, verdict = examine(game, level)[0], verdict_of(game, level)
    context = document, rows, verdict
    assert verdict.playable == expected.playable == (stats["missed"] == 0), context
    assert stats["unreachable"] == expected.unreachable, context
    if not expected.playable:
        assert verdict.reason, context
        return expected
    assert Level(document, rows).follows(verdict.route), context
    assert (stats["dead-ends"], stats["idle-locks"]) == (expected.dead_ends, expected.idle_locks), context
    assert stats["path-length"] == len(verdict.route) - 1 >= expected.shortest, context
    if verdict.is_shortest:
        assert (stats["path-length"], stats["jumps"]) == (expected.shortest, expected.jumps), context
    return expected


def test_the_kernel_agrees_with_a_plain_search_on_random_games(tmp_path, seed=0, n_games=60):
    rng, seen = random.Random(seed), Counter()
    for _ in range(n_games):
        document = random_game(rng)
        game = game_of(document, tmp_path)
        for _ in range(25):
            rows = random_rows(rng, document)
            result = assert_agreement(document, game, rows)
            signs = "".join(rows)
            seen[result.playable] += 1
            if result.playable:
                seen.update(set(signs))
                n_locks = sum(map(signs.count, "KTU"))
                facts = {
                    "jump": result.jumps,
                    "dead end": result.dead_ends,
                    "needed lock": n_locks - result.idle_locks,
                }
                seen.update(name for name, count in facts.items() if count)
    wanted = [True, False, *"_$xckKtTU=H-^", "jump", "dead end", "needed lock"]
    assert {name: seen[name] for name in wanted if seen[name] < 5} == {}


def test_a_persons_keys_follow_the_judges_route(tmp_path):
    """Falls and slides go on by themselves, so the route's steps in them take no key."""
    rng, n_played = random.Random(1), 0
    for _ in range(30):
        document = random_game(rng)
        game = game_of(document, tmp_path)
        for _ in range(10):
            level = level_of(game, random_rows(rng, document))
            if route := verdict_of(game, level).route:
                attempt = Play(GameProblem(game=game, map_size=game.size), level)
                while not attempt.is_won:
                    (x, y), (next_x, next_y) = route[attempt.moves : attempt.moves + 2]
                    assert attempt.player == (x, y)
                    attempt.press(DIRECTIONS.index((next_x - x, next_y - y)))
                    assert attempt.trail
                assert attempt.moves == len(route) - 1
                n_played += 1
    assert n_played > 50


@pytest.mark.parametrize(
    ("document", "rows", "reason", "cells"),
    [
        (TOP, ["..e"], "There is no hero to begin at.", []),
        (TOP, ["@.."], "There is no flag to end at.", []),
        (TOP, ["@e@"], "There is more than one start: the hero in row 1, column 1; the", [(0, 0), (2, 0)]),
        (TOP, ["@#e"], "The player cannot reach the flag in row 1, column 3.", [(2, 0)]),
        (TOP, ["c^@e"], "The player cannot reach the coin in row 1, column 1.", [(0, 0)]),
        (TOP, ["@Kek"], "no key for the gate in row 1, column 2.", [(1, 0), (2, 0)]),
        (TOP, ["@tTUe"], "no key for the hatch in row 1, column 4.", [(3, 0), (4, 0)]),
        (TOP, ["cT@tTe"], "not all on one route. The best misses the coin in row 1, column 1.", [(0, 0)]),
        (TOP, ["$@xe"], "leaves empty the target in row 1, column 3.", [(2, 0)]),
        (TOP, ["@xe"], "more targets (1) than crates (0)", [(1, 0)]),
        (TOP, ["@__.", "#e##"], "cannot reach the flag", [(1, 1)]),
        (SIDE, [".....", "@...e", "#^^^#"], "cannot reach the flag", [(4, 1)]),
        (SIDE, [".e", ".#", ".#", "@#"], "cannot reach the flag", [(1, 0)]),
        (without(SIDE, "hero") | {"start": "left"}, ["#e", "##"], "no place to begin on the left edge", []),
        (without(TOP, "flag") | {"exit": "right"}, ["@#."], "cannot reach the right edge", [(2, 0)]),
    ],
)
def test_a_level_that_cannot_be_finished_has_a_reason_and_its_cells(tmp_path, document, rows, reason, cells):
    game = game_of(document, tmp_path)
    verdict = verdict_of(game, level_of(game, rows))
    assert verdict.playable is False
    assert reason in verdict.reason
    assert verdict.cells == cells


@pytest.mark.parametrize(
    "rows",
    [
        # The widest and the highest jump.
        ["....", "@..e", "#^^#"],
        [".e", ".#", "@#"],
        # Up through a platform, along a rope, and onto a crate.
        ["e", "=", ".", "=", "@"],
        ["@------e", "#^^^^^^#"],
        ["...e", "...#", "...#", "@$.#"],
    ],
)
def test_what_the_player_can_do_from_the_side(tmp_path, rows):
    game = game_of(SIDE, tmp_path)
    assert verdict_of(game, level_of(game, rows)).playable


@pytest.mark.parametrize(
    ("row", "limit"), [("c" * 253, "252 items"), ("$." * 17, "16 crates"), ("tT" * 32, "62 keys")]
)
def test_past_a_limit_the_verdict_is_unknown(tmp_path, row, limit):
    game = game_of(TOP, tmp_path)
    verdict = verdict_of(game, level_of(game, [f"@e{row}"]))
    assert verdict.playable is None
    assert limit in verdict.reason


def test_many_items_get_a_route_that_may_not_be_the_shortest(tmp_path):
    rows = ["c" * 125 + "@" + "c" * 127 + "e"]
    game = game_of(TOP, tmp_path)
    verdict = verdict_of(game, level_of(game, rows))
    assert Level(TOP, rows).follows(verdict.route)
    assert not verdict.is_shortest


def test_a_search_that_gives_up_is_unknown_and_never_unplayable(tmp_path):
    game = game_of(TOP, tmp_path)
    level = level_of(game, ["@" + "." * 40 + "e"])
    work = GameProblem(game=game, map_size=game.size).workspace(42, 1)
    work[0]["max_states"] = 20
    stats, playable = np.zeros((1, len(TILES) + len(judge.STATISTICS)), np.int32), np.ones(1, bool)
    batched(judge.measure)(level[None], np.arange(1), stats, playable, work)
    assert not playable[0]
    assert work[0]["finding"] == judge.Finding.TOO_MANY_STATES


def test_crates_in_a_large_room_do_not_hide_the_way(tmp_path):
    """The room has far more states than the search can hold."""
    rows = ["." * 30] * 30
    rows[3], rows[15], rows[26] = (
        "@..$....x".ljust(30, "."),
        ".....$....$...$".ljust(30, "."),
        "..c...x...e".ljust(30, "."),
    )
    game = game_of(TOP, tmp_path)
    verdict = verdict_of(game, level_of(game, rows))
    assert Level(TOP, rows).follows(verdict.route)
    assert not verdict.is_shortest


@pytest.mark.parametrize("name", ["example:platformer", "example:dungeon"])
def test_the_shipped_examples_are_faultless(name):
    game, document = read_game(name), yaml.safe_load(game_path(name).read_text())
    assert len(game.examples) == 5
    for level in game.examples.values():
        rows = ["".join(game.palette.signs[tile] for tile in row) for row in level]
        stats = examine(game, level)[0]
        assert Level(document, rows).follows(verdict_of(game, level).route)
        assert stats["dead-ends"] == stats["unreachable"] == stats["idle-locks"] == 0
