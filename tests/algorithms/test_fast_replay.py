"""The fast path of SAC, TQC, TD3 and DQN learns what SB3 learns, whatever its threads and its game do."""

from pathlib import Path
from threading import Event
from unittest.mock import Mock, patch

import numpy as np
import pytest
import torch
from stable_baselines3.common.callbacks import BaseCallback
from stable_baselines3.common.logger import Logger

from research.algorithms.building import build_model, take_fast_path
from research.algorithms.fast.replay import learner as learner_module
from research.algorithms.fast.replay.layout import DONE
from research.algorithms.hardware import why_no_fast_path
from research.envs.adapter import Sb3Adapter
from tests.harness import USER_CONF, command, config, model, same_weights, stack, train, untimed_rows

pytestmark = pytest.mark.slow

PENDULUM = ("env=gymnasium", "env.id=Pendulum-v1")
CARTPOLE = ("env=gymnasium", "env.id=CartPole-v1")
LAKE = ("env=gymnasium", "env.id=FrozenLake-v1")
DRIFT = ("env=corridor", "~env.cells", "env._target_=gauges.Drift")
GOALS = ("env=corridor", "~env.cells", "env._target_=gauges.Walk", "algo.replay_buffer_class=her")
COMMON = (
    "device=cpu",
    "vec.n_envs=2",
    "algo.buffer_size=200",
    "algo.batch_size=45",
    "algo.learning_rate=3e-3",
)
GSDE = ("algo.use_sde=true", "policy.log_std_init=-1.5")
CASES = {
    "sac": (*DRIFT, "algo=sac", "policy.net_arch={pi:[40,9],qf:[33,70,5]}", "algo.ent_coef=auto_0.3"),
    "sac-fixed": (*PENDULUM, "algo=sac", "algo.ent_coef=0.2", "algo.n_critics=3", "algo.n_steps=3"),
    "sac-slow-target": (*PENDULUM, "algo=sac", "algo.target_update_interval=2", "policy.net_arch=[]"),
    "sac-time-limit": (*PENDULUM, "algo=sac", "env.kwargs.max_episode_steps=4", "vec.n_envs=1"),
    "sac-hindsight": (*GOALS, "algo=sac", "wrappers=[normalize]", "policy.activation=tanh"),
    "sac-gsde": (*DRIFT, "algo=sac", *GSDE, "algo.policy_kwargs.clip_mean=0.1"),
    "tqc-gsde": (*DRIFT, "algo=tqc", *GSDE, "algo.policy_kwargs.clip_mean=0", "policy.net_arch=[20]"),
    "tqc": (*DRIFT, "algo=tqc", "algo.n_quantiles=7", "algo.n_critics=3", "algo.target_entropy=0.5"),
    "td3": (*DRIFT, "algo=td3", "algo.target_policy_noise=0.6", "algo.policy_delay=3"),
    "dqn": (*CARTPOLE, "algo=dqn", "algo.max_grad_norm=0.3", "algo.target_update_interval=3"),
    "dqn-one-hot": (*LAKE, "algo=dqn", "policy.activation=tanh", "+policy.optimizer_kwargs.betas=[0.5,0.9]"),
}


def filled(*overrides):
    """A model on the fast path, with random steps in its buffer."""
    overrides = (*COMMON, "policy.net_arch=[17,36]", "algo.learning_starts=1000", *overrides)
    built = model(*overrides)
    built.set_logger(Logger(None, []))
    assert take_fast_path(built, config(*overrides))
    return built.learn(60)


def update_both(overrides, minibatches, steps, prepare=lambda _model: None):
    """Updates one model by kernels and its equal by SB3, with the same transitions and noise."""
    fast, stock = (filled(*overrides, f"algo.gradient_steps={minibatches}") for _ in range(2))
    for each in (fast, stock):
        prepare(each)
    count = minibatches * len(steps)
    np.random.seed(0)
    drawn = fast.replay_buffer.sample(count * fast.batch_size, env=fast.get_vec_normalize_env())
    n_actions = drawn.actions.shape[1]
    is_td3 = hasattr(fast, "policy_delay")
    noise = torch.randn(count * fast.batch_size, n_actions * (1 if is_td3 else 2))
    if fast.use_sde:
        noise = torch.randn(count, *fast.actor.log_std.shape)
    np.random.seed(0)
    with patch("torch.randn", return_value=noise):
        fast.fast_path.learner.start([tau for step in steps for tau in fast._taus(step)])
        fast.fast_path.learner.finish()

    def rows(column, number):
        if isinstance(column, dict):
            return {key: rows(part, number) for key, part in column.items()}
        return None if column is None else column[number::count]

    minibatch = (type(drawn)(*(rows(column, number) for column in drawn)) for number in range(count))
    # SB3 draws the noise of the present actions first.
    noises = (part for number in range(count) for part in rows(noise, number).split(n_actions, 1)[::-1])
    if fast.use_sde:  # It draws a second matrix, which only acting reads.
        noises = (part for draws in noise for part in (draws, draws[None]))
    with (
        patch.object(stock.replay_buffer, "sample", side_effect=minibatch),
        patch.object(torch.Tensor, "normal_", lambda _self, mean=0, std=1: next(noises) * std),
    ):
        for step in steps:
            stock._update(step)
    return fast, stock


def moments(built, name):
    """By each parameter's name, that entry of its optimiser's state."""
    holders, _ = built._get_torch_save_params()
    optimisers = [built.get_parameters()[holder]["state"] for holder in holders if "optimizer" in holder]
    return [state[number][name] for state in optimisers for number in sorted(state)]


def assert_close(ours, theirs, tolerance):
    """Holds each tensor to a share of its largest value."""
    for one, other in zip(ours, theirs, strict=True):
        torch.testing.assert_close(one, other, rtol=0, atol=tolerance * other.abs().max().item() + 1e-9)


@pytest.mark.parametrize("case", CASES)
def test_the_gradients_and_the_logged_losses_are_torchs(case):
    # After one step, Adam's first moment is a share of the gradient that it was given.
    fast, stock = update_both((*CASES[case], *(["algo.policy_delay=1"] * (case == "td3"))), 1, [64])
    assert all(moment.any() for moment in moments(stock, "exp_avg"))
    assert_close(moments(fast, "exp_avg"), moments(stock, "exp_avg"), 1e-4)
    assert dict(fast.logger.name_to_value) == pytest.approx(dict(stock.logger.name_to_value), rel=1e-4)


@pytest.mark.parametrize("case", CASES)
def test_whole_updates_leave_sb3s_weights_targets_and_optimisers(case):
    # With the usual epsilon, Adam makes a whole step of a gradient that is mere rounding.
    steady = ("algo.tau=0.3", "+policy.optimizer_kwargs.eps=1e-4")
    fast, stock = update_both((*CASES[case], *steady), 4, [64, 68])
    assert_close(fast.policy.state_dict().values(), stock.policy.state_dict().values(), 1e-4)
    assert_close(moments(fast, "exp_avg_sq"), moments(stock, "exp_avg_sq"), 1e-3)
    assert moments(fast, "step") == moments(stock, "step")
    assert fast._n_updates == stock._n_updates == 8
    if getattr(stock, "log_ent_coef", None) is not None:
        assert fast.log_ent_coef.item() == pytest.approx(stock.log_ent_coef.item(), abs=1e-5)


def test_no_gradient_passes_a_deviation_beyond_its_bounds():
    def widen(built):
        built.actor.log_std.bias.data[:] = 5

    fast, stock = update_both((*PENDULUM, "algo=sac"), 1, [64], widen)
    assert not stock.actor.log_std.bias.grad.any()
    assert not fast.actor.log_std.bias.grad.any()
    assert_close([fast.actor.mu.bias.grad], [stock.actor.mu.bias.grad], 0.02)


@pytest.mark.parametrize("case", ["sac", "td3", "dqn-one-hot", "sac-hindsight"])
def test_it_acts_as_the_policy_does(case):
    built = filled(*CASES[case], "vec.n_envs=19")
    torch.manual_seed(0)
    ours = built.fast_path.learner.act(built._last_obs)
    torch.manual_seed(0)
    theirs, _ = built.policy.predict(built._last_obs, deterministic=False)
    if not case.startswith("dqn"):
        theirs = built.policy.scale_action(theirs)
    np.testing.assert_allclose(ours, theirs.reshape(19, -1), atol=1e-5)


def test_each_slot_of_dqn_explores_by_itself():
    built = filled(*CASES["dqn-one-hot"])
    built.n_envs, built.exploration_rate = 4000, 0.4
    actions, _ = built._explore(np.zeros((4000, 1), np.float32))
    np.testing.assert_allclose(np.bincount(actions) / 4000, [0.7, 0.1, 0.1, 0.1], atol=0.03)


@pytest.fixture
def always_shared(monkeypatch):
    """Shares out even the tiny updates of tests."""
    monkeypatch.setattr(learner_module, "_SHORTEST_SHARED_SECONDS", 0)
    monkeypatch.setattr(learner_module, "WORTH_SHARING_SECONDS", 0)


def test_an_update_ends_while_the_game_steps_and_the_weights_do_not_depend_on_that(always_shared):
    overlapped = []

    def weights_after(threads, waits):
        built = filled(*CASES["tqc"], f"train.threads={threads}", "algo.gradient_steps=20")
        learner = built.fast_path.learner
        step = built.env.step

        def slow_step(actions):
            if (updates := learner._updates) is not None:
                n_tasks = len(updates.taus) * len(learner._plan.tasks)
                for _ in range(10_000):
                    if updates.counters[DONE] < n_tasks:
                        Event().wait(0.002)
                overlapped.append(updates.counters[DONE] == n_tasks)
            return step(actions)

        built.env.step = slow_step if waits else step
        built.learning_starts = 0
        return built.learn(8, reset_num_timesteps=False).policy.parameters_to_vector()

    alone = weights_after(1, waits=False)
    assert np.array_equal(alone, weights_after(2, waits=True))
    assert np.array_equal(alone, weights_after(3, waits=False))
    assert overlapped == [True] * 3


@pytest.mark.parametrize("algorithm", ["sac", "dqn"])
def test_a_run_that_is_extended_equals_one_that_never_stopped(always_shared, algorithm, capsys):
    game = (f"--config-dir={USER_CONF}", "env=counter", f"+env.continuous={algorithm == 'sac'}")
    overrides = (*game, *COMMON, f"algo={algorithm}", "policy.net_arch=[8]", "algo.learning_starts=8")
    overrides += ("train.threads=2", "algo.train_freq=4", "train.log_every=1")
    overrides += ("algo.exploration_initial_eps=0.05",) * (algorithm == "dqn")
    whole = train(Path("whole"), *overrides, "train.steps=48")
    pieces = train(Path("pieces"), *overrides, "train.steps=24")
    command("train", "resume=pieces", "train.steps=48")
    assert "the fast path, up to 2" in capsys.readouterr().out
    assert same_weights(whole, pieces)
    assert untimed_rows(whole)[-1] == untimed_rows(pieces)[-1]


@pytest.mark.parametrize(("opponent", "is_alone"), [("random", True), ("current", True), ("random", False)])
def test_the_game_waits_for_the_update_if_a_step_may_read_the_weights(opponent, is_alone):
    overrides = (
        "env=simulator",
        "env._target_=sims.Nim",
        f"versus.opponents=[{opponent}]",
        *COMMON,
        "algo=dqn",
    )
    built = build_model(config(*overrides), Sb3Adapter(stack(*overrides)))
    assert take_fast_path(built, config(*overrides), is_alone=is_alone)
    built.due_updates = [4]
    calls = Mock()
    built._step_while_updating(calls.game, None, calls.learner)
    order = [name for name, _, _ in calls.mock_calls]
    assert order[1] == ("game.step" if opponent == "random" and is_alone else "learner.finish")


class Meddling(BaseCallback):
    def __init__(self, meddle):
        super().__init__()
        self.meddle = meddle

    def _on_step(self):
        if self.n_calls == 2:
            self.meddle(self.model)
        return True


def test_a_callback_may_hook_freeze_or_reset_the_networks():
    def trained(meddle):
        built = filled(*PENDULUM, "algo=sac", "callbacks=[tally]")
        built.learning_starts = 0
        return built.learn(12, Meddling(meddle), reset_num_timesteps=False)

    calls = []
    hooked = trained(lambda built: built.critic.register_forward_hook(lambda *_: calls.append(1)))
    assert (hooked.fast_path.learner, hooked._n_updates) == (None, 10)
    assert len(calls) == 2 * 8

    def freeze(built):
        built.actor.mu.bias.requires_grad_(False).data[:] = 0.5

    assert trained(freeze).actor.mu.bias.item() == 0.5

    def reset(built):
        built.actor.mu.bias.data = torch.full((1,), 9.0)

    kept = trained(reset)
    assert kept.fast_path.learner.act(kept._last_obs).min() > 0.99
    assert kept.actor.mu.bias.item() != 9


@pytest.mark.parametrize(
    ("overrides", "reason"),
    [
        ("algo=ppo train.fast_path=false", "train.fast_path is false"),
        ("algo=sac train.fast_path=false", "train.fast_path is false"),
        ("algo=ppo policy.activation=elu", "policy.activation=elu"),
        ("algo=td3 policy.activation=elu", "policy.activation=elu"),
        ("algo=ppo algo.use_sde=true", "algo.use_sde"),
        ("algo=sac algo.use_sde=true algo.policy_kwargs.use_expln=true", "use_expln"),
        ("algo=sac policy.optimizer=adamw", "plain Adam"),
        ("algo=sac algo.replay_buffer_class=gauges.Counting", "your own replay buffer"),
        ("algo=td3 algo.train_freq=[1,episode]", "episodes"),
        ("algo=crossq", "no kernels for algo=crossq"),
    ],
)
def test_it_is_not_taken_for_what_it_cannot_compute_and_says_why(overrides, reason):
    overrides = (*PENDULUM, "device=cpu", "vec.n_envs=1", "policy.net_arch=[4]", *overrides.split())
    built = model(*overrides)
    assert not take_fast_path(built, config(*overrides))
    assert reason in why_no_fast_path(config(*overrides), built.policy)
