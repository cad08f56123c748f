import shutil

import pytest
import yaml
from PIL import Image
from tensorboard.backend.event_processing.event_accumulator import EventAccumulator

from research.runs.directory import RunDirectory
from tests.harness import TINY_ZELDA, USER_CONF, command, refusal, rows, train, training_arguments

pytestmark = pytest.mark.slow


COUNTING = ("+experiment=counting", f"--config-dir={USER_CONF}")


@pytest.fixture
def run(zelda_run, tmp_path):
    return RunDirectory(shutil.copytree(zelda_run.path, tmp_path / "copy (1) é"))


def test_a_finished_run_holds_its_record(zelda_run):
    summary = zelda_run.read_summary()
    assert (summary["format"], summary["status"], summary["steps"]) == (3, "finished", 1024)
    assert summary["seconds"] > 0
    assert summary["scores"]["return"]["mean"] == rows(zelda_run)[-1]["eval/mean_reward"]
    assert {"torch", "game-rl-lab"} <= summary["versions"].keys()
    assert [row["step"] for row in rows(zelda_run)] == list(range(128, 1025, 128))
    assert {"rollout/ep_rew_mean", "rollout/success_rate", "train/value_loss"} <= rows(zelda_run)[-1].keys()
    assert "research." not in (zelda_run.path / "config.yaml").read_text()
    assert {Image.open(path).format for path in zelda_run.media.iterdir()} == {"GIF", "PNG"}
    assert zelda_run.checkpoints.best.exists()


def test_runs_go_under_runs_by_default_and_sweeps_get_one_directory_each(tmp_path):
    arguments = training_arguments("", *COUNTING)[:-1]
    command("train", *arguments)
    assert len(list(tmp_path.glob("runs/counting/*/summary.json"))) == 1
    command("train", "-m", *arguments, "seed=4,5", "hydra.sweep.dir=sweep")
    assert [RunDirectory(f"sweep/{job}").read_config()["seed"] for job in (0, 1)] == [4, 5]


def test_a_finished_run_is_left_alone_until_its_budget_is_raised(run, capsys):
    before = rows(run)
    train(run.path, *TINY_ZELDA)
    assert "has finished" in capsys.readouterr().out
    command("train", f"resume={run.path}", "train.steps=1280")
    assert rows(run)[:8] == before
    assert [row["step"] for row in rows(run)[8:]] == [1152, 1280]
    assert run.read_config()["env"]["problem"] == "zelda"


@pytest.mark.parametrize(
    ("change", "expected"),
    [
        ("seed=1", "seed is 0, not 1"),
        ("train.threads=2", "train.threads is 1, not 2"),
        (
            "wrappers=[normalize,budget_mix,change_cost,level_features]",
            "wrappers is ['budget_mix', 'change_cost', 'level_features', 'normalize']",
        ),
    ],
)
def test_another_config_is_refused_by_key(run, capsys, change, expected):
    before = (run.path / "config.yaml").read_bytes()
    assert expected in refusal(capsys, "train", *training_arguments(run.path, *TINY_ZELDA, change))
    assert expected in refusal(capsys, "train", f"resume={run.path}", change)
    assert (run.path / "config.yaml").read_bytes() == before


def test_a_run_that_lacks_a_newer_option_opens_with_its_default(run):
    values = run.read_config()
    del values["algo"]["target_kl"], values["eval"]["max_steps"]
    (run.path / "config.yaml").write_text(yaml.safe_dump(values, sort_keys=False))
    command("train", f"resume={run.path}", "train.steps=1152")
    assert run.read_summary()["steps"] == 1152


def test_a_newer_format_is_refused(run, capsys):
    run.update_summary(format=99)
    assert "format 99" in refusal(capsys, "evaluate", f"run={run.path}")


def test_someone_elses_config_is_not_overwritten(tmp_path, capsys):
    (tmp_path / "config.yaml").write_text("mine: 1")
    assert "is not a run's" in refusal(capsys, "train", "hydra.run.dir=.")
    assert (tmp_path / "config.yaml").read_text() == "mine: 1"


def test_tensorboard_mirrors_the_rows(tmp_path):
    run = train(tmp_path / "run", *TINY_ZELDA, "logger=tensorboard", "eval.final_episodes=2")
    events = EventAccumulator(str(run.path / "tensorboard")).Reload()
    assert [event.value for event in events.Scalars("train/loss")] == pytest.approx(
        [r["train/loss"] for r in rows(run)]
    )
    assert set(events.Tags()["images"]) == {"media/levels", "media/episode"}
