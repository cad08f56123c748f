"""Tells how far long work has got."""

import sys
from contextvars import ContextVar
from time import monotonic
from typing import Self

QUIET_SECONDS = 3
SECONDS_BETWEEN_LINES = 10
_outermost: ContextVar["Progress | None"] = ContextVar("progress", default=None)


class Progress:
    """A context that prints a line to stderr now and then, once its work has lasted a few seconds.

    Inside another one, it prints that one's count first, unless there is only one to count.
    """

    def __init__(self, label: str, total: int, unit: str) -> None:
        self._label = label
        self._total = total
        self._unit = unit
        self._done = 0
        self._started = monotonic()
        self._next_line_time = self._started + QUIET_SECONDS

    def __enter__(self) -> Self:
        self._outer = _outermost.get() or self
        self._token = _outermost.set(self._outer)
        return self

    def __exit__(self, *error: object) -> None:
        _outermost.reset(self._token)

    def show(self, done: int) -> None:
        """Notes how many units are done. It is cheap enough for every step of a loop."""
        self._done = done
        outer = self._outer
        now = monotonic()
        if now < outer._next_line_time:
            return
        outer._next_line_time = now + SECONDS_BETWEEN_LINES
        is_all = outer is self or outer._total == 1
        counts = self._count() if is_all else f"{outer._count()} (now at {self._count()})"
        print(f"{outer._label}: {counts} after {now - outer._started:.0f} s", file=sys.stderr, flush=True)

    def _count(self) -> str:
        return f"{self._done:,} of {self._total:,} {self._unit}"
