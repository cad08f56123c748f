"""policy.memory"""

from pathlib import Path

import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from hypothesis.extra.numpy import arrays
from stable_baselines3.common.logger import Logger

from research.algorithms.fast.network import FastPath
from research.algorithms.memory import sequence_minibatches
from research.policies.memory import Gru
from tests.harness import USER_CONF, command, model, refusal, train

pytestmark = pytest.mark.slow

OWN = f"--config-dir={USER_CONF}"
RECALL = ("env=pettingzoo", "env._target_=riddles.Recall", "algo=maskable_ppo", "vec.n_envs=8")
LEARN = ("algo.n_steps=32", "algo.batch_size=64", "algo.n_epochs=4", "algo.learning_rate=0.005")


@pytest.mark.parametrize(("memory", "lowest", "highest"), [(16, 0.95, 1), (0, 0.2, 0.47)])
def test_only_a_policy_with_memory_recalls_a_cue_across_masks_and_idle_steps(memory, lowest, highest):
    scoring = ("eval.final_episodes=200", "eval.deterministic=true")
    # Three steps in four have one legal move, so the bonus has to be large to keep the fourth exploring.
    patiently = ("algo.ent_coef=0.3", "algo.learning_rate=0.002", "train.steps=8000")
    run = train(Path("run"), OWN, *RECALL, *LEARN, *patiently, f"policy.memory={memory}", *scoring)
    assert lowest <= run.read_summary()["scores"]["return"]["mean"] <= highest


@pytest.mark.parametrize("is_fast", [False, True])
@pytest.mark.parametrize(
    ("steps", "more"), [(5, ()), (64, ("wrappers=[max_step]", "wrappers.max_step.steps=3"))]
)
def test_an_update_replays_the_values_and_probabilities_of_the_rollout(steps, more, is_fast):
    learner = model(
        *RECALL, *LEARN, "policy.memory=8", f"policy.memory_steps={steps}", "policy.ortho_init=false", *more
    )
    learner.fast_path = FastPath(2, is_watched=False) if is_fast else None
    learner.set_logger(Logger(None, []))
    learner.train = lambda: None
    learner.learn(150)
    for batch in learner.rollout_buffer.get(48):
        actions = batch.actions.long().flatten()
        values, log_probs, _ = learner.policy.evaluate_actions(
            batch.observations, actions, batch.action_masks
        )
        torch.testing.assert_close((values.flatten(), log_probs), (batch.old_values, batch.old_log_prob))


def test_a_truncated_episode_is_valued_with_all_that_it_has_seen():
    counter = ("env=counter", "+env.truncates=true", "vec.n_envs=1", "algo.n_steps=5", "algo.gamma=0.5")
    learner = model(*counter, "policy.memory=4", "algo.batch_size=5", "policy.ortho_init=false")
    endings, step = [], learner.env.step
    learner.env.step = lambda actions: (
        endings.append(result := step(actions)) or (*result[:1], 0 * result[1], *result[2:])
    )
    learner.train = lambda: None
    learner.learn(5)
    seen = [*learner.rollout_buffer.observations[:, 0], endings[-1][3][0]["terminal_observation"]]
    memory = torch.zeros(1, 4)
    for observation in torch.from_numpy(np.float32(seen))[:, None]:
        memory = learner.policy.gru(observation, memory, None)
    latent = learner.policy.mlp_extractor.forward_critic(torch.cat([observation, memory], dim=1))
    assert learner.rollout_buffer.rewards[-1, 0] == pytest.approx(
        0.5 * learner.policy.value_net(latent).item(), abs=1e-6
    )


def test_the_gru_is_torchs():
    ours, theirs = Gru(3, 4), torch.nn.GRU(3, 4)
    weights = (ours.from_inputs.weight, ours.from_memory.weight, ours.from_inputs.bias, ours.from_memory.bias)
    theirs.load_state_dict(dict(zip(theirs.state_dict(), weights, strict=True)))
    inputs, memory = torch.randn(5, 2, 3), torch.randn(5, 2, 4)
    states = ours(inputs.flatten(0, 1), memory.flatten(0, 1), torch.zeros(5, 2, dtype=torch.bool))
    torch.testing.assert_close(states, theirs(inputs, memory[:1])[0].flatten(0, 1))


@given(arrays(bool, (7, 3)).filter(np.any), st.integers(1, 9), st.integers(1, 30))
def test_an_epoch_has_each_transition_after_its_slots_previous_one(active, longest, batch_size):
    steps, slots = active.nonzero()
    seen = []
    for rows, restarts in sequence_minibatches(active, np.ones((len(slots), 1)), longest, batch_size):
        rows = rows.reshape(restarts.shape)
        seen += rows.ravel().tolist()
        for before, after in zip(rows[:-1][~restarts[1:]], rows[1:][~restarts[1:]], strict=True):
            assert slots[before] == slots[after]
            assert active[steps[before] : steps[after], slots[after]].sum() == 1
    assert set(seen) == set(range(len(slots)))
    assert len(seen) < len(slots) + longest


def test_it_plays_against_its_earlier_selves_and_every_export_carries_it(godot, capsys):
    versus = ("versus.opponents=[current,pool]", "versus.pool_every=64", "eval.final_episodes=4")
    train(
        Path("run"),
        OWN,
        *RECALL,
        *LEARN,
        *versus,
        "policy.memory=8",
        "train.steps=300",
        "wrappers=[normalize]",
    )
    for target in ("onnx", "sb3", "gdscript"):
        command("export", "run=run", f"target={target}")
        assert "agreed with the policy on 256" in capsys.readouterr().out


@pytest.mark.parametrize("algorithm", ["a2c", "dqn", "recurrent_ppo"])
def test_another_algorithm_is_refused(capsys, algorithm):
    assert "Use algo=ppo or maskable_ppo" in refusal(
        capsys, "train", "env=gymnasium", f"algo={algorithm}", "policy.memory=8"
    )
