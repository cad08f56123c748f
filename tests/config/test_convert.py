"""python -m research.convert"""

import errno
from pathlib import Path
from unittest.mock import patch

import gymnasium
import numpy as np
import pytest
import yaml
from hypothesis import given
from hypothesis import strategies as st
from sb3_contrib import RecurrentPPO
from stable_baselines3 import A2C, PPO, SAC, TD3

from research.config.compose import compose_config
from research.migrating.settings import Code, read_literal
from tests.harness import command, model, refusal, rows, train, weights
from tests.stand_ins import executable

UNITY = """
default_settings:
  max_steps: 4e3
  network_settings: {hidden_units: 16, num_layers: 3, normalize: true}
behaviors:
  Runner:
    hyperparameters: {batch_size: 32, buffer_size: 256, beta: 1e-2, epsilon_schedule: constant, colour: red}
    network_settings:
      memory: {memory_size: 16, sequence_length: 4}
    reward_signals:
      extrinsic: {gamma: "0.9", strength: 2}
      curiosity: {strength: 0.1}
environment_parameters:
  mass: 2
  wind: {sampler_type: gaussian, sampler_parameters: {mean: 2}}
  height:
    curriculum:
      - {name: low, value: 1, completion_criteria: {measure: progress, behavior: Runner, threshold: 0.05}}
      - value: {sampler_type: uniform, sampler_parameters: {min_value: 2, max_value: 3}}
        completion_criteria: {measure: reward, behavior: Runner, threshold: 700, min_lesson_length: 9}
      - {name: high, value: 4}
"""
RIVALS = """
behaviors:
  Runner: {self_play: {window: 3, save_steps: 100, play_against_latest_model_ratio: 0.25}, max_steps: 100}
  Rival: {trainer_type: sac, max_steps: 200, hyperparameters: {steps_per_update: 32}}
"""
IMITATING = """
behaviors:
  Runner:
    max_steps: 1000
    behavioral_cloning: {demo_path: a.demo, strength: 0.5, steps: 250}
    reward_signals:
      gail: {demo_path: a.demo, strength: 0.1, gamma: 0.8, use_vail: true, network_settings: {num_layers: 1}}
"""
ZOO = """
Other-v0: &shared
  n_timesteps: !!float 2e2
  policy: MlpPolicy
Pendulum-v1:
  <<: *shared
  n_envs: 2
  learning_rate: lin_2.5e-4
  normalize: "{'norm_obs': True, 'norm_reward': False}"
  frame_stack: 2
  env_wrapper: [{gymnasium.wrappers.time_limit.TimeLimit: {max_episode_steps: 7}}]
  policy_kwargs: "dict(log_std_init=-2, activation_fn=nn.GELU,
                       net_arch=dict(pi=[8], vf=[4]), hook=open('touched', 'w'))"
"""


class Steered(gymnasium.Env):
    observation_space = gymnasium.spaces.Box(0, 255, (36, 36, 1), np.uint8)
    action_space = gymnasium.spaces.Box(-1, 1, (1,))

    def reset(self, *, seed=None, options=None):
        return np.zeros((36, 36, 1), np.uint8), {}


def convert(capsys, text, *options, name="old.yaml"):
    """The config, and the settings that were listed as not carried over."""
    Path(name).write_bytes(text.encode())
    command("convert", f"file={name}", "out=my_conf/experiment/new.yaml", *options)
    listed = [line[2:] for line in capsys.readouterr().out.splitlines() if line.startswith("- ")]
    assert all(f"# - {line}" in Path("my_conf/experiment/new.yaml").read_text() for line in listed)
    keys = [line.partition(": ")[0].partition("=")[0] for line in listed]
    return compose_config(["+experiment=new"], "my_conf").values, keys


def run(*overrides):
    return train(Path("run"), "--config-dir=my_conf", "+experiment=new", "train.log_every=1", *overrides)


@pytest.mark.parametrize("text", [UNITY, "\ufeff" + UNITY.replace("\n", "\r\n")])
def test_an_mlagents_config_keeps_its_settings_and_defaults_and_lists_the_rest(capsys, text):
    values, dropped = convert(capsys, text, "agents=4")
    assert set(dropped) == {
        "behaviors.Runner.hyperparameters.colour",
        "behaviors.Runner.network_settings.goal_conditioning_type",
        "behaviors.Runner.network_settings.memory",
        "behaviors.Runner.reward_signals.curiosity",
        "behaviors.Runner.reward_signals.curiosity.gamma",
        "behaviors.Runner.time_horizon",
        "environment_parameters.height.curriculum",
    }
    wanted = {"n_steps": 64, "batch_size": 32, "n_epochs": 3, "gamma": 0.9, "clip_range": 0.2}
    wanted |= {"mlagents_loss": True, "time_horizon": 64}
    assert wanted.items() <= values["algo"].items()
    assert values["algo"]["ent_coef"] == {"start": 0.01, "end": 1e-5, "shape": "linear"}
    assert {"net_arch": [16] * 3, "memory": 8, "memory_steps": 4}.items() <= values["policy"].items()
    assert {"observations": True, "rewards": False, "reward_scale": 2}.items() <= values["wrappers"][
        "normalize"
    ].items()
    wanted = {"name": "rnd", "weight": 0.05, "net_arch": [128] * 2, "learning_rate": 3e-4, "batch_size": 32}
    assert wanted.items() <= values["exploration"].items()
    assert values["env"]["parameters"] == {"mass": 2, "wind": {"gaussian": [2, 1]}}
    stages = [
        (own["parameters"]["height"], own["score"], own["reach"])
        for own in values["wrappers"]["lessons"]["stages"]
    ]
    assert stages == [(1, "steps", 200), ([2, 3], "return", 700), (4, "return", None)]


@pytest.mark.slow
def test_it_runs_its_lessons_in_unity(capsys, tmp_path):
    convert(capsys, UNITY, "agents=4")
    trained = run(f"env.executable={executable(tmp_path, 'unity_player')}", "train.steps=600")
    assert rows(trained)[-1]["lessons/lesson"] == 2
    assert 0 < rows(trained)[-1]["exploration/bonus"] <= 0.05


def test_rewards_for_novelty_become_one_bonus_that_may_be_the_only_reward(capsys):
    signals = """{
      curiosity: {strength: 0.5},
      rnd: {strength: 0.01, gamma: 0.9, network_settings: {hidden_units: 8, vis_encode_type: resnet}},
      gail: {demo_path: a.demo, gamma: 0.9}}"""
    values, dropped = convert(capsys, f"behaviors: {{A: {{reward_signals: {signals}}}}}")
    wanted = {"weight": 0.01, "game_reward_weight": 0, "net_arch": [8, 8], "learning_rate": 1e-4}
    assert wanted.items() <= values["exploration"].items()
    assert (values["algo"]["gamma"], values["imitation"]["game_reward_weight"]) == (0.9, 1)
    listed = {key.partition("reward_signals.")[2] for key in dropped if "reward_signals" in key}
    assert listed == {"gail", "curiosity", "rnd", "rnd.network_settings.vis_encode_type"}


def test_behaviours_share_the_first_ones_bonus(capsys):
    text = "behaviors: {A: {reward_signals: {rnd: {gamma: 0.8}}}, B: {reward_signals: {extrinsic: {}}}}"
    values, dropped = convert(capsys, text)
    assert (values["algo"]["gamma"], values["exploration"]["weight"]) == (0.8, 1)
    assert "behaviors.B, curiosity and rnd" in dropped


@pytest.mark.slow
def test_several_behaviours_become_several_learners(capsys, tmp_path):
    values, dropped = convert(capsys, RIVALS)
    assert (values["env"]["train"], values["train"]["steps"]) == (["Runner", "Rival"], 300)
    assert values["versus"]["opponents"] == ["current", "pool", "pool", "pool"]
    assert {"name": "sac", "train_freq": 32, "gradient_steps": 1}.items() <= values["kinds"]["Rival"][
        "algo"
    ].items()
    rivals = ("behaviors.Rival, max_steps", "behaviors.Rival.self_play", "behaviors.Rival.trainer_type")
    assert set(rivals) <= set(dropped)
    game = executable(tmp_path, "unity_player", "--rivals=1", "--actions=continuous")
    trained = run(
        f"env.executable={game}",
        "algo.n_steps=8",
        "algo.batch_size=8",
        "versus.opponents=[current,pool]",
        "kinds.Rival.algo.learning_starts=8",
    )
    assert "train/Rival?team=1/actor_loss" in {name for row in rows(trained) for name in row}


def test_one_behaviour_can_be_chosen(capsys):
    values, dropped = convert(capsys, RIVALS, "name=runner")
    assert (values["env"]["train"], dropped[-1]) == ("Runner?team=0", "behaviors.Rival")


@pytest.mark.slow
def test_self_play_runs_on_one_instance_with_whole_rollouts(capsys, tmp_path):
    text = "behaviors: {Runner: {hyperparameters: {buffer_size: 32, batch_size: 8}, self_play: {}}}"
    values, _ = convert(capsys, text, "agents=4")
    assert (values["versus"]["opponents"], values["algo"]["n_steps"]) == (["current", "pool"], 16)
    game = executable(tmp_path, "unity_player", "--agents=2", "--rivals=0")
    trained = run(f"env.executable={game}", "train.steps=96")
    assert [row["step"] for row in rows(trained)][:3] == [32, 64, 96]


@pytest.mark.parametrize(("ratio", "n_current", "n_pool"), [(0, 0, 1), (0.2, 1, 4), (0.35, 7, 13), (1, 1, 0)])
def test_opponents_have_the_shares_that_were_asked_for(capsys, ratio, n_current, n_pool):
    values, dropped = convert(
        capsys, f"behaviors: {{A: {{self_play: {{play_against_latest_model_ratio: {ratio}}}}}}}"
    )
    assert values["versus"]["opponents"] == ["current"] * n_current + ["pool"] * n_pool
    assert not any("ratio" in key for key in dropped)


def test_default_settings_are_filled_in_before_a_behaviour_is_laid_over_them(capsys):
    text = """
    default_settings: {max_steps: 100}
    behaviors:
      A:
        hyperparameters: {learning_rate_schedule: constant, epsilon: 0.05}
        reward_signals: {gail: {demo_path: a.demo, encoding_size: 8}}
        behavioral_cloning: {demo_path: a.demo}
    """
    values, _ = convert(capsys, text)
    assert values["algo"]["learning_rate"] == 3e-4
    assert values["algo"]["clip_range"] == {"start": 0.05, "end": 0.1, "shape": "linear"}
    assert {"game_reward_weight": 1, "fade": None, "net_arch": [8, 8]}.items() <= values["imitation"].items()


def test_what_ml_agents_writes_beside_a_run_lists_only_what_differs(capsys):
    text = """
    default_settings: null
    behaviors:
      A:
        threaded: false
        init_path: null
        hyperparameters: {shared_critic: false}
        network_settings: {memory: null, deterministic: false, goal_conditioning_type: none, num_layers: 0}
        reward_signals: {extrinsic: {network_settings: {hidden_units: 128}}}
    env_settings: {env_path: null, base_port: 5005, num_envs: 1, seed: -1, timeout_wait: 90}
    engine_settings: {target_frame_rate: -1, no_graphics: true}
    environment_parameters:
      mass:
        curriculum:
        - {name: mass, value: {sampler_type: constant, sampler_parameters: {seed: -1, value: 3}}}
    torch_settings: {device: cpu}
    debug: false
    """
    values, dropped = convert(capsys, text)
    assert [key.rpartition(".")[2] for key in dropped] == ["time_horizon"]
    assert (values["device"], values["policy"]["net_arch"]) == ("cpu", [128])
    assert {"parameters": {"mass": 3}, "timeout": 90, "window": False}.items() <= values["env"].items()


@pytest.mark.slow
def test_a_camera_keeps_its_convolutions_under_normalize(capsys, tmp_path):
    text = "behaviors: {Runner: {network_settings: {normalize: true, vis_encode_type: match3}}}"
    convert(capsys, text)
    game = executable(tmp_path, "unity_player", "--sensors=channels_first", "--actions=hybrid", "--masks")
    trained = run(f"env.executable={game}", "algo=maskable_ppo", "algo.n_steps=4", "train.steps=16")
    assert trained.read_config()["algo"]["mlagents_loss"]
    assert weights(trained)["pi_features_extractor.encoders.1.convolutions.0.weight"].shape == (35, 3, 3, 3)


def test_cloning_and_gail_go_together(capsys):
    values, dropped = convert(capsys, IMITATING)
    wanted = {"name": "gail", "demos": "a.demo", "cloning_weight": 0.5, "fade": 0.25, "net_arch": [128]}
    wanted |= {"reward_weight": 0.1, "game_reward_weight": 0, "use_actions": False}
    assert wanted.items() <= values["imitation"].items()
    assert values["algo"]["gamma"] == 0.8
    listed = ("behavioral_cloning", "reward_signals.gail", "reward_signals.gail.use_vail")
    assert {f"behaviors.Runner.{key}" for key in listed} <= set(dropped)


@pytest.mark.slow
@pytest.mark.parametrize(
    ("algo", "defaults"), [("ppo", {"n_steps": 2048, "batch_size": 64}), ("sac", {"learning_starts": 100})]
)
def test_a_zoo_entry_takes_sb3s_defaults_and_runs_and_its_code_does_not(capsys, algo, defaults):
    text = ZOO if algo == "ppo" else ZOO.replace("log_std_init=-2, ", "")
    values, dropped = convert(capsys, text, "name=pendulum-v1", name=f"{algo}.yml")
    assert (dropped, Path("touched").exists()) == (["Pendulum-v1.policy_kwargs.hook"], False)
    assert {**defaults, "learning_rate": {"start": 2.5e-4, "end": 0, "shape": "linear"}}.items() <= values[
        "algo"
    ].items()
    assert {"activation": "gelu", "net_arch": {"pi": [8], "vf": [4]}}.items() <= values["policy"].items()
    assert list(values["wrappers"]) == ["normalize", "frame_stack"]
    trained = run(*(["algo.n_steps=64"] if algo == "ppo" else []))
    assert rows(trained)[-1]["rollout/ep_len_mean"] == 7


def network_and_optimiser(policy):
    """Every layer, and the class and the arguments of every optimiser but for torch's way to compute it."""
    optimisers = [vars(part)["optimizer"] for part in policy.modules() if vars(part).get("optimizer")]
    return repr(policy).partition("(")[2].replace("inplace=True", ""), [
        (type(optimiser), {**optimiser.defaults, "fused": None}) for optimiser in optimisers
    ]


@pytest.mark.parametrize(
    ("algo", "alias", "arguments", "more"),
    [
        (TD3, "CnnPolicy", {}, {"buffer_size": 2}),
        (SAC, "CnnPolicy", {}, {"buffer_size": 2, "ent_coef": "auto_0.1"}),
        (PPO, "CnnPolicy", {"optimizer_kwargs": {"weight_decay": 0.1}}, {"n_steps": 64}),
        (PPO, "MlpPolicy", {"net_arch": {"pi": [8]}}, {"n_steps": 64}),
        (RecurrentPPO, "CnnLstmPolicy", {"enable_critic_lstm": False}, {}),
        (RecurrentPPO, "MlpLstmPolicy", {"lstm_hidden_size": 4}, {}),
        (A2C, "MlpPolicy", {"optimizer_kwargs": {"alpha": 0.5}}, {"rms_prop_eps": 0.01}),
        (A2C, "MlpPolicy", {}, {"use_rms_prop": False}),
    ],
)
def test_a_zoo_entry_builds_what_sb3_builds_from_it(capsys, algo, alias, arguments, more):
    entry = {"n_timesteps": 1, "policy": alias, "policy_kwargs": repr(arguments), **more}
    name = "ppo_lstm" if algo is RecurrentPPO else algo.__name__
    _, dropped = convert(capsys, yaml.dump({"Steered-v0": entry}), name=f"{name}.yml")
    with patch.dict(gymnasium.registry):
        gymnasium.register("Steered-v0", Steered)
        ours = model("+experiment=new", "device=cpu", config_dir="my_conf")
    theirs = algo(alias, Steered(), policy_kwargs=dict(arguments), device="cpu", **more)
    assert (dropped, network_and_optimiser(ours.policy)) == ([], network_and_optimiser(theirs.policy))
    assert getattr(ours, "log_ent_coef", None) == getattr(theirs, "log_ent_coef", None)


@pytest.mark.parametrize(
    ("name", "game", "deterministic"),
    [
        ("atari", "ale_py:PongNoFrameskip-v4", False),
        ("SpaceInvadersNoFrameskip-v4", "ale_py:SpaceInvadersNoFrameskip-v4", False),
        ("MiniGrid-Unlock-v0", "minigrid:MiniGrid-Unlock-v0", False),
        ("Acrobot-v1", "Acrobot-v1", True),
    ],
)
def test_a_zoo_entry_is_scored_as_in_the_zoo(capsys, name, game, deterministic):
    entries = {key: {"n_timesteps": 5} for key in ("atari", "MiniGrid-Unlock-v0", "Acrobot-v1")}
    values, _ = convert(capsys, yaml.dump(entries), f"name={name}", name="ppo.yml")
    assert (values["env"]["id"], values["eval"]["deterministic"]) == (game, deterministic)


def test_a_full_disk_leaves_no_experiment(capsys):
    Path("old.yaml").write_text(UNITY)
    with patch("os.fsync", side_effect=OSError(errno.ENOSPC, "No space left on device")):
        assert "No space" in refusal(capsys, "convert", "file=old.yaml", "out=new.yaml")
    assert list(Path().iterdir()) == [Path("old.yaml")]


def test_text_from_the_file_stays_text(capsys):
    keys = ['env_kwargs: {home: "${oc.env:HOME}"}', r'"x\nseed: 7\n#": 1', "env_wrapper: this.Zen"]
    Path("ppo.yml").write_text("\n  ".join(["Odd-v0:", "n_timesteps: 5", *keys]))
    command("convert", "file=ppo.yml")
    written = Path("my_conf/experiment/ppo_Odd_v0.yaml")
    assert "Beautiful" not in capsys.readouterr().out
    written.write_text(written.read_text().replace("this.Zen", "gymnasium.Wrapper"))
    values = compose_config(["+experiment=ppo_Odd_v0"], "my_conf").values
    assert (values["seed"], values["env"]["kwargs"]) == (0, {"home": "${oc.env:HOME}"})


@pytest.mark.parametrize(
    ("text", "options", "message"),
    [
        ("Brain: {trainer: ppo}", (), "neither"),
        ("behaviors: [a]", (), "should be a section"),
        ("behaviors: {A: {max_steps: many}}", (), "behaviors.A.max_steps should be a number"),
        ("behaviors: {A: {trainer_type: dqn}}", (), "there is no 'dqn'"),
        ("behaviors: {A: {hyperparameters: {lambd: 2}}}", (), "gae_lambda"),
        ("behaviors: {A: {}}", ("name=B",), "there is no 'B'"),
        ("behaviors: {A: !!python/object/apply:os.getcwd []}", (), "tag"),
        (ZOO, (), "Other-v0, Pendulum-v1"),
        (ZOO, ("name=Other-v0",), "Set algo="),
        (UNITY, ("out=old.yaml",), "exists"),
    ],
)
def test_bad_input_is_named_and_nothing_is_written(capsys, text, options, message):
    Path("old.yaml").write_text(text)
    assert message in refusal(capsys, "convert", "file=old.yaml", *options)
    assert (list(Path().iterdir()), Path("old.yaml").read_text()) == ([Path("old.yaml")], text)


PLAIN = st.recursive(
    st.none()
    | st.booleans()
    | st.integers()
    | st.floats(allow_nan=False, allow_infinity=False)
    | st.text("ab'\\"),
    lambda inner: st.lists(inner, max_size=3) | st.dictionaries(st.text("ab"), inner, max_size=3),
    max_leaves=8,
)


@given(PLAIN)
def test_a_plain_value_reads_as_itself_and_a_call_around_it_as_code(value):
    assert read_literal(f" dict(key={value!r})") == {"key": value}
    assert isinstance(read_literal(f"list({value!r})"), Code)
