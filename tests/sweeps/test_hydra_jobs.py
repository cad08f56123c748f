"""The jobs of sweeps and searches get Hydra's values and callbacks."""

import json
from ast import literal_eval

import pytest

from research import load_config
from research.config.folders import Folders
from research.config.overrides import parse_override, quoted
from research.runs.directory import RunDirectory
from research.runs.settings import setting_id
from research.sweeps.sweep import expand
from tests.harness import QUIET, USER_CONF, command, failure

DIARY = (
    *("--config-dir", USER_CONF, "+experiment=counting", *QUIET, "train.steps=32", "env._target_=toys.Diary"),
    *("env.folder=${hydra:runtime.output_dir}/replays", r"env.note=\${oc.env:HOME}", "env.table={2024:x}"),
    *("+hydra.callbacks.log={_target_:hooks.Log,file:calls}", "hydra.sweep.dir=sweep"),
)
GIVEN = {"length": 5, "note": "${oc.env:HOME}", "table": {2024: "x"}}


def taken_calls(tmp_path):
    calls = [json.loads(line) for line in (tmp_path / "calls").read_text().splitlines()]
    (tmp_path / "calls").unlink()
    return calls


def given_to_game(run):
    return literal_eval((run / "replays" / "given.txt").read_text("utf-8"))


@pytest.mark.slow
def test_a_sweeps_jobs_have_their_own_values_and_callbacks_hear_of_a_failure(tmp_path, capsys, monkeypatch):
    folder = tmp_path / "sweep"
    # The launcher's process composes the config again, and has to find this package too.
    (tmp_path / "shipped" / "policy").mkdir(parents=True)
    (tmp_path / "shipped" / "__init__.py").touch()
    (tmp_path / "shipped" / "policy" / "apart.yaml").write_text(
        "defaults: [mlp]\nnet_arch: {pi: [4], vf: [8]}"
    )
    monkeypatch.syspath_prepend(tmp_path)
    sweep = (
        "train",
        "-m",
        *DIARY,
        "hydra.searchpath=[pkg://shipped]",
        "policy=apart",
        "seed=${hydra:job.num}",
        "env.fault_at=10",
        "hydra/launcher=submitit_local",
    )
    command(*sweep, "env.fault=null")
    assert taken_calls(tmp_path) == [
        ["multirun_start"],
        ["job_end", "COMPLETED", 0, str(folder / "0")],
        ["multirun_end"],
    ]
    # The launcher now gets the second job alone.
    assert "1 of 2 jobs finished, 1 failed." in failure(capsys, *sweep[:-1], "env.fault=null,nan_reward")
    assert taken_calls(tmp_path) == [
        ["multirun_start"],
        ["job_end", "FAILED", 1, str(folder / "1")],
        ["multirun_end"],
    ]
    assert sorted(path.name for path in tmp_path.iterdir()) == ["shipped", "sweep"]
    assert given_to_game(folder / "0") == given_to_game(folder / "1") == GIVEN

    first, second = (RunDirectory(folder / name).read_config() for name in "01")
    assert (first["seed"], second["seed"]) == (0, 1)
    assert "hydra.job.num=1" in RunDirectory(folder / "1").read_summary()["arguments"]
    second["env"]["fault"] = None
    assert setting_id(first) == setting_id(second)


@pytest.mark.slow
def test_a_trial_resolves_its_own_settings_and_directory(tmp_path):
    folder = tmp_path / "sweep"
    search = ("+search=rates", "search.trials=1", "search.pruner=none", "eval.final_episodes=2")
    search += ("search.space.algo.learning_rate=[0.125]", "env.rate=${algo.learning_rate}")
    command("tune", *DIARY, *search, "search.space.env.text=['1e3']")
    assert given_to_game(folder / "trial-0") == GIVEN | {"rate": 0.125, "text": "1e3"}
    assert taken_calls(tmp_path) == [
        ["multirun_start"],
        ["job_end", "COMPLETED", 0, str(folder / "trial-0")],
        ["multirun_end"],
    ]
    tuned = load_config("+experiment=counting_tuned", "hydra.run.dir=again", config_dir=folder / "conf").env
    assert (tuned.folder, tuned.note, tuned.text) == (f"{tmp_path / 'again'}/replays", GIVEN["note"], "1e3")


@pytest.mark.parametrize("words", [["größe", "klein"], ["${hydra:job.num}", "b"]])
def test_swept_words_stay_apart_and_unresolved(words):
    [lines] = expand([f"env.name={','.join(map(quoted, words))}"], Folders())
    assert [parse_override(line).value() for line in lines] == words
