"""Where the steps of a game are shown. Each screen shows the first slot."""

from abc import ABC, abstractmethod
from time import monotonic, sleep

import numpy as np
from gymnasium.vector import VectorEnv

from research.contract import batch_of
from research.errors import UserError
from research.evaluation.watching.terminal import view_of
from research.films import Film
from research.rows import Array, Observations
from research.window import Window

USUAL_FPS = 12
# How long an episode's last state stays.
END_SECONDS = 1.5
POLL_SECONDS = 0.05


class ViewerLeft(Exception):  # noqa: N818
    """The window was closed."""


class Screen(ABC):
    def __init__(self, stack: VectorEnv, fps: float | None) -> None:
        self._stack = stack
        own_fps = stack.metadata.get("render_fps") or USUAL_FPS
        self._step_seconds = 1 / (fps or own_fps)
        # A slow game goes by turns, and one that changes nothing is no part of its pace.
        self._skips_repeats = fps is None and own_fps <= USUAL_FPS
        self._latest: Array | None = None

    @abstractmethod
    def show(self, observations: Observations, *, is_last: bool) -> None: ...

    def _picture(self, *, is_last: bool) -> tuple[Array, float]:
        """With its seconds."""
        picture = batch_of(self._stack).render_slot(0)
        if picture is None:
            raise UserError("The game draws no pictures, so there is nothing to film. Leave out out=.")
        is_repeat = self._skips_repeats and self._latest is not None and np.array_equal(picture, self._latest)
        self._latest = picture.copy()
        seconds = 0 if is_repeat else self._step_seconds
        return picture, seconds + (END_SECONDS if is_last else 0)


class FilmScreen(Screen):
    def __init__(self, stack: VectorEnv, fps: float | None, film: Film) -> None:
        super().__init__(stack, fps)
        self._film = film

    def show(self, observations: Observations, *, is_last: bool) -> None:
        self._film.add(*self._picture(is_last=is_last))


class WindowScreen(Screen):
    def __init__(self, stack: VectorEnv, fps: float | None, window: Window) -> None:
        super().__init__(stack, fps)
        self._window, self._due = window, 0.0

    def show(self, observations: Observations, *, is_last: bool) -> None:
        picture, seconds = self._picture(is_last=is_last)
        try:
            self._window.show(picture)
        except UserError as error:
            raise UserError(f"{error} Write a film instead, with out=play.gif.") from None
        # The time that the step took counts towards its seconds.
        self._due = max(self._due, monotonic() - seconds) + seconds
        while not self._window.was_closed():
            if (left := self._due - monotonic()) <= 0:
                return
            sleep(min(left, POLL_SECONDS))
        raise ViewerLeft


class TerminalScreen(Screen):
    def show(self, observations: Observations, *, is_last: bool) -> None:
        print(view_of(self._stack, observations), flush=True)
        sleep(self._step_seconds)
