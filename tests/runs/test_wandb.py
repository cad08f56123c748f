import json
import os
import shutil
import socket
import struct
import subprocess
import sys
from pathlib import Path

import pytest
from wandb.proto.wandb_internal_pb2 import Record

from research.runs.directory import RunDirectory
from research.runs.wandb_dashboard import workspace
from research.runs.wandb_mirror import WandbMirror
from tests.harness import (
    TINY_ZELDA,
    USER_CONF,
    command_process,
    evaluated,
    rows,
    train,
    training_process,
)

COUNTING = ("+experiment=counting", f"--config-dir={USER_CONF}")


@pytest.fixture
def run(zelda_run, tmp_path):
    return RunDirectory(shutil.copytree(zelda_run.path, tmp_path / "copy (1) é"))


BLOCK_BYTES = 2**15


def wandb_reads(run, *arguments):
    """An offline run, through W&B's own reader."""
    reader = [Path(sys.executable).with_name("wandb"), "leet", *arguments, run.path / "wandb"]
    return json.loads(subprocess.run(reader, capture_output=True, timeout=60, check=True).stdout)


def test_wandb_gets_config_metrics_and_media_offline(tmp_path):
    run = train(tmp_path / "run", *TINY_ZELDA, "logger=wandb", "eval.final_episodes=2")
    history = wandb_reads(run, "history", "--keys=train/loss")
    assert history["axes"] == {"train/loss": "step"}
    logged, stored = (
        [(row["step"], row["train/loss"]) for row in table] for table in (history["rows"], rows(run))
    )
    assert logged == stored
    assert {path.suffix for path in run.path.glob("wandb/offline-*/files/media/**/*.*")} == {".png", ".gif"}
    summary = wandb_reads(run, "summary")
    assert (summary["config"]["env"]["problem"], summary["state"]) == ("zelda", "finished")


def test_wandb_marks_a_failed_run(tmp_path):
    with pytest.raises(SystemExit):
        train(tmp_path / "run", *COUNTING, "logger=wandb", "env.fault=nan_reward", "env.fault_at=40")
    assert wandb_reads(RunDirectory(tmp_path / "run"), "summary")["state"] == "failed"


@pytest.fixture
def no_server(tmp_path):
    """An environment in which W&B's address is a port of ours that refuses connections."""
    with socket.socket() as closed:
        closed.bind(("127.0.0.1", 0))
        own = {
            "NETRC": str(tmp_path / "none"),
            "WANDB_BASE_URL": f"http://127.0.0.1:{closed.getsockname()[1]}",
        }
        yield {name: value for name, value in os.environ.items() if name != "WANDB_API_KEY"} | own


@pytest.mark.parametrize(
    ("key", "words"), [({}, "WANDB_API_KEY"), ({"WANDB_API_KEY": "k" * 40}, "cannot reach")]
)
def test_online_without_a_key_or_a_server_warns_once_and_logs_offline(tmp_path, no_server, key, words):
    online = (*COUNTING, "logger=wandb", "logger.wandb.mode=online")
    with training_process(tmp_path / "run", *online, env=no_server | key) as process:
        warnings = [
            line for line in process.communicate(timeout=120)[0].splitlines() if "warning" in line.lower()
        ]
    assert (process.returncode, len(warnings), words in warnings[0]) == (0, 1, True), warnings
    assert list(tmp_path.glob("run/wandb/offline-run-*"))


def test_the_dashboard_needs_a_login(no_server):
    with command_process("dashboard", "entity=me", env=no_server) as process:
        assert "needs `wandb login`" in process.communicate(timeout=120)[0]


def test_seeds_share_a_group_and_a_resumed_run_keeps_its_id_and_its_steps(tmp_path):
    settings = {"one": "seed=0", "two": "seed=1", "other": "algo.gamma=0.5"}
    runs = {
        name: train(tmp_path / name, *COUNTING, "logger=wandb", setting) for name, setting in settings.items()
    }
    read = {name: wandb_reads(run, "summary") for name, run in runs.items()}
    assert group_of(runs["one"]) == group_of(runs["two"]) != group_of(runs["other"])
    assert [summary["config"]["seed"] for summary in read.values()] == [0, 1, 0]

    first = train(tmp_path / "one", *COUNTING, "logger=wandb", "train.steps=384")
    assert [path.name.rpartition("-")[2] for path in first.path.glob("wandb/offline-run-*")] == [
        first.read_summary()["wandb_id"]
    ] * 2
    assert [row["step"] for row in wandb_reads(first, "history", "--keys=train/loss")["rows"]] == [352, 384]


def records_of(run, kind):
    """W&B's reader shows neither groups nor artifacts, but its file is a log of its own protobuf records."""
    data, found = next(run.path.glob("wandb/offline-run-*/*.wandb")).read_bytes(), []
    place, record = 7, b""
    while place + 7 <= len(data):
        if (left := BLOCK_BYTES - place % BLOCK_BYTES) < 7:
            place += left
            continue
        _, length, part = struct.unpack_from("<IHB", data, place)
        record, place = record + data[place + 7 : place + 7 + length], place + 7 + length
        if part in (1, 4):  # A whole record, or the last part of one.
            found.append(Record.FromString(record))
            record = b""
    return [getattr(own, kind) for own in found if own.HasField(kind)]


def group_of(run):
    return records_of(run, "run")[0].run_group


def test_the_best_checkpoint_is_an_artifact_on_request_and_can_be_evaluated(tmp_path, monkeypatch):
    monkeypatch.setenv("WANDB_DATA_DIR", str(tmp_path))
    assert not records_of(train(tmp_path / "plain", *COUNTING, "logger=wandb"), "artifact")
    run = train(tmp_path / "run", *COUNTING, "logger=wandb", "logger.wandb.save_best=true")
    (artifact,) = records_of(run, "artifact")
    for entry in artifact.manifest.contents:
        (file := tmp_path / "download" / entry.path).parent.mkdir(parents=True, exist_ok=True)
        file.write_bytes((run.path / entry.path).read_bytes())
        assert entry.size == file.stat().st_size
    assert evaluated(tmp_path, "run=download", "checkpoint=best", "episodes=2")["steps"] == 320


def test_every_panel_of_the_dashboard_shows_what_is_really_logged(tmp_path):
    tiny = (
        "logger=wandb",
        "vec.n_envs=4",
        "algo.n_steps=32",
        "algo.batch_size=64",
        "train.steps=256",
        "eval.final_episodes=2",
    )
    maze = (
        "+experiment=binary_control_alp_gmm",
        "wrappers.max_step.steps=8",
        "env.width=14",
        "eval.max_steps=8",
    )
    logged = set()
    for name, overrides in (("maze", maze), ("duel", ("+experiment=duel_selfplay",))):
        run = train(tmp_path / name, *overrides, *tiny)
        logged |= {item.key or item.nested_key[0] for row in records_of(run, "history") for item in row.item}
    panels = [panel for section in workspace("me", "mine", "view").sections for panel in section.panels]
    curves = [panel for panel in panels if hasattr(panel, "y")]
    shown = {key for panel in panels for key in (panel.y if panel in curves else panel.media_keys)}
    assert len(shown) == len(panels) > 15
    assert shown | {panel.x for panel in curves} <= logged


def test_a_failing_mirror_does_not_stop_training(tmp_path, monkeypatch, capsys):
    monkeypatch.setattr(WandbMirror, "write_row", lambda *_: 1 / 0)
    run = train(tmp_path / "run", *COUNTING, "logger=wandb")
    assert capsys.readouterr().err.count("logger.wandb failed") == 1
    assert run.read_summary()["status"] == "finished"
