"""Sokoban's difficulty, against people's attempts and against chances that can be worked out by hand."""

import numpy as np
import pytest
from scipy.stats import spearmanr

from research.pcgrl.sokoban import difficulty as module
from research.pcgrl.sokoban.difficulty import (
    Player,
    dead_squares,
    difficulty,
    failure_heat,
    hardness,
    ways_of,
)
from tests.pcgrl.test_sokoban_solver import CORRIDOR, human_puzzles, level_of


def test_it_ranks_the_puzzles_of_the_study_as_people_found_them():
    failed = [1 - row["solved"] / row["attempts"] for row, _ in human_puzzles()]
    predicted = [difficulty(level) for _, level in human_puzzles()]
    assert spearmanr(predicted, failed)[0] > 0.62
    assert np.mean(predicted) == pytest.approx(np.mean(failed), abs=0.02)


def test_a_turned_or_mirrored_level_is_as_hard():
    level = level_of(CORRIDOR)
    for other in (level.T, level[::-1], level[:, ::-1], np.pad(level, 2, constant_values=1)):
        assert difficulty(other) == pytest.approx(difficulty(level))


def test_without_traps_a_longer_way_is_harder_and_without_a_solution_it_is_1():
    values = [difficulty(level_of(rows)) for rows in ("@*", "@$.", "@$   .", CORRIDOR, "@$ $..")]
    assert 0 < values[0] < values[1] < values[2] < values[3] < values[4] == difficulty(level_of("$.")) == 1


def test_the_chance_of_winning_and_the_heat_follow_from_the_players_choices():
    # One push wins. The other takes the left crate off its target, and nobody can get behind it after that.
    level = level_of("  *@$.")
    chance = (1 - 0.5) * 3 / (3 + 1)
    assert hardness(ways_of(level), Player(greed=3, impatience=0.5)) == pytest.approx(
        np.log1p(-np.log(chance))
    )
    lost = 0.2 / (module.PERSON.greed + 1)
    assert failure_heat(level, slip=0.2)[0] == pytest.approx([0, lost, 0, 0, 0, 0])


def test_it_is_defined_where_the_search_gives_up(monkeypatch):
    level = level_of(CORRIDOR)
    monkeypatch.setattr(module, "FIRST_SEARCH", module.FIRST_SEARCH._replace(work=2000))
    ways = ways_of.__wrapped__(level)
    assert ways.pushes_left > 0
    assert hardness(ways_of(level_of("@$   .")), module.PERSON) < hardness(ways, module.PERSON) < 10


def test_dead_squares_are_the_corners_and_the_walls_without_a_target():
    assert dead_squares(level_of("  . /@$  /    ")).astype(int).tolist() == [
        [1, 0, 0, 1],
        [1, 0, 0, 1],
        [1] * 4,
    ]
