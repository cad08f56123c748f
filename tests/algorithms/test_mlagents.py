"""The network and the update of ML-Agents, held to plain formulas."""

from copy import deepcopy
from itertools import pairwise
from pathlib import Path
from unittest.mock import patch

import gymnasium
import numpy as np
import pytest
import torch
from gymnasium import spaces
from torch.distributions import Categorical, Normal

from research import load_run
from research.algorithms.building import take_fast_path
from tests.harness import command, config, model, refusal, same_weights, train, training_arguments

VECTOR, NUMBERS = spaces.Box(-1, 1, (3,)), spaces.Box(-1, 1, (2,))
CAMERA = spaces.Box(0, 255, (36, 40, 3), np.uint8)
OBSERVATIONS = {
    "vector": VECTOR,
    "camera": CAMERA,
    "grid": spaces.Box(-1, 1, (6, 7, 9)),
    "both": spaces.Dict(camera=spaces.Box(0, 255, (6, 7, 3), np.uint8), vector=VECTOR),
}
# Each space, with its number of numbers and the sizes of its choices.
ACTIONS = {
    "numbers": (NUMBERS, 2, []),
    "choice": (spaces.Discrete(3), 0, [3]),
    "choices": (spaces.MultiDiscrete([3, 2]), 0, [3, 2]),
    "mixed": (spaces.Dict(a=NUMBERS, b=spaces.MultiDiscrete([3, 2])), 2, [3, 2]),
}
LIKE_MLAGENTS = ("policy=mlagents", "policy.net_arch=[8]", "algo.mlagents_loss=true", "vec.n_envs=2")


class Noise(gymnasium.Env):
    def __init__(self, sees="vector", does="numbers"):
        self.observation_space, self.action_space = deepcopy(OBSERVATIONS[sees]), ACTIONS[does][0]

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.observation_space.seed(int(self.np_random.integers(1000)))
        self.clock = 0
        return self.observation_space.sample(), {}

    def step(self, action):
        self.clock += 1
        return self.observation_space.sample(), self.np_random.normal(), self.clock == 7, False, {}


@pytest.fixture(autouse=True)
def registered():
    with patch.dict(gymnasium.registry):
        gymnasium.register("Noise-v0", Noise)
        yield


def game(sees="vector", does="numbers"):
    return "env=gymnasium", "env.id=Noise-v0", f"env.kwargs={{sees:{sees},does:{does}}}", *LIKE_MLAGENTS


def after_a_rollout(*overrides):
    learner = model(*overrides)
    with patch.object(learner, "train"):
        learner.learn(1)
    return learner


def unscaled_terms(policy, observations, actions, n_numbers, sizes):
    """Log-probabilities, entropies and values as ML-Agents has them, whose numbers are thrice the game's."""
    latent, value_latent = policy.mlp_extractor(observations)
    outputs = latent @ policy.action_net.weight.T + policy.action_net.bias
    log_probs, entropy = [], 0
    for number in range(n_numbers):
        normal = Normal(outputs[:, number], 3 * policy.log_std[number].exp())
        log_probs.append(normal.log_prob(3 * actions[:, number]))
        entropy = entropy + normal.entropy() / n_numbers
    for branch, (start, end) in enumerate(pairwise(np.cumsum([n_numbers, *sizes]))):
        choice = Categorical(logits=outputs[:, start:end])
        log_probs.append(
            choice.log_prob(actions[:, start:end].argmax(1) if n_numbers else actions[:, branch])
        )
        entropy = entropy + choice.entropy()
    return torch.stack(log_probs, 1), entropy, policy.value_net(value_latent)[:, 0]


@pytest.mark.slow
@pytest.mark.parametrize(
    ("algo", "does"),
    [
        *(("ppo", does) for does in ACTIONS),
        *(("maskable_ppo", does) for does in ACTIONS if does != "numbers"),
    ],
)
def test_an_update_follows_the_formula(algo, does):
    sizes = ("algo.n_steps=16", "algo.batch_size=32", "algo.n_epochs=4", "algo.max_grad_norm=1e9")
    steps = ("policy.optimizer=sgd", "algo.learning_rate=0.5", "algo.clip_range=0.02", "algo.ent_coef=0.1")
    learner = after_a_rollout(*game(does=does), f"algo={algo}", *sizes, *steps)
    plain, buffer = deepcopy(learner.policy.state_dict()), learner.rollout_buffer
    seen, actions, advantages, returns = (
        torch.tensor(rows).flatten(0, 1).float()
        for rows in (buffer.observations, buffer.actions, buffer.advantages, buffer.returns)
    )
    learner.train()
    policy, updated = learner.policy, deepcopy(learner.policy.state_dict())
    assert 0 < learner.logger.name_to_value["train/clip_fraction"] < 1

    policy.load_state_dict(plain)
    advantages = ((advantages - advantages.mean()) / advantages.std(correction=0))[:, None]
    with torch.no_grad():
        old_log_probs, _, old_values = unscaled_terms(policy, seen, actions, *ACTIONS[does][1:])
    for _ in range(4):
        log_probs, entropy, values = unscaled_terms(policy, seen, actions, *ACTIONS[does][1:])
        ratios = (log_probs - old_log_probs).exp()
        gain = torch.min(ratios * advantages, ratios.clamp(0.98, 1.02) * advantages).mean()
        near = old_values + (values - old_values).clamp(-0.02, 0.02)
        error = torch.max((returns - values) ** 2, (returns - near) ** 2).mean()
        policy.optimizer.zero_grad()
        (0.5 * error - gain - 0.1 * entropy.mean()).backward()
        policy.optimizer.step()
    torch.testing.assert_close(updated, policy.state_dict(), atol=1e-4, rtol=1e-4)


def test_an_advantage_reaches_to_the_horizon_and_no_further():
    lengths = ("algo.n_steps=16", "algo.time_horizon=3", "algo.gamma=0.9", "algo.gae_lambda=1")
    buffer = after_a_rollout(*game(), *lengths).rollout_buffer
    rewards, values = buffer.rewards[:, 0], buffer.values[:, 0]
    for step in range(14):
        start = step - step % 7
        end = min(start + 7, step + 3 - (step - start) % 3)
        earned = sum(0.9**ahead * reward for ahead, reward in enumerate(rewards[step:end]))
        still_to_earn = 0.9 ** (end - step) * values[end] if end % 7 else 0
        assert buffer.returns[step, 0] == pytest.approx(earned + still_to_earn, abs=1e-5)


def test_the_run_leaves_the_fast_path():
    overrides = ("+experiment=cartpole", "algo.mlagents_loss=true")
    assert not take_fast_path(model(*overrides), config(*overrides))


@pytest.mark.slow
@pytest.mark.parametrize(("does", "target"), [("numbers", "onnx"), ("mixed", "sb3")])
def test_the_game_gets_a_third_of_each_number_wherever_the_policy_acts(capsys, does, target):
    sensors = ("wrappers=[normalize]", "wrappers.normalize.pictures=false", "policy.visual_encoder=match3")
    train(Path("run"), *game("both", does), *sensors, "algo.n_steps=4", "train.steps=8")
    run, observation = load_run("run"), OBSERVATIONS["both"].sample()
    drawn = [run.predict(observation, deterministic=False)[0] for _ in range(200)]
    numbers = np.array([action["a"] if does == "mixed" else action for action in drawn])
    assert numbers.std(axis=0) == pytest.approx([1 / 3] * 2, rel=0.2)
    command("export", "run=run", f"target={target}")
    assert "agreed with the policy" in capsys.readouterr().out


@pytest.mark.slow
def test_a_run_with_memory_resumes_exactly():
    overrides = (
        "env=duel",
        *LIKE_MLAGENTS,
        "policy.memory=4",
        "algo.n_steps=8",
        "algo.batch_size=8",
        "algo.n_epochs=1",
        "algo=maskable_ppo",
    )
    whole = train(Path("whole"), *overrides, "train.steps=48")
    halves = train(Path("halves"), *overrides, "train.steps=16")
    command("train", "resume=halves", "train.steps=48")
    assert same_weights(whole, halves)


@pytest.mark.parametrize(
    ("sees", "encoder", "kernels", "n_inputs"),
    [
        ("camera", "simple", [(16, 3, 8, 8), (32, 16, 4, 4)], 32 * 3 * 3),
        ("camera", "nature_cnn", [(32, 3, 8, 8), (64, 32, 4, 4), (64, 64, 3, 3)], 64),
        (
            "camera",
            "resnet",
            [(16, 3, 3, 3), *[(16, 16, 3, 3)] * 4, (32, 16, 3, 3), *[(32, 32, 3, 3)] * 9],
            32 * 3 * 4,
        ),
        ("grid", "match3", [(35, 9, 3, 3), (144, 35, 3, 3)], 144 * 2 * 3),
        ("grid", "fully_connected", [], 6 * 7 * 9),
    ],
)
def test_a_lone_picture_gets_its_encoder(sees, encoder, kernels, n_inputs):
    policy = after_a_rollout(*game(sees), f"policy.visual_encoder={encoder}", "algo.n_steps=2").policy
    assert policy.pi_features_extractor is not policy.vf_features_extractor
    shapes = [part.shape for part in policy.pi_features_extractor.parameters() if part.dim() > 1]
    assert shapes == [*kernels, (128, n_inputs)]


def test_a_picture_too_small_for_its_encoder_is_refused(capsys):
    message = refusal(capsys, "train", *training_arguments("run", *game("grid")))
    assert "7x6" in message and "match3 or fully_connected" in message
