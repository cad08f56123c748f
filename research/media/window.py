"""A window that shows pictures, and takes keys."""

import os
from collections.abc import Callable
from importlib.util import find_spec
from time import monotonic

from research.core.errors import UserError, warn
from research.core.rows import Array

SECONDS_PER_FRAME = 1 / 20
# A key that is held repeats after so many milliseconds, and then at this interval.
KEY_DELAY, KEY_INTERVAL = 250, 110
# Ctrl-C is noticed this often while a key is awaited.
POLL_MILLISECONDS = 100


class Window:
    """A window that opens at its first picture."""

    def __init__(self) -> None:
        os.environ.setdefault("PYGAME_HIDE_SUPPORT_PROMPT", "1")
        # Otherwise SDL turns SIGINT and SIGTERM into window events.
        os.environ.setdefault("SDL_NO_SIGNAL_HANDLERS", "1")

    def can_be_seen(self) -> bool:
        """Whether it would open on a screen."""
        if find_spec("pygame") is None:
            return False
        import pygame

        try:
            pygame.display.init()
        except pygame.error:
            return False
        return pygame.display.get_driver() not in ("offscreen", "dummy")

    def show(self, pixels: Array) -> None:
        import pygame

        picture = pygame.surfarray.make_surface(pixels.swapaxes(0, 1))
        try:
            screen = pygame.display.get_surface() or pygame.display.set_mode(picture.get_size())
        except pygame.error as error:
            raise UserError(f"No window can be opened: {error}.") from None
        # SDL falls back on this where there is no screen.
        if pygame.display.get_driver() == "offscreen" and "SDL_VIDEODRIVER" not in os.environ:
            raise UserError("No window can be opened, since there is no screen.")
        pygame.display.set_caption("Game RL Lab")
        screen.blit(picture, (0, 0))
        pygame.display.flip()

    def next_key(self) -> str | None:
        """Waits for a key, and returns its name, such as `left`, or None if the window is closed."""
        import pygame

        pygame.key.set_repeat(KEY_DELAY, KEY_INTERVAL)
        while (event := pygame.event.wait(POLL_MILLISECONDS)).type != pygame.QUIT:
            if event.type == pygame.KEYDOWN:
                return pygame.key.name(event.key)
            if event.type == pygame.WINDOWEXPOSED:
                pygame.display.flip()
        return None

    def was_closed(self) -> bool:
        import pygame

        return any(event.type == pygame.QUIT for event in pygame.event.get())

    def close(self) -> None:
        import pygame

        pygame.display.quit()


class LiveWindow:
    """A window that shows the latest frame without holding up its caller. Closing it stops nothing."""

    def __init__(self, draw: Callable[[], Array | None]) -> None:
        self._draw = draw
        self._window = Window()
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
