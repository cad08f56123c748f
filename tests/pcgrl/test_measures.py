import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import ndimage

from research import UserError
from research.pcgrl import bitboard, level_stats, queue_search
from research.pcgrl.measures import tile_set


@st.composite
def levels(draw, largest):
    random = np.random.default_rng(draw(st.integers(0, 2**32)))
    shape = draw(st.tuples(*[st.integers(1, largest) | st.just(largest)] * 2))
    solid = draw(st.floats(0, 1))
    return random.choice(4, shape, p=[(1 - solid) * 0.9, solid, *[(1 - solid) * 0.05] * 2]).astype(np.uint8)


@given(levels(16))
def test_bitboards_and_queues_agree(level):
    work, passable = np.zeros(2 * level.size, np.int32), tile_set(0, 2, 3)
    assert bitboard.count_regions(level, passable) == queue_search.count_regions(level, passable, work)
    assert bitboard.regions_and_longest_path(level, passable) == (
        queue_search.regions_and_longest_path(level, passable, work)
    )
    for through in (passable, tile_set(0, 3), tile_set(0, 2)):
        arguments = level, tile_set(2), tile_set(3), through
        assert bitboard.distance(*arguments) == queue_search.distance(*arguments, work)


@given(levels(40))
def test_regions_are_scipys_and_solid_padding_changes_nothing(level):
    maze = (level == 1).astype(np.uint8)
    stats = level_stats("binary", maze)
    assert stats["regions"] == ndimage.label(maze == 0)[1]
    assert level_stats("binary", np.pad(maze, 9, constant_values=1)) == stats


def test_a_snake_fills_the_largest_map():
    maze = np.zeros((256, 256), int)
    maze[1::4, :-1] = maze[3::4, 1:] = 1
    assert level_stats("binary", maze) == {"regions": 1, "path-length": (maze == 0).sum() - 1}


@pytest.mark.parametrize(
    ("tiles", "cause"),
    [
        ([[0, 1], [0]], "same length"),
        ([], "rows"),
        ([[0, 2]], "tile id"),
        ([[0.5]], "tile id"),
        ([[0] * 257], "256"),
    ],
)
def test_bad_levels_are_refused(tiles, cause):
    with pytest.raises(UserError, match=cause):
        level_stats("binary", tiles)
