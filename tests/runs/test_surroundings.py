"""Commands work without the extras, and where their output, installation or home cannot be written."""

import errno
import io
import os
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

from research.runs.directory import RunDirectory
from tests.harness import DEADLINE_SECONDS, ROOT, USER_CONF, command, failure, rows, training_arguments
from tests.reference import unavailable

COUNTING = ("+experiment=counting", f"--config-dir={USER_CONF}")
pytestmark = pytest.mark.slow
posix_only = pytest.mark.skipif(os.name != "posix", reason="It relies on file modes and descriptors.")


class FullDisk(io.StringIO):
    """It is full from the first line of progress on."""

    def write(self, text):
        if "%" in text:
            raise OSError(errno.ENOSPC, "No space left on device")
        return super().write(text)


def python(*words, prefix=(), **options):
    return subprocess.run([*prefix, sys.executable, *words], timeout=DEADLINE_SECONDS, text=True, **options)


def test_an_output_that_cannot_be_written_ends_a_run_and_costs_no_training(monkeypatch, capsys):
    with monkeypatch.context() as patch:
        patch.setattr(sys, "stdout", FullDisk())
        arguments = training_arguments("run", *COUNTING, "train.steps=1e6", "train.log_every=1")
        assert "No space left on device" in failure(capsys, "train", *arguments)
    run = RunDirectory("run")
    assert run.checkpoints.load_latest(["steps"])["steps"] == rows(run)[-1]["step"] > 0


def test_letters_that_the_output_lacks_are_escaped(monkeypatch):
    output = io.TextIOWrapper(io.BytesIO(), "cp1252")
    monkeypatch.setattr(sys, "stdout", output)
    command("train", *training_arguments("迷路", *COUNTING))
    assert b"\\u8ff7\\u8def" in output.buffer.getvalue()


@posix_only
def test_a_read_only_installation_without_a_home_trains_given_a_folder_for_caches(tmp_path):
    # Root writes anywhere unless it gives that right up.
    prefix = ("setpriv", "--bounding-set=-dac_override", "--inh-caps=-all") if os.geteuid() == 0 else ()
    if prefix and (not shutil.which("setpriv") or python("-c", "", prefix=prefix).returncode):
        unavailable("root cannot give up its right to write here; run the tests as another user")
    installed, temporary = tmp_path / "installed", tmp_path / "tmp"
    for name in ("research", "conf"):
        shutil.copytree(ROOT / name, installed / name, ignore=shutil.ignore_patterns("__pycache__"))
    temporary.mkdir()
    folders = [installed, *filter(Path.is_dir, installed.rglob("*"))]
    kept = {name: value for name, value in os.environ.items() if not name.startswith(("XDG_", "NUMBA_"))}
    environment = kept | {"HOME": str(installed), "PYTHONPATH": str(installed), "TMPDIR": str(temporary)}
    environment |= {"NUMBA_CACHE_DIR": str(temporary), "XDG_CACHE_HOME": str(temporary)}
    options = {"prefix": prefix, "env": environment, "capture_output": True}
    try:
        for folder in folders:
            folder.chmod(0o555)
        helped = python("-m", "research.train", "--help", **options)
        # Compiling the fast path anew would take longer than all the rest.
        words = training_arguments(
            "run", *COUNTING, "logger=wandb", "train.fast_path=false", "train.steps=32"
        )
        trained = python("-m", "research.train", *words, **options)
    finally:
        for folder in folders:
            folder.chmod(0o755)
    assert [(ended.returncode, ended.stderr) for ended in (helped, trained)] == [(0, "")] * 2
    assert list(tmp_path.glob("run/wandb/offline-run-*/*.wandb"))
    assert not list(installed.rglob("__pycache__"))


def test_without_the_extras_it_trains_evaluates_and_reports():
    program = """
import runpy, sys
extras = "av envpool flask grpc minigrid mujoco onnx onnxruntime optuna pettingzoo pygame submitit"
sys.modules.update(dict.fromkeys([*extras.split(), "tensorboard", "waitress", "wandb_workspaces"]))
for name, *words in (
    ("train", *sys.argv[1:]),
    ("evaluate", "run=run", "episodes=2"),
    ("report", "runs=run", "out=report"),
    ("train", "env=envpool", "env.id=CartPole-v1"),
):
    sys.argv = [name, *words]
    runpy.run_module(f"research.{name}", run_name="__main__")
"""
    words = training_arguments("run", *COUNTING, "train.steps=32", "eval.final_episodes=2")
    ended = python("-c", program, *words, capture_output=True)
    assert Path("report/index.html").is_file(), ended.stderr
    assert 'pip install ".[envpool]"' in ended.stderr.splitlines()[-1]
