"""The backend against messages written by Schola's own classes, and against the stand-in engine."""

import time
from concurrent.futures import ThreadPoolExecutor

import grpc
import numpy as np
import pytest
from google.protobuf.json_format import MessageToDict
from gymnasium import spaces

from research.backends.unreal import schema
from research.core.errors import RunError
from tests.harness import (
    closed_log,
    envs_of,
    episode,
    failure,
    refusal,
    rows,
    train,
    training_arguments,
    transitions,
)
from tests.reference import engine_records
from tests.stand_ins import executable

SHORT = ("algo.n_steps=8", "algo.batch_size=8", "algo.n_epochs=1", "train.steps=96", "train.log_every=1")
pytestmark = pytest.mark.usefixtures("no_game_left")
generations = pytest.mark.parametrize("generation", [1, 2])


@pytest.fixture
def game(tmp_path):
    return lambda *arguments: (
        "env=unreal",
        f"env.executable={executable(tmp_path, 'unreal_engine', *arguments)}",
    )


def parsed(line, payload=None):
    wire = schema.first if line["generation"] == 1 else schema.second
    message_class = getattr(wire, "StartRequest" if line["type"] == "empty" else line["type"])
    return message_class.FromString(bytes.fromhex(line["hex"]) if payload is None else payload)


def test_every_message_reads_as_its_json():
    lines = engine_records("unreal_messages")
    assert [MessageToDict(parsed(line), preserving_proto_field_name=True) for line in lines] == [
        line["json"] for line in lines
    ]


@pytest.mark.parametrize(
    ("generation", "action", "ends"),
    [
        # Generation 1 keeps the wire's order: move, gear, aim. Generation 2 sorts: aim, buttons, gear, move.
        (1, [0.5, -1, 1, 0, 0, 0, 0, 1, 0, 1], [[None, False, True], [None, "idle", None]]),
        (2, [0, 0, 1, 0, 1, 0, 1, 1, 0, 1, 0, 0, 0.5, -1], [[None, None, None], [None, False, True]]),
    ],
)
def test_a_golden_conversation_through_the_backend(generation, action, ends):
    lines = [line for line in engine_records("unreal_messages") if line["generation"] == generation]
    calls, received = iter(zip(lines[::2], lines[1::2], strict=True)), []

    class Script(grpc.GenericRpcHandler):
        def service(self, details):
            request, reply = next(calls)

            def answer(payload, context):
                received.append((details.method, parsed(request, payload)))
                return bytes.fromhex(reply["hex"])

            return grpc.unary_unary_rpc_method_handler(answer)

    server = grpc.server(ThreadPoolExecutor(1), [Script()])
    port = server.add_insecure_port("127.0.0.1:0")
    server.start()
    try:
        with envs_of("env=unreal", f"env.port={port}", "env.reset_options.level=1") as envs:
            key = "00000_Position" if generation == 1 else "position"
            assert envs.reset()[key].tolist() == [[0, -0.5]] * 3
            for step, expected in enumerate(ends, start=1):
                seen, rewards, _, infos = envs.step(np.array([action] * 3, np.float32))
                assert [
                    info.get("TimeLimit.truncated") if info.get("active", True) else "idle" for info in infos
                ] == expected
                assert (seen[key][0].tolist(), rewards[0]) == ([step / 4, -0.5], 0.5)
    finally:
        server.stop(0)
    assert [method for method, _ in received] == [line["method"] for line in lines[::2]]
    for (_, ours), line in zip(received, lines[::2], strict=True):
        if "reset_seed" in line["name"]:
            settings = (
                [own.reset for own in ours.updates.values()]
                if generation == 1
                else ours.reset.environments.values()
            )
            assert [(own.HasField("seed"), dict(own.options)) for own in settings] == [
                (True, {"level": "1"})
            ] * 2
        else:
            assert ours == parsed(line)


@pytest.mark.slow
@generations
def test_agents_that_finish_early_make_no_false_transitions(game, generation):
    with envs_of(*game(f"--generation={generation}")) as envs:
        found = transitions(envs, 20)
    early = episode(2, "terminated")
    assert found == [episode(4, "truncated") * 5, early * 5, episode(5, "truncated") * 4, early * 4]


@pytest.mark.slow
@generations
def test_ppo_learns_to_follow_the_cue(game, tmp_path, generation):
    learn = (
        "algo.learning_rate=0.01",
        "algo.gamma=0.3",
        "algo.n_steps=16",
        "algo.batch_size=64",
        "wrappers=[normalize]",
    )
    evaluation = ("eval.final_episodes=30", "eval.deterministic=true", "eval.every=500", "train.steps=2000")
    run = train(
        tmp_path / "run", *game(f"--generation={generation}", "--environments=8"), *learn, *evaluation
    )
    summary = run.read_summary()
    assert summary["scores"]["return"]["mean"] / summary["scores"]["length"]["mean"] > 0.9
    assert summary["best"]["episodes"] == "training"
    assert 4 <= rows(run)[-1]["rollout/game_length"] <= 5


@pytest.mark.slow
@pytest.mark.parametrize(
    ("arguments", "prefix"), [("--generation=1", ""), ("--generation=2", ""), ("--nested", "all/")]
)
def test_every_kind_of_space(game, tmp_path, arguments, prefix):
    with envs_of(*game(arguments, "--everything"), "env.window=true") as envs:
        space, seen = envs.observation_space, envs.reset()
        assert space[f"{prefix}eye"] == spaces.Box(0, 255, (8, 10, 3), np.uint8)
        assert (space[f"{prefix}pair"], space[f"{prefix}lit"]) == (
            spaces.MultiDiscrete([3, 4]),
            spaces.MultiBinary(2),
        )
        assert (seen[f"{prefix}eye"][:, 1, 9] == 255 * np.eye(3)[seen[f"{prefix}cue"]]).all()
        assert seen[f"{prefix}lit"].tolist() == [[1, 0]] * 4
    assert (
        train(tmp_path / "run", *game(arguments, "--everything"), "env.cameras=false", *SHORT).read_summary()[
            "status"
        ]
        == "finished"
    )


@pytest.mark.slow
@generations
def test_each_environment_gets_its_own_task_from_the_teacher(game, generation):
    teacher = (
        "wrappers=[alp_gmm]",
        "wrappers.alp_gmm.box.length=[3,9]",
        "wrappers.alp_gmm.whole_numbers=true",
    )
    with envs_of(*game(f"--generation={generation}"), *teacher) as envs:
        tasks, played = [], []
        envs.stack.env.teacher.report = lambda rows, scores: tasks.extend(rows[:, 0].tolist())
        envs.reset()
        for _ in range(60):
            played += [
                info["episode"]["game_length"] for info in envs.step(np.zeros(4, int))[3] if "episode" in info
            ]
    assert played == tasks
    assert played[0] != played[1] or played[4] != played[5]


@pytest.mark.slow
def test_agents_with_other_spaces_need_another_type(game, capsys):
    assert "different spaces" in refusal(capsys, "train", *game("--odd-type=runner"))
    assert "runner, boss" in refusal(capsys, "train", *game("--odd-type=boss"))
    with envs_of(*game("--odd-type=boss"), "env.train=runner") as envs:
        assert [len(found) for found in transitions(envs, 4)] == [4, 2, 4]


@pytest.mark.slow
def test_an_engine_that_has_given_up_is_explained_by_its_setting(game):
    with envs_of(*game("--timeout=2"), "env.timeout=1.5", "env.relaunches=0") as envs:
        envs.reset()
        time.sleep(2.5)
        with pytest.raises(RunError, match=r"(?s)Timeout in its gym connector.*30 s.*timed out waiting"):
            envs.step(np.zeros(4, int))


@pytest.mark.slow
@pytest.mark.parametrize(
    ("fault", "words"),
    [
        ("crash", "exit code 3"),
        ("garbage", "not a State"),
        ("oversized", "over the limit"),
        ("short", "has 3 values"),
        ("unfilled", "not filled in"),
    ],
)
def test_a_failing_game_ends_the_run_and_keeps_its_checkpoint(
    game, tmp_path, capsys, monkeypatch, fault, words
):
    monkeypatch.setattr(
        "research.backends.unreal.link.GRPC_OPTIONS", [("grpc.max_receive_message_length", 2**20)]
    )
    overrides = (
        *game(f"--fault={fault}", "--fault-at=12"),
        *SHORT,
        "env.relaunches=0",
        "train.checkpoint_seconds=1e-6",
    )
    message = failure(capsys, "train", *training_arguments(tmp_path / "run", *overrides))
    assert all(part in message for part in ("Unreal game on port", words, "The end of its log")), message
    assert len(list((tmp_path / "run" / "checkpoints").glob("step-*"))) == 2


@pytest.mark.slow
@pytest.mark.parametrize(
    ("fault", "words"),
    [
        ("other_service", "Schola 1.0 to 2.1"),
        ("text_space", "such as text"),
        ("hang", "gym connector, listening"),
    ],
)
def test_what_cannot_start_says_why(game, capsys, fault, words):
    patience = "env.connect_timeout=1" if fault == "hang" else "env.connect_timeout=60"
    assert words in failure(capsys, "train", *game(f"--fault={fault}"), patience)


@pytest.mark.slow
def test_only_a_map_is_taken_for_the_map(game, tmp_path):
    with envs_of(*game()) as envs:
        assert "map: default" in closed_log(envs)
    (helpers := tmp_path / "Engine" / "Binaries" / "Linux").mkdir(parents=True)
    (helpers / "CrashReportClient-Linux-Shipping").touch()
    with envs_of(*game(), "env.map=/Game/Maps/Training") as envs:
        assert "map: /Game/Maps/Training" in closed_log(envs)


@pytest.mark.slow
@pytest.mark.parametrize(
    ("program", "option"),
    [
        ("My unreal_engine game/Binaries/Linux/Game-Linux-Shipping", "env.map=/Game/Maps/Training"),
        ("Renamed/Binaries/Win64/Renamed-Win64-Shipping.exe", "env.arguments=[/Game/Maps/Training]"),
        ("Engine/Binaries/Linux/UnrealGame-Linux-Shipping", "env.map=Training"),
    ],
)
def test_a_map_for_a_shipping_build_is_refused(game, tmp_path, capsys, program, option):
    (tmp_path / program).parent.mkdir(parents=True)
    (tmp_path / program).touch()
    assert "Shipping build" in refusal(capsys, "train", *game(), option)


@pytest.mark.slow
def test_a_camera_needs_a_window(game, capsys):
    assert "env.window=true" in refusal(capsys, "train", *game("--everything"))
