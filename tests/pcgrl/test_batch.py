import itertools

import gymnasium
import numpy as np
import pytest
from gymnasium.utils.env_checker import check_env

from research import UserError
from research.pcgrl import problems, representations
from research.pcgrl.batch import LevelBatch
from research.pcgrl.rules import make_rules
from tests.harness import envs_of


def engine(n_envs=1, problem="zelda", representation="narrow", threads=1, **options):
    return LevelBatch(make_rules(problem, representation, **options), n_envs, threads)


@pytest.mark.slow
@pytest.mark.parametrize(
    ("problem", "representation"), list(itertools.product(problems.NAMES, representations.BUILT_IN))
)
def test_every_pair_passes_gymnasiums_checker(problem, representation):
    check_env(gymnasium.make(f"research.pcgrl:{problem}-{representation}-v0").unwrapped)


def test_the_forks_problems_have_the_forks_defaults():
    rules = make_rules("binary_ctrl", "turtle")
    assert (rules.width, rules.max_changes, rules.representation.warp) == (16, 256, True)
    assert not rules.representation.random_tile
    assert make_rules("binary_ctrl", "turtle", change_percentage=-1).max_changes > 10**9


def test_a_cellular_episode_ends_when_its_map_settles_or_is_cut_off():
    env = engine(2, "binary_ctrl", "cellular", width=2, height=1)
    env.reset(options={"map": np.zeros((2, 1, 2))})
    ends = [np.stack(env.step(np.array([[step % 2, 0], [1, 0]]))[2:4], axis=1) for step in range(1, 52)]
    assert ends[1].tolist() == [[False, False], [True, False]]
    assert [end[0].tolist() for end in ends] == [[False, False]] * 50 + [[False, True]]


def test_editing_a_pinned_cell_changes_and_costs_nothing():
    env = engine(1, "binary", "narrowcast", width=3, height=1, change_percentage=1.0)
    env.reset(options={"map": [[[0, 0, 0]]], "pins": [[[0, -1, -1]]], "cursor": [(1, 0)]})
    observations, _, _, _, info = env.step(np.array([[2, 1]]))
    assert (observations["map"].tolist(), info["metrics"]["changes"][0]) == ([[[0, 1, 1]]], 2)


@pytest.mark.slow
def test_solver_memory_is_allocated_once_for_a_thread(monkeypatch):
    problem, calls = problems.find_problem("sokoban"), []
    make = problem.workspace
    monkeypatch.setattr(problem, "workspace", lambda *arguments: calls.append(1) or make(*arguments))
    for env in (engine(16, "sokoban", parameters={"solver_power": 77}) for _ in range(2)):
        env.reset()
        env.step(np.full(16, 1))
    assert len(calls) == 1


def test_a_single_environment_starts_from_a_given_map_and_cursor():
    env = gymnasium.make(
        "research.pcgrl:zelda-narrow-v0", width=4, height=1, change_percentage=1.0, random_tile=False
    )
    env.reset(options={"map": [[2, 0, 3, 0]], "cursor": (3, 0)})
    observation, reward, terminated, truncated, info = env.step(5)
    assert observation["map"].tolist() == [[2, 0, 3, 4]]
    assert observation["cursor"].tolist() == [0, 0]
    assert (reward, terminated, truncated) == (3 + 3, False, False)
    assert info["metrics"]["playable"] is True


def test_start_maps_and_cursors_follow_their_distributions():
    observations, _ = engine(4000).reset(seed=0)
    shares = np.bincount(observations["map"].ravel()) / observations["map"].size
    assert shares == pytest.approx([0.58, 0.3, *[0.02] * 6], abs=0.004)
    cells = np.bincount(observations["cursor"] @ [1, 11], minlength=77)
    assert len(cells) == 77
    assert cells.min() > 25


def test_binary_draws_a_density_for_each_map_unless_told_not_to():
    drawn = engine(2000, "binary").reset(seed=0)[0]["map"].mean(axis=(1, 2))
    assert np.quantile(drawn, [0.1, 0.5, 0.9]) == pytest.approx([0.1, 0.5, 0.9], abs=0.04)
    fixed = engine(200, "binary", parameters={"random_probs": False}, probabilities={"solid": 2.0})
    assert fixed.reset(seed=0)[0]["map"].mean() == pytest.approx(0.8, abs=0.01)


def test_start_maps_do_not_depend_on_how_earlier_episodes_were_played():
    idle, busy = engine(4), engine(4)
    idle.reset(seed=3)
    first = busy.reset(seed=3)[0]["map"]
    busy.step(np.array([1, 2, 3, 4]))
    second = busy.reset()[0]["map"]
    assert np.array_equal(idle.reset()[0]["map"], second)
    assert not np.array_equal(first, second)


def test_without_random_start_a_slot_reuses_its_first_map():
    env = engine(2, random_start=False)
    first = env.reset(seed=0)[0]["map"]
    env.step(np.array([3, 3]))
    assert np.array_equal(env.reset()[0]["map"], first)


def test_neighbouring_seeds_share_no_start_map():
    maps = [level.tobytes() for seed in (0, 1) for level in engine(64).reset(seed=seed)[0]["map"]]
    assert len(set(maps)) == 128


@pytest.mark.parametrize("terminal", [False, True])
def test_the_iteration_limit_truncates_unless_timeouts_terminate(terminal):
    env = engine(width=2, height=2, timeouts_terminate=terminal)
    env.reset(seed=0)
    ends = [tuple(np.concatenate(env.step(np.array([0]))[2:4])) for _ in range(4)]
    assert ends == [(False, False)] * 3 + [(terminal, not terminal)]


def test_weights_and_parameters_change_rewards_and_success():
    options = {"weights": {"Door": 10}, "parameters": {"target_path": 3, "target_enemy_dist": 0}}
    env = engine(width=4, height=1, change_percentage=1.0, **options)
    env.reset(options={"map": [[[2, 0, 3, 0]]], "cursor": [(3, 0)]})
    _, rewards, terminated, _, _ = env.step(np.array([5]))
    assert (rewards[0], terminated[0]) == (10 + 3, True)


@pytest.mark.parametrize("actions", [[9], [-1], [1.5], [1, 1]])
def test_actions_outside_the_space_are_refused(actions):
    with pytest.raises(UserError, match="Discrete"):
        engine().step(np.array(actions))


@pytest.mark.parametrize(
    "options", [{"cursor": [(11, 0)]}, {"map": np.zeros((1, 11, 7))}, {"map": np.full((1, 7, 11), 8)}]
)
def test_reset_options_outside_the_map_are_refused(options):
    with pytest.raises(UserError, match=next(iter(options))):
        engine().reset(options=options)


@pytest.mark.slow
@pytest.mark.parametrize("problem", problems.NAMES)
def test_every_tile_looks_different(problem):
    env = engine(problem=problem, representation="wide", width=4, height=4)
    pictures = set()
    for tile in range(len(env.rules.tiles)):
        env.reset(options={"map": np.full((1, 4, 4), tile)})
        pictures.add(env.render_slot(0).tobytes())
    assert len(pictures) == len(env.rules.tiles)


@pytest.mark.parametrize("vec", ["batched", "dummy"])
def test_a_callback_changes_the_games_budget_and_limit(vec):
    game = ("env.width=4", "env.height=2", "wrappers=[budget_mix]", f"vec={vec}", "vec.n_envs=2")
    with envs_of(*game) as envs:
        envs.set_attr("max_changes", 5)
        envs.set_attr("steps_per_cell", 1)
        assert envs.reset()["changes_left"].ravel().tolist() == [5, 8]
        assert envs.get_attr("max_iterations") == [8, 8]
        assert [envs.step(np.zeros(2, int))[2].all() for _ in range(8)] == [False] * 7 + [True]


def test_a_resting_slot_never_ends_until_it_is_reset_without_that_option():
    batch = engine(2)

    def ends(options):
        batch.reset(seed=0, options=options)
        steps = [batch.step(np.full(2, 1 + step % 2)) for step in range(60)]
        return np.any([terminated | truncated for _, _, terminated, truncated, _ in steps], axis=0).tolist()

    assert ends({"resting": np.array([True, False])}) == [False, True]
    assert ends(None) == [True, True]
