"""The options of SB3 that a config offers reach it."""

from pathlib import Path

import gymnasium
import numpy as np
import pytest
import torch
from torch import nn

from research import load_run
from tests.harness import USER_CONF, command, envs_of, model, rows, same_weights, train

pytestmark = pytest.mark.slow

PENDULUM = ("env=gymnasium", "env.id=Pendulum-v1", "vec.n_envs=2")
COUNTING = (f"--config-dir={USER_CONF}", "+experiment=counting")
CONTINUOUS = (*COUNTING, "+env.continuous=true")
REPLAY = ("algo.learning_starts=16", "algo.buffer_size=100", "algo.batch_size=8", "policy.net_arch=[8]")


def widths(network):
    return [layer.out_features for layer in network.modules() if isinstance(layer, nn.Linear)]


def test_actor_and_critic_have_their_own_layers():
    networks = model(*PENDULUM, "policy.net_arch={pi:[5],vf:[7,3]}").policy.mlp_extractor
    assert (widths(networks.policy_net), widths(networks.value_net)) == ([5], [7, 3])
    sac = model(*PENDULUM, "algo=sac", "algo.buffer_size=10", "policy.net_arch={pi:[5],qf:[7]}")
    assert (widths(sac.actor.latent_pi), widths(sac.critic.q_networks[0])) == ([5], [7, 1])


def test_an_experiment_file_gives_them_their_own_layers_too():
    Path("conf/experiment").mkdir(parents=True)
    text = "# @package _global_\npolicy:\n  net_arch:\n    pi: [5]\n    vf: [7, 3]\n"
    Path("conf/experiment/apart.yaml").write_text(text)
    networks = model("+experiment=apart", *PENDULUM, config_dir="conf").policy.mlp_extractor
    assert (widths(networks.policy_net), widths(networks.value_net)) == ([5], [7, 3])


@pytest.mark.parametrize(("name", "kind"), [("SiLU", nn.SiLU), ("elu", nn.ELU), ("torch.nn.GELU", nn.GELU)])
def test_any_activation(name, kind):
    assert type(model(*PENDULUM, f"policy.activation={name}").policy.mlp_extractor.policy_net[1]) is kind


def test_the_optimiser_and_the_first_weights():
    optimiser = ("policy.optimizer=AdamW", "+policy.optimizer_kwargs.weight_decay=0.25")
    policy = model(*PENDULUM, *optimiser, "policy.ortho_init=false", "policy.log_std_init=-2").policy
    assert type(policy.optimizer) is torch.optim.AdamW
    assert policy.optimizer.defaults["weight_decay"] == 0.25
    assert policy.log_std.tolist() == [-2]
    assert policy.value_net.bias.item() != 0  # Orthogonal initialisation zeroes it.


def test_gradient_steps_of_minus_one_make_one_for_each_transition():
    overrides = (*CONTINUOUS, *REPLAY, "algo=sac", "algo.gradient_steps=-1", "train.steps=48")
    overrides += ("algo.train_freq=4",)
    assert rows(train(Path("torch"), *overrides, "train.fast_path=false"))[-1]["train/n_updates"] == 48 - 16
    # The fast path makes an update during the next step, so the last is left for a run that goes on.
    assert rows(train(Path("fast"), *overrides))[-1]["train/n_updates"] == 48 - 16 - 4


@pytest.mark.parametrize(
    "overrides",
    [
        (*CONTINUOUS, "algo.use_sde=true", "algo.sde_sample_freq=4"),
        (*CONTINUOUS, *REPLAY, "algo=sac", "algo.use_sde=true"),
        (*CONTINUOUS, *REPLAY, "algo=td3", "algo.action_noise_type=ornstein-uhlenbeck"),
        (*CONTINUOUS, *REPLAY, "algo=crossq", "algo.train_freq=3", "algo.n_steps=3"),
        (*CONTINUOUS, *REPLAY, "algo=tqc"),
        (*COUNTING, *REPLAY, "algo=qrdqn", "algo.target_update_interval=12"),
    ],
    ids=["ppo-gsde", "sac-gsde", "td3", "crossq", "tqc", "qrdqn"],
)
def test_it_resumes_exactly_and_exports(monkeypatch, overrides):
    overrides = (*overrides, "wrappers=[interrupt]", "train.steps=96")
    whole = train(Path("whole"), *overrides)
    with monkeypatch.context() as patched:
        patched.setenv("INTERRUPT_AT", "20")
        pieces = train(Path("pieces"), *overrides)
    assert not same_weights(whole, pieces)
    command("train", "resume=pieces")
    assert same_weights(whole, pieces)
    # An export that disagrees with the policy is refused.
    assert load_run("pieces").export("policy.onnx").is_file()
    assert load_run("pieces").export("model.zip", target="sb3").is_file()


@pytest.mark.parametrize("vec", ["dummy", "subproc"])
def test_gymnasiums_wrappers_go_around_each_environment_in_order(vec):
    clipped = "{_target_:gymnasium.wrappers.ClipReward,max_reward:1.5}"
    listed = f"env.wrappers=[parts.Doubled,{clipped},gymnasium.wrappers.TimeAwareObservation]"
    with envs_of("env=gymnasium", "vec.n_envs=1", f"vec={vec}", listed) as envs:
        envs.reset()
        observations, rewards, _, _ = envs.step(np.zeros(1, int))
        assert envs.env_is_wrapped(gymnasium.wrappers.ClipReward) == [True]
    assert (observations[0, 4:].tolist(), rewards.tolist()) == ([1], [1.5])


def test_they_are_there_in_evaluation_too():
    limit = "env.wrappers=[parts.Doubled,{_target_:gymnasium.wrappers.TimeLimit,max_episode_steps:3}]"
    train(Path("run"), f"--config-dir={USER_CONF}", "+experiment=cartpole", limit, "train.steps=8")
    assert load_run("run").evaluate(4)["length"].mean == 3
