"""One SB3 algorithm with its environments, opponents and callbacks."""

from collections.abc import Callable
from itertools import repeat
from math import isfinite, isnan, nan

import torch
from stable_baselines3.common.base_class import BaseAlgorithm
from stable_baselines3.common.callbacks import BaseCallback, CallbackList
from stable_baselines3.common.off_policy_algorithm import OffPolicyAlgorithm

from research.algorithms.part_state import require_exact
from research.algorithms.saved_state import (
    begin_new_episodes,
    get_learner,
    own_state_of,
    set_generators,
    set_learner,
)
from research.algorithms.weights import get_weights, set_weights
from research.config.parse import Config
from research.contract import State, batch_of
from research.envs.adapter import Sb3Adapter
from research.envs.state import set_wrapper_states, wrapper_states
from research.errors import RunError
from research.evaluation.episodes import SCORE_NAMES
from research.rows import Info
from research.runs.recorder import numbers_among
from research.training.budget import Budget
from research.training.callbacks import UserCallbacks
from research.training.goal import ranked_among
from research.training.imitation.methods import Imitation
from research.training.self_play import SelfPlay
from research.training.signals import StopRequest, StopTraining


class _Hooks(BaseCallback):
    def __init__(self, on_start: Callable[[], None], on_rollout_start: Callable[[], None]) -> None:
        super().__init__()
        self._started, self._rollout_started = on_start, on_rollout_start
        self.has_started = False

    def _on_training_start(self) -> None:
        self.has_started = True
        self._started()

    def _on_rollout_start(self) -> None:
        self._rollout_started()

    def _on_step(self) -> bool:
        return True


class Learner:
    def __init__(
        self,
        kind: str | None,
        config: Config,
        model: BaseAlgorithm,
        envs: Sb3Adapter,
        budget: Budget,
        stop: StopRequest,
    ) -> None:
        """`kind` is None where it is the run's only one."""
        self.kind, self.config, self.model, self.envs = kind, config, model, envs
        self._opponents = SelfPlay(config, model, envs)
        self.imitation = Imitation(config, model, envs.stack, budget, stop) if config.imitation else None
        self._own_state = own_state_of(model) if config.own_algo else None
        self._callbacks = UserCallbacks(config.callbacks, envs.stepper)
        # What `restore` has left for the moment at which training is under way.
        self._restore_later: Callable[[], None] | None = None

    @property
    def stopped_by(self) -> str | None:
        """The callback that has ended training before its budget was spent."""
        return self._callbacks.stopped_by

    def learn(self, steps: int, on_start: Callable[[], None], after_update: Callable[[], None]) -> None:
        """`after_update` is called before each rollout, and may end training by raising `StopTraining`."""

        def start_rollout() -> None:
            self._finish_restoring()
            if self.imitation:
                self.imitation.cloning.clone_first()
            self._require_finite()
            after_update()
            self._opponents.start_rollout()
            if isinstance(self.model, OffPolicyAlgorithm) and self.model.use_sde:
                # SB3 drew the rollout's noise before the checkpoint, which could not repeat that.
                self.model.policy.reset_noise(self.model.n_envs)  # type: ignore[operator]

        if self.imitation:
            # Cloning waits for a rollout to start, which `after_update` then calls off.
            steps = max(steps, 1)
        hooks = _Hooks(on_start, start_rollout)
        further = [part for part in (self.imitation, self._callbacks) if part and part.callbacks]
        callback = CallbackList([hooks, *further]) if further else hooks
        try:
            self.model.learn(steps, callback, log_interval=None, reset_num_timesteps=False)  # type: ignore[arg-type]
        except StopTraining:
            if hooks.has_started:
                callback.on_training_end()
        else:
            self._finish_restoring()
            self._require_finite()

    def playing_parts(self) -> State:
        return {"policy": get_weights(self.model.policy), "wrappers": wrapper_states(self.envs.stack)}

    def resuming_parts(self) -> State:
        imitation = {"imitation": self.imitation.get_state()} if self.imitation else {}
        return {
            **self.playing_parts(),
            # A callback stops in mid-step, when the games are ahead of the learner.
            "backend": None if self.stopped_by else batch_of(self.envs.stack).get_state(),
            "masks": self.envs.stepper.masks,
            "learner": get_learner(self.model, self._own_state) | imitation,
            "opponents": self._opponents.get_state(),
            "callbacks": self._callbacks.get_states(),
        }

    def restore(self, parts: State, source: str, fresh_seed: int) -> None:
        """`fresh_seed` begins new episodes, where those in progress were not saved."""
        set_weights(self.model.policy, parts["policy"], source)
        stack, episodes_go_on = self.envs.stack, parts["backend"] is not None
        if episodes_go_on:
            self.envs.reset()  # Gymnasium refuses a step before the first reset.
            self.envs.stepper.masks = parts["masks"]
            batch_of(stack).set_state(parts["backend"])
        set_wrapper_states(stack, parts["wrappers"])
        accepts_losses = self.config.train.inexact_resume
        lost = set_learner(self.model, parts["learner"], self._own_state)
        require_exact(lost + self._callbacks.unsaved_in(parts["callbacks"]), accepted=accepts_losses)
        self._opponents.set_state(parts["opponents"])
        if self.imitation:
            self.imitation.set_state(parts["learner"]["imitation"])
        if not episodes_go_on:
            self.envs.seed(fresh_seed)
            begin_new_episodes(self.model)

        # SB3 and the callbacks set themselves up again as training starts, and may draw random numbers.
        callbacks, generators = parts["callbacks"], parts["learner"]["random"]

        def restore_later() -> None:
            require_exact(self._callbacks.set_states(callbacks), accepted=accepts_losses)
            if episodes_go_on:  # Otherwise the draws that began the new ones would be made twice.
                set_generators(self.model, generators)

        self._restore_later = restore_later

    def ranked_episodes(self) -> list[Info]:
        """Those of its latest episodes that may rank the policy."""
        return ranked_among(self.model.ep_info_buffer or (), self.envs.stack)

    def episode_means(self, *, ranked: bool = False) -> dict[str, float]:
        """The scores of its latest episodes, or of those that are `ranked`."""
        episodes = self.ranked_episodes() if ranked else self.model.ep_info_buffer or ()
        means = {}
        for key in episodes[-1] if episodes else ():
            values = list(map(dict.get, episodes, repeat(key), repeat(nan)))  # Thousands, at every row.
            total = sum(values)
            if isnan(total):  # A game may report a number in only some of its episodes.
                values = [value for value in values if not isnan(value)]
                total = sum(values)
            if values:
                means[SCORE_NAMES.get(key, key)] = total / len(values)
        return means

    def _finish_restoring(self) -> None:
        if self._restore_later is not None:
            self._restore_later()
            self._restore_later = None

    def _require_finite(self) -> None:
        logged = self.model.logger.name_to_value
        losses = numbers_among({name: value for name, value in logged.items() if name.endswith("loss")})
        with torch.no_grad():
            losses["the weights' norm"] = torch.nn.utils.get_total_norm(self.model.policy.parameters()).item()
        for name, value in losses.items():
            if not isfinite(value):
                training = f"Training of {self.kind}" if self.kind else "Training"
                raise RunError(
                    f"{training} diverged: {name} is {value} at step {self.model.num_timesteps:,}. "
                    "Lower algo.learning_rate, or add the normalize wrapper."
                )
