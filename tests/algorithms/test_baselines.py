"""An algorithm's group builds what SB3 builds by default, takes all of its arguments, and keeps its pace."""

import re
from inspect import signature
from pathlib import Path
from pkgutil import resolve_name

import numpy as np
import pytest
import stable_baselines3 as sb3
import torch

from research.algorithms.building import MIN_EPISODE_WINDOW
from research.config.compose import compose_config
from research.config.folders import built_in_values
from research.config.parse import config_of_kind
from research.config.schemas.algo import SCHEMAS, OffPolicy
from research.core.errors import UserError
from research.runs.trust import named_code
from tests.harness import ROOT, config, model

PENDULUM = ("env=gymnasium", "env.id=Pendulum-v1")
CARTPOLE = ("env=gymnasium", "env.id=CartPole-v1")
GOALS = ("env=corridor", "~env.cells", "env._target_=gauges.Walk")
IDLING = ("env=pettingzoo", "env._target_=riddles.Penalty", "env.train=keeper", "train.ignore_masks=true")
SMALL = ("algo.buffer_size=200", "algo.batch_size=4", "policy.net_arch=[4]")
SET_BY_THE_RUN = {"policy", "env", "seed", "device", "verbose", "tensorboard_log", "_init_setup_model"}


def defaults(named):
    return {name: entry.default for name, entry in signature(named).parameters.items()}


def differences(name):
    """The options whose default is not SB3's, each with both."""
    schema = SCHEMAS[name]
    sb3_class = resolve_name(schema.sb3_class)
    of_policy = defaults(next(iter(sb3_class.policy_aliases.values())))
    theirs = defaults(sb3_class) | {key: of_policy[their_key] for key, their_key in schema.for_policy.items()}
    ours = {key: None if value == {} else value for key, value in built_in_values("algo", name).items()}
    ours["stats_window_size"] = ours["stats_window_size"] or MIN_EPISODE_WINDOW
    return {key: (ours[key], usual) for key, usual in theirs.items() if ours.get(key, usual) != usual}


@pytest.mark.parametrize("name", SCHEMAS)
def test_every_argument_is_an_option_with_sb3s_default_or_is_in_the_manuals_table(name):
    arguments = defaults(resolve_name(SCHEMAS[name].sb3_class))
    assert arguments.keys() - SET_BY_THE_RUN <= built_in_values("algo", name).keys()
    page = (ROOT / "docs/configuration.md").read_text("utf-8")
    table = re.findall(rf"^\| `{name}` \| `algo\.(\w+)` \| (\d+) \| (\d+) \|$", page, re.MULTILINE)
    listed = {key: (int(ours), int(theirs)) for key, ours, theirs in table}
    assert differences(name) == ({"action_noise": (0.1, None)} if name == "td3" else listed)
    assert not (listed and issubclass(SCHEMAS[name], OffPolicy))


def layers_and_optimisers(policy):
    optimisers = [vars(part)["optimizer"] for part in policy.modules() if vars(part).get("optimizer")]
    layers = repr(policy).partition("(")[2].replace("inplace=True", "")
    return layers, [(type(optimiser), {**optimiser.defaults, "fused": None}) for optimiser in optimisers]


@pytest.mark.parametrize("name", ["ppo", "a2c", "dqn", "qrdqn", "sac", "td3", "tqc", "crossq"])
def test_the_network_and_the_optimisers_are_sb3s(name):
    game = "Pendulum-v1" if "Box" in SCHEMAS[name].actions else "CartPole-v1"
    ours = model("env=gymnasium", f"env.id={game}", f"algo={name}", "device=cpu")
    theirs = resolve_name(SCHEMAS[name].sb3_class)("MlpPolicy", game, device="cpu")
    assert layers_and_optimisers(ours.policy) == layers_and_optimisers(theirs.policy)


def test_each_kind_gets_the_network_of_its_algorithm():
    both = config(*IDLING, "env.train=all", "kinds.striker.algo=sac", "algo.n_steps=16")
    striker, keeper = (config_of_kind(both, kind) for kind in ("striker", "keeper"))
    assert (striker.policy.net_arch, striker.policy.activation, striker.algo.n_steps) == (
        [256, 256],
        "relu",
        1,
    )
    assert (keeper.policy.net_arch, keeper.policy.activation, keeper.algo.n_steps) == ([64, 64], "tanh", 16)


def test_arguments_reach_sb3():
    given = ("algo.target_entropy=-3", "algo.n_steps=3", "algo.n_critics=5", "algo.ent_coef=auto_0.5")
    sac = model(*PENDULUM, "algo=sac", *SMALL, *given, "algo.policy_kwargs.use_expln=true")
    assert (sac.target_entropy, sac.replay_buffer.n_steps, len(sac.critic.q_networks)) == (-3, 3, 5)
    assert (sac.log_ent_coef.exp().item(), sac.actor.use_expln) == (pytest.approx(0.5), True)
    assert model(*PENDULUM, "algo=sac", *SMALL, "algo.temperature=0.25").ent_coef_tensor == 0.25


def test_hindsight_waits_for_the_first_episode_to_end():
    her = (
        "algo.replay_buffer_class=her",
        "algo.replay_buffer_kwargs.n_sampled_goal=8",
        "algo.learning_starts=0",
    )
    sac = model(*GOALS, "algo=sac", *SMALL, *her, "vec.n_envs=2").learn(16)
    assert (type(sac.replay_buffer), sac.replay_buffer.n_sampled_goal) == (sb3.HerReplayBuffer, 8)
    assert sac._n_updates == 4  # Episodes have 7 steps.


@pytest.mark.parametrize(
    ("overrides", "message"),
    [
        ("algo.target_entropi=1", "Did you mean algo.target_entropy?"),
        ("algo.ent_coef=auto_0", "auto_X"),
        ("algo.ent_coef=0.1 algo.temperature=0.2", "Set one of them"),
        ("algo.policy_kwargs.use_expl=true", "Did you mean algo.policy_kwargs.use_expln?"),
        ("algo.policy_kwargs.net_arch=[3]", "is set by an option"),
        ("algo.replay_buffer_kwargs.n_sampled_goal=8", "not an argument of ReplayBuffer"),
        ("algo.replay_buffer_class=hre", "Did you mean her?"),
        ("algo.replay_buffer_class=her", "achieved_goal"),
        ("algo.replay_buffer_class=her algo.n_steps=2", "a buffer of its own"),
        ("algo.optimize_memory_usage=true", "handle_timeout_termination=false"),
        ("algo.train_freq=[1,episode]", "Set vec.n_envs=1"),
        ("algo=crossq algo.tau=0.1", "algo.tau is not an option"),
    ],
)
def test_a_wrong_argument_is_refused(overrides, message):
    with pytest.raises(UserError, match=re.escape(message)):
        model(*PENDULUM, "algo=sac", *SMALL, *overrides.split())


def test_a_class_among_the_arguments_needs_consent_in_a_strangers_run():
    algo = {"name": "sac", "replay_buffer_class": "a.B", "policy_kwargs": {"optimizer_class": "c.D"}}
    assert [text for _, text in named_code({"algo": algo})] == ["a.B", "c.D"]
    assert not named_code({"algo": {"name": "sac", "replay_buffer_class": "her"}})


def test_n_steps_and_ent_coef_pass_only_between_algorithms_that_mean_the_same_by_them():
    Path("conf/experiment").mkdir(parents=True)
    text = "# @package _global_\ndefaults: [pendulum]\nalgo: {n_steps: 3, ent_coef: auto_0.5}\n"
    Path("conf/experiment/far.yaml").write_text(text)

    def chosen(*overrides):
        options = compose_config(overrides, "conf").algo
        return options.n_steps, getattr(options, "ent_coef", None)

    assert chosen("+experiment=far", "algo=tqc") == (3, "auto_0.5")
    assert chosen("+experiment=far", "algo=ppo") == (128, 0)
    assert chosen("+experiment=cartpole", "algo=dqn") == (1, None)
    assert chosen("+experiment=cartpole", "algo=dqn", "algo.n_steps=2") == (2, None)
    Path("conf/experiment/base.yaml").write_text("# @package _global_\nalgo: {n_steps: 64, ent_coef: 0.1}")
    derived = "# @package _global_\ndefaults: [base, _self_, {override /algo: sac}]\n"
    Path("conf/experiment/derived.yaml").write_text(derived)
    assert chosen("+experiment=derived") == chosen("+experiment=derived", "algo=tqc") == (1, "auto")
    assert chosen("+experiment=cartpole", "algo._target_=stable_baselines3.SAC") == (1, "auto")


def test_a_groups_file_takes_its_class_from_the_file_that_it_builds_on():
    Path("conf/algo").mkdir(parents=True)
    Path("conf/algo/plain.yaml").write_text("_target_: stable_baselines3.A2C\ngamma: 0.5\n")
    Path("conf/algo/short.yaml").write_text("defaults: [plain, _self_]\nn_steps: 3\n")
    values = compose_config(["+experiment=cartpole", "algo=short"], "conf").values["algo"]
    assert values["_target_"] == "stable_baselines3.A2C"


def lags(dqn, steps):
    """Trains with an update that only counts, and gives the target's weight at each minibatch."""
    seen = []

    @torch.no_grad()
    def train(gradient_steps, batch_size):
        for _ in range(gradient_steps):
            seen.append(dqn.q_net_target.q_net[-1].bias[0].item())
            dqn.q_net.q_net[-1].bias += 1

    for network in (dqn.q_net, dqn.q_net_target):
        network.q_net[-1].bias.data.zero_()
    dqn.train = train
    dqn.learn(steps)
    return seen


@pytest.mark.parametrize("game", [CARTPOLE, IDLING], ids=["busy", "idling"])
@pytest.mark.parametrize(("n_envs", "period", "minibatches", "interval"), [(8, 4, 1, 10), (6, 20, -1, 3)])
def test_updates_and_target_moves_are_those_of_sb3_with_one_environment(
    game, n_envs, period, minibatches, interval
):
    pace = {"train_freq": period, "gradient_steps": minibatches, "target_update_interval": interval}
    pace |= {"learning_starts": 13, "tau": 0.5}
    overrides = [f"algo.{name}={value}" for name, value in pace.items()]
    ours = model(*game, "algo=dqn", *SMALL, f"vec.n_envs={n_envs}", *overrides)
    found = lags(ours, 100)
    theirs = sb3.DQN("MlpPolicy", "CartPole-v1", buffer_size=200, device="cpu", **pace)
    np.testing.assert_allclose(found, lags(theirs, ours.num_timesteps // period * period), rtol=1e-5)
    assert len(set(found)) > 3
