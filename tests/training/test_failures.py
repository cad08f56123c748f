import resource

import numpy as np
import pytest

from research.runs.directory import RunDirectory
from tests.harness import (
    DEADLINE_SECONDS,
    USER_CONF,
    command,
    refusal,
    training_arguments,
    training_process,
    weights,
)

pytestmark = pytest.mark.slow

COUNTING = ("+experiment=counting", f"--config-dir={USER_CONF}", "train.checkpoint_seconds=1e-9")


@pytest.mark.parametrize(
    ("overrides", "expected"),
    [
        (["env.fault=nan_reward"], "NaN or an infinite reward"),
        (["env.fault=nan_observation", "wrappers=[normalize]"], "NaN or an infinite observation"),
        (["env.fault=huge_reward"], "Training diverged"),
        (["env.fault=huge_reward", "algo.batch_size=4"], "Training diverged"),
        (["env.fault=die", "vec=subproc"], "died"),
    ],
)
@pytest.mark.filterwarnings("ignore")
def test_a_fault_fails_the_run_and_keeps_the_last_good_checkpoint(tmp_path, capsys, overrides, expected):
    run = RunDirectory(tmp_path / "run")
    assert expected in refusal(
        capsys, "train", *training_arguments(run.path, *COUNTING, "env.fault_at=40", *overrides)
    )
    summary = run.read_summary()
    assert (summary["status"], summary["steps"]) == ("failed", 64)
    assert expected in summary["error"]
    assert all(np.isfinite(array).all() for array in weights(run).values())


def test_a_write_that_fails_ends_the_run_which_can_then_be_resumed(tmp_path):
    """A limit on file size stands in for a full disk. The replay buffer outgrows it."""
    run = RunDirectory(tmp_path / "run")
    overrides = (
        "env=counter",
        COUNTING[1],
        COUNTING[2],
        "algo=dqn",
        "policy.net_arch=[4]",
        "train.steps=6000",
    )

    def limit():
        resource.setrlimit(resource.RLIMIT_FSIZE, (150_000, 150_000))

    with training_process(run.path, *overrides, preexec_fn=limit) as process:
        output = process.communicate(timeout=DEADLINE_SECONDS)[0]
    assert (process.returncode, run.read_summary()["status"]) == (1, "failed")
    assert "File too large" in output
    assert "Traceback" not in output
    assert run.checkpoints.load_latest(["steps"])["steps"] > 0
    command("train", f"resume={run.path}", "train.checkpoint_seconds=60")
    assert run.read_summary()["status"] == "finished"
