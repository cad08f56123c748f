"""record=, imitation=bc and imitation=gail"""

import signal
from io import StringIO
from pathlib import Path

import numpy as np
import onnxruntime
import pytest

import research
from research.envs.stack import evaluation_stack
from research.playing.episodes import play_episodes
from research.playing.recorder import recorder_for, with_game_view
from research.recordings.reading import read_recordings
from research.runs.directory import RunDirectory
from research.runs.sources import find_policy
from research.training.imitation.cloning import Cloning
from research.training.imitation.demonstrations import Demonstrations
from tests.harness import (
    USER_CONF,
    command,
    config,
    evaluated,
    failure,
    rows,
    same_weights,
    stack,
    train,
    training_arguments,
    untimed_rows,
)
from tests.stand_ins import executable
from tests.user_conf.riddles import Remembering

pytestmark = pytest.mark.slow

OWN = f"--config-dir={USER_CONF}"
CORRIDOR = ("env=corridor", "vec.n_envs=8", "wrappers=[normalize]")
RECALL = ("env=pettingzoo", "env._target_=riddles.Recall", "algo=maskable_ppo", "vec.n_envs=8")
ARCHER = ("env=corridor", "~env.cells", "env._target_=riddles.Archer", "algo=maskable_ppo")
PPO = ("algo.n_steps=32", "algo.batch_size=64", "algo.n_epochs=4", "algo.learning_rate=0.003")
SCORED = ("eval.final_episodes=100", "eval.deterministic=true")


def recorded(run, path):
    return read_recordings(str(path), find_policy(str(run.path), "run", config().run).spaces)


def mean(run, score="return"):
    return run.read_summary()["scores"][score]["mean"]


@pytest.fixture(scope="module")
def untrained(tmp_path_factory):
    return train(tmp_path_factory.mktemp("untrained") / "run", OWN, *CORRIDOR, *PPO, "train.steps=1")


@pytest.fixture(scope="module")
def doors(untrained):
    """Scripted recordings of the corridor."""
    path = untrained.path.with_name("doors.episodes")
    command("evaluate", f"run={untrained.path}", "player=riddles.right_door", "episodes=30", f"record={path}")
    return path


@pytest.fixture
def cues():
    """Scripted recordings of `Recall`. Its player has memory, so it is more than a function."""
    checked = with_game_view(config(*RECALL))
    game = evaluation_stack(checked, 8, None)
    with recorder_for("cues.episodes", game) as recorder:
        play_episodes(game, Remembering(), 100, 0, recorder=recorder)
    return "imitation.demos=cues.episodes"


def test_a_recording_holds_the_games_own_observations_and_the_scored_episodes(untrained, doors, tmp_path):
    steps = recorded(untrained, doors)
    assert (steps.episodes[:, 1] - steps.episodes[:, 0]).tolist() == [12] * 30
    assert steps.actions.tolist() == (steps.observations[:, 0] - 20).tolist()
    assert steps.observations[:12, 1] * 12 == pytest.approx(range(12))
    playing = (f"run={untrained.path}", "episodes=21", "baseline=false")
    scores = evaluated(tmp_path, *playing, "record=own.episodes")
    assert scores == evaluated(tmp_path, *playing)
    assert len(recorded(untrained, "own.episodes").actions) == round(21 * scores["policy"]["length"]["mean"])


def test_a_person_who_quits_keeps_their_finished_episodes(untrained, monkeypatch, capsys):
    monkeypatch.setattr("sys.stdin", StringIO("3\n1\nq\n"))
    command("play", f"run={untrained.path}", "env.cells=1", "human=true", "episodes=9", "record=me.episodes")
    assert "Recorded 2 episode(s)" in capsys.readouterr().out
    assert recorded(untrained, "me.episodes").actions.tolist() == [2, 0]


def test_the_arena_records_the_keyboard_and_not_the_actions_that_it_ignores(godot, monkeypatch):
    arena = ("env=godot", "env.project=example:arena", "env.arguments.pitches=1", "env.arguments.seconds=1")
    run = train(Path("run"), *arena, "algo.n_steps=4", "algo.batch_size=4", "train.steps=1")
    command(
        "play",
        "run=run",
        "human=true",
        "episodes=2",
        "env.window=false",
        "env.speedup=null",
        "record=me.episodes",
    )
    steps = recorded(run, "me.episodes")
    assert (len(steps.episodes), np.unique(steps.actions, axis=0).tolist()) == (2, [[1, 1, 0]])


def test_a_recording_pairs_each_agents_own_decisions_while_others_idle(tmp_path):
    game = ("env=unity", f"env.executable={executable(tmp_path, 'unity_player', '--period=3', '--stagger')}")
    run = train(Path("run"), *game, "algo.n_steps=8", "algo.batch_size=8", "train.steps=1")
    command("evaluate", "run=run", "player=random", "episodes=9", "baseline=false", "record=a.episodes")
    steps = recorded(run, "a.episodes")
    assert len(steps.episodes) == 9
    for first, end, _ in steps.episodes:
        decisions, _, last_choice, _ = steps.observations[first:end].T
        assert decisions.tolist() == list(range(end - first))
        assert last_choice[1:].tolist() == steps.actions[first : end - 1].tolist()


def test_recordings_pass_through_the_wrappers_at_the_games_pace(doors):
    overrides = (*CORRIDOR, "wrappers=[frame_stack]", "wrappers.frame_stack.frames=2")
    checked = config(*overrides, "imitation=bc", f"imitation.demos={doors}")
    demonstrations = Demonstrations(checked, stack(*overrides))
    assert (len(demonstrations.training), len(demonstrations.held_out)) == (24, 6)
    assert not set(demonstrations.training[:, 0]) & set(demonstrations.held_out[:, 0])
    (steps,) = demonstrations.steps_of(np.array([[1, 12, 4], [12, 14, 1]]))
    assert steps.observations[:, [1, 3]] * 12 == pytest.approx(
        np.array([[0, 1], [1, 5], [5, 9], [0, 0], [0, 1]])
    )


def test_cloning_alone_solves_a_sparse_game_and_can_be_exported_and_trained_on(doors, capsys):
    run = train(
        Path("run"),
        OWN,
        *CORRIDOR,
        *PPO,
        *SCORED,
        "imitation=bc",
        f"imitation.demos={doors}",
        "train.steps=0",
        # At a high rate, PPO's noise may undo a perfect policy once the cloning loss has faded.
        "algo.learning_rate=3e-4",
    )
    summary = run.read_summary()
    assert (summary["steps"], mean(run, "success"), summary["cloning"]["accuracy"]) == (0, 1, 1)
    assert summary["cloning"]["commonest_accuracy"] < 0.5
    assert "On 6 held-out episode(s)" in capsys.readouterr().out
    session = onnxruntime.InferenceSession(research.load_run("run").export("policy.onnx", deterministic=True))
    assert session.run(None, {"obs": np.float32([[20, 0], [21, 0], [22, 0]])})[0].tolist() == [0, 1, 2]

    command("train", "resume=run", "train.steps=2048", "train.log_every=1")
    assert "Cloning" not in capsys.readouterr().out
    weights = [row["imitation/cloning_weight"] for row in rows(run)]
    assert weights == pytest.approx([0.3, 0.225, 0.15, 0.075, 0, 0, 0, 0])
    assert mean(run, "success") == 1


@pytest.mark.parametrize(
    "method",
    [
        (
            "imitation=bc",
            "imitation.epochs=0",
            "imitation.cloning_weight=10",
            "algo.learning_rate=0",
            "train.steps=8000",
        ),
        ("imitation=gail", "imitation.game_reward_weight=0", "train.steps=8000"),
    ],
)
def test_the_fading_loss_and_the_discriminators_reward_each_teach_by_themselves(doors, method):
    run = train(Path("run"), OWN, *CORRIDOR, *PPO, *SCORED, *method, f"imitation.demos={doors}")
    assert mean(run, "success") == 1


def test_gail_follows_the_recordings_against_the_games_reward_only_when_that_is_off(untrained):
    command("evaluate", f"run={untrained.path}", "env.cells=1", "player=default", "record=first.episodes")
    overrides = (
        OWN,
        *CORRIDOR,
        "env.cells=1",
        *PPO,
        *SCORED,
        "imitation=gail",
        "imitation.demos=first.episodes",
    )
    off, on = (
        mean(
            train(
                Path(f"run{weight}"), *overrides, "train.steps=4000", f"imitation.game_reward_weight={weight}"
            )
        )
        for weight in (0, 10)
    )
    assert (off < 0.45, on) == (True, 1)


@pytest.mark.parametrize(("memory", "lowest", "highest"), [(16, 1, 1), (0, 0.2, 0.47)])
def test_cloning_learns_what_only_memory_can_tell_across_masks(cues, memory, lowest, highest):
    cloning = ("imitation=bc", cues, "imitation.learning_rate=0.01", "imitation.epochs=12", "train.steps=0")
    run = train(Path("run"), OWN, *RECALL, *SCORED, *cloning, f"policy.memory={memory}")
    assert lowest <= mean(run) <= highest


def test_mixed_actions_are_cloned_and_judged():
    train(Path("first"), OWN, *ARCHER, *PPO, "train.steps=1")
    command("evaluate", "run=first", "player=riddles.archer", "episodes=200", "record=a.episodes")
    overrides = (OWN, *ARCHER, *PPO, *SCORED, "imitation.demos=a.episodes")
    cloned = train(Path("cloned"), *overrides, "imitation=bc", "imitation.epochs=60", "train.steps=0")
    agreement = cloned.read_summary()["cloning"]
    assert (agreement["accuracy"], agreement["error"] < 0.1 < agreement["mean_action_error"]) == (1, True)
    judged = train(
        Path("judged"), *overrides, "imitation=gail", "imitation.game_reward_weight=0", "train.steps=5000"
    )
    assert min(mean(cloned), mean(judged)) > 0.8


@pytest.mark.parametrize(
    ("in_cloning", "more"), [(True, ()), (False, ("policy.memory=4",)), (False, ("algo=a2c",))]
)
def test_an_interrupted_run_ends_with_the_same_weights(monkeypatch, in_cloning, more):
    game = ("env.problem=binary", "env.width=4", "env.height=4", "vec.n_envs=4", "algo.n_steps=8")
    overrides = (OWN, *game, "wrappers=[level_features,normalize,interrupt]", "train.steps=320", *more)
    train(Path("first"), *overrides, "train.steps=1")
    command("evaluate", "run=first", "player=greedy", "episodes=5", "baseline=false", "record=a.episodes")
    overrides += ("imitation=gail", "imitation.demos=a.episodes", "imitation.epochs=2", "train.log_every=50")
    overrides += ("imitation.cloning_weight=1", "imitation.fade=1")
    whole = train(Path("whole"), *overrides)
    with monkeypatch.context() as patched:
        # The recordings step through a copy of that wrapper.
        patched.setenv("INTERRUPT_AT", "1" if in_cloning else "400")
        parts = train(Path("parts"), *overrides)
    assert (parts.read_summary()["steps"] == 0, same_weights(whole, parts)) == (in_cloning, False)
    command("train", "resume=parts")
    assert same_weights(whole, parts)
    assert untimed_rows(parts) == untimed_rows(whole)


def test_gail_runs_with_memory_masks_and_idle_slots(cues):
    run = train(
        Path("run"), OWN, *RECALL, *PPO, "policy.memory=8", "imitation=gail", cues, "train.steps=1500"
    )
    assert 0 < rows(run)[-1]["imitation/discriminator_loss"] < 2 * np.log(2)


@pytest.mark.parametrize(
    ("overrides", "message"),
    [
        (("imitation=bc",), "Set imitation.demos"),
        (("imitation.demos=DOORS",), "Add imitation=bc"),
        (("train.steps=0",), "imitation=bc"),
        (("imitation=bc", "imitation.demos=nowhere"), "nowhere does not exist"),
        (("imitation=bc", "imitation.demos=."), "holds no .episodes, .json, .demo file"),
        (("imitation=gail", "imitation.demos=DOORS", "algo=dqn"), "cannot imitate"),
        (("imitation=bc", "imitation.demos=DOORS", "env=gymnasium"), "(4,)"),
    ],
)
def test_bad_input_is_refused_before_the_run_starts(doors, capsys, overrides, message):
    words = [word.replace("DOORS", str(doors)) for word in (OWN, *CORRIDOR, *overrides)]
    assert message in failure(capsys, "train", *training_arguments("run", *words))
    assert not Path("run", "config.yaml").exists()


def test_a_recording_is_never_written_over(untrained, doors, capsys):
    before = doors.read_bytes()
    for name in ("evaluate", "play"):
        assert "exists" in failure(capsys, name, f"run={untrained.path}", f"record={doors}")
    assert doors.read_bytes() == before


@pytest.mark.parametrize("memory", [0, 4])
def test_cloning_is_saved_and_stopped_within_an_epoch_and_goes_on_exactly(monkeypatch, memory):
    overrides = (OWN, "+experiment=counting", f"policy.memory={memory or 'null'}", "policy.net_arch=[4]")
    train(Path("teacher"), *overrides, "train.steps=1")
    command("evaluate", "run=teacher", "episodes=50", "baseline=false", "record=a.episodes")
    overrides += (
        "imitation=bc",
        "imitation.demos=a.episodes",
        "imitation.epochs=2",
        "imitation.batch_size=25",
    )
    overrides += ("train.steps=0", "policy.memory_steps=2")
    whole = train(Path("whole"), *overrides)
    step, saved = Cloning._step, []

    def stopped_at_the_sixth(cloning, loss):
        saved.append(
            RunDirectory(Path("pieces")).checkpoints.load_latest(["learner"])["learner"]["imitation"]
        )
        if len(saved) == 6:
            signal.raise_signal(signal.SIGTERM)
        step(cloning, loss)

    with monkeypatch.context() as patched:
        patched.setattr(Cloning, "_step", stopped_at_the_sixth)
        pieces = train(Path("pieces"), *overrides, "train.checkpoint_seconds=1e-9")
    assert [state["cloning"]["epoch"]["minibatches_done"] for state in saved] == [0, 1, 2, 3, 0, 1]
    command("train", "resume=pieces")
    assert same_weights(whole, pieces)


def test_frames_are_stacked_across_the_whole_of_a_long_episode(doors, monkeypatch):
    monkeypatch.setattr("research.training.imitation.demonstrations.LONGEST_PIECE", 5)
    overrides = (*CORRIDOR, "wrappers=[frame_stack]", "imitation=bc", f"imitation.demos={doors}")
    demonstrations = Demonstrations(config(*overrides), stack(*overrides))
    seen = np.concatenate([steps.observations for steps in demonstrations.steps_of(demonstrations.training)])
    assert np.count_nonzero(seen[:, -4] == 0) == len(demonstrations.training) == 24
