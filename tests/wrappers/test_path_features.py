import numpy as np
from hypothesis import given
from hypothesis import strategies as st
from scipy import ndimage

from research.wrappers.path_features import PER_CELL, SIZE, PathFeatures


def describe(level, cursor, features=None):
    out = np.zeros((1, SIZE), np.float32)
    features = features or PathFeatures(1, level.size, 1)
    features.describe(level[None], np.array([cursor], np.int32), np.arange(1), out)
    cells, counts = out[0, : 5 * PER_CELL].reshape(5, -1), out[0, 5 * PER_CELL : -3].reshape(3, -1)
    return cells, counts.argmax(axis=1).tolist()


def test_a_corridor_on_the_longest_path():
    level = np.array([[0, 0, 0], [1, 1, 0], [0, 0, 0]], np.uint8)
    cells, (regions, wall_groups, openings) = describe(level, (2, 1))
    assert cells[:, :3].tolist() == [[1, 1, 1], [0, 0, 0], [0, 0, 0], [1, 1, 1], [1, 1, 1]]
    assert (regions, wall_groups, openings) == (1, 1, 2)
    assert describe(level, (0, 2))[0][0, 3] == 1


@given(st.integers(0, 10_000), st.integers(0, 5), st.integers(0, 4))
def test_neighbouring_regions_and_walls_are_scipys_and_follow_the_map(seed, x, y):
    features = PathFeatures(1, 30, 1)
    for level in np.random.default_rng(seed).integers(2, size=(2, 5, 6), dtype=np.uint8):
        framed = np.pad(level, 1, constant_values=1)
        regions = ndimage.label(framed == 0)[0][y : y + 3, x : x + 3].ravel()[1::2]
        walls = np.delete(ndimage.label(framed, np.ones((3, 3)))[0][y : y + 3, x : x + 3], 4)
        assert describe(level, (x, y), features)[1][:2] == [len(set(regions) - {0}), len(set(walls) - {0})]
