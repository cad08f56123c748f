"""A window that shows the latest frame without holding up the caller."""

from collections.abc import Callable
from time import monotonic

from research.errors import UserError, warn
from research.rows import Array
from research.window import Window

SECONDS_PER_FRAME = 1 / 20


class LiveWindow:
    """Closing it does not stop training."""

    def __init__(self, draw: Callable[[], Array | None]) -> None:
        self._draw, self._window = draw, Window()
        self._next_frame_time = 0.0

    def refresh(self) -> None:
        if monotonic() < self._next_frame_time or (frame := self._draw()) is None:
            return
        try:
            self._window.show(frame)
        except UserError as error:
            warn(f"wrappers.render_monitor.window: {error}")
            self.close()
            return
        self._next_frame_time = monotonic() + SECONDS_PER_FRAME
        if self._window.was_closed():
            self.close()

    def close(self) -> None:
        self._window.close()
        self._next_frame_time = float("inf")
