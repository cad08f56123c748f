import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import ndimage

from research.pcgrl import level_stats, planes
from research.wrappers.pcgrl.path_features import GAP_NAMES, MOVES, NAMES, PathFeatures

LEVELS = st.builds(
    lambda seed, width, height, walls: np.uint8(np.random.default_rng(seed).random((height, width)) < walls),
    st.integers(0, 10_000),
    st.integers(1, 19),
    st.integers(1, 8),
    st.sampled_from([0, 0.2, 0.4, 0.6, 1]),
)


def describe(level, features=None):
    """A plane for each name."""
    level = np.array(level, np.uint8)
    features = features or PathFeatures(1, *level.shape[::-1], passable=1)
    places = np.int32([[(x, y) for y, x in np.ndindex(level.shape)]])
    out = np.zeros((1, level.size, len(NAMES)), np.float32)
    features.describe(level[None], places, np.arange(1), out, 0)
    return dict(zip(NAMES, out[0].T.reshape(-1, *level.shape), strict=True))


def test_a_corridor_a_room_and_a_pocket():
    seen = describe([[0, 0, 0, 0, 1, 0], [1, 1, 0, 0, 1, 0], [0, 1, 1, 0, 1, 1]])
    assert seen["narrowness"][:, :4].tolist() == [[1, 1, 1, 0.5], [0, 0, 0.5, 1], [0, 0, 0, 1]]
    assert seen["in-main"].sum() == seen["on-route"].sum() == 7
    assert np.argwhere(seen["beside-end"]).tolist() == [[1, 0], [2, 4]]
    assert seen["shortfall"][0, 4] == pytest.approx(2 / MOVES)
    assert seen["other-reach"][0, 4] == pytest.approx(2 / MOVES)
    assert (seen["two-openings"][0, 1], seen["two-openings"][0, 3]) == (1, 0)
    assert seen["open-share"][0, 0] == pytest.approx(10 / 18)


def test_a_thin_wall_between_distant_parts_of_the_path():
    assert np.argwhere(describe([[0, 0, 0], [1, 1, 0], [0, 0, 0]])["far-apart"]).tolist() == [[1, 0], [1, 1]]


@given(LEVELS)
def test_neighbouring_regions_and_walls_are_scipys_and_follow_the_map(level):
    features = PathFeatures(1, *level.shape[::-1], passable=1)
    describe(1 - level, features)
    seen, framed = describe(level, features), np.pad(level, 1, constant_values=1)
    regions, walls = ndimage.label(framed == 0)[0], ndimage.label(framed, np.ones((3, 3)))[0]
    for y, x in np.ndindex(level.shape):
        n_regions = len(set(regions[y : y + 3, x : x + 3].ravel()[1::2]) - {0})
        groups = set(np.delete(walls[y : y + 3, x : x + 3], 4)) - {0}
        expected = {
            "no-region": n_regions == 0,
            "two-regions": n_regions >= 2,
            "three-regions": n_regions >= 3,
        }
        expected |= {"no-wall": not groups, "two-walls": len(groups) >= 2, "outer-wall": 1 in groups}
        assert {name: seen[name][y, x] for name in expected} == expected


@given(LEVELS)
def test_the_planes_hold_the_path_that_the_statistics_measure(level):
    framed = np.pad(level, 1).size
    cells, totals = np.zeros((framed, planes.COLUMNS), np.int32), np.zeros(planes.TOTALS, np.int32)
    planes.survey_planes(level, 1, cells, totals, np.zeros((2, framed + 1), np.int32))
    found = {"regions": max(cells[:, planes.GROUP].max(), 0), "path-length": totals[planes.LENGTH]}
    assert found == level_stats("binary", level)
    breadths = cells[cells[:, planes.BREADTH] > 0, planes.BREADTH]
    assert (1 / breadths).sum() == pytest.approx(found["path-length"] + (found["regions"] > 0))


@given(LEVELS)
def test_gaps_tell_of_the_regions_two_moves_away(level):
    features = PathFeatures(1, *level.shape[::-1], passable=1)
    in_main = describe(level, features)["in-main"] > 0
    places = np.int32([[(x, y) for y, x in np.ndindex(level.shape)]])
    out = np.zeros((1, level.size, len(GAP_NAMES)), np.float32)
    features.describe_gaps(places, np.arange(1), out, 0)

    regions, _ = ndimage.label(level == 0)
    rows, columns = np.indices(level.shape)
    for (x, y), found in zip(places[0], out[0], strict=True):
        moves = abs(rows - y) + abs(columns - x)
        nearby = set(regions[moves == 2]) - set(regions[moves <= 1]) - {0}
        assert found.tolist() == [len(nearby) > 0, len(nearby) > 1, bool(nearby & set(regions[in_main]))]
