"""The solver that people see, against a plain search, known solutions and the rules of play."""

import json
from collections import deque
from functools import cache
from itertools import pairwise
from pathlib import Path

import numpy as np
import pytest
from scipy.optimize import linear_sum_assignment

from research.pcgrl.level_files.reading import read_all_levels
from research.pcgrl.problems.sokoban import Sokoban, SokobanCtrl
from research.pcgrl.sokoban import solver
from research.pcgrl.sokoban.puzzle import FAR, MATCHING_ROWS, match_again, match_all
from tests.reference import reference_file

SIGNS = " #@$.*+"
PLAYED = Sokoban().as_played()
STEPS = ((-1, 0), (1, 0), (0, -1), (0, 1))
# The reference's solver gives up on the first, and takes 68 moves for the second.
CORRIDOR = "#######/###  ##/###. ##/###. ##/###.$##/# $.$ #/# $.$ #/#   @ #/#######"
CHEQUERED = "#######/#     #/# .$. #/# $.$ #/# .$. #/# $.$ #/#  @  #/#######"


def level_of(rows):
    return np.array([[SIGNS.index(sign) for sign in row] for row in rows.split("/")], np.uint8)


def verdict_on(level):
    return PLAYED.verdict(level_of(level) if isinstance(level, str) else level, playable=False)


def cells(level, signs):
    return frozenset((x, y) for y, x in np.argwhere(np.isin(level, [*map(SIGNS.index, signs)])).tolist())


def moved(floor, player, crates, step):
    """The player and the crates after a step, or None if it is blocked."""
    to, beyond = ((player[0] + far * step[0], player[1] + far * step[1]) for far in (1, 2))
    if to not in crates:
        return (to, crates) if to in floor else None
    return (to, crates - {to} | {beyond}) if beyond in floor and beyond not in crates else None


def fewest_moves(level):
    """A breadth-first search that knows no deadlock."""
    floor, targets = cells(level, " @$.*+"), cells(level, ".*+")
    start = (*cells(level, "@+"), cells(level, "$*"))
    moves = {start: 0}
    waiting = deque([start])
    while waiting:
        state = waiting.popleft()
        if state[1] == targets:
            return moves[state]
        for after in (moved(floor, *state, step) for step in STEPS):
            if after and after not in moves:
                moves[after] = moves[state] + 1
                waiting.append(after)
    return None


def wins(level, route):
    floor = cells(level, " @$.*+")
    state = (*cells(level, "@+"), cells(level, "$*"))
    for here, there in pairwise(route):
        step = (there[0] - here[0], there[1] - here[1])
        assert state[0] == here
        assert step in STEPS
        state = moved(floor, *state, step)
    return state[1] == cells(level, ".*+")


def random_level(generator):
    level = (generator.random((generator.integers(3, 5), 5)) < 0.12).astype(np.uint8)
    count = generator.integers(1, 4)
    inner = generator.permutation(np.pad(np.ones_like(level)[1:-1, 1:-1], 1).ravel().nonzero()[0])[:count]
    player = generator.choice(np.setdiff1d(range(level.size), inner))
    level.flat[inner] = SIGNS.index("$")
    level.flat[player] = SIGNS.index("@")
    for target in generator.permutation(level.size)[:count]:
        level.flat[target] = SIGNS.index({"$": "*", "@": "+"}.get(SIGNS[level.flat[target]], "."))
    return level


@cache
def human_puzzles():
    """The rows of the study, each with its level as an XSB file gives it."""
    rows = list(map(json.loads, reference_file("levels/sokoban_human.jsonl").read_text("utf-8").splitlines()))
    Path("all.xsb").write_text("\n\n".join("\n".join(row["rows"]) for row in rows))
    return [
        (row, level)
        for row, (_, level) in zip(rows, read_all_levels(Path("all.xsb"), PLAYED.palette), strict=True)
    ]


def test_it_agrees_with_a_plain_search_on_whether_and_in_how_many_moves():
    generator = np.random.default_rng(0)
    found = []
    for level in (random_level(generator) for _ in range(120)):
        verdict = verdict_on(level)
        found.append(verdict.playable)
        assert (len(verdict.route) - 1 if verdict.playable else None) == fewest_moves(level)
        assert (verdict.is_shortest and wins(level, verdict.route)) or (verdict.reason and verdict.cells)
    assert min(found.count(True), found.count(False)) > 30


def test_it_solves_the_puzzles_of_the_study_in_the_fewest_moves_known():
    longer = []
    for row, level in human_puzzles():
        verdict = verdict_on(level)
        assert verdict.is_shortest
        assert wins(level, verdict.route)
        if len(verdict.route) - 1 != row["best_known_moves"]:
            longer.append((level, len(verdict.route) - 1))
    # One record is lower than its puzzle allows.
    assert [fewest_moves(level) for level, _ in longer] == [moves for _, moves in longer] == [73]


@pytest.mark.parametrize("problem", [Sokoban(), SokobanCtrl(), PLAYED])
@pytest.mark.parametrize(("rows", "moves"), [(CORRIDOR, 46), (CHEQUERED, 26)])
def test_a_person_is_shown_the_true_length_whatever_the_reward_saw(problem, rows, moves):
    level = level_of(rows)
    verdict = problem.verdict(level, playable=False)
    assert (verdict.playable, verdict.is_shortest, verdict.route) == (True, True, problem.solution(level))
    shown = problem.shown(level, {"crate": 5, "dist-win": 3, "sol-length": 0}, verdict)
    assert shown == {"crate": 5, "dist-win": 0, "sol-length": moves}


@pytest.mark.parametrize(
    ("rows", "reason", "marked"),
    [
        (" $.", "There is no player", []),
        ("@$.+$ ", "more than one player", [(0, 0), (3, 0)]),
        ("@ .", "There is no crate", []),
        ("@$.*.", "2 crates and 3 targets", [(2, 0), (4, 0)]),
        ("@$ #.", "Walls cut the player off", [(4, 0)]),
        ("@.$", "1 crate can be pushed to no target", [(2, 0)]),
        ("@$$ ./####.", "No crate can be pushed to 1 target", [(4, 1)]),
        ("@$ $..", "Every order of pushes ends in a deadlock", [(4, 0), (5, 0)]),
    ],
)
def test_it_says_why_there_is_no_solution(rows, reason, marked):
    verdict = verdict_on(rows)
    assert (verdict.playable, verdict.cells) == (False, marked)
    assert reason in verdict.reason
    assert PLAYED.shown(level_of(rows), {"sol-length": 0}, verdict) == {"sol-length": None}


def test_a_pocket_is_marked_and_an_ornament_is_not():
    verdict = verdict_on("@$.#* ")
    assert (verdict.playable, verdict.route, verdict.cells) == (True, [(0, 0), (1, 0)], [(5, 0)])


@pytest.mark.parametrize("rows", ["@* ", "@#*"])
def test_a_level_may_be_won_from_the_start(rows):
    assert verdict_on(rows).route == [(0, 0)]
    assert PLAYED.signature(level_of(rows)) == []


def test_a_length_is_only_a_bound_if_the_exact_search_gives_up(monkeypatch):
    exact, *others = solver.SHORTENINGS
    monkeypatch.setattr(solver, "SHORTENINGS", (exact._replace(work=100), *others))
    level = level_of(CHEQUERED)
    verdict = solver.solve.__wrapped__(level)
    assert (verdict.playable, verdict.is_shortest) == (True, False)
    assert wins(level, verdict.route)


def test_giving_up_is_no_verdict(monkeypatch):
    monkeypatch.setattr(solver, "FIRST_SEARCH", solver.FIRST_SEARCH._replace(work=100))
    verdict = solver.solve.__wrapped__(level_of(CORRIDOR))
    assert (verdict.playable, verdict.route) == (None, [])
    assert "gave up" in verdict.reason


def test_the_largest_map_is_solved_and_too_many_crates_are_not_tried():
    level = np.zeros((256, 256), np.uint8)
    level[9, [0, 1, 200]] = 2, 3, 4
    assert len(verdict_on(level).route) == 200
    level[100:102] = SIGNS.index("*")
    assert verdict_on(level).playable is None


def test_the_bound_on_pushes_is_the_cheapest_assignment_before_and_after_a_move():
    generator = np.random.default_rng(0)
    for count in generator.integers(1, 9, 200):
        pushes = np.where(generator.random((12, count)) < 0.3, FAR, generator.integers(0, 9, (12, count)))
        *crates, spare = generator.permutation(12)[: count + 1]
        crates = np.array(crates)
        before, after = np.empty((2, MATCHING_ROWS, count), np.int64)
        totals = [match_all(pushes, crates, before)]
        costs = [pushes[crates]]
        crates[count // 2] = spare
        totals.append(match_again(pushes, crates, count // 2, before, after))
        costs.append(pushes[crates])
        assert totals == [min(cost[linear_sum_assignment(cost)].sum(), FAR) for cost in costs]
