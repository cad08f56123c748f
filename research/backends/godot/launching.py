"""Finds the engine and the game, imports a fresh checkout, and builds the command line."""

import os
import shutil
from hashlib import sha256
from pathlib import Path
from tempfile import TemporaryDirectory, gettempdir
from typing import TYPE_CHECKING

from filelock import FileLock, Timeout

from research import games
from research.backends.engines.options import as_setting, find_executable
from research.backends.engines.process import GameProcess
from research.errors import RunError, UserError, suggest
from research.paths import user_path

if TYPE_CHECKING:
    from research.backends.godot import Options

EXAMPLES = {"example:arena": Path(games.__file__).with_name("arena")}
IMPORT_SECONDS = 1800
TICKS_PER_SECOND = 60
_UNFINISHED = ".godot/import_unfinished"


def game_command(options: "Options", logs: Path | None) -> list[str]:
    """All but the port and the seed."""
    if options.project is None:
        command = [str(find_executable(str(options.executable)))]
    else:
        godot, project = find_godot(options.godot), _find_project(options.project)
        command = [
            godot,
            "--path",
            str(project),
            *([_find_scene(project, options.scene)] if options.scene else []),
        ]
        if project not in EXAMPLES.values():  # They need no import, and may lie where nothing can be written.
            _import_if_fresh(godot, project, logs)
    command += [] if options.window else ["--headless", "--disable-render-loop"]
    # As one word, --fixed-fps is ignored. A speed-up of 1 overrides the game's, so a frame is one tick.
    command += ["--fixed-fps", str(TICKS_PER_SECOND)] if options.speedup is None else []
    settings = {"speedup": options.speedup or 1, "action_repeat": options.action_repeat, **options.arguments}
    return command + [
        f"--{name}={as_setting(value)}" for name, value in settings.items() if value is not None
    ]


def find_godot(given: str | None) -> str:
    for key, value in (("env.godot", given), ("GODOT", os.environ.get("GODOT"))):
        if value:
            return shutil.which(value) or str(find_executable(value, key))
    if found := shutil.which("godot") or shutil.which("godot4"):
        return found
    raise UserError(
        "Godot was not found. Install Godot 4, and name it in env.godot or GODOT, or put it in PATH."
    )


def scene_in_project(project: str, scene: str) -> str:
    """A scene that is named from the working directory gets the name that moves with its project."""
    folder, file = _project_folder(project), user_path(scene.replace("\\", "/")).resolve()
    if file.is_file() and file.is_relative_to(folder):
        return file.relative_to(folder).as_posix()
    return scene


def _project_folder(given: str) -> Path:
    path = EXAMPLES.get(given.lower(), user_path(given).resolve())
    return path.parent if path.name == "project.godot" else path


def _find_project(given: str) -> Path:
    folder = _project_folder(given)
    if not (folder / "project.godot").is_file():
        inside = min(folder.glob("*/project.godot"), default=None)
        hint = f"Did you mean {inside.parent}?" if inside else "For an exported game, set env.executable."
        raise UserError(f"env.project={given} holds no project.godot. {hint}")
    return folder


def _find_scene(project: Path, given: str) -> str:
    if given.startswith("uid://"):
        return given
    name = given.removeprefix("res://").replace("\\", "/")
    for file in (project / name, project / f"{name}.tscn"):
        if file.is_file() and file.is_relative_to(project):
            return f"res://{file.relative_to(project).as_posix()}"
    scenes = [file.relative_to(project).as_posix() for file in sorted(project.rglob("*.tscn"))]
    raise UserError(f"env.scene: {project} has no {name}. {suggest(name, scenes[:200])}")


def _is_imported(project: Path) -> bool:
    return (project / ".godot" / "global_script_class_cache.cfg").exists() and not (
        project / _UNFINISHED
    ).exists()


def _import_if_fresh(godot: str, project: Path, logs: Path | None) -> None:
    """Until then, the addon's scripts do not parse. The jobs of a sweep take turns."""
    if _is_imported(project):
        return
    if not os.access(project, os.W_OK):
        raise UserError(
            f"env.project={project} is read-only, and Godot has yet to import it. "
            "Name a copy that can be written, or run it once before it is made read-only."
        )
    unfinished = project / _UNFINISHED
    lock = Path(gettempdir(), f"game-rl-lab-{sha256(os.fsencode(project)).hexdigest()[:16]}.lock")
    try:
        with FileLock(lock, timeout=IMPORT_SECONDS), TemporaryDirectory() as scratch:
            if _is_imported(project):
                return
            print(f"Importing {project}", flush=True)
            unfinished.parent.mkdir(exist_ok=True)
            unfinished.touch()
            command = [godot, "--headless", "--path", str(project), "--import"]
            process = GameProcess(command, (logs or Path(scratch)) / "import.log")
            try:
                if process.exit_code(IMPORT_SECONDS) != 0:
                    raise RunError(
                        f"Godot could not import {project}. Open it in the editor once.\n{process.log_tail()}"
                    )
            finally:
                process.stop()
            unfinished.unlink()
    except Timeout:
        raise RunError(f"Another run has been importing {project} for {IMPORT_SECONDS} s.") from None
