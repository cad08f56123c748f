"""The backend and the PettingZoo views against the stand-in player."""

from contextlib import closing
from uuid import uuid4

import numpy as np
import pytest
from pettingzoo.test import api_test, parallel_api_test

from research.backends.shared.opponents import RandomPlayer
from research.unity import UnityAECEnv, UnityParallelEnv
from tests.harness import (
    closed_log,
    command,
    envs_of,
    failure,
    refusal,
    rows,
    steps_of,
    train,
    training_arguments,
    transitions,
)
from tests.stand_ins import executable

AWKWARD = ("--period=3", "--stagger", "--respawn")
SHORT = ("algo.n_steps=16", "algo.batch_size=16", "algo.n_epochs=1", "train.steps=128", "train.log_every=1")
LEARN = (
    "algo.learning_rate=0.004",
    "algo.ent_coef=0.03",
    "algo.gamma=0.3",
    "algo.n_steps=32",
    "algo.batch_size=64",
    "wrappers=[normalize]",
)
pytestmark = [pytest.mark.slow, pytest.mark.usefixtures("no_game_left")]


@pytest.fixture
def game(tmp_path):
    return lambda *arguments: (
        "env=unity",
        f"env.executable={executable(tmp_path, 'unity_player', *arguments)}",
    )


@pytest.mark.parametrize("arguments", [(), ("--period=3",), AWKWARD, ("--respawn",)])
def test_each_transition_pairs_an_agents_own_observation_action_reward_and_successor(game, arguments):
    with envs_of(*game(*arguments)) as envs:
        slots, ends, count = np.arange(envs.num_envs), set(), 0
        player, before, reads = RandomPlayer(envs.action_space, 0), envs.reset(), np.ones(4, bool)
        chosen = np.zeros(4, int)
        for _ in range(300):
            actions = player(None, None, slots, slots)
            chosen[reads] = actions[reads]
            after, rewards, dones, infos = envs.step(actions)
            for slot, info in enumerate(infos):
                if info.get("active", True):
                    decisions, cue, _, number = before[slot]
                    successor = info.get("terminal_observation", after[slot])
                    assert successor[[0, 2, 3]].tolist() == [decisions + 1, chosen[slot], number]
                    assert rewards[slot] == (chosen[slot] == cue) + 0.25
                    count += 1
                    ends.add(info.get("TimeLimit.truncated"))
                reads[slot] = dones[slot] or info.get("active", True)
            before = after
    assert count > 150
    assert ends == {None, True, False}


@pytest.mark.parametrize(
    ("arguments", "algorithm"),
    [
        ((*AWKWARD, "--agents=12"), "ppo"),
        (("--actions=hybrid", "--masks", "--agents=8"), "ppo"),
        (("--actions=branches", "--masks", "--agents=8"), "maskable_ppo"),
    ],
)
def test_ppo_learns_to_follow_the_cue(game, tmp_path, arguments, algorithm):
    evaluation = ("eval.final_episodes=30", "eval.deterministic=true", "env.group_rewards=false")
    run = train(
        tmp_path / "run", *game(*arguments), f"algo={algorithm}", *LEARN, "train.steps=2500", *evaluation
    )
    scores = run.read_summary()["scores"]
    assert scores["return"]["mean"] / scores["length"]["mean"] > 0.9
    assert 0 <= rows(run)[-1]["game/Game/Misses"] < rows(run)[0]["game/Game/Misses"]


@pytest.mark.parametrize("order", ["channels_first", "channels_last"])
def test_pictures_arrive_as_bytes_with_their_channels_last(game, order):
    with envs_of(*game(f"--sensors={order}"), "env.window=true") as envs:
        seen = envs.reset()
    assert (seen["obs_1"].shape, seen["obs_1"].dtype, seen["obs_2"].shape) == (
        (4, 8, 10, 3),
        np.uint8,
        (4, 2, 2),
    )
    assert (seen["obs_1"][:, 1, 9] == 255 * np.eye(3)[seen["obs_0"][:, 1].astype(int)]).all()


def test_masks_need_an_algorithm_that_uses_them(game, capsys):
    assert "maskable_ppo" in failure(capsys, "train", *game("--masks"), "logger=none")


def test_other_behaviours_are_played_by_the_same_policy_a_saved_one_or_a_default(game, tmp_path, capsys):
    two = (*game("--rivals=60", "--masks"), "algo=maskable_ppo", *SHORT)
    assert "Rival?team=1, Runner?team=0" in refusal(capsys, "train", *two, "env.survey_steps=70")
    late = failure(capsys, "train", *training_arguments(tmp_path / "late", *two, "env.train=runner"))
    assert "Rival?team=1 came after the survey" in late
    first = train(tmp_path / "default", *two, "env.train=runner", "+env.others.Rival=default")
    for index, player in enumerate(("current", first.path)):
        run = train(
            tmp_path / str(index),
            *two,
            "env.train=Runner?team=0",
            f"env.others.Rival={player}",
            "eval.final_episodes=4",
        )
        assert run.read_summary()["status"] == "finished"
    versus = train(tmp_path / "versus", *two, "env.train=Rival", "versus.opponents=pool")
    assert "rollout/win" in rows(versus)[-1]


def test_agents_beyond_the_slots_stop_the_run_until_there_are_enough(game, tmp_path, capsys):
    overrides = (*game("--period=4", "--stagger"), *SHORT, "wrappers=[normalize]", "env.survey_steps=0")
    assert "env.max_agents" in failure(capsys, "train", *training_arguments(tmp_path / "run", *overrides))
    command("train", f"resume={tmp_path / 'run'}", "env.max_agents=4")
    assert steps_of(tmp_path / "run") >= 128


def test_instances_may_hold_different_numbers_of_agents(game):
    with envs_of(*game("--crowd"), "env.instances=2", "env.survey_steps=1", "env.max_agents=16") as envs:
        links = [instance.link for instance in envs.stack.unwrapped.game.instances]
        assert len({link._behaviours["Runner?team=0"].most_agents for link in links}) == 2
        found = transitions(envs, 2)
    assert found[0] == found[len(found) // 2] == [(0, 1, None), (1, 2, None)]


def test_a_camera_needs_a_window(game, capsys):
    assert "env.window=true" in refusal(capsys, "train", *game("--sensors=channels_last"))


def lengths_of_timeouts(envs, steps):
    """Plays perfectly. Returns the length of each episode, and the slot that played it."""
    seen, found = envs.reset(), []
    for _ in range(steps):
        seen, _, _, infos = envs.step(seen[:, 1].astype(int))
        found += [(slot, info["episode"]["l"]) for slot, info in enumerate(infos) if "episode" in info]
    return found


def test_settings_and_parameters_reach_the_game(game):
    with envs_of(*game(), "env.parameters.length=7", "env.time_scale=50", "env.num_areas=6") as envs:
        assert {length for _, length in lengths_of_timeouts(envs, 30)} == {7}
        log = closed_log(envs)
    assert "time scale 50.0" in log
    assert "6 training areas" in log
    assert "-batchmode -nographics --mlagents-port" in log
    with envs_of(*game(), "env.parameters.length={uniform:[1,4]}") as envs:
        assert {length for _, length in lengths_of_timeouts(envs, 60)} == {2, 3, 4}


def test_the_teacher_is_told_of_the_task_that_was_really_played(game):
    teacher = (
        "wrappers=[alp_gmm]",
        "wrappers.alp_gmm.box.length=[2,8]",
        "wrappers.alp_gmm.whole_numbers=true",
    )
    with envs_of(*game("--period=2", "--stagger"), *teacher) as envs:
        tasks = []
        envs.stack.env.teacher.report = lambda rows, scores: tasks.extend(rows[:, 0].tolist())
        played = lengths_of_timeouts(envs, 200)
    assert [length for _, length in played] == tasks
    assert ({slot for slot, _ in played}, len(set(tasks)) > 3) == ({0, 1, 2, 3}, True)


@pytest.mark.parametrize(
    ("arguments", "words"),
    [
        ("--fault=crash", "exit code 3"),
        ("--fault=stopped", "said that it is closing"),
        ("--fault=hang", "Decision Requester"),
        ("--fault=garbage", "not a Message"),
        ("--fault=oversized", "over the limit"),
        ("--fault=other_sensors", "same sensors"),
        ("--fault=nan", "NaN"),
        ("--fault=broken_png --sensors=channels_first", "damaged"),
        ("--fault=huge_png --sensors=channels_first", "3000x3000"),
    ],
)
def test_a_failing_game_ends_the_run_and_keeps_its_checkpoint(
    game, tmp_path, capsys, monkeypatch, arguments, words
):
    monkeypatch.setattr(
        "research.backends.unity.link.GRPC_OPTIONS", [("grpc.max_receive_message_length", 2**20)]
    )
    overrides = (
        *SHORT,
        "env.relaunches=0",
        "env.timeout=3",
        "env.survey_steps=0",
        "env.cameras=false",
        "train.checkpoint_seconds=1e-6",
    )
    message = failure(
        capsys,
        "train",
        *training_arguments(tmp_path / "run", *game(*arguments.split(), "--fault-at=25"), *overrides),
    )
    assert all(part in message for part in ("Unity game on port", words, "The end of its log")), message
    assert (tmp_path / "run" / "checkpoints" / "step-0000000000064.npz").exists()


def test_another_protocol_version_and_a_bad_parameter_are_refused(game, capsys):
    assert "version '2.0.0'" in refusal(capsys, "train", *game("--version=2.0.0"))
    assert "{uniform: [low, high]}" in refusal(
        capsys, "train", *game(), "env.parameters.length={unifrom:[1,2]}"
    )
    assert "seed should be a whole number" in refusal(
        capsys, "train", *game(), "env.parameters.length={uniform:[1,2],seed:0.5}"
    )


@pytest.mark.filterwarnings("ignore::UserWarning:pettingzoo.test")
@pytest.mark.parametrize(
    "arguments",
    [("--masks",), (*AWKWARD, "--rivals=4", "--actions=hybrid"), ("--actions=branches", "--rivals=0")],
)
def test_the_views_pass_pettingzoos_own_tests(tmp_path, arguments):
    path = executable(tmp_path, "unity_player", *arguments)
    with closing(UnityAECEnv(executable=path)) as env:
        api_test(env, num_cycles=50)
    # That test does not read masks from the infos.
    path = executable(tmp_path, "unity_player", *(word for word in arguments if word != "--masks"))
    with closing(UnityParallelEnv(executable=path)) as env:
        parallel_api_test(env, num_cycles=50)


def test_the_turn_based_view_asks_only_who_decides_and_loses_no_reward(tmp_path):
    path = executable(tmp_path, "unity_player", "--period=3", "--stagger", "--rivals=0")
    with closing(UnityAECEnv(executable=path, group_rewards=False)) as env:
        channel = uuid4()
        env.channels.send(channel, b"ping")
        env.reset(options={"length": 4})
        returns, turns = dict.fromkeys(env.possible_agents, 0), dict.fromkeys(env.possible_agents, 0)
        for agent in env.agent_iter():
            seen, reward, terminated, truncated, _ = env.last()
            assert (seen[0], terminated, truncated) == (turns[agent], False, turns[agent] == 4)
            returns[agent], turns[agent] = returns[agent] + reward, turns[agent] + 1
            env.step(None if truncated else int(seen[1]))
        assert list(returns.values()) == [4] * 6
        assert list(env.channels.unread) == [(channel, b"ping")]
        assert env.channels.take_statistics() == {"Game/Misses": 0}
