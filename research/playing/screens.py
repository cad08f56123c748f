"""Where a person sees one slot of a game, and how they play it."""

from abc import ABC, abstractmethod
from time import monotonic, sleep
from typing import Any

import numpy as np
from gymnasium import spaces
from gymnasium.vector import VectorEnv

from research.core.contract import batch_of, traits_of
from research.core.errors import UserError
from research.core.masks import branch_sizes, branches
from research.core.rows import Array, Observations, take_rows
from research.core.traits import Narration
from research.media.films import Film
from research.media.window import Window

USUAL_FPS = 12
# How long an episode's last state stays.
END_SECONDS = 1.5
POLL_SECONDS = 0.05
# A game whose actions have these names is played with those keys.
KEY_OF_ACTION = {
    **{name: name for name in ("left", "right", "up", "down")},
    **{"up-left": "q", "up-right": "e", "down-left": "z", "down-right": "c"},
}


class PlayerLeft(Exception):  # noqa: N818
    """The person has quit, or their input has ended."""


def view_of(stack: VectorEnv, observations: Observations, slot: int = 0) -> str:
    """Describes a slot's state, in the game's words if it has any."""
    narration = traits_of(stack).find(Narration) or Narration()
    if narration.view:
        return f"\n{narration.view(slot)}"
    with np.printoptions(precision=3, suppress=True):
        return f"Observation: {take_rows(observations, slot)}"


class TerminalPlayer:
    """An actor for one slot, which asks a person in the terminal."""

    def __init__(self, stack: VectorEnv) -> None:
        self._stack = stack
        self._space = stack.single_action_space
        self._action_text = (traits_of(stack).find(Narration) or Narration()).action
        if isinstance(self._space, spaces.Box) or stack.num_envs > 1:
            raise UserError("human=true needs a game in which each side is one agent that makes choices.")

    def __call__(
        self, observations: Observations, masks: Array | None, slots: Array, beginning: Array
    ) -> Array:
        print(view_of(self._stack, observations))
        sizes = branch_sizes(self._space)
        allowed = np.ones((1, sum(sizes)), bool) if masks is None else masks
        choices = []
        for number, flags in enumerate(branches(allowed, self._space), start=1):
            options = np.flatnonzero(flags).tolist()
            question = "Your move" if len(sizes) == 1 else f"Part {number} of your move"
            choices.append(options[_ask(question, [self._name(option) for option in options])])
        return np.array(choices).reshape(1, *self._space.shape or ())

    def _name(self, option: Any) -> str:
        is_whole_action = isinstance(self._space, spaces.Discrete)
        return self._action_text(option) if self._action_text and is_whole_action else f"action {option}"


def _ask(question: str, options: list[str]) -> int:
    """Asks until an option's number or name is typed, and returns its index."""
    by_answer = {name.lower(): index for index, name in enumerate(options)}
    for index, name in enumerate(options):
        print(f"{index + 1:>4}. {name}")
        by_answer[str(index + 1)] = index
    while True:
        try:
            answer = input(f"{question}, from 1 to {len(options)}, or q to quit: ")
        except EOFError:
            raise PlayerLeft from None
        answer = " ".join(answer.lower().split()).removesuffix(".")
        if answer in ("q", "quit"):
            raise PlayerLeft
        if answer in by_answer:
            return by_answer[answer]
        print(f"{answer!r} is none of the legal moves.")


def keys_of(stack: VectorEnv) -> list[str]:
    """The key for each action, if all are named after directions, and else none."""
    name_of = (traits_of(stack).find(Narration) or Narration()).action
    space = stack.single_action_space
    if name_of is None or not isinstance(space, spaces.Discrete):
        return []
    names = [name_of(action) for action in range(space.n)]
    return [KEY_OF_ACTION[name] for name in names] if set(names) <= KEY_OF_ACTION.keys() else []


class KeyboardPlayer:
    """An actor for one slot, which shows the game in a window and takes a person's keys from there."""

    def __init__(self, stack: VectorEnv, window: Window) -> None:
        self._stack = stack
        self._keys = keys_of(stack)
        self._window = window
        diagonals = ", q, e, z and c" if len(self._keys) > 4 else ""
        print(f"In the window, move with the arrow keys{diagonals}. Escape quits.", flush=True)

    def __call__(
        self, observations: Observations, masks: Array | None, slots: Array, beginning: Array
    ) -> Array:
        picture = batch_of(self._stack).render_slot(0)
        assert picture is not None
        self._window.show(picture)
        while (key := self._window.next_key()) not in (None, "escape"):
            if key in self._keys and (masks is None or masks[0, self._keys.index(key)]):
                return np.array([self._keys.index(key)])
        raise PlayerLeft


class ViewerLeft(Exception):  # noqa: N818
    """The window was closed."""


class Screen(ABC):
    """Shows a game's steps at its natural pace."""

    def __init__(self, stack: VectorEnv, fps: float | None, *, slot: int = 0) -> None:
        self._stack = stack
        self._slot = slot
        game_fps = stack.metadata.get("render_fps") or USUAL_FPS
        self._step_seconds = 1 / (fps or game_fps)
        # A slow game goes by turns, and one that changes nothing is no part of its pace.
        self._skips_repeats = fps is None and game_fps <= USUAL_FPS
        self._latest: Array | None = None

    @abstractmethod
    def show(self, observations: Observations, *, is_last: bool) -> None: ...

    def _picture(self, *, is_last: bool) -> tuple[Array, float]:
        """Draws the slot. Returns the picture, and the seconds for which to show it."""
        picture = batch_of(self._stack).render_slot(self._slot)
        if picture is None:
            raise UserError("The game draws no pictures, so there is nothing to film. Leave out out=.")
        is_repeat = self._skips_repeats and self._latest is not None and np.array_equal(picture, self._latest)
        self._latest = picture.copy()
        seconds = 0 if is_repeat else self._step_seconds
        return picture, seconds + (END_SECONDS if is_last else 0)


class FilmScreen(Screen):
    """Writes the steps into a film."""

    def __init__(self, stack: VectorEnv, fps: float | None, film: Film, *, slot: int = 0) -> None:
        super().__init__(stack, fps, slot=slot)
        self._film = film

    def show(self, observations: Observations, *, is_last: bool) -> None:
        self._film.add(*self._picture(is_last=is_last))


class WindowScreen(Screen):
    """Shows the steps in a window."""

    def __init__(self, stack: VectorEnv, fps: float | None, window: Window, *, slot: int = 0) -> None:
        super().__init__(stack, fps, slot=slot)
        self._window = window
        self._due = 0.0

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
    """Prints the steps as text."""

    def show(self, observations: Observations, *, is_last: bool) -> None:
        print(view_of(self._stack, observations, self._slot), flush=True)
        sleep(self._step_seconds)
