import numpy as np
import pytest

from research.envs.state import set_wrapper_states, wrapper_states
from tests.harness import envs_of, stack

SMALL = ("env.width=4", "env.height=3", "env.change_percentage=0.5", "vec.n_envs=3")


def play(*overrides):
    generator = np.random.default_rng(0)
    with envs_of(*SMALL, *overrides) as envs:
        envs.reset()
        steps = [envs.step(generator.integers(3, size=3))[1:] for _ in range(80)]
    episodes = [
        [info["episode"] for info in slot if "episode" in info]
        for slot in zip(*[s[2] for s in steps], strict=True)
    ]
    rewards, dones = (np.array([step[part] for step in steps]) for part in (0, 1))
    return rewards, dones, episodes


@pytest.mark.parametrize("vec", ["batched", "dummy"])
def test_each_change_is_charged_once_and_returns_stay_raw(vec):
    free, _, raw_episodes = play(f"vec={vec}", "wrappers=[]")
    charged, dones, episodes = play(f"vec={vec}", "wrappers=[change_cost]", "wrappers.change_cost.cost=0.25")
    for slot in range(3):
        paid = (free - charged)[:, slot].cumsum()[dones[:, slot]]
        changes = [episode["changes"] for episode in episodes[slot]]
        assert len(changes) > 2
        assert np.diff(paid, prepend=0).tolist() == [0.25 * count for count in changes]
        assert [episode["r"] for episode in episodes[slot]] == [
            episode["r"] for episode in raw_episodes[slot]
        ]


def corridor_rewards(actions, *overrides):
    """On a zelda corridor whose cursor scans from the left, and whose own rewards are switched off."""
    names = ("player", "key", "door", "enemies", "regions", "nearest-enemy", "path-length")
    corridor = ("env.problem=zelda", "env.width=6", "env.height=1", "env.random_tile=false", "vec.n_envs=1")
    unrewarded = (f"+env.weights.{name}=0" for name in names)
    env = stack(*corridor, "env.change_percentage=1", *unrewarded, *overrides)
    env.reset(options={"map": [[[0, 0, 0, 1, 0, 0]]], "cursor": [(0, 0)]})
    return [env.step(np.array([action]))[1][0] for action in actions]


def test_only_the_named_tiles_are_charged_for():
    walls = ("wrappers=[change_cost]", "wrappers.change_cost.tiles=Solid")
    assert corridor_rewards([2, 3, 0, 4, 1], *walls) == [-0.5, 0, 0, -0.5, 0]


def test_each_cell_of_a_pocket_is_paid_for():
    assert corridor_rewards([0, 0, 0, 0, 2, 2], "wrappers=[pocket_cost]") == [0, 0, 0, 0, 0.5, 0.5]
    assert corridor_rewards([0, 0, 0, 1, 2], "wrappers=[pocket_cost]") == [0, 0, 0, 1, -0.5]
    capped = ("wrappers=[pocket_cost]", "wrappers.pocket_cost.most_cells=1")
    assert corridor_rewards([0, 0, 0, 0, 2, 2], *capped) == [0, 0, 0, 0, 0, 0.5]


def test_a_success_is_paid_once_and_returns_stay_raw():
    maze = ("env.width=3", "env.height=1", "+env.parameters.target_path=2", "env.random_tile=false")
    env = stack(*maze, "env.change_percentage=1", "vec.n_envs=1", "wrappers=[success_bonus]")
    env.reset(options={"map": [[[0, 1, 1]]], "cursor": [(1, 0)]})
    steps = [env.step(np.array([1])) for _ in range(2)]
    assert [step[1][0] for step in steps] == [1, 11]
    assert steps[1][4]["episode"]["r"][0] == 2


def test_a_success_shares_its_bonus_with_the_recent_ones_that_are_like_it():
    puzzles = ("env.problem=sokoban", "env.width=4", "env.height=2", "+env.parameters.min_solution=1")
    paying = ("wrappers=[variety_bonus]", "wrappers.variety_bonus.bonus=6", "wrappers.variety_bonus.recent=2")
    env = stack(*puzzles, *paying, "vec.n_envs=1")
    straight = [[2, 3, 4, 0], [0, 0, 0, 0]]
    mirrored = [[0, 0, 0, 0], [0, 4, 3, 2]]
    roundabout = [[0, 3, 2, 4], [0, 0, 0, 0]]

    def reward(env, level):
        env.reset(options={"map": [level]})
        _, rewards, _, _, info = env.step(np.array([0]))
        assert info["episode"]["r"][0] == 0
        return rewards[0]

    levels = (straight, mirrored, straight, straight, roundabout, straight)
    assert [reward(env, level) for level in levels] == [6, 3, 2, 2, 6, 3]

    resumed = stack(*puzzles, *paying, "vec.n_envs=1")
    resumed.reset()
    set_wrapper_states(resumed, wrapper_states(env))
    assert reward(resumed, roundabout) == 3
