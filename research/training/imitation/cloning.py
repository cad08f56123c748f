"""Behavioural cloning: first alone, and then fading while the algorithm trains."""

from typing import Any

import numpy as np
import torch
from stable_baselines3.common.callbacks import BaseCallback
from stable_baselines3.common.on_policy_algorithm import OnPolicyAlgorithm

from research.algorithms.weights import to_arrays, to_tensors
from research.config.schemas.imitation import Bc
from research.contract import State
from research.rows import Array
from research.training.budget import Budget
from research.training.imitation.agreement import account_of, measure_agreement
from research.training.imitation.demonstrations import Demonstrations
from research.training.imitation.policy_inputs import shuffled_minibatches
from research.training.signals import StopRequest, StopTraining

# A script repeats itself exactly, and a policy that took its deviation would explore no more.
LOWEST_LOG_STD = -2.0
MAX_GRADIENT_NORM = 1.0
USUAL_MINIBATCHES, FEWEST_EPOCHS, MOST_EPOCHS = 3000, 5, 300


class Cloning(BaseCallback):
    def __init__(
        self,
        options: Bc,
        model: OnPolicyAlgorithm,
        demonstrations: Demonstrations,
        budget: Budget,
        stop: StopRequest,
    ) -> None:
        super().__init__()
        self._options, self._demonstrations = options, demonstrations
        self._budget, self._stop = budget, stop
        self._policy: Any = model.policy
        self._steps_per_rollout = model.n_steps * model.n_envs
        # Its own, so that the algorithm's keeps the scale of its gradients.
        self._optimizer = torch.optim.Adam(self._policy.parameters(), options.learning_rate)
        self._epochs_done = 0
        # How well the first cloning went, for the run's summary.
        self.agreement: dict[str, float] | None = None

    def get_state(self) -> State:
        optimizer = to_arrays(self._optimizer.state_dict())
        return {"optimizer": optimizer, "epochs": self._epochs_done, "agreement": self.agreement}

    def set_state(self, state: State) -> None:
        self._optimizer.load_state_dict(to_tensors(state["optimizer"]))
        self._epochs_done, self.agreement = state["epochs"], state["agreement"]

    def clone_first(self) -> None:
        """The epochs that are still due before training. Between two, it may raise `StopTraining`."""
        options, demonstrations = self._options, self._demonstrations
        n_epochs = (
            _usual_epochs(demonstrations.n_training_steps / options.batch_size)
            if options.epochs is None
            else options.epochs
        )
        if self._epochs_done >= n_epochs:
            return
        print(
            f"Cloning {demonstrations.n_training_steps:,} recorded steps, {n_epochs} times.",
            flush=True,
        )
        while self._epochs_done < n_epochs:
            if self._stop or self._budget.seconds_left <= 0:
                raise StopTraining
            self._clone(np.random.permutation(demonstrations.training), options.learning_rate)
            self._epochs_done += 1
        self.agreement = measure_agreement(self._policy, demonstrations)
        print(account_of(self.agreement), flush=True)

    def _on_rollout_start(self) -> None:
        options = self._options
        spent = 1 - self._budget.remaining(self.model.num_timesteps)
        weight = options.cloning_weight * max(0.0, 1 - spent / options.fade)
        if weight:
            loss = self._clone(
                self._demonstrations.draw(self._steps_per_rollout), weight * options.learning_rate
            )
            self.logger.record("imitation/cloning_loss", loss)
        if options.cloning_weight:
            self.logger.record("imitation/cloning_weight", weight)

    def _on_step(self) -> bool:
        return True

    def _clone(self, pieces: Array, learning_rate: float) -> float:
        """One pass. Returns the mean loss."""
        policy, losses = self._policy, []
        self._optimizer.param_groups[0]["lr"] = learning_rate
        for steps in self._demonstrations.steps_of(pieces):
            for seen, masking, actions in shuffled_minibatches(policy, steps, self._options.batch_size):
                policy.set_training_mode(True)
                scaled = policy.scale_action(actions) if policy.squash_output else actions
                recorded = torch.as_tensor(scaled, device=policy.device).flatten(min(1, scaled.ndim - 1))
                loss = -policy.get_distribution(seen, **masking).log_prob(recorded).mean()
                self._step(loss)
                losses.append(loss.item())
                policy.set_training_mode(False)
        return float(np.mean(losses))

    def _step(self, loss: torch.Tensor) -> None:
        self._optimizer.zero_grad()
        loss.backward()
        log_std = getattr(self._policy, "log_std", None)
        if log_std is not None and log_std.grad is not None:
            log_std.grad[(log_std <= LOWEST_LOG_STD) & (log_std.grad > 0)] = 0
        torch.nn.utils.clip_grad_norm_(self._policy.parameters(), MAX_GRADIENT_NORM)
        self._optimizer.step()


def _usual_epochs(minibatches_in_one: float) -> int:
    """A short recording needs many passes, and a long one few."""
    return min(max(round(USUAL_MINIBATCHES / minibatches_in_one), FEWEST_EPOCHS), MOST_EPOCHS)
