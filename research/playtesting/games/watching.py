"""Keeps a playtest's actions in a file, and shows one of its episodes again in the game."""

from collections.abc import Sequence
from contextlib import ExitStack, closing, suppress
from io import BytesIO
from pathlib import Path
from time import sleep
from zipfile import BadZipFile

import numpy as np
from gymnasium.error import DependencyNotInstalled

from research.backends.godot.project import TICKS_PER_SECOND
from research.backends.shared.backend import GameQuitError
from research.backends.shared.worlds.layout import Layout
from research.config.schemas.playtest import GamePlaytestRequest
from research.core.contract import batch_of
from research.core.errors import RunError, UserError, require_extra
from research.core.rows import Observations
from research.media.films import Film, film_for, require_film_format
from research.media.window import Window
from research.playing.recorder import game_view_of
from research.playing.saved_policy import SavedPolicy
from research.playing.screens import (
    END_SECONDS,
    USUAL_FPS,
    FilmScreen,
    Screen,
    TerminalScreen,
    ViewerLeft,
    WindowScreen,
)
from research.playtesting.games.positions import Located
from research.playtesting.games.sessions import Plan, Recording, Sessions
from research.playtesting.games.trails import DivergedError
from research.playtesting.page import REPLAYS
from research.system.files import replacing, user_path
from research.system.locks import new_output_locked

# The options of an engine that open its window. Its speed stays, since another might change its physics.
_WINDOW = {"env.window": True, "env.relaunches": 0}


def packed(recordings: Sequence[Recording]) -> bytes:
    """The contents of the file of replays."""
    arrays = {"plans": np.array([recording.plan for recording in recordings])}
    for index, recording in enumerate(recordings):
        arrays |= {f"actions_{index}": recording.actions, f"checks_{index}": recording.checks}
    file = BytesIO()
    np.savez_compressed(file, allow_pickle=False, **arrays)
    return file.getvalue()


def watch_episode(policy: SavedPolicy, request: GamePlaytestRequest, out: Path) -> None:
    """Shows the episode `request.watch` of the playtest in `out`, or films it."""
    assert request.watch is not None
    recording = _recording_of(out, request.watch)
    has_window = policy.config.env.in_native_window(human=False, movie=None) is not None
    if has_window and request.film:
        raise UserError("film= cannot record an engine's window. Leave it out, and use a screen recorder.")
    if has_window:
        policy = policy.changed({key: value for key, value in _WINDOW.items() if key not in policy.changes})
    with ExitStack() as cleanup, suppress(ViewerLeft, GameQuitError):
        film = None
        if request.film:
            path = user_path(request.film)
            require_film_format(path, "film")
            cleanup.enter_context(new_output_locked(path, "film"))
            film = film_for(path, cleanup.enter_context(replacing(path)))
        try:
            _show(Sessions(policy, request), recording, request, film, cleanup, has_window=has_window)
        except DivergedError:
            raise RunError(
                f"The game does not play as it did in the playtest, so episode {request.watch} cannot be "
                "shown. It has been changed, has other options, or does not repeat from its seed."
            ) from None
        if film:
            film.finish()
            print(f"Wrote {request.film}, which lasts {film.seconds:.1f} s")


def _recording_of(out: Path, number: int) -> Recording:
    try:
        with np.load(out / REPLAYS) as arrays:
            plans = [Plan(*row) for row in arrays["plans"].tolist()]
            for index, plan in enumerate(plans):
                if plan.holds(number):
                    return Recording(plan, arrays[f"actions_{index}"], arrays[f"checks_{index}"])
    except FileNotFoundError:
        raise UserError(
            f"watch needs the folder of an earlier playtest, and {out} has no {REPLAYS}."
        ) from None
    except (BadZipFile, EOFError, KeyError, TypeError, ValueError):
        raise UserError(f"{out / REPLAYS} is damaged. Run the playtest again, without watch.") from None
    raise UserError(
        f"watch={number}: the episodes go from 0 to {sum(plan.n_episodes for plan in plans) - 1}."
    )


def _show(
    sessions: Sessions,
    recording: Recording,
    request: GamePlaytestRequest,
    film: Film | None,
    cleanup: ExitStack,
    *,
    has_window: bool,
) -> None:
    """Hurries through the session, and shows the steps of the one episode."""
    assert request.watch is not None
    wanted = request.watch - recording.plan.first
    screen = None
    print("Hurrying through what was played before it.", flush=True)
    for stack, playing, info in sessions.replayed(recording, [wanted]):
        for slot in np.flatnonzero(playing.numbers == wanted).tolist():
            if screen is None:
                print(f"Episode {request.watch} begins, in slot {slot}.", flush=True)
                screen = _screen(stack, slot, request.fps, film, cleanup, has_window=has_window)
            is_last = "episode" in info and bool(info["_episode"][slot])
            screen.show(game_view_of(stack).observations, is_last=is_last)
            if is_last:
                length, total = (info["episode"][name][slot] for name in "lr")
                print(f"It ended after {length:,} steps, with a return of {total:z,.2f}.")


def _screen(
    stack: Located, slot: int, fps: float | None, film: Film | None, cleanup: ExitStack, *, has_window: bool
) -> Screen:
    if has_window:
        layout = stack.traits.find(Layout)
        ticks = layout and layout.action_repeat
        return _Pacer(stack, fps or (TICKS_PER_SECOND / ticks if ticks else USUAL_FPS))
    is_drawn = False
    with suppress(DependencyNotInstalled):
        is_drawn = batch_of(stack).render_slot(slot) is not None
    if film and not is_drawn:
        raise UserError("The game draws no pictures, so there is nothing to film. Leave out film=.")
    if film:
        return FilmScreen(stack, fps, film, slot=slot)
    if not is_drawn:
        return TerminalScreen(stack, fps, slot=slot)
    require_extra("pygame", "window", "A window")
    return WindowScreen(stack, fps, cleanup.enter_context(closing(Window())), slot=slot)


class _Pacer(Screen):
    """Holds back an engine, which draws its own window."""

    def show(self, observations: Observations, *, is_last: bool) -> None:
        sleep(self._step_seconds + (END_SECONDS if is_last else 0))
