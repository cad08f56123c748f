"""Real Slurm, as .ci/with-slurm starts it. These cancel and pre-empt jobs, so they use no other cluster."""

import os
import subprocess

import pytest

from research.runs.directory import RunDirectory
from tests.harness import USER_CONF, command_process, refusal, rows, wait_until
from tests.reference import unavailable

pytestmark = pytest.mark.external
SWEEP = (
    *(
        "-m",
        "--config-dir",
        USER_CONF,
        "+experiment=counting",
        "logger=none",
        "eval.every=0",
        "eval.final_episodes=2",
    ),
    *("hydra/launcher=slurm", "hydra.launcher.cpus_per_task=1", "hydra.sweep.dir=sweep"),
)


@pytest.fixture(autouse=True)
def _private_slurm():
    if not os.environ.get("PRIVATE_SLURM"):
        unavailable("there is no Slurm of the tests' own; run them under .ci/with-slurm")


def slurm(*words):
    return subprocess.run(words, capture_output=True, text=True, check=True, timeout=60).stdout.split()


def has_begun(run):
    return run.metrics.exists() and run.metrics.stat().st_size


def test_a_job_that_is_pre_empted_and_then_runs_out_of_time_saves_and_continues(tmp_path):
    # It trains slowly for as long as this file exists.
    (brake := tmp_path / "brake").touch()
    run, starts = RunDirectory(tmp_path / "sweep" / "0"), tmp_path / "sweep" / "0" / "logs" / "job.log"
    limit = ("hydra.launcher.timeout_min=2", "hydra.launcher.signal_delay_s=70")
    with command_process(
        "train", *SWEEP, *limit, "train.steps=16000", "train.checkpoint_seconds=1e6", f"+env.brake={brake}"
    ) as sweep:
        wait_until(lambda: has_begun(run), sweep)
        slurm("sbatch", "--partition=urgent", "--cpus-per-task=2", "--output=/dev/null", "--wrap=true")
        wait_until(lambda: starts.read_text().count("Continuing from step") == 1, sweep)
        wait_until(lambda: starts.read_text().count("Continuing from step") == 2, sweep)
        brake.unlink()
        output = sweep.communicate(timeout=180)[0]
    assert sweep.returncode == 0, output
    assert starts.read_text().count("Saved at step") >= 2
    assert [row["step"] for row in rows(run)] == list(range(32, 16001, 32))
    assert "this job is timed-out" in "".join(
        path.read_text() for path in (tmp_path / "sweep").rglob("*_log.*")
    )


def test_a_cancelled_job_is_named_and_the_other_finishes(tmp_path, capsys):
    (brake := tmp_path / "brake").touch()
    cancelled, arguments = (
        RunDirectory(tmp_path / "sweep" / "0"),
        (*SWEEP, f"+env.brake={brake},null", "train.steps=3200"),
    )
    with command_process("train", *arguments) as sweep:
        wait_until(lambda: has_begun(cancelled), sweep)
        assert "scancel --name=" in refusal(capsys, "train", *arguments)
        slurm("scancel", min(slurm("squeue", "--noheader", "--format=%i")))
        output = sweep.communicate(timeout=180)[0]
    assert (sweep.returncode, "1 of 2 jobs finished, 1 interrupted." in output) == (1, True), output
    assert cancelled.read_summary()["steps"] > 0
    assert RunDirectory(tmp_path / "sweep" / "1").read_summary()["status"] == "finished"
