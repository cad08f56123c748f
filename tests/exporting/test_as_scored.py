"""What ships is what was scored: the same wrappers, and the same way of choosing actions."""

from pathlib import Path

import numpy as np
import onnxruntime
import pytest

from research import UserError, load_run
from tests.exporting.test_export import CARTPOLE, ON_POLICY, OWN, PENDULUM, engine_run
from tests.harness import command, refusal, train

pytestmark = pytest.mark.slow

TINY = (*OWN, *ON_POLICY)


def wrapped(layer, trick):
    if layer == "Single":
        return f"env.wrappers=[{{_target_:tricks.Single,trick:{trick}}}]"
    return f"+wrappers.trick={{_target_:tricks.Vector,trick:{trick}}}"


@pytest.mark.parametrize("layer", ["Vector", "Single"])
@pytest.mark.parametrize(
    ("name", "effect"),
    [
        ("mirror", "replaces observations"),
        ("in_place", "replaces observations"),
        ("rare_clip", "replaces observations"),
        ("swap", "changes actions"),
        ("repeat", "steps the game by itself"),
    ],
)
def test_a_wrapper_that_an_export_lacks_is_refused_until_it_is_taken_on(capsys, layer, name, effect):
    run = train(Path("run"), *CARTPOLE, *TINY, wrapped(layer, name))
    message = refusal(capsys, "export", "run=run", "target=sb3")
    assert all(words in message for words in (f"{layer} in", effect, "without_wrappers=true"))
    assert not list(run.path.glob("policy-*"))
    command("export", "run=run", "target=sb3", "without_wrappers=true")
    said = capsys.readouterr().out
    assert effect in said and "agreed with the policy" not in said


@pytest.mark.parametrize(
    "overrides",
    [
        (*CARTPOLE, wrapped("Single", "bonus"), "wrappers=[normalize]", wrapped("Vector", "bonus")),
        ("+experiment=binary_narrow", wrapped("Vector", "reads_info")),
    ],
)
def test_a_wrapper_that_only_pays_is_no_obstacle(capsys, overrides):
    train(Path("run"), *overrides, *TINY)
    capsys.readouterr()
    command("export", "run=run")
    said = capsys.readouterr()
    assert "agreed with the policy" in said.out and not said.err


def test_a_normaliser_before_a_wrapper_that_stays_outside_is_refused_in_any_case(capsys):
    train(Path("run"), *CARTPOLE, *TINY, "wrappers=[normalize]", wrapped("Vector", "mirror"))
    assert "tensor_function" in refusal(capsys, "export", "run=run", "without_wrappers=true")


def test_an_engines_wrappers_are_tried_without_the_game(tmp_path, capsys):
    run = engine_run(tmp_path, "godot", "godot_game", "", *OWN, wrapped("Vector", "in_place"))
    assert "replaces observations" in refusal(capsys, "export", f"run={run.path}", "target=godot")
    command("export", f"run={run.path}", "target=godot", "without_wrappers=true")
    assert "matched the network alone" in capsys.readouterr().out


def test_predict_applies_an_action_wrapper_or_refuses_it():
    plain, swapped, hidden = (
        load_run(train(Path(name), *CARTPOLE, *TINY, "algo.learning_rate=0", *wrapper).path)
        for name, wrapper in (
            ("plain", ()),
            ("swapped", ("+wrappers.trick._target_=tricks.Swapped",)),
            ("hidden", (wrapped("Vector", "swap"),)),
        )
    )
    seen = np.float32([0, 1, 0.1, 1])
    assert swapped.predict(seen, deterministic=True)[0] == 1 - plain.predict(seen, deterministic=True)[0]
    with pytest.raises(UserError, match="changes the actions inside its step"):
        hidden.predict(seen)


@pytest.mark.parametrize("deterministic", [False, True])
@pytest.mark.parametrize(("game", "size"), [(CARTPOLE, 4), (PENDULUM, 3)])
def test_onnx_chooses_as_the_score_did(capsys, game, size, deterministic):
    train(Path("run"), *game, *TINY, f"eval.deterministic={deterministic}", "policy.log_std_init=-1")
    command("export", "run=run", "out=policy.onnx")
    assert "as in the run's scores" in capsys.readouterr().out
    seen = np.full((20_000, size), 0.1, np.float32)
    (actions,) = onnxruntime.InferenceSession("policy.onnx").run(None, {"obs": seen})
    wanted, _ = load_run("run").predict(seen, deterministic=deterministic)
    assert (actions.mean(), actions.std()) == pytest.approx((wanted.mean(), wanted.std()), abs=0.03)
    assert (len(np.unique(actions.round(3))) == 1) == deterministic


@pytest.mark.parametrize(
    ("engine", "stand_in", "target", "output"),
    [
        ("godot", "godot_game", "godot", "output"),
        ("unity", "unity_player", "unity", "discrete_actions"),
        ("unreal", "unreal_engine", "schola_2.1", None),
    ],
)
def test_an_engine_gets_by_default_what_was_asked_for(tmp_path, engine, stand_in, target, output):
    run = load_run(engine_run(tmp_path, engine, stand_in, "", "algo.learning_rate=0").path)
    for deterministic, n_actions in ((None, 3), (True, 1)):
        file = run.export(target=target, deterministic=deterministic, overwrite=True)
        session = onnxruntime.InferenceSession(file)
        feed = {given.name: np.ones((200, *given.shape[1:]), np.float32) for given in session.get_inputs()}
        (actions,) = session.run([output or session.get_outputs()[0].name], feed)
        assert len(np.unique(actions.argmax(axis=1) if engine == "godot" else actions)) == n_actions


@pytest.mark.parametrize("target", ["onnx", "gdscript"])
def test_a_policy_whose_sampling_cannot_be_exported_is_refused(capsys, monkeypatch, target):
    monkeypatch.setattr("research.exporting.targets.godot_at_hand", lambda given: None)
    own = ("+policy._target_=tricks.OwnPrediction", "eval.deterministic=false", "algo.learning_rate=0")
    train(Path("run"), *CARTPOLE, *TINY, *own)
    assert "does not sample" in refusal(capsys, "export", "run=run", f"target={target}")
    command("export", "run=run", f"target={target}", "deterministic=true")
    assert "unlike in the run's scores" in capsys.readouterr().out
