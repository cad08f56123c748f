"""env.train=[A,B]"""

import json
from pathlib import Path

import numpy as np
import onnxruntime
import pytest

import research
from research.core.errors import UserError
from tests.harness import (
    USER_CONF,
    command,
    evaluated,
    failure,
    rows,
    train,
    training_arguments,
    untimed_rows,
)
from tests.stand_ins import executable

pytestmark = pytest.mark.slow

OWN = f"--config-dir={USER_CONF}"
SIGNAL = ("env=pettingzoo", "env._target_=riddles.Signal", "env.train=all", "vec.n_envs=8")
PENALTY = ("env=pettingzoo", "env._target_=riddles.Penalty", "env.train=[striker,keeper]", "vec.n_envs=6")
PPO = ("algo.n_steps=16", "algo.batch_size=64", "algo.n_epochs=4", "algo.learning_rate=0.003")
SCALED = ("wrappers=[normalize]", "wrappers.normalize.observations=false")
BRIEF = ("algo.n_steps=8", "algo.batch_size=8", "algo.n_epochs=1", "train.steps=200", "train.log_every=1")


def stored(run, part):
    return run.checkpoints.load_latest([part])[part]


@pytest.fixture(scope="module")
def talkers(tmp_path_factory):
    own = ("kinds.speaker.policy.net_arch=[8]", "kinds.speaker.algo.n_steps=32", *SCALED)
    scoring = ("eval.every=4000", "eval.episodes=8", "eval.final_episodes=100", "train.log_every=1000")
    path = tmp_path_factory.mktemp("talkers") / "run"
    return train(path, OWN, *SIGNAL, *PPO, *own, *scoring, "train.steps=12000")


def test_two_kinds_agree_on_words_that_neither_can_find_alone(talkers):
    assert talkers.read_summary()["scores"]["return"]["mean"] > 0.9
    alone = ("env.train=listener", "env.others.speaker=random", "train.steps=8000", "eval.final_episodes=200")
    assert train(Path("alone"), OWN, *SIGNAL, *PPO, *alone).read_summary()["scores"]["return"]["mean"] < 0.62


def test_metrics_and_scores_go_by_kind_and_the_plain_name_is_their_mean(talkers):
    last = rows(talkers)[-1]
    for section, plain in (("rollout", "ep_rew_mean"), ("eval", "mean_reward")):
        own = [last[f"{section}/{kind}/return"] for kind in ("speaker", "listener")]
        assert last[f"{section}/{plain}"] == pytest.approx(np.mean(own))
    assert {"train/speaker/loss", "train/listener/loss"} <= {name for row in rows(talkers) for name in row}
    assert {"return", "speaker/return", "listener/return"} <= talkers.read_summary()["scores"].keys()


def test_each_kind_has_its_own_network_and_answers_on_its_own_spaces(talkers):
    run = research.load_run(talkers.path, config_dir=USER_CONF)
    words, _ = run.kinds["speaker"].predict(np.arange(2), deterministic=True)
    doors, _ = run.kinds["listener"].predict(words, deterministic=True)
    assert doors.tolist() == [0, 1]
    heads = {kind: own["action_net.weight"].shape for kind, own in stored(talkers, "policy").items()}
    assert heads == {"speaker": (3, 8), "listener": (2, 64)}
    assert run.evaluate(episodes=20)["listener/return"].mean > 0.8
    with pytest.raises(UserError, match=r"run.kinds\['speaker'\]"):
        run.predict(0)


def test_there_is_an_export_for_each_kind(talkers):
    command("export", f"run={talkers.path}", "target=onnx", "out=team.onnx", "deterministic=true")
    command("export", f"run={talkers.path}", "target=gdscript", "out=own.gd", "kind=Speaker")
    assert sorted(path.name for path in Path().glob("*.onnx")) == ["team-listener.onnx", "team-speaker.onnx"]
    assert Path("own.gd").exists()
    said = np.arange(2)
    for kind in ("speaker", "listener"):
        session = onnxruntime.InferenceSession(f"team-{kind}.onnx")
        said = session.run(None, {session.get_inputs()[0].name: said})[0]
    assert said.tolist() == [0, 1]


def test_the_commands_take_the_whole_run_or_one_kind(talkers, tmp_path, capsys):
    both = evaluated(tmp_path, f"run={talkers.path}", "episodes=60")
    assert both["kinds"].keys() == {"speaker", "listener"}
    one = evaluated(tmp_path, f"run={talkers.path}", "episodes=60", "kind=listener")
    assert one["policy"] == both["kinds"]["listener"]["policy"]
    assert one["random"]["return"]["mean"] < 0.7 < one["policy"]["return"]["mean"]
    assert "speaker, listener" in failure(capsys, "evaluate", f"run={talkers.path}", "kind=judge")
    command("report", f"runs={talkers.path}", "out=report", "metric=speaker/return")
    assert "speaker/return" in Path("report", "results.csv").read_text()
    assert Path("report", "figures", "curves-by-steps.png").exists()


def test_such_a_run_can_be_a_partner_and_a_start(talkers):
    partnered = ("env.train=listener", f"env.others.speaker={talkers.path}", "train.steps=4000")
    run = train(Path("partnered"), OWN, *SIGNAL, *PPO, *partnered, "eval.final_episodes=100")
    assert run.read_summary()["scores"]["return"]["mean"] > 0.9
    same = ("kinds.speaker.policy.net_arch=[8]", *SCALED, f"init_from={talkers.path}")
    run = train(Path("warm"), OWN, *SIGNAL, *BRIEF, *same, "eval.final_episodes=100")
    assert run.read_summary()["scores"]["return"]["mean"] > 0.9


@pytest.mark.parametrize(
    "own",
    [
        ("versus.opponents=[current,pool]", "versus.pool_every=30"),
        ("kinds.striker.algo.name=sac", "kinds.striker.algo.learning_starts=20", "kinds.keeper.algo=a2c"),
        ("kinds.keeper.policy.memory=4", "kinds.keeper.algo.n_steps=6", "wrappers=[normalize,interrupt]"),
    ],
)
def test_an_interrupted_run_goes_on_with_every_kinds_state(monkeypatch, own):
    overrides = (OWN, *PENALTY, *BRIEF, "train.steps=400", "wrappers=[interrupt]", *own)
    with monkeypatch.context() as patched:
        patched.setenv("INTERRUPT_AT", "20")
        run = train(Path("run"), *overrides)
    before, earlier = run.read_summary(), untimed_rows(run)
    weights = stored(run, "policy")
    assert (before["status"], 0 < before["steps"] < 400) == ("interrupted", True)

    command("train", "resume=run", f"train.steps={before['steps']}")
    np.testing.assert_equal(stored(run, "policy"), weights)
    command("train", "resume=run", "train.steps=400")
    assert (run.read_summary()["status"], run.read_summary()["steps"] >= 400) == ("finished", True)
    assert untimed_rows(run)[: len(earlier)] == earlier
    for kind, own_weights in stored(run, "policy").items():
        assert any((own_weights[name] != old).any() for name, old in weights[kind].items())


def test_rivals_meet_pools_of_each_other_and_beat_a_random_one(tmp_path):
    versus = ("versus.opponents=[current,pool]", "versus.pool_every=500", "versus.pool_size=3")
    run = train(Path("run"), OWN, *PENALTY, *PPO, *versus, "train.steps=6000")
    for opponents in stored(run, "opponents").values():
        assert len({member["steps"] for member in opponents["pool"]}) == 3
    scores = evaluated(tmp_path, "run=run", "episodes=200", "deterministic=true", "eval.opponent=random")
    assert scores["kinds"].keys() == {"striker", "keeper"}
    for own in scores["kinds"].values():
        assert own["policy"]["return"]["mean"] == pytest.approx(1, abs=0.2)
        assert own["random"]["return"]["mean"] < 0.7
    assert evaluated(tmp_path, "run=run", "episodes=20", "opponents=[random]")["ratings"]


@pytest.mark.parametrize(
    ("backend", "stand_in", "kinds"),
    [
        ("godot", ("godot_game", "--policies=hero,ghost,hero"), ["hero", "ghost"]),
        ("unity", ("unity_player", "--rivals=60", "--masks"), ["Runner?team=0", "Rival?team=1"]),
        ("unreal", ("unreal_engine", "--odd-type=boss"), ["runner", "boss"]),
    ],
)
def test_all_kinds_learn_from_one_running_engine(tmp_path, no_game_left, backend, stand_in, kinds):
    game = (f"env={backend}", f"env.executable={executable(tmp_path, *stand_in)}", "algo=maskable_ppo")
    names = ",".join(kind.partition("?")[0] for kind in kinds)
    run = train(
        Path("run"), *game, *BRIEF, f"env.train=[{names}]", "train.steps=800", "eval.final_episodes=2"
    )
    logged = {name for row in rows(run) for name in row}
    assert list(json.loads((run.path / "spaces.json").read_text())["kinds"]) == kinds
    assert {f"{section}/{kind}/return" for kind in kinds for section in ("rollout", "eval")} <= logged
    assert {f"train/{kind}/loss" for kind in kinds} <= logged
    assert len(list(run.logs.glob("game-*.log"))) == 1


def test_a_list_of_one_kind_is_an_ordinary_run():
    run = train(Path("run"), OWN, *SIGNAL, *BRIEF, "env.train=[listener]", "kinds.listener.algo.gamma=0.5")
    assert "action_net.weight" in stored(run, "policy")
    assert research.load_run(run.path).kinds == {}


@pytest.mark.parametrize(
    ("overrides", "message"),
    [
        (("env.train=[speaker,judge]",), "there is no 'judge'. Choose from: speaker, listener"),
        (("env.train=[speaker,Speaker]",), "names a kind twice"),
        (("env.train=null",), "env.train=all"),
        (("kinds.judge.algo.gamma=0.5",), "speaker, listener"),
        (("kinds.speaker.vec.n_envs=2",), "cannot differ by kind"),
        (("kinds.speaker.algo.gama=0.5",), "gamma"),
        (("kinds.speaker.algo=sac",), "speaker"),
        (("kinds.listener.algo=dqn", "kinds.listener.policy.memory=8"), "policy.memory"),
        (("env.train=listener", "env.others.speaker=current"), "env.train"),
    ],
)
def test_bad_input_is_refused_before_the_run_starts(capsys, overrides, message):
    assert message in failure(capsys, "train", *training_arguments("run", OWN, *SIGNAL, *BRIEF, *overrides))
    assert not Path("run", "config.yaml").exists()


def test_one_vector_environment_cannot_hold_several_kinds():
    with pytest.raises(UserError, match=r"env\.train"):
        research.make_vec_envs(research.load_config(*SIGNAL, config_dir=USER_CONF))
