import numpy as np
import pytest

from tests.harness import stack

FEATURES = ("env.problem=zelda", "wrappers=[level_features]", "wrappers.level_features.window=3")


def test_level_features_describe_the_level():
    env = stack(*FEATURES, "env.width=4", "env.height=2", "vec.n_envs=1")
    features = env.reset(options={"map": [[[2, 0, 3, 4], [1, 0, 0, 0]]], "cursor": [(2, 0)]})[0][0]
    stats, cursor, window, landmarks, tile = np.split(features, [28, 30, 39, 54])
    assert window.tolist() == [0, 0, 0, 1, 1, 0, 1, 1, 1]
    assert tile.tolist() == np.eye(8)[3].tolist()
    assert cursor.tolist() == [0.25, -0.5]
    assert stats.reshape(7, 4)[:, :3].argmax(axis=1).tolist() == [1, 1, 1, 0, 1, 0, 0]
    assert stats[-1] == 3 / 6
    assert landmarks[:5] == pytest.approx([-0.75, -0.5, -0.5, 0, 2 / 3])


def test_without_a_cursor_each_cell_is_described_as_if_the_cursor_were_there():
    every = (*FEATURES, "wrappers.level_features.paths=true", "wrappers.level_features.budget=true")
    images, info = stack(*every, "env.representation=wide", "vec.n_envs=3").reset(seed=0)
    cursors = [(x, y) for y, x in np.ndindex(7, 11)]
    vectors, _ = stack(*every, "vec.n_envs=77").reset(
        options={"map": [info["map"][2]] * 77, "cursor": cursors}
    )
    assert np.array_equal(images[2], vectors.reshape(7, 11, -1))


@pytest.mark.parametrize(("share", "left"), [(0.1, 6), (0.2, 14), (1, 15), (-1, 15)])
def test_the_budget_is_told_apart_up_to_the_published_one(share, left):
    env = stack(
        *FEATURES, "wrappers.level_features.budget=true", f"env.change_percentage={share}", "vec.n_envs=1"
    )
    env.reset(options={"map": np.zeros((1, 7, 11))})
    assert env.step(np.array([2]))[0][0, 28:30] == pytest.approx([left / 15, 1 / left])
