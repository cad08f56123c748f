"""Behavioural cloning: first alone, and then fading while the algorithm trains."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from math import isfinite
from typing import Any

import numpy as np
import torch
from stable_baselines3.common.callbacks import BaseCallback
from stable_baselines3.common.on_policy_algorithm import OnPolicyAlgorithm

from research.algorithms.weights import to_arrays, to_tensors
from research.config.schemas.imitation import Bc
from research.contract import State
from research.envs.adapter import without_float64
from research.errors import RunError
from research.progress import Progress
from research.rows import Array
from research.training.budget import Budget
from research.training.imitation.agreement import account_of, measure_agreement
from research.training.imitation.demonstrations import Demonstrations, in_groups
from research.training.imitation.policy_inputs import (
    PolicyInputs,
    inputs_of,
    memories_of,
    shuffled_minibatches,
)
from research.training.signals import StopRequest, StopTraining

# A script repeats itself exactly, and a policy that took its deviation would explore no more.
LOWEST_LOG_STD = -2.0
MAX_GRADIENT_NORM = 1.0
USUAL_MINIBATCHES, FEWEST_EPOCHS, MOST_EPOCHS = 3000, 5, 300


@dataclass
class _Pass:
    """How far a pass over some recordings has got."""

    # The groups of pieces that are left, of which the first is under way.
    groups: list[Array]
    # For that group: the state of NumPy's generator before it was shuffled, and what the policy remembered.
    shuffled_by: Any = None
    memories: Array | None = None
    minibatches_done: int = 0

    def next_group(self) -> None:
        self.groups = self.groups[1:]
        self.shuffled_by = self.memories = None
        self.minibatches_done = 0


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
        self._epoch: _Pass | None = None
        # How well the first cloning went, for the run's summary.
        self.agreement: dict[str, float] | None = None
        # The first cloning calls this where a checkpoint would hold its whole state.
        self.before_minibatch: Callable[[], None] = lambda: None

    def get_state(self) -> State:
        return {
            "optimizer": to_arrays(self._optimizer.state_dict()),
            "epochs": self._epochs_done,
            "epoch": vars(self._epoch) if self._epoch else None,
            "agreement": self.agreement,
        }

    def set_state(self, state: State) -> None:
        self._optimizer.load_state_dict(to_tensors(state["optimizer"]))
        self._epochs_done, self.agreement = state["epochs"], state["agreement"]
        self._epoch = _Pass(**state["epoch"]) if state.get("epoch") else None

    def clone_first(self) -> None:
        """Makes the passes that are still due before training. It may raise `StopTraining`."""
        options, demonstrations = self._options, self._demonstrations
        n_epochs = (
            _usual_epochs(demonstrations.n_training_steps / options.batch_size)
            if options.epochs is None
            else options.epochs
        )
        if self._epochs_done >= n_epochs:
            return
        print(f"Cloning {demonstrations.n_training_steps:,} recorded steps, {n_epochs} times.", flush=True)
        with Progress("Cloning", n_epochs, "epochs") as progress:
            while self._epochs_done < n_epochs:
                self._epoch = self._epoch or _Pass(in_groups(np.random.permutation(demonstrations.training)))
                for inputs in self._minibatches(self._epoch):
                    progress.show(self._epochs_done)
                    self._stop_if_due(n_epochs)
                    self.before_minibatch()
                    self._learn(inputs, options.learning_rate)
                self._epoch = None
                self._epochs_done += 1
        self.agreement = measure_agreement(self._policy, demonstrations)
        print(account_of(self.agreement), flush=True)

    def _stop_if_due(self, n_epochs: int) -> None:
        if self._stop:
            raise StopTraining
        if self._budget.seconds_left <= 0:
            print(f"train.minutes ended the cloning after {self._epochs_done} of {n_epochs} epochs.")
            raise StopTraining

    def _on_rollout_start(self) -> None:
        options = self._options
        spent = 1 - self._budget.remaining(self.model.num_timesteps)
        weight = options.cloning_weight * (max(0.0, 1 - spent / options.fade) if options.fade else 1.0)
        if weight:
            drawn = _Pass(in_groups(self._demonstrations.draw(self._steps_per_rollout)))
            losses = [
                self._learn(inputs, weight * options.learning_rate) for inputs in self._minibatches(drawn)
            ]
            self.logger.record("imitation/cloning_loss", float(np.mean(losses)))
        if options.cloning_weight:
            self.logger.record("imitation/cloning_weight", weight)

    def _on_step(self) -> bool:
        return True

    def _minibatches(self, place: _Pass) -> Iterator[PolicyInputs]:
        """The rest of a pass. A minibatch counts as done when the next one is asked for."""
        policy = self._policy
        while place.groups:
            steps = self._demonstrations.steps_of_group(place.groups[0])
            if place.shuffled_by is None:
                place.shuffled_by = np.random.get_state(legacy=False)
                place.memories = memories_of(policy, steps)
            else:
                np.random.set_state(place.shuffled_by)
            minibatches = shuffled_minibatches(policy, steps, self._options.batch_size, place.memories)
            for rows, restarts in minibatches[place.minibatches_done :]:
                yield inputs_of(policy, steps, rows, place.memories, restarts)
                place.minibatches_done += 1
            place.next_group()

    def _learn(self, inputs: PolicyInputs, learning_rate: float) -> float:
        """Takes one gradient step, and returns its loss."""
        policy, actions = self._policy, inputs.actions
        self._optimizer.param_groups[0]["lr"] = learning_rate
        policy.set_training_mode(True)
        scaled = without_float64(policy.scale_action(actions) if policy.squash_output else actions)
        recorded = torch.as_tensor(scaled, device=policy.device).flatten(min(1, scaled.ndim - 1))
        loss = -policy.get_distribution(inputs.seen, **inputs.masking).log_prob(recorded).mean()
        if not isfinite(value := loss.item()):
            raise RunError(f"Cloning diverged: its loss is {value}. Lower imitation.learning_rate.")
        self._step(loss)
        policy.set_training_mode(False)
        return value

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
