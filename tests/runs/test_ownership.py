"""No command removes, reads or replaces what belongs to the user or to another command."""

import shutil
from concurrent.futures import ThreadPoolExecutor
from importlib import import_module
from pathlib import Path
from unittest.mock import patch

import pytest

from research import UserError, load_config, run_experiment
from research.runs.directory import RunDirectory
from research.sweeps import sweep
from research.system.files import replacing
from research.system.locks import is_locked, locked
from research.training import request
from tests.harness import QUIET, USER_CONF, command, refusal, train, training_arguments

pytestmark = pytest.mark.slow


COUNTING = ("+experiment=counting", f"--config-dir={USER_CONF}")


def contents(folder):
    return {path: path.is_file() and path.read_bytes() for path in Path(folder).rglob("*")}


def meanwhile(target, interloper):
    """Calls `interloper` in the middle of a command: when that first reaches the function `target`."""
    module, name = target
    original, waiting = getattr(module, name), [interloper]

    def interrupted(*arguments, **options):
        while waiting:
            waiting.pop()()
        return original(*arguments, **options)

    return patch.object(module, name, interrupted)


def test_copies_in_a_run_are_neither_read_nor_removed(tmp_path, capsys):
    run = train(tmp_path / "run", *COUNTING)
    first = run.checkpoints.newest_first()[-1]
    names = (
        "step-keep.npz",
        "step-5.npz",
        f"{first.stem} (copy).npz",
        "step-0000009999999.npz",
        ".x.partial",
    )
    copies = [shutil.copyfile(first, first.with_name(name)) for name in names]
    (notes := run.code / "step-notes").mkdir()
    (notes / "toys.py").write_text("mine = 1")
    (left_by_a_crash := first.with_name(".0123456789abcdef.partial")).touch()
    run.media.mkdir(exist_ok=True)
    (run.media / "my-holiday.png").write_bytes(b"private")
    capsys.readouterr()

    command("train", f"resume={run.path}", "train.steps=384")
    printed = capsys.readouterr()
    assert "Continuing from step 320" in printed.out
    assert not printed.err
    assert [path.name for path in run.checkpoints.newest_first()] == [
        "step-0000000000384.npz",
        "step-0000000000320.npz",
    ]
    assert all(copy.exists() for copy in copies)
    assert not left_by_a_crash.exists()
    command("report", f"runs={run.path}", "out=report")
    assert "from run" not in Path("report/index.html").read_text()


@pytest.mark.parametrize("name", ["spaces.json", "checkpoints/best.npz", "0/logs/job.json"])
def test_a_new_run_leaves_a_folder_with_results_alone(tmp_path, capsys, name):
    (file := tmp_path / "mine" / name).parent.mkdir(parents=True)
    file.write_text("mine")
    before = contents(tmp_path)
    assert "Choose another" in refusal(capsys, "train", *training_arguments("mine", *COUNTING))
    assert contents(tmp_path) == before


def test_a_run_is_locked_from_the_check_of_its_config_on():
    def start(seed):
        return run_experiment(load_config(COUNTING[0], *QUIET, f"seed={seed}", config_dir=USER_CONF), "run")

    def second():
        with pytest.raises(UserError, match="in use by a live run"):
            start(2)

    with meanwhile((request, "check_config"), second):
        assert start(1).config.seed == 1
    with pytest.raises(UserError, match="seed is 1, not 2"):
        start(2)


@pytest.mark.parametrize(
    ("name", "words", "target"),
    [
        ("generate", ("count=1", "keep=all"), "research.generation.attempts.generate_levels"),
        ("evaluate", ("episodes=1", "baseline=false"), "research.evaluation.scorecards.show_scores"),
        ("export", ("target=onnx", "overwrite=true"), "research.exporting.targets.exported"),
        ("report", (), "research.reporting.page.write_report"),
    ],
)
def test_a_second_command_with_the_same_out_is_refused(zelda_run, tmp_path, capsys, name, words, target):
    source = (f"runs={zelda_run.path}",) if name == "report" else (f"run={zelda_run.path}",)
    messages = []

    def second():
        messages.append(refusal(capsys, name, *source, *words, f"out={tmp_path}/new/../new/out"))

    module, _, function = target.rpartition(".")
    with meanwhile((import_module(module), function), second):
        command(name, *source, *words, "out=new/out")
    assert "is being written by another command" in messages[0]
    assert Path("new/out").exists()
    assert not list(tmp_path.rglob(".*"))


def test_a_report_replaces_only_a_reports_figures(zelda_run, capsys):
    Path("paper/figures").mkdir(parents=True)
    Path("paper/figures/scores.pdf").write_text("mine")
    before = contents("paper")
    assert "figures/scores.pdf" in refusal(capsys, "report", f"runs={zelda_run.path}", "out=paper")
    assert contents("paper") == before


def test_a_sweep_and_a_search_keep_others_out_of_their_folder(capsys):
    words = (*COUNTING, "logger=none", "hydra.sweep.dir=shared")

    def others():
        assert "live sweep or search" in refusal(capsys, "train", "-m", *words, "seed=2")
        assert "live sweep or search" in refusal(capsys, "tune", *words, "+search=rates")
        raise KeyboardInterrupt

    with meanwhile((sweep, "plan_jobs"), others), pytest.raises(SystemExit, match="130"):
        command("train", "-m", *words, "seed=1")
    assert not Path("shared").exists()


def test_files_with_similar_names_can_be_written_at_once(tmp_path):
    with replacing(tmp_path / "scores-a.json") as one, replacing(tmp_path / "scores-b.json") as other:
        one.write(b"a")
        other.write(b"b")
    assert contents(tmp_path) == {tmp_path / "scores-a.json": b"a", tmp_path / "scores-b.json": b"b"}


def test_a_lock_has_one_holder_however_often_it_changes_hands(tmp_path):
    (counter := tmp_path / "counter").write_text("0")

    def count(_):
        try:
            with locked(tmp_path / ".lock", "taken"):
                counter.write_text(str(int(counter.read_text()) + 1))
        except UserError as error:
            return 0 if str(error) == "taken" else None
        return 1

    with ThreadPoolExecutor(8) as pool:
        assert sum(pool.map(count, range(400))) == int(counter.read_text()) > 0
    assert not is_locked(tmp_path / ".lock")


def test_the_lock_file_of_a_dead_process_keeps_nobody_out(tmp_path):
    (tmp_path / ".lock").touch()
    run = RunDirectory(tmp_path)
    assert not run.is_live()
    with run.locked():
        assert run.is_live()
