import signal

import optuna
import pytest
from hypothesis import given
from hypothesis import strategies as st
from optuna.storages.journal import JournalFileBackend, JournalStorage

from research import load_config
from research.config.compose import compose_config
from research.config.overrides import as_override, parse_override
from research.runs.directory import RunDirectory
from research.sweeps.search import experiment_text
from tests.harness import (
    USER_CONF,
    command,
    command_process,
    refusal,
    same_weights,
    steps_of,
    train,
    wait_until,
)

BASE = (
    "--config-dir",
    USER_CONF,
    "+experiment=counting",
    "logger=none",
    "eval.final_episodes=10",
    "hydra.sweep.dir=search",
)
SEARCH = (*BASE, "+search=rates", "eval.episodes=10", "eval.deterministic=true")


def study_in(folder):
    return optuna.load_study(
        study_name="search", storage=JournalStorage(JournalFileBackend(str(folder / "study.log")))
    )


@pytest.mark.slow
def test_a_search_survives_divergence_and_writes_an_experiment_that_repeats_its_best_trial(tmp_path):
    # With this seed, the three trials draw the three rates.
    command("tune", *SEARCH, "search.trials=3", "search.seed=1", "eval.every=0", "search.pruner=none")
    by_rate = {
        trial.user_attrs["settings"]["algo.learning_rate"]: trial
        for trial in study_in(tmp_path / "search").trials
    }
    assert {rate: trial.state.name for rate, trial in by_rate.items()} == {
        0: "COMPLETE",
        0.01: "COMPLETE",
        1e30: "FAIL",
    }
    assert "diverged" in by_rate[1e30].user_attrs["reason"]
    tuned = train(
        tmp_path / "tuned", "--config-dir", tmp_path / "search" / "conf", "+experiment=counting_tuned"
    )
    assert same_weights(tuned, RunDirectory(tmp_path / "search" / f"trial-{by_rate[0.01].number}"))


@pytest.mark.slow
def test_an_interrupted_search_continues_its_trial_and_prunes_a_hopeless_one(tmp_path, capsys):
    (brake := tmp_path / "brake").touch()
    search = (
        *SEARCH,
        "search.parallel=1",
        "search.random_trials=1",
        "eval.every=160",
        "train.steps=1600",
        "train.threads=1",
    )
    search += (
        "search.space.algo.learning_rate=[0.01,0.0]",
        "search.seed=2",
        f"+env.brake={brake}",
        "train.checkpoint_seconds=0.2",
    )
    first = tmp_path / "search" / "trial-0"
    with command_process("tune", *search, "search.trials=1") as process:
        wait_until(lambda: steps_of(first))
        process.send_signal(signal.SIGINT)
        assert "repeat the command" in process.communicate(timeout=60)[0]
    brake.unlink()
    assert "budget" in refusal(capsys, "tune", *search, "train.steps=99")
    command("tune", *search, "search.trials=1")
    study_in(tmp_path / "search").enqueue_trial({"algo.learning_rate": "0.0"})
    brake.touch()
    command("tune", *search, "search.trials=2")
    found = study_in(tmp_path / "search").trials
    assert [(trial.params["algo.learning_rate"], trial.state.name) for trial in found] == [
        ("0.01", "COMPLETE"),
        ("0.0", "PRUNED"),
    ]
    assert "Continuing from step" in (first / "logs" / "job.log").read_text()
    assert steps_of(tmp_path / "search" / "trial-1") < steps_of(first) == 1600


@pytest.mark.parametrize(
    ("overrides", "words"),
    [
        ("", "+search=NAME, from: narrow, ppo"),
        ("+search=rates +search.space.algo.gama=[0.5,0.9]", "Did you mean algo.gamma?"),
        ("+search=rates +search.space.wrappers.crop.size=[3,5]", "no key wrappers.crop.size"),
        ("+search=rates +search.space.algo.gamma={low:0.5,high:2}", "algo.gamma=2"),
        ("+search=rates +search.space.algo.n_steps={low:0,high:8,log:true,whole:true}", "above 0"),
        ("+search=rates +search.space.algo.gamma=0.5", "list of values"),
        ("+search=rates search.trails=3", "search.trials"),
        ("+search=rates eval.final_episodes=0", "final evaluation"),
    ],
)
def test_a_bad_search_is_refused_before_it_writes(tmp_path, capsys, overrides, words):
    assert words in refusal(capsys, "tune", *BASE, *overrides.split())
    assert not list(tmp_path.iterdir())


@pytest.mark.parametrize(
    "overrides",
    [
        "+experiment=binary_control_alp_gmm",
        "+experiment=godot_arena",
        "+experiment=counting wrappers=[normalize,bonus,max_step]",
        "env=simulator env._target_=sims.Climb +env.top=3",
    ],
)
def test_an_experiment_file_gives_back_its_config(tmp_path, overrides):
    values = compose_config(overrides.split(), USER_CONF).values
    (tmp_path / "experiment").mkdir()
    (tmp_path / "experiment" / "again.yaml").write_text(experiment_text(values, "Again."))
    again = compose_config(["+experiment=again"], tmp_path).values
    assert again | {"import_paths": []} == values | {"import_paths": []}
    assert list(again["wrappers"]) == list(values["wrappers"])
    assert load_config("+experiment=again", "algo=a2c", config_dir=tmp_path).algo.name == "a2c"


plain = (
    st.none()
    | st.booleans()
    | st.integers()
    | st.floats(allow_nan=False, allow_infinity=False)
    | st.text("ab1 ,'[=é/")
)


@given(
    st.recursive(
        plain,
        lambda inner: st.lists(inner, max_size=3) | st.dictionaries(st.sampled_from("xy"), inner),
        max_leaves=5,
    )
)
def test_a_value_written_as_an_override_reads_back(value):
    assert parse_override(as_override("key", value)).value() == value
