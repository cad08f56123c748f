"""A person's play of zelda, the mazes and Sokoban, held to those problems' own judgement."""

from collections import Counter
from itertools import pairwise

import numpy as np
import pytest

from research.core.errors import UserError
from research.pcgrl.game.built_in import as_game
from research.pcgrl.game.moves import DIRECTIONS, DOWN, LEFT, RIGHT, UP
from research.pcgrl.game.play import Play
from research.pcgrl.game.problem import verdict_of
from research.pcgrl.level_files import symbols
from research.pcgrl.rules import make_problem, make_rules
from research.pcgrl.scoring import Scorer, measure_level

pytestmark = pytest.mark.slow


def level_of(problem, rows):
    signs = symbols(problem.palette)
    return np.array([[signs.index(sign) for sign in row] for row in rows], np.uint8)


def pressing(play, *moves):
    for move in moves:
        play.press(move)
    return play


@pytest.mark.parametrize(
    ("name", "things", "length"),
    [
        ("zelda", [2, 3, 4, 5, 6], "path-length"),
        ("binary", [], "path-length"),
        ("sokoban", [2, 3, 4], "sol-length"),
        ("sokoban", [2, 3, 3, 4, 4], "sol-length"),
    ],
)
def test_the_board_agrees_with_the_problems_own_measure(name, things, length):
    rules = make_rules(name, "narrow", width=5, height=4)
    scorer, rng, seen = Scorer(rules), np.random.default_rng(0), Counter()
    for _ in range(600):
        level = (rng.random((4, 5)) < rng.uniform(0, 0.4)).astype(np.uint8)
        level.flat[rng.choice(level.size, len(things), replace=False)] = things
        stats, playable = measure_level(rules, scorer, level)
        if stats["regions"] != 1:  # The problems measure no route through a level in several parts.
            continue
        verdict = verdict_of(*as_game(rules.problem, level))
        assert verdict.playable == playable, level
        seen[playable] += 1
        if playable:
            told = rules.problem.verdict(level, playable).route
            assert len(verdict.route) == len(told), level
            # A maze's statistic is an estimate, which may be too low.
            assert len(told) - 1 >= stats[length] if name == "binary" else len(told) - 1 == stats[length]
            play = Play(rules.problem, level)
            for (x, y), (next_x, next_y) in pairwise(told):
                assert (play.player, play.is_won) == ((x, y), False)
                play.press(DIRECTIONS.index((next_x - x, next_y - y)))
            assert play.is_won
    assert seen[True] >= 5
    assert seen[False] >= 1 or name == "binary"


def test_zeldas_door_is_shut_until_the_key_is_taken():
    zelda = make_problem("zelda", {})
    play = pressing(Play(zelda, level_of(zelda, ["kb@d"])), RIGHT)
    assert (play.player, play.task, play.pressed) == ((2, 0), "Go to the key", [])
    pressing(play, LEFT, LEFT)
    assert (play.task, play.map.tolist()) == ("Go to the door", level_of(zelda, [".b.d"]).tolist())
    assert pressing(play, RIGHT, RIGHT, RIGHT).is_won


def test_a_maze_is_shown_in_its_own_tiles_with_its_finish_beside_them():
    maze = make_problem("binary", {})
    level = level_of(maze, ["...", "##."])
    play = Play(maze, level)
    assert {play.player, play.finish} == {(0, 0), (2, 1)}
    assert (play.player_tile, play.map.tolist()) == (None, level.tolist())


def test_a_level_that_cannot_be_finished_is_played_and_a_fatal_move_is_taken_back():
    game = make_problem("example:platformer", {})
    play = pressing(Play(game, level_of(game, ["@....#F", ".o...##", "##^####"])), RIGHT, RIGHT)
    assert (play.is_dead, play.moves, play.trail) == (True, 4, [(2, 1), (2, 2)])
    assert play.undo()
    assert (play.is_dead, play.player, play.task) == (False, (1, 1), "Go to the flag")
    assert play.undo()
    assert (play.player, play.task, play.map[1, 1]) == ((0, 1), "Take 1 more", game.palette.index("coin"))
    assert not play.undo()


def test_a_puzzle_may_have_more_crates_than_the_search_follows():
    sokoban = make_problem("sokoban", {})
    play = Play(sokoban, level_of(sokoban, ["@" + "." * 19, "$" * 20, "t" * 20]))
    for _ in range(20):
        assert not play.is_won
        pressing(play, DOWN, UP, RIGHT)
    assert play.is_won
    assert play.crates == play.targets


@pytest.mark.parametrize(
    ("name", "rows", "message"),
    [
        ("zelda", ["k.d"], "no player to begin at"),
        ("binary", ["##"], "no start to begin at"),
        ("smb", [".."], "cannot be played here"),
    ],
)
def test_there_has_to_be_somebody_to_move(name, rows, message):
    problem = make_problem(name, {})
    with pytest.raises(UserError, match=message):
        Play(problem, level_of(problem, rows))
