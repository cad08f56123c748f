"""Commands work where their output, their installation or their home cannot be written."""

import errno
import io
import json
import os
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

from research import load_config, run_experiment
from research.runs.directory import RunDirectory
from research.system.spare_cache import spare_cache
from tests.harness import DEADLINE_SECONDS, QUIET, ROOT, USER_CONF, command, training_arguments
from tests.reference import unavailable

COUNTING = ("+experiment=counting", f"--config-dir={USER_CONF}")
TALKING_GAME = """
import gymnasium

class Talking(gymnasium.Wrapper):
    def step(self, action):
        print("a step", flush=True)
        return super().step(action)
"""
posix_only = pytest.mark.skipif(os.name != "posix", reason="It relies on file modes and descriptors.")


class FullDisk(io.StringIO):
    def write(self, text):
        raise OSError(errno.ENOSPC, "No space left on device")


def python(*words, prefix=(), **options):
    return subprocess.run([*prefix, sys.executable, *words], timeout=DEADLINE_SECONDS, text=True, **options)


def test_a_run_and_its_workers_finish_when_nobody_reads_their_output():
    Path("talking.py").write_text(TALKING_GAME)
    game = ("env=gymnasium", "env.wrappers=[talking.Talking]", "vec=subproc", "vec.n_envs=1")
    tiny = ("train.steps=16", "algo.n_steps=8", "algo.batch_size=8", "eval.final_episodes=1")
    reader, writer = os.pipe()
    os.close(reader)
    ended = python(
        "-m",
        "research.train",
        *training_arguments("run", *game, *tiny),
        stdout=writer,
        stderr=subprocess.PIPE,
    )
    os.close(writer)
    assert (ended.returncode, ended.stderr) == (0, "")
    assert RunDirectory("run").read_summary()["status"] == "finished"


def test_a_full_output_costs_no_file(zelda_run, monkeypatch, capsys):
    with monkeypatch.context() as patch:
        patch.setattr(sys, "stdout", FullDisk())
        run = run_experiment(load_config("+experiment=counting", *QUIET, config_dir=USER_CONF), "run")
        command("evaluate", "run=run", "episodes=2", "out=scores.json")
        command("generate", f"run={zelda_run.path}", "count=1", "keep=all", "out=levels")
        assert isinstance(sys.stdout, FullDisk)
    assert run.summary["status"] == "finished"
    assert json.loads(Path("scores.json").read_text())["episodes"] == 2
    assert Path("levels/levels.png").exists()
    assert capsys.readouterr().err.count("No space left on device") == 3


def test_letters_that_the_output_lacks_are_escaped(monkeypatch):
    output = io.TextIOWrapper(io.BytesIO(), "cp1252")
    monkeypatch.setattr(sys, "stdout", output)
    command("train", *training_arguments("迷路", *COUNTING))
    assert b"\\u8ff7\\u8def" in output.buffer.getvalue()


@posix_only
def test_no_file_takes_the_place_of_a_closed_output():
    script = (
        "import os; from research.core.errors import reported_briefly\n"
        "with reported_briefly(), open('result', 'w'): print('from Python'); os.write(1, b'from C')"
    )
    assert python("-c", script, preexec_fn=lambda: os.close(1)).returncode == 0
    assert Path("result").read_text() == ""


@posix_only
def test_a_read_only_installation_without_a_home_trains(tmp_path):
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
    options = {"prefix": prefix, "env": environment, "capture_output": True}
    try:
        for folder in folders:
            folder.chmod(0o555)
        helped = python("-m", "research.train", "--help", **options)
        words = training_arguments("run", *COUNTING, "logger=wandb")
        trained = python("-m", "research.train", *words, **options)
    finally:
        for folder in folders:
            folder.chmod(0o755)
    assert [(ended.returncode, ended.stderr) for ended in (helped, trained)] == [(0, "")] * 2
    assert list(tmp_path.glob("run/wandb/offline-run-*/*.wandb"))
    assert list(temporary.glob("*/numba/research_*"))
    assert not list(installed.rglob("__pycache__"))


@posix_only
def test_a_spare_cache_that_others_can_write_is_not_used(tmp_path, monkeypatch):
    monkeypatch.setattr("tempfile.tempdir", str(tmp_path))
    folder = spare_cache()
    assert folder.parent == tmp_path
    folder.chmod(0o777)
    assert spare_cache() is None
