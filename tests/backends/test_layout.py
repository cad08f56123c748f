import json

import numpy as np
from gymnasium import spaces
from hypothesis import given
from hypothesis import strategies as st

from research.backends.shared.opponents import RandomPlayer
from research.backends.shared.worlds.layout import Layout
from research.core.masks import branch_sizes
from research.runs.spaces import GameSpaces

sizes = st.integers(1, 5)
choices = st.one_of(
    sizes.map(spaces.Discrete),
    st.lists(sizes, min_size=1, max_size=3).map(spaces.MultiDiscrete),
    sizes.map(spaces.MultiBinary),
)
boxes = st.lists(sizes, min_size=1, max_size=2).map(lambda shape: spaces.Box(-2, 3, tuple(shape)))


@st.composite
def layouts(draw):
    actions = {
        f"part{index}": part
        for index, part in enumerate(draw(st.lists(choices | boxes, min_size=1, max_size=4)))
    }
    observations = {"far": spaces.Box(-np.inf, np.array([0.1, np.inf], np.float32)), "a": draw(choices)}
    return Layout("Godot", observations, actions, tuple(draw(st.permutations(list(actions)))))


@given(layouts())
def test_every_option_is_reachable_and_every_part_lies_in_its_space(layout):
    slots = np.arange(300)
    parts = layout.split(RandomPlayer(layout.action_space, 0)(None, None, slots, slots))
    for name, space in layout.actions.items():
        assert all(np.asarray(row, space.dtype) in space for row in parts[name][:10])
        if not isinstance(space, spaces.Box):
            columns = parts[name].reshape(len(slots), -1).T
            assert [len(set(column)) for column in columns] == branch_sizes(space)


@given(layouts())
def test_spaces_survive_being_stored(layout):
    game = GameSpaces(layout.observation_space, layout.action_space, layout)
    stored = GameSpaces.from_json(json.loads(json.dumps(game.as_json(), allow_nan=False)))
    assert (stored.observation, stored.action, stored.layout) == (game.observation, game.action, layout)
    assert list(stored.layout.actions) == list(layout.actions)


@given(choices.filter(lambda space: space.shape != ()), st.integers(0, 99))
def test_a_random_player_draws_every_legal_option_and_no_other(space, seed):
    generator, counts, slots = np.random.default_rng(seed), branch_sizes(space), np.arange(200)
    legal = [generator.choice(count, generator.integers(count) + 1, replace=False) for count in counts]
    mask = np.concatenate([np.isin(np.arange(count), own) for count, own in zip(counts, legal, strict=True)])
    drawn = RandomPlayer(space, seed)(None, np.tile(mask, (len(slots), 1)), slots, slots)
    assert [set(column) for column in drawn.T] == [set(own) for own in legal]
