"""A run's `code/`: copies of the user's modules, in a folder for each step at which they were new."""

import json
import os
import re
import shutil
import site
import sys
import sysconfig
from collections.abc import Mapping
from pathlib import Path
from types import ModuleType
from typing import Any

from research.errors import warn_once
from research.runs.directory import RunDirectory
from research.runs.files import named_like

_PACKAGE = Path(__file__).resolve().parents[1]


def user_modules(values: Mapping[str, Any]) -> dict[str, ModuleType]:
    """The loaded modules that belong neither to Python, nor to an installed package, nor to this one.

    The script that is running counts if the config `values` names something in it.
    """
    paths = [sysconfig.get_path(name) for name in ("stdlib", "platstdlib", "purelib", "platlib")]
    paths += [site.getusersitepackages(), str(_PACKAGE)]
    libraries = tuple(f"{Path(path).resolve()}{os.sep}" for path in paths)
    names_script = "__main__." in json.dumps(values, default=str)
    found = {}
    for name, module in list(sys.modules.items()):
        file = vars(module).get("__file__") if isinstance(module, ModuleType) else None
        if not isinstance(file, str) or not file.endswith(".py") or file.startswith(libraries):
            continue
        path = Path(file).resolve()
        is_installed = not {"site-packages", "dist-packages"}.isdisjoint(path.parts)
        if is_installed or str(path).startswith(libraries) or not path.is_file():
            continue
        is_script = name in ("__main__", "__mp_main__")
        if not is_script or (names_script and name == "__main__"):
            found[name] = module
    return found


def with_import_folders(values: Mapping[str, Any]) -> dict[str, Any]:
    """Adds where the modules that the config names were found, such as the working directory."""
    text, folders = json.dumps(values, default=str, ensure_ascii=False), list(values["import_paths"])
    for relative, file in _files(values).items():
        top = relative.parts[0].removesuffix(".py")
        # A package may lie in a folder of another name, where no import path would find it.
        is_importable = file.parts[-len(relative.parts) :] == relative.parts
        is_covered = any(Path(folder, relative).exists() for folder in folders)
        if is_importable and not is_covered and re.search(rf'"{re.escape(top)}[.:"]', text):
            folders.append(str(file.absolute().parents[len(relative.parts) - 1]))
    return {**values, "import_paths": list(dict.fromkeys(folders))}


def keep_user_code(run: RunDirectory, values: Mapping[str, Any], steps: int) -> None:
    """Copies the modules as they are now. Where one has changed, the earlier copies stay beside them."""
    folder = _latest_folder(run)
    if folder is None or changed_files(run, values):
        folder = run.code / f"step-{steps:013d}"
        while folder.exists():
            folder = folder.with_name(f"{folder.name}+")
    _copy_missing(folder, values)


def add_late_imports(run: RunDirectory, values: Mapping[str, Any]) -> None:
    """Some modules are imported only once training is under way."""
    _copy_missing(_latest_folder(run) or run.code / f"step-{0:013d}", values)


def _copy_missing(folder: Path, values: Mapping[str, Any]) -> None:
    for relative, file in _files(values).items():
        if not (folder / relative).exists():
            (folder / relative).parent.mkdir(parents=True, exist_ok=True)
            shutil.copyfile(file, folder / relative)


def changed_files(run: RunDirectory, values: Mapping[str, Any]) -> dict[Path, Path]:
    """The user's loaded files that differ from the run's latest copies, each with its copy."""
    folder = _latest_folder(run)
    if folder is None:
        return {}
    pairs = {file: folder / relative for relative, file in _files(values).items()}
    return {file: copy for file, copy in pairs.items() if copy.is_file() and _lines(file) != _lines(copy)}


def warn_of_changed_code(run: RunDirectory, values: Mapping[str, Any]) -> None:
    for file, copy in changed_files(run, values).items():
        warn_once(f"{file} has changed since {run.path} was trained with it. The run's copy is {copy}.")


def _latest_folder(run: RunDirectory) -> Path | None:
    return max(named_like(run.code, r"step-\d{13}\+*"), default=None)


def _lines(file: Path) -> list[bytes]:
    """A checkout on another system has other line endings."""
    return file.read_bytes().splitlines()


def _files(values: Mapping[str, Any]) -> dict[Path, Path]:
    """Each module's file, by where it lies in a folder that it can be imported from."""
    files = {}
    for name, module in user_modules(values).items():
        file, parts = Path(str(module.__file__)), name.split(".")
        packages = parts if file.name == "__init__.py" else parts[:-1]
        files[Path(*packages, file.name)] = file
    return files
