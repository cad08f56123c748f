"""A run's learners: one SB3 algorithm for each kind of agent that is trained, and their team."""

import sys
from collections.abc import Callable
from functools import partial
from itertools import repeat
from math import isfinite, isnan, nan
from pathlib import Path
from statistics import fmean
from typing import Any

from stable_baselines3.common.base_class import BaseAlgorithm
from stable_baselines3.common.callbacks import BaseCallback
from stable_baselines3.common.logger import KVWriter, Logger
from stable_baselines3.common.off_policy_algorithm import OffPolicyAlgorithm

from research.algorithms.building import weights_norm
from research.algorithms.part_state import require_exact
from research.algorithms.saved_state import (
    begin_new_episodes,
    custom_state_of,
    get_learner,
    set_generators,
    set_learner,
)
from research.algorithms.weights import get_weights, set_weights
from research.config.parse import Config
from research.core.contract import LONE, State, Wrapper, batch_of, wrappers_of
from research.core.errors import RunError
from research.core.rows import Info
from research.envs.adapter import Sb3Adapter
from research.envs.state import label_of, set_wrapper_states, wrapper_states
from research.playing.episodes import SCORE_NAMES
from research.playing.lockstep import Lockstep
from research.playing.players import Player
from research.runs.by_kind import metric_of_kind, packed, part_of, score_of_kind
from research.tracking.recorder import Recorder, numbers_among
from research.training.budget import Budget, ranked_among
from research.training.callbacks import QuickCallbackList, UserCallbacks
from research.training.exploration import EXPLORATION
from research.training.imitation import Imitation
from research.training.self_play import SelfPlay, learner_as_player
from research.training.signals import StopRequest, StopTraining

MOST_STEPS = sys.maxsize // 2


class _Hooks(QuickCallbackList):
    """The learner's own events, and after them its callbacks'."""

    def __init__(
        self,
        on_start: Callable[[], None],
        on_rollout_start: Callable[[], None],
        callbacks: list[BaseCallback],
    ) -> None:
        super().__init__(callbacks)
        self._started = on_start
        self._rollout_started = on_rollout_start
        self.has_started = False

    def _on_training_start(self) -> None:
        self.has_started = True
        self._started()
        super()._on_training_start()

    def _on_rollout_start(self) -> None:
        self._rollout_started()
        super()._on_rollout_start()


class Learner:
    """One SB3 algorithm with its environments, opponents and callbacks."""

    def __init__(
        self,
        kind: str,
        config: Config,
        model: BaseAlgorithm,
        envs: Sb3Adapter,
        budget: Budget,
        stop: StopRequest,
    ) -> None:
        self.kind = kind
        self.config = config
        self.model = model
        self.envs = envs
        self._opponents = SelfPlay(config, model, envs)
        self.imitation = Imitation(config, model, envs.stack, budget, stop) if config.imitation else None
        self._custom_state = custom_state_of(model) if config.custom_algo else None
        self._callbacks = UserCallbacks(config.callbacks, envs.stepper, run_evaluates=bool(config.eval.every))
        # What `restore` has left for the moment at which training is under way.
        self._restore_later: Callable[[], None] | None = None

    @property
    def stopped_by(self) -> str | None:
        """The callback that has ended training before its budget was spent."""
        return self._callbacks.stopped_by

    def learn(self, steps: int, on_start: Callable[[], None], after_update: Callable[[], None]) -> None:
        """Runs SB3's `learn`. `after_update` comes before each rollout, and may raise `StopTraining`."""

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
        lists = (self.imitation, self._callbacks)
        hooks = _Hooks(on_start, start_rollout, [part for part in lists if part and part.callbacks])
        try:
            self.model.learn(steps, hooks, log_interval=None, reset_num_timesteps=False)  # type: ignore[arg-type]
        except StopTraining:
            if hooks.has_started:
                hooks.on_training_end()
        else:
            self._finish_restoring()
            self._require_finite()

    def playing_parts(self) -> State:
        wrappers = wrapper_states(self.envs.stack)
        if self.config.exploration:
            del wrappers[EXPLORATION]  # Only training needs it, and it may be far larger than the policy.
        return {"policy": get_weights(self.model.policy), "wrappers": wrappers}

    def resuming_parts(self) -> State:
        imitation = {"imitation": self.imitation.get_state()} if self.imitation else {}
        return {
            "policy": get_weights(self.model.policy),
            "wrappers": wrapper_states(self.envs.stack),
            # A callback stops in mid-step, when the games are ahead of the learner.
            "backend": None if self.stopped_by else batch_of(self.envs.stack).get_state(),
            "masks": self.envs.stepper.masks,
            "learner": get_learner(self.model, self._custom_state) | imitation,
            "opponents": self._opponents.get_state(),
            "callbacks": self._callbacks.get_states(),
        }

    def restore(self, parts: State, source: str, fresh_seed: int) -> None:
        """Restores it from a checkpoint. `fresh_seed` begins new episodes, where those were not saved."""
        set_weights(self.model.policy, parts["policy"], source)
        stack = self.envs.stack
        episodes_go_on = parts["backend"] is not None
        if episodes_go_on:
            self.envs.reset()  # Gymnasium refuses a step before the first reset.
            self.envs.stepper.masks = parts["masks"]
            batch_of(stack).set_state(parts["backend"])
        set_wrapper_states(stack, parts["wrappers"])
        accepts_losses = self.config.train.inexact_resume
        lost = set_learner(self.model, parts["learner"], self._custom_state)
        require_exact(lost + self._callbacks.unsaved_in(parts["callbacks"]), accepted=accepts_losses)
        self._opponents.set_state(parts["opponents"])
        if self.imitation:
            self.imitation.set_state(parts["learner"]["imitation"])
        if not episodes_go_on:
            self.envs.seed(fresh_seed)
            begin_new_episodes(self.model)

        # SB3 and the callbacks set themselves up again as training starts, and may draw random numbers.
        callbacks = parts["callbacks"]
        generators = parts["learner"]["random"]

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
        losses["the weights' norm"] = weights_norm(self.model)
        for name, value in losses.items():
            if not isfinite(value):
                training = f"Training of {self.kind}" if self.kind else "Training"
                raise RunError(
                    f"{training} diverged: {name} is {value} at step {self.model.num_timesteps:,}. "
                    "Lower algo.learning_rate, or add the normalize wrapper."
                )


class Team:
    """A run's learners as one: a lone learner, or one for each kind of agent."""

    def __init__(self, learners: list[Learner], recorder: Recorder, folder: Path) -> None:
        self.learners = learners
        self.first = learners[0]
        # It holds the run's next row of metrics.
        self.logger = Logger(str(folder), [recorder])
        for learner in learners:
            if learner.kind:
                learner.model.set_logger(Logger(str(folder), [_KindWriter(learner.kind, self.logger)]))
            else:
                learner.model.set_logger(self.logger)

    @property
    def steps(self) -> int:
        return sum(learner.model.num_timesteps for learner in self.learners)

    @property
    def stopped_by(self) -> str | None:
        return next((learner.stopped_by for learner in self.learners if learner.stopped_by), None)

    def train(self, steps: float, on_start: Callable[[], None], after_update: Callable[[], None]) -> None:
        """Lets all learn. `after_update` comes when a rollout starts, and may raise `StopTraining`."""
        if self.first.kind == LONE:  # It waits for nobody, and so needs no lockstep.
            self.first.learn(int(min(max(steps, 0), MOST_STEPS)), on_start, after_update)
            return
        updated: set[str] = set()

        def before_step() -> None:
            if updated:
                updated.clear()
                after_update()

        loops = {
            learner.kind: partial(learner.learn, MOST_STEPS, on_start, partial(updated.add, learner.kind))
            for learner in self.learners
        }
        Lockstep(learner.envs.stack for learner in self.learners).run(loops, before_step, StopTraining)

    def write_row(self) -> None:
        for learner in self.learners:
            if learner.model.logger is not self.logger:
                learner.model.logger.dump()
        self.logger.dump(self.steps)

    def episode_means(self, *, ranked: bool = False) -> dict[str, float]:
        """The mean scores of the latest episodes, by kind and over all kinds.

        With `ranked`, only the episodes that may rank a policy count.
        """
        by_kind = {learner.kind: learner.episode_means(ranked=ranked) for learner in self.learners}
        first, *rest = by_kind.values()
        shared = [name for name in first if all(name in means for means in rest)]
        scores = {name: fmean(means[name] for means in by_kind.values()) for name in shared}
        for kind, means in by_kind.items():
            scores |= {score_of_kind(name, kind): mean for name, mean in means.items()}
        return scores

    @property
    def has_full_windows(self) -> bool:
        """Whether the ranked means rest on as many episodes as they ever will."""
        return all(
            (window := learner.model.ep_info_buffer) is not None
            and len(learner.ranked_episodes()) == window.maxlen
            for learner in self.learners
        )

    def logged_by_wrappers(self) -> dict[str, float]:
        row = {}
        for learner in self.learners:
            for wrapper in wrappers_of(learner.envs.stack):
                for name, value in wrapper.logged().items() if isinstance(wrapper, Wrapper) else ():
                    metric = f"{label_of(wrapper)}/{name}"
                    row[metric_of_kind(metric, learner.kind)] = value
        return row

    def players(self) -> dict[str, Player]:
        """Each kind's policy as it is now."""
        return {each.kind: learner_as_player(each.config, each.model, each.envs) for each in self.learners}

    def playing_parts(self) -> State:
        return self._joined(Learner.playing_parts)

    def resuming_parts(self) -> State:
        return self._joined(Learner.resuming_parts)

    def restore(self, checkpoint: State, source: str, fresh_seed: int) -> None:
        for learner in self.learners:
            parts = {
                name: part_of(stored, learner.kind)
                for name, stored in checkpoint.items()
                if name not in ("steps", "marks")
            }
            learner.restore(parts, source, fresh_seed)

    def _joined(self, parts_of: Callable[[Learner], State]) -> State:
        by_kind = {learner.kind: parts_of(learner) for learner in self.learners}
        names = by_kind[self.first.kind]
        parts = {name: packed({kind: part[name] for kind, part in by_kind.items()}) for name in names}
        return {"steps": self.steps, **parts}


class _KindWriter(KVWriter):
    """Puts what one kind's algorithm logs into the run's next row."""

    def __init__(self, kind: str, row: Logger) -> None:
        self._kind = kind
        self._row = row

    def write(self, key_values: dict[str, Any], key_excluded: dict[str, Any], step: int = 0) -> None:
        for name, value in key_values.items():
            self._row.record(metric_of_kind(name, self._kind), value)
