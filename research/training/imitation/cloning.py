"""Behavioural cloning: first alone, and then fading while the algorithm trains."""

from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass
from math import isfinite
from typing import Any, NamedTuple

import numpy as np
import torch
from sb3_contrib.common.maskable.policies import MaskableActorCriticPolicy
from stable_baselines3.common.callbacks import BaseCallback
from stable_baselines3.common.on_policy_algorithm import OnPolicyAlgorithm
from stable_baselines3.common.policies import BasePolicy
from stable_baselines3.common.utils import obs_as_tensor

from research.algorithms.memory import Minibatch, sequence_minibatches
from research.algorithms.weights import to_arrays, to_tensors
from research.config.schemas.imitation import Bc
from research.core.contract import State
from research.core.errors import RunError
from research.core.rows import Array, take_rows
from research.envs.adapter import without_float64
from research.policies.memory import Remembered, Remembers
from research.recordings.recording import choices_in, numbers_in
from research.system.progress import Progress
from research.training.budget import Budget
from research.training.imitation.demonstrations import Demonstrations, Steps, in_groups
from research.training.signals import StopRequest, StopTraining

BATCH_SIZE = 512
# A script repeats itself exactly, and a policy that took its deviation would explore no more.
LOWEST_LOG_STD = -2.0
MAX_GRADIENT_NORM = 1.0
USUAL_MINIBATCHES = 3000
FEWEST_EPOCHS = 5
MOST_EPOCHS = 300


class PolicyInputs(NamedTuple):
    seen: Any
    # The keyword for the masks, if the policy takes them.
    masking: dict[str, Array]
    actions: Array


def shuffled_minibatches(
    policy: BasePolicy, steps: Steps, batch_size: int, memories: Array | None
) -> list[Minibatch]:
    """Minibatches for one pass over the steps. For a policy with memory they are sequences, as in PPO."""
    n_steps = len(steps.actions)
    if memories is None:
        n_minibatches = max(1, round(n_steps / batch_size))
        return [Minibatch(rows) for rows in np.array_split(np.random.permutation(n_steps), n_minibatches)]
    assert isinstance(policy, Remembers)
    as_one_slot = np.ones((n_steps, 1), bool)
    return list(sequence_minibatches(as_one_slot, memories, policy.memory_steps, batch_size))


def ordered_minibatches(policy: BasePolicy, steps: Steps, batch_size: int) -> Iterator[PolicyInputs]:
    """Minibatches that hold each step once, with what the policy would remember by then."""
    memories = memories_of(policy, steps)
    for first in range(0, len(steps.actions), batch_size):
        yield inputs_of(policy, steps, np.arange(len(steps.actions))[first : first + batch_size], memories)


def inputs_of(
    policy: BasePolicy,
    steps: Steps,
    rows: Array,
    memories: Array | None = None,
    restarts: Array | None = None,
) -> PolicyInputs:
    device = policy.device
    seen: Any = obs_as_tensor(without_float64(take_rows(steps.observations, rows)), device)
    if memories is not None:
        flags = None if restarts is None else torch.as_tensor(restarts, device=device)
        seen = Remembered(seen, torch.as_tensor(memories[rows], device=device), flags)
    masking = {}
    if steps.masks is not None and isinstance(policy, MaskableActorCriticPolicy):
        masking["action_masks"] = steps.masks[rows]
    return PolicyInputs(seen, masking, steps.actions[rows])


@torch.no_grad()
def memories_of(policy: BasePolicy, steps: Steps) -> Array | None:
    """What the policy remembers before each step, if it has memory."""
    if not isinstance(policy, Remembers):
        return None
    memories = np.zeros((len(steps.actions), policy.memory_size), np.float32)
    latest = np.zeros((len(steps.lengths), policy.memory_size), np.float32)
    for pieces, rows in steps.in_order_of_time():
        memories[rows] = latest[pieces]
        seen = inputs_of(policy, steps, rows, memories).seen
        policy.predict_values(seen)  # type: ignore[operator]
        latest[pieces] = seen.next_memory.cpu().numpy()
    return memories


def measure_agreement(policy: Any, demonstrations: Demonstrations) -> dict[str, float]:
    """How closely a policy follows recorded episodes, beside the best player who always does the same.

    It takes the held-out episodes, if there are any.
    """
    pieces = demonstrations.held_out if demonstrations.n_held_out else demonstrations.training
    predicted, recorded = _predicted_and_recorded(policy, demonstrations, pieces)
    space = policy.action_space
    agreement: dict[str, float] = {"held_out_episodes": demonstrations.n_held_out}
    if (choices := choices_in(recorded, space)).size:
        agreement["accuracy"] = float((choices_in(predicted, space) == choices).all(axis=1).mean())
        counts = np.unique(choices, axis=0, return_counts=True)[1]
        agreement["commonest_accuracy"] = float(counts.max() / len(choices))
    if (numbers := numbers_in(recorded, space)).size:
        agreement["error"] = float(np.sqrt(np.mean((numbers_in(predicted, space) - numbers) ** 2)))
        agreement["mean_action_error"] = float(np.sqrt(numbers.var(axis=0).mean()))
    return agreement


def account_of(agreement: Mapping[str, float]) -> str:
    count = agreement["held_out_episodes"]
    lines = [f"On {count} held-out episode(s):" if count else "On the same episodes, as none is held out:"]
    if "accuracy" in agreement:
        lines.append(
            f"  {agreement['accuracy']:.1%} of its choices are the recorded ones. "
            f"The commonest action would get {agreement['commonest_accuracy']:.1%}."
        )
    if "error" in agreement:
        lines.append(
            f"  Its numbers are off by {agreement['error']:.3g} (root mean square). "
            f"The mean action would be off by {agreement['mean_action_error']:.3g}."
        )
    return "\n".join(lines)


@torch.no_grad()
def _predicted_and_recorded(
    policy: Any, demonstrations: Demonstrations, pieces: Array
) -> tuple[Array, Array]:
    predicted = []
    recorded = []
    for steps in demonstrations.steps_of(pieces):
        for seen, masking, actions in ordered_minibatches(policy, steps, BATCH_SIZE):
            best = policy.get_distribution(seen, **masking).get_actions(deterministic=True).cpu().numpy()
            best = best.reshape(actions.shape)
            predicted.append(policy.unscale_action(best) if policy.squash_output else best)
            recorded.append(actions)
    return np.concatenate(predicted), np.concatenate(recorded)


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
        self._options = options
        self._demonstrations = demonstrations
        self._budget = budget
        self._stop = stop
        self._policy: Any = model.policy
        self._steps_per_rollout = model.n_steps * model.n_envs
        # A separate optimiser, so that the algorithm's keeps the scale of its gradients.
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
        self._epochs_done = state["epochs"]
        self.agreement = state["agreement"]
        self._epoch = _Pass(**state["epoch"]) if state.get("epoch") else None

    def clone_first(self) -> None:
        """Makes the passes that are still due before training. It may raise `StopTraining`."""
        options = self._options
        demonstrations = self._demonstrations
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
        policy = self._policy
        actions = inputs.actions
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
    """The default number of passes: many for a short recording, and few for a long one."""
    return min(max(round(USUAL_MINIBATCHES / minibatches_in_one), FEWEST_EPOCHS), MOST_EPOCHS)
