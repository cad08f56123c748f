import json
import os
import re
import shlex
import shutil
import socket
import struct
import subprocess
import sys
from pathlib import Path

import pytest
import yaml
from wandb.proto.wandb_internal_pb2 import Record
from wandb.sdk.launch.sweeps.utils import create_sweep_command_args
from wandb.sdk.lib.config_util import save_config_file_from_dict

from research.runs.directory import RunDirectory
from research.tracking.wandb_account import workspace
from research.tracking.wandb_mirror import WandbMirror
from tests import forking
from tests.harness import (
    DEADLINE_SECONDS,
    ROOT,
    TINY_ZELDA,
    USER_CONF,
    command,
    command_process,
    config,
    failure,
    refusal,
    rows,
    train,
    training_arguments,
)

pytestmark = pytest.mark.slow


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
            # The client would wait ten seconds to learn who is logged in.
            "WANDB_X_DISABLE_VIEWER": "true",
        }
        yield {name: value for name, value in os.environ.items() if name != "WANDB_API_KEY"} | own


# A notebook that has a run of its own open. W&B's system monitor would query a cloud metadata address.
ONLINE = """
import wandb
from research import RunError, load_config, run_experiment
from research.tracking import wandb_mirror

wandb_mirror.DEADLINE_SECONDS = 1
wandb.setup(wandb.Settings(x_disable_stats=True, x_disable_meta=True, x_disable_machine_info=True))
wandb.init(mode="offline", dir=".")
try:
    run_experiment(load_config("+experiment=cartpole", "logger.wandb.mode=online"), "run")
except RunError as error:
    print(error)
"""


@pytest.mark.parametrize("key", [{}, {"WANDB_API_KEY": "k" * 40}], ids=["no key", "no server"])
def test_online_that_cannot_be_had_is_an_error(no_server, key):
    pipes = {"stdin": subprocess.DEVNULL, "stdout": subprocess.PIPE, "text": True}
    with forking.popen([sys.executable, "-c", ONLINE], env=no_server | key, **pipes) as process:
        try:
            printed = process.communicate(timeout=DEADLINE_SECONDS)[0]
        finally:
            process.kill()
    assert "W&B cannot log online" in printed
    assert ("wandb login" in printed) == (not key), printed
    assert RunDirectory("run").read_summary()["status"] == "failed"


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
    assert not records_of(first, "artifact")
    assert [record.resume for record in records_of(first, "run")] == [True, True]


def records_of(run, kind):
    """W&B's reader shows neither groups nor artifacts, but its file is a log of its own protobuf records."""
    pieces = sorted(run.path.glob("wandb/offline-run-*/*.wandb"), key=os.path.getmtime)
    return [getattr(own, kind) for piece in pieces for own in records_in(piece) if own.HasField(kind)]


def records_in(piece):
    data, found = piece.read_bytes(), []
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
    return found


def group_of(run):
    return records_of(run, "run")[0].run_group


@pytest.mark.parametrize("target", ["my.algorithms.Learner", "my.algorithms:Learner"])
def test_a_group_is_named_after_the_last_word_of_a_target(tmp_path, target):
    chosen = config("+experiment=counting", "logger=wandb")
    own = {"env": {"_target_": "my.Game"}, "algo": {"_target_": target}, "policy": {"_target_": "my.Net"}}
    run = RunDirectory(tmp_path)
    WandbMirror(chosen.logger["wandb"], run, chosen.values | own).finish({"status": "finished"})
    assert group_of(run).startswith("Game: Learner #")


# Opens the mirror as a notebook would, twice, by the same relative path from two working directories.
TWO_RUNS = """
import os
from pathlib import Path
import psutil
from research.config.compose import compose_config
from research.runs.directory import RunDirectory
from research.tracking.wandb_mirror import WandbMirror

config = compose_config(["+experiment=cartpole"], None)
before, home = dict(os.environ), Path.cwd()
for name in ("one", "two"):
    (home / name / "run").mkdir(parents=True)
    os.chdir(home / name)
    mirror = WandbMirror(config.logger["wandb"], RunDirectory("run"), config.values)
    (service,) = psutil.Process().children()
    assert service.environ()["WANDB_ERROR_REPORTING"] == "false"
    mirror.write_row({name: 1}, step=1)
    mirror.finish({"status": "finished"})
    assert dict(os.environ) == before
"""


@pytest.mark.parametrize(
    "agent", [{}, {"WANDB_SWEEP_ID": "s1", "WANDB_MODE": "offline"}], ids=["own", "trial"]
)
def test_runs_of_one_process_stay_apart_and_leave_its_environment_alone(tmp_path, no_server, agent):
    # The capital tells this value from the mirror's own, and keeps reports off if the mirror sets none.
    environment = no_server | agent | {"WANDB_RUN_ID": "given", "WANDB_ERROR_REPORTING": "False"}
    script = [sys.executable, "-c", TWO_RUNS]
    process = subprocess.run(script, env=environment, capture_output=True, text=True, timeout=120)
    assert process.returncode == 0, process.stderr
    assert "online" not in process.stderr
    ids = []
    for name in ("one", "two"):
        run = RunDirectory(tmp_path / name / "run")
        (record,), (row,) = records_of(run, "run"), records_of(run, "history")
        assert name in {item.key or item.nested_key[0] for item in row.item}
        assert record.run_id == run.read_summary()["wandb_id"]
        ids.append(record.run_id)
    assert ids[0] != ids[1]
    assert (ids[0] == "given") == bool(agent)


def documented(language):
    return re.findall(rf"```{language}\n(.*?)```", (ROOT / "docs/reports.md").read_text(), re.DOTALL)


def test_the_documented_sweep_trains_a_trial_that_keeps_its_identity_when_resumed(tmp_path, no_server):
    """No agent and no server run. The trial logs offline."""
    sweep = yaml.safe_load(documented("yaml")[-1])
    parameters = {key: {"value": 0.005} for key in sweep["parameters"]}
    macros = {"env": [], "interpreter": [sys.executable], "program": [sweep["program"]]}
    macros |= create_sweep_command_args({"args": parameters})
    words = [word for part in sweep["command"] for word in macros.get(part.strip("${}"), [part])]
    save_config_file_from_dict(str(tmp_path / "trial.yaml"), parameters)
    agent = {
        "WANDB_SWEEP_ID": "s1",
        "WANDB_RUN_ID": "trial1",
        "WANDB_PROJECT": "theirs",
        "WANDB_MODE": "offline",
        "WANDB_ENTITY": "team",
        "WANDB_SWEEP_PARAM_PATH": "trial.yaml",
    }
    run = RunDirectory(tmp_path / "run")
    tiny = ("vec.n_envs=2", "algo.n_steps=8", "algo.batch_size=16", "train.steps=16", "eval.final_episodes=1")
    words += training_arguments(run.path, "logger=wandb", *tiny)
    trial = subprocess.run(
        words, env=no_server | agent, capture_output=True, text=True, timeout=120, check=True
    )
    assert "sweep s1 cannot choose" in trial.stderr
    assert run.read_config()["algo"]["gamma"] == 0.005
    assert wandb_reads(run, "history", f"--keys={sweep['metric']['name']}")["rows"]

    command("train", f"resume={run.path}", "train.steps=32")
    identities = [(own.entity, own.project, own.sweep_id, own.run_id) for own in records_of(run, "run")]
    assert identities == [("team", "theirs", "s1", "trial1")] * 2
    assert run.read_summary()["wandb_id"] == "trial1"


def test_a_sweep_is_refused_as_a_trial(monkeypatch, capsys):
    monkeypatch.setenv("WANDB_SWEEP_ID", "s1")
    monkeypatch.setenv("WANDB_RUN_ID", "trial1")
    assert "is one run" in refusal(capsys, "train", "-m", *COUNTING, "logger=none", "seed=0,1")


@pytest.fixture
def sweep_folder(tmp_path, no_server, monkeypatch):
    """Two runs at different depths, of which the first was resumed."""
    for name in ("NETRC", "WANDB_BASE_URL"):
        monkeypatch.setenv(name, no_server[name])
    first = train(tmp_path / "runs/gamma/0", *COUNTING, "logger=wandb", "train.steps=32")
    shutil.copytree(first.path, tmp_path / "runs/gamma/deeper [é]/1", symlinks=True)
    train(first.path, *COUNTING, "logger=wandb", "train.steps=64")
    return tmp_path / "runs/gamma"


def test_the_documented_sync_finds_each_piece_that_waits_at_any_depth(sweep_folder, capfd):
    def listed(*words):
        capfd.readouterr()
        command("sync", *words)
        return sorted(re.findall(r"wandb: +(\S+\.wandb)$", capfd.readouterr().err, re.MULTILINE))

    pieces = sorted(sweep_folder.glob("**/offline-run-*/*.wandb"))
    from_their_runs = [str(Path(*piece.parts[-3:])) for piece in pieces]
    (line,) = [block for block in documented("sh") if "research.sync" in block]
    words = shlex.split(line)[3:]
    assert "dry_run=true" in words
    assert len(pieces) == 3
    assert listed(*words) == sorted(from_their_runs)
    pieces[0].with_suffix(".wandb.synced").touch()
    assert listed("runs=runs/gamma/0", "dry_run=true") == [from_their_runs[1]]


def test_sync_leaves_out_a_live_run_and_refuses_a_folder_without_runs(sweep_folder, capfd):
    run = RunDirectory(sweep_folder / "0")
    with run.locked():
        command("sync", f"runs={run.path}", "dry_run=true")
    messages = capfd.readouterr().err
    assert "is still training" in messages
    assert "Would sync" not in messages
    run.update_summary(status="running")
    command("sync", f"runs={run.path}", "dry_run=true")
    assert "Would sync" not in capfd.readouterr().err
    assert "holds no runs" in refusal(capfd, "sync", "runs=absent", "dry_run=true")


def test_sync_says_when_an_upload_did_not_happen(sweep_folder, tmp_path, monkeypatch, capsys):
    """A script takes the place of W&B's command, so nothing is uploaded."""
    (stand_in := tmp_path / "stand_in").mkdir()
    monkeypatch.setenv("PYTHONPATH", str(stand_in))
    endings = {
        "raise SystemExit(1)": "`wandb sync` failed",
        "import time; time.sleep(60)": "within timeout=1 seconds",
    }
    for script, words in endings.items():
        (stand_in / "wandb.py").write_text(script)
        assert words in failure(capsys, "sync", "runs=runs/gamma", "timeout=1")


def test_every_panel_of_the_dashboard_shows_what_is_really_logged(tmp_path):
    tiny = (
        "logger=wandb",
        "vec.n_envs=4",
        "algo.n_steps=32",
        "algo.batch_size=64",
        "train.steps=256",
        "eval.final_episodes=4",
        "eval.sets.far={eval.max_steps:7}",
    )
    maze = (
        "+experiment=binary_control_alp_gmm",
        "wrappers.max_step.steps=8",
        "env.width=14",
        # Open maps are playable, and so give a variety plot.
        "env.layout=null",
        "env.parameters={random_probs:false}",
        "env.probabilities={empty:0.99,solid:0.01}",
        "eval.max_steps=8",
    )
    logged = set()
    for name, overrides in (("maze", maze), ("duel", ("+experiment=duel_selfplay",))):
        run = train(tmp_path / name, *overrides, *tiny)
        logged |= {item.key or item.nested_key[0] for row in records_of(run, "history") for item in row.item}
    panels = [panel for section in workspace("me", "mine", "view").sections for panel in section.panels]
    patterns = [panel.metric_regex for panel in panels if getattr(panel, "metric_regex", None)]
    assert [sorted(filter(re.compile(pattern).search, logged)) for pattern in patterns] == [
        ["eval/far/return", "eval/mean_reward"],
        ["eval/far/success", "eval/success_rate"],
        ["eval/far/win", "eval/win"],
    ]
    panels = [panel for panel in panels if not getattr(panel, "metric_regex", None)]
    curves = [panel for panel in panels if hasattr(panel, "y")]
    shown = {key for panel in panels for key in (panel.y if panel in curves else panel.media_keys)}
    assert len(shown) == len(panels) > 15
    assert shown | {panel.x for panel in curves} <= logged


def test_a_failing_mirror_does_not_stop_training(tmp_path, monkeypatch, capsys):
    monkeypatch.setattr(WandbMirror, "write_row", lambda *_: 1 / 0)
    run = train(tmp_path / "run", *COUNTING, "logger=wandb")
    assert capsys.readouterr().err.count("logger.wandb failed") == 1
    assert run.read_summary()["status"] == "finished"
