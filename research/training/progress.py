"""The progress bar. Where output goes to a file, it prints a line now and then instead."""

from collections.abc import Mapping
from time import monotonic

from rich.console import Console
from rich.progress import BarColumn, Progress, TaskProgressColumn, TextColumn

from research.training.budget import Budget

SECONDS_BETWEEN_LINES = 10


class TrainingProgress(Progress):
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
        words = [f"{speed:,.0f} steps/s", f"{minutes}:{seconds:02} left"] if steps else []
        if "rollout/ep_rew_mean" in row:
            words.append(f"return {row['rollout/ep_rew_mean']:.1f}")
        if "rollout/success_rate" in row:
            words.append(f"success {row['rollout/success_rate']:.0%}")
        used = 1 if last else self._budget.used(steps)
        self.update(self._task, completed=used, description="  ".join(words))
        if self.disable and (last or monotonic() >= self._next_line_time):
            print(f"{used:4.0%}  {steps:,} steps", *words, sep="  ", flush=True)
            self._next_line_time = monotonic() + SECONDS_BETWEEN_LINES
