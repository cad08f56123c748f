"""Finds a Godot project and its scenes, and reads what the protocol does not tell."""

import os
import re
import shutil
from collections.abc import Iterator
from contextlib import suppress
from os import walk
from pathlib import Path
from typing import TYPE_CHECKING

from research import games
from research.backends.shared.engines.options import as_setting, find_executable, find_program
from research.core.errors import UserError, suggest
from research.system.files import user_path

if TYPE_CHECKING:
    from research.backends.godot import Options

ARENA = "example:arena"
EXAMPLES = {f"example:{name}": Path(games.__file__).with_name(name) for name in ("arena", "courtyard")}
TICKS_PER_SECOND = 60
MOST_SUGGESTED = 200


def project_folder(given: str) -> Path:
    path = EXAMPLES.get(given.lower(), user_path(given).resolve())
    return path.parent if path.name == "project.godot" else path


def find_project(given: str) -> Path:
    folder = project_folder(given)
    if not (folder / "project.godot").is_file():
        inside = min(folder.glob("*/project.godot"), default=None)
        hint = f"Did you mean {inside.parent}?" if inside else "For an exported game, set env.executable."
        raise UserError(f"env.project={given} holds no project.godot. {hint}")
    return folder


def files_of(project: Path, suffix: str) -> Iterator[Path]:
    """Yields a project's files.

    Like the editor, it skips hidden folders, other projects, and folders with a `.gdignore`.
    """
    for folder, folders, files in walk(project):
        if folder != str(project) and {".gdignore", "project.godot"} & set(files):
            folders.clear()
            continue
        folders[:] = sorted(name for name in folders if not name.startswith("."))
        yield from (Path(folder, name) for name in sorted(files) if name.endswith(suffix))


def text_of(file: Path) -> str:
    return file.read_text("utf-8", "replace")


def scene_in_project(project: str, scene: str) -> str:
    """Renames a scene that is given from the working directory, so that its name moves with its project."""
    folder = project_folder(project)
    file = user_path(scene.replace("\\", "/")).resolve()
    if file.is_file() and file.is_relative_to(folder):
        return file.relative_to(folder).as_posix()
    return scene


def find_scene(project: Path, given: str) -> str:
    if given.startswith("uid://"):
        return given
    name = given.removeprefix("res://").replace("\\", "/")
    for file in (project / name, project / f"{name}.tscn"):
        if file.is_file() and file.is_relative_to(project):
            return f"res://{file.relative_to(project).as_posix()}"
    scenes = [file.relative_to(project).as_posix() for file in files_of(project, ".tscn")]
    raise UserError(f"env.scene: {project} has no {name}. {suggest(name, scenes[:MOST_SUGGESTED])}")


def action_repeat_of(project: Path, scene: str | None) -> int | None:
    """Reads the Action Repeat of the Sync node, if the scene, or else the main scene, has that node."""
    main = re.search(r'^run/main_scene="(.*)"', text_of(project / "project.godot"), re.MULTILINE)
    address = find_scene(project, scene) if scene else main and main[1]
    text = _scene_text(project, address) if address else ""
    script = re.search(r'path="res://((?:[^"]*/)?sync\.gd)" id="([^"]*)"', text)
    if script is None or not (project / script[1]).is_file():
        return None
    for node in text.split("\n[node "):
        if f'script = ExtResource("{script[2]}")' in node:
            overridden = re.search(r"^action_repeat = (\d+)", node, re.MULTILINE)
            found = overridden or re.search(r"var action_repeat\b.*= *(\d+)", text_of(project / script[1]))
            return int(found[1]) if found else None
    return None


def _scene_text(project: Path, address: str) -> str:
    if address.startswith("uid://"):
        scenes = map(text_of, files_of(project, ".tscn"))
        return next((text for text in scenes if f'uid="{address}"' in text.partition("\n")[0]), "")
    file = project / address.removeprefix("res://")
    return text_of(file) if file.is_file() else ""


def game_command(options: "Options") -> list[str]:
    """The program and its arguments, but for the port and the seed."""
    if options.project is None:
        command = [str(find_executable(str(options.executable)))]
    else:
        godot = find_godot(options.godot)
        project = find_project(options.project)
        command = [godot, "--path", str(project)]
        if options.scene:
            command.append(find_scene(project, options.scene))
    if not options.window:
        command += ["--headless", "--disable-render-loop"]
    if options.movie:
        command += ["--write-movie", str(user_path(options.movie).absolute())]
    if options.speedup is None:
        command += ["--fixed-fps", str(TICKS_PER_SECOND)]  # As one word, it would be ignored.
        if options.window:
            command.append("--disable-vsync")
    # A speed-up of 1 overrides the game's, so that a frame is one tick.
    settings = {"speedup": options.speedup or 1, "action_repeat": options.action_repeat, **options.arguments}
    return command + [
        f"--{name}={as_setting(value)}" for name, value in settings.items() if value is not None
    ]


def godot_at_hand(given: str | None) -> str | None:
    """Finds the given Godot or else the usual one, since a run may name that of another machine.

    None if neither is here.
    """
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
