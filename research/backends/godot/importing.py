"""Imports a fresh checkout. Until then its assets do not load, and the addon's scripts do not parse."""

import glob
import json
import os
import re
import shutil
import sys
from hashlib import sha256
from pathlib import Path
from tempfile import TemporaryDirectory, gettempdir

from filelock import FileLock, Timeout

from research.backends.godot.project import EXAMPLES, files_of
from research.backends.shared.engines.options import find_program
from research.backends.shared.engines.process import GameLog, GameProcess
from research.core.errors import RunError, UserError, warn

IMPORT_SECONDS = 1800
_CLASSES = ".godot/global_script_class_cache.cfg"
_UNFINISHED = ".godot/import_unfinished"
_NO_BLENDER = "Blender path is invalid or not set"
# Godot writes this into the `.import` file of an asset that failed, and then never tries it again.
_FAILED = re.compile(rb"^valid=false\r?\n", re.MULTILINE)
# The variable that moves the editor's settings, and where they then lie below it.
_SETTINGS_HOME = {
    "win32": ("APPDATA", "Godot"),
    "darwin": ("HOME", "Library/Application Support/Godot"),
}.get(sys.platform, ("XDG_CONFIG_HOME", "godot"))
# The projects that this process has imported, and will not try again at each evaluation.
_TRIED: set[Path] = set()


def import_if_needed(godot: str, project: Path, blender: str | None, logs: Path | None) -> list[str]:
    """Returns the assets that Godot could not import. The jobs of a sweep take turns."""
    if project in EXAMPLES.values():  # They need no import, and may lie where nothing can be written.
        return []
    failed = _failed_assets(project)
    if not _needs_import(project, failed):
        return failed
    if not os.access(project, os.W_OK):
        raise UserError(
            f"env.project={project} is read-only, and Godot has yet to import it. "
            "Name a copy that can be written, or run it once before it is made read-only."
        )
    lock = Path(gettempdir(), f"game-rl-lab-{sha256(os.fsencode(project)).hexdigest()[:16]}.lock")
    try:
        with FileLock(lock, timeout=IMPORT_SECONDS):
            # Another job may have imported it meanwhile.
            if _needs_import(project, _failed_assets(project)):
                _import(godot, project, _find_blender(blender), (logs or project / ".godot") / "import.log")
    except Timeout:
        raise RunError(f"Another run has been importing {project} for {IMPORT_SECONDS} s.") from None
    return _failed_assets(project)


def _failed_assets(project: Path) -> list[str]:
    return [f"res://{asset.relative_to(project).as_posix()}" for asset in _failed_files(project)]


def _failed_files(project: Path) -> list[Path]:
    failed = (
        file.with_suffix("") for file in files_of(project, ".import") if _FAILED.search(file.read_bytes())
    )
    return [asset for asset in failed if asset.exists()]


def _needs_import(project: Path, failed_assets: list[str]) -> bool:
    if not (project / _CLASSES).exists() or (project / _UNFINISHED).exists():
        return True
    # An import that gave up for lack of Blender leaves the classes, and no assets.
    if any(files_of(project, ".import")) and not any(project.glob(".godot/imported/*")):
        return True
    return bool(failed_assets) and project not in _TRIED and os.access(project, os.W_OK)


def _forget_failures(project: Path) -> None:
    """Makes Godot try the failed assets again. They keep their import settings."""
    for asset in _failed_files(project):
        settings = asset.with_name(f"{asset.name}.import")
        unfinished = settings.with_name(f".{settings.name}.new")  # A cut-off write must not lose them.
        unfinished.write_bytes(_FAILED.sub(b"", settings.read_bytes()))
        unfinished.replace(settings)
        for checksum in project.glob(f".godot/imported/{glob.escape(asset.name)}-*.md5"):
            checksum.unlink()


def _find_blender(given: str | None) -> str | None:
    return find_program(given, "env.blender") if given else shutil.which("blender")


def _import(godot: str, project: Path, blender: str | None, log_file: Path) -> None:
    print(f"Importing {project}", flush=True)
    unfinished = project / _UNFINISHED
    unfinished.parent.mkdir(exist_ok=True)
    unfinished.touch()
    _forget_failures(project)
    lacks_blender = False

    def note(line: str) -> None:
        nonlocal lacks_blender
        lacks_blender |= _NO_BLENDER in line

    log = GameLog(log_file, note)
    with TemporaryDirectory(ignore_cleanup_errors=True) as scratch:
        variables = _settings_with(blender, Path(scratch)) if blender else {}
        process = GameProcess([godot, "--headless", "--path", str(project), "--import"], log, variables)
        code = process.run_to_end(IMPORT_SECONDS)

    if lacks_blender:
        lack = f"{blender} does not work as Blender" if blender else "Blender was not found"
        raise RunError(
            f"Godot could not import {project}, since it has .blend files and {lack}. "
            f"Install Blender, and put it in PATH or name it in env.blender.\nThe log is {log_file}"
        )
    if code != 0:
        raise RunError(f"Godot could not import {project}. Open it in the editor once.\n{log.tail()}")
    unfinished.unlink()
    _TRIED.add(project)
    if assets := _failed_assets(project):
        _warn_of_failed_assets(assets, log_file)


def _warn_of_failed_assets(assets: list[str], log: Path) -> None:
    """Names an asset that failed.

    The training scene may not need it, so the run goes on until the game asks for it.
    """
    advice = (
        " Blender may be too old for the file, or for this Godot." if assets[0].endswith(".blend") else ""
    )
    others = f" and {len(assets) - 1} more" if len(assets) > 1 else ""
    warn(f"Godot could not import {assets[0]}{others}.{advice} The next run tries again.\nThe log is {log}")


def _settings_with(blender: str, scratch: Path) -> dict[str, str]:
    """Writes editor settings that name Blender, and returns the variables that make Godot read them.

    Only those settings can name it, and the user's stay untouched.
    """
    variable, below = _SETTINGS_HOME
    program = Path(blender).absolute()
    settings = {
        "blender_path": program.as_posix(),
        "blender3_path": program.parent.as_posix(),  # Before Godot 4.3.
        "rpc_port": 0,  # Otherwise Blender would listen on a fixed port.
    }
    lines = ['[gd_resource type="EditorSettings" format=3]', "[resource]"]
    for name, value in settings.items():
        lines.append(f"filesystem/import/blender/{name} = {json.dumps(value, ensure_ascii=False)}")
    (scratch / below).mkdir(parents=True)
    (scratch / below / "editor_settings-4.tres").write_text("\n".join(lines) + "\n", "utf-8")
    return {variable: str(scratch)}
