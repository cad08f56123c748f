"""The real engine with the example game."""

import signal
import subprocess
from shutil import copytree

import numpy as np
import psutil
import pytest

from research import UserError
from research.backends.godot.project import EXAMPLES
from research.backends.shared.engines.link import free_port
from tests.harness import (
    envs_of,
    evaluated,
    failure,
    is_gone,
    rows,
    train,
    training_process,
    wait_until,
)

ARENA = ("+experiment=godot_arena", "env.arguments.pitches=2", "env.arguments.seconds=2", "env.instances=1")
SHORT = (
    "train.minutes=null",
    "train.steps=512",
    "algo.n_steps=32",
    "algo.batch_size=32",
    "train.log_every=1",
)
pytestmark = pytest.mark.usefixtures("godot", "no_game_left")


def games(parent):
    return [child for child in parent.children(recursive=True) if "--headless" in child.cmdline()]


def test_the_clock_truncates_and_a_goal_terminates():
    ends = []
    with envs_of(
        *ARENA, "env.arguments.pitches=8", "env.arguments.seconds=4", "versus.opponents=default"
    ) as envs:
        seen = envs.reset()
        for _ in range(90):
            # Run at the ball, and kick.
            actions = np.column_stack([np.sign(seen[:, 8:10].round(1)) + 1, np.ones(8)]).astype(int)
            seen, _, dones, infos = envs.step(actions)
            ends += [infos[slot] for slot in dones.nonzero()[0]]
    timeouts = [end for end in ends if end["TimeLimit.truncated"]]
    goals = [end for end in ends if not end["TimeLimit.truncated"]]
    assert {(end["episode"]["l"], end["episode"]["draw"]) for end in timeouts} == {(30, True)}
    assert goals
    for end in goals:
        ball_x, ball_y = end["terminal_observation"][4:6]
        assert (abs(ball_x) > 0.95, abs(ball_y) < 0.3, end["episode"]["win"]) == (True, True, ball_x > 0)


def test_self_play_with_a_pool_trains_and_is_evaluated_in_its_own_instance(tmp_path):
    versus = (
        "versus.opponents=[current,pool]",
        "versus.pool_every=128",
        "env.instances=2",
        "eval.final_episodes=4",
    )
    run = train(tmp_path / "run", *ARENA, *SHORT, *versus)
    assert len(run.checkpoints.load_latest(["opponents"])["opponents"]["pool"]) == 4
    logs = {path.relative_to(run.logs).as_posix() for path in run.logs.rglob("*.log")}
    assert logs == {"game-0.log", "game-1.log", "evaluation/game-0.log"}
    assert (
        evaluated(tmp_path, f"run={run.path}", "opponents=[random]", "episodes=4")["matches"][0]["games"] == 4
    )
    train(run.path, *ARENA, *SHORT, *versus, "train.steps=768", "eval.final_episodes=0")
    assert [row["step"] for row in rows(run)] == list(range(128, 769, 128))


def test_a_fresh_checkout_is_imported_once_and_runs_the_named_scene(tmp_path, capsys):
    project = copytree(EXAMPLES["example:arena"], tmp_path / "my game, (1)")
    (project / "arena.tscn").rename(project / "training.tscn")
    # A global class is unknown until the project has been imported.
    (project / "pitch.gd").write_text("class_name Pitch\n" + (project / "pitch.gd").read_text())
    (project / "arena.gd").write_text(
        (project / "arena.gd").read_text().replace("const Pitch :=", "const _P :=")
    )
    for _ in range(2):
        with envs_of(*ARENA, f"env.project={project}", "env.scene=training") as envs:
            assert envs.reset().shape == (4, 14)
    assert capsys.readouterr().out.count("Importing") == 1
    with pytest.raises(UserError, match=r"Did you mean training\.tscn"):
        envs_of(*ARENA, f"env.project={project}", "env.scene=trainng.tscn")


def test_a_script_that_does_not_parse_is_shown_from_the_log(tmp_path, capsys):
    project = copytree(EXAMPLES["example:arena"], tmp_path / "game")
    (project / ".godot").mkdir()
    (project / ".godot" / "global_script_class_cache.cfg").write_text("list=[]\n")
    (project / "arena.gd").write_text("extends Node2D\nfunc (")
    message = failure(capsys, "train", *ARENA, f"env.project={project}", "env.connect_timeout=4")
    assert all(
        words in message for words in ("on port", "did not connect within 4 s", "Sync node", "Parse Error")
    )


def test_the_editor_is_awaited_on_its_port(tmp_path, arena_executable):
    port = free_port(0)
    editor = ("+experiment=godot_arena", "env.project=null", "env.instances=1", f"env.port={port}")
    scoring = ("eval.every=128", "eval.final_episodes=4")
    with training_process(tmp_path / "run", *editor, *SHORT, *scoring) as trainer:
        assert any(f"port {port}. Press Play" in line for line in trainer.stdout)
        play = [
            arena_executable,
            "--headless",
            "--fixed-fps",
            "60",
            f"--port={port}",
            "--seconds=1",
            "--pitches=2",
        ]
        assert subprocess.run(play, capture_output=True, timeout=120).returncode == 0
        assert "best checkpoint goes by training's episodes" in trainer.communicate(timeout=120)[0]
        assert trainer.returncode == 0


def test_a_killed_game_is_relaunched_and_no_game_outlives_a_killed_trainer(tmp_path):
    with training_process(tmp_path / "run", *ARENA, *SHORT, "train.steps=1e9", "env.instances=2") as trainer:
        metrics, parent = tmp_path / "run" / "metrics.jsonl", psutil.Process(trainer.pid)
        wait_until(lambda: metrics.exists() and metrics.stat().st_size)
        games(parent)[0].kill()
        assert "was killed by signal 9" in next(line for line in trainer.stdout if line.startswith("Warning"))
        size = metrics.stat().st_size
        wait_until(lambda: metrics.stat().st_size > size + 2000)
        family = parent.children(recursive=True)
        assert len(games(parent)) == 2
        # A stopped game would never notice that its connection has closed.
        games(parent)[0].send_signal(signal.SIGSTOP)
        trainer.kill()
    wait_until(lambda: all(map(is_gone, family)))


def test_two_runs_at_once_never_meet():
    with envs_of(*ARENA) as one, envs_of(*ARENA, "env.arguments.pitches=3") as other:
        assert (len(one.reset()), len(other.reset())) == (4, 6)


def test_the_stock_client_sees_the_same_game(arena_executable, stock_client):
    actions = np.random.default_rng(0).integers([3, 3, 2], size=(40, 4, 3))
    with envs_of(*ARENA, "env.project=null", f"env.executable={arena_executable.with_suffix('')}") as envs:
        seed = envs.stack.unwrapped.game.instances[0].seed
        ours = [envs.reset()], [envs.step(row)[:3] for row in actions]
    with envs_of(*stock_client, f"seed={seed}") as envs:
        game = envs.stack.unwrapped.game.envs.envs[0].proc
        assert (envs.reset()["obs"] == ours[0][0]).all()
        for row, (observations, rewards, dones) in zip(actions, ours[1], strict=True):
            theirs = envs.step(row)
            assert (theirs[0]["obs"] == observations).all()
            assert (theirs[1].tolist(), theirs[2].tolist()) == (rewards.tolist(), dones.tolist())
    assert any(dones.any() for *_, dones in ours[1])
    assert game.wait(10) == 0
