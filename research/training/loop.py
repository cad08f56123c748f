"""The training loop: SB3 learns, and between two updates this evaluates, logs, saves or stops."""

from collections.abc import Mapping
from contextlib import suppress
from dataclasses import asdict, dataclass
from time import monotonic

from rich.console import Console
from rich.progress import BarColumn, Progress, TaskProgressColumn, TextColumn

from research.algorithms.building import follow_budget
from research.algorithms.weights import get_weights
from research.config.parse import Config
from research.core.contract import State, Wrapper, batch_of, wrappers_of
from research.core.traits import ScriptError, ScriptErrors
from research.playing.time_limit import PERIODIC_EPISODES
from research.runs.by_kind import packed
from research.runs.directory import RunDirectory
from research.runs.metrics import metric_name
from research.tracking.recorder import Recorder
from research.training.budget import Budget, EvaluationTime, is_due, is_reached
from research.training.evaluation import RunEvaluation
from research.training.learners import Team
from research.training.sets import Surroundings
from research.training.signals import StopRequest, StopTraining

SECONDS_BETWEEN_LINES = 10
SPARE_SECONDS = 0.25
USUALLY_KEPT = 10
# The next update is taken to last up to this many times as long as the last.
UPDATE_MARGIN = 1.25
# The step goes into bits of a seed that no run's seed has.
SEED_STEPS_SHIFT = 64


def seed_after(config: Config, steps: int) -> int:
    """The seed of environments that start afresh at this step."""
    return config.run.seed + (steps << SEED_STEPS_SHIFT)


@dataclass
class ProgressCounters:
    """Where the record stood at a checkpoint."""

    seconds: float = 0.0
    metrics_bytes: int = 0
    logged_at: int = 0
    evaluated_at: int = 0


class Trainer:
    """Lets a team learn, and does the periodic work between its updates."""

    def __init__(
        self,
        config: Config,
        run: RunDirectory,
        team: Team,
        recorder: Recorder,
        budget: Budget,
        stop: StopRequest,
        sets: Mapping[str, Mapping[str, Surroundings]],
    ) -> None:
        self.team = team
        self.counters = ProgressCounters()
        self.has_reached_goal = False
        self.budget = budget
        self.evaluation = RunEvaluation(config, team, run, sets, self._stop_if_due)
        self.evaluation_time = EvaluationTime()
        self._config = config
        self._run = run
        self._recorder = recorder
        self._stop = stop
        self._progress = TrainingProgress(self.budget)
        self._next_save_time = 0.0
        self._rollout_started: float | None = None
        self._seconds_per_update = 0.0
        # The step of the last update, and how many policies were due to be kept by then.
        self._updated_at = 0
        self._n_due = 0
        self._earlier_errors = run.read_summary().get("script_errors", 0)
        for learner in team.learners:
            follow_budget(learner.model, learner.config, self._remaining)
        if team.first.imitation:
            team.first.imitation.cloning.before_minibatch = self._save_if_due

    def restore(self, checkpoint: State) -> None:
        marks = dict(checkpoint["marks"])
        self.evaluation_time = EvaluationTime(**marks.pop("evaluation", {}))
        self.counters = ProgressCounters(**marks)
        self.budget.seconds_before = self.counters.seconds
        self._updated_at = checkpoint["steps"]
        self._n_due = self._n_due_by(self._updated_at)
        self.team.restore(checkpoint, str(self._run.path), seed_after(self._config, checkpoint["steps"]))

    def run(self) -> None:
        """Trains until the budget is spent or a stop is requested, and saves a checkpoint."""
        team = self.team
        with self._progress:
            try:
                with suppress(StopTraining):
                    team.train(self.budget.steps_left(team.steps), self.budget.start, self._after_update)
            except ScriptError:
                self.save()  # The weights are those of the last update, before the game went wrong.
                raise
            self.budget.pause()
            self.save()
            if errors := team.first.envs.traits.find(ScriptErrors):
                errors.require_accepted()  # One in the last step is read only now.
            self._progress.show(team.steps, self._rollout_metrics(), last=not self._stop)
        spent = self._spent_budget()
        self._run.update_summary(budget_spent=spent)
        if spent:
            print(f"{spent} ended training at step {team.steps:,}, after {self.budget.seconds:,.0f} s.")
        if self.has_reached_goal:
            print(f"train.until was reached at step {team.steps:,}.")
        if team.stopped_by:
            print(f"callbacks.{team.stopped_by} stopped training at step {team.steps:,}.")

    def log(self) -> None:
        """Writes a row, unless this step has one."""
        team = self.team
        steps = self.team.steps
        if steps > self.counters.logged_at:
            row = self._rollout_metrics()
            for name, value in row.items():
                team.logger.record(name, value)
            for name, value in batch_of(team.first.envs.stack).take_statistics().items():
                team.logger.record(f"game/{name}", value)
            team.write_row()
            self.counters.logged_at = steps
            if self.budget.running:
                self._show_progress(row)

    def rank_by_training(self) -> None:
        """Keeps the policy if it is the best so far by training's episodes, where there can be no others."""
        if "return" in (means := self.team.episode_means(ranked=True)):
            self.evaluation.keep_if_best(means, 0)

    def draw_wrappers_pictures(self) -> None:
        for learner in self.team.learners:
            for wrapper in wrappers_of(learner.envs.stack):
                pictures = wrapper.pictures() if isinstance(wrapper, Wrapper) else {}
                for name, draw in pictures.items():
                    title = f"{name} {learner.kind}" if learner.kind else name
                    self._recorder.add_media(title, ".png", self.team.steps, draw)

    def keep_policy(self, previous_steps: int) -> None:
        """Keeps the present policy for good. `previous_steps` is where training stood one update earlier."""
        players = self.team.players()
        parts = {
            "steps": self.team.steps,
            "policy": packed({kind: get_weights(player.policy) for kind, player in players.items()}),
            "wrappers": packed({kind: player.learned for kind, player in players.items()}),
        }
        self._run.checkpoints.keep(parts, previous_steps, self.budget.seconds)

    def save(self) -> None:
        self._keep_if_due(self.team.steps)
        self.counters.seconds = self.budget.seconds
        self.counters.metrics_bytes = self._recorder.sync()
        marks = asdict(self.counters) | {"evaluation": asdict(self.evaluation_time)}
        self._run.checkpoints.save_latest({**self.team.resuming_parts(), "marks": marks})
        self._next_save_time = monotonic() + self._config.train.checkpoint_seconds
        self._run.update_summary(steps=self.team.steps, seconds=self.counters.seconds)
        imitation = self.team.first.imitation
        if imitation and imitation.cloning.agreement:
            self._run.update_summary(cloning=imitation.cloning.agreement)
        self.record_script_errors()

    def record_script_errors(self) -> None:
        errors = self.team.first.envs.traits.find(ScriptErrors)
        if errors is not None:
            count = self._earlier_errors + errors.count
            first = {"first_script_error": errors.first} if errors.count else {}
            self._run.update_summary(script_errors=count, **first)

    def _after_update(self) -> None:
        """Does the periodic work. This is the only time at which a checkpoint holds the whole state."""
        if self._rollout_started is not None:
            self._seconds_per_update = monotonic() - self._rollout_started
        steps = self.team.steps
        options = self._config
        self._keep_if_due(steps)
        self._stop_if_due()
        evaluated = {}
        if options.eval.every and is_due(steps, self.counters.evaluated_at, options.eval.every):
            evaluated = self._evaluate()
            self.counters.evaluated_at = steps
            self.draw_wrappers_pictures()
            self.log()
        if is_due(steps, self.counters.logged_at, options.train.log_every):
            self.log()
        if options.train.until:
            self._stop_at_goal(evaluated)
        self._save_if_due()
        self._rollout_started = monotonic()

    def _evaluate(self) -> dict[str, float]:
        """Makes the periodic evaluation that is due, unless there is no time for it. Returns its means."""
        if not self.evaluation.possible:
            self.rank_by_training()
            return {}
        # Under train.until evaluations decide the last step, which must not depend on the clock.
        if self._config.eval.episodes is not None or self._config.train.until:
            return self.evaluation.evaluate(None)
        time = self.evaluation_time
        used = self.budget.used(self.team.steps)
        if not time.allows_another(self.budget.seconds, used):
            time.n_skipped += 1
            if time.n_skipped == 1:
                print(
                    "To save time, some periodic evaluations are skipped. "
                    f"To make them all, set eval.episodes={PERIODIC_EPISODES}."
                )
            return {}
        limit = self.evaluation.periodic_limit(time.for_periodic(self.budget.seconds, used))
        started = monotonic()
        try:
            return self.evaluation.evaluate(limit)
        finally:
            # The first may have compiled kernels, so only its playing counts.
            time.add(monotonic() - started if self.counters.evaluated_at else limit.spent)

    def _keep_if_due(self, steps: int) -> None:
        if steps == self._updated_at:
            return
        if (n_due := self._n_due_by(steps)) > self._n_due:
            self.keep_policy(self._updated_at)
        self._updated_at = steps
        self._n_due = n_due

    def _n_due_by(self, steps: int) -> int:
        """How many policies are to have been kept by now."""
        every = self._config.train.keep_every
        if every is None:
            return self.budget.whole_parts(steps, USUALLY_KEPT)
        return steps // every if every else 0

    def _show_progress(self, row: Mapping[str, float]) -> None:
        try:
            self._progress.show(self.team.steps, row)
        except OSError:  # A closed pipe or a full disk ends the run, but costs no training.
            self.save()
            raise

    def _save_if_due(self) -> None:
        if monotonic() >= self._next_save_time:
            self.save()

    def _stop_at_goal(self, evaluated: dict[str, float]) -> None:
        scores = evaluated
        has_evaluations = self._config.eval.every and self.evaluation.possible
        if not has_evaluations and self.team.has_full_windows:
            scores = self.team.episode_means(ranked=True)
        if is_reached(self._config.train.until, scores, self.team.logged_by_wrappers()):
            self.has_reached_goal = True
            raise StopTraining

    def _stop_if_due(self) -> None:
        # A run stays within its minutes by not starting an update that might end after them.
        out_of_time = self.budget.seconds_left <= UPDATE_MARGIN * self._seconds_per_update + SPARE_SECONDS
        spent = out_of_time or self.budget.steps_left(self.team.steps) <= 0
        if self._stop or (spent and self.budget.running):
            raise StopTraining

    def _spent_budget(self) -> str | None:
        """The key of the budget that has ended training, or None if something else has."""
        if self._stop or self.has_reached_goal or self.team.stopped_by:
            return None
        is_out_of_steps = self.budget.steps_left(self.team.steps) <= 0
        return "train.steps" if is_out_of_steps or self._config.train.minutes is None else "train.minutes"

    def _remaining(self) -> float:
        return self.budget.remaining(self.team.steps)

    def _rollout_metrics(self) -> dict[str, float]:
        seconds = self.budget.seconds
        row = {"time/time_elapsed": seconds, "time/fps": self.team.steps / max(seconds, 1e-9)}
        row |= self.team.logged_by_wrappers()
        return row | {metric_name("rollout", key): mean for key, mean in self.team.episode_means().items()}


class TrainingProgress(Progress):
    """The progress bar. Where output goes to a file, it prints a line now and then instead."""

    def __init__(self, budget: Budget) -> None:
        console = Console()
        super().__init__(
            BarColumn(bar_width=12),
            TaskProgressColumn(),
            TextColumn("{task.description}", markup=False),
            console=console,
            refresh_per_second=2,
            disable=not console.is_terminal,
        )
        self._budget = budget
        self._task = self.add_task("starting", total=1)
        self._next_line_time = 0.0

    def show(self, steps: int, row: Mapping[str, float], *, last: bool = False) -> None:
        speed = row["time/fps"]
        left = (
            0 if last else min(self._budget.seconds_left, self._budget.steps_left(steps) / max(speed, 1e-9))
        )
        minutes, seconds = divmod(round(max(left, 0)), 60)
        parts = [f"{speed:,.0f} steps/s", f"{minutes}:{seconds:02} left"] if steps else []
        if "rollout/ep_rew_mean" in row:
            parts.append(f"return {row['rollout/ep_rew_mean']:.1f}")
        if "rollout/success_rate" in row:
            parts.append(f"success {row['rollout/success_rate']:.0%}")
        used = 1 if last else self._budget.used(steps)
        self.update(self._task, completed=used, description="  ".join(parts))
        if self.disable and (last or monotonic() >= self._next_line_time):
            print(f"{used:4.0%}  {steps:,} steps", *parts, sep="  ", flush=True)
            self._next_line_time = monotonic() + SECONDS_BETWEEN_LINES
