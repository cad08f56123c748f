"""A game that is broken says so: script errors, failed imports, and what keeps it from connecting."""

import re
import shutil
from io import BytesIO
from pathlib import Path

import pytest
from hypothesis import given
from hypothesis import strategies as st

from research import RunError
from research.backends.godot import importing, link
from research.backends.godot.project import EXAMPLES
from research.backends.shared.engines import process
from research.envs.conformance import examine
from research.runs.directory import RunDirectory
from tests.harness import command, config, envs_of, evaluated, failure, train, training_arguments
from tests.stand_ins import executable

SHORT = ("algo.n_steps=8", "algo.batch_size=16", "algo.n_epochs=1", "train.steps=32")
ARENA = ("+experiment=godot_arena", "env.arguments.pitches=1", "env.instances=1", "env.project=game")
FIRST = "Invalid index 7. At set_action (res://car.gd:12)"
pytestmark = pytest.mark.usefixtures("no_game_left")


def game(*arguments):
    return "env=godot", f"env.executable={executable(Path.cwd(), 'godot_game', *arguments)}"


@pytest.mark.slow
def test_accepted_script_errors_are_counted_across_resumes_and_kept_from_filling_the_log(capsys):
    run = train(
        Path("run"), *game("--errors=1000"), *SHORT, "eval.final_episodes=2", "env.stop_on_errors=false"
    )
    shown, summary = capsys.readouterr(), run.read_summary()
    assert f"script error: {FIRST}\nIts log is {run.logs.resolve() / 'game-0.log'}" in shown.err
    assert re.search(r"script errors\W+\d", shown.out)
    assert "had 32,000 script errors" in shown.out
    assert (summary["script_errors"], summary["first_script_error"]) == (32_000, FIRST)
    command("train", "resume=run", "train.steps=48", "eval.final_episodes=0")
    assert run.read_summary()["script_errors"] == 48_000
    assert "had 16,000 script errors" in capsys.readouterr().out
    assert process.HEAD_BYTES < (run.logs / "game-0.log").stat().st_size < 1.1 * process.HEAD_BYTES


@pytest.mark.slow
def test_a_script_error_saves_and_stops_a_run_and_an_evaluation_until_it_is_accepted(capsys):
    overrides = (*game("--errors=1", "--errors-after=20"), *SHORT, "train.steps=1e6", "eval.max_steps=50")
    message = failure(capsys, "train", *training_arguments("run", *overrides))
    assert FIRST in message and "env.stop_on_errors=false" in message
    summary = RunDirectory(Path("run")).read_summary()
    assert (summary["status"], summary["steps"] >= 32) == ("failed", True)

    assert FIRST in failure(capsys, "evaluate", "run=run", "episodes=100")
    accepted = evaluated(Path(), "run=run", "episodes=100", "baseline=false", "env.stop_on_errors=false")
    assert accepted["script_errors"] > 0

    command("train", "resume=run", f"train.steps={summary['steps'] + 64}", "env.stop_on_errors=false")
    command("report", "runs=run", "out=report")
    assert "1 with script errors" in Path("report/results.csv").read_text()
    assert "the game had script errors" in Path("report/index.html").read_text()


def test_an_asset_that_failed_to_import_is_an_error_whenever_it_is_loaded():
    reader = link.GodotOutput(["res://car.blend"])
    lines = [
        "Waiting for one second",
        "ERROR: Failed loading resource: res://car.blend.",
        "at: _load (a.cpp:1)",
    ]
    assert [bool(reader.read(line)) for line in lines] == [False, False, True]


@pytest.mark.slow
@pytest.mark.parametrize("display", [None, ":4321"])
def test_a_window_that_cannot_open_names_the_display(capsys, monkeypatch, display):
    monkeypatch.setattr("sys.platform", "linux")
    monkeypatch.delenv("WAYLAND_DISPLAY", raising=False)
    monkeypatch.setenv("DISPLAY", display or "")
    said = ["--say=ERROR: Unable to create DisplayServer, all display drivers failed."] if display else []
    message = failure(capsys, "train", *game("--fault=crash", *said), "env.window=true")
    assert "no display" in message and "Sync" not in message


@pytest.mark.slow
def test_the_checker_reports_them_and_keeps_the_log():
    fault = examine(config(*game("--errors=1"))).faults["scripts"]
    assert FIRST in fault
    kept = Path(re.search(r"in (.*\.log)", fault)[1])
    assert "SCRIPT ERROR" in kept.read_text()
    shutil.rmtree(kept.parent)


@pytest.mark.slow
@pytest.mark.parametrize("fault", ["nan", "uneven", "garbage"])
def test_a_failure_in_any_layer_names_the_log(capsys, fault):
    overrides = (*game(f"--fault={fault}", "--fault-at=2"), *SHORT)
    assert str(Path("run/logs").resolve()) in failure(capsys, "train", *training_arguments("run", *overrides))


@pytest.mark.slow
@pytest.mark.parametrize(
    ("printed", "cause"),
    [
        ([], "human or inference mode"),
        (
            ["SCRIPT ERROR: Assertion failed: Onnx Model Path set on Sync node does not exist: "],
            "in inference mode",
        ),
        (["ERROR: No loader found for resource: res://Player.cs (expected type: Script)"], "C# project"),
    ],
)
def test_what_keeps_a_game_from_connecting_is_named_before_the_deadline(capsys, monkeypatch, printed, cause):
    monkeypatch.setattr(link, "PATIENCE_SECONDS", 0.2)
    lines = [f"--say={line}" for line in (*printed, "physics ticks 60 1.0 1.0 1.0")]
    overrides = (*game("--fault=hang", *lines), "env.connect_timeout=500")
    message = failure(capsys, "train", *training_arguments("run", *overrides))
    assert cause in message.partition("cannot be played")[2].splitlines()[0]


def test_an_import_that_lacks_blender_fails_and_is_tried_again(godot, monkeypatch, capsys):
    project = shutil.copytree(EXAMPLES["example:arena"], Path("game"))
    (project / "car.blend").write_bytes(b"BLENDER")
    monkeypatch.setenv("XDG_CONFIG_HOME", str(Path("settings").resolve()))
    monkeypatch.setenv("GODOT", godot)
    monkeypatch.setattr("research.backends.godot.importing._find_blender", lambda given: None)
    with pytest.raises(RunError, match=r"Blender was not found.*env\.blender.*\n.*import\.log"):
        envs_of(*ARENA)
    (project / "car.blend").unlink()
    with envs_of(*ARENA) as envs:
        assert envs.reset().shape == (2, 14)
    assert capsys.readouterr().out.count("Importing") == 2


def test_the_named_blender_is_called_and_an_asset_that_fails_is_named(godot, capsys):
    project = shutil.copytree(EXAMPLES["example:arena"], Path("game"))
    (project / "car.blend").write_bytes(b"BLENDER")
    blender = Path("my blender")
    blender.write_text(
        '#!/bin/sh\n[ "$1" = --version ] && echo "Blender 4.2.0" && exit\ntouch "$0 ran"; exit 1\n'
    )
    blender.chmod(0o755)
    with envs_of(*ARENA, "env.blender=./my blender") as envs:
        assert envs.reset().shape == (2, 14)
    assert Path("my blender ran").exists()
    assert "could not import res://car.blend" in capsys.readouterr().err
    Path("my blender ran").unlink()
    importing._TRIED.clear()  # As in a new process.
    script = project / "arena.gd"
    needing = 'func _ready() -> void:\n\tload("res://car.blend")\n\tOS.delay_msec(60000)\n'
    script.write_text(script.read_text().replace("func _ready() -> void:\n", needing))
    with pytest.raises(RunError, match=r"needs res://car\.blend, which Godot could not import"):
        envs_of(*ARENA, "env.blender=./my blender")
    assert Path("my blender ran").exists()


@pytest.mark.slow
@given(st.lists(st.lists(st.binary(max_size=40), max_size=30), min_size=1, max_size=4))
def test_a_log_keeps_its_beginning_and_its_end_within_its_limit(launches):
    with pytest.MonkeyPatch.context() as patched:
        patched.setattr(process, "HEAD_BYTES", 100)
        patched.setattr(process, "KEPT_LINES", 3)
        (path := Path("game.log")).unlink(missing_ok=True)
        outputs = [b"".join(line + b"\n" for line in [b"start", *lines]) for lines in launches]
        for printed in outputs:
            process.GameLog(path).copy_from(BytesIO(printed))
    kept = path.read_bytes()
    assert len(kept) < 100 + 3 * 41 + 100
    assert kept.startswith(b"start\n")
    assert kept.endswith(BytesIO(outputs[-1]).readlines()[-1])
