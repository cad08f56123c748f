"""When training ends: its steps, its minutes and `train.until`. Also when periodic work is due."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from math import inf
from time import monotonic

from gymnasium.vector import VectorEnv

from research.config.schemas.run import Train
from research.core.contract import Wrapper, wrappers_of
from research.core.errors import UserError, suggest
from research.core.rows import Info
from research.playing.time_limit import LEAST_SECONDS, SHARE_OF_TRAINING, allowed_seconds

CLOCK_MARGIN = 2
# Fewer episodes of the last lesson would rank a policy by luck.
FEWEST_RANKED = 10
# The share of their time that periodic evaluations have from the start.
AT_ONCE = 1 / 3
# Of all evaluation's time, the final one gets this share even if the periodic ones have overrun.
LEAST_FINAL_SHARE = 1 / 4


def is_due(steps: int, last_done_at: int, every: int) -> bool:
    """Whether a multiple of `every` has been reached since then. Steps come a rollout at a time."""
    return steps // every > last_done_at // every


class Budget:
    def __init__(self, options: Train) -> None:
        self._steps = inf if options.steps is None else options.steps
        self._seconds = 60 * options.minutes if options.minutes else inf
        self.seconds_before = 0.0
        self._started: float | None = None

    def start(self) -> None:
        self._started = monotonic()

    def pause(self) -> None:
        self.seconds_before = self.seconds
        self._started = None

    @property
    def running(self) -> bool:
        return self._started is not None

    @property
    def seconds(self) -> float:
        """The time spent training, across resumes."""
        return self.seconds_before + (0 if self._started is None else monotonic() - self._started)

    @property
    def seconds_left(self) -> float:
        return self._seconds - self.seconds

    def steps_left(self, steps: int) -> float:
        return self._steps - steps

    def remaining(self, steps: int) -> float:
        """The share of the budget that is left, as schedules see it."""
        by_clock = 1 - self.seconds / self._seconds
        if self._steps == inf:
            return max(0.0, by_clock)
        # Only steps repeat exactly, so the clock takes over only when it is clearly going to end the run.
        return max(0.0, min(1 - self._share_of(steps), CLOCK_MARGIN * by_clock))

    def used(self, steps: int) -> float:
        """The share of whichever budget is nearer its end."""
        return min(1.0, max(self._share_of(steps), self.seconds / self._seconds))

    def whole_parts(self, steps: int, n_parts: int) -> int:
        """How many of `n_parts` equal parts of the budget are used up."""
        by_steps = int(steps * n_parts // self._steps) if self._steps else 0
        return min(n_parts, max(by_steps, int(n_parts * self.seconds / self._seconds)))

    def _share_of(self, steps: int) -> float:
        return steps / self._steps if self._steps else 1.0


@dataclass
class EvaluationTime:
    """Shares out the time that a run may spend on evaluations which have no number of episodes.

    Periodic ones get half of it. `seconds` below are the budget's so far, and `used` is its used share.
    """

    # By periodic evaluations: in all, and by the last.
    spent: float = 0.0
    last: float = 0.0
    n_skipped: int = 0

    def add(self, seconds: float) -> None:
        self.spent += seconds
        self.last = seconds

    def allows_another(self, seconds: float, used: float) -> bool:
        """Whether one like the last fits. The time comes bit by bit, so that they spread over the run."""
        released = AT_ONCE + (1 - AT_ONCE) * used
        so_far = max(released * LEAST_SECONDS, SHARE_OF_TRAINING * (seconds - self.spent))
        return self.spent + self.last <= so_far / 2

    def for_periodic(self, seconds: float, used: float) -> float:
        """The most that one may take, which is all that they are expected to get."""
        return allowed_seconds((seconds - self.spent) / used) / 2

    def for_final(self, seconds: float) -> float:
        allowed = allowed_seconds(seconds - self.spent)
        return max(allowed - self.spent, LEAST_FINAL_SHARE * allowed)


def ranked_among(latest: Iterable[Info], stack: VectorEnv) -> list[Info]:
    """Those of training's `latest` episodes that no wrapper made easier, as all lessons but the last do."""
    episodes = list(latest)
    counts = [layer.n_ranked_episodes() for layer in wrappers_of(stack) if isinstance(layer, Wrapper)]
    count = int(min([len(episodes), *counts]))
    if count == len(episodes):
        return episodes
    return episodes[-count:] if count >= FEWEST_RANKED else []


def is_reached(goal: Mapping[str, float], scores: Mapping[str, float], logged: Mapping[str, float]) -> bool:
    """Whether `train.until` is met by `scores`, which may be empty yet, and by what the wrappers log."""
    values = {**scores, **logged}
    for name in goal:
        if scores and name not in values:
            raise UserError(f"train.until: there is no {name!r}. {suggest(name, values)}")
    return all(name in values and values[name] >= wanted for name, wanted in goal.items())
