"""What a person is told about the levels of the built-in problems."""

from itertools import pairwise

import numpy as np
import pytest
from scipy.sparse.csgraph import shortest_path

from research.pcgrl.rules import make_rules
from research.pcgrl.scoring import Scorer, measure_level


def told(problem, rows, signs):
    return judged(problem, np.array([[signs.index(sign) for sign in row] for row in rows.split()], np.uint8))


def judged(problem, level):
    rules = make_rules(problem, "wide", width=level.shape[1], height=level.shape[0])
    stats, playable = measure_level(rules, Scorer(rules), level)
    verdict = rules.problem.verdict(level, playable)
    return verdict, rules.problem.shown(level, stats, verdict), stats, playable


@pytest.mark.parametrize(
    ("rows", "reason", "cells"),
    [
        ("P.K#D ...## ..b..", "The door cannot be reached.", [(4, 0)]),
        ("P.D.K ##### .....", "The key cannot be reached.", [(4, 0)]),
        ("P...D ..... .....", "There is no key.", []),
        ("P.K.D ..... ....P", "There is more than one player.", [(0, 0), (4, 2)]),
    ],
)
def test_a_room_that_cannot_be_finished_says_why_and_has_no_path(rows, reason, cells):
    verdict, shown, _, _ = told("zelda", rows, ".#PKDb")
    assert (verdict.playable, verdict.reason, verdict.cells) == (False, reason, cells)
    assert shown["path-length"] is None


def test_a_sealed_corner_is_marked_and_the_room_keeps_its_true_figures():
    verdict, shown, stats, _ = told("zelda", "P.K.D ....# .b.#.", ".#PKDb")
    assert (verdict.playable, verdict.cells) == (True, [(4, 2)])
    assert verdict.reason == "Nobody can get to 1 open cell."
    assert (stats["path-length"], shown["path-length"], shown["nearest-enemy"]) == (0, 4, 3)


def test_an_enemy_that_only_lies_past_the_key_has_no_distance():
    _, shown, stats, _ = told("zelda", "P.K.b ###.# ###D#", ".#PKDb")
    assert (stats["nearest-enemy"], shown["nearest-enemy"]) == (15, None)


def test_a_maze_shows_its_true_longest_path():
    generator = np.random.default_rng(0)
    underestimated = 0
    for _ in range(60):
        level = (generator.random(generator.integers(3, 12, 2)) < generator.uniform(0.1, 0.4)).astype(
            np.uint8
        )
        cells = np.argwhere(level == 0)
        moves = shortest_path(np.abs(cells[:, None] - cells).sum(axis=2) == 1, unweighted=True)
        verdict, shown, stats, _ = judged("binary", level)
        assert shown["path-length"] == moves[np.isfinite(moves)].max()
        assert all(
            abs(x - i) + abs(y - j) == 1 and not level[j, i] for (x, y), (i, j) in pairwise(verdict.route)
        )
        assert bool(verdict.cells) == (stats["regions"] > 1)
        underestimated += stats["path-length"] < shown["path-length"]
    assert underestimated


@pytest.mark.parametrize("rows", ["### ###", ".#. #.#"])
def test_a_maze_without_a_path_says_so(rows):
    verdict, shown, _, _ = told("binary", rows, ".#")
    assert (verdict.playable, shown["path-length"]) == (False, None)


def test_a_dungeon_with_a_pocket_is_solved_and_shows_no_placeholder():
    verdict, shown, stats, _ = told("mdungeon", "P.g.E ##### ..###", ".#PEptgo")
    assert (verdict.playable, verdict.cells) == (True, [(0, 2), (1, 2)])
    assert (stats["dist-win"], shown["dist-win"], shown["col-enemies"], shown["sol-length"]) == (
        15,
        None,
        None,
        4,
    )


@pytest.mark.parametrize(
    ("problem", "rows", "signs", "reason"),
    [
        ("mdungeon", "PoooE ##### #####", ".#PEptgo", "The solver finds no safe way to the exit."),
        ("ddave", "P.K^E ##### #####", ".#PEdK^", "The exit cannot be reached."),
        (
            "smb",
            "..#.. ..#.. ..#.. ..#.. ..#.. ..#.. ..#.. ##### #####",
            ".#",
            "The player cannot get past column 2.",
        ),
        (
            "smb",
            " ".join(["." * 30] * 6),
            ".#",
            "The player gets to the right edge only in the two lowest rows, "
            "and cannot climb from there to the flag's platform.",
        ),
    ],
)
def test_a_solver_says_where_it_fails(problem, rows, signs, reason):
    verdict, shown, _, _ = told(problem, rows, signs)
    assert (verdict.playable, verdict.reason, shown["dist-win"]) == (False, reason, None)


@pytest.mark.parametrize("problem", ["binary", "zelda", "zelda_ctrl", "mdungeon", "ddave", "smb", "sokoban"])
def test_each_statistic_says_what_it_is(problem):
    rules = make_rules(problem, "wide")
    assert set(rules.reported) <= set(rules.problem.meanings())


@pytest.mark.parametrize("problem", ["zelda", "zelda_ctrl"])
def test_the_verdict_agrees_with_the_reward_on_rooms_of_one_region(problem):
    generator = np.random.default_rng(1)
    outcomes = set()
    for _ in range(200):
        level = (generator.random((4, 5)) < 0.2).astype(np.uint8)
        level.flat[generator.choice(level.size, 4, replace=False)] = (2, 3, 4, 5)
        verdict, shown, stats, playable = judged(problem, level)
        if stats["regions"] == 1:
            outcomes.add(playable)
            assert (verdict.playable, shown["path-length"]) == (
                playable,
                stats["path-length"] if playable else None,
            )
            assert (shown["nearest-enemy"] or level.size) == stats["nearest-enemy"]
    assert outcomes == {True, False}
