"""Finds the engine, and builds the command line."""

import os
import shutil
from contextlib import suppress
from typing import TYPE_CHECKING

from research.backends.engines.options import as_setting, find_executable, find_program
from research.backends.godot.project import find_project, find_scene
from research.errors import UserError
from research.paths import user_path

if TYPE_CHECKING:
    from research.backends.godot import Options

TICKS_PER_SECOND = 60


def game_command(options: "Options") -> list[str]:
    """The program and its arguments, but for the port and the seed."""
    if options.project is None:
        command = [str(find_executable(str(options.executable)))]
    else:
        godot, project = find_godot(options.godot), find_project(options.project)
        command = [godot, "--path", str(project)]
        if options.scene:
            command.append(find_scene(project, options.scene))
    if not options.window:
        command += ["--headless", "--disable-render-loop"]
    if options.movie:
        command += ["--write-movie", str(user_path(options.movie).absolute())]
    if options.speedup is None:
        command += ["--fixed-fps", str(TICKS_PER_SECOND)]  # As one word, it would be ignored.
    # A speed-up of 1 overrides the game's, so that a frame is one tick.
    settings = {"speedup": options.speedup or 1, "action_repeat": options.action_repeat, **options.arguments}
    return command + [
        f"--{name}={as_setting(value)}" for name, value in settings.items() if value is not None
    ]


def godot_at_hand(given: str | None) -> str | None:
    """A run may name the Godot of another machine."""
    for name in (given, None):
        with suppress(UserError):
            return find_godot(name)
    return None


def find_godot(given: str | None) -> str:
    for key, value in (("env.godot", given), ("GODOT", os.environ.get("GODOT"))):
        if value:
            return find_program(value, key)
    if found := shutil.which("godot") or shutil.which("godot4"):
        return found
    raise UserError(
        "Godot was not found. Install Godot 4, and name it in env.godot or GODOT, or put it in PATH."
    )
