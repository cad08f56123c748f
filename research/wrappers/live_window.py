"""A window that shows the latest frame without holding up the caller."""

import os
from collections.abc import Callable
from time import monotonic

from research.errors import warn
from research.rows import Array

SECONDS_PER_FRAME = 1 / 20


class LiveWindow:
    """It opens at the first frame. Closing it does not stop training."""

    def __init__(self, draw: Callable[[], Array | None]) -> None:
        os.environ.setdefault("PYGAME_HIDE_SUPPORT_PROMPT", "1")
        # Otherwise SDL turns SIGINT and SIGTERM into window events.
        os.environ.setdefault("SDL_NO_SIGNAL_HANDLERS", "1")
        self._draw = draw
        self._next_frame_time = 0.0

    def refresh(self) -> None:
        if monotonic() < self._next_frame_time or (frame := self._draw()) is None:
            return
        import pygame

        picture = pygame.surfarray.make_surface(frame.swapaxes(0, 1))
        try:
            screen = pygame.display.get_surface() or pygame.display.set_mode(picture.get_size())
        except pygame.error as error:
            warn(f"wrappers.render_monitor.window cannot be opened: {error}")
            self.close()
            return
        pygame.display.set_caption("Game RL Lab")
        screen.blit(picture, (0, 0))
        pygame.display.flip()
        self._next_frame_time = monotonic() + SECONDS_PER_FRAME
        if any(event.type == pygame.QUIT for event in pygame.event.get()):
            self.close()

    def close(self) -> None:
        import pygame

        pygame.display.quit()
        self._next_frame_time = float("inf")
