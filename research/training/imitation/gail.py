"""GAIL (Ho and Ermon 2016): pays the policy for steps that a discriminator takes for recorded ones."""

from itertools import cycle
from typing import Any

import numpy as np
import torch
from gymnasium import spaces
from stable_baselines3.common.callbacks import BaseCallback
from stable_baselines3.common.on_policy_algorithm import OnPolicyAlgorithm
from stable_baselines3.common.preprocessing import preprocess_obs
from stable_baselines3.common.torch_layers import create_mlp
from stable_baselines3.common.utils import obs_as_tensor
from torch import Tensor, nn
from torch.nn.functional import softplus

from research.algorithms.buffers import SkipsIdle
from research.algorithms.weights import to_arrays, to_tensors
from research.config.schemas.imitation import Gail
from research.core.contract import State
from research.core.rows import WHOLE, Array, Observations, parts_of, take_rows
from research.envs.adapter import without_float64
from research.recordings.recording import choices_in, numbers_in, sizes_of
from research.training.imitation.demonstrations import Demonstrations

# On the slope at the recorded steps. Without it the discriminator soon wins, and its reward is flat.
GRADIENT_PENALTY = 0.1
ROWS_AT_ONCE = 1024


class Discriminator(nn.Module):
    """Tells recorded steps, for which its logit is high, from the policy's.

    It reads observations with a network like the policy's.
    """

    def __init__(self, policy: Any, options: Gail) -> None:
        super().__init__()
        self._observation_space = policy.observation_space
        self._action_space = policy.action_space
        self._scales_pictures = policy.normalize_images
        self._uses_actions = options.use_actions
        self.extractor = policy.make_features_extractor()
        n_numbers, self._branches = sizes_of(policy.action_space)
        n_action_inputs = n_numbers + sum(self._branches) if options.use_actions else 0
        n_inputs = self.extractor.features_dim + n_action_inputs
        self.layers = nn.Sequential(*create_mlp(n_inputs, 1, options.net_arch, nn.ReLU))

    def inputs(self, observations: Observations, actions: Array) -> Tensor:
        device = next(self.parameters()).device
        seen = preprocess_obs(
            obs_as_tensor(without_float64(observations), device),
            self._observation_space,
            self._scales_pictures,
        )
        features = self.extractor(seen).flatten(1)
        if not self._uses_actions:
            return features
        # The scores behind a choice would give the policy's steps away.
        choices = choices_in(actions, self._action_space).T
        flags = [
            choice[:, None] == np.arange(size) for choice, size in zip(choices, self._branches, strict=True)
        ]
        done = np.hstack([numbers_in(actions, self._action_space), *flags], dtype=np.float32)
        return torch.cat([features, torch.as_tensor(done, device=device)], dim=1)

    def forward(self, inputs: Tensor) -> Tensor:
        return self.layers(inputs)[:, 0]


class GailReward(BaseCallback):
    def __init__(self, options: Gail, model: OnPolicyAlgorithm, demonstrations: Demonstrations) -> None:
        super().__init__()
        self._options = options
        self._demonstrations = demonstrations
        self._policy = model.policy
        self._discriminator = Discriminator(model.policy, options).to(model.device)
        self._optimizer = torch.optim.Adam(self._discriminator.parameters(), options.learning_rate)

    def get_state(self) -> State:
        return to_arrays(
            {"weights": self._discriminator.state_dict(), "optimizer": self._optimizer.state_dict()}
        )

    def set_state(self, state: State) -> None:
        self._discriminator.load_state_dict(to_tensors(state["weights"]))
        self._optimizer.load_state_dict(to_tensors(state["optimizer"]))

    def _on_step(self) -> bool:
        self.locals["rewards"] *= self._options.game_reward_weight
        return True

    def _on_rollout_end(self) -> None:
        buffer = self.locals["rollout_buffer"]
        active = buffer.active if isinstance(buffer, SkipsIdle) else np.ones(buffer.rewards.shape, bool)
        if not active.any():
            return
        observations, actions = self._transitions(buffer, active)
        self._train(observations, actions)
        rewards = self._rewards(observations, actions)
        self.logger.record("imitation/reward", float(rewards.mean()))
        buffer.rewards[active] += self._options.reward_weight * rewards
        buffer.compute_returns_and_advantage(self.locals["values"], self.locals["dones"])

    def _transitions(self, buffer: Any, active: Array) -> tuple[Observations, Array]:
        """A rollout's observations and actions as the game met them, in the shapes of the recorded ones."""
        policy = self._policy
        stored = parts_of(buffer.observations)
        parts = {
            key: stored[key][active].reshape(-1, *part.shape)
            for key, part in parts_of(policy.observation_space).items()
        }
        space: Any = policy.action_space
        actions = buffer.actions[active].reshape(-1, *space.shape)
        if policy.squash_output:
            actions = policy.unscale_action(actions)
        elif isinstance(space, spaces.Box):
            actions = actions.clip(space.low, space.high)
        return parts.get(WHOLE, parts), actions

    def _train(self, observations: Observations, actions: Array) -> None:
        """Trains the discriminator for one pass over the rollout, beside as many recorded steps."""
        demonstrations = self._demonstrations
        size = self._options.batch_size
        groups = cycle(demonstrations.steps_of(demonstrations.draw(len(actions))))
        order = np.random.permutation(len(actions))
        losses = []
        for first, steps in zip(range(0, len(order), size), groups, strict=False):
            played_rows = order[first : first + size]
            recorded_rows = np.random.randint(len(steps.actions), size=len(played_rows))
            played = self._discriminator.inputs(take_rows(observations, played_rows), actions[played_rows])
            recorded = self._discriminator.inputs(
                take_rows(steps.observations, recorded_rows), steps.actions[recorded_rows]
            )
            losses.append(self._step(played, recorded.requires_grad_()))
        self.logger.record("imitation/discriminator_loss", float(np.mean(losses)))

    def _step(self, played: Tensor, recorded: Tensor) -> float:
        played_logits = self._discriminator(played)
        recorded_logits = self._discriminator(recorded)
        loss = softplus(played_logits).mean() + softplus(-recorded_logits).mean()
        (gradients,) = torch.autograd.grad(recorded_logits.sum(), recorded, create_graph=True)
        self._optimizer.zero_grad()
        (loss + GRADIENT_PENALTY * gradients.square().sum(dim=1).mean()).backward()
        self._optimizer.step()
        return loss.item()

    @torch.no_grad()
    def _rewards(self, observations: Observations, actions: Array) -> Array:
        """The bonus -log(1 - D), where D is the chance that the step was recorded."""
        blocks = (slice(first, first + ROWS_AT_ONCE) for first in range(0, len(actions), ROWS_AT_ONCE))
        inputs = (self._discriminator.inputs(take_rows(observations, rows), actions[rows]) for rows in blocks)
        return softplus(torch.cat([self._discriminator(part) for part in inputs])).cpu().numpy()
