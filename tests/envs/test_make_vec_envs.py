from contextlib import closing
from copy import deepcopy

import numpy as np
import psutil
import pytest
from gymnasium.wrappers import TimeLimit
from stable_baselines3.common.vec_env import VecEnv

from research import UserError, load_config, make_vec_envs
from research.core.errors import RunError
from research.wrappers.max_step import MaxStep
from research.wrappers.pcgrl.crop import Crop
from tests.harness import USER_CONF, envs_of, is_gone


def make(*overrides):
    return closing(make_vec_envs(load_config(*overrides, config_dir=USER_CONF)))


def trajectory(*overrides):
    with make("vec.n_envs=3", *overrides) as envs:
        steps = [envs.reset()]
        for actions in np.random.default_rng(0).integers(envs.action_space.n, size=(120, 3)):
            observations, rewards, dones, infos = envs.step(actions)
            keys = ("terminal_observation", "TimeLimit.truncated", "episode", "is_success")
            steps.append((observations, rewards, dones, [[info.get(key) for key in keys] for info in infos]))
        assert sum(step[2].sum() for step in steps[1:]) >= 6
        return steps


@pytest.mark.slow
@pytest.mark.parametrize(
    "overrides",
    [
        ("+experiment=zelda_narrow_paper",),
        ("+experiment=binary_wide_paper", "env.width=6", "env.height=5"),
        ("env.representation=turtle", "wrappers=[crop,max_step]", "wrappers.max_step.steps=17"),
        (
            "env.problem=sokoban_ctrl",
            "wrappers=[crop,one_hot,conditional_reward,alp_gmm,elite_bootstrap]",
            "wrappers.conditional_reward.controls=[crate]",
            "wrappers.alp_gmm.refit_every=30",
            "wrappers.alp_gmm.refit_steps=0",
            "wrappers.elite_bootstrap.ordinary=4",
            "wrappers.elite_bootstrap.elite=2",
        ),
        ("+experiment=zelda_control", "wrappers.max_step.steps=17"),
    ],
)
def test_one_seed_gives_the_same_trajectories_under_every_vec(overrides):
    batched = trajectory(*overrides, "vec=batched")
    np.testing.assert_equal(trajectory(*overrides, "vec=dummy"), batched)
    np.testing.assert_equal(trajectory(*overrides, "vec=subproc"), batched)
    assert not np.array_equal(
        [s[1] for s in trajectory(*overrides, "seed=1")[1:]], [s[1] for s in batched[1:]]
    )


@pytest.mark.parametrize(
    ("experiment", "shape"),
    [
        ("binary_narrow_paper", (28, 28, 1)),
        ("zelda_narrow_paper", (22, 22, 8)),
        ("binary_wide_paper", (14, 14, 1)),
    ],
)
def test_the_paper_presets_give_the_published_observation(experiment, shape):
    with make(f"+experiment={experiment}", "vec.n_envs=2") as envs:
        assert isinstance(envs, VecEnv)
        assert envs.observation_space.shape == shape
        assert envs.reset()[0] in envs.observation_space


@pytest.mark.parametrize("truncates", [False, True])
def test_an_episode_ends_with_its_true_last_observation(truncates):
    with make("env=counter", "vec.n_envs=2", f"env.truncates={truncates}", "wrappers=[bonus]") as envs:
        envs.set_options([{"length": 2}, {"length": 9}])
        envs.reset()
        first_rewards = envs.step(np.zeros(2, int))[1]
        observations, rewards, dones, (ended, going) = envs.step(np.zeros(2, int))
    assert dones.tolist() == [True, False]
    assert observations[:, 0].tolist() == [0, 2]
    assert ended["terminal_observation"][0] == 2
    assert ended["TimeLimit.truncated"] is truncates
    # The wrapper's bonus of 10 a step is for the learner alone.
    assert ended["episode"] == {"r": first_rewards[0] + rewards[0] - 20, "l": 2, "total": 2}
    assert going == {"note": "step 2", "metrics": {"total": 2}}


@pytest.mark.parametrize("wrappers", ["[]", "[crop,one_hot]", "[level_features,normalize,frame_stack]"])
def test_what_a_step_returned_is_never_changed_later(wrappers):
    with make("env.problem=zelda", "vec.n_envs=4", f"wrappers={wrappers}") as envs:
        results, copies = [envs.reset()], []
        for _ in range(60):
            copies.append(deepcopy(results[-1]))
            results.append(envs.step(np.full(4, 3)))
    np.testing.assert_equal(results[:-1], copies)


def test_what_a_caller_writes_into_infos_does_not_come_back():
    with make("vec.n_envs=2") as envs:
        envs.reset()
        infos = envs.step(np.zeros(2, int))[3]
        infos[0]["mine"] = 1
        assert "mine" not in infos[1]
        assert not any("mine" in info for info in envs.step(np.zeros(2, int))[3])


def test_seed_takes_effect_at_the_next_reset_only():
    with make("vec.n_envs=2") as envs:
        first = envs.reset()
        assert not np.array_equal(envs.reset(), first)
        assert len(set(envs.seed(0))) == 2
        assert np.array_equal(envs.reset(), first)


@pytest.mark.slow
@pytest.mark.parametrize("vec", ["dummy", "subproc"])
def test_attributes_and_methods_reach_single_environments(vec):
    with make("env=counter", f"vec={vec}", "vec.n_envs=3") as envs:
        envs.set_attr("length", 8, indices=1)
        assert envs.get_attr("length") == [5, 8, 5]
        assert envs.env_method("doubled", 10, indices=[1, 2]) == [28, 25]
        assert not envs.has_attr("missing")
        assert envs.env_is_wrapped(TimeLimit) == [False] * 3
        assert envs.reset().shape == (3, 2)


def test_attributes_and_methods_reach_a_batch_and_its_wrappers():
    with make("vec.n_envs=2", "wrappers=[crop,max_step]") as envs:
        envs.reset()
        envs.set_attr("changes", 7, indices=[1])
        assert envs.get_attr("changes") == [0, 7]
        assert envs.get_attr("max_changes", 0) == [39]
        assert envs.env_method("render", indices=1)[0].shape == (512, 512, 3)
        assert envs.env_is_wrapped(Crop) == envs.env_is_wrapped(MaxStep) == [True, True]
        with pytest.raises(ValueError, match="shared by all slots"):
            envs.set_attr("max_step", 1, indices=0)
        envs.set_attr("max_step", 1)
        assert envs.step(np.zeros(2, int))[2].all()


def test_any_gymnasium_id_works():
    with make("env=gymnasium", "env.id=Blackjack-v1", "env.kwargs.natural=true") as envs:
        assert envs.reset().shape == (8, 45)
        assert envs.get_attr("natural", 0) == [True]
    with make("env=gymnasium") as envs:
        assert envs.env_is_wrapped(TimeLimit, 0) == [True]


@pytest.mark.slow
@pytest.mark.parametrize(("fault", "cause"), [("die", "died"), ("hang", "vec.timeout")])
def test_a_faulty_worker_gives_an_error_and_leaves_no_process(fault, cause):
    with make("env=counter", "vec=subproc", "vec.n_envs=2", f"env.fault={fault}", "env.fault_at=1") as envs:
        envs.reset()
        workers = [psutil.Process(info["pid"]) for info in envs.reset_infos]
        envs.stack.unwrapped._envs._timeout = 1  # Starting may take longer than a hang should.
        with pytest.raises(RunError, match=cause):
            envs.step(np.zeros(2, int))
    assert all(map(is_gone, workers))


def test_a_batch_that_cannot_fit_is_refused():
    with pytest.raises(UserError, match=r"Lower vec\.n_envs"):
        make("env.problem=zelda", "wrappers.crop.size=512", "vec.n_envs=200000")


@pytest.mark.parametrize("vec", ["batched", "dummy"])
def test_the_last_info_of_an_episode_holds_the_finished_level(vec):
    small = (
        "env.problem=binary",
        "env.representation=wide",
        "env.width=3",
        "env.height=2",
        "wrappers=[one_hot]",
    )
    with envs_of(*small, f"vec={vec}", "vec.n_envs=2") as envs:
        expected = envs.reset()[..., 0].astype(int)
        expected[:, 0, 0] ^= 1
        # The budget is one change, so writing the other tile into the first cell ends the episode.
        _, _, dones, infos = envs.step(expected[:, 0, 0])
        envs.step(np.array([3, 3]))
        assert dones.all()
        assert [info["map"].tolist() for info in infos] == expected.tolist()
