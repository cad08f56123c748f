"""Games with less common spaces and habits: what they get, what is said about them, and what is refused."""

import json
import sys
from importlib import import_module
from types import ModuleType

import numpy as np
import onnxruntime
import pytest
import torch
from gymnasium import spaces
from gymnasium.vector import VectorActionWrapper
from stable_baselines3 import DQN

import research
from research import UserError
from research.algorithms.building import build_policy
from research.core.contract import LONE
from research.core.spaces.conversion import Conversion
from research.envs.conformance import examine
from tests.harness import USER_CONF, command, config, envs_of, evaluated, refusal, stack, train

OWN = ("--config-dir", USER_CONF)
TINY = ("train.steps=16", "vec.n_envs=2", "algo.n_steps=8", "algo.batch_size=8", "algo.n_epochs=1")
ODD = ("env=shaped", "env._target_=shaped.Odd")
SEEN = np.zeros(2, np.float32)
CARDS = spaces.Tuple([spaces.Discrete(5, start=1), spaces.Discrete(2)])
FROM_TEN = spaces.Discrete(3, start=10)


@pytest.fixture
def shaped(monkeypatch):
    monkeypatch.syspath_prepend(USER_CONF)
    module = import_module("shaped")
    monkeypatch.setattr(module, "SHAPE", module.SHAPE)
    monkeypatch.setattr(module, "RETURNS", {})
    return module


@pytest.fixture
def cards_run(shaped, tmp_path):
    shaped.SHAPE = shaped.Shape(CARDS, FROM_TEN)
    return train(tmp_path / "run", *OWN, "env=shaped", *TINY)


def two_steps(*overrides):
    with envs_of(*overrides, "vec.n_envs=1") as envs:
        envs.reset()
        return [envs.step(np.zeros(1, int)) for _ in range(2)][-1]


@pytest.mark.parametrize(
    "game",
    [
        ODD,
        (*ODD, "+env.wrappers=[gymnasium.wrappers.RecordEpisodeStatistics]"),
        ("env=gymnasium", "env.id=shaped:Odd-v0"),
    ],
)
@pytest.mark.parametrize(
    ("method", "result", "words"),
    [
        ("step", (SEEN, 1.0, False, {}), "Odd.step .* 4 values. That is the old gym interface.\n.*shimmy"),
        ("step", None, "Odd.step .* is None"),
        ("step", (SEEN, np.ones(2), False, False, {}), r"one value as reward.*\(2,\)"),
        ("step", (SEEN, None, False, False, {}), "one value as reward, but it is None"),
        ("step", (SEEN, 1.0, False, False, None), "its info is None"),
        ("step", (None, 1.0, True, False, {}), "the observation is None"),
        ("step", (np.zeros(3, np.float32), 1.0, True, False, {}), r"shape \(3,\), but its space has \(2,\)"),
        ("reset", SEEN, "Odd.reset .* old gym interface"),
        ("reset", (0.5, 0.5), "Odd.reset .* not a dict"),
    ],
)
@pytest.mark.filterwarnings("ignore:.*WARN")
def test_a_wrong_result_is_refused_before_anything_unpacks_it(shaped, game, method, result, words):
    shaped.RETURNS[method] = result
    with pytest.raises(UserError, match=words):
        two_steps(*game)


def test_the_check_names_the_old_interface_too(shaped, capsys):
    shaped.RETURNS["step"] = SEEN, 1.0, False, {}
    assert "old gym interface" in refusal(capsys, "check", *OWN, *ODD)
    assert "must take seed and options" in refusal(
        capsys, "check", *OWN, *ODD, "env._target_=shaped.Unseeded"
    )


def test_a_class_of_the_old_package_is_named_as_such(shaped, monkeypatch):
    module = ModuleType("old_game")
    module.Game = type("Game", (type("Env", (), {"__module__": "gym.core"}),), {})
    monkeypatch.setitem(sys.modules, "old_game", module)
    with pytest.raises(UserError, match="Game has the old gym interface"):
        two_steps("env=shaped", "env._target_=old_game.Game")


def test_a_users_own_wrapper_may_mend_the_old_interface(shaped):
    shaped.RETURNS["step"] = SEEN, 3.0, True, {}
    assert two_steps("env=shaped", "env._target_=shaped.Mended")[1].tolist() == [3]


@pytest.mark.parametrize(
    "reward", [np.array([2.5]), np.array([[2.5]]), np.array(2.5), [2.5], torch.tensor([2.5])]
)
def test_a_reward_and_a_flag_may_be_arrays_of_one_element(shaped, reward):
    shaped.RETURNS["step"] = SEEN, reward, np.array([True]), np.array([False]), {}
    _, rewards, dones, _ = two_steps(*ODD)
    assert (rewards.tolist(), dones.tolist()) == ([2.5], [True])


def test_the_check_passes_odd_spaces_and_looks_into_their_parts(shaped, monkeypatch):
    assert not examine(config("env=shaped", "vec.n_envs=2")).faults
    sample = spaces.Box.sample
    monkeypatch.setattr(spaces.Box, "sample", lambda box, *_, **__: sample(box) + 1)
    assert "['hand'][1] holds" in examine(config("env=shaped", "vec.n_envs=2")).faults["space"]


@pytest.mark.slow
def test_workers_convert_as_this_process_does(shaped):
    seen = []
    for vec in ("dummy", "subproc"):
        with envs_of("env=shaped", f"vec={vec}", "vec.n_envs=1") as envs:
            envs.reset()
            seen.append(envs.step(envs.action_space.high[None])[0])
    assert np.array_equal(*seen)
    action = shaped.SHAPE.played[-1][2]
    assert (action["aim"].tolist(), action["push"]) == ([[-4, 7]], 2)


@pytest.mark.parametrize(
    ("shape", "words"),
    [
        ({"observation": spaces.Sequence(spaces.Discrete(2))}, "no fixed size"),
        ({"action": spaces.Text(4)}, "neither choices nor numbers"),
        ({"action": spaces.Box(-np.inf, np.inf, (1,), np.int64)}, "unbounded actions"),
    ],
)
@pytest.mark.parametrize("name", ["train", "check"])
def test_a_space_that_no_policy_can_have_is_refused(shaped, capsys, name, shape, words):
    shaped.SHAPE = shaped.Shape(**shape)
    assert words in refusal(capsys, name, *OWN, "env=shaped", "logger=none")


def test_masks_may_be_nested_as_the_actions_are():
    action = spaces.Dict([("to", spaces.MultiDiscrete([[1, 2], [2, 1]])), ("go", FROM_TEN)])
    given = {"go": [0, 0, 1], "to": (([1], [0, 1]), ([1, 0], [1]))}
    mask = Conversion(CARDS, action).actions.mask(given)
    assert mask.astype(int).tolist() == [1, 0, 1, 1, 0, 1, 0, 0, 1]


def test_a_mask_inside_nested_observations_is_found(shaped):
    mask = spaces.Box(np.array([0, 1, 0]), np.array([0, 1, 0]), dtype=np.int8)
    shaped.SHAPE = shaped.Shape(spaces.Dict(cards=CARDS, action_mask=mask), FROM_TEN)
    with envs_of("env=shaped", "vec.n_envs=1") as envs:
        envs.reset()
        assert envs.action_masks().tolist() == [[False, True, False]]


@pytest.mark.slow
def test_a_run_whose_masks_went_unnoticed_can_be_resumed_without_them(shaped, cards_run, capsys):
    resume = (f"resume={cards_run.path}", "train.steps=32")
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(shaped.Game, "action_masks", lambda _: [1, 1, 0], raising=False)
        assert "train.ignore_masks=true" in refusal(capsys, "train", *resume)
        command("train", *resume, "train.ignore_masks=true")
    assert cards_run.read_summary()["steps"] == 32


@pytest.mark.slow
def test_predict_finds_the_mask_that_pettingzoo_puts_beside_an_observation(tmp_path):
    relay = ("env=pettingzoo", "env._target_=sims.Relay", "+env.masked=true", "algo=maskable_ppo")
    run = research.load_run(train(tmp_path / "run", *OWN, *relay, *TINY).path)
    given = [{"observation": SEEN, "action_mask": np.arange(2) == legal} for legal in (0, 1, 1, 0)]
    assert run.predict(given)[0].tolist() == [0, 1, 1, 0]
    assert run.predict(given[1])[0] == 1


def test_a_scripted_player_deals_in_the_games_own_spaces(shaped):
    matching = ("env=simulator", "env._target_=shaped.Matching")
    shaped.SHAPE = shaped.Shape()
    two_steps(*matching, "versus.opponents=echo")
    assert all(sum(rewards) >= 1 for rewards in shaped.SHAPE.played[-2:])
    with pytest.raises(UserError, match=r"from_zero .* holds [012], which is not in Discrete\(3, start=10\)"):
        two_steps(*matching, "versus.opponents=from_zero")


@pytest.mark.slow
def test_a_run_says_how_it_converts_and_holds_its_game_to_that(shaped, capsys, cards_run):
    said = capsys.readouterr().out
    assert "(Discrete(5, start=1), Discrete(2)) as Box(0, 1, (7,), int64)" in said
    assert "acts in Discrete(3), and the game gets Discrete(3, start=10)" in said
    shaped.SHAPE = shaped.Shape(CARDS, spaces.Discrete(3, start=11))
    message = refusal(capsys, "train", f"resume={cards_run.path}", "train.steps=32")
    assert "actions in Discrete(3, start=10), but this one's are in Discrete(3, start=11)" in message


@pytest.mark.slow
def test_predict_refuses_what_the_game_cannot_have_shown(cards_run):
    run = research.load_run(cards_run.path)
    assert run.predict(np.array([[1, 0], [5, 1], [2, 1]]))[0].shape == (3,)
    for given, words in (
        ((0, 1), r"observation\[0\] holds 0"),
        ((1.5, 1), "holds 1.5"),
        (np.zeros(7), "not a tuple of 2"),
        ((np.ones(3), np.ones(2)), "2 rows, and another 3"),
        (("a", 1), "not numbers"),
    ):
        with pytest.raises(UserError, match=words):
            run.predict(given)


class Reversed(VectorActionWrapper):
    def actions(self, actions):
        return 2 - actions


@pytest.mark.slow
def test_predict_gives_what_reaches_the_game_through_an_action_wrapper(shaped, tmp_path, monkeypatch):
    monkeypatch.setattr(shaped, "Reversed", Reversed, raising=False)
    shaped.SHAPE = shaped.Shape(CARDS, FROM_TEN)
    wrapper = "+wrappers.reversed._target_=shaped.Reversed"
    run = research.load_run(train(tmp_path / "run", *OWN, "env=shaped", wrapper, *TINY).path)
    run.evaluate(episodes=4, deterministic=True)
    seen, _, taken = zip(*shaped.SHAPE.played[-12:], strict=True)
    assert set(taken) != {11}
    assert run.predict(list(seen), deterministic=True)[0].tolist() == list(taken)


def as_format_1(run):
    """Its spaces.json held the converted spaces alone."""
    file = run.path / "spaces.json"
    stored = json.loads(file.read_text())
    del stored["game"], stored["action"]["start"]
    file.write_text(json.dumps(stored))


@pytest.mark.slow
def test_a_run_that_did_not_record_its_games_spaces_asks_the_game(cards_run, tmp_path, capsys):
    as_format_1(cards_run)
    run = research.load_run(cards_run.path)
    feed = {"obs_0": np.array([5]), "obs_1": np.array([1])}
    (exported,) = onnxruntime.InferenceSession(run.export(deterministic=True)).run(None, feed)
    assert exported[0] == run.predict((5, 1), deterministic=True)[0] >= 10
    assert "Warning" not in capsys.readouterr().err
    assert run.evaluate(episodes=2)["length"].mean == 3
    command("train", f"resume={cards_run.path}", "train.steps=32")
    assert cards_run.read_spaces()[LONE].conversion.actions.game_space == FROM_TEN


@pytest.mark.slow
@pytest.mark.parametrize("reason", ["cannot be made here", "trained on a game with observations in"])
def test_without_its_game_such_a_run_exports_only_when_asked_to(shaped, cards_run, capsys, reason):
    as_format_1(cards_run)
    shaped.SHAPE = None if reason == "cannot be made here" else shaped.Shape()
    with pytest.raises(research.UserError, match=reason):
        research.load_run(cards_run.path).predict(np.zeros(7))
    with pytest.raises(research.UserError, match=reason):
        research.load_run(cards_run.path).export("policy.onnx")
    command("export", f"run={cards_run.path}", "out=policy.onnx", "without_wrappers=true")
    assert "as the policy saw them" in capsys.readouterr().out
    assert onnxruntime.InferenceSession("policy.onnx").get_inputs()[0].shape == ["batch", 7]


@pytest.mark.slow
def test_a_converting_zip_plays_here_and_says_how_to_train_it_further(shaped, tmp_path):
    shaped.SHAPE = shaped.Shape(CARDS, FROM_TEN)
    off_policy = ("algo=dqn", "train.steps=16", "vec.n_envs=2", "algo.buffer_size=32")
    file = research.load_run(train(tmp_path / "run", *OWN, "env=shaped", *off_policy).path).export(
        target="sb3"
    )
    scores = evaluated(tmp_path, *OWN, f"run={file}", "trust_zip=true", "env=shaped", "episodes=2")
    assert scores["policy"]["length"]["mean"] == 3
    model = DQN.load(file)
    with pytest.raises(RuntimeError, match="conversion = None"):
        model.policy.set_training_mode(True)
    model.policy.conversion = None
    with envs_of("env=shaped", "vec.n_envs=2") as envs:
        assert model.predict(envs.reset())[0].max() <= 2


@pytest.mark.parametrize(
    ("dtype", "shape", "option", "axis"),
    [
        (np.float32, (5, 6, 7), "null", 2),
        (np.float32, (5, 6, 7), "First", 0),
        (np.uint8, (5, 6, 7), "null", 0),
        (np.uint8, (5, 6, 7), "last", 2),
        (np.uint8, (7, 6, 5), "null", 2),
        (np.uint8, (7, 6, 5), "first", 0),
    ],
)
def test_the_convolutions_get_the_channels_that_were_named(shaped, dtype, shape, option, axis):
    shaped.SHAPE = shaped.Shape(space := spaces.Box(0, 255, shape, dtype))
    overrides = (
        "env=shaped",
        "policy=cnn",
        "policy.filters=[2]",
        "policy.strides=[1]",
        f"policy.channels={option}",
    )
    policy, received = build_policy(config(*overrides), stack(*overrides)), []
    policy.features_extractor.convolutions.register_forward_pre_hook(lambda _, given: received.extend(given))
    policy.predict(picture := space.sample())
    scale = 255 if dtype is np.uint8 else 1
    assert np.allclose(received[0][0] * scale, np.moveaxis(picture, axis, 0), atol=1e-3)


@pytest.mark.slow
def test_a_run_says_how_it_reads_a_picture_and_exports_that_reading(shaped, tmp_path, capsys):
    shaped.SHAPE = shaped.Shape(spaces.Box(0, 1, (2, 6, 8)))
    network = (*OWN, "env=shaped", "policy=cnn", "policy.filters=[2]", "policy.strides=[1]", *TINY)
    assert "set policy.channels=first" in refusal(capsys, "train", *network, "logger=none")
    run = research.load_run(train(tmp_path / "first", *network, "policy.channels=first").path)
    assert "read as 2 channels, 6 high and 8 wide (channels first).\n" in capsys.readouterr().out
    assert run.export(target="sb3").exists()
    shaped.SHAPE = shaped.Shape(spaces.Box(0, 1, (4, 6, 8)))
    train(tmp_path / "unsaid", *network)
    said = capsys.readouterr().out
    assert "8 channels, 4 high and 6 wide (channels last). If the channels come first, set" in said


@pytest.mark.parametrize(
    ("name", "words"), [("ALE/Pong-v5", "env.id=ale_py:ALE/Pong-v5"), ("Mine/Maze-v0", "MODULE:Mine/Maze-v0")]
)
def test_an_id_whose_namespace_is_not_imported_gets_the_hint(name, words):
    with pytest.raises(UserError, match=f"Write MODULE:ID.*{words}"):
        envs_of("env=gymnasium", f"env.id={name}")


@pytest.mark.parametrize(
    "options",
    [
        [{}, {"level": 3}, {"name": "cave"}],
        [{"level": 1}, {"level": "boss"}, {"level": None, "goal": {"x": 1}}],
        [{}, {"path": [1, 2]}, {"path": [3]}],
    ],
)
def test_each_environment_gets_its_own_reset_options(shaped, options):
    with envs_of(*ODD, "vec.n_envs=3") as envs:
        envs.set_options(options)
        envs.reset()
        assert envs.get_attr("options") == [own or None for own in options]
