"""The training loop: SB3 learns, and between two updates this evaluates, logs, saves or stops."""

import sys
from collections.abc import Callable
from dataclasses import asdict, dataclass
from itertools import repeat
from math import isfinite, isnan, nan
from time import monotonic

import torch
from stable_baselines3.common.base_class import BaseAlgorithm
from stable_baselines3.common.callbacks import BaseCallback, CallbackList
from stable_baselines3.common.logger import Logger
from stable_baselines3.common.off_policy_algorithm import OffPolicyAlgorithm

from research.algorithms.building import follow_budget
from research.algorithms.saved_state import get_learner, own_state_of, set_generators, set_learner
from research.algorithms.sb3_private import set_last_step
from research.algorithms.weights import set_weights
from research.config.parse import Config
from research.contract import State, Wrapper, batch_of, wrappers_of
from research.envs.adapter import Sb3Adapter
from research.envs.state import set_wrapper_states
from research.errors import RunError
from research.evaluation.episodes import SCORE_NAMES
from research.runs.directory import RunDirectory
from research.runs.metrics import metric_name
from research.runs.recorder import Recorder, numbers_among
from research.script_errors import ScriptErrors
from research.training.budget import Budget
from research.training.callbacks import UserCallbacks
from research.training.evaluation import RunEvaluation, playing_parts
from research.training.progress import TrainingProgress
from research.training.self_play import SelfPlay
from research.training.signals import StopRequest

SPARE_SECONDS = 0.25


class StopTraining(Exception):  # noqa: N818
    """The budget is spent, or a signal asked for a stop."""


def seed_after(config: Config, steps: int) -> int:
    """The seed of environments that start afresh at this step."""
    return config.run.seed + (steps << 64)


@dataclass
class ProgressCounters:
    """Where the record stood at a checkpoint."""

    seconds: float = 0.0
    metrics_bytes: int = 0
    logged_at: int = 0
    evaluated_at: int = 0


class Trainer(BaseCallback):
    def __init__(
        self,
        config: Config,
        run: RunDirectory,
        model: BaseAlgorithm,
        envs: Sb3Adapter,
        recorder: Recorder,
        stop: StopRequest,
    ) -> None:
        super().__init__()
        self.model = model
        self.counters = ProgressCounters()
        self.budget = Budget(config.train)
        self.evaluation = RunEvaluation(config, model, envs, run, self._stop_if_due)
        self._opponents = SelfPlay(config, model, envs)
        self._own_state = own_state_of(model) if config.own_algo else None
        self._callbacks = UserCallbacks(config.callbacks, envs.stepper)
        # What `restore` has left for the moment at which training is under way.
        self._restore_later: Callable[[], None] | None = None
        self._config, self._run, self._envs, self._recorder, self._stop = config, run, envs, recorder, stop
        self._progress = TrainingProgress(self.budget)
        self._next_save_time = 0.0
        self._rollout_started: float | None = None
        self._seconds_per_update = 0.0
        self._earlier_errors = run.read_summary().get("script_errors", 0)
        model.set_logger(Logger(str(run.path), [recorder]))
        follow_budget(model, config, self.budget.remaining)

    @property
    def stopped_by(self) -> str | None:
        """The callback that has ended training before its budget was spent."""
        return self._callbacks.stopped_by

    def restore(self, checkpoint: State) -> None:
        self.counters = ProgressCounters(**checkpoint["marks"])
        self.budget.seconds_before = self.counters.seconds
        set_weights(self.model.policy, checkpoint["policy"], str(self._run.path))
        stack = self._envs.stack
        if checkpoint["backend"] is not None:
            self._envs.reset()  # Gymnasium refuses a step before the first reset.
            self._envs.stepper.masks = checkpoint["masks"]
            batch_of(stack).set_state(checkpoint["backend"])
        set_wrapper_states(stack, checkpoint["wrappers"])
        set_learner(self.model, checkpoint["learner"], self._own_state)
        self._opponents.set_state(checkpoint["opponents"])
        if checkpoint["backend"] is None:
            # The episodes in progress cannot be restored, so new ones begin.
            self._envs.seed(seed_after(self._config, checkpoint["steps"]))
            set_last_step(self.model, None, None)

        # SB3 and the callbacks set themselves up again as training starts, and may draw random numbers.
        callbacks, generators = checkpoint["callbacks"], checkpoint["learner"]["random"]
        episodes_go_on = checkpoint["backend"] is not None

        def restore_later() -> None:
            self._callbacks.set_states(callbacks)
            if episodes_go_on:  # Otherwise the draws that began the new ones would be made twice.
                set_generators(self.model, generators)

        self._restore_later = restore_later

    def learn(self) -> None:
        """Returns once the budget is spent or a stop is requested, with a checkpoint saved."""
        steps_left = self.budget.steps_left(self.model.num_timesteps)
        total = int(min(max(steps_left, 0), sys.maxsize // 2))
        callback = CallbackList([self, self._callbacks]) if self._config.callbacks else self
        with self._progress:
            try:
                self.model.learn(total, callback, log_interval=None, reset_num_timesteps=False)  # type: ignore[arg-type]
                self._finish_restoring()
                self._require_finite()
            except StopTraining:
                callback.on_training_end()
            self.budget.pause()
            self.save()
            self._progress.show(self.model.num_timesteps, self._rollout_metrics(), last=not self._stop)
        if self.stopped_by:
            print(f"callbacks.{self.stopped_by} stopped training at step {self.model.num_timesteps:,}.")

    def log(self) -> None:
        """Writes a row, unless this step has one."""
        steps = self.model.num_timesteps
        if steps > self.counters.logged_at:
            row = self._rollout_metrics()
            for name, value in row.items():
                self.logger.record(name, value)
            for name, value in batch_of(self._envs.stack).take_statistics().items():
                self.logger.record(f"game/{name}", value)
            self.logger.dump(steps)
            self.counters.logged_at = steps
            if self.budget.running:
                self._progress.show(steps, row)

    def rank(self, count: int) -> None:
        """Keeps the policy if it is the best so far, by training's episodes where there can be no others."""
        if self.evaluation.possible:
            self.evaluation.evaluate(count)
        elif means := self._episode_means():
            self.evaluation.keep_if_best(means, count)

    def draw_wrappers_pictures(self) -> None:
        for wrapper in wrappers_of(self._envs.stack):
            pictures = wrapper.pictures() if isinstance(wrapper, Wrapper) else {}
            for name, draw in pictures.items():
                self._recorder.add_media(name, ".png", self.model.num_timesteps, draw)

    def save(self) -> None:
        self.counters.seconds, self.counters.metrics_bytes = self.budget.seconds, self._recorder.sync()
        parts = {
            **playing_parts(self.model, self._envs),
            # A callback stops in mid-step, when the games are ahead of the learner.
            "backend": None if self.stopped_by else batch_of(self._envs.stack).get_state(),
            "masks": self._envs.stepper.masks,
            "learner": get_learner(self.model, self._own_state),
            "opponents": self._opponents.get_state(),
            "callbacks": self._callbacks.get_states(),
            "marks": asdict(self.counters),
        }
        self._run.checkpoints.save_latest(parts)
        self._next_save_time = monotonic() + self._config.train.checkpoint_seconds
        self._run.update_summary(steps=parts["steps"], seconds=self.counters.seconds)
        self.record_script_errors()

    def record_script_errors(self) -> None:
        errors = self._envs.traits.find(ScriptErrors)
        if errors is not None:
            count = self._earlier_errors + errors.count
            first = {"first_script_error": errors.first} if errors.count else {}
            self._run.update_summary(script_errors=count, **first)

    def _on_training_start(self) -> None:
        self.budget.start()

    def _on_rollout_start(self) -> None:
        """Runs right after each update, the only time at which a checkpoint holds the whole state."""
        self._finish_restoring()
        if self._rollout_started is not None:
            self._seconds_per_update = monotonic() - self._rollout_started
        steps, options = self.model.num_timesteps, self._config
        self._require_finite()
        self._stop_if_due()
        if (
            options.eval.every
            and steps // options.eval.every > self.counters.evaluated_at // options.eval.every
        ):
            self.rank(options.eval.episodes)
            self.counters.evaluated_at = steps
            self.draw_wrappers_pictures()
            self.log()
        if steps // options.train.log_every > self.counters.logged_at // options.train.log_every:
            self.log()
        if monotonic() >= self._next_save_time:
            self.save()
        self._opponents.start_rollout()
        if isinstance(self.model, OffPolicyAlgorithm) and self.model.use_sde:
            # SB3 drew the rollout's noise before the checkpoint, which could not repeat that.
            self.model.policy.reset_noise(self.model.n_envs)  # type: ignore[operator]
        self._rollout_started = monotonic()

    def _on_step(self) -> bool:
        return True

    def _finish_restoring(self) -> None:
        if self._restore_later is not None:
            self._restore_later()
            self._restore_later = None

    def _stop_if_due(self) -> None:
        # A run stays within its minutes by not starting an update that might end after them.
        out_of_time = self.budget.seconds_left <= 1.25 * self._seconds_per_update + SPARE_SECONDS
        spent = out_of_time or self.budget.steps_left(self.model.num_timesteps) <= 0
        if self._stop or (spent and self.budget.running):
            raise StopTraining

    def _require_finite(self) -> None:
        logged = self.logger.name_to_value
        losses = numbers_among({name: value for name, value in logged.items() if name.endswith("loss")})
        with torch.no_grad():
            losses["the weights' norm"] = torch.nn.utils.get_total_norm(self.model.policy.parameters()).item()
        for name, value in losses.items():
            if not isfinite(value):
                raise RunError(
                    f"Training diverged: {name} is {value} at step {self.model.num_timesteps:,}. "
                    "Lower algo.learning_rate, or add the normalize wrapper."
                )

    def _episode_means(self) -> dict[str, float]:
        episodes, means = self.model.ep_info_buffer or (), {}
        for key in episodes[-1] if episodes else ():
            values = list(map(dict.get, episodes, repeat(key), repeat(nan)))  # Thousands, at every row.
            total = sum(values)
            if isnan(total):  # A game may report a number in only some of its episodes.
                values = [value for value in values if not isnan(value)]
                total = sum(values)
            if values:
                means[SCORE_NAMES.get(key, key)] = total / len(values)
        return means

    def _rollout_metrics(self) -> dict[str, float]:
        seconds = self.budget.seconds
        row = {"time/time_elapsed": seconds, "time/fps": self.model.num_timesteps / max(seconds, 1e-9)}
        return row | {metric_name("rollout", key): mean for key, mean in self._episode_means().items()}
