"""The batched rollout against SB3's own, and idle slots against hand-worked values."""

import numpy as np
import pytest
import sb3_contrib
import stable_baselines3 as sb3
import torch
from gymnasium import spaces
from sb3_contrib.common.maskable.distributions import MaskableCategoricalDistribution
from stable_baselines3.common.distributions import CategoricalDistribution

from research.algorithms import replay, rollouts
from research.core.contract import Batch
from research.core.traits import Traits
from research.envs.adapter import Sb3Adapter
from tests.harness import envs_of

COUNTER = ("env=counter", "+env.truncates=true", "vec.n_envs=3")


@pytest.mark.slow
@pytest.mark.parametrize(
    ("ours", "stock", "overrides"),
    [
        (rollouts.Ppo, sb3.PPO, COUNTER),
        (rollouts.Ppo, sb3.PPO, (*COUNTER, "+env.continuous=true")),
        (rollouts.Ppo, sb3.PPO, ("env=screen", "vec.n_envs=3")),
        (rollouts.A2c, sb3.A2C, COUNTER),
        (
            rollouts.MaskablePpo,
            sb3_contrib.MaskablePPO,
            (*COUNTER, "env._target_=sims.Strict", "+env.style=observation"),
        ),
    ],
)
def test_it_learns_the_weights_that_sb3_does(ours, stock, overrides, monkeypatch):
    def sample(self):
        """By torch's chances, but from one random number for each row, as ours are drawn."""
        ends = self.distribution.probs.cumsum(dim=1)
        return torch.searchsorted(ends, torch.rand(len(ends), 1), right=True)[:, 0]

    for distribution in (CategoricalDistribution, MaskableCategoricalDistribution):
        monkeypatch.setattr(distribution, "sample", sample)

    def learned(algorithm):
        with envs_of(*overrides) as envs:
            policy = "MultiInputPolicy" if isinstance(envs.observation_space, spaces.Dict) else "MlpPolicy"
            sizes = {} if stock is sb3.A2C else {"batch_size": 12, "n_epochs": 2}
            model = algorithm(policy, envs, n_steps=12, seed=0, gae_lambda=0.9, **sizes).learn(72)
        return torch.nn.utils.parameters_to_vector(model.policy.parameters()).detach().numpy()

    assert learned(ours) == pytest.approx(learned(stock), abs=1e-5)


class Slow(Batch):
    """Slot i gets its answer after i + 1 steps: the action that it chose, as reward and as observation."""

    num_envs, traits = 3, Traits(may_idle=True)
    single_observation_space, single_action_space = spaces.Box(-9, 9, (1,), np.float32), spaces.Discrete(5)

    def reset(self, *, seed=None, options=None):
        self.waited, self.chosen = np.zeros((2, 3), int)
        return np.zeros((3, 1), np.float32), {}

    def step(self, actions):
        self.chosen = np.where(self.waited == 0, actions, self.chosen)
        self.waited = (self.waited + 1) % np.arange(1, 4)
        active, never = self.waited == 0, np.zeros(3, bool)
        answer = np.where(active, self.chosen, -9).astype(np.float32)
        return answer[:, None], answer.copy(), never, never, {"active": active}


def test_a_waiting_slot_is_trained_on_the_action_that_the_game_read():
    model = rollouts.Ppo(
        "MlpPolicy",
        Sb3Adapter(Slow()),
        n_steps=7,
        batch_size=21,
        learning_rate=0,
        gamma=0.5,
        gae_lambda=1,
        seed=0,
    )
    # The second rollout begins with answers to actions of the first.
    for total in (7 + 3 + 2, 14 + 7 + 4):
        buffer = model.learn(1, reset_num_timesteps=False).rollout_buffer
        assert model.num_timesteps == total
        steps, slots = buffer.active.nonzero()
        rewards, actions = buffer.rewards[steps, slots], torch.as_tensor(buffer.actions.ravel())
        assert rewards.tolist() == actions.tolist()
        _, log_probs, _ = model.policy.evaluate_actions(torch.as_tensor(buffer.observations), actions)
        assert buffer.log_probs == pytest.approx(log_probs.detach().numpy(), abs=1e-6)
        for slot, future in enumerate(
            model.policy.predict_values(torch.as_tensor(model._last_obs)).ravel().tolist()
        ):
            own = np.flatnonzero(slots == slot)
            assert buffer.observations[own[1:], 0].tolist() == rewards[own[:-1]].tolist()
            for row in own[::-1]:
                future = rewards[row] + 0.5 * future
                assert buffer.returns[row] == pytest.approx(future, abs=1e-5)


def test_the_replay_buffer_holds_only_real_transitions():
    class Dqn(sb3.DQN, replay.ActiveReplay): ...

    model = Dqn(
        "MlpPolicy", Sb3Adapter(Slow()), buffer_size=100, train_freq=6, learning_starts=5, seed=0
    ).learn(22)
    buffer = model.replay_buffer
    assert buffer.size() == model.num_timesteps == 22
    assert buffer.actions[:22].ravel().tolist() == buffer.rewards[:22].ravel().tolist()
    assert buffer.next_observations[:22].ravel().tolist() == buffer.rewards[:22].ravel().tolist()
