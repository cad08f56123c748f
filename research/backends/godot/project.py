"""Finds a Godot project and its scenes, and reads what the protocol does not tell."""

import re
from collections.abc import Iterator
from os import walk
from pathlib import Path

from research import games
from research.errors import UserError, suggest
from research.paths import user_path

EXAMPLES = {"example:arena": Path(games.__file__).with_name("arena")}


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
    """Like the editor, this skips hidden folders, other projects, and folders with a `.gdignore`."""
    for folder, folders, files in walk(project):
        if folder != str(project) and {".gdignore", "project.godot"} & set(files):
            folders.clear()
            continue
        folders[:] = sorted(name for name in folders if not name.startswith("."))
        yield from (Path(folder, name) for name in sorted(files) if name.endswith(suffix))


def text_of(file: Path) -> str:
    return file.read_text("utf-8", "replace")


def scene_in_project(project: str, scene: str) -> str:
    """A scene that is named from the working directory gets the name that moves with its project."""
    folder, file = project_folder(project), user_path(scene.replace("\\", "/")).resolve()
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
    raise UserError(f"env.scene: {project} has no {name}. {suggest(name, scenes[:200])}")


def action_repeat_of(project: Path, scene: str | None) -> int | None:
    """That of the Sync node, if the scene, or else the main scene, has one among its own nodes."""
    main = re.search(r'^run/main_scene="(.*)"', text_of(project / "project.godot"), re.MULTILINE)
    address = find_scene(project, scene) if scene else main and main[1]
    text = _scene_text(project, address) if address else ""
    script = re.search(r'path="res://((?:[^"]*/)?sync\.gd)" id="([^"]*)"', text)
    if script is None or not (project / script[1]).is_file():
        return None
    for node in text.split("\n[node "):
        if f'script = ExtResource("{script[2]}")' in node:
            own = re.search(r"^action_repeat = (\d+)", node, re.MULTILINE)
            found = own or re.search(r"var action_repeat\b.*= *(\d+)", text_of(project / script[1]))
            return int(found[1]) if found else None
    return None


def _scene_text(project: Path, address: str) -> str:
    if address.startswith("uid://"):
        texts = map(text_of, files_of(project, ".tscn"))
        return next((text for text in texts if f'uid="{address}"' in text.partition("\n")[0]), "")
    file = project / address.removeprefix("res://")
    return text_of(file) if file.is_file() else ""
