"""The exported script, in real Godot."""

import json
import re
import shutil
import subprocess
from pathlib import Path

import numpy as np
import pytest
import torch

from research import load_run
from research.backends.godot.project import EXAMPLES, action_repeat_of
from research.exporting import operations
from tests.exporting.languages import require_mono
from tests.exporting.test_export import CARTPOLE, OFF_POLICY, ON_POLICY, OWN, PENDULUM, RUNS, engine_run
from tests.harness import ROOT, command, failure, refusal, train

ADDON_GAME = ROOT / "tests" / "stand_ins" / "addon_game"
CASES = {name: RUNS[name] for name in ("normalised", "nested", "dict", "per_cell")} | {
    "tqc": (
        *PENDULUM,
        "algo=tqc",
        *OFF_POLICY,
        "algo.use_sde=true",
        "policy.net_arch=[9]",
        "policy.activation=gelu",
    ),
    "qrdqn": ("env=gymnasium", "env.id=FrozenLake-v1", "algo=qrdqn", *OFF_POLICY, "policy.activation=elu"),
    "own": (*OWN, *CARTPOLE, *ON_POLICY, "policy=wide", "policy._target_=parts.Attending"),
}
pytestmark = [pytest.mark.slow, pytest.mark.usefixtures("no_game_left")]


def printed(godot, *arguments):
    result = subprocess.run(
        [godot, "--headless", "--fixed-fps", "60", *arguments], capture_output=True, text=True, timeout=180
    )
    assert result.returncode == 0, result
    return result.stdout + result.stderr


def evaluated_in(godot, expression):
    """The value of an expression about `policy`, and what Godot printed."""
    Path("project.godot").write_text((ADDON_GAME / "project.godot").read_text())
    Path("ask.gd").write_text(
        "extends SceneTree\nfunc _initialize():\n\tquit()\n\tvar policy = load('res://policy.gd').new()\n"
        "\tpolicy.random.seed = 1\n"
        f"\tprint('answer ', JSON.stringify({expression}))\n"
    )
    output = printed(godot, "--script", "ask.gd")
    return json.loads(re.search(r"answer (.*)", output)[1]), output


@pytest.mark.parametrize("name", CASES)
def test_a_run_with_vector_observations_passes_its_checks_in_godot_and_under_mono(godot, capsys, name):
    require_mono()
    train(Path("run"), *CASES[name])
    for target, place in (("gdscript", "in Godot"), ("csharp", "under Mono")):
        command("export", "run=run", f"target={target}", f"without_wrappers={name == 'per_cell'}")
        said = capsys.readouterr().out
        assert f"agreed with the policy on 256 made-up ones. That was {place}" in said
        assert ("cannot make levels" in said) == (name == "per_cell")


def test_choices_are_sampled_with_the_policys_probabilities_among_the_legal_ones(godot):
    overrides = ("env=simulator", "env._target_=sims.Climb", "algo=maskable_ppo")
    run = load_run(train(Path("run"), *OWN, *overrides, *ON_POLICY, "policy.ortho_init=false").path)
    run.export("policy.gd", target="gdscript")
    policy, mask = run._policy.player.policy, [True, False, True]
    observation = np.ones((1, *policy.observation_space.shape), np.float32)
    with torch.no_grad():
        wanted = policy.get_distribution(torch.from_numpy(observation), np.array([mask])).distribution.probs[
            0
        ]
    seen = json.dumps(observation[0].tolist())
    calls = f"range(4000).map(func(_i): return policy.act({seen}, {json.dumps(mask)}))"
    refused = f"policy.act([]), policy.act({seen}, [true]), policy.act({seen}, [false, false, false])"
    (actions, *answers), output = evaluated_in(godot, f"[{calls}, {refused}]")
    assert np.bincount(actions) / 4000 == pytest.approx(wanted.numpy(), abs=0.03)
    assert 1 not in actions
    assert answers == [None] * 3
    assert ("numbers, and got 0" in output, output.count("with a legal option in each")) == (True, 2)


def test_numbers_are_sampled_with_the_policys_spread(godot):
    run = load_run(train(Path("run"), *PENDULUM, *ON_POLICY, "policy.log_std_init=-2").path)
    run.export("policy.gd", target="gdscript", deterministic=False)
    actions, _ = evaluated_in(godot, "range(2000).map(func(_i): return policy.act([1, 0, 0]))")
    wanted, _ = run.predict(np.tile(np.float32([1, 0, 0]), (2000, 1)))
    assert (np.mean(actions), np.std(actions)) == pytest.approx((wanted.mean(), wanted.std()), abs=0.02)


@pytest.mark.parametrize(("trained", "ticks"), [("null", 5), ("3", 3)])
def test_the_driver_plays_the_controllers_as_the_policy_does(godot, tmp_path, capsys, trained, ticks):
    overrides = (
        "wrappers=[normalize,frame_stack]",
        "env.action_order=sorted",
        f"env.action_repeat={trained}",
    )
    run = engine_run(tmp_path, "godot", "godot_game", "--actions=pick,move,aim", *overrides)
    shutil.copytree(ADDON_GAME, "game")
    command("export", f"run={run.path}", "target=gdscript", "out=game/policy.gd")
    assert "attach policy_driver.gd" in capsys.readouterr().out
    output = printed(godot, "--path", "game", "--port=7777")  # A game may have a port of its own.
    assert set(map(float, re.findall(r"return (.*)", output))) == {0, 4}
    decisions = list(map(json.loads, re.findall(r"decision (.*)", output)))
    assert {observation[3] for _, observation, _ in decisions} == {0, 1}
    own, loaded, state = decisions[1::2], load_run(run.path), None
    assert [tick for tick, _, _ in own] == list(range(0, 40, ticks))
    for _, observation, action in own:
        flat, state = loaded.predict(np.float32(observation), state, np.array([observation[0] == 0]), True)
        assert (action["aim"], action["pick"]) == (flat[:5].argmax(), flat[7:].argmax())
        assert action["move"] == pytest.approx(flat[5:7], abs=1e-4)
    as_trainer = [godot, "--headless", "--path", "game", "--port=7777", "--env_seed=1"]
    assert "Sync ran" in subprocess.run(as_trainer, capture_output=True, text=True, timeout=180).stdout


def test_the_trained_action_repeat_is_read_from_the_scene():
    project = shutil.copytree(ADDON_GAME, Path("game")).resolve()
    scene = (project / "game.tscn").read_text()
    (project / "usual.tscn").write_text(
        scene.replace("action_repeat = 5", "").replace("b1game", "b2"), newline="\r\n"
    )
    scenes = (None, "uid://b1game", "usual", "uid://absent")
    assert [action_repeat_of(project, name) for name in scenes] == [5, 5, 8, None]


def test_the_arena_plays_a_trained_policy_without_python(godot):
    arena = ("+experiment=godot_arena", "env.instances=1", "env.arguments.seconds=5", "policy.net_arch=[32]")
    budget = ("train.minutes=null", "train.steps=40000", "algo.learning_rate=0.005", "algo.n_steps=16")
    run = train(Path("run"), *arena, *budget, "versus.opponents=default", "env.arguments.pitches=32")
    command("export", f"run={run.path}", "target=gdscript", "out=policy.gd")
    settings = (f"--policy={Path('policy.gd').resolve()}", "--matches=100", "--seconds=10")
    output = printed(godot, "--path", EXAMPLES["example:arena"], *settings)
    won, _, lost = map(int, re.search(r"won (\d+), drew (\d+) and lost (\d+)", output).groups())
    assert won > 30 + lost, output


def test_a_script_that_differs_is_not_written_and_one_that_is_unchecked_says_so(godot, capsys, monkeypatch):
    run = train(Path("run"), *RUNS["clipped"])
    for formula, words in (("-tanh({self})", "differs from the policy's"), ("tan h({self})", "Parse Error")):
        monkeypatch.setitem(operations.FORMULAS, "tanh", operations.Formula(formula, ""))
        assert words in failure(capsys, "export", "run=run", "target=gdscript")
    assert not list(run.path.glob("*.gd"))
    monkeypatch.setattr("research.exporting.targets.godot_at_hand", lambda given: None)
    command("export", "run=run", "target=gdscript")
    assert "was not checked" in capsys.readouterr().out


def test_pictures_are_refused(capsys):
    train(Path("run"), *RUNS["picture"])
    assert "not of pictures" in refusal(capsys, "export", "run=run", "target=gdscript")
