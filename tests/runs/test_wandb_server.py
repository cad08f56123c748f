"""W&B's real client, against the stand-in for its server."""

import json
import os
import re
import shutil
from pathlib import Path

import pytest

from research.runs.directory import RunDirectory
from tests.harness import (
    DEADLINE_SECONDS,
    USER_CONF,
    command_process,
    evaluated,
    rows,
    train,
    training_arguments,
)
from tests.stand_ins.wandb_server import ENTITY, serving

pytestmark = pytest.mark.slow

COUNTING = ("+experiment=counting", f"--config-dir={USER_CONF}", "logger=wandb")


@pytest.fixture
def server():
    with serving() as server:
        yield server
        assert not server.unknown


def variables_for(server):
    folders = {f"WANDB_{name}_DIR": str(Path(name).resolve()) for name in ("CACHE", "CONFIG", "DATA")}
    return server.environment | folders | {"NETRC": str(Path("none").resolve())}


def ended(server, name, *words):
    """Runs a command in a process of its own, since W&B reads its variables once in each."""
    with command_process(name, *words, env=os.environ | variables_for(server)) as process:
        printed = process.communicate(timeout=DEADLINE_SECONDS)[0]
        return process.returncode, printed


def losses(table):
    return [(row["step"], row["train/loss"]) for row in table if "train/loss" in row]


def test_an_online_run_arrives_with_its_task_and_method_and_goes_on_when_resumed(server):
    online = (*COUNTING, "logger.wandb.mode=online", "algo.gamma=0.5")
    for steps in (64, 128):
        code, printed = ended(server, "train", *training_arguments("run", *online, f"train.steps={steps}"))
        assert code == 0, printed
    run = RunDirectory("run")
    (sent,) = server.runs.values()
    assert list(server.runs) == [run.read_summary()["wandb_id"]]
    assert losses(sent.history) == losses(rows(run))
    assert sent.history[-1]["step"] == sent.config["train"]["steps"] == 128
    assert sent.config["method"] == "PPO, gamma 0.5"
    assert sent.fields["groupName"].startswith(f"{sent.config['task']}: PPO, gamma 0.5 #")
    assert sent.exit_codes == [0, 0]


def test_a_run_that_the_server_refuses_ends_before_it_trains(server):
    server.refused.add("UpsertBucket")
    code, printed = ended(server, "train", *training_arguments("run", *COUNTING, "logger.wandb.mode=online"))
    assert code == 1
    assert re.search("W&B cannot log online.*permission denied", printed), printed
    assert not rows(RunDirectory("run"))


def test_syncing_joins_the_pieces_of_a_moved_run_and_uploads_its_best_checkpoint(server, tmp_path):
    for steps in (32, 64):
        train(tmp_path / "cluster", *COUNTING, "logger.wandb.save_best=true", f"train.steps={steps}")
    Path("runs").mkdir()
    run = RunDirectory(shutil.move("cluster", "runs/laptop [é]"))

    server.refused.add("UpsertBucket")
    code, printed = ended(server, "sync", "runs=runs", "timeout=60")
    assert (code, "did not take all of runs/laptop [é]" in printed) == (1, True), printed
    server.refused.clear()
    code, printed = ended(server, "sync", "runs=runs", "timeout=60")
    assert code == 0, printed
    (sent,) = server.runs.values()
    assert losses(sent.history) == losses(rows(run))
    assert sent.config["train"]["steps"] == 64

    artifact = server.committed[-1]
    for name in json.loads(server.files[f"manifests/{artifact}"])["contents"]:
        (file := Path("download", name)).parent.mkdir(parents=True, exist_ok=True)
        file.write_bytes(server.files[f"{artifact}/{name}"])
    scores = evaluated(tmp_path, "run=download", "checkpoint=best", "episodes=2", "trust_run=true")
    assert scores["steps"] == run.read_summary()["best"]["steps"]

    assert "0 of 1 run(s)" in ended(server, "sync", "runs=runs")[1]


def test_the_dashboard_is_saved_with_runs_grouped_by_task_and_method(server):
    code, printed = ended(server, "dashboard", f"entity={ENTITY}", "project=paper")
    assert code == 0, printed
    assert f"/{ENTITY}/paper?nw=" in printed
    (view,) = server.views
    assert (view["entityName"], view["projectName"], view["displayName"]) == (ENTITY, "paper", "Game RL Lab")
    grouping = json.loads(view["spec"])["section"]["runSets"][0]["grouping"]
    assert [key["name"] for key in grouping] == ["task.value", "method.value", "group"]
    assert "media/variety" in view["spec"]

    server.refused.add("UpsertView2")
    code, printed = ended(server, "dashboard", f"entity={ENTITY}")
    assert (code, "W&B did not take the dashboard" in printed) == (1, True)
