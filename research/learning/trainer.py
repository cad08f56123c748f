"""The training loop: SB3 learns, and between two updates this evaluates, logs, saves or stops."""

import sys
from dataclasses import asdict, dataclass
from functools import partial
from math import isfinite, isnan, nan
from time import monotonic

import torch
from stable_baselines3.common.base_class import BaseAlgorithm
from stable_baselines3.common.callbacks import BaseCallback
from stable_baselines3.common.logger import Logger

from research.analysis.episodes import SCORE_NAMES
from research.config.parse import Config
from research.contract import State, batch_of, wrappers_of
from research.envs.adapter import Sb3Adapter
from research.envs.state import set_stack_state
from research.errors import RunError
from research.learning.algorithms import follow_budget
from research.learning.budget import Budget
from research.learning.evaluator import Evaluator, playing_parts
from research.learning.progress import TrainingProgress
from research.learning.self_play import SelfPlay
from research.learning.signals import StopRequest
from research.learning.snapshot import get_learner, set_learner, set_weights
from research.runs.checkpoints import PLAYING
from research.runs.directory import RunDirectory
from research.runs.metrics import metric_name
from research.runs.recorder import Recorder
from research.wrappers.alp_gmm import AlpGmm

RESUMING = (*PLAYING, "backend", "masks", "learner", "opponents", "marks")
SPARE_SECONDS = 0.25


class StopTraining(Exception):  # noqa: N818
    """The budget is spent, or a signal asked for a stop."""


def seed_after(config: Config, steps: int) -> int:
    """The seed of environments that start afresh at this step."""
    return config.run.seed + (steps << 64)


@dataclass
class Marks:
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
        self.marks = Marks()
        self.budget = Budget(config.train)
        self.evaluator = Evaluator(config, model, envs, run, self._stop_if_due)
        self._opponents = SelfPlay(config, model, envs)
        self._config, self._run, self._envs, self._recorder, self._stop = config, run, envs, recorder, stop
        self._progress = TrainingProgress(self.budget)
        self._next_save_time = 0.0
        self._rollout_started: float | None = None
        self._seconds_per_update = 0.0
        model.set_logger(Logger(None, [recorder]))
        follow_budget(model, config, self.budget.remaining)

    def restore(self, checkpoint: State) -> None:
        self.marks = Marks(**checkpoint["marks"])
        self.budget.seconds_before = self.marks.seconds
        set_weights(self.model, checkpoint["policy"], str(self._run.path))
        if checkpoint["backend"] is not None:
            self._envs.reset()  # Gymnasium refuses a step before the first reset.
            self._envs.masks = checkpoint["masks"]
        set_stack_state(self._envs.stack, checkpoint["backend"], checkpoint["wrappers"])
        set_learner(self.model, checkpoint["learner"])
        self._opponents.set_state(checkpoint["opponents"])
        if checkpoint["backend"] is None:
            # The episodes in progress cannot be restored, so new ones begin.
            self._envs.seed(seed_after(self._config, checkpoint["steps"]))
            self.model._last_obs = None

    def learn(self) -> None:
        """Returns once the budget is spent or a stop is requested, with a checkpoint saved."""
        with self._progress:
            try:
                # One call for the whole run. It never ends by itself: `_on_rollout_start` ends it.
                self.model.learn(sys.maxsize, self, log_interval=None, reset_num_timesteps=False)  # type: ignore[arg-type]
            except StopTraining:
                self.budget.pause()
                self.save()
                self._progress.show(self.model.num_timesteps, self._rollout_metrics(), last=not self._stop)

    def log(self) -> None:
        """Writes a row, unless this step has one."""
        steps = self.model.num_timesteps
        if steps > self.marks.logged_at:
            for name, value in (row := self._rollout_metrics()).items():
                self.logger.record(name, value)
            for name, value in batch_of(self._envs.stack).take_statistics().items():
                self.logger.record(f"game/{name}", value)
            self.logger.dump(steps)
            self.marks.logged_at = steps
            if self.budget.running:
                self._progress.show(steps, row)

    def rank(self, count: int) -> None:
        """Keeps the policy if it is the best so far, by training's episodes where there can be no others."""
        if self.evaluator.possible:
            self.evaluator.evaluate(count)
        elif means := self._episode_means():
            self.evaluator.keep_if_best(means)

    def plot_curriculum(self) -> None:
        for wrapper in wrappers_of(self._envs.stack):
            if isinstance(wrapper, AlpGmm):
                from research.analysis.plots import save_curriculum  # Most runs never need Matplotlib.

                draw = partial(save_curriculum, wrapper.teacher, wrapper.box.names)
                self._recorder.add_media("curriculum", ".png", self.model.num_timesteps, draw)

    def save(self) -> None:
        self.marks.seconds, self.marks.metrics_bytes = self.budget.seconds, self._recorder.sync()
        parts = playing_parts(self.model, self._envs)
        parts |= {"backend": batch_of(self._envs.stack).get_state(), "learner": get_learner(self.model)}
        parts |= {"masks": self._envs.masks, "opponents": self._opponents.get_state()}
        self._run.checkpoints.save_latest({**parts, "marks": asdict(self.marks)})
        self._run.update_summary(steps=parts["steps"], seconds=self.marks.seconds)
        self._next_save_time = monotonic() + self._config.train.checkpoint_seconds

    def _on_training_start(self) -> None:
        self.budget.start()

    def _on_rollout_start(self) -> None:
        """Runs right after each update, the only time at which a checkpoint holds the whole state."""
        if self._rollout_started is not None:
            self._seconds_per_update = monotonic() - self._rollout_started
        steps, options = self.model.num_timesteps, self._config
        self._require_finite()
        self._stop_if_due()
        if options.eval.every and steps // options.eval.every > self.marks.evaluated_at // options.eval.every:
            self.rank(options.eval.episodes)
            self.marks.evaluated_at = steps
            self.plot_curriculum()
            self.log()
        if steps // options.train.log_every > self.marks.logged_at // options.train.log_every:
            self.log()
        if monotonic() >= self._next_save_time:
            self.save()
        self._opponents.start_rollout()
        self._rollout_started = monotonic()

    def _on_step(self) -> bool:
        return True

    def _stop_if_due(self) -> None:
        # A run stays within its minutes by not starting an update that might end after them.
        out_of_time = self.budget.seconds_left <= 1.25 * self._seconds_per_update + SPARE_SECONDS
        spent = out_of_time or self.budget.steps_left(self.model.num_timesteps) <= 0
        if self._stop or (spent and self.budget.running):
            raise StopTraining

    def _require_finite(self) -> None:
        losses = {name: value for name, value in self.logger.name_to_value.items() if name.endswith("loss")}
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
            values = [episode.get(key, nan) for episode in episodes]
            # A game may report a number in only some of its episodes.
            if isnan(total := sum(values)):
                total = sum(values := [value for value in values if not isnan(value)])
            if values:
                means[SCORE_NAMES.get(key, key)] = total / len(values)
        return means

    def _rollout_metrics(self) -> dict[str, float]:
        seconds = self.budget.seconds
        row = {"time/time_elapsed": seconds, "time/fps": self.model.num_timesteps / max(seconds, 1e-9)}
        return row | {metric_name("rollout", key): mean for key, mean in self._episode_means().items()}
