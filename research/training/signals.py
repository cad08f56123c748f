"""Turns Ctrl-C and SIGTERM into a request that the training loop honours where it can save."""

import signal
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from time import monotonic
from types import FrameType

from research.system.processes import STOP_SIGNALS

# Some launchers send their signal twice, to the process and to its group.
REPEAT_SECONDS = 1.0


class StopTraining(Exception):  # noqa: N818
    """The budget is spent, or a signal asked for a stop."""


@dataclass
class StopRequest:
    made_at: float | None = None
    signal_number: int = 0
    # Until training has something to save, a wait for a game must not hold up a stop.
    at_once: bool = False

    def __bool__(self) -> bool:
        return self.made_at is not None


@contextmanager
def stop_requests(on_request: Callable[[], object] = lambda: None) -> Iterator[StopRequest]:
    """Notes signals in a request. A second Ctrl-C stops at once, and leaves the previous checkpoint."""
    request = StopRequest()

    def handle(number: int, frame: FrameType | None) -> None:
        if request.at_once:
            raise KeyboardInterrupt
        if request.made_at is None:
            request.made_at = monotonic()
            request.signal_number = number
            on_request()
        elif number == signal.SIGINT and monotonic() - request.made_at > REPEAT_SECONDS:
            raise KeyboardInterrupt

    # Only the main thread can take signals.
    numbers = STOP_SIGNALS if threading.current_thread() is threading.main_thread() else ()
    previous = {number: signal.signal(number, handle) for number in numbers}
    try:
        yield request
    finally:
        for number, handler in previous.items():
            signal.signal(number, handler)
