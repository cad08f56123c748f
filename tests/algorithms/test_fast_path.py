"""The kernels against torch and SB3's own `train`."""

from contextlib import closing

import numpy as np
import pytest
import torch
from gymnasium import spaces
from hypothesis import given, settings
from hypothesis import strategies as st
from stable_baselines3.common.callbacks import BaseCallback
from stable_baselines3.common.logger import Logger

from research.algorithms.building import build_model, take_fast_path
from research.algorithms.fast import network, update
from research.core.contract import Batch
from research.core.errors import RunError
from research.core.masks import branch_sizes
from research.core.traits import Traits
from research.envs.adapter import Sb3Adapter
from tests.harness import config, stack

pytestmark = pytest.mark.slow

SMALL = ("device=cpu", "train.threads=3", "algo.n_steps=9", "algo.learning_rate=0.1", "algo.ent_coef=0.1")
# Adam would blow up the rounding errors of gradients that are nearly 0.
SGD = ("policy.optimizer=torch.optim.SGD",)
EPOCHS = ("algo.n_epochs=2", "algo.batch_size=150")
SPACES = {
    "floats": spaces.Box(-2, 2, (3, 7), np.float32),
    "bytes": spaces.Box(0, 3, (17,), np.uint8),
    "one-hot": spaces.Discrete(140),
    "choice": spaces.Discrete(5),
    "dict": spaces.Dict(a=spaces.MultiDiscrete([2, 3]), b=spaces.Box(-1, 1, (2,), np.float64)),
}
ACTIONS = {
    "few": spaces.Discrete(3),
    "many": spaces.Discrete(301),
    "branches": spaces.MultiDiscrete([2, 90, 5]),
    "numbers": spaces.Box(-1, 1, (3,), np.float32),
}


class Noise(Batch):
    """Everything that it gives is random. With `legal`, about that share of the actions is."""

    def __init__(self, observations, actions, legal=None, idles=False):
        self.num_envs, self.traits, self.legal = 31, Traits(may_idle=idles), legal
        self.single_observation_space, self.single_action_space = observations, actions
        self.random, self.space = np.random.default_rng(0), self.observation_space
        self.space.seed(0)

    def reset(self, *, seed=None, options=None):
        return self.space.sample(), self.masks()

    def step(self, actions):
        rewards, ends, timeouts, active = self.random.random((4, self.num_envs))
        info = self.masks() | ({"active": active < 0.7} if self.traits.may_idle else {})
        stepped = info.get("active", True)
        return self.space.sample(), rewards, (ends < 0.1) & stepped, (timeouts < 0.1) & stepped, info

    def masks(self):
        if self.legal is None:
            return {}
        draws = [self.random.random((self.num_envs, size)) for size in branch_sizes(self.single_action_space)]
        legal = [(rows < self.legal) | (rows == rows.min(axis=1, keepdims=True)) for rows in draws]
        return {"action_mask": np.hstack(legal)}


@pytest.fixture(autouse=True)
def _shared_out(monkeypatch):
    monkeypatch.setattr("research.algorithms.fast.learning._FEWEST_ROWS_TO_BALANCE", 40)
    monkeypatch.setattr("research.compute.thread_pool.WORTH_SHARING_SECONDS", 1e-12)


def learned(game, options, fast, callback=None):
    """The rollout, each minibatch's gradients and the log. Both paths learn from the fast one's rollout."""
    with closing(Sb3Adapter(game)) as envs:
        model = build_model(options, envs)
        assert take_fast_path(model, options)
        model.set_logger(Logger(None, []))
        gradients = []
        model.policy.optimizer.register_step_pre_hook(
            lambda *_: gradients.append(torch.cat([part.grad.ravel() for part in model.policy.parameters()]))
        )
        if not fast:
            model.train = super(type(model), model).train
        model.learn(1, callback, log_interval=None)
    return torch.stack(gradients).numpy(), dict(model.logger.name_to_value)


def assert_paths_agree(make_game, *overrides):
    options = config(*SMALL, *SGD, *overrides)
    (fast, fast_log), (ordinary, log) = (learned(make_game(), options, path) for path in (True, False))
    assert np.abs(ordinary).max() > 1e-3
    np.testing.assert_allclose(fast, ordinary, atol=2e-5 * np.abs(ordinary).max(), rtol=1e-3)
    assert fast_log == pytest.approx(log, rel=1e-3, abs=1e-5)


@settings(max_examples=60)
@given(st.data())
def test_both_paths_find_the_same_gradients(data):
    def pick(*choices):
        return data.draw(st.sampled_from(choices))

    algo = pick("ppo", "maskable_ppo", "a2c")
    observations = SPACES[pick(*SPACES)]
    actions = ACTIONS[pick(*(name for name in ACTIONS if name != "numbers" or algo != "maskable_ppo"))]
    legal = pick(None, 0.02, 0.6) if algo == "maskable_ppo" else None
    idles = pick(False, True)
    overrides = [
        f"algo={algo}",
        f"policy.net_arch={pick('[]', '[5]', '[83,16,48]', '{pi:[8],vf:[20,3]}')}",
        f"policy.activation={pick('tanh', 'relu')}",
        f"algo.normalize_advantage={pick(True, False)}",
        f"algo.max_grad_norm={pick(0.05, 100)}",
        f"algo.vf_coef={pick(0.5, 0.1)}",
    ]
    if algo != "a2c":
        overrides += [*EPOCHS, f"algo.clip_range={pick(0.2, 0.002)}"]
        overrides += [f"algo.clip_range_vf={pick('null', 0.01)}", f"algo.target_kl={pick('null', 1e-5)}"]
        overrides += [f"policy.memory={pick('null', 'null', 3, 35)}", f"policy.memory_steps={pick(2, 32)}"]
    if isinstance(actions, spaces.Box):
        overrides.append(f"policy.log_std_init={pick(0.0, -0.7)}")
    assert_paths_agree(lambda: Noise(observations, actions, legal, idles), "env=counter", *overrides)


@pytest.mark.parametrize(
    "overrides",
    [(), ("env.problem=zelda", "wrappers=[one_hot]", "policy.net_arch=[7]")],
)
def test_they_do_for_a_network_that_cells_share(overrides):
    game = ("+experiment=binary_wide", "env.width=6", "env.height=5", "vec.n_envs=20", *overrides)
    assert_paths_agree(lambda: stack(*game), *game, *EPOCHS)


def trained(game, *overrides, change=lambda model: None):
    """The weights, Adam's state, the last rollout's returns and the steps, after four updates."""
    options = config(*SMALL, "env=counter", "algo.learning_rate=0.003", *overrides)
    with closing(Sb3Adapter(game)) as envs:
        model = build_model(options, envs)
        assert take_fast_path(model, options)
        change(model)
        model.learn(4 * 9 * game.num_envs, log_interval=None)
    return {
        "weights": [part.detach().numpy() for part in model.policy.parameters()],
        "adam": [part.numpy() for state in model.policy.optimizer.state.values() for part in state.values()],
        "returns": [model.rollout_buffer.returns],
        "steps": [model.num_timesteps],
    }


@pytest.mark.parametrize(
    ("observations", "actions", "legal", "overrides"),
    [
        ("floats", "branches", None, ()),
        ("floats", "numbers", None, ("algo.n_epochs=9", "algo.batch_size=60", "algo.target_kl=0.002")),
        ("bytes", "many", 0.02, ("algo=maskable_ppo",)),
        ("dict", "few", None, ("policy.memory=5",)),
    ],
)
def test_adams_steps_are_torchs(observations, actions, legal, overrides, monkeypatch):
    def game():
        return Noise(SPACES[observations], ACTIONS[actions], legal)

    def leave_it_to_torch(model):
        model.policy.optimizer.register_step_pre_hook(lambda *_: None)

    by_torch = trained(game(), *EPOCHS, *overrides, change=leave_it_to_torch)
    torchs_step, steps_by_torch = update.TorchSteps.take, []
    monkeypatch.setattr(update.TorchSteps, "take", lambda *given: steps_by_torch.append(torchs_step(*given)))
    by_kernel = trained(game(), *EPOCHS, *overrides)

    assert not steps_by_torch
    for name, parts in by_torch.items():
        for ours, theirs in zip(by_kernel[name], parts, strict=True):
            np.testing.assert_allclose(ours, theirs, atol=1e-4 * np.abs(theirs).max(), err_msg=name)


@pytest.mark.parametrize(
    ("algo", "observations", "actions", "legal"),
    [
        ("ppo", "dict", "numbers", None),
        ("maskable_ppo", "bytes", "many", 0.02),
        ("a2c", "floats", "few", None),
        ("ppo policy.memory=5", "floats", "few", None),
    ],
)
@pytest.mark.parametrize("idles", [False, True])
def test_a_callback_that_only_watches_changes_no_bit(algo, observations, actions, legal, idles):
    def trained_with(*callbacks):
        return trained(
            Noise(SPACES[observations], ACTIONS[actions], legal, idles), *f"algo={algo}".split(), *callbacks
        )

    np.testing.assert_equal(trained_with(), trained_with("callbacks=[tally]"))


def test_an_observation_that_is_no_number_is_refused():
    class Broken(Noise):
        def step(self, actions):
            observations, *rest = super().step(actions)
            observations[-1, 0, 0] = np.nan
            return observations, *rest

    with pytest.raises(RunError, match="observation"):
        trained(Broken(SPACES["floats"], ACTIONS["few"]))


@pytest.mark.parametrize(
    ("actions", "legal"), [("few", 0.5), ("many", 0.02), ("branches", 0.3), ("numbers", None)]
)
def test_it_acts_as_the_policy_does(actions, legal):
    options = config(
        *SMALL, "env=counter", f"algo={'maskable_ppo' if legal else 'ppo'}", "policy.ortho_init=false"
    )
    game = Noise(SPACES["dict"], ACTIONS[actions], legal)
    policy = build_model(options, Sb3Adapter(game)).policy
    observations, info = game.reset()
    masks = info.get("action_mask")
    masking = {"action_masks": masks} if legal else {}
    fast = network.FastPath(2, is_watched=False).network_of(policy)
    tensors = policy.obs_to_tensor(observations)[0]

    likeliest = policy(tensors, deterministic=True, **masking)[0].detach().numpy()
    np.testing.assert_allclose(fast.act(observations, masks, deterministic=True)[0], likeliest, atol=1e-5)
    drawn = [fast.act(observations, masks) for _ in range(100)]
    with torch.no_grad():
        values, log_probs, entropies = policy.evaluate_actions(tensors, torch.tensor(drawn[0][0]), **masking)
    np.testing.assert_allclose(drawn[0][1], log_probs, atol=1e-5)
    np.testing.assert_allclose(drawn[0][2], values.ravel(), atol=1e-5)
    # The mean surprise is the entropy only if actions come as often as their probabilities say.
    assert -np.mean([log_probs for _, log_probs, _ in drawn]) == pytest.approx(
        entropies.mean().item(), rel=0.03
    )


@pytest.mark.parametrize(
    "overrides",
    [
        ("algo=predicting",),
        ("policy=wide",),
        ("policy=tempered",),
        ("policy.activation=elu",),
        ("+env.continuous=true", "algo.use_sde=true"),
        ("algo=recurrent_ppo",),
        ("policy.net_arch=[1024,1024]",),
    ],
)
def test_what_the_kernels_cannot_compute_takes_the_ordinary_path(overrides):
    game = ("env=counter", "device=cpu", *overrides)
    with closing(Sb3Adapter(stack(*game))) as envs:
        assert not take_fast_path(build_model(config(*game), envs), config(*game))


class Surgeon(BaseCallback):
    """Hooks a layer and lets go of it again, and then puts in a head that always takes action 1."""

    passes = rollouts = 0

    def _on_rollout_start(self):
        self.rollouts += 1
        policy = self.model.policy
        if self.rollouts == 1:
            self.hook = policy.value_net.register_forward_hook(self.count)
        else:
            self.hook.remove()
            policy.action_net = torch.nn.Linear(64, 2)
            policy.action_net.bias.data = torch.tensor([-50.0, 50.0])

    def count(self, *_):
        self.passes += 1

    def _on_step(self):
        return True


def test_a_callback_may_hook_and_replace_layers():
    game = ("env=counter", "callbacks=[tally]", *SMALL)
    with closing(Sb3Adapter(stack(*game))) as envs:
        model, surgeon = build_model(config(*game), envs), Surgeon()
        assert take_fast_path(model, config(*game))
        model.learn(2 * 9 * envs.num_envs, surgeon)
    assert surgeon.passes > 9
    assert (model.rollout_buffer.actions == 1).all()


@pytest.mark.parametrize("way", ["in place", "through data", "new data"])
def test_weights_that_a_callback_changes_count_from_the_next_step(way):
    class Flipper(BaseCallback):
        def _on_step(self):
            bias = self.model.policy.action_net.bias
            wanted = torch.tensor([-50.0, 50.0]) * (1 if self.n_calls % 4 < 2 else -1)
            if way == "new data":
                bias.data = wanted
            else:
                (bias.detach() if way == "in place" else bias.data).copy_(wanted)
            return True

    game = ("env=counter", "callbacks=[tally]", *SMALL)
    with closing(Sb3Adapter(stack(*game))) as envs:
        model = build_model(config(*game), envs)
        assert take_fast_path(model, config(*game))
        model.learn(1, Flipper())
    assert model.rollout_buffer.actions.reshape(9, -1)[1:, 0].tolist() == [1, 0, 0, 1, 1, 0, 0, 1]
