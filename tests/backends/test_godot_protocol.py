"""The addon's other forms and its failures, against a recording of the real addon and against a stand-in."""

import json
import socket
import struct
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress

import numpy as np
import pytest
from gymnasium import spaces

from research import UserError
from research.backends.shared.engines.link import free_port
from tests.harness import (
    closed_log,
    envs_of,
    evaluated,
    failure,
    refusal,
    rows,
    train,
    training_arguments,
    transitions,
    wait_until,
)
from tests.reference import engine_records
from tests.stand_ins import executable

SHORT = ("algo.n_steps=8", "algo.batch_size=16", "algo.n_epochs=1", "train.steps=64", "train.log_every=1")
pytestmark = [pytest.mark.slow, pytest.mark.usefixtures("no_game_left")]


@pytest.fixture
def game(tmp_path):
    return lambda *arguments: (
        "env=godot",
        f"env.executable={executable(tmp_path, 'godot_game', *arguments)}",
    )


def replay(port, recording):
    """Plays the game's part of a recording, and returns what the trainer sent."""
    connection, sent = socket.socket(), []
    wait_until(lambda: connection.connect_ex(("127.0.0.1", port)) == 0)
    with connection, connection.makefile("rwb") as stream, suppress(struct.error):
        for line in recording:
            if line["direction"] == "from_game":
                stream.write(struct.pack("<I", line["length"]) + line["payload"].encode())
                stream.flush()
            else:
                sent.append(json.loads(stream.read(struct.unpack("<I", stream.read(4))[0])))
    return sent


def test_the_recorded_session():
    recording = engine_records("godot_session")
    messages = [json.loads(line["payload"]) for line in recording]
    end = [message["type"] for message in messages].index("call")
    steps = list(zip(messages[5:end:2], messages[6:end:2], strict=True))
    # This trainer also makes two calls after a reset, which the recorded reply to a call answers.
    script = recording[:5] + recording[end : end + 2] * 2 + recording[5:end]
    with ThreadPoolExecutor() as pool:
        sent = pool.submit(replay, port := free_port(0), script)
        with envs_of("env=godot", f"env.port={port}") as envs:
            assert envs.action_space == spaces.Box(-1, 1, (2 + 3,))
            assert envs.reset() == pytest.approx(np.array([agent["obs"] for agent in messages[4]["obs"]]))
            for asked, told in steps:
                flat = [[*action["move"], *np.eye(3)[action["gear"]]] for action in asked["action"]]
                observations, rewards, dones, infos = envs.step(np.array(flat, np.float32))
                assert observations == pytest.approx(np.array([agent["obs"] for agent in told["obs"]]))
                assert (rewards, dones.tolist()) == (pytest.approx(told["reward"]), told["done"])
                for slot in dones.nonzero()[0]:
                    assert infos[slot]["TimeLimit.truncated"]
                    assert infos[slot]["terminal_observation"] == pytest.approx(
                        told["info"][slot]["terminal_obs"]
                    )
    assert sum(any(told["done"]) for _, told in steps) == 2
    assert [message for message in sent.result() if message["type"] != "call"] == [
        m for m, line in zip(messages[:end], recording, strict=False) if line["direction"] == "to_game"
    ]


@pytest.mark.parametrize(
    ("argument", "timeout", "termination", "warnings"),
    [
        ("--convention=cosmic", (2, 3, "truncated"), (3, 3, "terminated"), 0),
        ("--convention=plugin", (2, 3, "truncated"), (3, 4, "terminated"), 0),
        ("--convention=none", (2, 2, "terminated"), (3, 3, "terminated"), 1),
        ("--convention=flag", (2, 2, "terminated"), (3, 3, "terminated"), 1),
        ("--old", (2, 2, "terminated"), (3, 3, "terminated"), 1),
    ],
)
def test_an_episodes_end_never_shows_the_next_episode(game, capsys, argument, timeout, termination, warnings):
    with envs_of(*game(argument)) as envs:
        even, odd = transitions(envs, 12)
    assert even == [(0, 1, None), (1, 2, None), timeout] * 4
    assert odd == [(0, 1, None), (1, 2, None), (2, 3, None), termination] * 3
    assert capsys.readouterr().err.count("last observation") == warnings


def test_a_game_that_speaks_only_of_its_timeouts_is_not_warned_of_before_the_first(game, capsys):
    with envs_of(*game("--late=6")) as envs:
        even, odd = transitions(envs, 9)
    assert (even[-1][2], odd[3][2]) == ("truncated", "terminated")
    assert capsys.readouterr().err == ""


def test_what_a_reset_leaves_behind_is_not_counted(game):
    with envs_of(*game(), "wrappers=[max_step]", "wrappers.max_step.steps=1") as envs:
        envs.reset()
        for _ in range(3):
            _, rewards, _, infos = envs.step(np.zeros(2, int))
            assert rewards.max() <= 1
            assert all(info["TimeLimit.truncated"] for info in infos)


@pytest.mark.parametrize("declared", ["6,4,3", "6,4,4", "4,4,6"])
def test_a_camera_is_read_in_either_order_of_its_sizes(game, declared):
    with envs_of(*game("--sensors", f"--camera={declared}"), "env.window=true") as envs:
        picture = envs.reset()["eye"][0]
    assert picture[..., :2].tolist() == [[[y, x] for x in range(6)] for y in range(4)]


def test_cameras_and_discrete_observations(game, tmp_path, capsys):
    sensors = game("--sensors", "--convention=plugin")
    with envs_of(*sensors, "env.window=true") as envs:
        assert envs.observation_space["eye"] == spaces.Box(0, 255, (4, 6, 4), np.uint8)
        seen = envs.reset()
    assert seen["eye"][1, 3, 5].tolist() == [3, 5, seen["cue"][1], 255]
    run = train(tmp_path / "run", *sensors, "env.window=true", *SHORT)
    assert rows(run)[-1]["rollout/level"] == 7
    assert "env.window=true" in refusal(capsys, "train", *sensors)


@pytest.mark.parametrize(
    ("declared", "order", "flat", "sent"),
    [
        ("pick,aim", "declared", [2, 4], {"pick": 2, "aim": 4}),
        ("pick,aim", "sorted", [4, 2], {"pick": 2, "aim": 4}),
        ("move", "declared", [0.5, -7], {"move": [0.5, -1]}),
        (
            "pick,move,aim",
            "[aim,pick,move]",
            [0, 0, 0, 1, 0, 0, 1, 0, 0.25, 0],
            {"aim": 3, "pick": 1, "move": [0.25, 0]},
        ),
    ],
)
def test_actions_arrive_by_name(game, tmp_path, declared, order, flat, sent):
    with envs_of(
        *game(f"--actions={declared}"), f"env.action_order={order}", "env.arguments.hard=true"
    ) as envs:
        envs.reset()
        envs.step(np.array([flat, flat]))
        log = closed_log(envs).splitlines()
    assert json.loads(log[1].partition(":")[2]) == sent
    assert "--headless --disable-render-loop --fixed-fps 60 --speedup=1 --hard=true --port=" in log[0]


def test_a_run_holds_its_game_to_the_order_of_its_actions(game, tmp_path, capsys):
    run = train(tmp_path / "run", *game("--actions=pick,aim"), *SHORT)
    before = evaluated(tmp_path, f"run={run.path}", "episodes=6", "baseline=false")
    game("--actions=aim,pick")
    for name, *arguments in (
        ("evaluate", f"run={run.path}"),
        ("train", f"resume={run.path}", "train.steps=99"),
    ):
        assert "env.action_order=[pick,aim]" in refusal(capsys, name, *arguments)
    assert (
        evaluated(tmp_path, f"run={run.path}", "episodes=6", "baseline=false", "env.action_order=[pick,aim]")
        == before
    )


def test_one_policy_name_is_trained_and_the_others_are_played(game, capsys):
    mixed = game("--policies=hero,ghost,hero")
    assert "env.train to one of: hero, ghost" in refusal(capsys, "train", *mixed)
    with envs_of(*mixed, "env.train=Hero", "env.others.ghost=random") as envs:
        assert envs.reset()[:, 3].tolist() == [0, 2]
        for _ in range(8):
            envs.step(np.zeros(2, int))
        log = closed_log(envs).splitlines()
    assert len({line for line in log if line.startswith("agent 1") and "boo" in line}) > 2


@pytest.mark.parametrize("fault", ["crash", "hang"])
def test_a_lost_game_drops_its_transition_and_truncates_at_the_last_real_observation(
    game, tmp_path, capsys, fault
):
    failing = game(f"--fault={fault}", "--fault-at=3", f"--once={tmp_path / 'happened'}")
    with envs_of(*failing, "env.timeout=2") as envs:
        envs.reset()
        last = [envs.step(np.zeros(2, int))[0] for _ in range(2)][-1]
        first, rewards, dones, infos = envs.step(np.zeros(2, int))
        assert (first[:, 0].tolist(), rewards.tolist(), dones.tolist()) == ([0, 0], [0, 0], [True, True])
        for slot, info in enumerate(infos):
            assert (info["active"], info["TimeLimit.truncated"], info["episode"]["l"]) == (False, True, 2)
            assert (info["terminal_observation"] == last[slot]).all()
        assert envs.step(np.zeros(2, int))[0][:, 0].tolist() == [1, 1]
    assert f"ERROR: {fault} on step 3" in capsys.readouterr().err


def test_off_policy_training_and_evaluation_go_on_after_a_crash(game, tmp_path):
    dqn = (
        "algo=dqn",
        "algo.learning_starts=8",
        "algo.train_freq=1",
        "train.steps=16",
        "eval.final_episodes=5",
    )
    run = train(tmp_path / "run", *game("--fault=crash", "--fault-at=6"), *dqn)
    assert run.checkpoints.load_latest(["learner"])["learner"]["replay"]["pos"] == 16
    assert 3 <= run.read_summary()["scores"]["length"]["mean"] <= 4


@pytest.mark.parametrize(
    ("fault", "words"),
    [
        ("crash", "relaunched 1 times"),
        ("garbage", "cannot be used"),
        ("oversized", "the limit is"),
        ("short", "each of the 2 agents"),
        ("vector2", "(1.0, 2.0)"),
        ("wrong_type", "'call'"),
        ("nan", "NaN"),
    ],
)
def test_a_failing_game_ends_the_run_and_keeps_its_checkpoint(game, tmp_path, capsys, fault, words):
    overrides = (
        *game(f"--fault={fault}", "--fault-at=12"),
        *SHORT,
        "env.relaunches=1",
        "train.checkpoint_seconds=1e-6",
    )
    assert words in failure(capsys, "train", *training_arguments(tmp_path / "run", *overrides))
    assert json.loads((tmp_path / "run" / "summary.json").read_text())["status"] == "failed"
    assert max((tmp_path / "run" / "checkpoints").glob("step-*")).stem >= "step-0000000000016"


@pytest.mark.parametrize(
    ("arguments", "overrides", "words"),
    [
        (["--fault=crash"], [], ["on port", "exit code 3 before it connected", "ERROR: crash"]),
        (["--fault=hang"], ["env.connect_timeout=1"], ["on port", "did not connect within 1 s"]),
        (["--fault=uneven"], [], ["different spaces"]),
        ([], ["env.executable=absent"], ["does not exist"]),
        ([], ["env.executable=."], ["is a folder"]),
        ([], [f"env.executable={__file__}"], ["chmod +x"]),
        ([], ["env.project=."], ["both set"]),
        ([], ["env.executable=null", "env.project=.", "env.godot=sh"], ["no project.godot"]),
        ([], ["env.executable=null", "env.project=.", "env.godot=absent"], ["env.godot=absent"]),
        ([], ["env.executable=null", "env.instances=2"], ["editor is one instance"]),
        ([], ["env.scene=a.tscn"], ["main scene"]),
        ([], ["env.arguments.port=1"], ["env.port"]),
        ([], ["env.action_order=[pack]"], ["pick"]),
        ([], ["algo=recurrent_ppo"], ["env.relaunches=0"]),
        (
            [],
            ["wrappers=[alp_gmm]", "wrappers.alp_gmm.box.size=[0,1]"],
            ["takes no parameter size", "get_task()"],
        ),
        ([], ["vec=subproc"], ["vec=batched"]),
    ],
)
def test_what_cannot_start_says_why(game, capsys, arguments, overrides, words):
    message = failure(capsys, "train", *game(*arguments), "logger=none", *overrides)
    assert all(word in message for word in words), message


@pytest.mark.parametrize("engine", ["godot", "unity", "unreal"])
def test_a_busy_port_is_refused_before_anything_is_launched(game, engine):
    with (
        socket.create_server(("127.0.0.1", 0)) as taken,
        pytest.raises(UserError, match=r"in use.*env\.port"),
    ):
        envs_of(f"env={engine}", game()[1], f"env.port={taken.getsockname()[1]}")
