"""The simulated players, held to chances that can be worked out by hand and to what a designer expects."""

import random
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from itertools import pairwise
from math import exp
from pathlib import Path

import numpy as np
import pytest
import yaml

from research.pcgrl.difficulty import difficulty_of
from research.pcgrl.game.players import DEATH, GIVING_UP, IN_THE_AIR, PATIENCE, SKILLS, STUCK
from research.pcgrl.level_files import symbols
from research.pcgrl.rules import make_problem
from research.pcgrl.sokoban.difficulty import difficulty
from tests.pcgrl.test_game_rules import SIDE, TOP, random_game, random_rows

pytestmark = pytest.mark.slow


def problem_of(game):
    if isinstance(game, str):
        return make_problem(game, {}).as_played()
    Path("game.yaml").write_text(yaml.safe_dump(game, sort_keys=False))
    return make_problem("game.yaml", {})


def map_of(problem, rows):
    return np.array([[symbols(problem.palette).index(sign) for sign in row] for row in rows], np.uint8)


def played(game, *rows):
    problem = problem_of(game)
    return difficulty_of(problem, map_of(problem, rows))


def assert_rising(*found):
    assert all(easier.value < harder.value for easier, harder in pairwise(found)), [
        one.value for one in found
    ]


@pytest.mark.parametrize(("skill", "slip"), SKILLS.items())
def test_the_chances_are_those_of_the_rules(skill, slip):
    beside_spikes = played(TOP, "@e", "^#").failures[skill]
    assert beside_spikes[DEATH, 1, 0] == pytest.approx(slip) == beside_spikes.sum()

    # A step back wastes two moves, any number of times.
    goes_on = exp(-2 / PATIENCE)
    with_an_alcove = played(TOP, ".@e").failures[skill]
    assert with_an_alcove[GIVING_UP, 0, 1] == pytest.approx(1 - (1 - slip) / (1 - slip * goes_on), rel=1e-4)

    # One may walk off the edge, or drop too early.
    over_a_pit = played(SIDE | {"jump": {"height": 1, "width": 2}, "pits": True}, "...", "@.e", "#.#")
    assert over_a_pit.failures[skill][DEATH, 2, 1] == pytest.approx(slip + IN_THE_AIR * slip, rel=0.15)


def test_a_wider_gap_is_harder_and_players_die_in_it():
    game = SIDE | {"jump": {"height": 3, "width": 5}}
    floors = ["#####" + "^" * gap + "#" * (9 - gap) for gap in range(6)]
    *found, too_wide = (played(game, *["." * 14] * 4, ".@..........e.", floor) for floor in floors)
    assert_rising(*found)
    assert too_wide.value is None
    assert not too_wide.heat.any()
    y, x = np.unravel_index(found[-1].heat.argmax(), found[-1].heat.shape)
    assert floors[4][x] == "^"
    assert y == 5
    assert found[-1].wins["novice"] < found[-1].wins["average"] < found[-1].wins["expert"] < 1


@pytest.mark.parametrize(("game", "ends"), [(TOP, "@#e"), ("zelda", "@#d"), ("binary", ".#.")])
def test_a_longer_detour_is_harder(game, ends):
    bend = ".k." if game == "zelda" else "..."
    assert_rising(*(played(game, ends, *[".#."] * depth, bend, *["###"] * (5 - depth)) for depth in range(6)))


def test_zeldas_enemies_count_by_how_near_the_way_they_are():
    def with_enemy(way="@.k...d", beside="###.###", beyond="###.###"):
        return played("zelda", way, beside, beyond)

    walled_off = with_enemy(beside="#######", beyond="###b###")
    assert walled_off.value == with_enemy(beside="#######").value
    in_the_way = with_enemy(way="@.kb..d")
    assert_rising(with_enemy(), with_enemy(beyond="###b###"), with_enemy(beside="###b###"), in_the_way)
    assert in_the_way.heat.argmax() == 3

    # Only those who step back are in danger twice.
    slip = SKILLS["expert"]
    deaths = played("zelda", "@kbd").failures["expert"][DEATH]
    assert deaths[0] == pytest.approx([0, 2 * slip, 4 * slip, 0], rel=0.03, abs=1e-4)


def test_a_trap_is_harder_than_a_hole_that_one_can_leave():
    def with_hole(depth):
        return played(SIDE, *["......."] * 3, "@.....e", *["###.###"] * depth, *["#######"] * (5 - depth))

    flat, hole, trap = map(with_hole, (0, 2, 4))
    assert_rising(flat, hole, trap)
    assert not hole.failures["novice"][STUCK].any()
    assert (
        np.argwhere(trap.failures["novice"][STUCK]).tolist()
        == np.argwhere(trap.dead_ends).tolist()
        == [[7, 3]]
    )


def test_a_key_that_can_be_wasted_is_a_trap():
    safe, risky = played(TOP, "@t.Te", "#####"), played(TOP, "@t.Te", "##U##")
    assert_rising(safe, risky)
    assert risky.failures["novice"][STUCK, 1, 2] > 0.03


def test_a_stranded_crate_loses_a_level_that_is_too_large_to_search():
    found = played(TOP, "........", ".$.$.$..", "...@....", ".x.x.x.e", "........")
    assert found.dead_ends is None
    # The first move may push the middle crate against the wall.
    assert found.failures["novice"][STUCK, 1, 3] >= SKILLS["novice"]


def test_a_drop_that_leaves_an_item_behind_loses_the_level():
    rows = ["@....c", "###.##", "###.##", "###.##", "###..e", "######"]
    found = played(SIDE, "......", *rows)
    assert found.failures["novice"][STUCK, 5, 3] > 0.1
    assert not found.dead_ends.any()


def test_players_keep_away_from_spikes_where_there_is_room():
    cramped, roomy = (played(TOP, row * 9, "@.......e", "#^^^^^^^#") for row in "#.")
    assert_rising(roomy, cramped)


def test_a_level_has_its_difficulty_whatever_was_played_before_and_on_any_thread():
    problem = problem_of("example:platformer")
    levels = list(problem.game.examples.values())

    def value_of(level):
        return difficulty_of(problem, level).value

    values = list(map(value_of, levels))
    played(TOP, "@$.xe")
    with ThreadPoolExecutor(3) as pool:
        assert list(pool.map(value_of, levels[::-1] * 2)) == values[::-1] * 2
    # Of two routes that are equally short, a mirrored level may get the other.
    assert [value_of(np.fliplr(level)) for level in levels] == pytest.approx(values, abs=0.01)
    # Users keep these numbers, and compare later playtests with them.
    assert values == pytest.approx([0.3286, 0.3775, 0.4478, 0.499, 0.3274], abs=2e-4)


def test_random_games_give_sound_shares():
    rng = random.Random(0)
    seen = Counter()
    for _ in range(25):
        document = random_game(rng)
        problem = problem_of(document)
        for _ in range(20):
            rows = random_rows(rng, document)
            level = map_of(problem, rows)
            found = difficulty_of(problem, level)
            context = document, rows
            assert (found.value is not None) == bool(problem.verdict(level, True).playable), context
            if found.value is None:
                continue
            assert 0 <= found.value < 1, context
            assert found.heat.sum() == pytest.approx(found.value, abs=1e-4), context
            assert found.wins["novice"] <= found.wins["average"] <= found.wins["expert"], context
            failures = found.failures["novice"]
            assert failures.min() >= 0, context
            for y, x in np.argwhere(failures[DEATH]):
                assert rows[y][x] == "^" or (document.get("pits") and y == len(rows) - 1), context
            seen.update(np.flatnonzero(failures.any(axis=(1, 2))).tolist())
    assert min(seen[cause] for cause in (DEATH, STUCK, GIVING_UP)) >= 5


def test_some_levels_have_no_difficulty():
    assert played("zelda", "@kkd").value is None
    assert played("binary", "#.#").value is None
    assert difficulty_of(problem_of("smb"), np.zeros((14, 20), np.uint8)) is None


def test_sokoban_has_the_difficulty_that_was_checked_against_people():
    problem = problem_of("sokoban")
    level = map_of(problem, ["t@###", "$*.$.", "...$.", ".tt..", "..*.."])
    found = difficulty_of(problem, level)
    assert found.value == pytest.approx(difficulty(level), abs=1e-4)
    assert found.wins["novice"] < found.wins["average"] < found.wins["expert"] < 1
    assert found.dead_ends[4, 4]
    assert not found.dead_ends[3, 1]
    assert played("sokoban", "$@t").value is played("sokoban", ".$t").value is None
