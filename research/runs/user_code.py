"""A run's `code/`: copies of the user's modules, in a folder for each step at which they were new.

Files go by their path in an import folder, such as `helpers/sizes.py`.
"""

import ast
import atexit
import re
import shutil
import sys
from collections.abc import Callable, Iterator, Mapping
from functools import cache
from importlib.util import find_spec
from pathlib import Path
from tempfile import mkdtemp
from types import ModuleType
from typing import Any

import gymnasium

from research.config.imports import (
    COPIES_PREFIX,
    SCRIPT_NAMES,
    forget,
    import_path_of,
    is_users,
    loaded_files,
    make_importable,
    offers_copies,
)
from research.config.schemas.run import OpenOptions
from research.core.errors import UserError
from research.runs.directory import RunDirectory
from research.runs.trust import is_signed, named_code
from research.system.files import write_bytes

_ENTRY_POINT = re.compile(r"[\w.]+:[\w./-]+")
# What imports a module whose name is known only when it runs.
_DYNAMIC_IMPORT = re.compile(rb"\b(import_module|__import__|resolve_name|spec_from_file_location)\b")
# The copy runs under the original's file name, and so finds the data that lies beside that.
_STAND_IN = """\
__file__ = {original!a}
globals().get("__path__", []).append({folder!a})
exec(compile(__import__("pathlib").Path({copy!a}).read_bytes(), {copy!a}, "exec"))
"""
# What each file held when this process last looked, which is the version that it has loaded.
_seen: dict[Path, list[bytes]] = {}


def user_modules(values: Mapping[str, Any]) -> dict[str, ModuleType]:
    """The user's loaded modules. The running script counts if the config `values` names something in it."""
    left_out = SCRIPT_NAMES[1:] if _names_script(values) else SCRIPT_NAMES
    return {name: sys.modules[name] for name in loaded_files() if name not in left_out}


def with_import_folders(values: Mapping[str, Any]) -> dict[str, Any]:
    """The config to store, with the folders in which its modules were found, such as the working one."""
    folders = [folder for folder in values["import_paths"] if not offers_copies(folder)]
    for relative, file in _files_in_use(values).items():
        # A package may lie in a folder of another name, where no import path would find it.
        is_importable = file.parts[-len(relative.parts) :] == relative.parts
        if is_importable and not any(Path(folder, relative).exists() for folder in folders):
            folders.append(str(file.absolute().parents[len(relative.parts) - 1]))
    return {**values, "import_paths": list(dict.fromkeys(folders))}


def keep_user_code(run: RunDirectory, values: Mapping[str, Any], steps: int) -> None:
    """Copies the modules as they are now. Where one has changed, the earlier copies stay beside them."""
    files = _files_in_use(values)
    folder = _latest_folder(run)
    if folder is None or _changed(folder, files):
        folder = run.code / f"step-{steps:013d}"
        while folder.exists():
            folder = folder.with_name(f"{folder.name}+")
    _copy_missing(folder, files)
    _seen.update({file: _lines(file) for file in files.values()})


def add_late_imports(run: RunDirectory, values: Mapping[str, Any]) -> None:
    """Copies the modules that are known only once training has imported them."""
    _copy_missing(_latest_folder(run) or run.code / f"step-{0:013d}", _files_in_use(values))


def with_chosen_code(run: RunDirectory, values: Mapping[str, Any], options: OpenOptions) -> dict[str, Any]:
    """The config with which the run is played or continued. Changed modules need `options.code`."""
    folder = _latest_folder(run)
    if folder is None:
        return dict(values)
    make_importable(values["import_paths"])
    copies = {copy.relative_to(folder): copy for copy in sorted(folder.rglob("*.py"))}
    originals = {relative: _original(relative) for relative in _needed(values, copies.get, copies)}
    _forget_edited(folder, originals)
    changed = _changed(folder, originals)
    if not changed or options.code == "current":
        return dict(values)
    if options.code is None:
        raise _choice_needed(run, folder / changed[0], originals[changed[0]])
    if any(_is_running(originals[relative]) for relative in changed):
        raise UserError(
            f"code=run: the running script has changed since {run.path} was trained, and cannot be replaced. "
            f"Use code=current, or run its copy in {folder}."
        )
    if not options.trust_run and not is_signed(run):
        raise UserError(f"code=run: {run.path} is not signed as yours. If you trust it, add trust_run=true.")
    stand_ins = _stand_ins(folder.resolve(), tuple(originals.items()))
    return {**values, "import_paths": [stand_ins, *values["import_paths"]]}


def _choice_needed(run: RunDirectory, copy: Path, original: Path | None) -> UserError:
    if original is None:
        return UserError(
            f"{run.path} was trained with a {copy.name} that is not in its import_paths any more.\n"
            "Name its folder with --config-dir, or add code=run to use the run's copy."
        )
    return UserError(
        f"{original} has changed since {run.path} was trained with it.\n"
        f"Add code=run to use the run's copy, {copy}, or code=current to use the new code."
    )


@cache
def _stand_ins(folder: Path, originals: tuple[tuple[Path, Path | None], ...]) -> str:
    """An import folder whose modules run the copies in `folder`. Workers inherit it with `sys.path`."""
    stand_ins = mkdtemp(prefix=COPIES_PREFIX)
    atexit.register(shutil.rmtree, stand_ins, ignore_errors=True)
    for relative, original in originals:
        file = (original or folder / relative).absolute()
        text = _STAND_IN.format(original=str(file), folder=str(file.parent), copy=str(folder / relative))
        Path(stand_ins, relative).parent.mkdir(parents=True, exist_ok=True)
        Path(stand_ins, relative).write_text(text)
    return stand_ins


def _changed(folder: Path, originals: Mapping[Path, Path | None]) -> list[Path]:
    """The modules that are gone, or differ from their copies in `folder`."""
    return [
        relative
        for relative, file in originals.items()
        if (folder / relative).is_file() and (file is None or _lines(file) != _lines(folder / relative))
    ]


def _forget_edited(folder: Path, originals: Mapping[Path, Path | None]) -> None:
    """Unloads the modules that were edited after a notebook had loaded them."""
    for relative, file in originals.items():
        if file is None:
            continue
        lines = _lines(file)
        if _seen.get(file, _lines(folder / relative)) != lines and is_users(str(file)):
            forget([relative.parts[0].removesuffix(".py")])
        _seen[file] = lines


def _lines(file: Path) -> list[bytes]:
    """A file's lines without their endings, which differ by system. The running script stays as it was."""
    return _seen[file] if _is_running(file) and file in _seen else file.read_bytes().splitlines()


def _is_running(file: Path | None) -> bool:
    script = getattr(sys.modules["__main__"], "__file__", None)
    return file is not None and script is not None and Path(script).resolve() == file.resolve()


def _latest_folder(run: RunDirectory) -> Path | None:
    return max(run.code_folders(), default=None)


def _copy_missing(folder: Path, files: Mapping[Path, Path]) -> None:
    for relative, file in files.items():
        if not (folder / relative).exists():
            (folder / relative).parent.mkdir(parents=True, exist_ok=True)
            write_bytes(folder / relative, file.read_bytes())


def _files_in_use(values: Mapping[str, Any]) -> dict[Path, Path]:
    """The user's files that the config needs. There are none while a run's copies stand in for them."""
    if any(map(offers_copies, values["import_paths"])):
        return {}
    make_importable(values["import_paths"])
    counted = user_modules(values)
    loaded = {import_path_of(name, file): file for name, file in loaded_files().items() if name in counted}

    def find(relative: Path) -> Path | None:
        file = _original(relative)
        return file if file and is_users(str(file)) else None

    return _needed(values, find, loaded)


def _original(relative: Path) -> Path | None:
    """The file that an import would read now. Nothing is imported to find it."""
    top, *inner = relative.parts
    name = top if inner else top.removesuffix(".py")
    try:
        spec = None if "." in name else find_spec(name)
    except ValueError:  # A module that was made by hand has no spec.
        return None
    if spec is None:
        return None
    if inner:
        files = [Path(folder, *inner) for folder in spec.submodule_search_locations or ()]
    else:
        files = [Path(spec.origin or "")]
    return next((file for file in files if file.name == relative.name and file.is_file()), None)


def _needed(
    values: Mapping[str, Any], find: Callable[[Path], Path | None], others: Mapping[Path, Path]
) -> dict[Path, Path]:
    """The files that the config names, with all that they import. Where that is not plain, `others` too."""
    needed: dict[Path, Path] = {}
    names = _named_modules(values)
    is_plain = not _names_script(values)
    while names:
        for relative in _paths_of(names.pop()):
            if relative not in needed and (file := find(relative)):
                needed[relative] = file
                source = file.read_bytes()
                names += _names_in(source, relative)
                is_plain = is_plain and not _DYNAMIC_IMPORT.search(source)
    return needed if is_plain else {**others, **needed}


def _names_script(values: Mapping[str, Any]) -> bool:
    return any(re.match(r"__main__\b", name) for name in _named_modules(values))


def _named_modules(values: Mapping[str, Any]) -> list[str]:
    """The texts of a config that may begin with a module's name."""
    named = named_code(values)
    names = [text for key, text in named if key.endswith("env.package") or re.search("[.:]", text)]
    # A script may have registered the game.
    if game := gymnasium.registry.get(str(values["env"].get("id"))):
        names.append(getattr(game.entry_point, "__module__", str(game.entry_point)))
    return names


def _paths_of(name: str) -> Iterator[Path]:
    """Each file that importing a dotted name could read."""
    path = Path()
    for part in name.partition(":")[0].split("."):
        if not part.isidentifier() or part in SCRIPT_NAMES:
            return
        path /= part
        yield from (path / "__init__.py", path.with_suffix(".py"))


def _names_in(source: bytes, relative: Path) -> Iterator[str]:
    """What a module imports, inside its functions too, and its texts such as `game.world:World`."""
    try:
        tree = ast.parse(source)
    except (SyntaxError, ValueError):  # Importing it reports that.
        return
    for node in ast.walk(tree):
        if isinstance(node, ast.Import):
            yield from (alias.name for alias in node.names)
        elif isinstance(node, ast.ImportFrom):
            package = relative.parts[: -node.level] if node.level else ()
            yield from (".".join(filter(None, (*package, node.module, alias.name))) for alias in node.names)
        elif isinstance(node, ast.Constant) and _ENTRY_POINT.fullmatch(str(node.value)):
            yield str(node.value)
