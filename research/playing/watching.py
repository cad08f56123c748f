"""Shows a saved policy's episodes as `research.play` asks."""

from collections.abc import Callable
from contextlib import ExitStack, closing, suppress
from dataclasses import replace
from functools import partial
from itertools import count
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import TYPE_CHECKING, Protocol

import numpy as np
from gymnasium.error import DependencyNotInstalled
from gymnasium.vector import VectorEnv

from research.backends.shared.backend import GameQuitError
from research.backends.shared.opponents import CURRENT, DEFAULT, lineup_of, script_of
from research.config.schemas.commands import PlayOptions
from research.core.contract import Actor, ResetResult, StepResult, Wrapper, batch_of
from research.core.errors import UserError, require_extra
from research.core.rows import Array, Info, Observations, copy_rows
from research.envs.stack import OneSidedError
from research.media.films import Film, film_for, frames_of, require_film_format
from research.media.window import Window
from research.playing.assessor import stand_in_for
from research.playing.episodes import play_episodes, repeated
from research.playing.recorder import game_view_of, recorder_for, recording_path, with_game_view
from research.playing.saved_policy import SavedPolicy
from research.playing.screens import (
    FilmScreen,
    KeyboardPlayer,
    PlayerLeft,
    TerminalPlayer,
    TerminalScreen,
    ViewerLeft,
    WindowScreen,
    keys_of,
    view_of,
)
from research.system.files import replacing, user_path
from research.system.locks import new_output_locked

if TYPE_CHECKING:
    from research.playing.evaluator import Evaluator
    from research.playing.players import Player


class Show(Protocol):
    """Shows one step of a game."""

    def __call__(self, observations: Observations, *, is_last: bool) -> None: ...


class Watched(Wrapper):
    """Shows each step to a person, and tells each episode's result. It goes around the monitor."""

    def __init__(self, env: VectorEnv, show: Show, tell_result: Callable[[Info], None]) -> None:
        super().__init__(env)
        self._show = show
        self._tell_result = tell_result
        # The reset that follows the last episode is never played, so a start is shown with its first step.
        self._start: Observations = None

    def reset(self, *, seed: int | None = None, options: Info | None = None) -> ResetResult:
        observations, info = self.env.reset(seed=seed, options=options)
        self._start = copy_rows(observations)
        return observations, info

    def step(self, actions: Array) -> StepResult:
        if self._start is not None:
            self._show(self._start, is_last=False)
            self._start = None
        result = observations, _, terminated, truncated, info = self.env.step(actions)
        self._show(observations, is_last=bool(terminated[0] or truncated[0]))
        for slot in np.flatnonzero(info.get("_episode", [])):
            self._tell_result({name: values[slot] for name, values in info["episode"].items()})
        return result


def show(policy: SavedPolicy, request: PlayOptions) -> None:
    if request.human and request.player:
        raise UserError("human=true and player= both take the same place. Leave one out.")
    if request.record:
        recording_path(request.record)
    if request.out is None:
        _show(policy, request, None)
        return
    out = user_path(request.out)
    require_film_format(out)
    with new_output_locked(out), replacing(out) as file:
        film = film_for(out, file)
        _show(policy, request, film)
        if not film.seconds:
            raise UserError("Nothing was played, so no film was written.")
        film.finish()
    print(f"Wrote {out}, which lasts {film.seconds:.1f} s")


def _show(policy: SavedPolicy, request: PlayOptions, film: Film | None) -> None:
    with TemporaryDirectory(ignore_cleanup_errors=True) as scratch:
        movie = Path(scratch, "movie.avi") if film else None
        values = policy.config.env.in_native_window(human=request.human, movie=movie)
        if values is None:
            _play(policy, request, partial(_screen, request, film), _person)
            return
        if request.fps:
            raise UserError(
                "fps= is for games that have no window of their own. Set the engine's speed in env."
            )
        if film:
            require_extra("av", "video", "Filming an engine's window")
        changes = {f"env.{key}": value for key, value in values.items() if f"env.{key}" not in policy.changes}
        # In its own window, the game reads the keyboard in place of the first agent's actions.
        with suppress(GameQuitError):
            _play(
                policy.changed(changes),
                replace(request, side=1) if request.human else request,
                _no_screen,
                _idle_actor,
            )
        if film and movie:
            for pixels, seconds in frames_of(movie):
                film.add(pixels, seconds)


def _play(
    policy: SavedPolicy,
    request: PlayOptions,
    screen_for: Callable[[VectorEnv, ExitStack], Show],
    person_for: Callable[[VectorEnv, ExitStack], Actor],
) -> None:
    options = repeated(policy.target_options(request.targets), request.episodes)
    evaluator = policy.evaluator(request.deterministic)
    player = policy.player
    with ExitStack() as cleanup:
        stack, seed = _open(evaluator, player, request, cleanup)
        if request.human:
            who = "You"
            actor = game_view_of(stack).shown_to(person_for(stack, cleanup))
        elif request.player:
            who = request.player
            actor = stand_in_for(request.player, stack, request.seed)
        else:
            who = "The policy"
            actor = evaluator.actor_of(player, stack)
        watched = Watched(stack, screen_for(stack, cleanup), partial(_tell_result, count(1), who))
        recorder = cleanup.enter_context(recorder_for(request.record, stack))
        with suppress(PlayerLeft, ViewerLeft):
            play_episodes(
                watched, actor, request.episodes, seed, options=options, recorder=recorder, quiet=True
            )


def _open(
    evaluator: "Evaluator", player: "Player", request: PlayOptions, cleanup: ExitStack
) -> tuple[VectorEnv, int]:
    """Opens the stack, and returns it with its seed.

    A person meets the policy if the game has two sides, and else plays alone.
    """
    if request.human:
        bare = with_game_view(replace(evaluator.config, wrappers={}))
        against = {"opponents": (CURRENT,), "side": 1 - request.side}
        with suppress(OneSidedError):
            return cleanup.enter_context(evaluator.opened(bare, player, 1, request.seed, **against))
    config = with_game_view(evaluator.config)
    return cleanup.enter_context(evaluator.opened(config, player, 1, request.seed, side=request.side))


def _screen(request: PlayOptions, film: Film | None, stack: VectorEnv, cleanup: ExitStack) -> Show:
    if film:
        return FilmScreen(stack, request.fps, film).show
    if request.human and _is_played_by_keys(stack):
        return partial(_show_last, WindowScreen(stack, request.fps, Window()))
    if request.human:  # A picture might show what the other side holds.
        return partial(_show_end, stack)
    stack.reset(seed=0)  # Gymnasium draws nothing before that.
    try:
        is_drawn = batch_of(stack).render_slot(0) is not None
    except DependencyNotInstalled:
        is_drawn = False
    if not is_drawn:
        return TerminalScreen(stack, request.fps).show
    require_extra("pygame", "window", "A window")
    return WindowScreen(stack, request.fps, cleanup.enter_context(closing(Window()))).show


def _is_played_by_keys(stack: VectorEnv) -> bool:
    """Whether a person plays alone with the arrow keys, which takes pictures and a screen."""
    is_drawn = "rgb_array" in stack.metadata.get("render_modes", ())
    is_alone = stack.num_envs == 1 and not lineup_of(stack).has_two_sides
    return is_drawn and is_alone and bool(keys_of(stack)) and Window().can_be_seen()


def _person(stack: VectorEnv, cleanup: ExitStack) -> Actor:
    if _is_played_by_keys(stack):
        return KeyboardPlayer(stack, cleanup.enter_context(closing(Window())))
    return TerminalPlayer(stack)


def _show_last(screen: WindowScreen, observations: Observations, *, is_last: bool) -> None:
    """Shows how an episode has ended. The person's window has shown all before that."""
    if is_last:
        screen.show(observations, is_last=True)


def _no_screen(stack: VectorEnv, cleanup: ExitStack) -> Show:
    return lambda observations, *, is_last: None


def _show_end(stack: VectorEnv, observations: Observations, *, is_last: bool) -> None:
    if is_last:
        print(view_of(stack, game_view_of(stack).observations))


def _idle_actor(stack: VectorEnv, cleanup: ExitStack) -> Actor:
    actor = script_of(DEFAULT, stack.single_action_space, {})
    assert actor is not None
    return actor


def _tell_result(numbers: "count[int]", who: str, episode: Info) -> None:
    outcomes = {"win": "won", "draw": "drew", "loss": "lost"}
    verb = next((word for name, word in outcomes.items() if episode.get(name)), "ended")
    success = ""
    if "success" in episode:
        success = " Success: yes." if episode["success"] == np.True_ else " Success: no."
    print(
        f"Episode {next(numbers)}: {who} {verb} after {episode['l']:,} steps, "
        f"with a return of {episode['r']:z,.2f}.{success}",
        flush=True,
    )
