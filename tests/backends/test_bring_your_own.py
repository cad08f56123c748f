import numpy as np
import pytest

from research import UserError
from tests.harness import USER_CONF, command, envs_of, episode, refusal, rows, train, transitions

OWN = ("--config-dir", USER_CONF)
RELAY = ("env=pettingzoo", "env._target_=sims.Relay", "vec.n_envs=1")
SHORT = ("algo.n_steps=10", "algo.batch_size=16", "train.steps=100", "train.log_every=1")
BATCHES = {
    "sb3": ("env._target_=sims.sb3_batch",),
    **{
        mode: ("env._target_=sims.gymnasium_batch", f"+env.mode={mode}")
        for mode in ("NextStep", "SameStep", "Disabled")
    },
}


@pytest.mark.parametrize("batch", BATCHES)
@pytest.mark.parametrize("end", ["terminated", "truncated"])
def test_a_users_batch_gives_its_true_transitions(batch, end):
    counter = ("+env.length=3", f"+env.truncates={end == 'truncated'}")
    with envs_of("env=vecenv", *BATCHES[batch], "vec.n_envs=2", *counter) as envs:
        assert [found[:6] for found in transitions(envs, 8)] == [episode(3, end) * 2] * 2


@pytest.mark.slow
@pytest.mark.parametrize("batch", BATCHES)
def test_a_users_batch_keeps_its_masks(tmp_path, batch):
    strict = ("env=vecenv", *BATCHES[batch], "+env.strict=info", "vec.n_envs=2", "algo=maskable_ppo")
    run = train(tmp_path / "run", *OWN, *strict, *SHORT, "eval.final_episodes=5")
    assert run.read_summary()["scores"]["length"]["mean"] == 5
    assert rows(run)[-1]["rollout/total"] > 0


def test_an_sb3_batch_answers_for_its_attributes_and_masks():
    with envs_of("env=vecenv", *BATCHES["sb3"], "+env.strict=method", "vec.n_envs=2") as envs:
        cues = envs.reset()[:, 1]
        envs.set_attr("length", 9, indices=[1])
        assert envs.env_method("doubled", 1) == [7, 11]
        assert np.argmin(envs.env_method("action_masks"), axis=1).tolist() == cues.tolist()


def test_an_end_without_its_last_observation_terminates_and_is_mentioned_once(capsys):
    with envs_of("env=vecenv", "env._target_=sims.HandWritten", "+env.fault=no_last", "vec.n_envs=1") as envs:
        assert transitions(envs, 6)[0] == [(0, 1, None), (1, 2, None), (2, 2, "terminated")] * 2
    assert capsys.readouterr().err.count("terminal_observation") == 1


def test_a_slot_that_is_cut_off_waits_for_a_real_restart():
    limit = ("wrappers=[max_step]", "wrappers.max_step.steps=4")
    with envs_of("env=vecenv", "env._target_=sims.HandWritten", "vec.n_envs=3", *limit) as envs:
        short, _, long = transitions(envs, 20)
    assert long[:12] == episode(4, "truncated") * 3
    assert short[:12] == episode(3, "truncated") * 4


@pytest.mark.slow
def test_without_a_second_instance_the_best_goes_by_training_episodes(tmp_path):
    alone = ("env=vecenv", *BATCHES["sb3"], "vec.n_envs=2", "env.second_instance=false", "eval.every=20")
    run = train(tmp_path / "run", *OWN, *alone, *SHORT, "eval.final_episodes=5")
    best = run.read_summary()["best"]
    assert (best["episodes"], best["mean"]) == (
        "training",
        max(row["rollout/ep_rew_mean"] for row in rows(run)),
    )
    assert not any(name.startswith("eval/") for row in rows(run) for name in row)


@pytest.mark.slow
@pytest.mark.parametrize("vec", ["dummy", "subproc"])
def test_an_agent_that_finishes_early_makes_no_false_transitions(vec):
    with envs_of(*RELAY, f"vec={vec}") as envs:
        assert transitions(envs, 10) == [episode(2, "terminated") * 2, episode(5, "truncated") * 2]


@pytest.mark.slow
def test_idle_slots_enter_no_step_count_or_normaliser(tmp_path):
    run = train(tmp_path / "run", *OWN, *RELAY, *SHORT, "train.steps=28", "wrappers=[normalize]")
    assert [row["step"] for row in rows(run)] == [14, 28]
    assert rows(run)[-1]["rollout/ep_len_mean"] == 3.5
    state = run.checkpoints.load_latest(["wrappers"])["wrappers"]["normalize"]
    first_observations = 2 * 5
    assert state["moments"][""]["count"] == pytest.approx(28 + first_observations, abs=1e-3)
    assert state["return_moments"]["count"] == pytest.approx(28, abs=1e-3)


@pytest.mark.slow
def test_pettingzoo_masks_reach_training_and_evaluation(tmp_path):
    run = train(tmp_path / "run", *OWN, *RELAY, "+env.masked=true", "algo=maskable_ppo", *SHORT)
    command("evaluate", f"run={run.path}", "episodes=6", f"out={tmp_path / 'scores.json'}")
    assert rows(run)[-1]["rollout/ep_rew_mean"] == 3.5


def test_the_agents_of_one_game_share_a_task():
    teacher = (
        "wrappers=[alp_gmm]",
        "wrappers.alp_gmm.box.first_step=[0,1]",
        "wrappers.alp_gmm.whole_numbers=true",
        "vec.n_envs=16",
    )
    with envs_of(*RELAY, *teacher) as envs:
        clocks = envs.reset()[:, 0]
        assert (clocks[::2] == clocks[1::2]).all()
        assert set(clocks) == {0, 1}
        assert envs.stack.env.get_state()["episodes"][0].ravel().tolist() == clocks.tolist()


@pytest.mark.slow
@pytest.mark.parametrize(
    ("overrides", "words"),
    [
        ((*RELAY, "algo=recurrent_ppo"), "idle"),
        ((*RELAY, "+env.uneven=true"), "env.train to one of: early, late"),
        ((*RELAY, "vec=batched"), "vec=dummy"),
        ((*RELAY, "+env.masked=true"), "maskable_ppo"),
        ((*RELAY, "versus.opponents=random", "versus.team_size=2"), "teams of 2"),
        (("env=pettingzoo", "env._target_=toys.Counter"), "ParallelEnv"),
        (("env=vecenv", "env._target_=toys.Counter"), "VecEnv"),
        (("env=vecenv",), "env._target_"),
        (("env=vecenv", *BATCHES["sb3"], "vec=dummy"), "vec=batched"),
        (("env=vecenv", *BATCHES["sb3"], "+env.strict=method"), "maskable_ppo"),
        (("env=gym_pcgrl", "env.package=absent"), "gym==0.23.1"),
    ],
)
def test_what_cannot_work_is_refused(capsys, overrides, words):
    assert words in refusal(capsys, "train", *OWN, "logger=none", *overrides)


def test_the_old_interfaces_one_flag_is_told_apart(old_package):
    with envs_of(*old_package, "env.crop_size=3") as envs:
        assert envs.reset()[0].argmax(axis=-1).tolist() == [[1, 0, 0], [1, 0, 0], [1, 1, 1]]
        ends = [envs.step(np.array([0, tile]))[3] for tile in (1, 2, 0, 0)]
    assert ends[1][1]["TimeLimit.truncated"] is False
    assert (ends[3][0]["TimeLimit.truncated"], ends[3][0]["episode"]["iterations"]) == (True, 4)


def test_a_flat_wide_action_names_row_column_and_tile(old_package):
    with envs_of(*old_package, "env.representation=wide") as envs:
        envs.reset()
        assert envs.step(np.array([(1 * 5 + 3) * 3 + 2, 0]))[0][0].argmax(axis=-1)[1].tolist() == [
            0,
            0,
            0,
            2,
            0,
        ]
    with pytest.raises(UserError, match="Did you mean maze-wide-v0"):
        envs_of(*old_package, "env.representation=wid")
