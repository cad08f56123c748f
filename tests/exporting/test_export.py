import subprocess
import sys

import numpy as np
import onnx
import onnxruntime
import pytest

from research.envs.stack import evaluation_stack
from research.playing.players import load_opponent
from research.runs.checkpoints import RESUMING
from research.wrappers.normalize import Normalize
from tests import forking
from tests.harness import USER_CONF, command, config, refusal, train
from tests.stand_ins import executable

pytestmark = pytest.mark.slow

TINY = ("algo.learning_rate=0.02", "train.steps=64", "train.minutes=null", "vec.n_envs=2")
ON_POLICY = (*TINY, "algo.n_steps=16", "algo.batch_size=16", "algo.n_epochs=2")
OFF_POLICY = (*TINY, "algo.learning_starts=16", "algo.batch_size=8", "algo.buffer_size=100")
CARTPOLE, PENDULUM = ("env=gymnasium",), ("env=gymnasium", "env.id=Pendulum-v1")
OWN = ("--config-dir", USER_CONF)
RUNS = {
    "normalised": (*CARTPOLE, *ON_POLICY, "wrappers=[frame_stack,normalize]"),
    "clipped": (*PENDULUM, *ON_POLICY, "wrappers=[normalize]"),
    "recurrent": (*CARTPOLE, "algo=recurrent_ppo", *ON_POLICY, "algo.lstm_size=8", "algo.lstm_layers=2"),
    "dqn": (*CARTPOLE, "algo=dqn", *OFF_POLICY, "wrappers=[normalize]"),
    "sac": (*PENDULUM, "algo=sac", *OFF_POLICY, "wrappers=[normalize]"),
    "masked": ("+experiment=duel_selfplay", *ON_POLICY),
    "choice": ("env=gymnasium", "env.id=FrozenLake-v1", *ON_POLICY),
    "nested": ("env=gymnasium", "env.id=Blackjack-v1", "algo=recurrent_ppo", *ON_POLICY, "algo.lstm_size=4"),
    "dict": (
        *OWN,
        "env=counter",
        "env._target_=sims.Strict",
        "+env.style=observation",
        "algo=maskable_ppo",
        *ON_POLICY,
    ),
    "picture": (*OWN, "env=screen", "policy=cnn", "policy.filters=[4]", "policy.strides=[2]", *ON_POLICY),
    "features": ("+experiment=binary_control", *ON_POLICY),
    "wide": ("+experiment=binary_wide_paper", "policy.filters=[4]", *ON_POLICY),
    "per_cell": ("+experiment=binary_wide", *ON_POLICY),
    "cellular": ("+experiment=binary_cellular", *ON_POLICY),
}


def export(run, target, *options):
    command("export", f"run={run.path}", f"target={target}", *options)
    return next(run.path.glob(f"policy-{target}.*"))


def signature(path):
    session = onnxruntime.InferenceSession(path)
    return {
        tensor.name: (tensor.type.removeprefix("tensor(")[:-1], *tensor.shape)
        for tensor in (*session.get_inputs(), *session.get_outputs())
    }


def engine_run(tmp_path, engine, stand_in, arguments, *overrides, keeps_game=False):
    game = executable(tmp_path, stand_in, *arguments.split())
    run = train(tmp_path / "run", f"env={engine}", f"env.executable={game}", *ON_POLICY, *overrides)
    if not keeps_game:
        game.unlink()  # An export needs no game.
    return run


@pytest.mark.parametrize("name", RUNS)
def test_any_run_exports_and_passes_its_own_check(tmp_path, capsys, name):
    run = train(tmp_path / "run", *RUNS[name])
    for target in ("onnx", "sb3"):
        assert export(run, target).stat().st_size
        assert "agreed with the policy on 256" in capsys.readouterr().out


def test_an_export_loads_onnx_runtime_only_with_its_telemetry_off(tmp_path, monkeypatch):
    run = train(tmp_path / "run", *CARTPOLE, *ON_POLICY)
    monkeypatch.delenv("ORT_DISABLE_TELEMETRY")
    program = """
import os, sys, research
def stop_if_reporting(event, arguments):
    if event == "import" and arguments[0] == "onnxruntime" and os.getenv("ORT_DISABLE_TELEMETRY") != "1":
        os._exit(3)
assert "onnxruntime" not in sys.modules
sys.addaudithook(stop_if_reporting)
research.load_run(sys.argv[1]).export("policy.onnx")
assert "onnxruntime" in sys.modules
"""
    with forking.popen([sys.executable, "-c", program, str(run.path)]) as process:
        assert process.wait(180) == 0


def test_the_graph_alone_plays_real_episodes_as_the_policy_does(tmp_path):
    overrides = (*RUNS["masked"], "wrappers=[normalize,frame_stack]")
    run = train(tmp_path / "run", *overrides)
    session, player = (
        onnxruntime.InferenceSession(export(run, "onnx", "deterministic=true")),
        load_opponent(str(run.path), config()),
    )
    metadata = session.get_modelmeta().custom_metadata_map
    assert metadata["input/obs"] == "The observation: 300 whole numbers from 0 to 3."
    assert "last step's memory_out" in metadata["input/memory_in"]
    assert "each legal option" in metadata["input/action_masks"]
    assert (metadata["steps"], metadata["deterministic"]) == ("64", "true")
    own = evaluation_stack(player.config, 16, player.learned)
    bare = evaluation_stack(config(*RUNS["masked"]), 16, {})
    (shown, info), (raw, _), memory = own.reset(seed=0), bare.reset(seed=0), np.zeros((16, 1200), np.float32)
    for _ in range(6):
        masks = info["action_mask"]
        actions, memory = session.run(None, {"obs": raw, "action_masks": masks, "memory_in": memory})
        assert (
            actions.tolist()
            == player.policy.predict(shown, deterministic=True, action_masks=masks)[0].tolist()
        )
        (shown, *_, info), (raw, *_) = own.step(actions), bare.step(actions)


def test_an_export_that_differs_fails_and_writes_nothing(tmp_path, capsys, monkeypatch):
    run = train(tmp_path / "run", *RUNS["clipped"])
    monkeypatch.setattr(Normalize, "tensor_function", lambda _: lambda observations: observations * 0)
    for target in ("onnx", "sb3"):
        assert "differs from the policy's" in refusal(capsys, "export", f"run={run.path}", f"target={target}")
    assert not list(run.path.glob("policy-*"))


def test_sb3_loads_and_trains_a_zip_without_this_package(tmp_path):
    runs = [
        train(tmp_path / name, *RUNS[name], "algo.ent_coef={start:0.1,end:0}")
        for name in ("clipped", "picture", "nested")
    ]
    script = """if True:
        import sys
        sys.modules["research"] = None
        import gymnasium
        from sb3_contrib import RecurrentPPO
        from stable_baselines3 import PPO
        PPO.load(sys.argv[1], gymnasium.make("Pendulum-v1")).learn(16).save("again.zip")
        model = PPO.load("again.zip")
        print(model.predict(model.observation_space.sample())[0] in model.action_space)
        model = PPO.load(sys.argv[2])
        print(model.predict(model.observation_space.sample())[0] in (5, 6))
        print(RecurrentPPO.load(sys.argv[3]).predict((14, 10, 0))[0] in (0, 1))
    """
    loaded = subprocess.run(
        [sys.executable, "-c", script, *(export(run, "sb3") for run in runs)],
        capture_output=True,
        text=True,
        timeout=120,
    )
    assert loaded.stdout.split() == ["True"] * 3, loaded.stderr


@pytest.mark.parametrize(
    ("actions", "width"), [("move", 2), ("pick,aim", 3 + 5), ("pick,move,aim", 3 + 2 + 2 + 5)]
)
def test_the_godot_layout(tmp_path, actions, width):
    run = engine_run(
        tmp_path,
        "godot",
        "godot_game",
        f"--actions={actions}",
        "env.action_order=sorted",
        "wrappers=[normalize]",
    )
    path = export(run, "godot")
    assert signature(path) == {
        "obs": ("float", "batch", 4),
        "state_ins": ("float", "batch"),
        "output": ("float", "batch", width),
        "state_outs": ("float", "batch"),
    }
    model = onnx.load(path)
    assert (model.ir_version, model.opset_import[0].version) == (8, 17)


def test_an_addon_whose_argmax_starts_at_zero_takes_the_policys_choice(tmp_path):
    run = engine_run(tmp_path, "godot", "godot_game", "--actions=aim")
    checkpoint = run.checkpoints.load_latest(RESUMING)
    checkpoint["policy"]["action_net.bias"] += np.float32([-90, -80, -50, -70, -60])
    run.checkpoints.save_latest(checkpoint)
    feed = {"obs": np.zeros((1, 4), np.float32), "state_ins": np.ones(1, np.float32)}
    (scores,) = onnxruntime.InferenceSession(export(run, "godot")).run(["output"], feed)
    assert np.flatnonzero(scores > 0).tolist() == [2]


def test_the_unity_layout(tmp_path):
    run = engine_run(
        tmp_path, "unity", "unity_player", "--actions=hybrid --sensors=channels_last", "env.window=true"
    )
    path = export(run, "unity")
    assert signature(path) == {
        "obs_0": ("float", "batch", 4),
        "obs_1": ("float", "batch", 3, 8, 10),
        "obs_2": ("float", "batch", 2, 2),
        "action_masks": ("float", "batch", 3),
        **{f"{kind}continuous_actions": ("float", "batch", 2) for kind in ("", "deterministic_")},
        **{f"{kind}discrete_actions": ("int64", "batch", 1) for kind in ("", "deterministic_")},
        **dict.fromkeys(("version_number", "memory_size", "continuous_action_output_shape"), ("float", 1)),
        "discrete_action_output_shape": ("float", 1, 1),
    }
    model = onnx.load(path)
    constants = {
        tensor.name: onnx.numpy_helper.to_array(tensor).tolist() for tensor in model.graph.initializer
    }
    assert [constants[name] for name in ("version_number", "discrete_action_output_shape")] == [[3], [[3]]]
    assert 7 <= model.opset_import[0].version <= 15
    assert (
        "sensor 1" in model.graph.input[1].doc_string and "divided by 255" in model.graph.input[1].doc_string
    )


def test_unitys_sampled_actions_vary_and_keep_to_the_mask(tmp_path):
    overrides = ("algo=maskable_ppo", "wrappers=[frame_stack]")
    run = engine_run(tmp_path, "unity", "unity_player", "--actions=branches --masks", *overrides)
    inputs = {
        "obs_0": np.zeros((500, 4)),
        "action_masks": np.tile([1, 0, 1, 0, 1], (500, 1)),
        "recurrent_in": np.zeros((500, 1, 16)),
    }
    sampled, size = onnxruntime.InferenceSession(export(run, "unity")).run(
        ["discrete_actions", "memory_size"], {name: rows.astype(np.float32) for name, rows in inputs.items()}
    )
    assert (set(map(tuple, sampled.tolist())), size.tolist()) == ({(0, 1), (2, 1)}, [16])


def test_the_schola_layouts(tmp_path):
    run = engine_run(tmp_path, "unreal", "unreal_engine", "--everything", "env.window=true")
    shared = {"vector": ("float", 4), "eye": ("float", 3, 8, 10), "move": ("float", 2)}
    floats = {"cue": 3, "pair": 7, "lit": 2, "pick": 3, "aim": 5, "buttons": 2}
    untyped = shared | {name: ("float", size) for name, size in floats.items()}
    typed = shared | {"cue": ("int64",), "pair": ("int64", 2), "lit": ("bool", 2)}
    typed |= {"pick": ("int64",), "aim": ("int64", 2), "buttons": ("bool", 2)}
    for target, batch, tensors in (
        ("schola_1.1", 1, untyped),
        ("schola_2.0", "batch", untyped),
        ("schola_2.1", "batch", typed),
    ):
        assert signature(export(run, target)) == {
            name: (kind, batch, *shape) for name, (kind, *shape) in tensors.items()
        }


def test_what_cannot_be_exported_is_refused_and_nothing_is_overwritten(tmp_path, capsys):
    run = engine_run(tmp_path, "godot", "godot_game", "", "wrappers=[normalize,frame_stack]")
    before = export(run, "onnx").read_bytes()
    for arguments, words in (
        ("target=godot", "frame_stack"),
        ("target=unity", "env=unity"),
        ("target=sb3", "normalize as the last"),
        ("target=unreal", "schola_2.1"),
        ("target=ONNX", "overwrite=true"),
        ("env.window=true", "as it was trained"),
    ):
        assert words in refusal(capsys, "export", f"run={run.path}", arguments)
    assert (run.path / "policy-onnx.onnx").read_bytes() == before
