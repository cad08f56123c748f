"""What differs on Windows. `.ci/windows` runs this under Wine; elsewhere the other tests cover it."""

import subprocess
import sys
from pathlib import Path

import oslex
import psutil
import pytest

from research import load_run
from research.backends.shared.engines.options import program_at
from research.runs.directory import RunDirectory
from research.system import files
from tests.harness import (
    QUIET,
    TINY_ZELDA,
    USER_CONF,
    command,
    envs_of,
    evaluated,
    failure,
    generated,
    is_gone,
    steps_of,
    train,
    wait_until,
)
from tests.stand_ins import executable

pytestmark = [pytest.mark.skipif(sys.platform != "win32", reason="is for Windows")]
# An activation that the fast path lacks spares its compilation.
COUNTING = ("--config-dir", USER_CONF, "+experiment=counting", "policy.activation=elu")


def test_a_generator_trains_stops_resumes_plays_and_exports(capsys):
    stopping = (f"--config-dir={USER_CONF}", "+callbacks.stop._target_=parts.CtrlBreak", "logger=wandb")
    run = train(Path("my runs/größe (1)"), *stopping, *TINY_ZELDA)
    assert (run.read_summary()["status"], steps_of(run.path)) == ("interrupted", 128)
    _, _, _, *words = oslex.split(capsys.readouterr().out.splitlines()[-1].strip())
    command("train", *words)
    assert (run.read_summary()["status"], steps_of(run.path)) == ("finished", 1024)

    scores = evaluated(Path(), f"run={run.path}", "episodes=4", "greedy=false")
    assert scores["policy"]["length"]["mean"] > 1
    assert len(generated(run, "levels", "count=2", "keep=all", "formats=tiled")) == 2
    for target in ("onnx", "gdscript"):
        assert load_run(run.path).export(target=target, without_wrappers=True).stat().st_size > 10_000


def test_a_file_that_another_program_has_open_stays_whole(monkeypatch, capsys):
    monkeypatch.setattr(files, "OPEN_ELSEWHERE_SECONDS", 0.1)
    run = train(Path("run"), *COUNTING, "algo.gamma=0", "train.steps=32", "eval.final_episodes=100")
    best = run.checkpoints.best.read_bytes()
    with run.checkpoints.best.open("rb"):
        assert "Close any program" in failure(capsys, "train", "resume=run", "train.steps=640")
    assert run.checkpoints.best.read_bytes() == best
    oldest = run.checkpoints.newest_first()[-1]
    with oldest.open("rb"):
        command("train", "resume=run", "train.steps=1280", "train.checkpoint_seconds=1e-6")
    assert (run.read_summary()["status"], steps_of("run"), oldest.exists()) == ("finished", 1280, True)


def test_a_sweep_is_stopped_with_its_jobs_saved():
    words = [*map(str, COUNTING), *QUIET, "train.steps=1e9", "hydra/launcher=joblib", "seed=0,1"]
    arguments = [sys.executable, "-m", "research.train", "-m", *words, "hydra.sweep.dir=sweep"]
    with subprocess.Popen(arguments, stdin=subprocess.DEVNULL, stdout=subprocess.DEVNULL) as sweep:
        try:
            jobs = [RunDirectory(f"sweep/{number}") for number in range(2)]
            wait_until(
                lambda: all(job.metrics.exists() and job.metrics.stat().st_size for job in jobs), sweep, 600
            )
            family = psutil.Process(sweep.pid).children(recursive=True)
        finally:
            sweep.kill()
    wait_until(lambda: all(map(is_gone, family)))
    assert [job.read_summary()["status"] for job in jobs] == ["interrupted"] * 2
    assert all(steps_of(job.path) for job in jobs)


def test_a_search_finishes(capsys):
    search = (
        "+search=rates",
        "search.trials=2",
        "search.pruner=none",
        "search.space.algo.learning_rate=[0.01,0.02]",
    )
    command("tune", *COUNTING, *QUIET, *search, "eval.final_episodes=2", "hydra.sweep.dir=search")
    assert "2 trials finished" in capsys.readouterr().out


def test_a_game_behind_a_launcher_is_ended_even_if_it_hangs(tmp_path):
    game = executable(tmp_path, "godot_game", "--fault=hang", "--fault-at=2")
    earlier = set(psutil.Process().children(recursive=True))

    def started():
        return set(psutil.Process().children(recursive=True)) - earlier

    with envs_of("env=godot", f"env.executable={game.with_suffix('')}", "env.timeout=5") as envs:
        envs.reset()
        family = started()
        assert len(family) >= 3  # The guardian, the launcher and the game.
        for _ in range(2):
            envs.step([0, 0])
        wait_until(lambda: all(map(is_gone, family)))
    wait_until(lambda: not started())


def test_no_game_outlives_a_killed_trainer(tmp_path):
    script = """if True:
        import sys, time
        from pathlib import Path
        from research.backends.shared.engines.process import GameLog, GameProcess
        game = GameProcess([sys.argv[1]], GameLog(Path("game.log")))
        time.sleep(600)
    """
    game = executable(tmp_path, "godot_game", "--fault=hang")
    with subprocess.Popen([sys.executable, "-c", script, game], stdin=subprocess.DEVNULL) as trainer:
        try:
            wait_until(lambda: Path("game.log").exists() and b"hang on" in Path("game.log").read_bytes())
            family = psutil.Process(trainer.pid).children(recursive=True)
        finally:
            trainer.kill()
    assert len(family) >= 3
    wait_until(lambda: all(map(is_gone, family)))


def test_the_build_for_windows_is_preferred():
    for name in ("game", "game.x86_64", "game.exe"):
        Path(name).touch()
    assert program_at(Path("game")).name == "game.exe"
