from difflib import SequenceMatcher
from itertools import combinations, product

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from research.generation.variety import Distances, choose_varied, count_unique
from research.pcgrl.batch import LevelBatch
from research.pcgrl.likeness import least_distances, packed, signature_distances
from research.pcgrl.problems import find_problem
from research.pcgrl.rules import make_rules
from research.pcgrl.starts import numbers_needed, with_patches
from tests.reference import records

SIGNATURES = st.lists(st.integers(0, 4), max_size=30)


def playable_maps(problem, count):
    """From the reference's recorded levels, of the problem's own size."""
    maps = [np.array(record["map"], np.uint8) for record in records(f"stats_{problem}") if record["playable"]]
    return [level for level in maps if level.shape[::-1] == find_problem(problem).size][:count]


@given(SIGNATURES, SIGNATURES)
def test_the_distance_is_that_of_pythons_own_matcher_in_the_closer_order(one, other):
    rows = packed([one, other])
    ratio = max(SequenceMatcher(None, a, b).ratio() for a, b in ((one, other), (other, one)))
    assert signature_distances(rows[0], rows).tolist() == pytest.approx([0, 1 - ratio])


LONG_SIGNATURES = st.lists(st.integers(-2, 2) | st.just(258), min_size=40, max_size=100)


@given(SIGNATURES | LONG_SIGNATURES, SIGNATURES | LONG_SIGNATURES)
def test_the_bound_is_that_of_the_longest_common_subsequence_and_never_above_the_distance(one, other):
    common = np.zeros((len(one) + 1, len(other) + 1))
    for (i, a), (j, b) in product(enumerate(one), enumerate(other)):
        common[i + 1, j + 1] = max(common[i, j] + ((a - b) % 256 == 0), common[i, j + 1], common[i + 1, j])
    rows = packed([one, other])
    (bound,) = least_distances(rows[0], rows, np.array([1]))
    assert bound == (1 - 2 * common[-1, -1] / len(one + other) if one or other else 0)
    assert bound <= signature_distances(rows[0], rows)[1]


def test_levels_that_differ_only_off_the_route_are_alike():
    room = np.zeros((7, 11), np.uint8)
    room[0, [0, 9, 10]] = 2, 3, 4
    cluttered, other_route = room.copy(), room.copy()
    cluttered[2:] = 1
    other_route[0, 9], other_route[6, 0] = 0, 3
    distances = Distances(find_problem("zelda")(), [room, cluttered, room[::-1, ::-1].copy(), other_route])
    assert distances.between(0, np.arange(3)).tolist() == [0, 0, 0]
    assert count_unique(distances) == 2


def test_a_turned_sokoban_puzzle_is_the_same_puzzle():
    puzzle = np.array([[2, 0, 1, 1], [0, 3, 1, 1], [0, 0, 0, 4], [0, 0, 1, 1]], np.uint8)
    turns = [np.rot90(level, turn).copy() for level in (puzzle, puzzle.T) for turn in range(4)]
    problem = find_problem("sokoban")()
    assert len(problem.signature(puzzle)) > 3
    assert count_unique(Distances(problem, turns)) == 1


@pytest.mark.slow
@pytest.mark.parametrize("name", ["binary", "zelda", "sokoban", "mdungeon", "ddave", "smb"])
def test_a_varied_choice_takes_no_alike_level_while_there_is_another(name):
    maps = playable_maps(name, 25)
    distances = Distances(find_problem(name)(), maps * 2)
    chosen = choose_varied(distances, len(maps))
    assert len(set(chosen)) == len(maps)

    def is_new(number, earlier):
        return not earlier or distances.between(number, np.array(earlier)).min() >= distances.threshold

    n_new = next((place for place, number in enumerate(chosen) if not is_new(number, chosen[:place])), None)
    if n_new is not None:
        assert not any(is_new(number, chosen[:n_new]) for number in range(distances.count))
    for one, other in combinations(chosen[:5], 2):
        assert distances.between(one, np.array([other])) == distances.between(other, np.array([one]))


@given(st.integers(1, 9), st.integers(1, 9), st.floats(0, 1))
def test_a_variation_redraws_the_share_that_its_strength_says(width, height, strength):
    numbers = np.random.default_rng(0).random((3, numbers_needed(width * height)))
    patched = with_patches(np.zeros((3, height, width)), np.ones((3, height, width)), strength, numbers)
    assert set(patched.sum(axis=(1, 2))) == {np.ceil(strength * height * width)}


@pytest.mark.slow
@pytest.mark.parametrize(
    ("problem", "layout"), [("zelda", "rooms"), ("binary", "rock"), ("smb", "terrain"), ("sokoban", "pulled")]
)
@given(width=st.integers(1, 40), height=st.integers(4, 20))
def test_a_layout_fits_any_size_and_depends_only_on_the_seed(problem, layout, width, height):
    quick = {"solver_power": 1} if problem == "sokoban" else {}
    rules = make_rules(problem, "narrow", width=width, height=height, layout=layout.upper(), parameters=quick)
    few, many = (LevelBatch(rules, slots).reset(seed=1)[0]["map"] for slots in (2, 3))
    assert (few == many[:2]).all()
    assert many.max() < len(rules.tiles)


@pytest.mark.parametrize(("width", "height"), [(5, 5), (7, 4)])
def test_pulled_start_maps_can_be_solved(width, height):
    # Without a drawn player, a map that has one was pulled.
    chances = {"player": 0, "solid": 0.05, "crate": 0.12}
    rules = make_rules(
        "sokoban", "narrow", width=width, height=height, layout="pulled", probabilities=chances
    )
    maps = LevelBatch(rules, 60).reset(seed=0)[0]["map"]
    verdicts = [rules.problem.verdict(level, playable=False) for level in maps if (level == 2).any()]
    assert len(verdicts) > 50
    assert all(verdict.playable and not verdict.reason for verdict in verdicts)
    assert max(len(verdict.route) for verdict in verdicts) > 15


def test_the_walls_of_rooms_stand_in_lines():
    def lone_share(layout):
        walls = LevelBatch(make_rules("zelda_ctrl", "narrow", layout=layout), 20).reset(seed=0)[0]["map"] == 1
        framed = np.pad(walls, ((0, 0), (1, 1), (1, 1)), constant_values=True)
        touching = framed[:, :-2, 1:-1] | framed[:, 2:, 1:-1] | framed[:, 1:-1, :-2] | framed[:, 1:-1, 2:]
        return (walls & ~touching).sum() / walls.sum()

    assert lone_share("rooms") < 0.03 < 0.15 < lone_share(None)
