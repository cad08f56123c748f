import numpy as np
import pytest

from research.envs.adapter import Sb3Adapter
from research.envs.stack import evaluation_stack
from research.runs.migration import upgraded_config
from research.wrappers.pcgrl.elite_bootstrap import ELITE, ORDINARY
from tests.harness import config, stack

CONTROLS = "wrappers.conditional_reward.controls=[path-length]"
CORRIDOR = (
    "env.problem=zelda_ctrl",
    "env.width=9",
    "env.height=1",
    "env.change_percentage=1",
    "vec.n_envs=1",
)
# One player, key and door, and two enemies of which the nearest is 5 moves away. The path is 9 moves long.
ALL_BUT_ONE_ENEMY = [[4, 2, 0, 0, 0, 3, 5, 0, 0]]
PLACE_ENEMY = np.array([6])


def corridor(*overrides):
    env = stack(*CORRIDOR, "wrappers=[conditional_reward]", CONTROLS, *overrides)
    observations, _ = env.reset(
        options={"map": [ALL_BUT_ONE_ENEMY], "cursor": [(8, 0)], "path-length": [9.6]}
    )
    return env, observations


@pytest.mark.parametrize("inverted", [False, True])
def test_meeting_every_target_ends_the_episode_unless_ranges_are_inverted(inverted):
    env, _ = corridor(f"wrappers.conditional_reward.inverted_ranges={inverted}")
    _, rewards, terminated, _, info = env.step(PLACE_ENEMY)
    assert (rewards[0], terminated[0], info["metrics"]["success"][0]) == (
        pytest.approx(1),
        not inverted,
        True,
    )
    assert info["metrics"]["path-length-error"][0] == pytest.approx(0.6)


@pytest.mark.parametrize(("tolerance", "reached"), [(1, False), (2, True)])
def test_a_tolerance_widens_a_single_target(tolerance, reached):
    env, _ = corridor(f"+wrappers.conditional_reward.tolerance.Path-Length={tolerance}")
    env.reset(options={"map": [ALL_BUT_ONE_ENEMY], "cursor": [(8, 0)], "path-length": [7]})
    assert env.step(PLACE_ENEMY)[2][0] == reached


@pytest.mark.parametrize("loss", [0, 3])
def test_with_a_loss_for_it_an_unplayable_level_reaches_no_target(loss):
    """A door that cannot be reached takes 1 off the path, which may then be just right."""
    env, _ = corridor(f"wrappers.conditional_reward.unplayable_loss={loss}")
    env.reset(options={"map": [[[4, 1, 2, 0, 0, 3, 0, 5, 0]]], "cursor": [(8, 0)], "path-length": [2]})
    _, _, terminated, _, info = env.step(PLACE_ENEMY)
    assert (terminated[0], info["metrics"]["loss"][0]) == (not loss, loss)


@pytest.mark.slow
def test_a_presets_threshold_does_not_rule_out_a_small_map():
    env = stack("+experiment=binary_varied", "env.width=4", "env.height=4", "vec.n_envs=1")
    assert (
        env.reset(options={"map": np.zeros((1, 4, 4)), "pins": np.zeros((1, 4, 4))})[1]["metrics"]["loss"]
        == 24
    )


def test_the_problems_own_success_can_be_kept():
    maze = ("env.width=3", "env.height=1", "+env.parameters.target_path=1", "env.change_percentage=1")
    env = stack(
        *maze, "vec.n_envs=1", "wrappers=[conditional_reward]", "wrappers.conditional_reward.success=problem"
    )
    env.reset(options={"map": [[[0, 1, 1]]], "cursor": [(1, 0)]})
    _, _, terminated, _, info = env.step(np.array([1]))
    assert terminated[0]
    assert info["metrics"]["success"][0]
    assert info["metrics"]["closeness"][0] == 1 / (1 + info["metrics"]["loss"][0]) < 1


def test_the_view_shows_present_values():
    env, observations = corridor("wrappers.conditional_reward.show=values")
    assert observations["controls"][0] == pytest.approx([9.6 / 9, 9 / 9])
    env.reset(options={"map": [ALL_BUT_ONE_ENEMY], "cursor": [(5, 0)]})
    assert env.step(np.array([1]))[0]["controls"][0] == pytest.approx([9.6 / 9, 0])


def test_static_targets_and_weights_are_config():
    env, _ = corridor("wrappers.conditional_reward.targets.enemies=[4,6]", "env.weights.enemies=10")
    _, rewards, terminated, _, info = env.step(PLACE_ENEMY)
    assert (rewards[0], terminated[0], info["metrics"]["loss"][0]) == (
        pytest.approx(10),
        False,
        pytest.approx(20.6),
    )


@pytest.mark.slow
@pytest.mark.parametrize("vec", ["batched", "dummy"])
def test_a_plain_problems_own_success_no_longer_ends_episodes(vec):
    env = stack(
        "env.problem=smb", "env.width=20", f"vec={vec}", "vec.n_envs=2", "wrappers=[conditional_reward]"
    )
    env.reset(options={"map": np.zeros((2, 14, 20)) + (np.arange(14) >= 12)[:, None]})
    for _ in range(2):
        _, _, terminated, _, info = env.step(np.zeros(2, int))
    assert info["metrics"]["playable"].all()
    assert not terminated.any()


UNIFORM = ("env.problem=binary_ctrl", "wrappers=[conditional_reward,uniform_targets]", CONTROLS)


def targets(env, seed):
    env.reset(seed=seed)
    return env.step(np.zeros(env.num_envs, int))[4]["metrics"]["path-length-target"]


def test_uniform_targets_fill_the_bounds_or_the_given_box():
    drawn = targets(stack(*UNIFORM, "vec.n_envs=2000"), seed=0)
    assert np.quantile(drawn, [0, 0.25, 0.5, 1]) == pytest.approx([0, 34, 68, 136], abs=4)
    assert (drawn % 1).all()
    options = (
        "wrappers.uniform_targets.box.path-length=[10,12]",
        "wrappers.uniform_targets.whole_numbers=true",
    )
    assert set(targets(stack(*UNIFORM, *options), seed=0)) == {10, 11, 12}


def test_redrawing_a_target_in_mid_episode_pays_nothing():
    env = stack(*UNIFORM, "wrappers.uniform_targets.redraw_chance=0.5")
    first = targets(env, seed=0)
    _, rewards, _, _, info = env.step(np.zeros(64, int))
    assert 16 < (info["metrics"]["path-length-target"] != first).sum() < 48
    assert not rewards.any()


def test_evaluation_drops_teacher_and_pool_so_that_runs_meet_the_same_episodes():
    taught = "wrappers=[conditional_reward,alp_gmm,elite_bootstrap]"
    plain, other = (evaluation_stack(config(*UNIFORM, *extra), 8, {}) for extra in ((), (taught, "seed=4")))
    assert np.array_equal(targets(plain, seed=1), targets(other, seed=1))
    assert np.array_equal(plain.reset()[0]["map"], other.reset()[0]["map"])


def test_the_teacher_drives_any_environment_through_reset_options():
    options = ("wrappers.alp_gmm.box.length=[2,6]", "wrappers.alp_gmm.whole_numbers=true")
    monitor = stack("env=counter", "wrappers=[alp_gmm]", *options, "wrappers.alp_gmm.refit_steps=0")
    envs, lengths = Sb3Adapter(monitor), []
    envs.seed(0)
    envs.reset()
    while len(lengths) < 300:
        lengths += [info["episode"]["l"] for info in envs.step(np.zeros(8, int))[3] if "episode" in info]
    assert monitor.env.teacher.log[:, 1].tolist() == lengths
    assert set(lengths) == {2, 3, 4, 5, 6}
    assert monitor.env.teacher.mixture is not None


def pool(*overrides):
    sizes = ("wrappers.elite_bootstrap.ordinary=2", "wrappers.elite_bootstrap.elite=1")
    env = stack(
        "env.width=4",
        "env.height=1",
        "env.representation=wide",
        "wrappers=[elite_bootstrap]",
        *sizes,
        *overrides,
    )
    return env, env.env.pools


def test_starts_come_in_thirds_from_fresh_maps_and_the_two_pools():
    env = stack("env.problem=zelda", "vec.n_envs=1500", "wrappers=[elite_bootstrap]")
    first = env.reset(seed=0)[0]["map"]
    pools = env.env.pools
    assert np.array_equal(pools[ORDINARY]["map"], first[:100])
    pools[ELITE]["map"] = 0
    starts = env.reset()[0]["map"]
    ordinary = {level.tobytes() for level in first[:100]}
    shares = np.mean([(level.tobytes() in ordinary, not level.any()) for level in starts], axis=0)
    assert shares == pytest.approx([1 / 3, 1 / 3], abs=0.04)


def test_a_fruitful_episode_becomes_elite_and_a_lesser_one_improves_its_ordinary_map():
    env, pools = pool("vec.n_envs=2")
    env.reset(seed=0, options={"map": [[[0, 1, 0, 0]], [[0, 0, 1, 1]]]})
    _, rewards, terminated, _, _ = env.step(np.array([2, 4]))
    assert (rewards.tolist(), terminated.all()) == ([7, 1], True)
    assert (pools[ELITE]["map"].tolist(), pools[ELITE]["yield"].tolist()) == ([[[0, 0, 0, 0]]], [7])
    assert (pools[ORDINARY]["map"][1].tolist(), pools[ORDINARY]["age"][1]) == ([[0, 0, 0, 1]], 1)


def test_a_map_that_keeps_failing_is_dropped():
    env, pools = pool("vec.n_envs=2", "wrappers.elite_bootstrap.patience=3")
    env.reset(seed=0, options={"map": np.zeros((2, 1, 4))})
    most_tries = 0
    while pools[ORDINARY]["used"].all():
        assert most_tries <= 3
        env.reset()
        env.step(np.array([3, 3]))
        most_tries = pools[ORDINARY]["tries"].max()
    assert most_tries == 4


@pytest.mark.parametrize("teacher", ["uniform_targets", "alp_gmm"])
@pytest.mark.parametrize("unseen", [False, True])
def test_a_box_draws_no_target_that_the_policy_cannot_see_unless_of_format_1(teacher, unseen, capsys):
    box = (f"wrappers.{teacher}.box.path-length=[9,9]", f"wrappers.{teacher}.box.Nearest-Enemy=[1,1]")
    wrappers = (f"wrappers=[conditional_reward,{teacher}]", f"+wrappers.{teacher}.format_1={unseen}")
    env = stack(*CORRIDOR, *wrappers, CONTROLS, *box)
    _, info = env.reset(options={"map": [[[4, 2, 0, 0, 0, 3, 5, 0, 5]]]})
    assert info["metrics"]["loss"][0] == (4 if unseen else 0)
    assert ("box.nearest-enemy is left out" in capsys.readouterr().err) != unseen


def test_a_run_of_format_1_keeps_its_unseen_targets():
    values = config("+experiment=zelda_control").values
    for controls, unseen in ((["path-length"], True), (["Path-Length", "nearest-enemy"], False)):
        values["wrappers"]["conditional_reward"]["controls"] = controls
        values["wrappers"]["uniform_targets"].pop("format_1", None)
        assert upgraded_config(values, 1)["wrappers"]["uniform_targets"].get("format_1", False) is unseen
