"""Keeps an evaluation within its time, where nobody has said how many episodes it is to play.

It never cuts an episode short, and never leaves one out for being long. Slots play their episodes in rounds,
and only the number of rounds or of slots goes down.
"""

from collections.abc import Callable, Sequence
from time import monotonic
from typing import TypeVar

from research.core.rows import Array

Played = TypeVar("Played")

# How many episodes are played if time allows.
USUAL_EPISODES = 100
PERIODIC_EPISODES = 20
SHARE_OF_TRAINING = 0.1
LEAST_SECONDS = 30.0
# A first round that has lasted this long, and half of its time, starts again with a share of its slots.
SLOW_ROUND_SECONDS = 5.0
SHARE_OF_SLOTS = 1 / 8


def allowed_seconds(training_seconds: float) -> float:
    """How long evaluation may take."""
    return max(LEAST_SECONDS, SHARE_OF_TRAINING * training_seconds)


class _SlowRoundError(Exception):
    """Even the first round is unlikely to end in time."""


class Timer:
    """Follows one play, and says after which round it has to end."""

    def __init__(self, seconds: float, *, may_start_again: bool) -> None:
        self.elapsed = 0.0
        self.first_round_seconds = 0.0
        self._seconds = seconds
        self._may_start_again = may_start_again
        self._started: float | None = None
        self._in_whole_rounds = 0

    def enough(self, ended: Sequence[Array], n_slots: int) -> int | None:
        """The number of episodes to stop at now, or None to play on. It is called after each step.

        `ended` flags the episodes that have ended, for each kind of agent.
        """
        now = monotonic()
        if self._started is None:  # The first step may have compiled kernels.
            self._started = now
        self.elapsed = now - self._started
        if not self._in_whole_rounds:
            self.first_round_seconds = self.elapsed
        count = len(ended[0])
        this_round = slice(self._in_whole_rounds, min(self._in_whole_rounds + n_slots, count))
        if all(flags[this_round].all() for flags in ended):
            played = self._in_whole_rounds = this_round.stop
            with_another_round = self.elapsed * (played + n_slots) / played
            return played if played < count and with_another_round > self._seconds else None
        is_slow = not self._in_whole_rounds and self.elapsed > max(self._seconds / 2, SLOW_ROUND_SECONDS)
        if is_slow and self._may_start_again and all(flags[this_round].mean() < 0.5 for flags in ended):
            raise _SlowRoundError
        return None


class TimeLimit:
    """Seconds that several plays share. Each may use an equal part of what those before it have left."""

    def __init__(self, seconds: float, n_plays: int) -> None:
        self.spent = 0.0
        self._seconds = seconds
        self._plays_left = n_plays
        # What a round of all slots takes, as far as the last play has shown.
        self._round_seconds = 0.0

    def run(self, play: Callable[[int | None, Timer], Played], n_slots: int) -> Played:
        """Calls `play` with None, or with a smaller number of slots where its `n_slots` are too many."""
        seconds = (self._seconds - self.spent) / max(self._plays_left, 1)
        self._plays_left -= 1
        if n_slots == 1 or self._round_seconds <= seconds:
            timer = Timer(seconds, may_start_again=n_slots > 1)
            try:
                return self._timed(play, None, timer, share_of_slots=1)
            except _SlowRoundError:
                seconds -= timer.elapsed
        fewer = max(1, int(SHARE_OF_SLOTS * n_slots))
        return self._timed(play, fewer, Timer(seconds, may_start_again=False), fewer / n_slots)

    def _timed(
        self,
        play: Callable[[int | None, Timer], Played],
        slots: int | None,
        timer: Timer,
        share_of_slots: float,
    ) -> Played:
        try:
            return play(slots, timer)
        finally:
            self.spent += timer.elapsed
            self._round_seconds = timer.first_round_seconds / share_of_slots
