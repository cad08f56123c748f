"""`${hydra:...}` has the job's values, and each value is resolved once."""

import shutil
from ast import literal_eval

import pytest
import yaml
from hypothesis import given
from hypothesis import strategies as st
from omegaconf import OmegaConf

from research import UserError, load_config, load_run, run_experiment
from research.config.compose import composed
from research.config.environment import as_dict_config, plain_values
from research.config.folders import Folders
from research.config.target import Target
from research.config.values import as_written
from research.runs.directory import RunDirectory
from research.runs.settings import setting_id
from tests.harness import QUIET, USER_CONF, command

DIARY = ("+experiment=counting", *QUIET, "env._target_=toys.Diary", "train.steps=32")
REPLAYS = "env.folder=${hydra:runtime.output_dir}/replays"
ESCAPED = r"env.note=\${oc.env:HOME}"


def train(*words):
    command("train", "--config-dir", USER_CONF, *DIARY, *words)


def given_to_game(folder):
    """Removes the record, so that the next command has to write its own."""
    given = literal_eval((folder / "given.txt").read_text("utf-8"))
    shutil.rmtree(folder)
    return given


@pytest.mark.slow
def test_a_run_is_trained_moved_resumed_and_played(tmp_path, monkeypatch):
    (home := tmp_path / "my runs (é)").mkdir()
    monkeypatch.chdir(home)
    train(REPLAYS, ESCAPED, "env.home=${hydra:runtime.cwd}", "env.label=nan", "hydra.run.dir=r${seed}")
    expected = {"length": 5, "note": "${oc.env:HOME}", "home": str(home)}

    first, moved = home / "r0", home / "moved"
    (first / "replays" / "given.txt").write_text("{}")
    first.rename(moved)
    command("train", f"resume={moved}", "train.steps=64")
    assert RunDirectory(moved).read_summary()["steps"] == 64
    text = (moved / "replays" / "given.txt").read_text("utf-8")
    assert text == repr(expected | {"label": float("nan")})

    command("evaluate", f"run={moved}", "episodes=1", "env.label=${env.note}/${seed}")
    assert given_to_game(moved / "replays") == expected | {"label": "${oc.env:HOME}/0"}
    assert load_run(moved).config.env.note == "${oc.env:HOME}"
    assert [path.name for path in home.iterdir()] == [moved.name]


@pytest.mark.slow
def test_python_gives_each_run_its_own_folder_and_seeds_stay_one_setting(tmp_path):
    cfg = load_config(*DIARY, REPLAYS, ESCAPED, config_dir=USER_CONF)
    first = run_experiment(cfg, "first")
    again = first.config
    again.seed = 1
    run_experiment(again, "second")
    assert sorted(path.name for path in tmp_path.iterdir()) == ["first", "second"]
    for name in ("first", "second"):
        assert given_to_game(tmp_path / name / "replays")["note"] == "${oc.env:HOME}"

    one, other = (RunDirectory(name).read_config() for name in ("first", "second"))
    assert setting_id(one) == setting_id(other)
    other["env"]["folder"] += "/hard"
    assert setting_id(one) != setting_id(other)


def test_only_what_is_made_from_the_directory_follows_it(tmp_path):
    fixed = "env.teacher=${hydra:runtime.cwd}/run-teacher"
    cfg = load_config(*DIARY, "hydra.run.dir=run", fixed, "env.own=[${hydra:run.dir}]", config_dir=USER_CONF)
    assert cfg.output_dirs == {"env.own": str(tmp_path / "run")}


def test_hydras_values_in_a_file(tmp_path):
    (tmp_path / "experiment").mkdir()
    (tmp_path / "experiment" / "mine.yaml").write_text(
        "# @package _global_\ndefaults: [cartpole, _self_]\n"
        "hydra:\n  run:\n    dir: out/${now:%f}\n  job:\n    env_set: {LEVEL: cave}\n"
        "env:\n  kwargs:\n    folder: ${hydra:runtime.output_dir}\n    time: ${now:%f}\n"
        "    all: ['${hydra:job.name}', '${hydra:runtime.choices.env}', '${hydra:mode}', '${oc.env:LEVEL}']\n"
        "    typed: ${hydra:job.override_dirname}\n"
    )
    kwargs = load_config("+experiment=mine", "env.kwargs.all.0=x", config_dir=tmp_path).env.kwargs
    assert kwargs.folder == str(tmp_path / "out" / kwargs.time)
    assert kwargs.all == ["x", "gymnasium", "RUN", "cave"]
    assert kwargs.typed == "+experiment=mine,env.kwargs.all.0=x"


@pytest.mark.parametrize(
    ("overrides", "expected"),
    [
        ("init_from=${hydra:runtime.ouput_dir}", "Did you mean runtime.output_dir?"),
        ("hydra.run.dir=${hydra:runtime.output_dir}/x", "output_dir: Recursi"),
        (r"hydra.run.dir=a\${seed}b", "Rename it"),
        ("resume=run eval.every=${train.steps}", "which resume takes from the run"),
    ],
)
def test_a_value_that_cannot_be_known_is_refused(overrides, expected):
    with pytest.raises(UserError, match=expected):
        load_config(*overrides.split())


def test_a_single_run_has_no_job_number_and_says_so(capsys):
    assert load_config("env=gymnasium", "env.kwargs.rank=${hydra:job.num}").env.kwargs.rank is None
    assert "only the jobs of a sweep" in capsys.readouterr().err


def test_a_value_beside_resume_may_refer_to_typed_ones():
    with composed(["resume=run", "train.steps=64", "eval.every=${train.steps}"], Folders()) as job:
        job.place_alone()
        assert job.values()["eval"]["every"] == 64


def test_cfg_shows_a_value_as_written_or_resolved(tmp_path, capsys):
    words = ("train", "--cfg", "job", "env=gymnasium", REPLAYS, "hydra.run.dir=run")
    command(*words)
    assert yaml.safe_load(capsys.readouterr().out)["env"]["folder"] == REPLAYS.partition("=")[2]
    command(*words, "--resolve")
    assert yaml.safe_load(capsys.readouterr().out)["env"]["folder"] == f"{tmp_path / 'run'}/replays"


texts = st.lists(st.sampled_from(["${", "}", "\\", "$", "{", "seed", "'", "\n", "/run"])).map("".join)


@given(texts)
def test_any_text_survives_each_way_back_into_omegaconf(text):
    values = {"text": text, "inner": [{"text": text}]}
    assert plain_values(as_dict_config(values)) == values

    nested = {"_target_": "builtins.dict", **values}
    assert Target("env", "builtins.dict", values | {"own": nested}).built_arguments() == values | {
        "own": values
    }

    written = as_written({"text": text, "output_dirs": {"text": "/run"}})["text"]
    again = OmegaConf.create({"text": written.replace("hydra:runtime.output_dir", "place"), "place": "/new"})
    assert again.text == text.replace("/run", "/new")
