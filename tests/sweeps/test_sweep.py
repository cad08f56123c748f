import os
import signal
import subprocess
from contextlib import closing
from threading import Thread

import psutil
import pytest

from research.config.folders import Folders
from research.runs.directory import RunDirectory
from research.sweeps.job import Job, JobProcess
from research.sweeps.sweep import expand
from research.training.request import Request
from tests.harness import (
    DEADLINE_SECONDS,
    QUIET,
    USER_CONF,
    command,
    command_process,
    config,
    failure,
    is_gone,
    refusal,
    rows,
    same_weights,
    steps_of,
    train,
    wait_until,
)
from tests.stand_ins import executable

COUNTING = (
    "--config-dir",
    USER_CONF,
    "+experiment=counting",
    "logger=none",
    "eval.final_episodes=0",
    "eval.every=0",
)
ENDLESS = (
    *COUNTING,
    "train.steps=1e9",
    "train.checkpoint_seconds=0.2",
    "hydra/launcher=joblib",
    "hydra.launcher.n_jobs=2",
)


def statuses(folder):
    return [RunDirectory(path).read_summary().get("status") for path in sorted(folder.glob("[0-9]*"))]


@pytest.mark.slow
def test_a_job_in_a_parallel_sweep_gets_its_share_of_cores_and_equals_the_job_alone(tmp_path, monkeypatch):
    monkeypatch.setattr("research.sweeps.sweep.usable_cores", lambda: 2)
    workers = ("vec=subproc", "vec.n_envs=2")
    command(
        "train",
        "-m",
        *COUNTING,
        *workers,
        "seed=3,4",
        "hydra/launcher=joblib",
        "hydra.sweep.dir=my sweep (1)",
    )
    swept = RunDirectory(tmp_path / "my sweep (1)" / "1")
    assert swept.read_config()["train"]["threads"] == 1
    assert same_weights(
        swept, train(tmp_path / "alone", *swept.read_summary()["arguments"], "train.threads=1")
    )


@pytest.mark.slow
def test_failed_jobs_stop_no_others_and_a_repeat_runs_only_what_is_left(tmp_path, capsys):
    sweep = (
        "train",
        "-m",
        *COUNTING,
        "+env.fault=die,null,nan_reward",
        "+env.fault_at=40",
        "hydra.sweep.dir=sweep",
    )
    with pytest.raises(SystemExit, match="1"):
        command(*sweep)
    output = capsys.readouterr()
    assert statuses(tmp_path / "sweep") == ["failed", "finished", "failed"]
    assert "1 of 3 jobs finished, 2 failed." in output.err
    assert all(
        words in output.out
        for words in ("+env.fault=die", "killed by signal 9", "[2] Error: The environment gave a NaN")
    )

    finished = (tmp_path / "sweep" / "1" / "summary.json").stat().st_mtime_ns
    with pytest.raises(SystemExit):
        command(*(word.replace(",nan_reward", "") if isinstance(word, str) else word for word in sweep))
    assert "1 of 2 jobs to run" in capsys.readouterr().out
    assert (tmp_path / "sweep" / "1" / "summary.json").stat().st_mtime_ns == finished


@pytest.mark.slow
def test_a_breakpoint_in_a_job_prompts_and_takes_commands(tmp_path):
    (tmp_path / "pausing.py").write_text(
        "import toys\nclass Game(toys.Counter):\n"
        "    def step(self, action):\n"
        "        Game.step = toys.Counter.step\n"
        "        answer = 42\n"
        "        breakpoint()\n"
        "        return self.step(action)\n"
    )
    arguments = ("-m", *COUNTING, "env._target_=pausing.Game", "train.steps=32", "hydra.sweep.dir=sweep")
    with command_process("train", *arguments, stdin=subprocess.PIPE) as sweep:
        shown = []
        reader = Thread(target=lambda: shown.extend(iter(lambda: sweep.stdout.read(1), "")))
        reader.start()
        wait_until(lambda: "".join(shown).endswith("(Pdb) "))
        print("p answer + 1", "continue", sep="\n", file=sweep.stdin, flush=True)
        assert sweep.wait(DEADLINE_SECONDS) == 0
        reader.join(DEADLINE_SECONDS)
    assert "(Pdb) 43" in "".join(shown)
    assert "1 of 1 jobs finished." in "".join(shown)


@pytest.mark.slow
def test_only_a_jobs_latest_attempt_counts(tmp_path):
    job = Job(tmp_path / "job")
    job.prepare(Request(config("+experiment=counting", *QUIET).values, [], [], job.directory), 1, "0")
    job.log.write_text("Error: It was killed by signal 9.\n")
    with closing(JobProcess(job)) as process:
        wait_until(process.has_ended)
    assert job.outcome() == ("finished", "")


@pytest.mark.slow
def test_engine_jobs_run_side_by_side(tmp_path):
    game = (
        "env=godot",
        f"env.executable={executable(tmp_path, 'godot_game')}",
        "algo.n_steps=32",
        "algo.batch_size=64",
        "train.steps=64",
    )
    jobs = [Job(tmp_path / "sweep" / name) for name in "01"]
    for job in jobs:
        job.prepare(Request(config(*QUIET, *game).values, [], [], job.directory), 1, job.directory.name)
    with closing(JobProcess(jobs[0])) as one, closing(JobProcess(jobs[1])) as other:
        wait_until(lambda: one.has_ended() and other.has_ended())
    assert statuses(tmp_path / "sweep") == ["finished"] * 2


@pytest.mark.parametrize("how", [signal.SIGINT, signal.SIGKILL])
@pytest.mark.slow
def test_a_sweep_that_is_stopped_saves_leaves_no_process_and_continues(tmp_path, how):
    folder, arguments = tmp_path / "sweep", ("-m", *ENDLESS, "seed=0,1,2", "hydra.sweep.dir=sweep")
    with command_process("train", *arguments) as sweep:
        wait_until(lambda: steps_of(folder / "0") and steps_of(folder / "1"))
        family = psutil.Process(sweep.pid).children(recursive=True)
        # A terminal sends Ctrl-C to the whole group.
        os.killpg(sweep.pid, how) if how == signal.SIGINT else sweep.kill()
        wait_until(lambda: all(map(is_gone, family)))
        assert how == signal.SIGKILL or "not started" in sweep.communicate(timeout=60)[0]
    assert statuses(folder) == ["interrupted", "interrupted", None]

    if how == signal.SIGINT:
        budget = max(steps_of(folder / "0"), steps_of(folder / "1")) + 64
        command("train", "-m", *COUNTING, "seed=0,1", f"train.steps={budget}", "hydra.sweep.dir=sweep")
        for name in "01":
            assert [row["step"] for row in rows(RunDirectory(folder / name))] == list(
                range(32, budget + 1, 32)
            )


@pytest.mark.parametrize(
    ("overrides", "words"),
    [
        ("seed=0,1 algo.gamma=0.9,1.5", "Job 1 (seed=0 algo.gamma=1.5)"),
        ("algo=ppo,sac", "Job 1 (algo=sac)"),
        ("seed=range(101) algo.n_epochs=range(1,101)", "more than 10,000"),
        ("algo.gamma=interval(0.5,1)", "research.tune"),
        ("seed=0,1 hydra.sweep.subdir=same", "same hydra.sweep.subdir"),
        ("seed=0,1 hydra/launcher=slurm", "no Slurm here"),
        ("seed=0,1 train=3", "train is a section"),
        ("seed=0,1 hydra/launcher=jobli", "Did you mean joblib?"),
        ("+search=ppo", "research.tune"),
    ],
)
def test_every_job_is_checked_before_the_first_starts(tmp_path, capsys, monkeypatch, overrides, words):
    monkeypatch.setenv("PATH", "")
    assert words in refusal(capsys, "train", "-m", *COUNTING, *overrides.split())
    assert not list(tmp_path.iterdir())


def test_a_launcher_is_not_ignored_without_m(capsys, monkeypatch):
    monkeypatch.setenv("PATH", "")
    assert "no Slurm here" in failure(capsys, "train", *COUNTING, "hydra/launcher=slurm")


def test_sweeps_are_read_as_hydra_reads_them(tmp_path):
    (tmp_path / "experiment").mkdir()
    (tmp_path / "experiment" / "grid.yaml").write_text(
        "# @package _global_\nhydra:\n  sweeper:\n    params:\n      seed: range(3)\n      algo.gamma: "
        "0.5,0.6\n"
    )
    lines = ["+experiment=grid", "seed=7,8", "algo=glob(*ppo,exclude=rec*)", "policy.net_arch=[8],[4,4]"]
    assert expand(lines, Folders(tmp_path)) == [
        ["algo.gamma=0.5", "algo.gamma=0.6"],
        ["+experiment=grid"],
        ["seed=7", "seed=8"],
        ["algo=maskable_ppo", "algo=ppo"],
        ["policy.net_arch=[8]", "policy.net_arch=[4,4]"],
    ]
