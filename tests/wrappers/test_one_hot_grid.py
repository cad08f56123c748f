import numpy as np
import pytest
import torch
from gymnasium import spaces
from hypothesis import given
from hypothesis.extra.numpy import arrays
from hypothesis.strategies import integers

from research.core.contract import Batch
from research.core.errors import UserError
from research.wrappers.one_hot_grid import Options

GRID = spaces.Box(0, 255, (2, 2, 3), np.uint8)


class Showing(Batch):
    def __init__(self, space, observations=None):
        self.num_envs = 3
        self.single_observation_space, self.single_action_space = space, spaces.Discrete(2)
        self.observations = observations

    def reset(self, *, seed=None, options=None):
        return self.observations, {}


@given(arrays(np.uint8, (3, *GRID.shape), elements=integers(0, 2)))
def test_each_id_from_1_has_a_flag_in_play_and_in_an_export(grids):
    game = Showing(spaces.Dict(view=GRID, other=spaces.Discrete(2)), {"view": grids, "other": np.zeros(3)})
    wrapper = Options(part="view", largest=[4, 0, 2]).wrap(game)
    expected = np.concatenate([np.eye(5)[grids[..., 0], 1:], np.eye(3)[grids[..., 2], 1:]], -1).reshape(3, -1)
    assert wrapper.reset()[0].tolist() == expected.tolist()
    assert wrapper.reset(options={"reset_mask": np.arange(3) == 1})[0][1].tolist() == expected[1].tolist()
    assert wrapper.tensor_function()({"view": torch.tensor(grids)}).tolist() == expected.tolist()


@pytest.mark.parametrize(
    ("space", "options", "message"),
    [
        (GRID, Options(None, [2]), "has met the id 3"),
        (GRID, Options(None, [4, 4]), "Give one, or 3"),
        (GRID, Options(None, [300]), "cannot flag the ids up to 300"),
        (GRID, Options("view", []), "needs a dict"),
        (spaces.Dict(view=GRID), Options(None, []), "to one of: view"),
        (spaces.Box(0, 1, (2,)), Options(None, []), "whole numbers"),
    ],
)
def test_what_it_cannot_flag_is_refused(space, options, message):
    with pytest.raises(UserError, match=message):
        options.wrap(Showing(space, np.full((3, *GRID.shape), 3, np.uint8))).reset()
