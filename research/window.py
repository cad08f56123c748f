"""A window that shows pictures."""

import os

from research.errors import UserError
from research.rows import Array


class Window:
    """It opens at the first picture."""

    def __init__(self) -> None:
        os.environ.setdefault("PYGAME_HIDE_SUPPORT_PROMPT", "1")
        # Otherwise SDL turns SIGINT and SIGTERM into window events.
        os.environ.setdefault("SDL_NO_SIGNAL_HANDLERS", "1")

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

    def was_closed(self) -> bool:
        import pygame

        return any(event.type == pygame.QUIT for event in pygame.event.get())

    def close(self) -> None:
        import pygame

        pygame.display.quit()
